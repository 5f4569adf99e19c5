//! One pass of the agent: take the Node if it is current, plan, write, and report.

use std::{sync::Arc, time::Instant};

use super::{
    Agent,
    owner_check::Finding,
    writer::{Freshness, Setback},
};
use crate::{
    chores::slots::SlotKeeper,
    model::{HoldReason, Node, bookkeeping},
    plan::{self, NodeView, Plan, Purpose, Situation, Standstill},
    runtime,
    snapshot::{Input, Meta},
    sources::Enabled,
    telemetry::{log, stats::STATS},
};

/// How many gates are explained at one time. Each costs an evaluation, and a line in the log.
const MOST_EXPLAINED: usize = 5;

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
    pub(super) async fn pass(&mut self, slots: &SlotKeeper) -> Rest {
        let now = runtime::now();
        let (meta, node) = match self.current_node(now) {
            Ok(found) => found,
            Err(rest) => return rest,
        };
        self.memory.reset_for(&node);
        self.writer.set_paused(node.is_paused());
        self.snapshot.deleted.retain(|time| plan::gap_after(time, now).is_some());
        self.startup.follow_kubelet(&mut self.snapshot, &node, &self.config.host_root);
        STATS.passes.inc();

        let Some((plan, rehearsal)) = self.plan_with_inputs(&node, now).await else {
            return Rest::unfinished("its inputs are being gathered", Some(now));
        };
        self.feeds.starting = false;
        if self.sources.iter().all(|source| source.observe) {
            let unread = self.unread();
            self.reporter.rehearsed(&rehearsal.unwrap_or(plan), unread.is_none());
            return Rest::new(unread, None);
        }

        let (mut plan, next_check) = match self.check_owners(&plan, &node, now).await {
            Finding::Current => (plan, None),
            Finding::UnknownUntil(at) => (self.plan(&node, now, Purpose::Write, false), Some(at)),
            Finding::AwaitedUntil(at) => return self.retry(plan, Setback::RetryAt(at), now),
            Finding::SilentWatch => return self.list_again("its owners", now),
        };
        if plan.edits.is_empty() {
            if self.writer.may_be_overtaken(&node) && slots.has_spare(&plan) {
                // A patch that had no answer could still set the keys, after their slot has gone.
                plan.edits.insert(bookkeeping::fence(), Some(String::new()));
            } else {
                slots.follow(&plan);
            }
        }
        let rest = match self.writer.write(&meta, &node, &self.memory, &plan).await {
            Ok(()) => self.conclude(&meta, &node, plan, rehearsal.as_ref(), now),
            Err(setback) => self.retry(plan, setback, now),
        };
        let Some(at) = next_check else { return rest };
        let why = rest.unfinished.unwrap_or_else(|| "cannot read its owners afresh".into());
        Rest::unfinished(why, rest.until.into_iter().chain([at]).min())
    }

    fn plan(&self, node: &Node, now: Instant, purpose: Purpose, may_lift: bool) -> Plan {
        let one_patch = purpose == Purpose::Write;
        self.in_situation(node, now, purpose, |it| {
            plan::plan(&Situation { may_lift, one_patch, ..it })
        })
    }

    fn in_situation<T>(
        &self,
        node: &Node,
        now: Instant,
        purpose: Purpose,
        work: impl FnOnce(Situation<'_>) -> T,
    ) -> T {
        let context = self.config.context(self.node_name, &self.snapshot);
        let listers: Vec<_> = self.sources.iter().map(|source| source.lister(context)).collect();
        let guard = self.config.full_guard();
        let situation = Situation::new(node, &listers, &guard, &self.memory, now, purpose);
        work(Situation { boot_id: self.snapshot.boot.id.as_deref(), ..situation })
    }

    /// Logs the terms that keep each gate shut, as it begins to wait.
    fn explain_idle_gates(&mut self, node: &Node, plan: &Plan, now: Instant) {
        let gates = self.reporter.newly_idle_gates(plan);
        if gates.is_empty() {
            return;
        }
        let context = self.config.context(self.node_name, &self.snapshot);
        let explain = |view: &NodeView<'_>| {
            for id in gates.iter().take(MOST_EXPLAINED) {
                let mut sources = self.sources.iter();
                let why = sources.find_map(|it| it.source.why_idle(&context, view, id));
                why.iter().for_each(|why| log::status(why));
            }
        };
        self.in_situation(node, now, Purpose::Write, |situation| situation.inspect(explain));
    }

    /// The plan, and a rehearsal if something only observes. None if an owner that selects the node
    /// reads an input that was not yet asked for: its answer belongs in the same write.
    async fn plan_with_inputs(
        &mut self,
        node: &Node,
        now: Instant,
    ) -> Option<(Plan, Option<Plan>)> {
        let plan = self.plan(node, now, Purpose::Write, true);
        STATS.plan_seconds.observe((runtime::now() - now).as_secs_f64());
        let is_trying = self.sources.iter().any(|source| source.observe)
            || plan.owners.hold_reasons().any(|(_, reason)| *reason == HoldReason::DryRun);
        let rehearsal = is_trying.then(|| self.plan(node, now, Purpose::Rehearse, true));
        let has_new_inputs = self.snapshot.adopt_requests();
        self.gather().await;
        (!has_new_inputs).then_some((plan, rehearsal))
    }

    async fn check_owners(&mut self, plan: &Plan, node: &Node, now: Instant) -> Finding {
        if plan.lift_rests_on.is_empty() {
            self.owner_check.end();
            return Finding::Current;
        }
        if let Some(at) = self.writer.backs_off_until(self.node_name, plan, now) {
            return Finding::AwaitedUntil(at);
        }
        let context = self.config.context(self.node_name, &self.snapshot);
        let mut inputs = Vec::new();
        for Enabled { name, source, .. } in plan.lift_rests_on.iter().map(|&n| &self.sources[n]) {
            inputs.extend(source.inputs(&context));
            // An object of the Node's name, such as the CSINode, does not say in which boot it was
            // written. A kubelet that starts resets it, and its watch may be behind the Node's.
            let is_the_kubelets = |input: &&Input| {
                self.snapshot.boot.kubelet_is_starting
                    && matches!(input, Input::Objects(query) if query.name() == Some(self.node_name))
            };
            inputs.extend(self.snapshot.requested_by(name).filter(is_the_kubelets).cloned());
        }
        self.owner_check.run(inputs, &self.snapshot, node).await
    }

    /// `what` completes "The watch of".
    fn list_again(&mut self, what: &str, now: Instant) -> Rest {
        log::status(&format!("The watch of {what} has gone silent. Listing everything again."));
        self.snapshot.retain(|_| false);
        Rest::unfinished(format!("cannot read {what}"), Some(now))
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
            Freshness::Overdue => Err(self.list_again(&format!("Node/{name}"), now)),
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
        self.memory.keep_timers_of(plan.memory);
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
        self.explain_idle_gates(node, &plan, now);
        self.events.announce(self.node_name, node, &plan);
        if plan.standstill.is_none()
            && let Some(stuck) = self.startup.follow_taints(&plan, now)
        {
            log::problem(&stuck);
            self.events.warn(self.node_name, node, &stuck);
        }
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
                let owners = &plan.owners;
                let node_is_current = complete
                    && owners.waits().next().is_none()
                    && !owners.awaits_a_slot()
                    && owners.left_out().next().is_none();
                let until = plan.deadline.into_iter().chain(self.startup.deadline(now)).min();
                Rest { node_is_current, ..Rest::new(unread, until) }
            }
        };
        self.memory = plan.memory;
        rest
    }

    fn unread(&self) -> Option<String> {
        self.feeds.unanswered().map(|input| format!("cannot read {input}"))
    }
}
