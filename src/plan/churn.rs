//! Slows down the writes of computed values that keep changing.
//!
//! This is the one place that knows how a condition differs from other keys. Its status has the
//! policy's timers and is never slowed down. Its message may lag, and that harms nothing.

use std::time::Instant;

use super::throttle::Throttle;
use crate::model::{Key, Kind, condition::Report};

/// What a write changes of a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    Value,
    /// A condition's reason or message, while its status stays.
    Message,
}

impl Aspect {
    /// None for a change that is never slowed down.
    pub fn changed(key: &Key, from: Option<&str>, to: Option<&str>) -> Option<Self> {
        let status = |value| Report::parse(value).status;
        match key.kind() {
            Kind::Condition => (from.map(status) == to.map(status)).then_some(Self::Message),
            _ => Some(Self::Value),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Churn {
    /// The window is long enough to catch a value that changes with each fetch of a metric.
    values: Throttle<120>,
    /// This one catches a message that changes with each run of a slow script.
    messages: Throttle<1800>,
}

impl Churn {
    pub fn count(&mut self, key: &Key, aspect: Aspect, now: Instant) {
        match aspect {
            Aspect::Value => self.values.count(key, None, now),
            Aspect::Message => self.messages.count(key, None, now),
        }
    }

    pub fn backs_off(&self, key: &Key, aspect: Aspect, now: Instant) -> bool {
        match aspect {
            Aspect::Value => self.values.backs_off(key, now),
            Aspect::Message => self.messages.backs_off(key, now),
        }
    }

    /// The keys whose values are slowed down. Each is a problem of its owner.
    pub fn unstable(&self, now: Instant) -> Vec<Key> {
        self.values.slowed(now).into_keys().collect()
    }

    pub fn forget(&mut self, key: &Key) {
        self.values.forget(key);
        self.messages.forget(key);
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.values.forget_old(now);
        self.messages.forget_old(now);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.values.deadline(now).into_iter().chain(self.messages.deadline(now)).min()
    }
}
