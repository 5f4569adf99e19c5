//! The task that makes the requests for slots, one at a time, and the agent's handle on it.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout_at},
};

use super::{
    Leases,
    state::{Job, LATEST_EFFECT, Next, State},
    waiting::Watch,
};
use crate::{
    chores::Workplace,
    cluster::{Backoff, Event, Failure},
    model::{Need, Node, Problem, Reason, Semaphore},
    plan::{Needs, Plan},
    runtime::{self, Task},
    snapshot::{
        Snapshot,
        slots::{self, HOLDER_LABEL, Holder, SEMAPHORE_LABEL, Settings, Standings},
    },
    telemetry::log,
};

/// Unlike a source's workers it follows the plan, because only that knows who has which keys.
pub struct SlotKeeper {
    shared: Arc<Shared>,
    /// It starts once the owners are known.
    task: Option<Task>,
}

struct Shared {
    leases: Leases,
    node_name: String,
    once: bool,
    state: Mutex<State>,
    wake: Notify,
    news: watch::Sender<()>,
}

impl SlotKeeper {
    pub fn new(
        Workplace { cluster, node_name, once, news, .. }: Workplace,
        settings: Settings,
    ) -> Self {
        let (leases, state, wake) = (Leases { cluster, settings }, Mutex::default(), Notify::new());
        Self { shared: Arc::new(Shared { leases, node_name, once, state, wake, news }), task: None }
    }

    /// Runs before every pass. `in_use` is [`crate::sources::Source::uses_slots`].
    pub fn sync(&mut self, snapshot: &Snapshot, in_use: Option<bool>) -> Standings {
        let (mut state, now) = (self.shared.state(), runtime::now());
        if let (Some(in_use), None) = (in_use, &self.task) {
            // The agent that ran before may have died with a request on its way.
            state.lists.extend([now].into_iter().chain(in_use.then(|| now + LATEST_EFFECT)));
            state.is_busy = true;
            self.task = Some(Task::spawn(self.shared.clone().run()));
        }
        let mut is_news = in_use == Some(true) && !std::mem::replace(&mut state.is_in_use, true);
        let lists = std::mem::replace(&mut state.node_lists, snapshot.node_lists);
        if lists != snapshot.node_lists && lists > 0 && state.is_in_use {
            state.holdings.distrust();
            state.waiting.distrust();
            state.lists.insert(now);
            is_news = true;
        }
        let node = snapshot.named::<Node>(&self.shared.node_name);
        let uid = node.map(|node| node.map(|node| node.meta.uid.clone()));
        if uid.is_some() && uid != state.node_uid {
            state.node_uid = uid;
            state.set_needs(Needs::new());
            is_news = true;
        }
        if is_news {
            self.shared.wake.notify_one();
        }
        state.told = state.standings();
        state.told.clone()
    }

    /// Whether [`Self::follow`] would give back a slot on which a write of the Node may have rested.
    pub fn has_spare(&self, plan: &Plan) -> bool {
        self.shared.state().holdings.has_spare(plan.needs(), |it| plan.spares(it))
    }

    /// `plan` must have no edits, and no earlier patch may still be able to reach the Node.
    pub fn follow(&self, plan: &Plan) {
        let mut state = self.shared.state();
        let spares = |it: &Semaphore| plan.spares(it);
        if state.needs != *plan.needs() || state.holdings.has_spare(plan.needs(), spares) {
            state.holdings.give_back(plan.needs(), spares);
            state.set_needs(plan.needs().clone());
            state.is_busy = true;
            self.shared.wake.notify_one();
        }
    }

    /// Whether a request is due, or has had a result that no pass has seen.
    pub fn is_busy(&self) -> bool {
        let state = self.shared.state();
        state.is_busy || state.told != state.standings()
    }

    /// Why requests fail, while they do.
    pub fn problem(&self) -> Option<Reason> {
        self.shared.state().problem
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(self: Arc<Self>) {
        let (mut backoff, mut _watcher) = (Backoff::default(), None);
        loop {
            let Next { watch, job, until } = self.change(|state| state.next(runtime::now()));
            match watch {
                Watch::Keep => {}
                Watch::Stop => _watcher = None,
                Watch::Start(labels) => _watcher = Some(Task::spawn(self.clone().watch(labels))),
            }
            match (job, until) {
                (Some(job), _) => match self.work(job).await {
                    Ok(()) => {
                        backoff = Backoff::default();
                        self.recover();
                    }
                    Err(failure) => {
                        self.fail(&failure);
                        sleep(backoff.after(&failure)).await;
                    }
                },
                (None, Some(until)) => drop(timeout_at(until.into(), self.wake.notified()).await),
                (None, None) => self.wake.notified().await,
            }
        }
    }

    /// Makes a pass if the agent has a use for one. The slots of others make none.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let (was_busy, problem) = (state.is_busy, state.problem);
        let result = change(&mut state);
        if (state.is_in_use || self.once) && state.told != state.standings()
            || state.problem != problem
            || self.once && was_busy && !state.is_busy
        {
            self.news.send_replace(());
        }
        result
    }

