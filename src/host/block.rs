//! The host's block devices, as `/dev` and sysfs show them. Nothing here writes.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, ErrorKind},
    ops::Range,
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nix::{
    fcntl::{OFlag, PosixFadviseAdvice, posix_fadvise},
    sys::stat::{major, makedev, minor},
};
use serde::{Deserialize, Serialize};

use super::paths::{resolve, under};

/// sysfs counts in these, whatever the device's own sectors are.
pub(super) const SECTOR: u64 = 512;
/// Where each kind of device keeps a name that outlasts a reboot, best first.
const SERIALS: [&str; 6] =
    ["wwid", "device/wwid", "serial", "device/serial", "dm/uuid", "loop/backing_file"];
/// The names that no two disks share. Firmware and hypervisors do repeat plain serial numbers.
const UNIQUE_NAMES: [&str; 3] = ["wwid", "device/wwid", "loop/backing_file"];

pub enum Lookup {
    /// No such path, or a drive with nothing in it.
    Missing,
    NotBlock,
    Block(Device),
}

#[derive(Clone, Debug)]
pub struct Device {
    /// As the host calls it, such as `/dev/sdb`.
    pub name: PathBuf,
    pub number: u64,
    /// Where this process finds the host's root.
    pub(super) root: PathBuf,
    sys: PathBuf,
}

/// What tells a device from another that later has its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub size: u64,
    /// Where a partition starts on its disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// The boot's ID. `diskseq` counts attachments, and starts again at each boot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diskseq: Option<String>,
}

impl Identity {
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.size, self.start, &self.serial) == (other.size, other.start, &other.serial)
            && (self.boot != other.boot || self.diskseq == other.diskseq)
    }
}

/// A container and a hardened unit have a `/dev` with no disks, where every path would read as missing.
pub fn ensure_visible(root: &Path) -> Result<()> {
    ensure!(
        names(root, "sys/class/block")?.iter().any(|name| under(root, name).exists()),
        "{} has none of the host's block devices",
        root.join("dev").display()
    );
    Ok(())
}

/// What the host calls the devices that a folder of sysfs lists.
pub(super) fn names(root: &Path, folder: &str) -> Result<Vec<PathBuf>> {
    let folder = root.join(folder);
    let entries = fs::read_dir(&folder).with_context(|| folder.display().to_string())?;
    Ok(entries.flatten().map(|entry| device_name(&entry.file_name())).collect())
}

/// Reads a device number that is written as `8:16`.
pub(super) fn parse_number(text: &str) -> Option<u64> {
    let (major, minor) = text.trim().split_once(':')?;
    Some(makedev(major.parse().ok()?, minor.parse().ok()?))
}

/// Finds what `path` means on the host whose root is `root`.
pub fn find(root: &Path, path: &Path) -> Result<Lookup> {
    let name = match resolve(root, path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Lookup::Missing);
        }
        name => name?,
    };
    let metadata = fs::metadata(under(root, &name))?;
    if !metadata.file_type().is_block_device() {
        return Ok(Lookup::NotBlock);
    }
    let number = metadata.rdev();
    let sys = root.join(format!("sys/dev/block/{}:{}", major(number), minor(number)));
    let device = Device { name, number, root: root.to_owned(), sys };
    Ok(if device.number_in("size")? == 0 { Lookup::Missing } else { Lookup::Block(device) })
}

/// sysfs spells the slash in a name like `cciss/c0d0` as `!`.
fn device_name(in_sysfs: &OsStr) -> PathBuf {
    Path::new("/dev").join(in_sysfs.to_string_lossy().replace('!', "/"))
}

/// The name of the folder that a link in sysfs leads to.
fn last_name(link: &Path) -> Result<OsString> {
    let folder = fs::canonicalize(link).with_context(|| link.display().to_string())?;
    Ok(folder.file_name().unwrap_or_default().to_owned())
}

