//! Other projects' own CRDs, samples and recordings, in the folder that `UPSTREAM_DIR` names.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::{build_host, note};

pub fn upstream() -> Option<PathBuf> {
    env::var_os("UPSTREAM_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// The files of a folder, which must have some, in order.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    ensure!(!files.is_empty(), "{} is empty", folder.display());
    files.sort();
    Ok(files)
}

/// The texts in one of upstream's folders, such as `tas/samples`. None without `UPSTREAM_DIR`.
pub fn upstream_texts(folder: &str) -> Result<Vec<String>> {
    let paths = upstream().map_or(Ok(Vec::new()), |root| files(&root.join(folder)))?;
    paths.iter().map(|path| Ok(fs::read_to_string(path)?)).collect()
}

/// The NodeFeatureRules in these folders of `nfd`, by file and then by name. None without
/// `UPSTREAM_DIR`. The recordings were made without the rules that depend on the processor, and
/// `as_recorded` leaves those out.
pub fn nfd_rule_files(folders: &[&str], as_recorded: bool) -> Result<BTreeMap<String, Vec<Value>>> {
    let mut found = BTreeMap::new();
    let Some(root) = upstream().map(|root| root.join("nfd")) else { return Ok(found) };
    let left_out: Value = fs::read_to_string(root.join("cpu-dependent.json"))?.parse()?;
    for folder in folders {
        for path in files(&root.join(folder))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !name.ends_with(".yaml") {
                continue;
            }
            let mut objects: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(&path)?)?;
            objects.retain(|object| object["kind"] == "NodeFeatureRule");
            objects.sort_by_key(|object| object["metadata"]["name"].as_str().map(str::to_owned));
            let names = left_out["rules"][&name].as_array().filter(|_| as_recorded);
            for rules in objects.iter_mut().filter_map(|it| it["spec"]["rules"].as_array_mut()) {
                rules.retain(|rule| names.is_none_or(|names| !names.contains(&rule["name"])));
            }
            found.insert(name, objects);
        }
    }
    Ok(found)
}

/// The lines of one of Node Feature Discovery's recordings, such as `cases.jsonl`. There are none
/// without `UPSTREAM_DIR`.
pub fn nfd_recordings(file: &str) -> Result<Vec<Value>> {
    let Some(path) = upstream().map(|folder| folder.join("nfd").join(file)) else {
        note("Node Feature Discovery's recordings are run only with UPSTREAM_DIR");
        return Ok(Vec::new());
    };
    let text = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    text.lines().map(|line| Ok(line.parse()?)).collect()
}

/// Builds the host of this name in `hosts.jsonl`.
pub fn recorded_host(name: &str) -> Result<TempDir> {
    let host = nfd_recordings("hosts.jsonl")?.into_iter().find(|host| host["name"] == name);
    build_host(&host.with_context(|| format!("no host {name} is recorded"))?)
}
