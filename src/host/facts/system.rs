//! The kernel, the distribution, the processors, the memory and the firmware.

use std::{collections::BTreeSet, env::consts::ARCH, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::tree::{bounded, ensure_visible, entries, found, optional, text};

const OS_RELEASE_KIB: u64 = 64;

pub fn kernel(root: &Path) -> Result<Value> {
    // A kernel without support for modules has no such file.
    let modules = optional(&root.join("proc/modules"))?;
    let live = modules.lines().filter(|line| line.contains(" Live "));
    Ok(json!({
        "release": text(&root.join("proc/sys/kernel/osrelease"))?,
        "cmdline": cmdline(root)?,
        "modules": live.filter_map(|line| line.split(' ').next()).collect::<BTreeSet<_>>(),
    }))
}

/// Split as the kernel does it, to which only double quotes are special.
pub fn cmdline(root: &Path) -> Result<Vec<String>> {
    let (line, mut quoted) = (text(&root.join("proc/cmdline"))?, false);
    let words = line.split(|c: char| {
        quoted ^= c == '"';
        !quoted && c.is_whitespace()
    });
    Ok(words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect())
}

pub fn boot_id(root: &Path) -> Result<Value> {
    Ok(text(&root.join("proc/sys/kernel/random/boot_id"))?.into())
}

pub fn os(root: &Path) -> Result<Value> {
    let read = |path: &str| found(&root.join(path), bounded(root, path.as_ref(), OS_RELEASE_KIB));
    let bytes = match read("etc/os-release")? {
        None => read("usr/lib/os-release")?,
        bytes => bytes,
    };
    let bytes = bytes.with_context(|| format!("{} has no etc/os-release", root.display()))?;
    let file = String::from_utf8_lossy(&bytes);
    let field = |name: &str| {
        let value = file.lines().rev().find_map(|l| l.trim().strip_prefix(name)?.strip_prefix('='));
        value.and_then(shlex::split).unwrap_or_default().join(" ")
    };
    Ok(json!({
        "id": field("ID"),
        "idLike": field("ID_LIKE").split_whitespace().collect::<Vec<_>>(),
        "versionId": field("VERSION_ID"),
        "variantId": field("VARIANT_ID"),
        "prettyName": field("PRETTY_NAME"),
    }))
}

pub fn cpu(root: &Path) -> Result<Value> {
    let info = text(&root.join("proc/cpuinfo"))?;
    let first = |names: &[&str]| names.iter().find_map(|name| field(&info, name)).unwrap_or("");
    // Only x86 has the topology in cpuinfo.
    let folder = root.join("sys/devices/system/cpu");
    let (mut threads, mut cores, mut sockets) = (0, BTreeSet::new(), BTreeSet::new());
    for cpu in entries(&folder, &folder)? {
        let topology = cpu.join("topology");
        if topology.is_dir() && optional(&cpu.join("online"))? != "0" {
            threads += 1;
            cores.insert(text(&topology.join("thread_siblings_list"))?);
            sockets.insert(text(&topology.join("core_siblings_list"))?);
        }
    }
    Ok(json!({
        "architecture": architecture(),
        "vendor": first(&["vendor_id", "CPU implementer"]),
        "model": first(&["CPU part", "model name", "cpu"]),
        "sockets": sockets.len(),
        "cores": cores.len(),
        "threads": threads,
        "flags": first(&["flags", "Features", "features"]).split_whitespace().collect::<BTreeSet<_>>(),
    }))
}

/// The binary's own, as the kubelet's `kubernetes.io/arch` is.
fn architecture() -> &'static str {
    match ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

pub fn memory_bytes(root: &Path) -> Result<Value> {
    let path = root.join("proc/meminfo");
    let info = text(&path)?;
    let bytes =
        || field(&info, "MemTotal")?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024);
    Ok(bytes().with_context(|| format!("{} has no MemTotal", path.display()))?.into())
}

/// Serial numbers and the UUID are root's alone, and a label would publish them.
pub fn dmi(root: &Path) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    let field = |name: &str| optional(&root.join("sys/class/dmi/id").join(name));
    Ok(json!({
        "sysVendor": field("sys_vendor")?,
        "productName": field("product_name")?,
        "boardVendor": field("board_vendor")?,
        "boardName": field("board_name")?,
        "biosVendor": field("bios_vendor")?,
        "biosVersion": field("bios_version")?,
    }))
}

/// From the first `name: value` line.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
