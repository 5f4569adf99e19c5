//! What sysfs and configfs tell of a device's users: parts of the kernel that do not claim it, and
//! the character devices through which a program can send it commands.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::inode::DeviceNumber;
use crate::host::block::{self, Device, Lookup};

/// The files in configfs that name a device which the kernel serves to another machine, each with
/// the user. They count from when they are set up, whether or not they are enabled yet.
const EXPORTS: [(&str, &str); 4] = [
    ("an NVMe target", "nvmet/subsystems/*/namespaces/*/device_path"),
    ("a SCSI target", "target/core/*/*/udev_path"),
    ("a SCSI target", "target/core/fileio_*/*/info"),
    ("a USB gadget", "usb_gadget/*/functions/mass_storage.*/lun.*/file"),
];

/// The device's path is the file's whole text, or a field of an `info` file.
fn exported_path<'a>(file: &Path, text: &'a str) -> Option<&'a str> {
    match file.ends_with("info") {
        true => Some(text.split_once(" File: ")?.1.rsplit_once("  Size: ")?.0),
        false => Some(text),
    }
}

/// Names a part of the kernel that is set up to use one of `devices`.
pub fn kernel_user(root: &Path, devices: &[Device]) -> Result<Option<String>> {
    let name_of = |number| {
        devices.iter().find(|device| device.number == number).map(|device| device.name.display())
    };
    if let Some(name) = number_in(&root.join("sys/power/resume")).and_then(name_of) {
        return Ok(Some(format!("/sys/power/resume names {name} for hibernation")));
    }
    for (user, pattern) in EXPORTS {
        for file in matches(root, &format!("sys/kernel/config/{pattern}"))? {
            let text = fs::read_to_string(&file).unwrap_or_default();
            let Some(path) = exported_path(&file, text.trim_end()) else { continue };
            if let Ok(Lookup::Block(exported)) = block::find(root, Path::new(path))
                && let Some(name) = name_of(exported.number)
            {
                let file = Path::new("/").join(file.strip_prefix(root).unwrap_or(&file));
                return Ok(Some(format!("{user} exports {name}, as {file:?} says")));
            }
        }
    }
    Ok(None)
}

/// The numbers and names of `devices`, and of their SCSI generic and NVMe character devices.
pub fn nodes(root: &Path, devices: &[Device]) -> Result<Vec<(DeviceNumber, PathBuf)>> {
    let block = |device: &Device| (DeviceNumber::Block(device.number), device.name.clone());
    let mut nodes: Vec<_> = devices.iter().map(block).collect();
    for disk in devices.iter().filter(|device| !device.is_partition()) {
        nodes.extend(pass_through(root, &disk.kernel_name()?.to_string_lossy())?);
    }
    Ok(nodes)
}

fn pass_through(root: &Path, disk: &str) -> Result<Vec<(DeviceNumber, PathBuf)>> {
    let mut folders = Vec::new();
    for (class, in_dev) in [("scsi_generic", "/dev"), ("bsg", "/dev/bsg")] {
        let all = matches(root, &format!("sys/class/{class}/*"))?.into_iter();
        let of_disk = all.filter(|folder| folder.join("device/block").join(disk).exists());
        folders.extend(of_disk.map(|folder| (folder, in_dev)));
    }
    // The kernel numbers ng0n1 as it does nvme0n1.
    if let Some(numbers) = disk.strip_prefix("nvme") {
        folders.push((root.join(format!("sys/class/nvme-generic/ng{numbers}")), "/dev"));
    }
    let node = |(folder, in_dev): (PathBuf, &str)| {
        let number = DeviceNumber::Character(number_in(&folder.join("dev"))?);
        Some((number, Path::new(in_dev).join(folder.file_name()?)))
    };
    Ok(folders.into_iter().filter_map(node).collect())
}

fn matches(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let root = glob::Pattern::escape(root.to_string_lossy().trim_end_matches('/'));
    Ok(glob::glob(&format!("{root}/{pattern}"))?.flatten().collect())
}

fn number_in(file: &Path) -> Option<u64> {
    block::parse_number(&fs::read_to_string(file).ok()?)
}

#[cfg(test)]
mod tests {
    use nix::sys::stat::makedev;

    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn a_disk_has_its_own_pass_through_devices_and_no_other_s() {
        let root = tempfile::Builder::new().prefix("[host]").tempdir().unwrap();
        for (folder, disk, number) in [
            ("scsi_generic/sg0", "sda", "21:0"),
            ("scsi_generic/sg1", "sdb", "21:1"),
            ("bsg/2:0:0:0", "sdb", "250:1"),
            ("nvme-generic/ng0n1", "", "240:0"),
            ("nvme-generic/ng0n2", "", "240:1"),
        ] {
            let folder = root.path().join("sys/class").join(folder);
            fs::create_dir_all(folder.join("device/block").join(disk)).unwrap();
            fs::write(folder.join("dev"), format!("{number}\n")).unwrap();
        }
        let node = |major, minor, name: &str| {
            (DeviceNumber::Character(makedev(major, minor)), PathBuf::from(name))
        };
        let of = |disk| pass_through(root.path(), disk).unwrap();
        assert_eq!(of("sdb"), [node(21, 1, "/dev/sg1"), node(250, 1, "/dev/bsg/2:0:0:0")]);
        assert_eq!(of("nvme0n2"), [node(240, 1, "/dev/ng0n2")]);
        assert_eq!(of("vda"), []);
    }

    #[test]
    fn any_text_of_the_kernel_gives_a_device_or_none() {
        let info = "Status: ACTIVATED\n TCM FILEIO ID: 0  File: /dev/«a  Size: »  Size: 4096";
        Corpus::of([info]).check(|text| exported_path("info".as_ref(), text).is_some());
        Corpus::of(["«0»8:16«\n»"]).check(|text| block::parse_number(text).is_some());
    }
}
