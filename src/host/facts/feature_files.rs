//! The files in Node Feature Discovery's `features.d`, where vendors' programs leave labels.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::Path,
    time::Duration,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::{
    files::{bounded, ensure_whole_host, entries, found, name},
    local::{BAD_FACTS, Files},
};
use crate::{
    host::paths::locate,
    model::Problem,
    snapshot::facts::{Fact, HOST_UNREADABLE, Part},
};

const MOST_FILE_KIB: u64 = 64;
/// Why a larger file has no content. Such a file is ignored, as in Node Feature Discovery, while
/// any other error makes the whole folder unknown.
const TOO_LARGE: &str = "it is larger than 64 KiB";
const MOST_FILES: usize = 256;
const MOST_KIB: usize = 512;
const MOST_ENTRIES: usize = 2048;

type Entries = BTreeMap<String, String>;

pub fn is_ignored(name: &str) -> bool {
    name.starts_with('.')
}

/// `folder` is the host's path.
pub fn load(root: &Path, folder: &Path) -> Result<Files> {
    let Some(place) = found(folder, locate(root, folder))? else {
        return ensure_whole_host(root).map(|()| Files::new());
    };
    let mut paths = entries(&place, root)?;
    paths.retain(|path| !is_ignored(&name(path)));
    ensure!(paths.len() <= MOST_FILES, "{} has more than {MOST_FILES} files", folder.display());
    let (mut files, mut bytes) = (Files::new(), 0);
    for path in paths {
        let content = match read(root, &folder.join(path.file_name().unwrap_or_default())) {
            Ok(Some(content)) => Ok(content),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
            // A folder, or a link that leads nowhere.
            Ok(None) | Err(_) => continue,
        };
        bytes += content.as_ref().map_or(0, Vec::len);
        ensure!(bytes <= MOST_KIB << 10, "{} holds more than {MOST_KIB} KiB", folder.display());
        files.insert(name(&path), content.map(Into::into));
    }
    Ok(files)
}

/// `None` if it is not a regular file.
fn read(root: &Path, path: &Path) -> io::Result<Option<Vec<u8>>> {
    let metadata = fs::metadata(locate(root, path)?)?;
    if metadata.is_file() && metadata.len() > MOST_FILE_KIB << 10 {
        return Err(io::Error::other(TOO_LARGE));
    }
    metadata.is_file().then(|| bounded(root, path, MOST_FILE_KIB)).transpose()
}

/// Also gives the time until the next entry expires.
pub fn merge(files: &Files, folder: &Path, now: Timestamp) -> (Fact, Option<Duration>) {
    let (mut all, mut ignored) = (Parsed::default(), None);
    let unknown = |cause: String| {
        let message = format!("{cause}, so the keys that depend on that folder stay as they are.");
        let problem = Problem::new(None, HOST_UNREADABLE, None, message);
        (Fact::incomplete(Part::FeatureFiles, json!({}), problem), None)
    };
    for (file, content) in files {
        let path = folder.join(file);
        let bytes = match content.as_ref().map(|it| &it.bytes) {
            Ok(bytes) if !bytes.contains(&0) => bytes,
            Err(why) if why != TOO_LARGE => {
                return unknown(format!("Cannot read {}: {why}", path.display()));
            }
            _ => {
                let why = if content.is_ok() { "it is not UTF-8 text" } else { TOO_LARGE };
                let message =
                    format!("{} is ignored: {why}. Correct or remove it.", path.display());
                ignored.get_or_insert(Problem::new(None, BAD_FACTS, None, message));
                continue;
            }
        };
        let parsed = parse(&String::from_utf8_lossy(bytes), now);
        all.features.extend(parsed.features);
        all.labels.extend(parsed.labels);
        all.next_expiry = all.next_expiry.into_iter().chain(parsed.next_expiry).min();
        if all.features.len().max(all.labels.len()) > MOST_ENTRIES {
            return unknown(format!("{} has more than {MOST_ENTRIES} entries", folder.display()));
        }
    }
    let value = json!({"features": all.features, "labels": all.labels});
    let fact = match ignored {
        Some(problem) => Fact::incomplete(Part::FeatureFiles, value, problem),
        None => value.into(),
    };
    (fact, all.next_expiry.map(|expiry| now.duration_until(expiry).unsigned_abs()))
}

#[derive(Default)]
struct Parsed {
    features: Entries,
    labels: Entries,
    next_expiry: Option<Timestamp>,
}

fn parse(file: &str, now: Timestamp) -> Parsed {
    let mut parsed = Parsed::default();
    let (mut expiry, mut no_feature, mut no_label) = (None, false, false);
    for line in file.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim) {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        match key {
            "# +no-feature" => no_feature = true,
            "# +no-label" => no_label = true,
            "# +expiry-time" => expiry = time(value.trim()).or(expiry),
            _ if line.is_empty() || line.starts_with('#') => {}
            _ if expiry.is_some_and(|expiry| expiry < now) => {}
            _ => {
                parsed.next_expiry = parsed.next_expiry.into_iter().chain(expiry).min();
                for (entries, is_kept_out) in
                    [(&mut parsed.features, &mut no_feature), (&mut parsed.labels, &mut no_label)]
                {
                    match std::mem::take(is_kept_out) {
                        true => entries.remove(key),
                        false => entries.insert(key.into(), value.into()),
                    };
                }
            }
        }
    }
    parsed
}

/// RFC 3339, and none of the other forms that jiff takes: Node Feature Discovery ignores those.
fn time(text: &str) -> Option<Timestamp> {
    let has_zone = matches!(text.as_bytes(), [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    let has_seconds = matches!(text.as_bytes().get(10..17), Some([b'T', _, _, b':', _, _, b':']));
    // The last hours of the year 9999, which people write for "never", are beyond jiff's range.
    let never = text.starts_with("9999-12-3").then_some(Timestamp::MAX);
    text.parse().ok().or(never).filter(|_| has_zone && has_seconds)
}
