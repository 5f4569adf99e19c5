//! Keeps the answer to one query current for ever, and says so whenever it is not.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use tokio::{sync::mpsc::Sender, time::sleep};

use super::{
    Backoff, Cluster, Detail, Failure, between,
    watch::{Event, Target},
};
use crate::snapshot::{Meta, Query, Resource, Stored};

const CRDS: Resource = Resource {
    group: "apiextensions.k8s.io",
    version: "v1",
    kind: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
};
/// A watch that lasted this long was real progress, and resets the back-off.
const HEALTHY: Duration = Duration::from_secs(30);

pub enum Update {
    /// The complete answer. `Put` and `Gone` follow only this.
    Listed(Vec<Stored>),
    /// There are no objects, because their CRD is confirmed absent.
    Undefined,
    Put(Stored),
    Gone(Meta),
    /// Unknown for a moment, for an ordinary reason.
    Pending,
    Failed(Failure),
}

/// Sends every update with `tag`, so that the receiver can tell its followers apart.
pub async fn follow(cluster: Cluster, query: Query, tag: u64, updates: Sender<(u64, Update)>) {
    let follower = Follower { cluster, query, tag, updates };
    let mut backoff = Backoff::default();
    let mut stumbles = 0_u32;
    loop {
        let started = Instant::now();
        let Err(mut failure) = follower.list_and_watch().await;
        if let (Some(404), Some(crd)) = (failure.code(), follower.query.scope.resource.crd_name()) {
            follower.send(Update::Pending).await;
            match follower.await_crd(&crd).await {
                Ok(Crd::Created) => {
                    (backoff, stumbles) = (Backoff::default(), 0);
                    follower.send(Update::Pending).await;
                    sleep(between(Duration::from_millis(50), Duration::from_millis(500))).await;
                    continue;
                }
                Ok(Crd::Present) => {}
                Err(other) => failure = other,
            }
        }
        if started.elapsed() > HEALTHY {
            (backoff, stumbles) = (Backoff::default(), 0);
        }
        stumbles = stumbles.saturating_add(1);
        // An expired version, a CRD not yet served and a cache still filling pass by themselves.
        let ordinary = stumbles <= 2 && matches!(failure.code(), Some(404 | 410 | 429));
        let delay = backoff.after(&failure);
        follower.send(if ordinary { Update::Pending } else { Update::Failed(failure) }).await;
        sleep(delay).await;
    }
}

struct Follower {
    cluster: Cluster,
    query: Query,
    tag: u64,
    updates: Sender<(u64, Update)>,
}

enum Crd {
    Present,
    Created,
}

impl Follower {
    async fn list_and_watch(&self) -> Result<Infallible, Failure> {
        let Self { cluster, query, .. } = self;
        let (resource, name) = (&query.scope.resource, query.scope.name.as_deref());
        let target = Target { cluster, resource, name, detail: Detail::Whole };
        let mut objects = Vec::new();
        let version = target.list(|meta, json| objects.push(query.store(meta, json))).await?;
        // A list that no watch keeps current is not worth acting on.
        let mut watch = target.watch(version).await?;
        self.send(Update::Listed(objects)).await;
        loop {
            let update = match watch.next().await? {
                Event::Put(meta, json) => Update::Put(query.store(meta, json.get())),
                Event::Gone(meta) => Update::Gone(meta),
            };
            self.send(update).await;
        }
    }

    /// A 404 also comes from a server that is starting, so only the CRD's absence counts.
    async fn await_crd(&self, name: &str) -> Result<Crd, Failure> {
        let target = Target {
            cluster: &self.cluster,
            resource: &CRDS,
            name: Some(name),
            detail: Detail::Metadata,
        };
        let mut present = false;
        let version = target.list(|_, _| present = true).await?;
        if present {
            return Ok(Crd::Present);
        }
        let mut watch = target.watch(version).await?;
        self.send(Update::Undefined).await;
        watch.next().await.map(|_| Crd::Created)
    }

    async fn send(&self, update: Update) {
        // The receiver goes only when the agent stops, which ends this task too.
        let _ = self.updates.send((self.tag, update)).await;
    }
}
