//! How far one owner has come on one node. What the agent has written in the ledger counts before
//! the forecast, because only the agent has its configuration and its host.

use serde::Serialize;

use super::forecast::Forecast;
use crate::{
    model::{
        Bound, Health, HoldReason, Owner, OwnerId, Problem, Queue, Reason, Timer, Verdict,
        settings::Timeout,
    },
    plan::{Entry, Ledger, Note, Record},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Problem,
    Pending,
    Waiting,
    /// A limit keeps it waiting.
    Limited,
    /// Only the node's agent can tell whether the owner concerns it.
    Unknown,
    Current,
}

/// A state, and why it is not `Current`.
pub type Judgement = (State, String);

/// How an owner bears on a node, whatever the node's agent has done about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relevance {
    Unselected,
    Selected,
    /// It selects the node, and its `when`, if it has one, is true.
    Matched,
}

/// What a node's ledger says of an owner.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Recorded {
    /// The agent has acted on some generation of it.
    pub any_generation: bool,
    pub this_generation: bool,
    /// One of its start-up taints is still on.
    pub taint_waits: bool,
}

pub fn recorded(at: &Forecast, id: &OwnerId) -> Recorded {
    let Some(entry) = at.ledger.owners.get(id) else { return Recorded::default() };
    let revision = at.plan.owners.get(id).and_then(|owner| owner.revision.as_ref());
    Recorded {
        any_generation: entry.uid.is_some(),
        this_generation: revision.is_some_and(|revision| entry.is_of(revision)),
        taint_waits: !entry.waiting.is_empty(),
    }
}

pub fn relevance(at: &Forecast, id: &OwnerId) -> Relevance {
    let (owner, entry) = (at.plan.owners.get(id), at.ledger.owners.get(id));
    let is_active = match owner.map(|owner| owner.verdict.ungated()) {
        Some(Verdict::Claims(claim)) => !claim.idle,
        Some(Verdict::Held(hold)) => match hold.reason {
            HoldReason::Problem { selects: false, .. } if entry.is_none() => {
                return Relevance::Unselected;
            }
            HoldReason::Problem { .. } | HoldReason::LeftOut(_) => false,
            // The ledger says what the agent found, if it is about this version of the owner.
            _ => entry.is_some_and(|entry| {
                let revision = owner.and_then(|owner| owner.revision.as_ref());
                !entry.idle && revision.is_none_or(|revision| entry.is_of(revision))
            }),
        },
        Some(Verdict::Unselected | Verdict::Deleted) | None => return Relevance::Unselected,
    };
    if is_active { Relevance::Matched } else { Relevance::Selected }
}

/// The message of the problem that the owner has, or is about to have, where that can be worked out.
pub fn cause<'a>(at: &'a Forecast, id: &OwnerId) -> Option<&'a str> {
    let is_left_out = at.plan.owners.limit_on(id).is_some();
    let is_its = |problem: &&Problem| match &problem.id.owner {
        Some(owner) => owner == id,
        None => is_left_out && [Reason::NO_ROOM, Reason::OVERLOAD].contains(&problem.id.reason),
    };
    Some(&at.plan.problems.iter().find(is_its)?.message)
}

/// Whether the node's agent has recorded that it cannot read the owner. An agent of an earlier
/// release says that of a policy with a newer field.
pub fn agent_cannot_read(at: &Forecast, id: &OwnerId) -> bool {
    at.ledger.note_of(id, Reason::INVALID_OWNER).is_some()
}

/// What the node waits for, to keep the owner within its bounds. For an owner that only the agent can
/// evaluate, that goes by the ledger.
pub fn queue(at: &Forecast, id: &OwnerId) -> Option<Queue> {
    let (owner, entry) = (at.plan.owners.get(id)?, at.ledger.owners.get(id));
    match owner.verdict.hold_reason()? {
        _ if agent_cannot_read(at, id) => None,
        HoldReason::Queued(queue) => Some(*queue),
        reason if !reason.lacks_an_answer() => None,
        _ if entry.is_some_and(|entry| entry.limited) => Some(Queue::Slot(Bound::Limit)),
        _ if recorded(at, id).this_generation || at.ledger.why_held(id).is_some() => None,
        _ => owner.rollout()?.closed.or(owner.at_once().map(|_| Queue::Slot(Bound::Rollout))),
    }
}

