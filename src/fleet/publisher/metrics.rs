//! The publisher's metrics. `docs/guides/monitoring.md` is their contract.

use std::sync::LazyLock;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::summary::{Phase, Summary};
use crate::telemetry::stats::{add, encode, new_registry};

type By<const N: usize> = Family<[(&'static str, String); N], Gauge>;

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub(super) struct Metrics {
    pub healthy: Gauge,
    pub writes: Counter,
    pub write_failures: Counter,
    nodes: By<2>,
    ready: By<1>,
    stalled: By<2>,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        let mut registry = new_registry();
        let all = &mut registry;
        Self {
            healthy: add(
                all,
                "publisher_healthy",
                "Whether it can read the cluster and write statuses",
            ),
            writes: add(all, "status_writes", "Statuses that were written"),
            write_failures: add(
                all,
                "status_write_failures",
                "Writes that failed, other than by a conflict",
            ),
            nodes: add(all, "policy_nodes", "A policy's nodes, by state"),
            ready: add(all, "policy_ready", "Whether a policy is Ready"),
            stalled: add(all, "policy_stalled", "1 for a policy that is Stalled, by reason"),
            registry,
        }
    }
}

/// Replaces every series, so that a policy which has gone has none.
pub(super) fn set_policies<'a>(policies: impl IntoIterator<Item = (&'a str, &'a Summary)>) {
    let Metrics { nodes, ready, stalled, .. } = &*METRICS;
    nodes.clear();
    ready.clear();
    stalled.clear();
    for (name, Summary { counts, phase, reason, .. }) in policies {
        let policy = || ("policy", name.to_owned());
        for (state, number) in [
            ("selected", counts.selected),
            ("matched", counts.matched),
            ("current", counts.current),
            ("pending", counts.pending),
            ("waiting", counts.waiting),
            ("limited", counts.limited),
            ("problem", counts.problem),
            ("notReady", counts.not_ready),
        ] {
            nodes.get_or_create(&[policy(), ("state", state.into())]).set(number);
        }
        ready.get_or_create(&[policy()]).set((*phase == Phase::Ready).into());
        if *phase == Phase::Stalled {
            stalled.get_or_create(&[policy(), ("reason", reason.clone())]).set(1);
        }
    }
}

pub fn render() -> String {
    encode(&METRICS.registry)
}
