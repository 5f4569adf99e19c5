//! Runs one feed for each input that is wanted, and keeps the snapshot from their updates.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tokio::sync::mpsc::{self, Receiver, Sender};

use super::{Outage, Outlet, Pack, Report, Update, checks, facts, metrics, objects};
use crate::{
    cluster::Cluster,
    model::Reason,
    runtime,
    runtime::Task,
    snapshot::{Answer, Input, Snapshot, checks::Impact, facts::Part},
    telemetry::log,
};

/// How long a pass waits for an answer that is on its way, so that all sources share one write.
const PATIENCE: Duration = Duration::from_secs(3);
/// Only the agent's first pass waits for metrics and checks, and only for those that are well.
const LOCAL_PATIENCE: Duration = Duration::from_secs(1);

pub struct Feeds {
    /// Whether the first pass is still to come.
    pub starting: bool,
    cluster: Cluster,
    features_dir: PathBuf,
    /// By tag. A stopped feed's last updates may still be queued, and must not count.
    running: BTreeMap<u64, Running>,
    next_tag: u64,
    /// The faults that have been logged, and that some feed still has.
    logged: BTreeSet<(String, Reason)>,
    report: Report,
    pack: Pack,
    sender: Sender<(u64, Update)>,
    receiver: Receiver<(u64, Update)>,
}

struct Running {
    input: Input,
    health: Health,
    /// Its answer is empty because its CRD is absent.
    is_undefined: bool,
    _task: Task,
}

#[derive(PartialEq)]
enum Health {
    Pending { until: Instant },
    Failed((String, Reason)),
    Current,
}

impl Feeds {
    pub fn new(cluster: Cluster, features_dir: &Path) -> Self {
        let (sender, receiver) = mpsc::channel(256);
        Self {
            starting: true,
            cluster,
            features_dir: features_dir.into(),
            running: BTreeMap::new(),
            next_tag: 0,
            logged: BTreeSet::new(),
            report: log::problem,
            pack: |_, fact| fact,
            sender,
            receiver,
        }
    }

    /// For inputs on which no key depends. What goes wrong with them is only a detail in the log.
    pub fn quiet(cluster: Cluster, features_dir: &Path, pack: Pack) -> Self {
        Self {
            report: |problem| log::detail(&problem.message),
            pack,
            ..Self::new(cluster, features_dir)
        }
    }

    pub fn stop_unasked(&mut self, snapshot: &Snapshot) {
        self.running.retain(|_, running| snapshot.asks_for(&running.input));
    }

    pub fn start(&mut self, input: Input) {
        self.running.retain(|_, running| running.input != input);
        let (cluster, tag) = (self.cluster.clone(), self.next_tag);
        let outlet =
            Outlet { tag, updates: self.sender.clone(), report: self.report, pack: self.pack };
        let briefly = if self.starting { LOCAL_PATIENCE } else { Duration::ZERO };
        let (task, patience) = match input.clone() {
            Input::Objects(query) => {
                (Task::spawn(objects::follow(cluster, query, outlet)), PATIENCE)
            }
            Input::Host(root, part) => (
                Task::spawn(facts::follow(root, self.features_dir.clone(), part, outlet)),
                PATIENCE,
            ),
            Input::Metrics(query) => {
                (Task::spawn(metrics::follow(cluster, query, self.starting, outlet)), briefly)
            }
            Input::Series(query) => (Task::spawn(metrics::follow_series(query, outlet)), briefly),
            Input::Check(root, check) => {
                (Task::spawn(checks::follow(root, check, outlet)), briefly)
            }
            Input::Chore(_) => return,
        };
        let health = Health::Pending { until: runtime::now() + patience };
        self.running.insert(tag, Running { input, health, is_undefined: false, _task: task });
        self.next_tag += 1;
    }

    /// Waits for an update, and takes along those that are queued behind it. A mere new version,
    /// such as of a Node's heartbeat, enters the snapshot too, but ends the wait only for a caller
    /// that `awaits_versions`. So does a check's result that no expression can tell from the last.
    pub async fn changed(&mut self, snapshot: &mut Snapshot, awaits_versions: bool) {
        let (mut next, mut is_news) = (self.receiver.recv().await, awaits_versions);
        while let Some((tag, update)) = next {
            is_news |= self.apply(snapshot, tag, update);
            next = if is_news { self.receiver.try_recv().ok() } else { self.receiver.recv().await };
        }
    }

