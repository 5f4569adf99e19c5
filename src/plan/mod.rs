//! The planner: from a Node, its ledger and the sources' claims to one patch. It does no I/O,
//! reads no clock and knows no source by name.
//!
//! - [`settle`] asks the sources until their claims stop changing. The result is a [`census`].
//! - [`board`] arranges the census by key, [`contest`] decides each key, and [`views`] shows
//!   the outcome to selectors.
//! - [`draft`] and [`lifts`] turn those decisions into the next keys and [`ledger`].
//! - This file adds what depends on earlier passes: the [`memory`] of fights, ledgers and
//!   [`timers`].

mod board;
mod census;
mod change;
mod contest;
mod draft;
mod farewell;
mod fights;
mod guard;
mod ledger;
mod lifts;
mod listing;
mod memory;
mod messages;
mod refusals;
mod settle;
#[cfg(test)]
mod tests;
mod timers;
mod unknown_keys;
mod views;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use self::{
    board::Board,
    census::Sight,
    draft::{Draft, Truce},
    ledger::Unreadable,
};
pub use self::{
    change::{Action, Change},
    farewell::farewell,
    guard::Guard,
    ledger::{Ledger, Note, Record},
    listing::{Family, Leftovers, Listing, Report},
    memory::Memory,
    views::Views,
};
use crate::model::{Edits, Key, Node, OwnerId, Problem, bookkeeping};

/// A ledger that someone else changed may be a second agent's, whose watches are ahead of
/// ours. This long a wait lets ours catch up before we contradict it.
const YIELD: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub node: &'a Node,
    pub families: &'a [Family<'a>],
    pub guard: &'a Guard,
    pub memory: &'a Memory,
    pub now: Instant,
    /// Plan as if observing sources and dry-run owners were enforced.
    pub rehearsal: bool,
    /// Keys to leave out of a trial patch, in the search for one that the server refuses.
    pub withheld: &'a BTreeSet<Key>,
}

#[derive(Debug)]
pub struct Plan {
    /// The whole patch, bookkeeping included. Empty means no write.
    pub edits: Edits,
    /// The edits that are not bookkeeping.
    pub changes: Vec<Change>,
    /// The keys that a refusal of this patch may be down to, with their values.
    pub suspects: Edits,
    pub problems: Vec<Problem>,
    /// When to plan again even if nothing happens.
    pub deadline: Option<Instant>,
    /// The memory for the next pass, once the edits are on the Node.
    pub memory: Memory,
    /// Why nothing is written, whatever is due.
    pub standstill: Option<Standstill>,
    pub sight: Sight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standstill {
    Paused,
    NewerLedger,
    /// See [`YIELD`].
    Yielding,
}

pub fn plan(situation: &Situation<'_>) -> Plan {
    let Situation { node, now, .. } = *situation;
    let mut memory = situation.memory.clone();
    let mut problems = Vec::new();
    let ledger_key = bookkeeping::ledger();

    let mut ledger_is_sound = false;
    match node.get(&ledger_key).map(|text| memory.parse(text)) {
        Some(Ok(ledger)) => (memory.ledger, ledger_is_sound) = (ledger, true),
        Some(Err(Unreadable::Damaged(error))) => {
            problems.push(messages::ledger_damaged(&error, memory.ledger.state().is_some()));
        }
        Some(Err(Unreadable::Newer { version })) => {
            problems.push(messages::ledger_too_new(version));
            return Plan::still(Standstill::NewerLedger, problems, memory);
        }
        None => {}
    }
    if node.is_paused() {
        return Plan::still(Standstill::Paused, problems, memory);
    }

    memory.fights.forget_old(now);
    let ceded = memory.fights.backing_off(now).filter(|key| memory.disturbed(node, key));
    let mut truce = Truce { ceded: ceded.cloned().collect(), rivals: memory.fights.rivals() };
    let mut draft = compose(situation, &memory.ledger, ledger_is_sound, &truce);

    let undone: Vec<Key> =
        edits(node, &draft).into_keys().filter(|key| memory.disturbed(node, key)).collect();
    let contradicts = memory.disturbed(node, &ledger_key) && !truce.ceded.contains(&ledger_key);
    if contradicts && draft.keys != node.keys && now < *memory.yielding.get_or_insert(now + YIELD) {
        return Plan {
            deadline: memory.yielding,
            ..Plan::still(Standstill::Yielding, problems, memory)
        };
    }
    for key in &undone {
        memory.fights.count_undo(key, node.manager(key), now);
    }
    if memory.fights.rivals() != truce.rivals {
        // The undo that starts a fight carries its problem, which saves a write.
        truce.rivals = memory.fights.rivals();
        draft = compose(situation, &memory.ledger, ledger_is_sound, &truce);
    }

    let edits = edits(node, &draft);
    let changes = edits.iter().filter_map(|(key, to)| {
        let (action, owner) = draft.causes.remove(key)?;
        Some(Change {
            key: key.clone(),
            from: node.keys.get(key).cloned(),
            to: to.clone(),
            action,
            owner,
        })
    });
    let changes = changes.collect();
    problems.extend(draft.problems.into_iter().chain(draft.remarks));
    memory.refusals.forget_old(now);
    memory.yielding = None;
    if *memory.ledger != draft.ledger {
        memory.ledger = draft.ledger.into();
    }
    memory.leave(draft.keys, &truce.ceded);
    memory.keep_time(draft.clocks, &draft.sight);
    let timers = draft.sight.waits.values().map(|wait| wait.until);
    let deadline =
        timers.chain(memory.fights.deadline(now)).chain(memory.refusals.deadline()).min();
    Plan {
        edits,
        changes,
        suspects: draft.asked,
        problems,
        deadline,
        memory,
        standstill: None,
        sight: draft.sight,
    }
}

/// The owners that the Node's ledger gives `key` to, for a source that chooses its inputs.
pub fn owners_of(node: &Node, key: &Key) -> Vec<OwnerId> {
    Ledger::of(node).owners_of(key).into_iter().cloned().collect()
}

impl Plan {
    /// The one that the Node has after the edits.
    pub fn ledger(&self) -> &Ledger {
        &self.memory.ledger
    }

