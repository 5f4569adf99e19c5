//! What is read from the host itself, under `hostRoot`.

mod pci;

pub use self::pci::{PciDevice, follow_pci};
