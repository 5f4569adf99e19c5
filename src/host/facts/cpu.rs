//! The processors: what they are from `/proc/cpuinfo`, and how many from sysfs.

use std::{
    collections::BTreeSet,
    env::consts::ARCH,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    files::{entries, field, flag, is_present, name, parsed, text},
    read_errors::ReadErrors,
};

// Each architecture has its own names for the lines of cpuinfo. The first that is there counts.
const VENDOR: [&str; 4] = [
    "vendor_id",       // x86, s390
    "CPU implementer", // Arm
    "mvendorid",       // RISC-V
    "vendor",          // Some PowerPC boards
];
const MODEL: [&str; 6] = [
    "CPU part",   // Arm, whose `model name` gives only the version of the architecture
    "model name", // x86
    "Model Name", // LoongArch
    "uarch",      // RISC-V
    "cpu model",  // MIPS
    "cpu",        // PowerPC
];
const FLAGS: [&str; 4] = [
    "flags",            // x86
    "Features",         // Arm, LoongArch
    "features",         // s390
    "ASEs implemented", // MIPS
];

// The files that list the CPUs of one core and of one socket, by their old and their new name.
const SAME_CORE: [&str; 2] = ["thread_siblings_list", "core_cpus_list"];
const SAME_SOCKET: [&str; 2] = ["core_siblings_list", "package_cpus_list"];

pub fn read(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let folder = root.join("sys/devices/system/cpu");
    let entries = entries(&folder, &folder)?;
    let info = errors.field(cpuinfo(root));
    let info = info.as_deref();
    let online = errors.field(online(&folder, entries));
    let mut count = |files| errors.field(count_groups(online.as_ref()?, files));
    Ok(json!({
        "architecture": architecture(),
        "vendor": info.map(|info| first(info, &VENDOR).unwrap_or("")),
        "model": info.map(|info| first(info, &MODEL).or_else(|| machine_type(info)).unwrap_or("")),
        "flags": info.map(flags),
        "sockets": count(SAME_SOCKET),
        "cores": count(SAME_CORE),
        "threads": online.as_ref().map(Vec::len),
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

fn cpuinfo(root: &Path) -> Result<String> {
    let path = root.join("proc/cpuinfo");
    let info = text(&path)?;
    ensure!(info.contains(':'), "{} describes no processor", path.display());
    Ok(info)
}

fn first<'a>(info: &'a str, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| field(info, name))
}

/// s390 names no model. It has lines such as `processor 0: version = FF, machine = 3931`.
fn machine_type(info: &str) -> Option<&str> {
    let line = info.lines().find(|line| line.starts_with("processor "))?;
    line.split_once("machine = ")?.1.split([',', ' ']).next()
}

fn flags(info: &str) -> BTreeSet<&str> {
    // RISC-V joins its extensions with underscores. MIPS has an `isa` too, which lists no flags.
    match field(info, "isa").filter(|isa| isa.starts_with("rv")) {
        Some(isa) => isa.split('_').collect(),
        None => first(info, &FLAGS).unwrap_or("").split_whitespace().collect(),
    }
}

/// What the kernel calls a CPU: one thread of a core.
struct Cpu {
    number: u32,
    folder: PathBuf,
}

/// Ranges of CPUs' numbers, which the kernel writes like `0-3,8`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CpuList(Vec<(u32, u32)>);

impl CpuList {
    fn read(path: &Path) -> Result<Self> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
        };
        parsed(path, "a list of CPUs", |text| text.split(',').map(range).collect()).map(Self)
    }

    fn has(&self, cpu: &Cpu) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&cpu.number))
    }
}

fn online(folder: &Path, entries: Vec<PathBuf>) -> Result<Vec<Cpu>> {
    let cpus = entries.into_iter().filter_map(|folder| {
        Some(Cpu { number: name(&folder).strip_prefix("cpu")?.parse().ok()?, folder })
    });
    let mut online = Vec::new();
    for cpu in cpus {
        // If a CPU's own `online` file cannot be read, the list of all online CPUs decides.
        let listed = |error| CpuList::read(&folder.join("online")).map_err(|_| error);
        if is_online(&cpu).or_else(|error| listed(error).map(|list| list.has(&cpu)))? {
            online.push(cpu);
        }
    }
    ensure!(!online.is_empty(), "{} has no CPU that is online", folder.display());
    Ok(online)
}

fn is_online(cpu: &Cpu) -> Result<bool> {
    // A CPU that cannot be switched off has no such file, and has a topology only if it started.
    let switch = cpu.folder.join("online");
    if !is_present(&switch)? && is_present(&cpu.folder.join("topology"))? {
        return Ok(true);
    }
    flag(&switch)
}

/// How many cores or sockets `cpus` make up. A CPU whose own list cannot be read costs nothing if
/// a sibling's list names it.
fn count_groups(cpus: &[Cpu], [old, new]: [&str; 2]) -> Result<usize> {
    let (mut groups, mut unread) = (BTreeSet::new(), Vec::new());
    for cpu in cpus {
        let read = |file| CpuList::read(&cpu.folder.join("topology").join(file));
        match read(old).or_else(|error| read(new).map_err(|_| error)) {
            Ok(group) => drop(groups.insert(group)),
            Err(error) => unread.push((cpu, error)),
        }
    }
    match unread.into_iter().find(|(cpu, _)| !groups.iter().any(|group| group.has(cpu))) {
        Some((_, error)) => Err(error),
        None => Ok(groups.len()),
    }
}
