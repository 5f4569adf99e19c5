//! Reads the configuration's layers. Each is checked by itself before they are merged, so
//! that an error can say where it came from.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use config::FileFormat;
use serde_json::{Map, Value, json};

use super::{
    Config, chart,
    yaml::{Allowance, Limits, YamlFile},
};
use crate::model::spelling::member;

const PREFIX: &str = "NODEWARD_";
const LIMITS: Limits = Limits { subject: "a configuration file", mebibytes: 1, values: 100_000 };

/// Where settings come from. Later fields win.
pub struct Origins<'a> {
    /// Where `usr/lib/nodeward` and `etc/nodeward` are.
    pub root: &'a Path,
    /// Read in place of the files under `root`.
    pub file: Option<&'a Path>,
    /// Whether `file` may also be the chart's values or its ConfigMap.
    pub takes_chart: bool,
    pub variables: Vec<(String, String)>,
    /// The flag, the key that it sets, and its value.
    pub flags: Vec<(&'static str, &'static str, String)>,
}

/// All that is wrong, each with its origin.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(|(origin, why)| format!("{origin}: {why}")).collect::<Vec<_>>().join(". "))]
pub struct Flaws(pub Vec<(String, String)>);

pub fn load(origins: &Origins<'_>) -> Result<Config> {
    let defaults = serde_json::to_value(Config::default())?;
    let (mut layers, mut flaws) = (Vec::new(), Vec::new());
    let files =
        origins.file.map_or_else(|| standard_files(origins.root), |file| Ok(vec![file.into()]))?;
    for path in files {
        let origin = path.display().to_string();
        match read(&path, origins.takes_chart && origins.file.is_some()) {
            Ok(documents) => layers.extend(documents.into_iter().map(|d| (origin.clone(), d))),
            Err(error) => flaws.push((origin, format!("{error:#}"))),
        }
    }
    for (name, text) in &origins.variables {
        let is_setting = !is_service_link(name) && !text.is_empty();
        if let Some(path) = name.strip_prefix(PREFIX).filter(|_| is_setting) {
            layers.push((format!("variable {name}"), variable(path, text, &defaults)));
        }
    }
    for (flag, key, value) in &origins.flags {
        layers.push((format!("flag {flag}"), json!({*key: value})));
    }
    merge(layers, flaws)
}

/// Each layer comes with its origin. `flaws` are those that were found in reading them.
pub(super) fn merge(
    layers: Vec<(String, Value)>,
    mut flaws: Vec<(String, String)>,
) -> Result<Config> {
    let defaults = serde_json::to_value(Config::default())?;
    let mut merged = config::Config::builder();
    for (origin, layer) in layers {
        let mut own = Vec::new();
        let layer = conform(layer, &defaults, "", &mut own);
        flaws.extend(own.into_iter().map(|why| (origin.clone(), why)));
        merged = merged.add_source(config::File::from_str(&layer.to_string(), FileFormat::Json));
    }
    ensure!(flaws.is_empty(), Flaws(flaws));
    let config: Config = merged.build()?.try_deserialize()?;
    config.check().map_err(|lack| Flaws(vec![("the configuration".into(), lack.into())]))?;
    Ok(config)
}

fn standard_files(root: &Path) -> Result<Vec<PathBuf>> {
    let folder = root.join("etc/nodeward/config.d");
    let mut drop_ins = match fs::read_dir(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    }
    .with_context(|| folder.display().to_string())?;
    drop_ins.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    });
    drop_ins.sort();
    let fixed =
        ["usr/lib/nodeward/config.yaml", "etc/nodeward/config.yaml"].map(|path| root.join(path));
    // A file that may exist but cannot be reached is an error, not an empty layer.
    Ok(fixed.into_iter().filter(|path| path.try_exists().unwrap_or(true)).chain(drop_ins).collect())
}

