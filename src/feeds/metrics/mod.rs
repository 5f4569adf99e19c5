//! The node's own metrics, fetched at an interval by a feed that no pass depends on.

mod custom_api;
mod prometheus;

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::custom_api::CustomApi;
use super::{Outage, Outlet, Update};
use crate::{
    cluster::{Cluster, Failure, anonymous, between},
    model::{Reason, settings::Timeout},
    snapshot::{
        Answer,
        metrics::{Query, Readings, Settings},
    },
};

const DEADLINE: Duration = Duration::from_secs(5);
/// A new policy reaches every node at once, and their first requests should not.
const FIRST_SPREAD: Duration = Duration::from_secs(5);

enum Backend {
    Api(CustomApi),
    /// A client for `metrics.url` and the path to ask for, or why there can be none.
    Page(anyhow::Result<(kube::Client, String)>),
}

impl Backend {
    async fn fetch(&mut self, query: &Query) -> Result<Readings, Failure> {
        match self {
            Self::Api(api) => api.fetch(query).await,
            Self::Page(Ok((client, path))) => prometheus::fetch(client, path, query).await,
            Self::Page(Err(error)) => Err(Failure::Transport(format!("{error:#}"))),
        }
    }
}

/// `at_once` skips the first random delay. It is for an agent's start: agents do not start in step.
pub async fn follow(cluster: Cluster, query: Query, at_once: bool, outlet: Outlet) {
    let Settings { url, interval: Timeout(interval), max_age: Timeout(max_age), .. } =
        &query.settings;
    let mut backend = url.as_ref().map_or_else(
        || Backend::Api(CustomApi::new(cluster)),
        |url| Backend::Page(anonymous(&url.uri())),
    );
    let spread = if at_once || url.is_some() { Duration::ZERO } else { FIRST_SPREAD };
    let mut delay = between(Duration::ZERO, spread.min(*interval));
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
                    outlet.send(Update::Failed(outage(query, &failure))).await;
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

fn outage(query: &Query, failure: &Failure) -> Outage {
    let (place, cure) = match &query.settings.url {
        Some(url) => (String::from(url.clone()), "Check that endpoint, and metrics.url."),
        None => (
            "the custom metrics API".into(),
            "Check the metrics adapter and the agent's permissions, or set metrics.url.",
        ),
    };
    let attempt = format!("read this node's metrics from {place}");
    Outage::new(place, Reason::local("MetricsUnavailable"), &attempt, &failure.to_string(), cure)
}
