//! The files that people give to `plan` and `validate`, read as kubectl would read them.

mod document;
pub mod dump;
pub mod facts;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Serialize, de::DeserializeOwned};
use serde_saphyr::NonFiniteFloatPolicy;

pub use self::document::Document;

/// What a file may hold.
struct Limits {
    mebibytes: usize,
    values: usize,
}

/// Room for 10,000 usual policies in one file.
const MANIFEST: Limits = Limits { mebibytes: 16, values: 500_000 };
/// How deep lists and maps may nest. A Node's field managers reach 12.
const DEEPEST: usize = 48;
/// What all aliases of a document may expand to, in values.
const MOST_REPEATED: usize = 100_000;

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
    let mut documents = Vec::new();
    for (path, found) in paths.iter().flat_map(|path| files(path)) {
        let file = name(&path);
        match found.and_then(|()| open(&path, &MANIFEST)).map_err(|error| format!("{error:#}")) {
            Ok(reader) => documents.extend(Document::parse(&file, reader, errors)),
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

fn open(path: &Path, limits: &Limits) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(path).context("cannot read it")?;
    let limit = limits.mebibytes;
    ensure!(file.metadata()?.len() <= (limit as u64) << 20, "such a file has at most {limit} MiB");
    Ok(Box::new(file))
}

/// Each document, or a line and what is wrong there. JSON is YAML too.
fn documents<'a, T: DeserializeOwned + 'a>(
    reader: &'a mut impl Read,
    limits: &Limits,
) -> impl Iterator<Item = Result<T, (Option<u64>, String)>> + 'a {
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        // kubectl reads YAML 1.1, in which 010 is eight and `on` is true.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPEATED },
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: Some(limits.mebibytes << 20),
            max_total_scalar_bytes: limits.mebibytes << 20,
            max_nodes: limits.values,
            max_events: limits.values * 2,
            max_documents: limits.values,
            max_depth: DEEPEST,
            enforce_alias_anchor_ratio: false,
        },
    };
    let Limits { mebibytes, values } = *limits;
    serde_saphyr::read_with_options(reader, options).map(move |document| {
        document.map_err(|error| {
            let words = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let words = match error {
                serde_saphyr::Error::IOError { cause } => {
                    return (None, format!("cannot read it: {cause}"));
                }
                // The parser has many words for a limit, and none says what the limit is.
                _ if words.contains("too complex") || words.contains("recursion limit") => format!(
                    "such a file has at most {mebibytes} MiB and {values} values, nested at most \
                     {DEEPEST} deep, and its aliases repeat at most {MOST_REPEATED}"
                ),
                _ => words,
            };
            (error.location().map(|place| place.line()), words)
        })
    })
}
