//! Asks the sources again and again, each owner seeing the others' last claims, until the
//! answers stop changing. So a chain of selectors settles within one patch.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Purpose, Situation,
    gates::{Gated, Gates},
    key_index::KeyIndex,
    ledger::Ledger,
    messages,
    node_view::{Effort, NodeView},
    room::Room,
};
use crate::model::{HoldReason, Key, Limit, Node, Owner, OwnerId, Taints, Verdict};

/// A chain of this many owners, each selecting on the one before, settles unless it costs too much.
pub const LONGEST_CHAIN: usize = 32;
/// A chain of this many settles whatever that costs.
const SHORT_CHAIN: usize = 3;
/// In looks at a key, each some 100 ns. Past it, owners that read other owners' keys are held.
const MOST_WORK: usize = 1_000_000;
/// What a round costs for each owner, each key of the index and each step of an expression.
const WORK_AN_OWNER: usize = 30;
const WORK_A_KEY: usize = 2;
const STEPS_A_LOOK: usize = 5;

pub fn settle(situation: &Situation<'_>, node: &Node, ledger: &Ledger) -> Gated {
    let (cycles, untimed, room) = (BTreeMap::new(), BTreeSet::new(), Room::new(node, ledger));
    let mut rounds =
        Rounds { situation, node, ledger, cycles, untimed, room, has_met_a_timer: false };
    let is_forecast = situation.purpose == Purpose::Forecast;
    let gated = rounds.run(is_forecast);
    if is_forecast || !rounds.has_met_a_timer {
        return gated;
    }
    // While a timer still runs, its end may open the cycle with no wait cut short.
    if gated.waits().next().is_none() && rounds.blame_timers() {
        return rounds.run(false);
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
    /// The owners that never settle, or cost too much to, each with the verdict that holds it.
    cycles: BTreeMap<OwnerId, Verdict>,
    untimed: BTreeSet<OwnerId>,
    room: Room<'a>,
    /// Whether an owner waited in any round. Even one that is unselected in the end may, by
    /// waiting, have let another win what would otherwise be a cycle.
    has_met_a_timer: bool,
}

/// The owners whose verdicts still change, with the start-up taints that each has named.
type Restless = BTreeMap<OwnerId, BTreeSet<Key>>;

enum Attempt {
    Settled(Box<Gated>),
    Restless(Restless),
    TooCostly,
}

impl Rounds<'_> {
    /// An owner that waits keeps its old keys, which can close a cycle that its new ones would not.
    /// Held for that cycle, it would never get to the end of its wait. Returns whether that is so.
    fn blame_timers(&mut self) -> bool {
        if self.cycles.is_empty() || self.cycles.values().any(|verdict| *verdict == left_out()) {
            return false;
        }
        let with_timers = std::mem::take(&mut self.cycles);
        self.run(true);
        let is_their_fault = self.cycles.is_empty();
        if is_their_fault {
            self.untimed = with_timers.into_keys().collect();
        } else {
            self.cycles = with_timers;
        }
        is_their_fault
    }

    /// Holds the owners that never settle, and tries again, until the rest do.
    fn run(&mut self, waives_timers: bool) -> Gated {
        let mut effort = Effort::default();
        loop {
            match self.attempt(&effort, waives_timers) {
                Attempt::Settled(gated) => return *gated,
                Attempt::Restless(restless) => {
                    let members: Vec<_> = restless.keys().cloned().collect();
                    for (id, taints) in restless {
                        let problem = messages::cycle(&id, &members);
                        self.cycles
                            .insert(id, Verdict::broken(problem, true, Taints::Only(taints)));
                    }
                }
                // Once no owner follows another, three rounds settle the rest.
                Attempt::TooCostly => effort.followers = Some(Default::default()),
            }
        }
    }

    /// Starts from no claims, so that owners cannot keep one another selected.
    fn attempt(&mut self, effort: &Effort, waives_timers: bool) -> Attempt {
        let Self { situation, node, ledger, .. } = *self;
        let (mut last, mut restless) = (Gated::default(), Restless::new());
        // The answers of round 4, 8, 16 or 32. `restless` has the owners that have changed since.
        let mut mark = None;
        for round in 0..=2 * LONGEST_CHAIN {
            let (cycles, untimed) = (&self.cycles, &self.untimed);
            let gates = Gates { situation, node, ledger, cycles, waives_timers, untimed };
            let index = KeyIndex::new(situation, node, ledger, &last);
            let view = NodeView::new(&index, effort).overruling(&self.cycles);
            let next = gates.ask(&view, &mut self.room);
            self.has_met_a_timer |= next.waits().next().is_some();
            // Debug builds run the round that this saves, to check it.
            debug_assert!(
                !view.is_blind_to(&next) || {
                    let index = KeyIndex::new(situation, node, ledger, &next);
                    let view = NodeView::new(&index, effort).overruling(&self.cycles);
                    next == gates.ask(&view, &mut self.room)
                }
            );
            let is_stable = view.is_blind_to(&next) || next == last;
            effort.add(WORK_AN_OWNER * next.all().count() + WORK_A_KEY * index.size());
            if !self.hold_followers(effort) && is_stable {
                self.hold_those_out_of_budget(effort, &next);
                return Attempt::Settled(next.into());
            }
            self.keep_left_out(&next);
            if round > SHORT_CHAIN && effort.followers.is_none() && work(effort) > MOST_WORK {
                return Attempt::TooCostly;
            }
            let moves_mark = round > SHORT_CHAIN + 1 && (round - 1).is_power_of_two();
            if moves_mark {
                restless.clear();
            }
            if moves_mark || mark.is_some() {
                for owner in differences(&last, &next).chain(differences(&next, &last)) {
                    let named = owner.claim().into_iter().flat_map(|claim| &claim.startup_taints);
                    restless.entry(owner.id.clone()).or_default().extend(named.cloned());
                }
            }
            let before = std::mem::replace(&mut last, next);
            if moves_mark {
                mark = Some(before);
            } else if mark.as_ref() == Some(&last) {
                // Further rounds would only repeat these.
                break;
            }
        }
        restless.retain(|id, _| !self.cycles.contains_key(id));
        // If no owner is restless, a source as a whole still wavers. Sweeping on its word would flap.
        last.leftovers.clear();
        if restless.is_empty() {
            Attempt::Settled(last.into())
        } else {
            Attempt::Restless(restless)
        }
    }

    /// Returns whether any was not held before.
    fn hold_followers(&mut self, effort: &Effort) -> bool {
        let known = self.cycles.len();
        for id in effort.followers.iter().flat_map(|followers| followers.take()) {
            self.cycles.entry(id).or_insert_with(left_out);
        }
        self.cycles.len() > known
    }

    /// What an owner costs can depend on the others' keys. One that was left out stays out, or it
    /// would come back as soon as its own absence had made room.
    fn keep_left_out(&mut self, gated: &Gated) {
        for (id, _) in gated.left_out().filter(|(_, limit)| *limit == Limit::Work) {
            self.cycles.entry(id.clone()).or_insert_with(left_out);
        }
    }

    /// These were stopped before they could show whether they settle.
    fn hold_those_out_of_budget(&mut self, effort: &Effort, gated: &Gated) {
        for (id, _) in effort.meters.borrow().iter().filter(|(_, meter)| meter.has_refused()) {
            if let Some(owner) = gated.get(id).filter(|owner| owner.has_problem()) {
                self.cycles.entry(id.clone()).or_insert_with(|| owner.verdict.clone());
            }
        }
    }
}

fn left_out() -> Verdict {
    Verdict::held(HoldReason::LeftOut(Limit::Work), Taints::NONE)
}

fn work(effort: &Effort) -> usize {
    let steps: usize = effort.meters.borrow().values().map(|meter| meter.spent()).sum();
    effort.work.get() + steps / STEPS_A_LOOK
}

/// The owners of `a` that act otherwise in `b`. A frozen owner and a dry run do not act.
fn differences<'a>(a: &'a Gated, b: &'a Gated) -> impl Iterator<Item = &'a Owner> {
    let acts = |owner: &&Owner| owner.hold().is_none() || owner.has_problem();
    a.owners.values().filter(acts).filter(|&owner| b.get(&owner.id) != Some(owner))
}
