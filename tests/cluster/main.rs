//! The built binary against a real API server. Each test has a control plane of its own.

mod bootc;
mod cluster_api;
mod command_line;
mod crd;
mod demo;
mod departures;
mod docs;
mod every_source;
mod faults;
mod holds;
mod lifecycle;
mod lvms;
mod modes;
mod nvidia;
mod other_writers;
mod refusals;
mod support;
mod tas;
