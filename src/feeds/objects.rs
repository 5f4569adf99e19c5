//! The feed of a query: a list and its watch, and another after any error.

use std::{convert::Infallible, sync::OnceLock, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Outage, Outlet, Update, revisions::Revisions};
use crate::{
    cluster::{Backoff, Cluster, Detail, Event, Failure, Selection, between},
    model::Reason,
    snapshot::{Meta, Query, Resource, Target},
};

const CRDS: Resource = Resource {
    group: "apiextensions.k8s.io",
    versions: &["v1"],
    kind: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
};
/// A watch that lasted this long was real progress, and resets the back-off.
const HEALTHY: Duration = Duration::from_secs(30);
/// When one of several API servers goes, all its agents turn to the others within this time.
const STAGGER: Duration = Duration::from_millis(2400);

pub async fn follow(own: Cluster, query: Query, outlet: Outlet) {
    let mut backoff = Backoff::default();
    let mut stumbles = 0_u32;
    loop {
        let opened = OnceLock::new();
        let (failure, outage) = match own.for_query(&query).await {
            Ok(cluster) => {
                match (Follower {
                    cluster: &cluster,
                    query: &query,
                    outlet: &outlet,
                    opened: &opened,
                })
                .run()
                .await
                {
                    Ok(CrdCreated) => {
                        (backoff, stumbles) = (Backoff::default(), 0);
                        outlet.send(Update::Pending).await;
                        sleep(between(Duration::from_millis(50), Duration::from_millis(500))).await;
                        continue;
                    }
                    Err(failure) => {
                        let outage = cannot_watch(&query, &cluster, &failure);
                        (failure, outage)
                    }
                }
            }
            Err(error) => {
                let (cause, attempt) = (format!("{error:#}"), format!("watch {query}"));
                let outage = Outage::new(
                    cause.clone(),
                    Reason::NO_CREDENTIALS,
                    &attempt,
                    &cause,
                    "Correct that file.",
                );
                (Failure::Transport(cause), outage)
            }
        };
        let mut stagger = Duration::ZERO;
        if opened.get().is_some_and(|opened| opened.elapsed() > HEALTHY) {
            (backoff, stumbles, stagger) = (Backoff::default(), 0, between(stagger, STAGGER));
        }
        stumbles = stumbles.saturating_add(1);
        // An expired version, a CRD not yet served and a cache still filling pass by themselves.
        let ordinary = stumbles <= 2 && matches!(failure.code(), Some(404 | 410 | 429));
        outlet.send(if ordinary { Update::Pending } else { Update::Failed(outage) }).await;
        sleep(stagger + backoff.after(&failure)).await;
    }
}

fn cannot_watch(query: &Query, cluster: &Cluster, failure: &Failure) -> Outage {
    let (reason, cure) = failure.diagnosis();
    let place = format!("{query} at {}", cluster.url);
    let culprit = if matches!(failure.code(), None | Some(401)) { &cluster.url } else { &place };
    Outage::new(culprit.clone(), reason, &format!("watch {place}"), &failure.to_string(), cure)
}

struct Follower<'a> {
    cluster: &'a Cluster,
    query: &'a Query,
    outlet: &'a Outlet,
    /// When it first had a watch.
    opened: &'a OnceLock<Instant>,
}

struct CrdCreated;

impl Follower<'_> {
    async fn run(&self) -> Result<CrdCreated, Failure> {
        let mut not_found = Failure::status(404, "it has no version".into());
        for endpoint in self.cluster.locate(&self.query.target).await? {
            let selection = self.cluster.selection(self.query, &endpoint);
            let Err(failure) = self.list_and_watch(&selection).await;
            if failure.code() != Some(404) {
                return Err(failure);
            }
            self.outlet.send(Update::Pending).await;
            not_found = failure;
        }
        let Target::Known(resource) = &self.query.target else { return Err(not_found) };
        match resource.crd_name() {
            Some(crd) => self.await_crd(&crd).await?.ok_or(not_found),
            None => Err(not_found),
        }
    }

    async fn list_and_watch(&self, selection: &Selection<'_>) -> Result<Infallible, Failure> {
        let (mut objects, mut revisions) = (Vec::new(), Revisions::of(self.query));
        let keep = |meta: Meta, json: &str| {
            revisions.note(&meta);
            objects.extend(self.query.store(&meta, json));
        };
        let version = selection.list(keep).await?;
        // A list that no watch keeps current is not worth acting on.
        let mut watch = selection.watch(version).await?;
        self.opened.get_or_init(Instant::now);
        self.outlet.send(Update::Answer(objects.into_iter().collect())).await;
        loop {
            let update = match watch.next().await? {
                Event::Put(meta, _) if revisions.has(&meta) => Update::Version(meta),
                Event::Put(meta, json) => {
                    revisions.note(&meta);
                    self.query.store(&meta, json.get()).map_or(Update::Gone(meta), Update::Put)
                }
                Event::Gone(meta) => {
                    revisions.forget(&meta);
                    Update::Gone(meta)
                }
            };
            self.outlet.send(update).await;
        }
    }

    /// A 404 also comes from a server that is starting, so only the CRD's absence counts.
    /// Returns at once with nothing if it exists.
    async fn await_crd(&self, name: &str) -> Result<Option<CrdCreated>, Failure> {
        let selection = Selection {
            fields: Some(format!("metadata.name={name}")),
            ..self.cluster.select(CRDS, Detail::Metadata)
        };
        let mut present = false;
        let version = selection.list(|_, _| present = true).await?;
        if present {
            return Ok(None);
        }
        let mut watch = selection.watch(version).await?;
        self.opened.get_or_init(Instant::now);
        self.outlet.send(Update::Undefined).await;
        watch.next().await.map(|_| Some(CrdCreated))
    }
}
