//! The planner: from a Node, its ledger and the sources' claims to one patch. It does no I/O,
//! reads no clock and knows no source by name. `docs/internals/planner.md` walks through it.
//!
//! - [`settle`] asks the sources until their claims stop changing, and [`gates`] says whose count now.
//! - [`key_index`] arranges the claims by key, [`ownership`] decides each key, and [`node_view`]
//!   shows those decisions to selectors.
//! - [`desired_node`] and [`startup_taints`] turn them into the next keys and [`ledger`].
//! - [`pass`] adds what depends on earlier passes: the [`memory`] of fights, ledgers and [`timers`].

mod change;
mod cleanup;
mod desired_node;
mod fights;
mod gates;
mod guard;
mod key_index;
mod ledger;
mod listing;
mod memory;
mod messages;
mod node_view;
mod ownership;
mod pass;
mod refusals;
mod settle;
mod startup_taints;
#[cfg(test)]
mod tests;
mod timers;
mod unknown_keys;

use std::{collections::BTreeSet, time::Instant};

pub use self::{
    change::{Action, Change},
    cleanup::cleanup,
    gates::Gated,
    guard::Guard,
    ledger::{Ledger, Note, Record},
    listing::{Leftovers, Lister, Listing, Report},
    memory::Memory,
    node_view::NodeView,
    pass::plan,
};
use crate::model::{Edits, Key, Node, Problem};

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub node: &'a Node,
    pub sources: &'a [Lister<'a>],
    pub guard: &'a Guard,
    pub memory: &'a Memory,
    pub now: Instant,
    pub purpose: Purpose,
    /// Keys to leave out of a trial patch, in the search for one that the server refuses.
    pub withheld: &'a BTreeSet<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Write,
    /// For the log: as if sources that observe, and owners with `dryRun`, were enforced.
    Rehearse,
    /// For a person's command, which asks where things end up: as if every timer had run out.
    Forecast,
}

impl<'a> Situation<'a> {
    pub fn new(
        node: &'a Node,
        sources: &'a [Lister<'a>],
        guard: &'a Guard,
        memory: &'a Memory,
        now: Instant,
        purpose: Purpose,
    ) -> Self {
        static NOTHING: BTreeSet<Key> = BTreeSet::new();
        Self { node, sources, guard, memory, now, purpose, withheld: &NOTHING }
    }

    /// Shows `look` the Node as the sources see it once their claims have settled.
    pub fn inspect<T>(&self, look: impl FnOnce(&NodeView<'_>) -> T) -> T {
        let ledger = Ledger::of(self.node);
        let gated = settle::settle(self, self.node, &ledger);
        let index = key_index::KeyIndex::new(self, self.node, &ledger, &gated);
        look(&NodeView::new(&index, &Default::default()))
    }
}

#[derive(Debug, Default)]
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
    /// Where each owner stands. There are none in a standstill.
    pub owners: Gated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standstill {
    Paused,
    NewerLedger,
    /// Someone else has just changed the ledger, and may know of newer owners than we do.
    Yielding,
}

impl Plan {
    /// The one that the Node has after the edits.
    pub fn ledger(&self) -> &Ledger {
        &self.memory.ledger
    }
}
