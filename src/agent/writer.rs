//! Sends a plan's patch, and knows when the next one may go.

use std::time::{Duration, Instant};

use super::offenders::Search;
use crate::{
    cluster::{Backoff, Cluster, Failure, between},
    model::{Edits, Node, Problem, Reason},
    plan::{Memory, Plan},
    runtime,
    snapshot::Meta,
    telemetry::{log, stats::STATS},
};

/// A watch that takes longer than this to show a change that we know of has gone silent.
/// Up to as much again is added, because a cache that lags does so for every agent.
const ECHO: Duration = Duration::from_secs(10);

pub struct Writer {
    cluster: Cluster,
    /// A version of the Node that is known to be superseded, and by when the watch should say so.
    superseded: Option<(String, Instant)>,
    /// The last version of the Node for which a patch may be on its way. The agent that ran before
    /// may have sent one for the first that is seen.
    exposed: Option<String>,
    failed: Option<Failed>,
    backoff: Backoff,
    reported: Option<Reason>,
    is_paused: bool,
}

/// The last patch, if it failed.
struct Failed {
    failure: Failure,
    /// Its edits, if the server refused it for its content. Then a different one may go at once.
    refused: Option<Edits>,
    /// When the next may be sent.
    until: Instant,
}

pub enum Freshness {
    Current,
    AwaitedUntil(Instant),
    Overdue,
}

pub enum Setback {
    /// The Node changed first. The watch will bring the version to plan on.
    Stale,
    /// Plan again with this memory, which knows the keys that were refused.
    Refused(Box<Memory>),
    RetryAt(Instant),
}

impl Writer {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            superseded: None,
            exposed: None,
            failed: None,
            backoff: Backoff::default(),
            reported: None,
            is_paused: false,
        }
    }

    /// The Node is only ever taken from the watch, so its versions cannot come out of order.
    pub fn freshness(&mut self, node: &Node, now: Instant) -> Freshness {
        self.exposed.get_or_insert_with(|| node.resource_version.clone());
        match self.superseded.take().filter(|(version, _)| *version == node.resource_version) {
            None => Freshness::Current,
            Some((_, due)) if due <= now => Freshness::Overdue,
            Some((version, due)) => {
                self.superseded = Some((version, due));
                Freshness::AwaitedUntil(due)
            }
        }
    }

    /// Whether the next pass needs a newer version of the Node, even one that differs in nothing.
    pub fn awaits_a_version(&self) -> bool {
        self.superseded.is_some()
    }

    /// Whether an earlier patch could still be applied to this version of the Node.
    pub fn may_be_overtaken(&self, node: &Node) -> bool {
        self.exposed.as_ref() == Some(&node.resource_version)
    }

    /// Also reports the last failure, if it is what keeps `plan` off the Node of this name.
    pub fn backs_off_until(&mut self, name: &str, plan: &Plan, now: Instant) -> Option<Instant> {
        let Failed { failure, refused, until } = self.failed.as_ref()?;
        if *until <= now || refused.as_ref().is_some_and(|edits| *edits != plan.edits) {
            return None;
        }
        report(&mut self.reported, name, plan, failure);
        Some(*until)
    }

    pub async fn write(
        &mut self,
        target: &Meta,
        node: &Node,
        memory: &Memory,
        plan: &Plan,
    ) -> Result<(), Setback> {
        if plan.edits.is_empty() {
            return Ok(());
        }
        if let Some(at) = self.backs_off_until(&target.name, plan, runtime::now()) {
            return Err(Setback::RetryAt(at));
        }

        self.exposed = Some(node.resource_version.clone());
        let patch = node.patch(&plan.edits);
        let mut failure = match self.cluster.patch_node(target, &patch, false).await {
            Ok(written) => {
                STATS.writes.inc();
                self.exposed = Some(String::new());
                self.recover(target);
                // A webhook can rewrite a patch into nothing, and then no event follows.
                if written.resource_version != target.resource_version {
                    self.supersede(target);
                }
                return Ok(());
            }
            Err(failure) => failure,
        };

        if failure.is_stale() { &STATS.conflicts } else { &STATS.write_failures }.inc();

        if failure.is_refusal() && !plan.changes.is_empty() {
            let mut search = Search::new(&self.cluster, target, node);
            failure =
                search.run(&plan.changes, &failure.to_string()).await.err().unwrap_or(failure);
            if !search.offenders.is_empty() || !search.suspects.is_empty() {
                let (mut memory, from) = (memory.clone(), runtime::now() + search.rest());
                for (change, words) in search.offenders {
                    memory.refusals.add(change.key.clone(), change.to.clone(), words, from);
                }
                for (change, words) in search.suspects {
                    memory.refusals.suspect(change.key.clone(), change.to.clone(), words, from);
                }
                return Err(Setback::Refused(Box::new(memory)));
            }
        }
        if failure.is_stale() {
            self.supersede(target);
            return Err(Setback::Stale);
        }
        report(&mut self.reported, &target.name, plan, &failure);
        // A 403 is about the agent, whatever it sends.
        let is_of_content = failure.is_refusal() && failure.code() != Some(403);
        let at = runtime::now() + self.backoff.after(&failure);
        self.failed =
            Some(Failed { failure, refused: is_of_content.then(|| plan.edits.clone()), until: at });
        Err(Setback::RetryAt(at))
    }

    /// Why writes fail, while they do.
    pub fn problem(&self) -> Option<Reason> {
        self.reported.filter(|_| !self.is_paused)
    }

    /// While the Node is paused no write is due, so a failure of the last one is no problem.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    fn supersede(&mut self, target: &Meta) {
        self.superseded =
            Some((target.resource_version.clone(), runtime::now() + between(ECHO, ECHO * 2)));
    }

    /// Ends a failure to write, also where the Node has turned out to need no write.
    pub fn recover(&mut self, target: &Meta) {
        // A server that has asked for a rest gets it, also if this write is no longer needed.
        self.failed.take_if(|it| it.refused.is_some() || it.until <= runtime::now());
        self.backoff = Backoff::default();
        if self.reported.take().is_some() {
            log::status(&format!("Node/{} is up to date again.", target.name));
        }
    }
}

/// Logs a failure, unless one of its reason has been `reported` and is not over.
fn report(reported: &mut Option<Reason>, name: &str, plan: &Plan, failure: &Failure) {
    let (reason, cure) = failure.diagnosis();
    if reported.replace(reason) != Some(reason) {
        let due = plan
            .changes
            .first()
            .map(|change| format!(" {}", change.foreseen()))
            .unwrap_or_default();
        let message = format!("Cannot write Node/{name}: {failure}. {cure}{due}");
        log::problem(&Problem::new(None, reason, None, message));
    }
}
