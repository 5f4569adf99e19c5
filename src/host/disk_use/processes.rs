//! Processes that have a device open or mapped, as far as the agent's own `/proc` shows them.
//!
//! A process that ends meanwhile, or that the agent may not look into, is passed over.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    BRIEF, PASSING, Use,
    inode::{DeviceNumber, Inode},
};

/// What udev's workers are called, by newer and older systemd and by eudev.
const UDEV: [&str; 3] = ["(udev-worker)", "systemd-udevd", "udevd"];

/// A process other than the agent and its tools that uses one of `nodes`, each given with its name.
pub fn user(nodes: &[(DeviceNumber, PathBuf)]) -> Result<Option<Use>> {
    let node_of = |inode: Inode| {
        nodes.iter().find(|(number, _)| inode.device == Some(*number)).map(|(_, name)| name)
    };
    // Most processes map the same libraries, so each file is looked at once.
    let mut mapped_files = HashMap::new();
    let mut first = None;
    for process in all()? {
        let folder = process.live_thread();
        let open = entries(&folder.join("fd")).find_map(|link| node_of(Inode::at(&link)?));
        let mapped = || {
            mappings(&folder).find_map(|(link, file)| match mapped_files.entry(file) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(node_of(Inode::at(&link)?)),
            })
        };
        let state = if open.is_some() { "open" } else { "mapped" };
        let Some(node) = open.or_else(mapped).map(|name| name.display()) else { continue };
        let Some(name) = process.name_unless_ours() else { continue };
        let how = format!("process {} ({name:?}) has {node} {state}", process.id);
        // Prefer udev to a process found earlier, which may be a program that a udev rule runs.
        if UDEV.contains(&name.as_str()) {
            return Ok(Some(Use { how, patience: PASSING }));
        }
        first.get_or_insert(Use { how, patience: BRIEF });
    }
    Ok(first)
}

/// The root folder of one process in each mount namespace.
pub fn roots() -> Vec<PathBuf> {
    let mut roots = BTreeMap::new();
    for folder in all().unwrap_or_default().iter().map(Process::folder) {
        if let Ok(namespace) = fs::read_link(folder.join("ns/mnt")) {
            roots.entry(namespace).or_insert_with(|| folder.join("root"));
        }
    }
    roots.into_values().collect()
}

struct Process {
    id: u32,
}

fn all() -> Result<Vec<Process>> {
    let entries = fs::read_dir("/proc").context("/proc")?.flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(ids.map(|id| Process { id }).collect())
}

impl Process {
    fn folder(&self) -> PathBuf {
        format!("/proc/{}", self.id).into()
    }

    /// Once a process's first thread has ended, only the others show its files.
    fn live_thread(&self) -> PathBuf {
        let is_live = |folder: &PathBuf| fs::read_link(folder.join("root")).is_ok();
        let threads = || {
            // Unlike the folder under `task`, the one directly under /proc has `map_files`.
            entries(&self.folder().join("task"))
                .filter_map(|thread| Some(Path::new("/proc").join(thread.file_name()?)))
                .find(is_live)
        };
        Some(self.folder()).filter(is_live).or_else(threads).unwrap_or_else(|| self.folder())
    }

    /// None for the agent, for a tool that it started, and for a process that has ended.
    fn name_unless_ours(&self) -> Option<String> {
        let stat = fs::read(self.folder().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, parent) = name_and_parent(&stat)?;
        (![self.id, parent].contains(&std::process::id())).then(|| name.to_owned())
    }
}

/// Each mapping of a file: a link that leads to the file, and the words by which the kernel
/// describes that file in every process.
fn mappings(process: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let maps = File::open(process.join("maps")).into_iter();
    let lines = maps.flat_map(|maps| BufReader::new(maps).split(b'\n').map_while(Result::ok));
    lines.filter_map(move |line| {
        let line = String::from_utf8_lossy(&line);
        mapping(&line).map(|(link, file)| (process.join(link), file.to_owned()))
    })
}

/// `line` reads "START-END PERMISSIONS OFFSET FILE-SYSTEM INODE PATH".
fn mapping(line: &str) -> Option<(String, &str)> {
    let mut fields = line.splitn(4, ' ');
    let ((start, end), file) = (fields.next()?.split_once('-')?, fields.nth(2)?);
    let address = |hex| u64::from_str_radix(hex, 16).ok();
    let link = format!("map_files/{:x}-{:x}", address(start)?, address(end)?);
    file.contains('/').then_some((link, file))
}

/// `stat` reads "ID (NAME) STATE PARENT ...", and the name may contain anything.
fn name_and_parent(stat: &str) -> Option<(&str, u32)> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name, rest.split_whitespace().nth(1)?.parse().ok()?))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn no_name_of_a_process_hides_its_parent() {
        Corpus::of(["«a) R 9 (»"]).check(|name| {
            assert_eq!(name_and_parent(&format!("7 ({name}) S 1 7")), Some((name, 1)));
            name_and_parent(name).is_none()
        });
    }

    #[test]
    fn any_line_of_maps_is_passed_over_or_leads_into_map_files() {
        Corpus::of(["«0»7f00-7fff r--p 00000000 08:01 12 «/a b»"]).check(|line| {
            mapping(line).inspect(|(link, _)| assert_eq!(link.matches('/').count(), 1)).is_some()
        });
    }
}
