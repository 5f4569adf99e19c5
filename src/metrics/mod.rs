//! The node's own metrics, fetched at an interval by a feed that no pass depends on.

mod custom_api;
mod prometheus;
mod quantity;

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::quantity::Quantity;
use self::{custom_api::CustomApi, prometheus::Page};
use crate::{
    cluster::{Cluster, Failure, between},
    config::{Timeout, Url},
    feed::{Fault, Outlet, Update},
    plan::Reason,
    snapshot::{Answer, Input},
};

/// For each source. With the custom metrics API, each costs every node a request at each interval.
pub const MOST_NAMES: usize = 64;
pub const AMBIGUOUS: Reason = Reason("AmbiguousMetric");

const DEADLINE: Duration = Duration::from_secs(5);
/// A new policy reaches every node at once, and their first requests should not.
const FIRST_SPREAD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// A Prometheus text endpoint. Without one, the custom metrics API.
    pub url: Option<Url>,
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
        Self { url: None, prefix: String::new(), interval, max_age }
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

type Readings = BTreeMap<String, Reading>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub names: BTreeSet<String>,
    node: String,
    settings: Settings,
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

enum Backend {
    Api(CustomApi),
    Page(Result<Page, Failure>),
}

impl Backend {
    async fn fetch(&mut self, query: &Query) -> Result<Readings, Failure> {
        match self {
            Self::Api(api) => api.fetch(query).await,
            Self::Page(page) => page.as_ref().map_err(Failure::clone)?.fetch(query).await,
        }
    }
}

/// `at_once` is for an agent's start, which is not in step with any other's.
pub async fn follow(cluster: Cluster, query: Query, at_once: bool, outlet: Outlet) {
    let Settings { url, interval: Timeout(interval), max_age: Timeout(max_age), .. } =
        &query.settings;
    let mut backend = url.as_ref().map_or_else(
        || Backend::Api(CustomApi::new(cluster)),
        |url| Backend::Page(Page::new(&url.uri())),
    );
    let mut delay = between(
        Duration::ZERO,
        if at_once || url.is_some() { Duration::ZERO } else { FIRST_SPREAD.min(*interval) },
    );
    // While fetches fail, the last readings stand until this time.
    let mut expiry = Instant::now();
    let mut last_failure = None;
    loop {
        let backend = &mut backend;
        let query = &query;
        let mut fetch = pin!(async move {
            sleep(delay).await;
            let late =
                |_| Failure::Transport(format!("no whole answer within {} s", DEADLINE.as_secs()));
            timeout(DEADLINE, backend.fetch(query)).await.map_err(late)?
        });
        let result = match last_failure.take() {
            None => fetch.await,
            Some(failure) => match timeout_at(expiry, &mut fetch).await {
                Ok(result) => result,
                Err(_) => {
                    outlet.send(Update::Failed(fault(query, &failure))).await;
                    fetch.await
                }
            },
        };
        match result {
            Ok(readings) => {
                expiry = Instant::now() + *max_age;
                outlet.send(Update::Answer(Answer::Metrics(readings))).await;
            }
            Err(failure) => last_failure = Some(failure),
        }
        delay = between(interval.mul_f64(0.9), interval.mul_f64(1.1));
    }
}

fn fault(query: &Query, failure: &Failure) -> Fault {
    let (place, cure) = match &query.settings.url {
        Some(url) => (String::from(url.clone()), "Check that endpoint, and metrics.url."),
        None => (
            "the custom metrics API".into(),
            "Check the metrics adapter and the agent's permissions, or set metrics.url.",
        ),
    };
    let attempt = format!("read this node's metrics from {place}");
    Fault::new(place, Reason("MetricsUnavailable"), &attempt, &failure.to_string(), cure)
}