    /// Until when a pass should wait for answers.
    pub fn pending_until(&self, now: Instant) -> Option<Instant> {
        let waits = self.running.values().filter_map(|running| match running.health {
            Health::Pending { until } => Some(until),
            Health::Failed(_) | Health::Current => None,
        });
        waits.max().filter(|&until| now < until)
    }

    /// An input with no current answer, if there is one.
    pub fn unanswered(&self) -> Option<&Input> {
        self.running.values().find(|r| r.health != Health::Current).map(|running| &running.input)
    }

    /// Whether every watch has its answer. A policy can name a fact or a metric that never has one.
    pub fn are_watched(&self) -> bool {
        let is_watch = |running: &&Running| matches!(running.input, Input::Objects(_));
        self.running.values().filter(is_watch).all(|running| running.health == Health::Current)
    }

    pub fn failing(&self) -> impl Iterator<Item = &Input> {
        let failed = self.running.values().filter(|r| matches!(r.health, Health::Failed(_)));
        failed.map(|running| &running.input)
    }

    /// Whether the server denies the agent this input.
    pub fn is_refused(&self, input: &Input) -> bool {
        let mut feeds = self.running.values().filter(|running| running.input == *input);
        feeds.any(|running| matches!(running.health, Health::Failed((_, Reason::FORBIDDEN))))
    }

    pub fn lacks_a_crd(&self) -> bool {
        self.running.values().any(|running| running.is_undefined)
    }

    pub fn problems<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = Reason> + 'a {
        let files =
            [Part::Local, Part::FeatureFiles].into_iter().filter_map(|it| snapshot.host(it));
        let facts = files.flat_map(|fact| &fact.problems);
        self.logged.iter().map(|(_, reason)| *reason).chain(facts.map(|problem| problem.id.reason))
    }

    /// Returns whether `update` calls for a pass.
    fn apply(&mut self, snapshot: &mut Snapshot, tag: u64, update: Update) -> bool {
        let Some(Running { input, health, is_undefined, .. }) = self.running.get_mut(&tag) else {
            return false;
        };
        *is_undefined = matches!(update, Update::Undefined);
        let (mut recovered, mut is_news) = (None, true);
        match update {
            Update::Put(object) => return snapshot.put(input, object, runtime::now()),
            Update::Version(meta) => {
                snapshot.set_version(input, meta);
                return false;
            }
            Update::Gone(meta) => {
                snapshot.remove(input, &meta, runtime::now());
                return true;
            }
            Update::Answer(answer) => {
                is_news = announce(snapshot, input, &answer);
                snapshot.set(input.clone(), Some(answer));
                if let Health::Failed(outage) = std::mem::replace(health, Health::Current) {
                    recovered = Some((outage, format!("Watching {input} again.")));
                }
            }
            Update::Undefined => {
                snapshot.set(input.clone(), Some(Answer::from_iter([])));
                *health = Health::Current;
                log::status(&format!("The cluster has no CRD for {input}. Waiting for it."));
            }
            Update::Pending => {
                snapshot.set(input.clone(), None);
                if *health == Health::Current {
                    *health = Health::Pending { until: runtime::now() + PATIENCE };
                }
            }
            Update::Degraded(outage, answer) => {
                let input = input.clone();
                self.apply(snapshot, tag, Update::Failed(outage));
                snapshot.set(input, Some(answer));
            }
            Update::Failed(Outage { culprit, problem }) => {
                snapshot.set(input.clone(), Some(Answer::Failure));
                let outage = (culprit, problem.id.reason);
                if self.logged.insert(outage.clone()) {
                    (self.report)(&problem);
                }
                *health = Health::Failed(outage);
            }
        }
        let running = &self.running;
        self.logged.retain(|outage| {
            running.values().any(|r| matches!(&r.health, Health::Failed(f) if f == outage))
        });
        if let Some((_, message)) = recovered.filter(|(outage, _)| !self.logged.contains(outage)) {
            log::status(&message);
        }
        is_news
    }
}

/// Whether a new answer calls for a pass. It logs a check that has changed.
fn announce(snapshot: &Snapshot, input: &Input, answer: &Answer) -> bool {
    let (Input::Check(_, check), Answer::Check(reading)) = (input, answer) else { return true };
    let impact = snapshot.impact(input, reading);
    if impact == Impact::PassAndLog {
        log::check(&format!("The check of {} {reading}.", check.target));
    }
    impact != Impact::None
}
