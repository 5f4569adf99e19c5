//! The patterns of `sources.lvms.wipe.allow`.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// A shell pattern over the host's device paths. No wildcard matches a `/`, except that a part `**`
/// matches any folders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceGlob(glob::Pattern);

impl DeviceGlob {
    pub fn matches(&self, path: &Path) -> bool {
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        self.0.matches_path_with(path, options)
    }
}

impl TryFrom<String> for DeviceGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A shell's `[^a]` would read here as "^ or a", and so allow the very disk that it excludes.
        let plain =
            text.starts_with('/') && !text.contains(['{', ',', ' ']) && !text.contains("[^");
        glob::Pattern::new(&text).ok().filter(|_| plain).map(Self).ok_or_else(|| {
            format!("{text:?} is no pattern for a device; write one absolute path, with *, ?, [b-d] or [!a]")
        })
    }
}

impl From<DeviceGlob> for String {
    fn from(glob: DeviceGlob) -> Self {
        glob.0.as_str().to_owned()
    }
}