fn read(path: &Path, takes_chart: bool) -> Result<Vec<Value>> {
    let documents = documents(YamlFile::open(File::open(path)?, LIMITS)?)?;
    if !takes_chart {
        return Ok(documents);
    }
    Ok(documents.into_iter().map(chart::layers).collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn documents_in(text: &str) -> Result<Vec<Value>> {
    documents(YamlFile::buffer(text.as_bytes(), LIMITS)?)
}

fn documents(mut file: YamlFile) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! { strict_booleans: true };
    file.documents(options, &mut Allowance::default())
        .collect::<Result<_, _>>()
        .map_err(|(_, message)| anyhow!(message))
}

/// The kubelet gives every pod such variables for a Service named `nodeward` or `nodeward-*`.
fn is_service_link(name: &str) -> bool {
    !name.contains("__")
        && (name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT"))
}

/// A variable's text, typed as the setting that it names.
fn variable(path: &str, text: &str, defaults: &Value) -> Value {
    let (name, rest) =
        path.split_once("__").map_or((path, None), |(name, rest)| (name, Some(rest)));
    let defaults = find_key(defaults, name).map_or(&Value::Null, |(_, defaults)| defaults);
    let value = match (rest, defaults) {
        (Some(rest), Value::Object(_)) => variable(rest, text, defaults),
        // No setting lies deeper, so a name cannot nest further than the configuration does.
        (Some(rest), _) => json!({rest: text}),
        (None, Value::Array(_)) => {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
        }
        (None, _) => json!(text),
    };
    json!({name: value})
}

/// What is wrong with a document as one layer, or None if it has no key of a configuration.
pub fn check_document(document: &Value) -> Option<Vec<String>> {
    let defaults = serde_json::to_value(Config::default()).ok()?;
    let keys = document.as_object().filter(|keys| !keys.contains_key("kind"))?;
    let is_near = |key: &String, known: &String| {
        // Comparing takes a table of one length times the other.
        key.len() <= 2 * known.len()
            && strsim::damerau_levenshtein(&key.to_lowercase(), &known.to_lowercase()) <= 1
    };
    let known = defaults.as_object()?;
    keys.keys().find(|key| {
        find_key(&defaults, key).is_some() || known.keys().any(|known| is_near(key, known))
    })?;
    let mut flaws = Vec::new();
    conform(document.clone(), &defaults, "", &mut flaws);
    Some(flaws)
}

/// Spells every key as `defaults` does, and drops those with no value or with a flaw.
fn conform(value: Value, defaults: &Value, path: &str, flaws: &mut Vec<String>) -> Value {
    let Value::Object(known) = defaults else {
        return setting(value, defaults, path).map_err(|why| flaws.push(why)).unwrap_or_default();
    };
    let keys = || known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let place = if path.is_empty() { "the top level" } else { path };
    if !value.is_object() && !value.is_null() {
        flaws.push(format!("{place} must be a map with the keys {}", keys()));
    }
    let Value::Object(given) = value else { return json!({}) };
    let mut result = Map::new();
    for (spelt, value) in given {
        match find_key(defaults, &spelt) {
            None => {
                let unknown = member(path, &spelt);
                flaws.push(format!("unknown key {unknown}; {place} has the keys {}", keys()));
            }
            Some(_) if value.is_null() => {}
            Some((key, defaults)) => {
                let path = member(path, key);
                if result.insert(key.clone(), conform(value, defaults, &path, flaws)).is_some() {
                    flaws.push(format!("{path} is given twice"));
                }
            }
        }
    }
    result.into()
}

/// Each is checked alone, so that one bad value hides no other.
fn setting(value: Value, defaults: &Value, path: &str) -> Result<Value, String> {
    let is_bare = |value: &Value| value.is_number() || value.is_boolean();
    let takes_text = defaults.is_null() || defaults == "";
    if takes_text && is_bare(&value) || value.as_array().is_some_and(|all| all.iter().any(is_bare))
    {
        return Err(format!("{path}: the value must be text; put it in quotes"));
    }
    let switch = value.as_str().filter(|_| defaults.is_boolean());
    let value =
        switch.and_then(|text| serde_saphyr::from_str(text).ok()).map_or(value, Value::Bool);
    let alone = path.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
    serde_path_to_error::deserialize::<_, Config>(&alone)
        .map(|_| value)
        .map_err(|why| why.to_string())
}

/// Whether a configuration has this key at its top level.
pub(super) fn is_setting(name: &str) -> bool {
    serde_json::to_value(Config::default())
        .is_ok_and(|defaults| find_key(&defaults, name).is_some())
}

/// Finds `holdDeletion` by `HOLD_DELETION` or `hold-deletion` too.
fn find_key<'a>(defaults: &'a Value, name: &str) -> Option<(&'a String, &'a Value)> {
    let name = name.replace(['_', '-'], "");
    defaults.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(&name))
}
