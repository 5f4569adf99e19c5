//! Counts how often a key is written for one cause, and backs off when that is too often.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::model::Key;

const WRITES: usize = 5;
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// Writes that undo another writer's.
pub type Fights = Throttle<60>;

/// Writes are counted over `SECONDS`, and a key is forgotten that long after its back-off.
#[derive(Clone, Debug, Default)]
pub struct Throttle<const SECONDS: u64>(BTreeMap<Key, Count>);

#[derive(Clone, Debug, Default)]
struct Count {
    writes: Vec<Instant>,
    back_off: Option<BackOff>,
    rival: Option<String>,
}

#[derive(Clone, Copy, Debug)]
struct BackOff {
    length: Duration,
    until: Instant,
}

/// The keys that are slowed down, each with the other field manager if the server names one.
pub type Rivals = BTreeMap<Key, Option<String>>;

impl<const SECONDS: u64> Throttle<SECONDS> {
    const WINDOW: Duration = Duration::from_secs(SECONDS);

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, count| {
            count.writes.retain(|&write| now < write + Self::WINDOW);
            let is_recent = |back_off: BackOff| now < back_off.until + Self::WINDOW;
            count.back_off.map_or(!count.writes.is_empty(), is_recent)
        });
    }

    pub fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub fn count(&mut self, key: &Key, rival: Option<&str>, now: Instant) {
        let count = self.0.entry(key.clone()).or_default();
        count.writes.push(now);
        count.rival = rival.map(str::to_owned).or(count.rival.take());
        let length = match count.back_off {
            Some(last) => LONGEST_BACK_OFF.min(last.length * 2),
            None if count.writes.len() >= WRITES => FIRST_BACK_OFF,
            None => return,
        };
        count.back_off = Some(BackOff { length, until: now + length });
    }

    /// Whether `key` is not to be written now for this cause.
    pub fn backs_off(&self, key: &Key, now: Instant) -> bool {
        self.0.get(key).and_then(|count| count.back_off).is_some_and(|it| now < it.until)
    }

    /// The keys that have had a back-off, and are not yet forgotten.
    pub fn slowed(&self, now: Instant) -> Rivals {
        let slowed = self
            .0
            .iter()
            .filter(|(_, count)| count.back_off.is_some_and(|it| now < it.until + Self::WINDOW));
        slowed.map(|(key, count)| (key.clone(), count.rival.clone())).collect()
    }

    /// When the next back-off ends or the next slowed key is forgotten.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let ends = self.0.values().filter_map(|count| Some(count.back_off?.until));
        ends.map(|until| if now < until { until } else { until + Self::WINDOW }).min()
    }
}
