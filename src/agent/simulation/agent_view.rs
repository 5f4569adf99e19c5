//! What the server has told one run of the agent, from its start to its crash.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::server::Kind;

pub struct AgentView {
    /// The host's boot in which it runs.
    pub boot: usize,
    /// The version up to which it knew each kind, from each time on. None while it had no watch.
    told: [Vec<(Instant, Option<usize>)>; Kind::COUNT],
    /// The versions of the events that its watches have brought.
    events: BTreeSet<usize>,
    /// When its last reads before a lift began and ended.
    reads: Option<(Instant, Instant)>,
}

impl AgentView {
    pub fn new(boot: usize) -> Self {
        let told = std::array::from_fn(|_| vec![(Instant::now(), None)]);
        Self { boot, told, events: BTreeSet::new(), reads: None }
    }

    pub fn tell(&mut self, kind: Kind, version: Option<usize>) {
        self.told[kind as usize].push((Instant::now(), version));
    }

    pub fn tell_event(&mut self, kind: Kind, version: usize) {
        self.tell(kind, Some(version));
        self.events.insert(version);
    }

    pub fn has_heard_event(&self, version: usize) -> bool {
        self.events.contains(&version)
    }

    pub fn end_read(&mut self, sent: Instant) {
        self.reads = Some((self.planned(sent), Instant::now()));
    }

    /// The earliest that a request can have been planned. Only reads come between a plan and its
    /// patch, but a plan can also be made anew at the moment when they end.
    fn planned(&self, sent: Instant) -> Instant {
        self.reads.filter(|(_, end)| *end == sent).map_or(sent, |(start, _)| start)
    }

    /// The versions of `kind` that the agent may have known when it planned a request.
    pub fn versions(&self, kind: Kind, sent: Instant) -> impl Iterator<Item = Option<usize>> {
        let told = &self.told[kind as usize];
        let first = told.partition_point(|(at, _)| *at < self.planned(sent)).saturating_sub(1);
        told[first..].iter().take_while(move |(at, _)| *at <= sent).map(|(_, version)| *version)
    }
}
