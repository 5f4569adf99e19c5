//! How the running kernel was built, and what it has turned on.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::Result;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::files::{
    attribute, bounded, ensure_visible, ensure_whole_host, found, is_present, text,
};
use crate::snapshot::{TextMap, facts::ABSENT};

/// A distribution's configuration has about 300 KiB.
const MOST_KIB: u64 = 1024;
/// Where distributions keep the configuration, in the order in which Node Feature Discovery looks.
/// `*` stands for the kernel's release.
const CONFIGS: [&str; 10] = [
    "usr/src/linux-*/.config",
    "usr/src/linux-rt-*/.config",
    "usr/src/linux/.config",
    "usr/lib/modules/*/config",
    "usr/lib/ostree-boot/config-*",
    "usr/lib/kernel/config-*",
    "usr/src/linux-headers-*/.config",
    "lib/modules/*/build/.config",
    "usr/src/linux-rt-headers-*/.config",
    "boot/config-*",
];
const BUILTIN_LISTS: [&str; 2] =
    ["lib/modules/*/modules.builtin", "usr/lib/modules/*/modules.builtin"];

/// The options that are set, without `CONFIG_` and without quotes.
pub fn config(root: &Path) -> Result<TextMap> {
    let own = root.join("proc/config.gz");
    let bytes = match found(&own, unzip(&own)) {
        Ok(Some(bytes)) => bytes,
        Ok(None) => first_of(root, &CONFIGS)?.unwrap_or_default(),
        Err(error) => first_of(root, &CONFIGS).ok().flatten().ok_or(error)?,
    };
    let file = String::from_utf8_lossy(&bytes);
    let lines = file.trim_start_matches('\u{feff}').lines();
    Ok(TextMap::new(lines.filter_map(option).collect()))
}

fn option(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("CONFIG_")?.split_once('=')?;
    Some((name, value.trim_matches('"')))
}

fn unzip(path: &Path) -> io::Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), MOST_KIB << 10);
    if GzDecoder::new(File::open(path)?).take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it unpacks to more than {MOST_KIB} KiB")));
    }
    Ok(bytes)
}

/// The first of these files that can be read. If none can, one that exists makes that an error.
fn first_of(root: &Path, patterns: &[&str]) -> Result<Option<Vec<u8>>> {
    let (release, mut fault) = (text(&root.join("proc/sys/kernel/osrelease"))?, None);
    for path in patterns.iter().map(|pattern| pattern.replace('*', &release)) {
        match found(&root.join(&path), bounded(root, path.as_ref(), MOST_KIB)) {
            Ok(None) => {}
            Err(error) => fault = fault.or(Some(error)),
            content => return content,
        }
    }
    fault.map_or_else(|| ensure_whole_host(root).map(|()| None), Err)
}

/// The loaded modules, including those that are still loading or are being removed.
pub fn modules(root: &Path) -> Result<Value> {
    ensure_visible(&root.join("proc/sys"))?;
    // A kernel without support for modules has no such file.
    let file = attribute(&root.join("proc/modules"))?;
    let lines = file.iter().flat_map(|file| file.lines());
    let names = BTreeSet::from_iter(lines.filter_map(|line| line.split_whitespace().next()));
    Ok(json!({"loaded": names, ABSENT: Vec::from_iter(file.is_none().then_some("loaded"))}))
}

pub fn builtin_modules(root: &Path) -> Result<Value> {
    let bytes = first_of(root, &BUILTIN_LISTS)?.unwrap_or_default();
    let file = String::from_utf8_lossy(&bytes);
    let names = file.lines().filter_map(|path| path.trim().rsplit('/').next()?.strip_suffix(".ko"));
    Ok(json!(BTreeSet::from_iter(names)))
}

pub fn selinux(root: &Path) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    Ok(json!(match attribute(&root.join("sys/fs/selinux/enforce"))?.as_deref() {
        Some("1") => "enforcing",
        Some(_) => "permissive",
        None => "disabled",
    }))
}

pub fn kvm(root: &Path) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    Ok(is_present(&root.join("sys/devices/virtual/misc/kvm"))?.into())
}
