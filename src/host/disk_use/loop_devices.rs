//! Loop devices that a block device backs. The kubelet attaches one to each raw block volume.
//!
//! A loop device neither claims its backing device nor shows as its holder. sysfs gives only the
//! backing file's name, which may be deleted, unmounted or of another mount namespace. So the file
//! is looked for by its ID among the host's device nodes, then by its name in each mount namespace.
//! If it is in neither place, the loop device's size and first bytes decide.

use std::{
    cell::LazyCell,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    inode::{DeviceNumber, FileId, Inode},
    processes,
};
use crate::host::{
    block::{self, Device, Lookup},
    disk_tools,
    paths::under,
};

/// How many bytes are compared. File systems and partition tables have a unique ID within them.
const SAMPLE: u64 = 68 << 10;

/// Names a loop device that one of `devices` backs.
pub fn backed_by(root: &Path, devices: &[Device]) -> Result<Option<String>> {
    let host_nodes = LazyCell::new(|| {
        let names = block::names(root, "sys/class/block").unwrap_or_default();
        names.iter().filter_map(|name| Inode::at(&under(root, name))).collect::<Vec<_>>()
    });
    let roots = LazyCell::new(|| [vec![root.into(), "/".into()], processes::roots()].concat());
    for name in block::names(root, "sys/block")? {
        let candidate = LoopDevice { root, name };
        let Some(file) = candidate.backing_file() else { continue };
        let backing = match candidate.backing_device(&file, devices, &host_nodes, &roots) {
            Err(_) if candidate.backing_file().is_none() => continue,
            backing => backing.with_context(|| format!("loop device {:?}", candidate.name))?,
        };
        if let Some((device, evidence)) = backing {
            let (device, name) = (device.name.display(), candidate.name.display());
            return Ok(Some(match evidence {
                Evidence::File => format!("{device} backs the loop device {name}, as {file:?}"),
                Evidence::Likeness => format!(
                    "it looks as if {device} backs the loop device {name}, whose file {file:?} \
                     cannot be found: the two have the same size and first bytes"
                ),
            }));
        }
    }
    Ok(None)
}

enum Evidence {
    File,
    Likeness,
}

struct LoopDevice<'a> {
    root: &'a Path,
    name: PathBuf,
}

impl LoopDevice<'_> {
    /// None if it is not attached, or is no loop device.
    fn backing_file(&self) -> Option<PathBuf> {
        let line = fs::read(self.attribute("backing_file")?).ok()?;
        Some(OsStr::from_bytes(line.strip_suffix(b"\n")?).into())
    }

    fn backing_device<'d>(
        &self,
        file: &Path,
        devices: &'d [Device],
        host_nodes: &[Inode],
        roots: &[PathBuf],
    ) -> Result<Option<(&'d Device, Evidence)>> {
        let others = || devices.iter().filter(|device| device.name != self.name);
        let device_of = |inode: Inode| {
            let device = others().find(|it| inode.device == Some(DeviceNumber::Block(it.number)));
            Some((device?, Evidence::File))
        };
        let named = || roots.iter().filter_map(|root| Inode::at(&under(root, file)));
        let Lookup::Block(node) = block::find(self.root, &self.name)? else {
            // losetup needs a device node. Without one, only the backing file's name is known.
            return Ok(named().find_map(device_of));
        };
        let id = disk_tools::backing_inode(&node)?;
        let id = id.map(|(file_system, inode)| FileId { file_system, inode });
        let mut inodes = host_nodes.iter().copied().chain(named());
        if let Some(inode) = inodes.find(|found| Some(found.id) == id) {
            return Ok(device_of(inode));
        }
        for device in others() {
            if self.mirrors(&node, device)? {
                return Ok(Some((device, Evidence::Likeness)));
            }
        }
        Ok(None)
    }

    /// Whether it has the size and the first bytes that it would have with `device` behind it.
    fn mirrors(&self, node: &Device, device: &Device) -> Result<bool> {
        let (offset, limit) = (self.number("offset")?, self.number("sizelimit")?);
        let rest = device.identity()?.size.saturating_sub(offset);
        let expected = if limit == 0 { rest } else { rest.min(limit) };
        let size = node.identity()?.size;
        let length = SAMPLE.min(size);
        Ok(size / block::SECTOR == expected / block::SECTOR
            && node.read(0..length)? == device.read(offset..offset.saturating_add(length))?)
    }

    fn number(&self, attribute: &str) -> Result<u64> {
        let path = self.attribute(attribute).context("it has no name")?;
        Ok(fs::read_to_string(path)?.trim().parse()?)
    }

    fn attribute(&self, name: &str) -> Option<PathBuf> {
        Some(self.root.join("sys/block").join(self.name.file_name()?).join("loop").join(name))
    }
}
