//! What is read from the host itself, under `hostRoot`.

pub mod block;
pub mod checks;
pub mod deadline;
pub mod disk_tools;
pub mod disk_use;
pub mod facts;
mod paths;
