//! The files that people give to `plan` and `validate`, read as kubectl would read them.

mod document;
pub mod dump;
pub mod facts;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde_saphyr::{NonFiniteFloatPolicy, Options};

pub use self::document::Document;
use crate::config::yaml::{Allowance, Limits, YamlFile};

/// Room for 10,000 usual policies in one file.
const MANIFEST: Limits = Limits { subject: "such a file", mebibytes: 16, values: 500_000 };

/// Something wrong, or worth knowing, at a place in a file.
#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: Option<u64>,
    /// Such as `spec.taints[0].effect`.
    pub field: Option<String>,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let field = self.field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default();
        write!(f, "{}{line}: {field}{}", self.file, self.message)
    }
}

/// Every object in these files and folders, with a List's items in its place. What cannot be read
/// is added to `errors`, and costs no other file.
pub fn read(paths: &[PathBuf], errors: &mut Vec<Finding>) -> Vec<Document> {
    let (mut documents, mut allowance) = (Vec::new(), Allowance::default());
    for (path, found) in paths.iter().flat_map(|path| files(path)) {
        let file = name(&path);
        match found.and_then(|()| open(&path, MANIFEST)).map_err(|error| format!("{error:#}")) {
            Ok(yaml) => documents.extend(Document::parse(&file, yaml, &mut allowance, errors)),
            Err(message) => errors.push(Finding { file, line: None, field: None, message }),
        }
    }
    documents
}

fn name(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
}

/// A folder stands for its YAML and JSON files at any depth, less what is hidden. A path that
/// cannot be searched comes with the reason.
fn files(path: &Path) -> Vec<(PathBuf, Result<()>)> {
    if !path.is_dir() || path == Path::new("-") {
        return vec![(path.to_owned(), Ok(()))];
    }
    let is_shown = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(entry.path());
    let is_manifest = |path: &Path| {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        ending == "yaml" || ending == "yml" || ending == "json"
    };
    let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for entry in walk.into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) if !entry.file_type().is_file() || !is_manifest(entry.path()) => {}
            Ok(entry) => found.push((entry.into_path(), Ok(()))),
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => found.push((error.path().unwrap_or(path).into(), Err(error.into()))),
        }
    }
    if found.is_empty() {
        found.push((path.to_owned(), Err(anyhow!("it has no YAML or JSON file"))));
    }
    found
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn open(path: &Path, limits: Limits) -> Result<YamlFile> {
    if path == Path::new("-") {
        return YamlFile::buffer(io::stdin(), limits);
    }
    YamlFile::open(File::open(path).context("cannot read it")?, limits)
}

/// JSON is YAML too.
fn as_kubectl() -> Options {
    serde_saphyr::options! {
        emit_comments: false,
        // kubectl reads YAML 1.1, in which 010 is eight and `on` is true.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    }
}
