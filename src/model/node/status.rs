//! Reads the JSON of a Node's status.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{
    Key,
    condition::{self, Report},
    resource,
};

/// A Ready condition that is False or Unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NotReady {
    pub since: Option<Timestamp>,
}

/// The parts of a Node's status that have keys, or say whether it is Ready.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    capacity: Map<String, Value>,
    pub conditions: Vec<Value>,
}

impl Status {
    pub fn of(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub fn keys(&self) -> impl Iterator<Item = (Key, String)> {
        let extended = self.capacity.iter().filter(|(name, _)| resource::is_extended(name));
        let resources = extended.map(|(name, amount)| {
            let key = Key::resource(name);
            // A Node in a file can have a bare number.
            let amount =
                key.canonical(&amount.as_str().map_or_else(|| amount.to_string(), Into::into));
            (key, amount)
        });
        resources.chain(self.conditions.iter().filter_map(|item| {
            let kind = item["type"].as_str().filter(|kind| !condition::is_built_in(kind))?;
            Some((Key::condition(kind), Report::of(item).to_string()))
        }))
    }

    pub fn not_ready(&self) -> Option<NotReady> {
        let has_failed = |item: &&Value| {
            item["type"] == "Ready" && item["status"].as_str().is_some_and(|it| it != "True")
        };
        let time = self.conditions.iter().find(has_failed)?["lastTransitionTime"].as_str();
        Some(NotReady { since: time.and_then(|time| time.parse().ok()) })
    }
}
