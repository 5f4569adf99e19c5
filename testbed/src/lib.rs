//! A throwaway control plane on loopback, with real etcd and kube-apiserver, and agents to run
//! against it. nodeward's tests and its demo both use it. It needs no root, reads no
//! kubeconfig of the user's, and leaves no process behind however it ends.

mod agent;
mod api;
mod assets;
mod audit;
mod control_plane;
mod crds;
mod exporter;
mod sandbox;
mod server;
mod volume_group;
mod wait;

pub use self::{
    agent::Agent,
    api::{Api, History},
    assets::disk_tools,
    audit::Request,
    control_plane::ControlPlane,
    crds::{files, minimal_crd, upstream, upstream_texts},
    exporter::Exporter,
    server::{Reply, Server},
    volume_group::{NOT_READY, VolumeGroup},
    wait::{Interrupted, catch_interrupts, pause, until},
};
