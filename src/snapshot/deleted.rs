//! Owners that a watch has just shown to be deleted, as they last were. One that had yet to act on
//! the node has left no trace in the ledger, so only this says what it would do if made again.

use std::{collections::VecDeque, time::Instant};

use super::{Object, Stored};

/// Bounds the memory that a deletion of many owners leaves in use.
const MOST: usize = 64;

/// Each with the time of its deletion, oldest first.
#[derive(Default)]
pub struct Deleted(VecDeque<(Stored, Instant)>);

impl Deleted {
    pub fn add(&mut self, object: Stored, now: Instant) {
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back((object, now));
    }

    pub fn retain(&mut self, is_recent: impl Fn(Instant) -> bool) {
        self.0.retain(|(_, time)| is_recent(*time));
    }

    pub fn all<T: 'static>(&self) -> impl Iterator<Item = (Object<'_, T>, Instant)> {
        self.0.iter().filter_map(|(stored, time)| Some((stored.object()?, *time)))
    }
}
