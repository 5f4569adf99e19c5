//! Reads the `host` input. Each [`Part`] is read by itself under `hostRoot`, so one that a
//! deployment cannot see costs no other.

mod bootc;
mod cpu;
mod devices;
mod files;
#[cfg(test)]
pub mod fixture;
pub mod inotify;
pub mod local;
mod read_errors;
mod system;
#[cfg(test)]
mod tests;
pub mod uevents;

use std::path::Path;

use anyhow::Result;

use self::read_errors::ReadErrors;
use crate::snapshot::{
    Boot,
    facts::{Fact, Part},
};

/// An error means that all of `part` is unknown. Hardware that is not there is an empty value.
pub fn read(part: Part, root: &Path) -> Result<Fact> {
    let mut errors = ReadErrors::default();
    let value = match part {
        Part::Kernel => system::kernel(root),
        Part::Os => system::os(root),
        Part::Cpu => cpu::read(root, &mut errors),
        Part::MemoryBytes => system::memory_bytes(root),
        Part::Dmi => system::dmi(root, &mut errors),
        Part::Pci => devices::pci(root, &mut errors),
        Part::Disks => devices::disks(root, &mut errors),
        Part::Nics => devices::nics(root, &mut errors),
        Part::BootId => system::boot_id(root),
        Part::Bootc => bootc::status(root),
        Part::Local => return Ok(local::merge(&local::load(root)?)),
    };
    let fact = errors.into_fact(part, value?);
    debug_assert!(
        !fact.problems.is_empty() || part.shape().describes(&fact.value),
        "{part} differs from its row's type"
    );
    Ok(fact)
}

/// Its ID is read once, because a process does not outlast its boot.
pub fn boot(root: &Path) -> Boot {
    let id = system::boot_id(root).ok().and_then(|id| id.as_str().map(str::to_owned));
    Boot {
        id: id.filter(|id| !id.is_empty()),
        time: system::boot_time(root),
        // The cluster's times are in whole seconds.
        agent_start: jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).ok(),
        kubelet_is_starting: true,
    }
}
