//! When this agent adds or removes a cleanup finalizer. All agents see the same owner at once, so
//! each waits a random time, and drops the attempt when another has done the work.

use std::{
    collections::BTreeMap,
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::LocalBoxFuture;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use super::Requests;
use crate::{
    chores::{Worker, Workplace},
    cluster::{Backoff, Cluster, Failure, between},
    model::{Node, Reason, bookkeeping},
    runtime::Task,
    snapshot::{
        ChoreResult, Chores,
        finalizer::{Finalizer, Finalizers},
    },
    telemetry::log,
};

const SECOND: Duration = Duration::from_secs(1);
const SOON: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
/// For an agent that released nothing: by then one that did has usually removed the finalizer.
const LATER: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(8));
/// The Node that a deletion waits for may itself be deleted, which none of our watches shows.
const FIRST_RECHECK: Duration = Duration::from_secs(20);

pub struct FinalizerWorker {
    workplace: Workplace,
    /// By the owner's UID and whether it is terminating.
    tasks: BTreeMap<(String, bool), (watch::Sender<State>, Task)>,
    retries: Arc<Retries>,
    /// What `run --once` attempts before it exits.
    due_at_exit: Vec<State>,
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
    finalizer: Finalizer,
    /// The version of our Node, if it is known.
    node_version: Option<String>,
    /// Whether our Node still has the owner's keys.
    has_keys: bool,
}

impl State {
    fn new(finalizer: &Finalizer, node: Option<&Node>) -> Self {
        let label = bookkeeping::owner_label(&finalizer.owner());
        Self {
            finalizer: finalizer.clone(),
            node_version: node.map(|node| node.resource_version.clone()),
            has_keys: node.is_some_and(|node| node.get(&label).is_some()),
        }
    }

    fn requests<'a>(&'a self, cluster: &'a Cluster) -> Requests<'a> {
        Requests { cluster, finalizer: &self.finalizer, since: self.node_version.as_deref() }
    }

    /// One attempt with no delay.
    async fn attempt(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let (requests, owner) = (self.requests(cluster), self.finalizer.owner());
        let result = if self.finalizer.meta.is_terminating() {
            let wait = |left| log::status(&format!("The deletion of {owner} waits for {left}."));
            requests.remove_if_clean().await.map(|left| left.map_or((), wait))
        } else {
            requests.add().await
        };
        match result {
            Err(failure) if !failure.is_stale() => anyhow::bail!(requests.failed(&failure).message),
            _ => Ok(()),
        }
    }
}

impl Worker for FinalizerWorker {
    /// While the source cannot say what is due, the tasks that run go on.
    fn sync(&mut self, chores: &Chores, node: Option<&Node>) -> Option<ChoreResult> {
        let Finalizers(due) = chores.get().filter(|_| !self.workplace.observe)?;
        let due = due.iter().map(|finalizer| State::new(finalizer, node)).collect();
        match self.workplace.once {
            true => self.due_at_exit = due,
            false => self.run_exactly(due),
        }
        None
    }

    fn finish(&self) -> LocalBoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async {
            for state in &self.due_at_exit {
                state.attempt(&self.workplace.cluster).await?;
            }
            Ok(())
        })
    }
}

impl FinalizerWorker {
    pub fn new(workplace: Workplace) -> Self {
        Self { workplace, tasks: BTreeMap::new(), retries: Arc::default(), due_at_exit: Vec::new() }
    }

    fn run_exactly(&mut self, due: Vec<State>) {
        let mut old = std::mem::take(&mut self.tasks);
        for state in due {
            let meta = &state.finalizer.meta;
            let id = (meta.uid.clone(), meta.is_terminating());
            let running = old.remove(&id).unwrap_or_else(|| {
                let (sender, receiver) = watch::channel(state.clone());
                let (cluster, retries) = (self.workplace.cluster.clone(), self.retries.clone());
                let job = Job { cluster, state: receiver, retries, reported: None };
                // `has_keys` is read now: by the time the task runs, they may be released already.
                match meta.is_terminating() {
                    true => (sender, Task::spawn(job.remove(state.has_keys))),
                    false => (sender, Task::spawn(job.add())),
                }
            });
            running.0.send_replace(state);
            self.tasks.insert(id, running);
        }
        if !old.is_empty() {
            // One finalizer is no longer due, so whatever made requests fail may be over.
            *self.retries.backoff() = Backoff::default();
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

    /// Stopped as soon as the watch shows the finalizer. If it is still due after a change, someone
    /// has taken it off again.
    async fn add(mut self) {
        sleep(between(SOON.0, SOON.1)).await;
        loop {
            let state = self.state();
            match state.requests(&self.cluster).add().await {
                Ok(()) => self.await_change(&state).await,
                Err(failure) => self.recover(&state, &failure).await,
            }
        }
    }

    async fn remove(mut self, releases: bool) {
        let timeout = self.state().finalizer.timeout + between(Duration::ZERO, SECOND);
        if timeout_at(Instant::now() + timeout, self.remove_when_clean(releases)).await.is_ok() {
            return;
        }
        loop {
            let state = self.state();
            match state.requests(&self.cluster).remove_as_overdue().await {
                Ok(()) => return,
                Err(failure) => self.recover(&state, &failure).await,
            }
        }
    }

    async fn remove_when_clean(&mut self, releases: bool) {
        // An error means that the finalizer has gone, and this task is being stopped.
        let _ = self.state.wait_for(|state| !state.has_keys).await;
        let (shortest, longest) = if releases { SOON } else { LATER };
        sleep(between(shortest, longest)).await;
        let mut recheck = FIRST_RECHECK;
        loop {
            let state = self.state();
            match state.requests(&self.cluster).remove_if_clean().await {
                Ok(None) => return,
                Ok(Some(_)) => {
                    sleep(between(recheck, recheck * 2)).await;
                    recheck *= 2;
                }
                Err(failure) => self.recover(&state, &failure).await,
            }
        }
    }

    async fn await_change(&mut self, tried: &State) {
        let _ = self.state.wait_for(|state| state.finalizer != tried.finalizer).await;
        sleep(between(SOON.0, SOON.1)).await;
    }

    async fn recover(&mut self, tried: &State, failure: &Failure) {
        if failure.is_stale() {
            return self.await_change(tried).await;
        }
        let problem = tried.requests(&self.cluster).failed(failure);
        if self.reported.replace(problem.id.reason) != Some(problem.id.reason) {
            log::problem(&problem);
        }
        let _turn = self.retries.turn.lock().await;
        let delay = self.retries.backoff().after(failure);
        sleep(delay).await;
    }
}
