//! The kernel, the distribution, the memory and the firmware.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    files::{attribute, bounded, ensure_visible, field, found, text, text_or_empty},
    read_errors::ReadErrors,
};
use crate::snapshot::facts::DMI_FILES;

const OS_RELEASE_KIB: u64 = 64;

pub fn kernel(root: &Path) -> Result<Value> {
    // A kernel without support for modules has no such file.
    let modules = text_or_empty(&root.join("proc/modules"))?;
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

pub fn boot_time(root: &Path) -> Option<jiff::Timestamp> {
    let stat = text(&root.join("proc/stat")).ok()?;
    let seconds = stat.lines().find_map(|line| line.strip_prefix("btime "))?;
    jiff::Timestamp::from_second(seconds.parse().ok()?).ok()
}

fn os_release_file(root: &Path) -> Result<Option<String>> {
    let read = |path: &str| found(&root.join(path), bounded(root, path.as_ref(), OS_RELEASE_KIB));
    let bytes = match read("etc/os-release")? {
        None => read("usr/lib/os-release")?,
        bytes => bytes,
    };
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()))
}

/// Every line that gives a value. As in Node Feature Discovery, only the quotes at its ends go.
pub fn os_release(root: &Path) -> Result<Value> {
    let Some(file) = os_release_file(root)? else {
        return ensure_visible(&root.join("etc")).map(|()| json!({}));
    };
    let is_key =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let lines = file.lines().filter_map(|line| line.split_once('='));
    let lines = lines.filter(|(key, value)| is_key(key) && !value.is_empty());
    Ok(lines.map(|(key, value)| (key, value.trim_matches(['"', '\'']))).collect())
}

pub fn os(root: &Path) -> Result<Value> {
    let file = os_release_file(root)?;
    let file = file.with_context(|| format!("{} has no etc/os-release", root.display()))?;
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

pub fn memory_bytes(root: &Path) -> Result<Value> {
    let path = root.join("proc/meminfo");
    let info = text(&path)?;
    let bytes =
        || field(&info, "MemTotal")?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024);
    Ok(bytes().with_context(|| format!("{} has no MemTotal", path.display()))?.into())
}

/// It leaves out serial numbers and the UUID: only root may read them, and a label is public.
pub fn dmi(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    // The kernel makes no file for a string that the firmware lacks.
    let folder = root.join("sys/class/dmi/id");
    let read = |(field, file)| (field, errors.optional(field, attribute(&folder.join(file))));
    let fields = Value::from_iter(DMI_FILES.map(read));
    Ok(errors.with_absent(fields))
}
