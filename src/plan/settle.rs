//! Asks the sources again and again, each owner seeing the others' last claims, until the
//! answers stop changing. So a chain of selectors settles within one patch.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Situation,
    board::Board,
    census::{Census, Party, Stance},
    ledger::Ledger,
    views::{Meters, Views},
};
use crate::model::{Doubt, Key, Node, OwnerId, Problem, Reason, Taints};

/// A chain of this many owners, each selecting on the one before, always settles.
pub const LONGEST_CHAIN: usize = 32;

pub fn settle(situation: &Situation<'_>, node: &Node, ledger: &Ledger) -> Census {
    let (mut unsettled, impatient) = (BTreeMap::new(), situation.memory.impatient);
    let Settled { census, has_met_a_timer } =
        repeat(situation, node, ledger, &mut unsettled, impatient);
    if impatient || !has_met_a_timer {
        return census;
    }
    // Timers would only slow a cycle down, and it would write the Node for ever.
    let known = unsettled.len();
    repeat(situation, node, ledger, &mut unsettled, true);
    if unsettled.len() == known {
        census
    } else {
        repeat(situation, node, ledger, &mut unsettled, false).census
    }
}

struct Settled {
    census: Census,
    /// Whether an owner waited in any round. Even one that is unselected in the end may, by
    /// waiting, have let another win what would otherwise be a cycle.
    has_met_a_timer: bool,
}

/// Adds the owners that never settle to `unsettled`.
fn repeat(
    situation: &Situation<'_>,
    node: &Node,
    ledger: &Ledger,
    unsettled: &mut BTreeMap<OwnerId, Doubt>,
    impatient: bool,
) -> Settled {
    let (meters, mut has_met_a_timer) = (Meters::default(), false);
    loop {
        // Each attempt starts from no claims, so owners cannot keep one another selected.
        let mut census = Census::default();
        let mut restless: BTreeMap<OwnerId, BTreeSet<Key>> = BTreeMap::new();
        for round in 0..=2 * LONGEST_CHAIN {
            let board = Board::new(situation, node, ledger, &census);
            let views = Views::new(&board, &meters);
            let next = Census::take(situation, ledger, &views, unsettled, impatient);
            has_met_a_timer |= !next.sight.waits.is_empty();
            // Debug builds run the round that this saves, to check it.
            debug_assert!(
                !views.are_blind_to(&next) || {
                    let board = Board::new(situation, node, ledger, &next);
                    next == Census::take(
                        situation,
                        ledger,
                        &Views::new(&board, &meters),
                        unsettled,
                        impatient,
                    )
                }
            );
            if views.are_blind_to(&next) || next == census {
                // These were stopped before they could show whether they settle.
                for (id, _) in meters.borrow().iter().filter(|(_, meter)| meter.has_refused()) {
                    if let Some(Party { stance: Stance::Unknown(doubt), .. }) = next.parties.get(id)
                    {
                        unsettled.entry(id.clone()).or_insert_with(|| doubt.clone());
                    }
                }
                return Settled { census: next, has_met_a_timer };
            }
            if round > LONGEST_CHAIN {
                for (id, party) in differences(&census, &next).chain(differences(&next, &census)) {
                    let named = party.claim().into_iter().flat_map(|claim| &claim.startup_taints);
                    restless.entry(id.clone()).or_default().extend(named.cloned());
                }
            }
            census = next;
        }

        restless.retain(|id, _| !unsettled.contains_key(id));
        if restless.is_empty() {
            // Only a source as a whole still wavers. Sweeping on its word would flap.
            census.leftovers.clear();
            return Settled { census, has_met_a_timer };
        }
        let names = name_some(&restless);
        unsettled.extend(restless.into_iter().map(|(id, taints)| {
            let doubt = cycle(&id, &names, taints);
            (id, doubt)
        }));
    }
}

fn differences<'a>(a: &'a Census, b: &'a Census) -> impl Iterator<Item = (&'a OwnerId, &'a Party)> {
    a.parties.iter().filter(|(id, party)| b.parties.get(id) != Some(party))
}

fn name_some<T>(owners: &BTreeMap<OwnerId, T>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<_> = owners.keys().take(SHOWN).map(ToString::to_string).collect();
    names.join(", ") + if owners.len() > SHOWN { " and more" } else { "" }
}

fn cycle(id: &OwnerId, names: &str, taints: BTreeSet<Key>) -> Doubt {
    let message = format!(
        "{id} keeps its keys as they are, because these owners select on one another's labels \
         and never settle: {names}. Change one of their selectors or conditions."
    );
    Doubt {
        problem: Problem::new(Some(id), Reason::SELECTOR_CYCLE, None, message),
        selects: true,
        startup_taints: Taints::Only(taints),
    }
}
