//! A loop device in the `/dev` of a test that is [`crate::isolated`].

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::{
    HiddenFile,
    command::{output, run},
    isolation::is_inside,
    until,
};

/// The kernel detaches it when this handle closes, however the test ends.
pub struct IsolatedDisk {
    pub path: PathBuf,
    _handle: HiddenFile,
}

impl IsolatedDisk {
    pub fn new(bytes: u64) -> Result<Self> {
        ensure!(is_inside(), "this makes a node in /dev; call testbed::isolated");
        let backing = NamedTempFile::new()?;
        backing.as_file().set_len(bytes)?;
        let mut path = PathBuf::new();
        // Another process may take the free device first.
        until("a loop device is attached", || {
            let free = output(Command::new("losetup").arg("--find"), "")?;
            path = free.split_whitespace().next().context("no loop device is free")?.into();
            make_node(&path)?;
            let attached = run(Command::new("losetup").arg(&path).arg(backing.path())).is_ok();
            if !attached {
                fs::remove_file(&path)?;
            }
            Ok(attached)
        })?;
        let handle = HiddenFile::new(File::open(&path)?)?;
        // On an open device this only takes effect at the last close.
        run(Command::new("losetup").arg("--detach").arg(&path))?;
        Ok(Self { path, _handle: handle })
    }
}

fn make_node(path: &Path) -> Result<()> {
    let name = path.file_name().context("a device has a name")?;
    let numbers = fs::read_to_string(Path::new("/sys/block").join(name).join("dev"))?;
    run(Command::new("mknod").arg(path).arg("b").args(numbers.trim().split(':')))
}
