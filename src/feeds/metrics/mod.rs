//! The node's own metrics, fetched at an interval by a feed that no pass depends on.

mod custom_api;
mod prometheus;
mod series;

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::custom_api::CustomApi;
use super::{Outage, Outlet, Update};
use crate::{
    cluster::{Cluster, Failure, anonymous, between},
    model::{Reason, settings::Timeout},
    snapshot::{
        Answer,
        metrics::{Query, Settings},
        series::{Page, Samples},
    },
};

const DEADLINE: Duration = Duration::from_secs(5);
/// A new policy reaches every node at once, and their first requests should not.
const FIRST_SPREAD: Duration = Duration::from_secs(5);

/// A client for an endpoint and the path to ask for, or why there can be none.
type Endpoint = anyhow::Result<(kube::Client, String)>;

enum Backend {
    Api(CustomApi),
    Page(Endpoint),
    /// With the last page that was fetched, and whether no fetch has failed since.
    Series(Endpoint, Option<(Page, bool)>),
}

impl Backend {
    /// None if the last answer stands.
    async fn fetch(&mut self, query: &Query) -> Result<Option<Answer>, Failure> {
        Ok(match self {
            Self::Api(api) => Some(Answer::Metrics(api.fetch(query).await?)),
            Self::Page(Ok((client, path))) => {
                let page = prometheus::download(client, path).await?;
                Some(Answer::Metrics(prometheus::parse(page, query).await?))
            }
            Self::Series(Ok((client, path)), last) => {
                let page = prometheus::download(client, path).await?;
                let mut page = series::parse(page, &query.names).await?;
                // Evaluations keep their inputs, so what has not changed should stay one copy.
                for (name, old) in last.iter().flat_map(|(page, _)| page) {
                    page.get_mut(name)
                        .filter(|new| *new == old)
                        .into_iter()
                        .for_each(|new| new.clone_from(old));
                }
                let is_same = last.as_ref().is_some_and(|(old, stands)| *stands && *old == page);
                *last = Some((page.clone(), true));
                (!is_same).then_some(Answer::Series(page))
            }
            Self::Page(Err(error)) | Self::Series(Err(error), _) => {
                return Err(Failure::Transport(format!("{error:#}")));
            }
        })
    }

    /// The answer while the endpoint is down: the names that its last page had are unknown. The
    /// other names are left out, because another endpoint may have them.
    fn remainder(&self) -> Option<Page> {
        let Self::Series(_, Some((page, _))) = self else { return None };
        let own = page.iter().filter(|(_, had)| !had.is_empty());
        Some(own.map(|(name, _)| (name.clone(), Samples::Unknown)).collect())
    }

    /// Makes the next good fetch an answer, even if it is like the last.
    fn note_failure(&mut self) {
        if let Self::Series(_, Some((_, stands))) = self {
            *stands = false;
        }
    }
}

/// `at_once` skips the first random delay. It is for an agent's start: agents do not start in step.
pub async fn follow(cluster: Cluster, query: Query, at_once: bool, outlet: Outlet) {
    let Settings { url, interval: Timeout(interval), .. } = &query.settings;
    let backend = url.as_ref().map_or_else(
        || Backend::Api(CustomApi::new(cluster)),
        |url| Backend::Page(anonymous(&url.uri())),
    );
    let spread = if at_once || url.is_some() { Duration::ZERO } else { FIRST_SPREAD };
    let delay = between(Duration::ZERO, spread.min(*interval));
    poll(backend, query, delay, outlet).await;
}

pub async fn follow_series(query: Query, outlet: Outlet) {
    let Some(url) = &query.settings.url else {
        let none = query.names.into_iter().map(|name| (name, Samples::list([])));
        return outlet.send(Update::Answer(Answer::Series(none.collect()))).await;
    };
    poll(Backend::Series(anonymous(&url.uri()), None), query, Duration::ZERO, outlet).await;
}

async fn poll(mut backend: Backend, query: Query, mut delay: Duration, outlet: Outlet) {
    let Settings { interval: Timeout(interval), max_age: Timeout(max_age), .. } = &query.settings;
    // While fetches fail, the last readings stand until this time.
    let mut expiry = Instant::now();
    let mut last_failure = None;
    loop {
        if last_failure.is_some() {
            backend.note_failure();
        }
        let remainder = last_failure.as_ref().and_then(|_| backend.remainder());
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
                    let outage = outage(query, &failure);
                    let update = match remainder {
                        Some(page) => Update::Degraded(outage, Answer::Series(page)),
                        None => Update::Failed(outage),
                    };
                    outlet.send(update).await;
                    fetch.await
                }
            },
        };
        match result {
            Ok(answer) => {
                expiry = Instant::now() + *max_age;
                if let Some(answer) = answer {
                    outlet.send(Update::Answer(answer)).await;
                }
            }
            Err(failure) => last_failure = Some(failure),
        }
        delay = between(interval.mul_f64(0.9), interval.mul_f64(1.1));
    }
}

fn outage(query: &Query, failure: &Failure) -> Outage {
    let (place, cure) = match &query.settings.url {
        Some(url) => {
            (String::from(url.clone()), "Check that endpoint, and metrics.url or metrics.urls.")
        }
        None => (
            "the custom metrics API".into(),
            "Check the metrics adapter and the agent's permissions, or set metrics.url.",
        ),
    };
    let attempt = format!("read this node's metrics from {place}");
    Outage::new(place, Reason::local("MetricsUnavailable"), &attempt, &failure.to_string(), cure)
}
