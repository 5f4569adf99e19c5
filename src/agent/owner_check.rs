//! The one extra read before a lift.
//!
//! The Node and its owners come by separate watches, and either can lag. The patch carries the
//! Node's version, but nothing ties it to the owners'. So before a start-up taint goes, their
//! versions are listed, and the lift waits until the watches have caught up with that list.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    cluster::{Backoff, Cluster, Detail, Failure, between},
    model::{Node, Problem, Reason},
    runtime,
    snapshot::{Input, Meta, Place, Query, Snapshot},
    telemetry::log,
};

/// How long the whole patch waits for a watch that is behind, so that it stays one write.
const PATIENCE: Duration = Duration::from_secs(1);
/// A watch that is still behind after this time, or up to as much again, has gone silent.
const SILENCE: Duration = Duration::from_secs(10);

pub struct OwnerCheck {
    cluster: Cluster,
    lag: Option<Lag>,
    retry: Option<Instant>,
    backoff: Backoff,
    reported: Option<Reason>,
}

pub enum Finding {
    Current,
    /// The watches are about to catch up.
    AwaitedUntil(Instant),
    /// The other changes need not wait for this. Check again at the given time.
    UnknownUntil(Instant),
    SilentWatch,
}

/// A read that showed the snapshot to be behind.
struct Lag {
    /// The read says nothing about the owners at the time of a later Node.
    node_version: String,
    differences: Vec<(Input, Vec<Difference>)>,
    patience: Instant,
    silence: Instant,
}

/// An object's version in the snapshot and in the read. None where it was absent.
struct Difference {
    place: Place,
    known: Option<String>,
    read: Option<String>,
}

impl Difference {
    /// A watch may have gone past the version that was read. Those of one kind of object rise.
    fn is_gone(&self, now: Option<&str>) -> bool {
        let number = |version: &str| version.parse::<u64>().ok();
        now != self.known.as_deref()
            && self.read.as_deref().is_none_or(|read| now.and_then(number) >= number(read))
    }
}

impl Lag {
    fn has_ended(&self, snapshot: &Snapshot) -> bool {
        self.differences.iter().all(|(input, differences)| {
            snapshot.versions(input).is_none_or(|versions| {
                differences.iter().all(|it| it.is_gone(versions.get(&it.place).copied()))
            })
        })
    }
}

impl OwnerCheck {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, lag: None, retry: None, backoff: Backoff::default(), reported: None }
    }

    /// No lift is due. A later one needs a read of its own.
    pub fn end(&mut self) {
        (self.lag, self.reported) = (None, None);
    }

    /// Why the owners cannot be read, while a lift waits for that.
    pub fn problem(&self) -> Option<Reason> {
        self.reported
    }

    /// Whether the snapshot's answers to `inputs` are at least as new as `node`.
    pub async fn run(&mut self, inputs: Vec<Input>, snapshot: &Snapshot, node: &Node) -> Finding {
        let now = runtime::now();
        if let Some(lag) = self.lag.take() {
            if !lag.has_ended(snapshot) {
                return self.await_end(lag, now);
            }
            if now < lag.patience && lag.node_version == node.resource_version {
                return Finding::Current;
            }
        }
        if let Some(retry) = self.retry.filter(|&retry| now < retry) {
            return Finding::UnknownUntil(retry);
        }
        let mut differences = Vec::new();
        for input in inputs {
            let (Input::Objects(query), Some(known)) = (&input, snapshot.versions(&input)) else {
                continue;
            };
            match self.read(query).await {
                Ok(read) => differences.push((input, compare(known, read))),
                Err(failure) => return self.fail(query, &failure),
            }
        }
        (self.backoff, self.reported) = (Backoff::default(), None);
        if differences.iter().all(|(_, differences)| differences.is_empty()) {
            return Finding::Current;
        }
        let (node_version, now) = (node.resource_version.clone(), runtime::now());
        let (patience, silence) = (now + PATIENCE, now + between(SILENCE, SILENCE * 2));
        self.await_end(Lag { node_version, differences, patience, silence }, now)
    }

    fn await_end(&mut self, lag: Lag, now: Instant) -> Finding {
        if now >= lag.silence {
            return Finding::SilentWatch;
        }
        let Lag { patience, silence, .. } = *self.lag.insert(lag);
        if now < patience {
            Finding::AwaitedUntil(patience)
        } else {
            Finding::UnknownUntil(silence)
        }
    }

    async fn read(&self, query: &Query) -> Result<BTreeMap<Place, String>, Failure> {
        let cluster = self.cluster.for_query(query).await;
        let cluster = cluster.map_err(|error| Failure::Transport(format!("{error:#}")))?;
        let detail = if query.is_a_search() { Detail::Whole } else { Detail::Metadata };
        let mut versions = BTreeMap::new();
        let keep = |meta: Meta, json: &str| {
            if !query.is_a_search() || query.store(&meta, json).is_some() {
                versions.insert(meta.place(), meta.resource_version);
            }
        };
        cluster.fetch(query, detail, keep).await?;
        Ok(versions)
    }

    fn fail(&mut self, query: &Query, failure: &Failure) -> Finding {
        let (reason, cure) = failure.diagnosis();
        if self.reported.replace(reason) != Some(reason) {
            let message =
                format!("Cannot read {query} afresh, so no start-up taint goes: {failure}. {cure}");
            log::problem(&Problem::new(None, reason, None, message));
        }
        Finding::UnknownUntil(*self.retry.insert(runtime::now() + self.backoff.after(failure)))
    }
}

fn compare(mut known: BTreeMap<Place, &str>, read: BTreeMap<Place, String>) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (place, read) in read {
        let known = known.remove(&place).map(str::to_owned);
        if known.as_ref() != Some(&read) {
            differences.push(Difference { place, known, read: Some(read) });
        }
    }
    let deleted =
        |(place, known): (Place, &str)| Difference { place, known: Some(known.into()), read: None };
    differences.extend(known.into_iter().map(deleted));
    differences
}
