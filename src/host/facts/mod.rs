//! Reads the `host` input. Each [`Part`] is read by itself under `hostRoot`, so one that a
//! deployment cannot see costs no other.

pub mod bootc;
mod cpu;
mod devices;
#[cfg(test)]
pub mod fixture;
pub mod folder;
mod gaps;
pub mod local;
mod system;
#[cfg(test)]
mod tests;
mod tree;
pub mod uevents;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use self::gaps::Reading;
use crate::snapshot::facts::{Fact, HOST_UNREADABLE, Part, UNCERTAIN};

impl Part {
    /// An error means that all of it is unknown. Hardware that is not there is an empty value.
    pub fn read(self, root: &Path) -> Result<Fact> {
        let reading: Reading = match self {
            Self::Kernel => system::kernel(root)?.into(),
            Self::Os => system::os(root)?.into(),
            Self::Cpu => cpu::read(root)?,
            Self::MemoryBytes => system::memory_bytes(root)?.into(),
            Self::Dmi => system::dmi(root)?,
            Self::Pci => devices::pci(root)?,
            Self::Disks => devices::disks(root)?,
            Self::Nics => devices::nics(root)?,
            Self::BootId => system::boot_id(root)?.into(),
            Self::Bootc => bootc::status(root)?.into(),
            Self::Local => return Ok(local::merge(&local::load(root)?)),
        };
        let fact = reading.into_fact(self);
        let has = |object: &Value, fields: &[&str]| {
            object.as_object().into_iter().flat_map(|object| object.keys()).eq(fields)
        };
        let mut devices = fact.value.as_array().into_iter().flatten();
        debug_assert!(
            !fact.problems.is_empty()
                || has(&fact.value, self.fields())
                    && devices.all(|it| has(it, self.device_fields())),
            "{self}"
        );
        Ok(fact)
    }
}
