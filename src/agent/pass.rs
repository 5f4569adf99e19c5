//! One pass of the agent: take the Node if it is current, plan, write, and report.

use std::{sync::Arc, time::Instant};

use super::{
    Agent,
    writer::{Freshness, Setback},
};
use crate::{
    model::{HoldReason, Node},
    plan::{self, Plan, Purpose, Situation, Standstill},
    runtime,
    snapshot::Meta,
    telemetry::{log, stats::STATS},
};

/// How a pass ended.
pub struct Rest {
    /// When to run another even if nothing happens.
    pub until: Option<Instant>,
    /// Why the Node is not yet as it should be.
    pub unfinished: Option<String>,
    /// Whether every owner is known, and has all that it wants on the Node.
    pub node_is_current: bool,
}

impl Rest {
    fn new(unfinished: Option<String>, until: Option<Instant>) -> Self {
        Self { until, unfinished, node_is_current: false }
    }

    fn unfinished(why: impl Into<String>, until: Option<Instant>) -> Self {
        Self::new(Some(why.into()), until)
    }
}

impl Agent<'_> {
    pub(super) async fn pass(&mut self) -> Rest {
        let now = runtime::now();
        let (meta, node) = match self.current_node(now) {
            Ok(found) => found,
            Err(rest) => return rest,
        };
        self.memory.reset_for(&node);
        self.feeds.starting = false;
        STATS.passes.inc();

        let context = self.config.context(self.node_name, &self.snapshot);
        let listers: Vec<_> = self.sources.iter().map(|source| source.lister(context)).collect();
        let situation =
            Situation::new(&node, &listers, &self.config.guard, &self.memory, now, Purpose::Write);
        let rehearse = || plan::plan(&Situation { purpose: Purpose::Rehearse, ..situation });
        if listers.iter().all(|source| source.observe) {
            let unread = self.unread();
            self.reporter.rehearsed(&rehearse(), unread.is_none());
            return Rest::new(unread, None);
        }

        let plan = plan::plan(&situation);
        STATS.plan_seconds.observe((runtime::now() - now).as_secs_f64());
        let written = self.writer.write(&meta, &situation, &plan).await;
        let is_trying = listers.iter().any(|source| source.observe)
            || plan.owners.hold_reasons().any(|(_, reason)| *reason == HoldReason::DryRun);
        let rehearsal = (is_trying && plan.edits.is_empty()).then(rehearse);
        drop(listers);
        match written {
            Ok(()) => self.conclude(&meta, &node, plan, rehearsal.as_ref(), now),
            Err(setback) => self.retry(plan, setback, now),
        }
    }

    /// The Node to plan on, unless an answer is about to come, or a newer version is known to exist.
    fn current_node(&mut self, now: Instant) -> Result<(Meta, Arc<Node>), Rest> {
        let name = self.node_name;
        if let Some(until) = self.feeds.pending_until(now) {
            return Err(Rest::new(self.unread(), Some(until)));
        }
        let Some(found) = self.snapshot.named::<Node>(name) else {
            self.memory.interrupt();
            return Err(Rest::new(self.unread(), None));
        };
        self.reporter.node(name, found.is_some());
        let unparsable = found.and_then(|it| it.body.err()).map(|why| Node::unparsable(name, why));
        self.reporter.unparsable_node(unparsable.as_deref());
        if unparsable.is_some() {
            self.memory.interrupt();
            // As at its start, the agent is not ready until it has made a pass.
            self.feeds.starting = true;
            return Err(Rest::new(unparsable, None));
        }
        let Some((meta, node)) = self.snapshot.shared_node(name) else {
            return Err(Rest::unfinished(format!("Node/{name} does not exist"), None));
        };
        match self.writer.freshness(&node, now) {
            Freshness::Current => Ok((meta, node)),
            Freshness::AwaitedUntil(due) => {
                Err(Rest::unfinished(format!("Node/{name} keeps changing"), Some(due)))
            }
            Freshness::Overdue => {
                log::status(&format!(
                    "The watch of Node/{name} has gone silent. Listing everything again."
                ));
                self.snapshot.retain(|_| false);
                Err(Rest::unfinished(format!("cannot read Node/{name}"), Some(now)))
            }
        }
    }

    fn retry(&mut self, plan: Plan, setback: Setback, now: Instant) -> Rest {
        let retry = match setback {
            Setback::Stale => now,
            Setback::RetryAt(at) => plan.deadline.map_or(at, |deadline| deadline.min(at)),
            Setback::Refused(memory) => {
                self.memory = *memory;
                now
            }
        };
        self.memory.clocks = plan.memory.clocks;
        Rest::unfinished(format!("cannot write Node/{}", self.node_name), Some(retry))
    }

    /// Reports a plan whose edits, if it has any, are on the Node.
    fn conclude(
        &mut self,
        meta: &Meta,
        node: &Node,
        plan: Plan,
        rehearsal: Option<&Plan>,
        now: Instant,
    ) -> Rest {
        // A fact or a metric may be missing only for policies that do not select this node.
        let is_harmless = self.feeds.are_watched() && plan.owners.is_complete();
        let unread = self.unread().filter(|_| !is_harmless);
        let complete = unread.is_none();
        self.reporter.applied(&plan, complete);
        self.events.announce(self.node_name, node, &plan);
        let rest = match plan.standstill {
            Some(Standstill::NewerLedger) => {
                Rest::unfinished("the ledger is of a newer release", None)
            }
            Some(Standstill::Yielding) => {
                Rest::unfinished("someone else changed the ledger", plan.deadline)
            }
            Some(Standstill::Paused) => Rest::new(unread, None),
            // Only the next pass can tell whether the server took the patch as it was.
            None if !plan.edits.is_empty() => {
                Rest::unfinished(format!("cannot write Node/{}", self.node_name), Some(now))
            }
            None => {
                if complete {
                    self.writer.recover(meta);
                }
                self.reporter.rehearsed(rehearsal.unwrap_or(&plan), complete);
                // A label that is still to come may be the one that rules a wipe out.
                let node_is_current = complete && plan.owners.waits().next().is_none();
                Rest { node_is_current, ..Rest::new(unread, plan.deadline) }
            }
        };
        self.memory = plan.memory;
        rest
    }

    fn unread(&self) -> Option<String> {
        self.feeds.unanswered().map(|input| format!("cannot read {input}"))
    }
}
