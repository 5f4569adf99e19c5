//! Runs one follower for each query that is wanted, and keeps the snapshot from their updates.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::{
    chores::Task,
    cluster::{self, Cluster, Failure, Update},
    plan::{Problem, Reason},
    snapshot::{Query, Scope, Snapshot},
    telemetry::log,
};

/// How long a pass waits for a list that is on its way, so that all sources share one write.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Watches {
    pub snapshot: Snapshot,
    cluster: Cluster,
    /// By tag. A stopped follower's last updates may still be queued, and must not count.
    running: BTreeMap<u64, Running>,
    next_tag: u64,
    sender: Sender<(u64, Update)>,
    receiver: Receiver<(u64, Update)>,
}

struct Running {
    scope: Scope,
    health: Health,
    _task: Task,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Pending { since: Instant },
    Failed(Reason),
    Current,
}

impl Watches {
    pub fn new(cluster: Cluster) -> Self {
        let (sender, receiver) = mpsc::channel(256);
        Self {
            snapshot: Snapshot::default(),
            cluster,
            running: BTreeMap::new(),
            next_tag: 0,
            sender,
            receiver,
        }
    }

    /// Follows exactly these queries.
    pub fn want(&mut self, queries: Vec<Query>) {
        for (_, stopped) in
            self.running.extract_if(.., |_, r| !queries.iter().any(|q| q.scope == r.scope))
        {
            self.snapshot.forget(&stopped.scope);
        }
        for query in queries {
            if !self.running.values().any(|running| running.scope == query.scope) {
                let (scope, tag) = (query.scope.clone(), self.next_tag);
                let task = Task::spawn(cluster::follow(
                    self.cluster.clone(),
                    query,
                    tag,
                    self.sender.clone(),
                ));
                self.running.insert(
                    tag,
                    Running {
                        scope,
                        health: Health::Pending { since: Instant::now() },
                        _task: task,
                    },
                );
                self.next_tag += 1;
            }
        }
    }

    /// Waits for an update, and takes along those that are queued behind it.
    pub async fn changed(&mut self) {
        let mut next = self.receiver.recv().await;
        while let Some((tag, update)) = next {
            self.apply(tag, update);
            next = self.receiver.try_recv().ok();
        }
    }

    /// Until when a pass should wait for lists.
    pub fn pending_until(&self, now: Instant) -> Option<Instant> {
        let waits = self.running.values().filter_map(|running| match running.health {
            Health::Pending { since } => Some(since + PATIENCE),
            Health::Failed(_) | Health::Current => None,
        });
        waits.max().filter(|&until| now < until)
    }

    /// A query with no current answer, if there is one.
    pub fn unanswered(&self) -> Option<&Scope> {
        self.running.values().find(|r| r.health != Health::Current).map(|running| &running.scope)
    }

    fn apply(&mut self, tag: u64, update: Update) {
        let Some(Running { scope, health, .. }) = self.running.get_mut(&tag) else { return };
        let snapshot = &mut self.snapshot;
        match update {
            Update::Put(object) => snapshot.put(scope, object),
            Update::Gone(meta) => snapshot.remove(scope, &meta),
            Update::Listed(objects) => {
                snapshot.replace(scope, objects);
                if let Health::Failed(_) = std::mem::replace(health, Health::Current) {
                    log::status(&format!("Watching {scope} again."));
                }
            }
            Update::Undefined => {
                snapshot.replace(scope, Vec::new());
                *health = Health::Current;
                log::status(&format!(
                    "The cluster has no CRD for {}. Waiting for it.",
                    scope.resource.kind
                ));
            }
            Update::Pending => {
                snapshot.forget(scope);
                if *health == Health::Current {
                    *health = Health::Pending { since: Instant::now() };
                }
            }
            Update::Failed(failure) => {
                snapshot.forget(scope);
                let problem = cannot_watch(scope, &self.cluster, &failure);
                let failed = Health::Failed(problem.id.reason);
                if std::mem::replace(health, failed) != failed {
                    log::problem(&problem);
                }
            }
        }
    }
}

fn cannot_watch(scope: &Scope, cluster: &Cluster, failure: &Failure) -> Problem {
    let (reason, cure) = failure.diagnosis();
    let message = format!(
        "Cannot watch {scope} at {}, so the keys that depend on that stay as they are: {failure}. {cure}",
        cluster.url
    );
    Problem::new(None, reason, None, message)
}
