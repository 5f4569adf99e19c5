//! What is read from the host itself, under `hostRoot`, and what is kept in `stateDir`.

pub mod block;
pub mod disk_tools;
mod pci;
pub mod wipe_record;

pub use self::pci::{PciDevice, follow_pci};
