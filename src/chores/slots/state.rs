//! All that the keeper knows, and the request that follows from it. No I/O.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    holdings::{Holdings, Step},
    waiting::{Chance, Waiting, Watch},
};
use crate::{
    model::{Need, Reason, Semaphore, Standing},
    plan::Needs,
    snapshot::slots::{self, Slot, Standings},
};

/// The API server gives a request up after a minute. A slot whose creation had no answer has been
/// made by this time, or never will be.
pub const LATEST_EFFECT: Duration = Duration::from_secs(70);

#[derive(Default)]
pub struct State {
    /// None until the Node is known, and Some(None) while it is absent.
    pub node_uid: Option<Option<String>>,
    /// How often the Node had been listed at the last pass. A new list means that a watch broke.
    pub node_lists: u64,
    /// Whether any owner has had slots in this run, or the node has.
    pub is_in_use: bool,
    pub needs: Needs,
    pub holdings: Holdings,
    pub has_listed: bool,
    /// When to list the node's own slots. A list that is due comes before any other request.
    pub lists: BTreeSet<Instant>,
    pub waiting: Waiting,
    /// Those that were full at some time since the node began to wait. A slot that is free for a
    /// moment is no news, or each would be a write of every Node that waits.
    full: BTreeSet<Semaphore>,
    /// The server's words, if it has refused the last request.
    pub refusal: Option<Arc<str>>,
    /// Why requests fail, while that matters.
    pub problem: Option<Reason>,
    /// Whether a request is due, or on its way.
    pub is_busy: bool,
    /// What the agent has last heard.
    pub told: Standings,
}

pub enum Job {
    List,
    Take { semaphore: Semaphore, name: String, node_uid: String },
    Count(Semaphore),
    GiveBack(Slot),
}

pub struct Next {
    pub watch: Watch,
    pub job: Option<Job>,
    /// When to look again if there is no job.
    pub until: Option<Instant>,
}

impl State {
    pub fn set_needs(&mut self, needs: Needs) {
        self.full.retain(|semaphore| matches!(needs.get(semaphore), Some(Need::Join { .. })));
        self.needs = needs;
        self.tidy();
    }

    fn tidy(&mut self) {
        if let Some(uid) = &self.node_uid {
            self.holdings.follow(&self.needs, uid.as_deref());
        }
    }

    pub fn next(&mut self, now: Instant) -> Next {
        self.tidy();
        // The permission is optional, so a refused list is not retried while no owner has slots.
        let list = self.lists.first().copied().filter(|_| self.is_in_use || self.refusal.is_none());
        if !self.has_listed || list.is_some_and(|due| due <= now) {
            self.is_busy = list.is_some() && self.refusal.is_none();
            return Next { watch: Watch::Keep, job: list.map(|_| Job::List), until: None };
        }
        let steps = self.holdings.steps(&self.needs);
        let is_waiting = |step: &Step| matches!(step, Step::Contend { size: 1.. });
        // A node that backs out of a slot needs its watch again.
        let goes_on = |it: &Semaphore, step: &Step| *step == Step::Count && self.waiting.covers(it);
        let awaited = steps.iter().filter(|(it, step)| is_waiting(step) || goes_on(it, step));
        let awaited = Vec::from_iter(awaited.map(|(semaphore, _)| *semaphore));
        let watch = self.waiting.watch(&awaited, now);

        let mut jobs = Vec::from_iter(self.holdings.leaving().cloned().map(Job::GiveBack));
        let (mut times, mut is_undecided) = (vec![list, self.waiting.deadline()], false);
        for (semaphore, step) in steps {
            let chance = match step {
                Step::Count => {
                    jobs.push(Job::Count(semaphore.clone()));
                    continue;
                }
                Step::Add => Chance::Now(format!(
                    "{}x{:08x}",
                    slots::name_prefix(semaphore),
                    fastrand::u32(..)
                )),
                Step::Contend { size: 0 } => Chance::Full,
                Step::Contend { size } => self.waiting.chance(semaphore, size, now),
            };
            is_undecided |= chance != Chance::Full;
            match (chance, self.node_uid.clone().flatten()) {
                (Chance::Now(name), Some(node_uid)) => {
                    jobs.push(Job::Take { semaphore: semaphore.clone(), name, node_uid });
                }
                (Chance::At(turn), _) => times.push(Some(turn)),
                (Chance::Full, _) => drop(self.full.insert(semaphore.clone())),
                (Chance::Unknown | Chance::Now(_), _) => {}
            }
        }
        self.is_busy = (is_undecided || !jobs.is_empty()) && self.refusal.is_none();
        if jobs.is_empty() && !is_undecided && awaited.is_empty() {
            (self.refusal, self.problem) = (None, None);
        }
        // The job is chosen at random, so that one which keeps failing does not hold up the rest.
        Next { watch, job: fastrand::choice(jobs), until: times.into_iter().flatten().min() }
    }

    pub fn standings(&self) -> Standings {
        let mut each = self.holdings.standings();
        for (semaphore, need) in &self.needs {
            let denial = match &self.refusal {
                _ if !matches!(need, Need::Join { .. }) => continue,
                Some(words) => Standing::Refused(words.clone()),
                None if self.full.contains(semaphore) => Standing::Full,
                None => continue,
            };
            each.entry(semaphore.clone()).or_insert(denial);
        }
        Standings {
            each,
            otherwise: if self.has_listed { Standing::Outside } else { Standing::Unknown },
        }
    }
}