fn text(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Device {
    /// Where this process finds it.
    pub fn node(&self) -> PathBuf {
        under(&self.root, &self.name)
    }

    /// Its name in sysfs, such as `dm-0` for `/dev/mapper/data`.
    pub(super) fn kernel_name(&self) -> Result<OsString> {
        last_name(&self.sys)
    }

    pub fn is_partition(&self) -> bool {
        self.sys.join("partition").exists()
    }

    pub fn is_read_only(&self) -> Result<bool> {
        Ok(self.number_in("ro")? != 0)
    }

    pub fn partitions(&self) -> Result<Vec<Self>> {
        let mut partitions = Vec::new();
        for entry in self.entries("")? {
            // A link such as `device` leads out of this disk.
            if !entry.file_type()?.is_dir() || !entry.path().join("partition").exists() {
                continue;
            }
            partitions.push(self.related("partition", &entry.file_name())?);
        }
        partitions.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(partitions)
    }

    /// The whole disk that it is, or is a partition of.
    pub(super) fn disk(&self) -> Result<Self> {
        if !self.is_partition() {
            return Ok(self.clone());
        }
        self.related("disk", &last_name(&self.sys.join(".."))?)
    }

    fn related(&self, relation: &str, in_sysfs: &OsStr) -> Result<Self> {
        let name = device_name(in_sysfs);
        match find(&self.root, &name)? {
            Lookup::Block(device) => Ok(device),
            _ => anyhow::bail!("its {relation} {} has no device node", name.display()),
        }
    }

    /// Every device through which some of its bytes can be written: itself, its disk or its
    /// partitions, and the same again on each other path to that disk.
    pub(super) fn overlapping(&self) -> Result<Vec<Self>> {
        let (disk, start) = (self.disk()?, self.start()?);
        let (other_paths, mut overlapping) = (disk.other_paths()?, Vec::new());
        for disk in [disk].into_iter().chain(other_paths) {
            let partitions = disk.partitions()?;
            overlapping.push(disk);
            for partition in partitions {
                if start.is_none() || partition.start()? == start {
                    overlapping.push(partition);
                }
            }
        }
        Ok(overlapping)
    }

    /// A disk that is attached twice is two devices, which know nothing of each other's users.
    fn other_paths(&self) -> Result<Vec<Self>> {
        let identify = |disk: &Self| {
            let name = UNIQUE_NAMES.iter().find_map(|file| text(&disk.sys.join(file)))?;
            Some((name, disk.number_in("size").ok()?))
        };
        let Some(own) = identify(self) else { return Ok(Vec::new()) };
        let other = |name: PathBuf| match find(&self.root, &name) {
            Ok(Lookup::Block(disk)) if disk.number != self.number => Some(disk),
            _ => None,
        };
        let others = names(&self.root, "sys/block")?.into_iter().filter_map(other);
        Ok(others.filter(|disk| identify(disk).as_ref() == Some(&own)).collect())
    }

    /// A device that is built on it, such as `dm-0` or `md127`.
    pub(super) fn holder(&self) -> Result<Option<String>> {
        Ok(self.entries("holders")?.first().map(|holder| holder.file_name().display().to_string()))
    }

    /// Whether an exclusive open fails. That shows mounts in other namespaces, which no file does.
    pub(super) fn is_claimed(&self) -> io::Result<bool> {
        match self.open_with(OFlag::O_EXCL) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(true),
            opened => opened.map(|_| false),
        }
    }

    pub fn identity(&self) -> Result<Identity> {
        let disk = if self.is_partition() { self.sys.join("..") } else { self.sys.clone() };
        Ok(Identity {
            size: self.number_in("size")? * SECTOR,
            start: self.start()?,
            serial: SERIALS.iter().find_map(|file| text(&disk.join(file))),
            // Not under `root`, because the boot's ID is the same in every container.
            boot: text(Path::new("/proc/sys/kernel/random/boot_id")),
            diskseq: text(&disk.join("diskseq")),
        })
    }

    /// Where a partition starts on its disk, in bytes.
    fn start(&self) -> Result<Option<u64>> {
        self.is_partition().then(|| Ok(self.number_in("start")? * SECTOR)).transpose()
    }

    /// While it is open, the kernel gives its name and number to no other device.
    pub fn open(&self) -> io::Result<File> {
        self.open_with(OFlag::empty())
    }

    /// Reads from the medium, because this node's cache misses writes through a partition.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let file = self.open()?;
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        self.read_cached(range.start, range.end - range.start)
    }

    /// Reads what the last reader of this node saw, and leaves it in the cache for the next.
    pub(super) fn read_cached(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length.try_into()?];
        self.open()?.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    fn open_with(&self, flags: OFlag) -> io::Result<File> {
        File::options().read(true).custom_flags(flags.bits()).open(self.node())
    }

    fn entries(&self, folder: &str) -> Result<Vec<fs::DirEntry>> {
        let folder = self.sys.join(folder);
        let entries = fs::read_dir(&folder).and_then(Iterator::collect);
        entries.with_context(|| folder.display().to_string())
    }

    fn number_in(&self, file: &str) -> Result<u64> {
        let path = self.sys.join(file);
        let number = || anyhow::Ok(fs::read_to_string(&path)?.trim().parse()?);
        number().with_context(|| path.display().to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_inside_the_host_root() {
        let root = tempfile::tempdir().unwrap();
        let by_id = root.path().join("dev/disk/by-id");
        fs::create_dir_all(&by_id).unwrap();
        fs::write(root.path().join("dev/sdb"), "").unwrap();
        for (link, target) in [
            ("relative", "../../sdb"),
            ("absolute", "/dev/sdb"),
            ("chained", "./absolute"),
            ("above", "../../../../../dev/sdb"),
            ("outside", "/etc/passwd"),
            ("circle", "circle"),
        ] {
            symlink(target, by_id.join(link)).unwrap();
        }
        let path = |link: &str| Path::new("/dev/disk/by-id").join(link);
        for link in ["relative", "absolute", "chained", "above"] {
            assert_eq!(resolve(root.path(), &path(link)).unwrap(), Path::new("/dev/sdb"), "{link}");
        }
        assert!(matches!(find(root.path(), &path("relative")), Ok(Lookup::NotBlock)));
        assert!(matches!(find(root.path(), &path("outside")), Ok(Lookup::Missing)));
        assert!(find(root.path(), &path("circle")).is_err());
    }

    #[test]
    fn a_dev_with_no_disks_is_no_view_of_the_host() {
        let root = tempfile::tempdir().unwrap();
        assert!(ensure_visible(root.path()).is_err());
        fs::create_dir_all(root.path().join("sys/class/block/cciss!c0d0")).unwrap();
        fs::create_dir_all(root.path().join("dev/cciss")).unwrap();
        assert!(ensure_visible(root.path()).is_err());
        fs::write(root.path().join("dev/cciss/c0d0"), "").unwrap();
        assert!(ensure_visible(root.path()).is_ok());
    }

    #[test]
    fn an_attachment_count_only_tells_devices_apart_within_one_boot() {
        let disk = |size, serial: &str, boot: &str, diskseq: &str| Identity {
            size,
            start: None,
            serial: Some(serial.into()),
            boot: Some(boot.into()),
            diskseq: Some(diskseq.into()),
        };
        for (other, same) in [
            (disk(1, "s", "b", "7"), true),
            (disk(1, "s", "b", "8"), false),
            (disk(1, "s", "later", "8"), true),
            (disk(1, "t", "later", "7"), false),
            (disk(2, "s", "later", "7"), false),
        ] {
            assert_eq!(disk(1, "s", "b", "7").is_same_as(&other), same, "{other:?}");
        }
    }
}
