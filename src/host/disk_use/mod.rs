//! Whether anything else uses a block device.
//!
//! The kernel refuses an exclusive open only for users that claimed the device, such as a mount,
//! swap or device-mapper. No single question finds the others, so each kind is looked for in its
//! own place: [`loop_devices`], [`sysfs`], [`processes`] and [`lock`].
//! `docs/sources/lvms.md` lists the uses that none of them sees.

mod inode;
mod lock;
mod loop_devices;
mod processes;
mod sysfs;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

pub use self::lock::Lock;
use super::block::Device;

/// udev, blkid and monitoring tools open, claim or lock a device for a moment, which is no use of it.
const BRIEF: Duration = Duration::from_secs(2);
/// For a user that is known to finish: udev with slow rules, or another wipe of this agent's.
const PASSING: Duration = Duration::from_secs(30);

/// One way in which a device is in use.
pub struct Use {
    /// A clause that names the user and the device node.
    pub how: String,
    /// How long it may last before it counts.
    patience: Duration,
}

impl Use {
    fn lasting(how: String) -> Self {
        Self { how, patience: Duration::ZERO }
    }
}

/// Locks a device that nothing else uses. It waits a little for users that come and go.
pub fn lock(device: &Device) -> Result<Result<Lock, Use>> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(20));
    let mut patience = Duration::ZERO;
    loop {
        let (waited, overlapping) = (started.elapsed(), device.overlapping()?);
        let found = match find_among(device, &overlapping)? {
            Some(found) => found,
            None => match Lock::take(device, &overlapping)? {
                Ok(lock) => return Ok(Ok(lock)),
                Err(found) => found,
            },
        };
        // A brief user may follow one that was worth a long wait, so the time limit never shrinks.
        patience = patience.max(found.patience);
        if found.patience.is_zero() || waited >= patience {
            return Ok(Err(found));
        }
        thread::sleep(pause);
        pause = (pause * 2).min(BRIEF / 8);
    }
}

/// A use at this moment. It does not look for locks, so it suits a caller that has the [`Lock`].
pub fn find(device: &Device) -> Result<Option<Use>> {
    find_among(device, &device.overlapping()?)
}

fn find_among(device: &Device, overlapping: &[Device]) -> Result<Option<Use>> {
    for other in overlapping {
        if let Some(holder) = other.holder()? {
            return Ok(Some(Use::lasting(format!("{holder} holds {}", other.name.display()))));
        }
    }
    for user in [sysfs::kernel_user, loop_devices::backed_by] {
        if let Some(how) = user(&device.root, overlapping)? {
            return Ok(Some(Use::lasting(how)));
        }
    }
    // Processes come before claims, because a message can name a process but not a claimant.
    match processes::user(&sysfs::nodes(&device.root, overlapping)?)? {
        Some(found) => Ok(Some(found)),
        None => Ok(claim(device, overlapping)?.map(|how| Use { how, patience: BRIEF })),
    }
}

fn claim(device: &Device, overlapping: &[Device]) -> Result<Option<String>> {
    // A disk counts as claimed when any partition is. That covers all partitions of a listed
    // disk, and would wrongly cover the neighbours of a listed partition.
    for other in overlapping.iter().filter(|other| other.is_partition() == device.is_partition()) {
        if other.is_claimed()? {
            let subject = if other.number == device.number {
                "it".to_owned()
            } else {
                format!("{}, which is another path to it,", other.name.display())
            };
            return Ok(Some(format!(
                "{subject} or a partition is mounted, swap, or claimed by a program"
            )));
        }
    }
    Ok(None)
}
