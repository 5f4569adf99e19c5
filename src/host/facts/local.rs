//! The `key=value` lines in `facts.d`. A bad line or file costs only its own facts.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde_json::Value;

use super::{
    Fact,
    files::{bounded, entries, found, name},
    system::boot_time,
};
use crate::{
    host::paths::locate,
    model::{Problem, Reason, settings::Timeout},
};

pub const FOLDER: &str = "etc/nodeward/facts.d";
pub const BAD_FACTS: Reason = Reason::local("BadFacts");
const FACTS_EXPIRED: Reason = Reason::local("FactsExpired");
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
pub type Files = BTreeMap<String, Result<Content, String>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub bytes: Vec<u8>,
    /// When it was written, if it gives its facts a lifetime. A file from before this boot counts
    /// as written in 1970.
    modified: Option<SystemTime>,
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, modified: None }
    }
}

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
    let entry = |(n, path): (usize, &std::path::PathBuf)| {
        let content = if n < MOST_FILES {
            let file = folder.join(path.file_name().unwrap_or_default());
            read(root, &file).map_err(|error| error.to_string())
        } else {
            Err(format!("only the first {MOST_FILES} files are, and there are {}", paths.len()))
        };
        (name(path), content)
    };
    Ok(paths.iter().enumerate().take(MOST_FILES + 1).map(entry).collect())
}

fn read(root: &Path, file: &Path) -> std::io::Result<Content> {
    // The time comes first, so that old facts never get the time of a new file.
    let modified = fs::metadata(locate(root, file)?)?.modified()?;
    let bytes = bounded(root, file, MOST_KIB)?;
    // What a script found before a reboot must not open a gate after it.
    let is_old = || boot_time(root).is_some_and(|booted| modified < SystemTime::from(booted));
    let modified =
        lifetime(&bytes).map(|_| if is_old() { SystemTime::UNIX_EPOCH } else { modified });
    Ok(Content { modified, bytes })
}

/// From the first line like `# +lifetime=5m`, with that line's number. It is a comment so that the
/// first release can read the file.
fn lifetime(bytes: &[u8]) -> Option<(usize, Option<Timeout>)> {
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    text.trim_start_matches('\u{feff}').lines().zip(1..).find_map(|(line, number)| {
        let rest = line.trim().strip_prefix('#')?.trim_start().strip_prefix("+lifetime")?;
        let time = rest.trim_start().strip_prefix('=').and_then(|it| it.split('#').next());
        let time = time.and_then(|it| Timeout::try_from(Value::from(it)).ok());
        Some((number, time.filter(|time| time.0.as_secs() > 0)))
    })
}

/// How long a file's facts still count, if they have a lifetime, or why they do not count.
fn time_left(file: &str, content: &Content, now: SystemTime) -> Result<Option<Duration>, Problem> {
    let Some(((number, time), modified)) = lifetime(&content.bytes).zip(content.modified) else {
        return Ok(None);
    };
    let time = time.ok_or_else(|| {
        bad_facts(format!(
            "/{FOLDER}/{file}, line {number}: its lifetime is not valid, so its facts are unknown. \
             Write one from 1s to 24h, like `# +lifetime=5m`."
        ))
    })?;
    // A time far in the future, as after the clock was set back, must not keep a file alive.
    let age = now.duration_since(modified).unwrap_or_else(|ahead| ahead.duration());
    let left = time.0.checked_sub(age).filter(|left| !left.is_zero());
    left.map(Some).ok_or_else(|| {
        let message = format!(
            "/{FOLDER}/{file} was not written within its lifetime of {time} and in this boot, so its \
             facts are unknown. Check the program that writes it, or remove it."
        );
        Problem::new(None, FACTS_EXPIRED, None, message)
    })
}

fn bad_facts(message: String) -> Problem {
    Problem::new(None, BAD_FACTS, None, message)
}

/// Also gives the time until the next file expires.
pub fn merge(files: &Files, now: SystemTime) -> (Fact, Option<Duration>) {
    // Each key's value and where it was first set. No value once two places disagree.
    let mut facts: BTreeMap<&str, (Option<&str>, &str, usize)> = BTreeMap::new();
    let (mut problems, mut lasts) = (Vec::new(), None);
    for (file, content) in files {
        let content = content.as_ref().map_err(|why| {
            bad_facts(format!("/{FOLDER}/{file} is not read: {why}. Correct or remove it."))
        });
        let bytes = match content.and_then(|it| Ok((&it.bytes, time_left(file, it, now)?))) {
            Ok((bytes, left)) => {
                lasts = lasts.into_iter().chain(left).min();
                bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
            }
            Err(problem) => {
                problems.push(problem);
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
            problems.push(bad_facts(format!("/{FOLDER}/{file}, line {number}: {why}.{more}")));
        }
    }
    let facts = facts.into_iter().filter_map(|(key, (value, ..))| Some((key, value?)));
    (Fact::new(Value::from_iter(facts), problems), lasts)
}

/// The fact in a line, if it has one. An error never quotes the line, which may be from a file
/// that was not meant to be here.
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