/// None if the owner does not concern the node.
pub fn judge(at: &Forecast, id: &OwnerId) -> Option<Judgement> {
    let progress = Progress {
        at,
        id,
        owner: at.plan.owners.get(id),
        hold: at.plan.owners.hold_reason(id),
        entry: at.ledger.owners.get(id),
        note: at.ledger.problems.iter().find(|note| note.owner.as_ref() == Some(id)),
    };
    let judgement = (progress.left_out())
        .or_else(|| progress.unread_by_agent())
        .or_else(|| progress.queued())
        .or_else(|| progress.timer())
        .or_else(|| progress.not_followed())
        .or_else(|| progress.reported())
        .or_else(|| progress.keys_due())
        .or_else(|| progress.soaking())
        .or_else(|| progress.at_rest());
    match (judgement, at.ledger.unknown_keys().find(|(_, owner)| *owner == Some(id.as_str()))) {
        (judgement @ Some((State::Problem, _)), _) | (judgement, None) => judgement,
        (_, Some((key, _))) => {
            Some((State::Pending, format!("only a newer release can act on {key}")))
        }
    }
}

struct Progress<'a> {
    at: &'a Forecast,
    id: &'a OwnerId,
    /// These two are from the forecast.
    owner: Option<&'a Owner>,
    hold: Option<&'a HoldReason>,
    /// These two are from the Node's ledger.
    entry: Option<&'a Entry>,
    note: Option<&'a Note>,
}

