//! Builds a made-up host in a folder, to serve as an agent's `hostRoot`.

use std::{fs, io::Write, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use tempfile::TempDir;

/// `host` is like a line of Node Feature Discovery's `hosts.jsonl`. It may have `files` and `gzip`,
/// from a path to its text; `links`, from a path to its target; and `dirs`, a list of paths.
pub fn build_host(host: &Value) -> Result<TempDir> {
    let root = tempfile::tempdir()?;
    let place = |path: &str| -> Result<PathBuf> {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().context("a path is empty")?)?;
        Ok(path)
    };
    let entries = |key| {
        let entries = host[key].as_object().into_iter().flatten();
        entries.map(|(path, text)| (path, text.as_str().unwrap_or_default()))
    };
    for path in host["dirs"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        fs::create_dir_all(root.path().join(path))?;
    }
    for (path, text) in entries("files") {
        fs::write(place(path)?, text)?;
    }
    for (path, text) in entries("gzip") {
        let mut file = GzEncoder::new(fs::File::create(place(path)?)?, Compression::fast());
        file.write_all(text.as_bytes())?;
        file.finish()?;
    }
    for (path, target) in entries("links") {
        symlink(target, place(path)?).with_context(|| path.clone())?;
    }
    Ok(root)
}
