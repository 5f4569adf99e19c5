//! The changes that the API server turned down, and when each is tried again.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::model::Key;

const FIRST_BACK_OFF: Duration = Duration::from_secs(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub struct Refusals(BTreeMap<Key, Refusal>);

#[derive(Clone, Debug)]
struct Refusal {
    value: Option<String>,
    message: String,
    back_off: Duration,
    until: Instant,
}

impl Refusals {
    /// The server's words, while giving `key` this `value` is not to be tried. Another value
    /// is tried at once.
    pub fn of(&self, key: &Key, value: Option<&str>, now: Instant) -> Option<&str> {
        let refusal = self.0.get(key)?;
        (now < refusal.until && refusal.value.as_deref() == value).then_some(&refusal.message)
    }

    /// `from` is when the back-off starts. The caller puts it off by a random time, so that a
    /// fleet does not retry in step.
    pub fn add(&mut self, key: Key, value: Option<String>, message: String, from: Instant) {
        let again = self.0.get(&key).filter(|last| last.value == value);
        let back_off = again.map_or(FIRST_BACK_OFF, |last| LONGEST_BACK_OFF.min(last.back_off * 2));
        self.0.insert(key, Refusal { value, message, back_off, until: from + back_off });
    }

    /// For a key that was refused only together with others. Its back-off does not grow, so it is
    /// tried again while the known offenders still wait, and the search gets further.
    pub fn suspect(&mut self, key: Key, value: Option<String>, message: String, from: Instant) {
        let (back_off, until) = (FIRST_BACK_OFF, from);
        self.0.insert(key, Refusal { value, message, back_off, until });
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, refusal| now < refusal.until);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.values().map(|refusal| refusal.until).min()
    }
}
