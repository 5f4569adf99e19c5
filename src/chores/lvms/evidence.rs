//! Whether a device is the one that was checked, with nothing written to it since.
//!
//! Signatures alone would miss a file system that was mounted and written to in between. So
//! there is also a digest of where superblocks and volume metadata live. It leaves out the
//! bytes that wipefs erases, and so is the same before, during and after a wipe.

use std::{ops::Range, path::Path};

use anyhow::Result;
use ring::digest::{Context, SHA256};

use super::{
    devices,
    refusal::{Refusal, Why},
    wipe_record::Target,
};
use crate::host::{
    block::{self, Device, Lookup},
    disk_tools::{self, Signature},
    disk_use::{self, Lock},
};

/// At the start and the end of the device, and at the start of each partition.
const SAMPLE: u64 = 1 << 20;
/// How often a device is read again because something had it open at the end of the last reading.
const MOST_REREADS: usize = 10;

/// A device that was found unchanged and free, and has been locked since before that.
pub struct Verified {
    pub device: Device,
    pub lock: Lock,
}

pub fn take(path: &str, device: &Device, signatures: Vec<Signature>) -> Result<Target> {
    let starts = device.partitions()?.into_iter().map(|partition| Ok(partition.identity()?.start));
    let mut target = Target {
        path: path.to_owned(),
        device: device.name.clone(),
        identity: device.identity()?,
        signatures,
        partitions: starts.filter_map(Result::transpose).collect::<Result<_>>()?,
        sha256: String::new(),
    };
    target.sha256 = digest(&target, |range| device.read(range))?;
    Ok(target)
}

/// The device that the target's path leads to now, if it is unchanged and free.
pub fn verify(root: &Path, target: &Target) -> Result<Verified, Refusal> {
    let name = devices::describe(&target.path, &target.device);
    let changed = |how| Why::Changed.because(format!("{name} {how} since the wipe was decided"));
    let unreadable = |error| devices::unreadable(&name, &error);

    let Lookup::Block(device) = block::find(root, Path::new(&target.path)).map_err(unreadable)?
    else {
        return Err(changed("has gone"));
    };
    let _pin = device.open().map_err(|error| unreadable(error.into()))?;
    if !device.identity().map_err(unreadable)?.is_same_as(&target.identity) {
        return Err(changed("has become another device"));
    }
    let known = |found: &Signature| target.signatures.iter().any(|s| s.offset == found.offset);
    let mut rereads = 0;
    loop {
        // Locking may wait for another program, which may write. So hash the device afterwards.
        let lock = devices::lock_if_free(&device, &name)?;
        if digest(target, |range| device.read(range)).map_err(unreadable)? != target.sha256
            || !disk_tools::signatures(&device).map_err(unreadable)?.iter().all(known)
        {
            return Err(changed("has been written to"));
        }
        // Few programs heed the lock, so one may have opened the device while it was hashed.
        match disk_use::find(&device).map_err(unreadable)? {
            None => return Ok(Verified { device, lock }),
            Some(found) if rereads == MOST_REREADS => return Err(devices::busy(&name, &found)),
            Some(_) => rereads += 1,
        }
    }
}

fn digest(target: &Target, read: impl Fn(Range<u64>) -> Result<Vec<u8>>) -> Result<String> {
    let size = target.identity.size;
    let mut digest = Context::new(&SHA256);
    for &start in [0, size.saturating_sub(SAMPLE)].iter().chain(&target.partitions) {
        let range = start.min(size)..start.saturating_add(SAMPLE).min(size);
        let mut bytes = read(range.clone())?;
        for Signature { offset, bytes: magic, .. } in &target.signatures {
            let place = |at: u64| (at.clamp(range.start, range.end) - range.start) as usize;
            bytes[place(*offset)..place(offset.saturating_add(magic.len() as u64))].fill(0);
        }
        digest.update(&bytes);
    }
    Ok(hex::encode(digest.finish()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::block::Identity;

    #[test]
    fn the_digest_ignores_an_erased_signature_and_no_other_sampled_byte() {
        let (size, partition) = (6 * SAMPLE, 2 * SAMPLE);
        let signature = |offset| Signature {
            r#type: String::new(),
            offset,
            bytes: vec![1; 8],
            uuid: None,
            is_table: false,
            is_container: false,
        };
        let target = Target {
            path: String::new(),
            device: "/dev/a".into(),
            identity: Identity { size, ..Identity::default() },
            signatures: [512, SAMPLE - 4, size - 512].map(signature).into(),
            partitions: vec![partition],
            sha256: String::new(),
        };
        let with_a_change_at = |changed: u64| {
            let read = |range: Range<u64>| {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                if range.contains(&changed) {
                    bytes[(changed - range.start) as usize] = 1;
                }
                Ok(bytes)
            };
            digest(&target, read).unwrap()
        };
        let untouched = with_a_change_at(size);
        for erased in [512, 519, SAMPLE - 1, size - 505] {
            assert_eq!(with_a_change_at(erased), untouched, "{erased}");
        }
        for written in [0, 511, 520, SAMPLE - 5, partition, size - SAMPLE, size - 1] {
            assert_ne!(with_a_change_at(written), untouched, "{written}");
        }
    }
}
