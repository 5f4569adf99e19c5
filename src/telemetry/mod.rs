//! The agent's log, its metrics and its health.

#[cfg(target_os = "linux")]
pub mod http;
#[cfg(target_os = "linux")]
mod journal;
pub mod log;
mod queue;
#[cfg(target_os = "linux")]
pub mod service;
#[cfg(target_os = "linux")]
pub mod sink;
pub mod stats;
