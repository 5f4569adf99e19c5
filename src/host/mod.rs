//! The host itself, under `hostRoot`: its facts, its checks, and its disks, which a wipe erases.

pub mod block;
pub mod checks;
pub mod deadline;
pub mod disk_tools;
pub mod disk_use;
pub mod facts;
mod paths;
