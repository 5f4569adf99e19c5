//! Owners that have just been deleted. `kubectl replace --force` and some GitOps tools delete an
//! object and make it again, and no start-up taint may go in that gap.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    gates::Gated,
    ledger::{Entry, Ledger},
};
use crate::model::{OwnerId, Timer, Verdict, Wait};

const GAP: Duration = Duration::from_secs(10);

/// The wait for an owner that was `deleted` at that time, unless it is over.
pub fn gap_after(deleted: Instant, now: Instant) -> Option<Wait> {
    let until = deleted + GAP;
    (now < until).then_some(Wait { timer: Timer::Replacement, length: GAP, until })
}

/// Each with the last entry that the ledger had for it, and when it was found to be deleted.
#[derive(Clone, Debug, Default)]
pub struct Deletions(BTreeMap<OwnerId, (Arc<Entry>, Instant)>);

impl Deletions {
    pub fn update(&mut self, gated: &Gated, ledger: &Ledger, now: Instant) {
        // While the ledger has the owner, forgetting the deletion would make it a new one.
        self.0.retain(|id, (_, time)| now < *time + GAP || ledger.owners.contains_key(id));
        for owner in gated.all().filter(|owner| gated.has_listed(&owner.id)) {
            if *owner.verdict.ungated() != Verdict::Deleted {
                self.0.remove(&owner.id);
            } else if let Some(entry) = ledger.owners.get(&owner.id) {
                self.0.entry(owner.id.clone()).or_insert_with(|| (entry.clone().into(), now));
            }
        }
    }

    /// Those that may still be made again.
    pub fn recent(&self, now: Instant) -> impl Iterator<Item = (&OwnerId, &Entry, Wait)> {
        self.0
            .iter()
            .filter_map(move |(id, (entry, time))| Some((id, &**entry, gap_after(*time, now)?)))
    }
}
