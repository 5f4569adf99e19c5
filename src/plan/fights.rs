//! Counts how often we undo another writer, and stands back when it is a fight.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::model::Key;

const UNDOS: usize = 5;
/// Undos are counted over this time, and a fight is forgotten this long after its back-off.
const WINDOW: Duration = Duration::from_secs(60);
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub struct Fights(BTreeMap<Key, Fight>);

#[derive(Clone, Debug, Default)]
struct Fight {
    undos: Vec<Instant>,
    back_off: Option<BackOff>,
    rival: Option<String>,
}

#[derive(Clone, Copy, Debug)]
struct BackOff {
    length: Duration,
    until: Instant,
}

/// The keys that are fought over, each with the other field manager if the server names one.
pub type Rivals = BTreeMap<Key, Option<String>>;

/// Where the fights stand in one pass.
pub struct ActiveFights {
    /// Keys that stay as the other writer has them, until their back-off ends.
    pub ceded: BTreeSet<Key>,
    pub rivals: Rivals,
}

impl Fights {
    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, fight| {
            fight.undos.retain(|&undo| now < undo + WINDOW);
            fight.back_off.map_or(!fight.undos.is_empty(), |back_off| now < back_off.until + WINDOW)
        });
    }

    pub fn count_undo(&mut self, key: &Key, rival: Option<&str>, now: Instant) {
        let fight = self.0.entry(key.clone()).or_default();
        fight.undos.push(now);
        fight.rival = rival.map(str::to_owned).or(fight.rival.take());
        let length = match fight.back_off {
            Some(last) => LONGEST_BACK_OFF.min(last.length * 2),
            None if fight.undos.len() >= UNDOS => FIRST_BACK_OFF,
            None => return,
        };
        fight.back_off = Some(BackOff { length, until: now + length });
    }

    /// The keys on which another writer is not to be undone now.
    pub fn backing_off(&self, now: Instant) -> impl Iterator<Item = &Key> {
        let waits =
            move |fight: &Fight| fight.back_off.is_some_and(|back_off| now < back_off.until);
        self.0.iter().filter(move |(_, fight)| waits(fight)).map(|(key, _)| key)
    }

    pub fn rivals(&self) -> Rivals {
        let fights = self.0.iter().filter(|(_, fight)| fight.back_off.is_some());
        fights.map(|(key, fight)| (key.clone(), fight.rival.clone())).collect()
    }

    /// When the next back-off ends or the next fight is forgotten.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let ends = self.0.values().filter_map(|fight| Some(fight.back_off?.until));
        ends.map(|until| if now < until { until } else { until + WINDOW }).min()
    }
}