    fn still(why: Standstill, problems: Vec<Problem>, mut memory: Memory) -> Self {
        memory.interrupt();
        Self {
            edits: Edits::new(),
            changes: Vec::new(),
            suspects: Edits::new(),
            problems,
            deadline: None,
            memory,
            standstill: Some(why),
            sight: Sight::default(),
        }
    }
}

/// The Node's next keys, bookkeeping included. `is_sound` says that the Node carries `old`.
fn compose(situation: &Situation<'_>, old: &Ledger, is_sound: bool, truce: &Truce) -> Draft {
    let mut draft = converge(situation, old, truce);
    let (ledger_key, state_key) = (bookkeeping::ledger(), bookkeeping::state());
    if truce.ceded.contains(&ledger_key) {
        if (&draft.ledger.owners, &draft.ledger.earlier) != (&old.owners, &old.earlier) {
            // Ownership never changes without the ledger that records it.
            draft.keys = situation.node.keys.clone();
            draft.ledger.owners.clone_from(&old.owners);
            draft.ledger.earlier.clone_from(&old.earlier);
        }
    } else if !is_sound || draft.ledger != *old || old.state().is_none() {
        // An equal ledger keeps its text, which another release may have spelt differently.
        draft.put(&ledger_key, draft.ledger.render().as_deref());
    }
    if !truce.ceded.contains(&state_key) {
        draft.put(&state_key, draft.ledger.state());
    }
    draft
}

/// Drafts again on the result until that changes nothing. A release can drop an earlier value
/// that a selector was still seeing, and what follows from that belongs in the same patch.
fn converge(situation: &Situation<'_>, old: &Ledger, truce: &Truce) -> Draft {
    const MOST_REDRAFTS: usize = 8;
    let step = |node: &Node, ledger: &Ledger| {
        let census = settle::settle(situation, node, ledger);
        draft::draft(&Board::new(situation, node, ledger, &census), ledger, truce)
    };
    let mut draft = step(situation.node, old);
    if draft.keys == situation.node.keys && draft.ledger == *old {
        return draft;
    }
    let mut node = situation.node.clone();
    for _ in 0..MOST_REDRAFTS {
        node.keys.clone_from(&draft.keys);
        let mut next = step(&node, &draft.ledger);
        if next.keys == draft.keys && next.ledger == draft.ledger {
            break;
        }
        draft.causes.append(&mut next.causes);
        draft.asked.append(&mut next.asked);
        draft.remarks.append(&mut next.remarks);
        // A deleted owner's clock must outlast a write that fails.
        draft.clocks.append(&mut next.clocks);
        let Draft { causes, asked, remarks, clocks, .. } = draft;
        draft = Draft { causes, asked, remarks, clocks, ..next };
    }
    draft
}

fn edits(node: &Node, draft: &Draft) -> Edits {
    if node.keys == draft.keys {
        return Edits::new();
    }
    let keys = node.keys.keys().chain(draft.keys.keys());
    keys.filter(|key| node.keys.get(key) != draft.keys.get(key))
        .map(|key| (key.clone(), draft.keys.get(key).cloned()))
        .collect()
}
