//! Changes that wait: for a node's turn in a rollout, or for a condition to last.
//!
//! The ledger says where an owner stands and the clocks say since when it has wanted otherwise.
//! Clocks start again with the agent, and an owner's keys are held while it waits, so a restart
//! can delay a change but never cause one.

use std::{collections::BTreeMap, time::Instant};

use super::{Situation, ledger::Entry};
use crate::model::{Owner, OwnerId, Pace, Revision, Timer, Verdict, Wait};

/// What an owner wants now, as far as timers care.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// None once it is deleted.
    revision: Option<Revision>,
    /// None unless it makes a claim.
    idle: Option<bool>,
    /// A start-up taint waits for the claim to be confirmed, and `setAfter` counts from then.
    provisional: bool,
}

impl Phase {
    pub fn of(owner: &Owner) -> Self {
        Self {
            revision: owner.revision.clone().filter(|_| owner.verdict != Verdict::Deleted),
            idle: owner.claim().map(|claim| claim.idle),
            provisional: owner
                .claim()
                .is_some_and(|it| it.provisional && owner.recurring.is_some()),
        }
    }
}

/// When an owner was last edited, and when its condition last changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Clock {
    phase: Phase,
    revised: Instant,
    switched: Instant,
    /// Whether this version of the owner has ever wanted its keys here.
    pub has_been_active: bool,
}

pub type Clocks = BTreeMap<OwnerId, Clock>;

impl Clock {
    pub fn advance(last: Option<&Self>, phase: Phase, now: Instant) -> Self {
        let last = last.filter(|last| last.phase.revision == phase.revision);
        Self {
            revised: last.map_or(now, |last| last.revised),
            switched: last.filter(|last| last.phase == phase).map_or(now, |last| last.switched),
            has_been_active: phase.idle == Some(false) || last.is_some_and(|it| it.has_been_active),
            phase,
        }
    }

    /// A condition that no one has looked at for a while is not known to have lasted.
    pub fn interrupt(&mut self) {
        self.phase.idle = None;
    }

    /// The timer that ends last, of those between the owner's `entry` and its phase.
    pub fn wait(
        &self,
        pace: Pace,
        entry: Option<&Entry>,
        situation: &Situation<'_>,
    ) -> Option<Wait> {
        let followed = entry.filter(|entry| entry.uid.is_some());
        let is_news = match (&self.phase.revision, followed) {
            (Some(revision), Some(entry)) => !entry.is_of(revision),
            _ => true,
        };
        // An owner that was never followed can have keys that passed to it from another.
        let is_active = followed.map_or(entry.is_some_and(Entry::has_keys), |entry| !entry.idle);
        let has_rebooted = entry.is_some_and(|it| it.earlier_boot(situation.boot_id).is_some());
        let turn = is_news.then_some((Timer::Turn, pace.turn, self.revised));
        let switch = match self.phase.idle {
            Some(false) if !is_active || is_news || has_rebooted => {
                Some((Timer::SetAfter, pace.set_after, self.switched))
            }
            // A condition that flaps must not write the wait for a limit on and off either.
            Some(true) if is_active || entry.is_some_and(|entry| entry.limited) => {
                Some((Timer::ClearAfter, pace.clear_after, self.switched))
            }
            _ => None,
        };
        let waits =
            turn.into_iter().chain(switch).chain([(Timer::Grace, pace.grace, self.switched)]);
        waits
            .map(|(timer, length, since)| Wait { timer, length, until: since + length })
            .filter(|wait| situation.now < wait.until)
            .max_by_key(|wait| wait.until)
    }
}
