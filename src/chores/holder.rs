//! When this agent acts on a deletion hold. All agents see the same hold at once, so each
//! waits a random time and drops the attempt when another has done the work.

use std::{
    collections::BTreeMap,
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use super::Hold;
use crate::{
    cluster::{Backoff, Cluster, Failure, between},
    model::{Node, Reason, bookkeeping},
    runtime::Task,
    telemetry::log,
};

const SECOND: Duration = Duration::from_secs(1);
const SOON: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
/// For an agent that released nothing: by then one that did has usually ended the hold.
const LATER: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(8));
/// A straggler's Node may be deleted, which none of our watches shows.
const FIRST_RECHECK: Duration = Duration::from_secs(20);

/// The running holds of one source.
#[derive(Default)]
pub struct Holder {
    /// By the owner's UID and whether it is terminating.
    tasks: BTreeMap<(String, bool), (watch::Sender<State>, Task)>,
    retries: Arc<Retries>,
}

/// Retries take turns, or a missing permission would cost a request for every owner.
#[derive(Default)]
struct Retries {
    turn: tokio::sync::Mutex<()>,
    backoff: std::sync::Mutex<Backoff>,
}

impl Retries {
    fn backoff(&self) -> MutexGuard<'_, Backoff> {
        self.backoff.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, PartialEq)]
struct State {
    hold: Hold,
    /// The version of our Node, if it is known.
    node_version: Option<String>,
    /// Whether our Node still has the owner's keys.
    marked: bool,
}

impl State {
    fn new(hold: Hold, node: Option<&Node>) -> Self {
        let marked =
            node.is_some_and(|node| node.get(&bookkeeping::marker(&hold.owner())).is_some());
        Self { hold, node_version: node.map(|node| node.resource_version.clone()), marked }
    }
}

impl Holder {
    /// Runs exactly the holds that are `due`.
    pub fn sync(&mut self, cluster: &Cluster, due: Vec<Hold>, node: Option<&Node>) {
        let mut old = std::mem::take(&mut self.tasks);
        for hold in due {
            let id = (hold.meta.uid.clone(), hold.meta.is_terminating());
            let state = State::new(hold, node);
            let running = old.remove(&id).unwrap_or_else(|| {
                let (sender, receiver) = watch::channel(state.clone());
                let job = Job {
                    cluster: cluster.clone(),
                    state: receiver,
                    retries: self.retries.clone(),
                    reported: None,
                };
                // Read now: by the time the task runs, the keys may be released already.
                let releases = state.marked;
                (
                    sender,
                    if id.1 { Task::spawn(job.end(releases)) } else { Task::spawn(job.begin()) },
                )
            });
            running.0.send_replace(state);
            self.tasks.insert(id, running);
        }
        if !old.is_empty() {
            // A hold got done, so whatever stood in the way may have gone for the others too.
            *self.retries.backoff() = Backoff::default();
        }
    }

    /// One attempt with no delay, for an agent that is about to exit.
    pub async fn attempt(cluster: &Cluster, hold: Hold, node: Option<&Node>) -> anyhow::Result<()> {
        let State { hold, node_version, .. } = State::new(hold, node);
        let result = if hold.meta.is_terminating() {
            let wait =
                |left| log::status(&format!("The deletion of {} waits for {left}.", hold.owner()));
            hold.end_if_clean(cluster, node_version).await.map(|left| left.map_or((), wait))
        } else {
            hold.begin(cluster).await
        };
        match result {
            Err(failure) if !failure.is_stale() => {
                anyhow::bail!("{}", hold.failed(&failure).message)
            }
            _ => Ok(()),
        }
    }
}

struct Job {
    cluster: Cluster,
    state: watch::Receiver<State>,
    retries: Arc<Retries>,
    reported: Option<Reason>,
}

impl Job {
    fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Stopped as soon as the watch shows the finalizer. If the hold is still due after a
    /// change, someone has taken it off again.
    async fn begin(mut self) {
        sleep(between(SOON.0, SOON.1)).await;
        loop {
            let hold = self.state().hold;
            match hold.begin(&self.cluster).await {
                Ok(()) => self.await_change(&hold).await,
                Err(failure) => self.recover(&hold, &failure).await,
            }
        }
    }

    async fn end(mut self, releases: bool) {
        let overdue = Instant::now() + self.state().hold.timeout + between(Duration::ZERO, SECOND);
        if timeout_at(overdue, self.end_when_clean(releases)).await.is_ok() {
            return;
        }
        loop {
            let State { hold, node_version, .. } = self.state();
            match hold.end_overdue(&self.cluster, node_version).await {
                Ok(()) => return,
                Err(failure) => self.recover(&hold, &failure).await,
            }
        }
    }

    async fn end_when_clean(&mut self, releases: bool) {
        // An error means that the hold is over, and this task is being stopped.
        let _ = self.state.wait_for(|state| !state.marked).await;
        let (shortest, longest) = if releases { SOON } else { LATER };
        sleep(between(shortest, longest)).await;
        let mut recheck = FIRST_RECHECK;
        loop {
            let State { hold, node_version, .. } = self.state();
            match hold.end_if_clean(&self.cluster, node_version).await {
                Ok(None) => return,
                Ok(Some(_)) => {
                    sleep(between(recheck, recheck * 2)).await;
                    recheck *= 2;
                }
                Err(failure) => self.recover(&hold, &failure).await,
            }
        }
    }

    async fn await_change(&mut self, tried: &Hold) {
        let _ = self.state.wait_for(|state| state.hold != *tried).await;
        sleep(between(SOON.0, SOON.1)).await;
    }

    async fn recover(&mut self, tried: &Hold, failure: &Failure) {
        if failure.is_stale() {
            return self.await_change(tried).await;
        }
        let problem = tried.failed(failure);
        if self.reported.replace(problem.id.reason) != Some(problem.id.reason) {
            log::problem(&problem);
        }
        let _turn = self.retries.turn.lock().await;
        let delay = self.retries.backoff().after(failure);
        sleep(delay).await;
    }
}
