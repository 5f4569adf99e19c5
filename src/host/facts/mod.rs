//! Reads the `host` input. Each [`Part`] is read by itself under `hostRoot`, so one that a
//! deployment cannot see costs no other.

mod bootc;
mod cpu;
mod cpu_settings;
mod cpuid;
mod devices;
pub mod feature_files;
mod files;
#[cfg(test)]
pub mod fixture;
pub mod inotify;
mod kernel;
pub mod local;
mod memory;
mod read_errors;
mod sysfs_lists;
mod system;
#[cfg(test)]
mod tests;
pub mod uevents;

use std::{path::Path, time::SystemTime};

use anyhow::Result;

use self::{cpuid::Processor, read_errors::ReadErrors, sysfs_lists::Backing};
use crate::snapshot::{
    Boot,
    facts::{Fact, Part},
};

/// An error means that all of `part` is unknown. Hardware that is not there is an empty value.
pub fn read(part: Part, root: &Path, features_dir: &Path) -> Result<Fact> {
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
        Part::Local => return Ok(local::merge(&local::load(root)?, SystemTime::now()).0),
        Part::OsRelease => system::os_release(root),
        Part::KernelConfig => return kernel::config(root).map(Fact::from),
        Part::Modules => kernel::modules(root),
        Part::BuiltinModules => kernel::builtin_modules(root),
        Part::Selinux => kernel::selinux(root),
        Part::Kvm => kernel::kvm(root),
        Part::Cpuid => cpuid::read(root),
        Part::CpuTopology => cpu_settings::topology(root),
        Part::CpuPower => cpu_settings::power(root, &Processor::this(), &mut errors),
        Part::CpuSecurity => cpu_settings::security(root, &Processor::this(), &mut errors),
        Part::Rdt => cpu_settings::rdt(root, &Processor::this(), &mut errors),
        Part::NumaNodes => memory::numa_nodes(root),
        Part::HugePages => memory::huge_pages(root, &mut errors),
        Part::Swap => memory::swap(root),
        Part::Nvdimms => memory::nvdimms(root, &mut errors),
        Part::Buses => sysfs_lists::buses(root),
        Part::Usb => sysfs_lists::usb(root, &mut errors),
        Part::BlockDevices => sysfs_lists::block_devices(root, &mut errors),
        Part::Interfaces => sysfs_lists::interfaces(root, Backing::Device, &mut errors),
        Part::VirtualInterfaces => sysfs_lists::interfaces(root, Backing::None, &mut errors),
        Part::FeatureFiles => {
            let files = feature_files::load(root, features_dir)?;
            return Ok(feature_files::merge(&files, features_dir, jiff::Timestamp::now()).0);
        }
    };
    let fact = errors.into_fact(part, value?);
    debug_assert!(
        !fact.problems.is_empty() || part.shape().describes(&fact.value),
        "{part} differs from its row's type"
    );
    Ok(fact)
}

/// The present boot. It is read once, because a process does not outlast its boot.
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
