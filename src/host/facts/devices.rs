//! PCI devices, disks and network interfaces, from sysfs. What pods bring along and take away,
//! such as a volume from the network or a virtual function's interface, is left out.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::tree::{entries, found, name, number_or, optional, text};
use crate::host::block::SECTOR;

/// How the folders begin that are on the way to a disk over iSCSI, Fibre Channel, Ceph or NVMe-oF.
const REMOTE: [&str; 4] = ["session", "rport-", "rbd", "nvme-fabrics"];
/// The same for each transport. The first that fits counts, since most disks are also SCSI.
const TRANSPORTS: [(&str, &str); 7] = [
    ("usb", "usb"),
    ("nvme", "nvme"),
    ("ata", "sata"),
    ("end_device-", "sas"),
    ("mmc", "mmc"),
    ("target", "scsi"),
    ("virtio", "virtio"),
];

pub fn pci(root: &Path) -> Result<Value> {
    each(entries(&root.join("sys/bus/pci/devices"), &root.join("sys/bus"))?, |device| {
        // A class also has a programming interface, which Node Feature Discovery drops too.
        let id = |text: String| text.trim_start_matches("0x").chars().take(4).collect::<String>();
        Ok(Some(json!({
            "address": name(device),
            "vendor": id(text(&device.join("vendor"))?),
            "device": id(text(&device.join("device"))?),
            "class": id(text(&device.join("class"))?),
            "driver": driver(device)?,
            "numaNode": number_or(&device.join("numa_node"), -1)?,
            "sriovTotalVfs": number_or(&device.join("sriov_totalvfs"), 0)?,
        })))
    })
}

pub fn disks(root: &Path) -> Result<Value> {
    each(entries(&root.join("sys/block"), &root.join("sys/class"))?, |disk| {
        let (name, device) = (name(disk), disk.join("device"));
        let is = |flag: &str| anyhow::Ok(optional(&disk.join(flag))? == "1");
        // Optical and floppy drives, and the boot areas of an eMMC.
        let is_other = name.starts_with("sr") || name.starts_with("fd") || name.contains("boot");
        // A hidden one is a path to an NVMe namespace that is listed too.
        if is_other || !device.exists() || is("hidden")? {
            return Ok(None);
        }
        let mut way = way_to(root, &device)?;
        if way.iter().any(|step| step == "nvme-subsystem") {
            // With multipath, only the subsystem's controllers show where it is.
            for controller in entries(&device, &device)? {
                if controller.join("transport").exists() {
                    way.extend(way_to(root, &controller)?);
                }
            }
        }
        let passes = |start: &str| way.iter().any(|step| step.starts_with(start));
        let size = number_or(&disk.join("size"), 0_u64)?.saturating_mul(SECTOR);
        if size == 0 || REMOTE.into_iter().any(passes) {
            return Ok(None);
        }
        Ok(Some(json!({
            "name": name.replace('!', "/"),
            "sizeBytes": size,
            "rotational": is("queue/rotational")?,
            "removable": is("removable")?,
            "model": optional(&device.join("model"))?,
            "transport": TRANSPORTS.iter().find(|(start, _)| passes(start)).map_or("", |t| t.1),
        })))
    })
}

pub fn nics(root: &Path) -> Result<Value> {
    each(entries(&root.join("sys/class/net"), &root.join("sys/class"))?, |nic| {
        let device = nic.join("device");
        if !device.exists() || device.join("physfn").exists() {
            return Ok(None);
        }
        let is_pci = |step: &String| root.join("sys/bus/pci/devices").join(step).exists();
        Ok(Some(json!({
            "name": name(nic),
            "driver": driver(&device)?,
            "pciAddress": way_to(root, &device)?.into_iter().rfind(is_pci).unwrap_or_default(),
        })))
    })
}

fn each(paths: Vec<PathBuf>, read: impl Fn(&Path) -> Result<Option<Value>>) -> Result<Value> {
    // One that was unplugged while it was read is simply gone.
    let read = |path: &PathBuf| read(path).transpose().filter(|_| path.exists());
    paths.iter().filter_map(read).collect()
}

fn driver(device: &Path) -> Result<String> {
    let link = device.join("driver");
    Ok(found(&link, fs::read_link(&link))?.as_deref().map(name).unwrap_or_default())
}

/// The folders from the top of sysfs down to a device: its buses and controllers.
fn way_to(root: &Path, device: &Path) -> Result<Vec<String>> {
    let real = |path: &Path| path.canonicalize().with_context(|| path.display().to_string());
    let (top, device) = (real(&root.join("sys"))?, real(device)?);
    Ok(device.iter().skip(top.iter().count()).map(|step| step.to_string_lossy().into()).collect())
}
