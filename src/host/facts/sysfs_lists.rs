//! Buses, USB devices, block devices and network interfaces, each as sysfs lists them. Unlike
//! `disks` and `nics`, these leave nothing out.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    files::{attribute, entries, is_present, name, number_attribute, text},
    read_errors::ReadErrors,
};

/// What is behind a network interface.
#[derive(Clone, Copy, PartialEq)]
pub enum Backing {
    Device,
    None,
}

pub fn buses(root: &Path) -> Result<Value> {
    let folder = root.join("sys/bus");
    Ok(entries(&folder, &folder)?.iter().map(|bus| name(bus)).collect())
}

pub fn usb(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let devices = entries(&root.join("sys/bus/usb/devices"), &root.join("sys/bus"))?;
    Ok(errors.each_device(devices, |device, errors| {
        // The bus lists each device's interfaces too, which have no such file.
        if errors.criterion(is_present(&device.join("idProduct"))) == Some(false) {
            return None;
        }
        Some(json!({
            "address": name(device),
            "vendor": errors.field(text(&device.join("idVendor"))),
            "device": errors.field(text(&device.join("idProduct"))),
            "class": errors.field(text(&device.join("bDeviceClass"))),
            "interfaceClasses": errors.field(interface_classes(device)),
            "serial": errors.field(attribute(&device.join("serial")).map(Option::unwrap_or_default)),
        }))
    }))
}

fn interface_classes(device: &Path) -> Result<Vec<String>> {
    // An interface is named like `1-2:1.0`.
    let interfaces = entries(device, device)?.into_iter().filter(|it| name(it).contains(':'));
    interfaces.filter_map(|it| attribute(&it.join("bInterfaceClass")).transpose()).collect()
}

pub fn block_devices(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let devices = entries(&root.join("sys/block"), &root.join("sys/class"))?;
    Ok(errors.each_device(devices, |device, errors| {
        let queue = device.join("queue");
        let flag = |file| Ok(number_attribute::<u8>(&queue.join(file))?.map(|it| it != 0));
        let fields = json!({
            "name": name(device),
            "rotational": errors.optional("rotational", flag("rotational")),
            "dax": errors.optional("dax", flag("dax")),
            "zoned": errors.optional("zoned", attribute(&queue.join("zoned"))),
            "zones": errors.optional("zones", number_attribute::<u64>(&queue.join("nr_zones"))),
        });
        Some(errors.with_absent(fields))
    }))
}

pub fn interfaces(root: &Path, backing: Backing, errors: &mut ReadErrors) -> Result<Value> {
    let mut interfaces = entries(&root.join("sys/class/net"), &root.join("sys/class"))?;
    // The bonding driver keeps a file of its own among them.
    interfaces.retain(|path| name(path) != "bonding_masters");
    Ok(errors.each_device(interfaces, |interface, errors| {
        let has_device = errors.criterion(is_present(&interface.join("device")));
        if has_device.is_some_and(|has_device| has_device != (backing == Backing::Device)) {
            return None;
        }
        let number = |file| number_attribute::<i64>(&interface.join(file));
        let fields = json!({
            "name": name(interface),
            "state": errors.optional("state", attribute(&interface.join("operstate"))),
            "speedMbps": errors.optional("speedMbps", number("speed")),
            "mtu": errors.optional("mtu", number("mtu")),
            "sriovVfs": errors.optional("sriovVfs", number("device/sriov_numvfs")),
            "sriovTotalVfs": errors.optional("sriovTotalVfs", number("device/sriov_totalvfs")),
        });
        Some(errors.with_absent(fields))
    }))
}
