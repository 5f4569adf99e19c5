//! What a node that waits knows of the others' slots, and when it tries for a free one. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{
    cluster::between,
    model::Semaphore,
    snapshot::slots::{self, SEMAPHORE_LABEL, Slot, count_holders},
};

/// The longest that a node lets pass before it tries for a slot that is free.
const LONGEST_DELAY: Duration = Duration::from_millis(1600);
/// In this time, the share of the nodes that have tried grows by a factor of e.
const RAMP: Duration = Duration::from_millis(200);
/// How long the watch may take to show a slot that someone else was first to make. It doubles each
/// time that the watch does not, as with a Lease that has the name and lacks the label.
const ECHO: (Duration, Duration) = (Duration::from_secs(10), Duration::from_mins(10));
/// With more semaphores than this, the watch is of all.
const MOST_NAMED: usize = 20;

#[derive(Default)]
pub struct Waiting {
    /// By semaphore's label and by name. None until a list has come, and after its watch has broken.
    seen: Option<BTreeMap<String, BTreeMap<String, Slot>>>,
    /// The labels of the semaphores that are watched.
    watched: BTreeSet<String>,
    /// When the node tries, for each semaphore with a free slot.
    turns: BTreeMap<Semaphore, Instant>,
    /// The names that were taken although the watch showed them free, and until when it may lag.
    unseen: BTreeMap<String, Instant>,
    missed_echoes: u32,
}

#[derive(Debug, PartialEq)]
pub enum Chance {
    Unknown,
    Full,
    At(Instant),
    /// Under this name.
    Now(String),
}

/// What is to become of the watch.
#[derive(Debug, PartialEq)]
pub enum Watch {
    Keep,
    Stop,
    /// With this label selector.
    Start(String),
}

impl Waiting {
    pub fn watch(&mut self, awaited: &[&Semaphore], now: Instant) -> Watch {
        let labels = BTreeSet::from_iter(awaited.iter().map(|it| slots::label(it)));
        self.turns.retain(|semaphore, _| awaited.contains(&semaphore));
        if labels.is_empty() {
            *self = Self::default();
            return Watch::Stop;
        }
        let is_behind = self.deadline().is_some_and(|due| due <= now);
        if !is_behind && (self.watched.len() > MOST_NAMED || labels.is_subset(&self.watched)) {
            return Watch::Keep;
        }
        self.missed_echoes += u32::from(is_behind);
        self.lose();
        self.watched = labels;
        Watch::Start(match self.watched.len() {
            ..=MOST_NAMED => {
                format!("{SEMAPHORE_LABEL} in ({})", Vec::from_iter(self.watched.clone()).join(","))
            }
            _ => SEMAPHORE_LABEL.into(),
        })
    }

    pub fn covers(&self, semaphore: &Semaphore) -> bool {
        self.watched.contains(&slots::label(semaphore))
    }

    /// When the watch is overdue with a slot that is known to exist.
    pub fn deadline(&self) -> Option<Instant> {
        self.unseen.values().min().copied()
    }

    /// Makes the next [`Self::watch`] start over.
    pub fn distrust(&mut self) {
        self.lose();
        self.watched.clear();
    }

    pub fn lose(&mut self) {
        self.seen = None;
        self.unseen.clear();
    }

    pub fn begin(&mut self, listed: Vec<Slot>) {
        self.seen = Some(BTreeMap::new());
        listed.into_iter().for_each(|slot| self.put(slot));
    }

    pub fn put(&mut self, slot: Slot) {
        self.remove(&slot.name);
        if let Some(seen) = &mut self.seen {
            seen.entry(slot.label.clone()).or_default().insert(slot.name.clone(), slot);
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.unseen.remove(name);
        if let Some(seen) = &mut self.seen {
            seen.retain(|_, slots| {
                slots.remove(name);
                !slots.is_empty()
            });
        }
    }

    /// Notes that the node has tried, so that another try has a delay of its own.
    pub fn tried(&mut self, semaphore: &Semaphore) {
        self.turns.remove(semaphore);
    }

    /// Counts `name` as taken, until the watch says who has it.
    pub fn lost_race(&mut self, semaphore: &Semaphore, name: String, now: Instant) {
        let label = slots::label(semaphore);
        if self
            .seen
            .as_ref()
            .is_some_and(|seen| !seen.get(&label).is_some_and(|it| it.contains_key(&name)))
        {
            self.put(Slot { name: name.clone(), label, ..Slot::default() });
            let patience = ECHO.1.min(ECHO.0 * (1 << self.missed_echoes.min(8)));
            self.unseen.insert(name, now + between(patience, patience * 2));
        }
    }

    pub fn chance(&mut self, semaphore: &Semaphore, size: u32, now: Instant) -> Chance {
        let Some(seen) = &self.seen else { return Chance::Unknown };
        let taken = seen.get(&slots::label(semaphore));
        let free = (size as usize)
            .saturating_sub(count_holders(taken.into_iter().flat_map(BTreeMap::values)));
        if free == 0 {
            self.turns.remove(semaphore);
            return Chance::Full;
        }
        let turn = *self.turns.entry(semaphore.clone()).or_insert_with(|| now + delay());
        if now < turn {
            return Chance::At(turn);
        }
        // All who see the same free slots choose among the same names, so the server decides.
        let prefix = slots::name_prefix(semaphore);
        let names = (0..).map(|n| format!("{prefix}{n}"));
        let mut unused = names.filter(|name| !taken.is_some_and(|taken| taken.contains_key(name)));
        unused.nth(fastrand::usize(..free)).map_or(Chance::Full, Chance::Now)
    }
}

/// No node knows how many others wait. Most draw nearly the longest delay and very few a short one,
/// so among 20 or 5,000 the first is well ahead of the rest, who see its slot and make no request.
fn delay() -> Duration {
    LONGEST_DELAY.saturating_sub(RAMP.mul_f64(-(1.0 - fastrand::f64()).ln()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Bound, OwnerId};

    #[test]
    fn whatever_the_crowd_few_try_before_they_can_see_the_first() {
        fastrand::seed(1);
        for crowd in [20, 1000, 5000] {
            let tries = |_| {
                let delays = Vec::from_iter((0..crowd).map(|_| delay()));
                let seen = *delays.iter().min().unwrap() + Duration::from_millis(100);
                delays.iter().filter(|delay| **delay < seen).count()
            };
            assert!((0..50).map(tries).sum::<usize>() < 50 * 4, "{crowd}");
        }
    }

    #[test]
    fn a_name_that_is_taken_unseen_counts_and_is_looked_for_ever_more_seldom() {
        let semaphore = Semaphore { owner: OwnerId::nobody(), bound: Bound::Limit, group: None };
        let (mut waiting, mut now, mut pauses) = (Waiting::default(), Instant::now(), Vec::new());
        for _ in 0..8 {
            assert!(matches!(waiting.watch(&[&semaphore], now), Watch::Start(_)));
            waiting.begin(Vec::new());
            waiting.chance(&semaphore, 1, now);
            now += LONGEST_DELAY;
            let Chance::Now(name) = waiting.chance(&semaphore, 1, now) else { panic!() };
            waiting.lost_race(&semaphore, name, now);
            assert_eq!(waiting.chance(&semaphore, 1, now), Chance::Full);
            assert_eq!(waiting.watch(&[&semaphore], now), Watch::Keep);
            pauses.push(waiting.deadline().unwrap() - now);
            now = waiting.deadline().unwrap();
        }
        assert!(pauses[0] <= ECHO.0 * 2 && pauses[7] >= ECHO.1, "{pauses:?}");
    }
}
