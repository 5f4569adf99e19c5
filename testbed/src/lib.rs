//! A throwaway control plane on loopback, with real etcd and kube-apiserver, and agents to run
//! against it. nodeward's tests and its demo both use it. It reads no kubeconfig of the user's,
//! and leaves no process behind however it ends. Only images and what is [`isolated`] need root.

mod agent;
mod api;
mod argo_cd;
mod assets;
mod audit;
mod booted;
mod command;
mod control_plane;
mod controllers;
mod crds;
mod distribution;
mod etcd;
mod every_feature;
mod exporter;
mod first_release;
mod forwarder;
mod helm;
mod hidden_file;
mod host_tree;
pub mod hostile;
mod identity;
mod images;
mod isolated_disk;
mod isolation;
mod kubelet;
pub mod must;
pub mod node;
mod observer;
mod pool;
mod prometheus;
mod proxy;
mod publisher;
mod reset;
mod sandbox;
mod server;
mod upstream;
mod volume_group;
mod wait;

use std::io::{self, Write};

pub use self::{
    agent::Agent,
    api::Api,
    argo_cd::argo_cd_health,
    assets::disk_tools,
    audit::Request,
    booted::Booted,
    control_plane::ControlPlane,
    controllers::Controllers,
    crds::minimal_crd,
    distribution::other_distribution,
    every_feature::EveryFeature,
    exporter::Exporter,
    first_release::FirstRelease,
    forwarder::{Forwarder, Handshake},
    helm::{CHART, Helm, helm, render_chart},
    hidden_file::HiddenFile,
    host_tree::build_host,
    images::Images,
    isolated_disk::IsolatedDisk,
    isolation::{isolated, require},
    kubelet::Kubelet,
    observer::{History, Observer},
    pool::{Borrowed, Pool},
    prometheus::{Prometheus, http_get, promtool, sample},
    proxy::{Fault, Proxy},
    publisher::PUBLISHER,
    sandbox::free_port,
    server::{Reply, Server},
    upstream::{files, nfd_recordings, nfd_rule_files, recorded_host, upstream, upstream_texts},
    volume_group::{NOT_READY, VolumeGroup},
    wait::{Interrupted, catch_interrupts, pause, until},
};

/// Tells the person who runs the tests. The harness hides what `eprintln!` prints in one that passes.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "\nnote: {text}");
}
