//! What the ledger says of an owner's limit and rollout. A wait for a rollout's slot is not in it:
//! that would double the writes of every rollout, and the old generation tells as much.

use super::{desired_node::Builder, gates::Gated, ledger::Note, messages, soaks::Ailment};
use crate::model::{Bound, HoldReason, Owner, Queue, Quota, Reason, Standing};

impl Builder<'_> {
    pub fn report_queues(&mut self, ailments: &[Ailment]) {
        let gated = self.index.gated;
        for (id, queue) in gated.queues() {
            let quota = gated.get(id).and_then(awaited);
            if let Some(Quota { semaphore, standing: Standing::Refused(words), .. }) = quota {
                self.desired.problems.push(messages::slot_refused(semaphore, words));
            }
            // Until the slots have been looked at, as after a restart, the ledger's word stands.
            let entry = self.entry(id);
            entry.limited = queue == Queue::Slot(Bound::Limit)
                && (entry.limited || quota.is_some_and(|it| it.standing == Standing::Full));
        }
        self.desired.problems.extend(ailments.iter().map(|it| it.problem.clone()));
    }
}

/// The quota of which the owner waits for a slot.
fn awaited(owner: &Owner) -> Option<&Quota> {
    match owner.verdict.hold_reason()? {
        HoldReason::Queued(Queue::Slot(Bound::Limit)) => owner.limit(),
        HoldReason::Queued(Queue::Slot(Bound::Rollout)) => owner.at_once(),
        _ => None,
    }
}

/// Whether a note stays although this pass has not reported it. Those of a frozen owner do, except
/// for the problems that are still looked for while it waits.
pub fn is_frozen(note: &Note, gated: &Gated) -> bool {
    let owner = note.owner.as_ref().filter(|id| gated.is_frozen(id)).and_then(|id| gated.get(id));
    let Some(owner) = owner else { return false };
    let is_queued = matches!(owner.verdict.hold_reason(), Some(HoldReason::Queued(_)));
    if note.has(Reason::ROLLOUT_UNHEALTHY) {
        owner.rollout().is_none()
    } else if note.has(Reason::SLOT_REFUSED) {
        !is_queued || awaited(owner).is_some_and(|quota| quota.standing != Standing::Full)
    } else {
        // Only an owner that the agent can read gets as far as a queue.
        !(is_queued && (note.has(Reason::FIGHT) || note.has(Reason::INVALID_OWNER)))
    }
}

/// Gives each new note of an unhealthy holder its term. A later term is not worth a write.
pub fn add_terms(notes: &mut [Note], ailments: &[Ailment]) {
    for Ailment { problem, term } in ailments {
        let note = notes.iter_mut().find(|note| note.is(&problem.id) && note.term.is_none());
        note.into_iter().for_each(|note| note.term.clone_from(term));
    }
}
