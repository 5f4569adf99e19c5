//! Events for `kubectl describe node`: one as a problem of this node enters its ledger. So a
//! restart makes none. A start-up taint that is stuck, or left with no owner, has one too, and so
//! has a taint or a condition that a `when` sets or clears, and the start of a wait for a limit.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    cluster::{Cluster, events::event},
    model::{Kind, Node, Problem, Quota},
    plan::{Action, Change, Ledger, Plan},
    runtime,
    telemetry::log,
};

const BURST: u32 = 10;
const REFILL: Duration = Duration::from_mins(5);

pub struct Events {
    cluster: Cluster,
    /// Each has its own, so that a `when` that flaps cannot crowd out a problem.
    for_problems: Allowance,
    for_conditions: Allowance,
    sending: JoinSet<()>,
}

impl Events {
    pub fn new(cluster: Cluster) -> Self {
        let [for_problems, for_conditions] = [Allowance(runtime::now()); 2];
        Self { cluster, for_problems, for_conditions, sending: JoinSet::new() }
    }

    /// `node` is as it was before `plan` was written.
    pub fn announce(&mut self, name: &str, node: &Node, plan: &Plan) {
        let is_a_signal = |it: &&Change| matches!(it.key.kind(), Kind::Taint(_) | Kind::Condition);
        let signals = Vec::from_iter(plan.changes.iter().filter(is_a_signal));
        let limited = plan.ledger().owners.iter().filter(|(_, entry)| entry.limited);
        let limits = Vec::from_iter(limited.filter_map(|(id, _)| plan.owners.get(id)?.limit()));
        let news = plan.problems.len() + plan.warnings.len() + signals.len() + limits.len();
        if plan.edits.is_empty() || news == 0 {
            return;
        }
        let old = Ledger::of(node);
        let is_new = |Problem { id, .. }: &&Problem| {
            let has = |ledger: &Ledger| ledger.problems.iter().any(|note| note.is(id));
            has(plan.ledger()) && !has(&old) && !id.reason.is_fleet_wide
        };
        for problem in plan.warnings.iter().chain(plan.problems.iter().filter(is_new)) {
            self.warn(name, node, problem);
        }
        for Quota { semaphore, size, .. } in limits {
            let was_limited = old.owners.get(&semaphore.owner).is_some_and(|entry| entry.limited);
            if !was_limited && self.for_conditions.take(runtime::now()) {
                let message =
                    format!("This node gets no key while {semaphore} is reached, at {size}.");
                self.send(name, node, "Warning", "LimitReached", &message);
            }
        }
        for change in signals {
            let Some(is_true) = switch_behind(change, &old, plan) else { continue };
            let (kind, reason) = match (change.key.kind(), is_true, &change.to) {
                (Kind::Condition, true, _) => ("Warning", "ConditionSet"),
                (Kind::Condition, false, _) => ("Normal", "ConditionCleared"),
                (.., Some(_)) => ("Warning", "TaintSet"),
                (.., None) => ("Normal", "TaintCleared"),
            };
            let message = format!("{} Its `when` has become {is_true}.", change.done());
            if self.for_conditions.take(runtime::now()) {
                self.send(name, node, kind, reason, &message);
            }
        }
    }

    pub fn warn(&mut self, name: &str, node: &Node, problem: &Problem) {
        if self.for_problems.take(runtime::now()) {
            self.send(name, node, "Warning", problem.id.reason.name, &problem.message);
        }
    }

    fn send(&mut self, name: &str, node: &Node, kind: &str, reason: &str, message: &str) {
        while self.sending.try_join_next().is_some() {}
        let about = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid});
        let source = json!({"component": "nodeward", "host": name});
        let event = event(about, source, kind, reason, &log::printable(message));
        let cluster = self.cluster.clone();
        self.sending.spawn(async move { cluster.create_event(&event).await });
    }

    pub async fn flush(&mut self) {
        while self.sending.join_next().await.is_some() {}
    }
}

/// What the owner's `when` has become, if that is why a key is set or cleared. The one lift with
/// which a node joins is no news.
fn switch_behind(change: &Change, old: &Ledger, plan: &Plan) -> Option<bool> {
    let id = change.owner.as_ref()?;
    let owner = plan.owners.get(id).filter(|owner| owner.has_when)?;
    let is_true = !owner.claim()?.idle;
    let was_true = old.owners.get(id).is_some_and(|entry| entry.uid.is_some() && !entry.idle);
    let is_first_lift = change.action == Action::Lift && old.owners_of(&change.key).is_empty();
    (is_true != was_true && !is_first_lift).then_some(is_true)
}

/// A token bucket, kept as the time at which it is full again.
#[derive(Clone, Copy)]
struct Allowance(Instant);

impl Allowance {
    fn take(&mut self, now: Instant) -> bool {
        let full = self.0.max(now) + REFILL;
        let has_token = full <= now + REFILL * BURST;
        self.0 = if has_token { full } else { self.0 };
        has_token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_go_at_once_and_then_one_in_five_minutes() {
        let start = runtime::now();
        let mut allowance = Allowance(start);
        for (minute, allowed) in [(0, 10), (4, 0), (5, 1), (16, 2), (1000, 10)] {
            let now = start + Duration::from_mins(minute);
            assert_eq!((0..20).filter(|_| allowance.take(now)).count(), allowed, "{minute}");
        }
    }
}
