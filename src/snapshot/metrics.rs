//! The node's own metrics as an input: where they come from, and what can be read of one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::Input;
use crate::model::{
    Quantity, Reason,
    settings::{Timeout, Url},
};

/// For each source. With the custom metrics API, each costs every node a request at each interval.
pub const MOST_NAMES: usize = 64;
pub const AMBIGUOUS: Reason = Reason::local("AmbiguousMetric");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// A Prometheus text endpoint. Without one, the custom metrics API.
    pub url: Option<Url>,
    /// Further endpoints, which only `series` reads.
    pub urls: Vec<Url>,
    /// What a series at `url` has before the metric's name.
    pub prefix: String,
    #[serde(deserialize_with = "at_least_a_second")]
    pub interval: Timeout,
    pub max_age: Timeout,
}

fn at_least_a_second<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Timeout, D::Error> {
    let time = Some(Timeout::deserialize(input)?).filter(|time| time.0.as_secs() > 0);
    time.ok_or_else(|| serde::de::Error::custom("it must be at least 1s"))
}

impl Default for Settings {
    fn default() -> Self {
        let (interval, max_age) =
            (Timeout(Duration::from_secs(15)), Timeout(Duration::from_secs(120)));
        Self { url: None, urls: Vec::new(), prefix: String::new(), interval, max_age }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Value(Quantity),
    /// This node has no such metric.
    Missing,
    /// Several series have the name.
    Ambiguous,
}

pub type Readings = BTreeMap<String, Reading>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub names: BTreeSet<String>,
    pub node: String,
    pub settings: Settings,
}

/// The cause and the cure of an [`AMBIGUOUS`] problem.
pub fn ambiguity(name: &str) -> String {
    format!("this node has several series of the metric {name}. Name one that has a single series")
}

/// Whether `name` can be asked for. The server decodes a path before it splits it, so no
/// escaping would keep any other name to one segment.
pub fn is_name(name: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_-:.".contains(&byte);
    name.len() <= 253 && name.bytes().all(fits) && !matches!(name, "" | "." | "..")
}

impl Settings {
    /// One scrape has all the names. With the API each has a feed, and fails by itself.
    pub fn inputs(&self, node: &str, names: &BTreeSet<&str>) -> Vec<Input> {
        let names: Vec<_> =
            names.iter().filter(|name| is_name(name)).map(ToString::to_string).collect();
        let query = |names: &[String]| Query {
            names: names.iter().cloned().collect(),
            node: node.into(),
            settings: self.clone(),
        };
        names
            .chunks(if self.url.is_some() { usize::MAX } else { 1 })
            .map(query)
            .map(Input::Metrics)
            .collect()
    }
}
