//! A node that has followed a rollout keeps its slot until it has been healthy for `soak`. So a bad
//! change stops once it has taken every slot.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{gates::Gated, ledger::Ledger, messages};
use crate::model::{
    Bound, Health, HoldReason, Limit, Need, Owner, OwnerId, Problem, Queue, Reason, Revision,
    Timer, Verdict, Wait,
};

/// How long a holder may be unhealthy before that is a problem.
pub const HOLDER_PATIENCE: Duration = Duration::from_mins(5);

/// For each rollout that this node has followed and holds a slot of, its health and since when.
#[derive(Clone, Debug, Default)]
pub struct Soaks(BTreeMap<OwnerId, Spell>);

#[derive(Clone, Debug)]
struct Spell {
    revision: Option<Revision>,
    is_healthy: bool,
    since: Instant,
}

/// A holder's problem, and the term of `healthy` that the ledger records with it.
pub struct Ailment {
    pub problem: Problem,
    pub term: Option<String>,
}

impl Soaks {
    /// `ledger` is the one on the Node, so no time counts before the change is written.
    pub fn update(&mut self, gated: &Gated, ledger: &Ledger, now: Instant) -> Vec<Ailment> {
        let (mut earlier, mut ailments) = (std::mem::take(&mut self.0), Vec::new());
        for owner in gated.owners.values() {
            let Some(health) = owner.rollout().and_then(|it| it.health.as_ref()) else { continue };
            let (id, is_healthy) = (&owner.id, *health == Health::Good);
            let noted = ledger.note_of(id, Reason::ROLLOUT_UNHEALTHY);
            let is_a_problem = if has_followed(owner, ledger) {
                let is_same =
                    |it: &Spell| it.revision == owner.revision && it.is_healthy == is_healthy;
                let since = earlier.remove(id).filter(is_same).map_or(now, |it| it.since);
                self.0.insert(
                    id.clone(),
                    Spell { revision: owner.revision.clone(), is_healthy, since },
                );
                // A restart must not take the problem off the Node for another five minutes.
                noted.is_some() || since + HOLDER_PATIENCE <= now
            } else {
                noted.is_some() && owner.hold().is_some()
            };
            let (term, words) = match health {
                Health::Bad { term, words } if is_a_problem => (Some(term), words),
                Health::Unknown(lack) if is_a_problem => {
                    (None, noted.and_then(|note| note.term.as_ref()).unwrap_or(lack))
                }
                _ => continue,
            };
            ailments.push(Ailment { problem: messages::unhealthy(id, words), term: term.cloned() });
        }
        ailments
    }

    /// Health that no one has looked at for a while is not known to have lasted.
    pub fn interrupt(&mut self) {
        self.0.clear();
    }

    /// Adds the slots that the node keeps, and the soaks that run. Returns when a holder's ill
    /// health next becomes a problem.
    pub fn keep_slots(&self, gated: &mut Gated, ledger: &Ledger, now: Instant) -> Option<Instant> {
        let (mut needs, mut waits, mut deadlines) = (Vec::new(), Vec::new(), Vec::new());
        for owner in gated.owners.values() {
            let Some((rollout, quota)) = owner.rollout().zip(owner.at_once()) else { continue };
            let stays = match self.0.get(&owner.id) {
                _ if !quota.is_held() => false,
                Some(Spell { is_healthy: true, since, .. }) => {
                    let (length, until) = (rollout.soak, *since + rollout.soak);
                    let wait = (now < until).then_some(Wait { timer: Timer::Soak, length, until });
                    waits.extend(wait.map(|wait| (owner.id.clone(), HoldReason::Timer(wait))));
                    wait.is_some()
                }
                Some(Spell { since, .. }) => {
                    deadlines.extend(Some(*since + HOLDER_PATIENCE).filter(|at| now < *at));
                    true
                }
                None => !matches!(
                    owner.verdict.hold_reason(),
                    Some(
                        HoldReason::Queued(Queue::Slot(Bound::Limit))
                            | HoldReason::LeftOut(Limit::Room)
                    )
                ),
            };
            let used = ledger.owners.get(&owner.id).and_then(|entry| entry.slot.clone());
            needs.extend(stays.then(|| (quota.semaphore.clone(), Need::Stay { used })));
        }
        for (semaphore, need) in needs {
            gated.needs.entry(semaphore).or_insert(need);
        }
        gated.other_waits.extend(waits);
        deadlines.into_iter().min()
    }
}

/// Whether the Node has this version of the owner, or has nothing of one that does not select it.
fn has_followed(owner: &Owner, ledger: &Ledger) -> bool {
    match ledger.owners.get(&owner.id).filter(|entry| entry.has_followed()) {
        Some(entry) => owner.revision.as_ref().is_some_and(|revision| entry.is_of(revision)),
        None => owner.verdict == Verdict::Unselected,
    }
}
