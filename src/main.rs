//! nodeward keeps one Kubernetes Node's labels, annotations and taints as its owners ask.

// Other systems have only the commands, which leave unused what the rest has for the agent.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[cfg(target_os = "linux")]
mod agent;
mod chores;
mod cli;
mod cluster;
mod config;
mod expr;
#[cfg(target_os = "linux")]
mod feeds;
mod fleet;
#[cfg(target_os = "linux")]
mod host;
mod manifests;
mod model;
mod plan;
mod platform;
mod runtime;
mod snapshot;
mod sources;
mod telemetry;
#[cfg(test)]
mod tests;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    host::deadline::launch_if_asked();
    cli::main()
}
