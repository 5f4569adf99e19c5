//! The built binary against a real API server. Each test has a control plane to itself, but for
//! those of [`admission`]. [`support`] has what the modules share.
//!
//! Tests start in the order of their names. One that mostly waits belongs in a module that comes
//! early, where other tests use the processors meanwhile.

mod across_releases;
mod admission;
mod bootc;
mod bounded_files;
mod cel;
mod chart;
mod chart_policies;
mod cleanup;
mod cluster_api;
mod command_line;
mod conditional_policies;
mod crd;
mod demo;
mod departures;
mod docs;
mod enroll;
mod every_source;
mod explain;
mod expressions;
mod facts;
mod faults;
mod formats;
mod gates;
mod gitops;
mod guard_agreement;
mod health;
mod holds;
mod installed;
mod installers;
mod intel_tas;
mod inventory;
mod kubeconfigs;
mod kubelet_credentials;
mod lifecycle;
mod lvms;
mod modes;
mod monitoring;
mod nfd;
mod node_conditions;
mod nvidia;
mod omitted_fields;
mod other_writers;
mod pipelines;
mod plan;
mod pool;
mod publisher;
mod recovery;
mod refusals;
mod resources;
mod room;
mod scrapes;
mod slots;
mod slow_peers;
mod status;
mod support;
mod unknown_keys;
mod unparsable_node;
mod unstable_values;
mod validate;
