//! The agent's own metrics. Every label's values are constants of the program, so the number of
//! series does not grow with the cluster. `docs/guides/monitoring.md` is their contract.

use std::{
    sync::{LazyLock, Mutex, PoisonError, atomic::AtomicU64},
    time::Instant,
};

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::{Metric, Registry},
};

use crate::{
    model::{Bound, Need, Queue},
    plan::{Action, Plan},
};

type By<M> = Family<[(&'static str, &'static str); 1], M>;

pub static STATS: LazyLock<Stats> = LazyLock::new(Stats::new);

pub struct Stats {
    pub passes: Counter,
    pub plan_seconds: Histogram,
    pub writes: Counter,
    pub conflicts: Counter,
    pub write_failures: Counter,
    pub changes: By<Counter>,
    pub problems: By<Counter>,
    pub paused: Gauge,
    pub source_healthy: By<Gauge>,
    pub log_lines_dropped: By<Counter>,
    active_problems: By<Gauge>,
    slots_held: By<Gauge>,
    slots_awaited: By<Gauge>,
    tasks: Gauge,
    taint_wait: Gauge<f64, AtomicU64>,
    waiting_since: Mutex<Option<Instant>>,
    registry: Registry,
}

/// It has the one metric that the agent and the publisher share.
pub fn new_registry() -> Registry {
    let mut registry = Registry::with_prefix("nodeward");
    registry.register("build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry
}

/// As OpenMetrics.
pub fn encode(registry: &Registry) -> String {
    let mut page = String::new();
    text::encode(&mut page, registry).expect("a String takes any text");
    page
}

pub fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Stats {
    fn new() -> Self {
        let mut registry = new_registry();
        let all = &mut registry;
        let plan_seconds = Histogram::new(exponential_buckets(0.000_25, 4.0, 7));
        all.register("plan_seconds", "The time that a pass takes to plan", plan_seconds.clone());
        let stats = Self {
            plan_seconds,
            passes: add(all, "passes", "Times that the Node was compared with its owners"),
            writes: add(all, "writes", "Patches of the Node that were applied"),
            conflicts: add(all, "conflicts", "Patches of the Node that lost to another writer's"),
            write_failures: add(all, "write_failures", "Patches of the Node that failed otherwise"),
            changes: add(all, "changes", "Keys that were changed, by action"),
            problems: add(all, "problems", "Problems that began, by reason"),
            active_problems: add(all, "active_problems", "Problems that last, by reason"),
            paused: add(all, "paused", "Whether the Node has the annotation nodeward.dev/paused"),
            source_healthy: add(all, "source_healthy", "Whether none of a source's inputs fails"),
            slots_held: add(all, "slots_held", "Limits and rollouts that count this node"),
            slots_awaited: add(
                all,
                "slots_awaited",
                "Limits and rollouts that keep this node waiting",
            ),
            taint_wait: add(
                all,
                "startup_taint_wait_seconds",
                "How long a start-up taint has waited",
            ),
            log_lines_dropped: add(all, "log_lines_dropped", "Lines that the log did not take"),
            tasks: add(all, "tasks", "Watches, connections and chores that are running"),
            waiting_since: Mutex::default(),
            registry,
        };
        // A series that first appears at 1 shows no increase.
        for action in Action::NAMES {
            drop(stats.changes.get_or_create(&[("action", action)]));
        }
        stats
    }

    pub fn set_active_problems(&self, reasons: impl Iterator<Item = &'static str>) {
        self.active_problems.clear();
        for reason in reasons {
            self.active_problems.get_or_create(&[("reason", reason)]).inc();
        }
    }

    pub fn set_slots(&self, plan: &Plan) {
        for bound in Bound::ALL {
            let held = plan.needs().iter().filter(|(_, need)| !matches!(need, Need::Join { .. }));
            let held = held.filter(|(semaphore, _)| semaphore.bound == bound).count();
            let awaited = plan.owners.queues().filter(|it| it.1 == Queue::Slot(bound)).count();
            self.slots_held.get_or_create(&[("bound", bound.name())]).set(held as i64);
            self.slots_awaited.get_or_create(&[("bound", bound.name())]).set(awaited as i64);
        }
    }

    pub fn set_waiting(&self, is_waiting: bool) {
        let mut since = self.waiting_since.lock().unwrap_or_else(PoisonError::into_inner);
        *since = is_waiting.then(|| since.unwrap_or_else(Instant::now));
    }

    pub fn render(&self) -> String {
        let since = *self.waiting_since.lock().unwrap_or_else(PoisonError::into_inner);
        self.taint_wait.set(since.map_or(0.0, |since| since.elapsed().as_secs_f64()));
        self.tasks.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
        encode(&self.registry)
    }
}
