//! Events for `kubectl describe node`: one as a problem of this node enters its ledger. So a
//! restart makes none. A start-up taint that is stuck, or left with no owner, has one too.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    cluster::Cluster,
    model::{Node, Problem},
    plan::{Ledger, Plan},
    runtime,
    snapshot::Resource,
    telemetry::log,
};

const EVENTS: Resource = Resource { group: "", versions: &["v1"], kind: "Event", plural: "events" };
/// Where Kubernetes keeps the Events of Nodes.
const NAMESPACE: &str = "default";
const BURST: u32 = 10;
const REFILL: Duration = Duration::from_mins(5);

pub struct Events {
    cluster: Cluster,
    allowance: Allowance,
    sending: JoinSet<()>,
}

impl Events {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, allowance: Allowance(runtime::now()), sending: JoinSet::new() }
    }

    /// `node` is as it was before `plan` was written.
    pub fn announce(&mut self, name: &str, node: &Node, plan: &Plan) {
        if plan.edits.is_empty() || plan.problems.is_empty() && plan.warnings.is_empty() {
            return;
        }
        let old = Ledger::of(node);
        let is_new = |Problem { id, .. }: &&Problem| {
            let has = |ledger: &Ledger| ledger.problems.iter().any(|note| note.is(id));
            has(plan.ledger()) && !has(&old) && !id.reason.is_fleet_wide
        };
        for problem in plan.warnings.iter().chain(plan.problems.iter().filter(is_new)) {
            self.send(name, node, problem);
        }
    }

    pub fn send(&mut self, name: &str, node: &Node, problem: &Problem) {
        while self.sending.try_join_next().is_some() {}
        if !self.allowance.take(runtime::now()) {
            return;
        }
        let (cluster, now) = (self.cluster.clone(), Timestamp::now());
        let event = json!({
            "metadata": {"name": format!("nodeward.{:016x}", fastrand::u64(..))},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid},
            "type": "Warning",
            "reason": problem.id.reason.name,
            "message": log::printable(&problem.message),
            "source": {"component": "nodeward", "host": name},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.sending.spawn(async move {
            // The ledger and the log have the problem, so an Event is worth no retry.
            if let Err(failure) = cluster.create(EVENTS, Some(NAMESPACE), &event).await {
                log::status(&format!("Cannot create an Event: {failure}."));
            }
        });
    }

    pub async fn flush(&mut self) {
        while self.sending.join_next().await.is_some() {}
    }
}

/// A token bucket, kept as the time at which it is full again.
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
