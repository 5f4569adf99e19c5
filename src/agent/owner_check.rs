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
    readings: Vec<Reading>,
    patience: Instant,
    silence: Instant,
}

/// What a read of one input found.
struct Reading {
    input: Input,
    versions: BTreeMap<Place, String>,
    /// The version of the list as a whole.
    end: Option<u64>,
    differences: Vec<Difference>,
}

/// An object's version in the snapshot and in the read. None where it was absent.
struct Difference {
    place: Place,
    known: Option<String>,
    read: Option<String>,
}

impl Difference {
    /// A watch may have gone past the version that was read. Those of one kind of object rise.
    fn has_had_news(&self, now: Option<&str>) -> bool {
        now != self.known.as_deref()
            && self.read.as_deref().is_none_or(|read| now.and_then(number) >= number(read))
    }
}

impl Reading {
    fn new(
        input: Input,
        known: BTreeMap<Place, &str>,
        versions: BTreeMap<Place, String>,
        end: Option<u64>,
    ) -> Self {
        Self { differences: compare(known, &versions), input, versions, end }
    }

    /// Whether the watch has brought news of every difference, so that waiting is of no more use.
    fn is_approached_by(&self, now: &BTreeMap<Place, &str>) -> bool {
        self.differences.iter().all(|it| it.has_had_news(now.get(&it.place).copied()))
    }

    /// Whether the watch is provably no older than the read. With news of every difference it can
    /// still be: between an edit and a deletion, or at an object that has come and gone.
    fn is_reached_by(&self, now: &BTreeMap<Place, &str>) -> bool {
        let is_later = |version: &&str| self.end.is_some() && number(version) > self.end;
        now.values().any(is_later) || compare(now.clone(), &self.versions).is_empty()
    }
}

impl Lag {
    fn all(&self, snapshot: &Snapshot, test: fn(&Reading, &BTreeMap<Place, &str>) -> bool) -> bool {
        self.readings.iter().all(|it| snapshot.versions(&it.input).is_none_or(|now| test(it, &now)))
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

    /// Whether a lift waits for the watches to bring certain versions.
    pub fn awaits_versions(&self) -> bool {
        self.lag.is_some()
    }

    /// Why the owners cannot be read, while a lift waits for that.
    pub fn problem(&self) -> Option<Reason> {
        self.reported
    }

    /// Whether the snapshot's answers to `inputs` are at least as new as `node`.
    pub async fn run(&mut self, inputs: Vec<Input>, snapshot: &Snapshot, node: &Node) -> Finding {
        let now = runtime::now();
        if let Some(lag) = self.lag.take() {
            if !lag.all(snapshot, Reading::is_approached_by) {
                return self.await_end(lag, now);
            }
            if now < lag.patience
                && lag.node_version == node.resource_version
                && lag.all(snapshot, Reading::is_reached_by)
            {
                return Finding::Current;
            }
        }
        if let Some(retry) = self.retry.filter(|&retry| now < retry) {
            return Finding::UnknownUntil(retry);
        }
        let mut readings = Vec::new();
        for input in inputs {
            let (Input::Objects(query), Some(known)) = (&input, snapshot.versions(&input)) else {
                continue;
            };
            match self.read(query).await {
                Ok((versions, end)) => readings.push(Reading::new(input, known, versions, end)),
                Err(failure) => return self.fail(query, &failure),
            }
        }
        (self.backoff, self.reported) = (Backoff::default(), None);
        if readings.iter().all(|reading| reading.differences.is_empty()) {
            return Finding::Current;
        }
        let (node_version, now) = (node.resource_version.clone(), runtime::now());
        let (patience, silence) = (now + PATIENCE, now + between(SILENCE, SILENCE * 2));
        self.await_end(Lag { node_version, readings, patience, silence }, now)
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

    /// The version of each object, and that of the list.
    async fn read(&self, query: &Query) -> Result<(BTreeMap<Place, String>, Option<u64>), Failure> {
        let cluster = self.cluster.for_query(query).await;
        let cluster = cluster.map_err(|error| Failure::Transport(format!("{error:#}")))?;
        let detail = if query.is_a_search() { Detail::Whole } else { Detail::Metadata };
        let mut versions = BTreeMap::new();
        let keep = |meta: Meta, json: &str| {
            if !query.is_a_search() || query.store(&meta, json).is_some() {
                versions.insert(meta.place(), meta.resource_version);
            }
        };
        let listed = cluster.fetch(query, detail, keep).await?;
        Ok((versions, listed.and_then(|listed| number(&listed.version))))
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

fn number(version: &str) -> Option<u64> {
    version.parse().ok()
}

fn compare(mut known: BTreeMap<Place, &str>, read: &BTreeMap<Place, String>) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (place, read) in read {
        let known = known.remove(place).map(str::to_owned);
        if known.as_ref() != Some(read) {
            differences.push(Difference { place: place.clone(), known, read: Some(read.clone()) });
        }
    }
    let deleted =
        |(place, known): (Place, &str)| Difference { place, known: Some(known.into()), read: None };
    differences.extend(known.into_iter().map(deleted));
    differences
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Words of the form `name=version`.
    fn versions(text: &str) -> BTreeMap<Place, &str> {
        let pairs = text.split_whitespace().filter_map(|word| word.split_once('='));
        pairs.map(|(name, version)| ((None, name.into()), version)).collect()
    }

    #[test]
    fn a_watch_that_is_still_in_its_backlog_has_not_reached_the_read() {
        let read = versions("a=5").into_iter().map(|(place, it)| (place, it.to_owned())).collect();
        let reading = Reading::new(Input::node("n"), versions("a=1 b=2"), read, Some(9));
        for (now, is_reached) in
            [("a=5 b=6", false), ("a=5 c=7", false), ("a=5", true), ("a=5 c=10", true)]
        {
            assert!(reading.is_approached_by(&versions(now)), "{now}");
            assert_eq!(reading.is_reached_by(&versions(now)), is_reached, "{now}");
        }
    }
}
