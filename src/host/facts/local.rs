//! The `key=value` lines in `facts.d`. A bad line or file costs only its own facts.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde_json::Value;

use super::{
    Fact,
    files::{bounded, entries, found, locate, name},
};
use crate::model::{Problem, Reason};

pub const FOLDER: &str = "etc/nodeward/facts.d";
pub const BAD_FACTS: Reason = Reason::local("BadFacts");
const MOST_FILES: usize = 64;
const MOST_KIB: u64 = 16;
const MOST_FACTS_IN_FILE: usize = 256;
/// What editors and package managers leave behind.
const LEFTOVERS: [&str; 15] = [
    "~",
    "#",
    ".bak",
    ".old",
    ".orig",
    ".save",
    ".swp",
    ".tmp",
    ".rpmnew",
    ".rpmorig",
    ".rpmsave",
    ".dpkg-dist",
    ".dpkg-new",
    ".dpkg-old",
    ".dpkg-tmp",
];

/// By name: the content, or why there is none.
pub type Files = BTreeMap<String, Result<Vec<u8>, String>>;

pub fn is_ignored(name: &str) -> bool {
    name.starts_with('.') || LEFTOVERS.iter().any(|end| name.ends_with(end))
}

pub fn load(root: &Path) -> Result<Files> {
    let (folder, written) = (Path::new(FOLDER), root.join(FOLDER));
    let place = match found(&written, locate(root, folder))? {
        Some(place) => place,
        None => {
            let is_link = written.ancestors().take(2).any(|p| p.is_symlink() && !p.exists());
            anyhow::ensure!(!is_link, "{} is behind a link that leads nowhere", written.display());
            written
        }
    };
    let mut paths = entries(&place, &root.join("etc"))?;
    paths.retain(|path| !is_ignored(&name(path)));
    let read = |(n, path): (usize, &std::path::PathBuf)| {
        let content = if n < MOST_FILES {
            let file = folder.join(path.file_name().unwrap_or_default());
            bounded(root, &file, MOST_KIB).map_err(|error| error.to_string())
        } else {
            Err(format!("only the first {MOST_FILES} files are, and there are {}", paths.len()))
        };
        (name(path), content)
    };
    Ok(paths.iter().enumerate().take(MOST_FILES + 1).map(read).collect())
}

pub fn merge(files: &Files) -> Fact {
    // Each key's value and where it was first set. No value once two places disagree.
    let mut facts: BTreeMap<&str, (Option<&str>, &str, usize)> = BTreeMap::new();
    let mut messages = Vec::new();
    for (file, content) in files {
        let bytes = match content {
            Ok(bytes) => bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes),
            Err(why) => {
                messages
                    .push(format!("/{FOLDER}/{file} is not read: {why}. Correct or remove it."));
                continue;
            }
        };
        let (mut faults, mut count) = (Vec::new(), 0);
        for (line, number) in bytes.split(|&byte| byte == b'\n').zip(1..) {
            let (key, value) = match parse(line) {
                Ok(Some(fact)) => fact,
                Ok(None) => continue,
                Err(why) => {
                    faults.push((number, why.to_owned()));
                    continue;
                }
            };
            count += 1;
            if count > MOST_FACTS_IN_FILE {
                let why = format!("a file may have {MOST_FACTS_IN_FILE} facts. Split it");
                faults.push((number, why));
                continue;
            }
            let (known, first, at) = facts.entry(key).or_insert((Some(value), file, number));
            if *known != Some(value) {
                *known = None;
                let why = format!(
                    "{key} is also set in {first}, line {at}, and the values differ, so it has none. Keep one"
                );
                faults.push((number, why));
            }
        }
        // One message a file, or a stray binary would fill the log.
        if let Some((number, why)) = faults.first() {
            let more = match faults.len() {
                1 => String::new(),
                all => format!(" It is the first of {all} bad lines."),
            };
            messages.push(format!("/{FOLDER}/{file}, line {number}: {why}.{more}"));
        }
    }
    let facts = facts.into_iter().filter_map(|(key, (value, ..))| Some((key, value?)));
    let problem = |message| Problem::new(None, BAD_FACTS, None, message);
    Fact::new(Value::from_iter(facts), messages.into_iter().map(problem).collect())
}

/// A fault never quotes the line, which may be from a file that was not meant to be here.
fn parse(line: &[u8]) -> Result<Option<(&str, &str)>, &'static str> {
    let line = str::from_utf8(line).map_err(|_| "it is not UTF-8. Save the file as UTF-8")?.trim();
    // Checked before comments are skipped, or a file with CR line ends could read as one comment.
    if line.contains(|c: char| c.is_control() && c != '\t') {
        return Err("it has a control character. Save the file as UTF-8 text, with LF or CRLF");
    }
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let (key, rest) = line.split_once('=').ok_or("it has no `=`. Write key=value")?;
    let (key, value) = (key.trim(), rest.trim());
    if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c)) {
        return Err("its key is not valid. Use only ASCII letters, digits, `.`, `_`, `-` and `/`");
    }
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (inside, after) =
                value[1..].split_once(quote).ok_or("its quote is not closed. Close it")?;
            if !(after.is_empty() || after.trim_start().starts_with('#')) {
                return Err("text follows its closing quote. Quote the whole value");
            }
            inside
        }
        Some('“' | '”' | '‘' | '’') => {
            return Err("its quotes are curly. Use straight ones");
        }
        _ if rest.contains(" #") || rest.contains("\t#") => {
            return Err("its `#` may or may not start a comment. Quote the value");
        }
        _ => value,
    };
    Ok(Some((key, value)))
}