impl Progress<'_> {
    /// The owners left out for NoRoom or Overload share one note, which names none of them.
    fn left_out(&self) -> Option<Judgement> {
        let note = self.at.ledger.problems.iter().find(|note| note.is_of_those_left_out())?;
        let is_left_out = self.at.plan.owners.limit_on(self.id).is_some()
            || self.is_unknown_here() && self.entry.is_none() && self.note.is_none();
        is_left_out.then(|| (State::Problem, note.reason.clone()))
    }

    /// It is pending and no problem, because the note may be of a generation that has since been
    /// corrected.
    fn unread_by_agent(&self) -> Option<Judgement> {
        let (owner, at) = (self.owner?, self.at);
        let generation = owner.revision.as_ref()?.generation;
        let is_due = owner.verdict.ungated().claim().is_some()
            && matches!(self.hold, None | Some(HoldReason::Queued(_)))
            && !recorded(at, self.id).this_generation;
        (is_due && agent_cannot_read(at, self.id)).then(|| {
            self.pending(&format!(
                "its agent has not acted on generation {generation}, and may be too old to read it (InvalidOwner)"
            ))
        })?
    }

    fn queued(&self) -> Option<Judgement> {
        let queue = queue(self.at, self.id)?;
        if let Some(note) = self.at.ledger.note_of(self.id, Reason::SLOT_REFUSED) {
            return Some((State::Problem, note.reason.clone()));
        }
        let why = format!("it waits {queue}");
        let is_limited = self.entry.is_some_and(|entry| entry.limited);
        if is_limited { Some((State::Limited, why)) } else { self.pending(&why) }
    }

    /// A holder of a rollout's slot that is not healthy yet. Once it is, its soak is a timer.
    fn soaking(&self) -> Option<Judgement> {
        let is_healthy = *self.owner?.rollout()?.health.as_ref()? == Health::Good;
        self.pending("it keeps its slot of the rollout until it is healthy").filter(|_| !is_healthy)
    }

    fn timer(&self) -> Option<Judgement> {
        let HoldReason::Timer(wait) = self.hold? else { return None };
        match wait.timer {
            // Each node's turn has its own length, and nodes are shown together.
            Timer::Turn => self.pending("it waits for its turn in the spread"),
            _ => self.pending(&format!("it waits {wait}")),
        }
    }

    /// Whether the ledger is about another version of the owner than the present one.
    fn not_followed(&self) -> Option<Judgement> {
        if self.is_in(&self.at.ledger) && !self.is_in(self.at.plan.ledger()) {
            return self.pending("it still has what the owner no longer wants there");
        }
        // An agent that holds an owner records a problem or a wait, and not the generation.
        let is_held_by_agent = self.at.ledger.why_held(self.id).is_some()
            || self.entry.is_some_and(|entry| entry.uid.is_none() && !entry.waiting.is_empty());
        let is_to_be_recorded = match self.hold {
            None => self.owner?.claim().is_some(),
            Some(HoldReason::Problem { selects, .. }) => *selects && self.note.is_none(),
            Some(HoldReason::Input | HoldReason::Chore | HoldReason::NotInFiles) => {
                !is_held_by_agent
            }
            Some(HoldReason::LeftOut(_) | HoldReason::Timer(_) | HoldReason::Queued(_)) => true,
            Some(HoldReason::DryRun | HoldReason::Unlisted | HoldReason::NotEnforced) => false,
        };
        let revision = self.owner?.revision.as_ref().filter(|_| is_to_be_recorded)?;
        if self.entry.is_some_and(|entry| entry.is_of(revision)) {
            return None;
        }
        let (generation, set_after) = (revision.generation, self.owner?.pace.set_after);
        if self.is_unknown_here() && !set_after.is_zero() {
            // The forecast cannot see this timer, because it cannot evaluate `when`.
            let time = Timeout(set_after);
            return self.pending(&format!(
                "where `when` is true, generation {generation} waits {time} (setAfter)"
            ));
        }
        self.pending(&format!("its agent has not acted on generation {generation}"))
    }

    fn reported(&self) -> Option<Judgement> {
        if let Some(Note { reason, key, .. }) = self.note {
            let key = key.as_ref().map(|key| format!(" with {key}")).unwrap_or_default();
            return Some((State::Problem, format!("{reason}{key}")));
        }
        Some((State::Waiting, format!("{} is still on", self.entry?.waiting.first()?)))
    }

    fn keys_due(&self) -> Option<Judgement> {
        let Forecast { plan, node, .. } = self.at;
        if let Some(it) = plan.changes.iter().find(|change| change.owner.as_ref() == Some(self.id))
        {
            return self.pending(&format!("its agent has yet to {} {}", it.action.name(), it.key));
        }
        // The forecast changes nothing for an owner that it cannot evaluate.
        let mut records = self.entry.filter(|_| self.is_unknown_here())?.records();
        let (key, _) = records.find(|(key, record)| {
            !matches!(record, Record::Wanted(_)) && !record.wishes(node.get(key))
        })?;
        self.pending(&format!("its agent has yet to repair {key}"))
    }

    fn at_rest(&self) -> Option<Judgement> {
        let is_recorded = self.is_in(&self.at.ledger);
        if !is_recorded && self.is_in(self.at.plan.ledger()) {
            self.pending("its agent has not acted on it")
        } else if is_recorded || self.owner.is_some_and(|owner| owner.claim().is_some()) {
            Some((State::Current, String::new()))
        } else {
            self.is_unknown_here().then_some((State::Unknown, String::new()))
        }
    }

    /// Whether it takes something that only the agent has to say what the owner wants.
    fn is_unknown_here(&self) -> bool {
        self.hold.is_some_and(HoldReason::lacks_an_answer)
    }

    fn is_in(&self, ledger: &Ledger) -> bool {
        ledger.owners.contains_key(self.id)
            || ledger.problems.iter().any(|note| note.owner.as_ref() == Some(self.id))
    }

    fn pending(&self, why: &str) -> Option<Judgement> {
        Some((State::Pending, if self.at.paused { "the Node is paused" } else { why }.to_owned()))
    }
}
