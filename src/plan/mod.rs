//! The planner: from a Node, its ledger and the sources' claims to one patch. It does no I/O,
//! reads no clock and knows no source by name. `docs/internals/planner.md` walks through it.
//!
//! - [`settle`] asks the sources until their claims stop changing, and [`gates`] says whose count now.
//! - [`key_index`] arranges the claims by key, [`ownership`] decides each key, and [`node_view`]
//!   shows those decisions to selectors.
//! - [`desired_node`] and [`startup_taints`] turn them into the next keys and [`ledger`].
//!   A start-up taint goes only if no [`doubt`] is left, and [`recurrence`] puts it back.
//! - [`room`] says what fits on the Node, and [`status_patch`] what must be written first.
//! - [`slots`] says whether an owner's limit and rollout let the node change, and [`soaks`] how long
//!   it keeps a rollout's slot.
//! - [`pass`] adds what depends on earlier passes: the [`memory`] of fights, ledgers and [`timers`].

mod change;
mod churn;
mod cleanup;
mod deletions;
mod desired_node;
mod doubt;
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
mod queue_reports;
mod recurrence;
mod refusals;
mod room;
mod scope;
mod settle;
mod slots;
mod soaks;
mod startup_taints;
mod status_patch;
mod sweeps;
#[cfg(test)]
mod tests;
mod throttle;
mod timers;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

pub use self::{
    change::{Action, Change},
    cleanup::cleanup,
    deletions::gap_after,
    gates::Gated,
    guard::Guard,
    ledger::{Entry, Ledger, Note, Record},
    listing::{Leftovers, Lister, Listing, Report},
    memory::Memory,
    node_view::NodeView,
    pass::plan,
    scope::{Prospect, Read, Scope, Scopes},
    slots::Needs,
    soaks::HOLDER_PATIENCE,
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
    /// That of the host's present boot, if it is known.
    pub boot_id: Option<&'a str>,
    /// False while the owners are not known to be current. Then no start-up taint goes.
    pub may_lift: bool,
    /// True if the edits are to be sent. Then a change that takes two patches is cut to the first.
    pub one_patch: bool,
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
        Self {
            node,
            sources,
            guard,
            memory,
            now,
            purpose,
            boot_id: None,
            may_lift: true,
            one_patch: false,
        }
    }

    fn counts(&self, source: &Lister<'_>) -> bool {
        !source.observe || self.purpose == Purpose::Rehearse
    }

    fn counted_sources(&self) -> impl Iterator<Item = &Lister<'a>> {
        self.sources.iter().filter(|source| self.counts(source))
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
    /// Whether the edits are only the first of two patches.
    pub is_partial: bool,
    /// The edits that are not bookkeeping.
    pub changes: Vec<Change>,
    pub problems: Vec<Problem>,
    /// What a person should hear of once, when the edits are made.
    pub warnings: Vec<Problem>,
    /// The start-up taints that stay on. Each comes with words that complete "it waits for".
    pub waiting: BTreeMap<Key, String>,
    /// If the edits take a start-up taint off, the places of the sources whose owners bear on that.
    pub lift_rests_on: BTreeSet<usize>,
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
