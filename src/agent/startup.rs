//! What the agent times while a node starts: how long the kubelet has been Ready, and how long a
//! start-up taint has waited. Both start again with the agent, and with a Node that registers again.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use crate::{
    host,
    model::{Node, Owner, Problem, Reason},
    plan::{Ledger, Plan},
    runtime,
    snapshot::Snapshot,
};

/// By this time after it has reported Ready, the kubelet has also reported on its pods.
const KUBELET_START: Duration = Duration::from_mins(1);
/// Longer than the drivers that a node usually waits for take to start.
const STUCK_AFTER: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Startup {
    node_uid: String,
    kubelet_ready: Option<Instant>,
    waiting_since: Option<Instant>,
    is_reported: bool,
    /// Whether an owner rests on a report from before this boot.
    doubts_a_report: bool,
}

impl Startup {
    /// Notes in the snapshot whether reports from before this boot may still stand.
    pub fn follow_kubelet(&mut self, snapshot: &mut Snapshot, node: &Node, root: &Path) {
        let now = runtime::now();
        if self.node_uid != node.uid {
            *self = Self { node_uid: node.uid.clone(), ..Self::default() };
            // The kernel counts back from the clock, which may have been set since the agent began.
            snapshot.boot.time = host::facts::boot(root).time.or(snapshot.boot.time);
        }
        let has_started = self.kubelet_ready.is_some_and(|since| now >= since + KUBELET_START);
        if !has_started {
            let status = snapshot.node_status(node);
            let is_current = || !snapshot.boot.outdates(status, &Ledger::of(node));
            let is_ready = status.is_ready && (self.kubelet_ready.is_some() || is_current());
            self.kubelet_ready = is_ready.then(|| self.kubelet_ready.unwrap_or(now));
        }
        snapshot.boot.kubelet_is_starting = !has_started;
    }

    /// Until when a start-up taint waits for the kubelet to correct an old report, if one does.
    pub fn kubelet_wait(&self) -> Option<Instant> {
        let is_awaited = self.doubts_a_report && self.waiting_since.is_some();
        let end = self.kubelet_ready.filter(|_| is_awaited)? + KUBELET_START;
        (runtime::now() < end).then_some(end)
    }

    /// Notes what waits. Returns the problem to announce, once, of a node that has waited too long.
    pub fn follow_taints(&mut self, plan: &Plan, now: Instant) -> Option<Problem> {
        let is_provisional = |owner: &Owner| owner.claim().is_some_and(|claim| claim.provisional);
        self.doubts_a_report = plan.owners.all().any(is_provisional);
        let Some((taint, cause)) = plan.waiting.first_key_value() else {
            (self.waiting_since, self.is_reported) = (None, false);
            return None;
        };
        let is_stuck = now >= *self.waiting_since.get_or_insert(now) + STUCK_AFTER;
        if !is_stuck || std::mem::replace(&mut self.is_reported, true) {
            return None;
        }
        let message = format!(
            "The start-up {taint} has been on for {} minutes. It waits for {cause}. \
             `nodeward explain` says more.",
            STUCK_AFTER.as_secs() / 60
        );
        // A problem in the ledger has had an Event, unless every node has it.
        let ledger = plan.ledger();
        let has_event = plan.problems.iter().any(|Problem { id, .. }| {
            !id.reason.is_fleet_wide
                && ledger.problems.iter().any(|note| note.is(id))
                && ledger.waiting().any(|(gate, _)| id.owner.as_ref().is_none_or(|it| it == gate))
        });
        (!has_event).then(|| Problem::new(None, Reason::TAINT_STUCK, Some(taint), message))
    }

    /// When to plan again, while a start-up taint waits or a report is in doubt.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let matters = self.doubts_a_report || self.waiting_since.is_some();
        let ends = [
            self.waiting_since.map(|it| it + STUCK_AFTER),
            self.kubelet_ready.filter(|_| matters).map(|it| it + KUBELET_START),
        ];
        ends.into_iter().flatten().filter(|&end| now < end).min()
    }
}
