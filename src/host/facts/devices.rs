//! PCI devices, disks and network interfaces, from sysfs. What pods bring along and take away,
//! such as a volume from the network or a virtual function's interface, is left out. A device is
//! left out only on evidence: one that cannot be read stays, with as much as is known of it.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    files::{
        attribute, entries, flag, found, is_present, name, number, number_or, parsed, text,
        text_or_empty,
    },
    read_errors::ReadErrors,
};
use crate::host::block::SECTOR;

/// Prefixes of the folders in sysfs above a disk over iSCSI, Fibre Channel, Ceph or NVMe-oF.
const REMOTE: [&str; 4] = ["session", "rport-", "rbd", "nvme-fabrics"];
/// Prefixes of folders in sysfs, with their transports. The first that fits counts, since most
/// disks are also SCSI.
const TRANSPORTS: [(&str, &str); 7] = [
    ("usb", "usb"),
    ("nvme", "nvme"),
    ("ata", "sata"),
    ("end_device-", "sas"),
    ("mmc", "mmc"),
    ("target", "scsi"),
    ("virtio", "virtio"),
];

pub fn pci(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let devices = entries(&root.join("sys/bus/pci/devices"), &root.join("sys/bus"))?;
    Ok(errors.each_device(devices, |device, errors| {
        let id = |file| {
            let path = device.join(file);
            is_present(&path)?.then(|| pci_id(&path, 4)).transpose()
        };
        let (vfs, iommu) =
            (device.join("sriov_totalvfs"), device.join("iommu/intel-iommu/version"));
        let vfs = is_present(&vfs).and_then(|is| is.then(|| number::<u32>(&vfs)).transpose());
        let fields = json!({
            "address": name(device),
            "vendor": errors.field(pci_id(&device.join("vendor"), 4)),
            "device": errors.field(pci_id(&device.join("device"), 4)),
            "class": errors.field(pci_id(&device.join("class"), 6)),
            "driver": errors.field(driver(device)),
            // The other files exist only where the kernel and the device have the feature.
            "numaNode": errors.field(number_or(&device.join("numa_node"), -1)),
            "sriovTotalVfs": errors.optional("sriovTotalVfs", vfs),
            "subsystemVendor": errors.optional("subsystemVendor", id("subsystem_vendor")),
            "subsystemDevice": errors.optional("subsystemDevice", id("subsystem_device")),
            "iommuGroupType": errors.optional("iommuGroupType", attribute(&device.join("iommu_group/type"))),
            "intelIommuVersion": errors.optional("intelIommuVersion", attribute(&iommu)),
        });
        Some(errors.with_absent(fields))
    }))
}

/// The first four of a file's hex digits. A class has two more for its programming interface,
/// which Node Feature Discovery drops too.
fn pci_id(path: &Path, digits: usize) -> Result<String> {
    parsed(path, &format!("{digits} hex digits"), |text| {
        let id = text.trim_start_matches("0x");
        let is_valid = id.len() == digits && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then(|| id[..4].to_ascii_lowercase())
    })
}

pub fn disks(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let disks = entries(&root.join("sys/block"), &root.join("sys/class"))?;
    Ok(errors.each_device(disks, |disk, errors| {
        let (name, device) = (name(disk), disk.join("device"));
        // Optical and floppy drives, and the boot areas of an eMMC.
        let is_other = name.starts_with("sr") || name.starts_with("fd") || name.contains("boot");
        if is_other
            || errors.criterion(is_present(&device)) == Some(false)
            || errors.criterion(is_hidden(disk)) == Some(true)
        {
            return None;
        }
        let ancestors = errors.criterion(disk_ancestors(root, &device));
        let is_under =
            |start: &str| ancestors.iter().flatten().any(|folder| folder.starts_with(start));
        let sectors = errors.criterion(number::<u64>(&disk.join("size")));
        if sectors == Some(0) || REMOTE.into_iter().any(is_under) {
            return None;
        }
        let transport = TRANSPORTS.iter().find(|(start, _)| is_under(start)).map_or("", |t| t.1);
        // Every SCSI and NVMe disk has a model, and most others have none.
        let may_lack_model = ancestors.is_some() && !is_under("target") && !is_under("nvme");
        let read_model = if may_lack_model { text_or_empty } else { text };
        Some(json!({
            "name": name.replace('!', "/"),
            "sizeBytes": sectors.map(|sectors| sectors.saturating_mul(SECTOR)),
            "rotational": errors.field(flag(&disk.join("queue/rotational"))),
            "removable": errors.field(flag(&disk.join("removable"))),
            "model": errors.field(read_model(&device.join("model"))),
            "transport": ancestors.is_some().then_some(transport),
        }))
    }))
}

/// A hidden disk is a path to an NVMe namespace that is listed too. Old kernels hide none.
fn is_hidden(disk: &Path) -> Result<bool> {
    let path = disk.join("hidden");
    Ok(is_present(&path)? && flag(&path)?)
}

fn disk_ancestors(root: &Path, device: &Path) -> Result<Vec<String>> {
    let mut ancestors = ancestors_of(root, device)?;
    if ancestors.iter().any(|folder| folder == "nvme-subsystem") {
        // With multipath, only the subsystem's controllers show where it is.
        for entry in entries(device, device)? {
            let is_controller =
                name(&entry).strip_prefix("nvme").is_some_and(|rest| rest.parse::<u32>().is_ok());
            if is_controller {
                ancestors.extend(ancestors_of(root, &entry)?);
            }
        }
    }
    Ok(ancestors)
}

pub fn nics(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let nics = entries(&root.join("sys/class/net"), &root.join("sys/class"))?;
    Ok(errors.each_device(nics, |nic, errors| {
        let device = nic.join("device");
        if errors.criterion(is_present(&device)) == Some(false) {
            return None;
        }
        // Behind a link that leads nowhere, every attribute would look absent.
        let ancestors = errors.criterion(ancestors_of(root, &device));
        if ancestors.is_some() && errors.criterion(is_present(&device.join("physfn"))) == Some(true)
        {
            return None;
        }
        Some(json!({
            "name": name(nic),
            "driver": ancestors.as_ref().and_then(|_| errors.field(driver(&device))),
            "pciAddress": ancestors.and_then(|it| errors.field(nearest_pci_device(root, it))),
        }))
    }))
}

/// Empty if none of `ancestors` is a PCI device.
fn nearest_pci_device(root: &Path, ancestors: Vec<String>) -> Result<String> {
    for folder in ancestors.into_iter().rev() {
        if is_present(&root.join("sys/bus/pci/devices").join(&folder))? {
            return Ok(folder);
        }
    }
    Ok(String::new())
}

fn driver(device: &Path) -> Result<String> {
    let link = device.join("driver");
    Ok(found(&link, fs::read_link(&link))?.as_deref().map(name).unwrap_or_default())
}

/// The folders from the top of sysfs down to a device: its buses and controllers.
fn ancestors_of(root: &Path, device: &Path) -> Result<Vec<String>> {
    let real = |path: &Path| path.canonicalize().with_context(|| path.display().to_string());
    let (top, device) = (real(&root.join("sys"))?, real(device)?);
    Ok(device.iter().skip(top.iter().count()).map(|name| name.to_string_lossy().into()).collect())
}
