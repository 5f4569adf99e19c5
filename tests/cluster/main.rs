//! The built binary against a real API server. Each test has a control plane of its own.

mod bootc;
mod command_line;
mod crd;
mod demo;
mod docs;
mod faults;
mod holds;
mod lifecycle;
mod modes;
mod other_writers;
mod refusals;
mod support;
