//! Asks the sources again and again, each owner seeing the others' last claims, until the
//! answers stop changing. So a chain of selectors settles within one patch.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Purpose, Situation,
    gates::{Gated, Gates},
    key_index::KeyIndex,
    ledger::Ledger,
    messages,
    node_view::{Meters, NodeView},
};
use crate::model::{Key, Node, Owner, OwnerId, Taints, Verdict};

/// A chain of this many owners, each selecting on the one before, always settles.
pub const LONGEST_CHAIN: usize = 32;

pub fn settle(situation: &Situation<'_>, node: &Node, ledger: &Ledger) -> Gated {
    let mut rounds =
        Rounds { situation, node, ledger, cycles: BTreeMap::new(), has_met_a_timer: false };
    let is_forecast = situation.purpose == Purpose::Forecast;
    let gated = rounds.run(is_forecast);
    if is_forecast || !rounds.has_met_a_timer {
        return gated;
    }
    // Timers would only slow a cycle down, and it would write the Node for ever.
    let known = rounds.cycles.len();
    rounds.run(true);
    if rounds.cycles.len() == known { gated } else { rounds.run(false) }
}

struct Rounds<'a> {
    situation: &'a Situation<'a>,
    node: &'a Node,
    ledger: &'a Ledger,
    /// The owners that never settle, each with the verdict that holds it.
    cycles: BTreeMap<OwnerId, Verdict>,
    /// Whether an owner waited in any round. Even one that is unselected in the end may, by
    /// waiting, have let another win what would otherwise be a cycle.
    has_met_a_timer: bool,
}

/// The owners whose verdicts still change, with the start-up taints that each has named.
type Restless = BTreeMap<OwnerId, BTreeSet<Key>>;

impl Rounds<'_> {
    /// Holds the owners that never settle, and tries again, until the rest do.
    fn run(&mut self, waives_timers: bool) -> Gated {
        let meters = Meters::default();
        loop {
            let (gated, restless) = self.attempt(&meters, waives_timers);
            if restless.is_empty() {
                return gated;
            }
            let members: Vec<_> = restless.keys().cloned().collect();
            for (id, taints) in restless {
                let problem = messages::cycle(&id, &members);
                self.cycles.insert(id, Verdict::broken(problem, true, Taints::Only(taints)));
            }
        }
    }

    /// Starts from no claims, so that owners cannot keep one another selected.
    fn attempt(&mut self, meters: &Meters, waives_timers: bool) -> (Gated, Restless) {
        let Self { situation, node, ledger, .. } = *self;
        let (mut last, mut restless) = (Gated::default(), Restless::new());
        for round in 0..=2 * LONGEST_CHAIN {
            let gates = Gates { situation, ledger, cycles: &self.cycles, waives_timers };
            let index = KeyIndex::new(situation, node, ledger, &last);
            let view = NodeView::new(&index, meters);
            let next = gates.ask(&view);
            self.has_met_a_timer |= next.waits().next().is_some();
            // Debug builds run the round that this saves, to check it.
            debug_assert!(
                !view.is_blind_to(&next) || {
                    let index = KeyIndex::new(situation, node, ledger, &next);
                    next == gates.ask(&NodeView::new(&index, meters))
                }
            );
            if view.is_blind_to(&next) || next == last {
                self.hold_those_out_of_budget(meters, &next);
                return (next, Restless::new());
            }
            if round > LONGEST_CHAIN {
                for owner in differences(&last, &next).chain(differences(&next, &last)) {
                    let named = owner.claim().into_iter().flat_map(|claim| &claim.startup_taints);
                    restless.entry(owner.id.clone()).or_default().extend(named.cloned());
                }
            }
            last = next;
        }
        restless.retain(|id, _| !self.cycles.contains_key(id));
        // If no owner is restless, a source as a whole still wavers. Sweeping on its word would flap.
        last.leftovers.clear();
        (last, restless)
    }

    /// These were stopped before they could show whether they settle.
    fn hold_those_out_of_budget(&mut self, meters: &Meters, gated: &Gated) {
        for (id, _) in meters.borrow().iter().filter(|(_, meter)| meter.has_refused()) {
            if let Some(owner) = gated.get(id).filter(|owner| owner.has_problem()) {
                self.cycles.entry(id.clone()).or_insert_with(|| owner.verdict.clone());
            }
        }
    }
}

/// The owners of `a` that act otherwise in `b`. A frozen owner and a dry run do not act.
fn differences<'a>(a: &'a Gated, b: &'a Gated) -> impl Iterator<Item = &'a Owner> {
    let acts = |owner: &&Owner| owner.hold().is_none() || owner.has_problem();
    a.owners.values().filter(acts).filter(|&owner| b.get(&owner.id) != Some(owner))
}