    async fn work(&self, job: Job) -> Result<(), Failure> {
        match job {
            Job::List => self.list_own().await,
            Job::Take { semaphore, name, node_uid } => self.take(&semaphore, name, node_uid).await,
            Job::Count(semaphore) => self.count(&semaphore).await,
            Job::GiveBack(slot) => {
                self.leases.delete(&slot).await?;
                self.state().holdings.remove(&slot);
                if let Some(semaphore) = &slot.semaphore {
                    let message = format!("Gave back slot {} of {semaphore}.", slot.name);
                    log::chore(&semaphore.owner, "give-back", &message);
                }
                Ok(())
            }
        }
    }

    async fn list_own(&self) -> Result<(), Failure> {
        let (asked, name) = (runtime::now(), &self.node_name);
        let labels = format!("{HOLDER_LABEL}={}", slots::holder_label(name));
        let (mut own, _) = self.leases.list(labels).await?;
        own.retain(|slot| slot.holder.as_ref().is_some_and(|holder| holder.name == *name));
        let state = &mut *self.state();
        state.lists.retain(|due| asked < *due);
        state.holdings.replace(own);
        state.has_listed = true;
        state.is_in_use |= !state.holdings.is_empty();
        Ok(())
    }

    async fn take(&self, semaphore: &Semaphore, name: String, uid: String) -> Result<(), Failure> {
        let node = Holder { name: self.node_name.clone(), uid };
        let made = self.leases.create(semaphore, &name, &node).await;
        let (state, now) = (&mut *self.state(), runtime::now());
        state.waiting.tried(semaphore);
        match made {
            Ok(slot) => {
                log::chore(&semaphore.owner, "take", &format!("Took slot {name} of {semaphore}."));
                state.holdings.add_made(slot);
            }
            Err(failure) if failure.code() == Some(409) => {
                state.waiting.lost_race(semaphore, name, now)
            }
            Err(failure) => {
                if !matches!(failure.code(), Some(400..500)) {
                    state.lists.extend([now, now + LATEST_EFFECT]);
                }
                return Err(failure);
            }
        }
        Ok(())
    }

    async fn count(&self, semaphore: &Semaphore) -> Result<(), Failure> {
        let node_lists = self.state().node_lists;
        let labels = format!("{SEMAPHORE_LABEL}={}", slots::label(semaphore));
        let (all, _) = self.leases.list(labels).await?;
        let state = &mut *self.state();
        // A count from before a break may be of another history.
        let need = state.needs.get(semaphore).filter(|_| node_lists == state.node_lists);
        if let Some(Need::Join { size, used }) = need {
            state.holdings.count(semaphore, &all, *size, used.as_deref());
        }
        Ok(())
    }

    /// Keeps [`State::waiting`] current.
    async fn watch(self: Arc<Self>, labels: String) {
        let mut backoff = Backoff::default();
        loop {
            let started = runtime::now();
            let Err(failure) = self.list_and_watch(&labels).await;
            self.state().waiting.lose();
            if runtime::now() - started > LATEST_EFFECT {
                backoff = Backoff::default();
            }
            // A version that has expired is no fault.
            if failure.code() != Some(410) {
                self.fail(&failure);
            }
            sleep(backoff.after(&failure)).await;
        }
    }

    async fn list_and_watch(&self, labels: &str) -> Result<Infallible, Failure> {
        let (listed, version) = self.leases.list(labels.into()).await?;
        let selection = self.leases.select(labels.into());
        let mut watch = selection.watch(version).await?;
        self.state().waiting.begin(listed);
        self.recover();
        loop {
            self.wake.notify_one();
            match watch.next().await? {
                Event::Put(_, json) => self.state().waiting.put(serde_json::from_str(json.get())?),
                Event::Gone(meta) => self.state().waiting.remove(&meta.name),
            }
        }
    }

    fn recover(&self) {
        self.change(|state| (state.refusal, state.problem) = (None, None));
    }

    fn fail(&self, failure: &Failure) {
        let ((reason, cure), place) = (failure.diagnosis(), self.leases.namespace());
        let message =
            format!("Cannot keep this node's slots in namespace {place}: {failure}. {cure}");
        self.change(|state| {
            // The namespace is missing if a creation is not found.
            let is_refused = failure.is_refusal() || failure.code() == Some(404);
            state.refusal = is_refused.then(|| failure.to_string().into());
            state.is_busy &= !is_refused;
            if state.needs.is_empty() && state.holdings.is_empty() {
                log::detail(&message);
            } else if state.problem.replace(reason) != Some(reason) {
                log::problem(&Problem::new(None, reason, None, message));
            }
        });
    }
}
