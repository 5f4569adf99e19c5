//! One pass of the planner: read the ledger, work out the desired Node, mind fights with other
//! writers, and make the patch.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Action, Change, Plan, Purpose, Situation, Standstill,
    churn::Aspect,
    desired_node::{ActiveFights, DesiredNode},
    gates::Gated,
    key_index::KeyIndex,
    ledger::{Ledger, Unreadable},
    memory::Memory,
    messages, recurrence, room,
    settle::settle,
    status_patch::{self, Patch},
};
use crate::model::{Edits, HoldReason, Key, Keys, Kind, Need, Node, Problem, bookkeeping};

/// A ledger that someone else changed may be a second agent's, whose watches are ahead of
/// ours. This long a wait lets ours catch up before we contradict it.
const YIELD: Duration = Duration::from_millis(500);
const MOST_REBUILDS: usize = 8;

pub fn plan(situation: &Situation<'_>) -> Plan {
    let memory = situation.memory.clone();
    let mut pass = Pass { situation, memory, problems: Vec::new(), node_has_ledger: false };
    match pass.read_ledger().and_then(|()| pass.desire_amid_fights()) {
        Ok((desired, gated, fights)) => pass.make_patch(desired, gated, &fights),
        Err(why) => pass.stand_still(why),
    }
}

struct Pass<'a> {
    situation: &'a Situation<'a>,
    memory: Memory,
    problems: Vec<Problem>,
    /// Whether the ledger in `memory` is the Node's, and not the last copy of one that was lost.
    node_has_ledger: bool,
}

impl Pass<'_> {
    fn read_ledger(&mut self) -> Result<(), Standstill> {
        let node = self.situation.node;
        match node.get(&bookkeeping::ledger()).map(|text| self.memory.parse(text)) {
            Some(Ok(ledger)) => (self.memory.ledger, self.node_has_ledger) = (ledger, true),
            Some(Err(Unreadable::Damaged(error))) => {
                let is_remembered = self.memory.ledger.state().is_some();
                self.problems.push(messages::ledger_damaged(&error, is_remembered));
            }
            Some(Err(Unreadable::Newer { version })) => {
                self.problems.push(messages::ledger_too_new(version));
                return Err(Standstill::NewerLedger);
            }
            // That was our own last release, whose keys the last copy must not bring back.
            None if self.memory.may_have_left && node.get(&bookkeeping::state()).is_none() => {
                self.memory.ledger = Default::default();
            }
            None => {}
        }
        if node.is_paused() { Err(Standstill::Paused) } else { Ok(()) }
    }

    /// Counts each edit that undoes another writer's, and leaves out those whose fight backs off.
    fn desire_amid_fights(&mut self) -> Result<(DesiredNode, Gated, ActiveFights), Standstill> {
        let Situation { node, now, .. } = *self.situation;
        self.memory.fights.forget_old(now);
        self.memory.churn.forget_old(now);
        let (memory, rivals) = (&self.memory, self.memory.fights.slowed(now));
        let is_ceded =
            |key: &&Key| memory.fights.backs_off(key, now) && memory.disturbed(node, key);
        let ceded = rivals.keys().filter(is_ceded).cloned().collect();
        let mut fights = ActiveFights { ceded, rivals };
        let (mut desired, mut gated) = self.desire(&fights);

        let ledger = bookkeeping::ledger();
        let contradicts = self.memory.disturbed(node, &ledger) && !fights.ceded.contains(&ledger);
        if contradicts
            && desired.keys != node.keys
            && now < *self.memory.yielding.get_or_insert(now + YIELD)
        {
            return Err(Standstill::Yielding);
        }
        for key in edits(node, &desired.keys).keys() {
            if self.memory.disturbed(node, key) {
                self.memory.fights.count(key, node.manager(key), now);
            }
        }
        if self.memory.fights.slowed(now) != fights.rivals {
            // The undo that starts a fight carries its problem, which saves a write.
            fights.rivals = self.memory.fights.slowed(now);
            (desired, gated) = self.desire(&fights);
        }
        Ok((desired, gated, fights))
    }

    /// The Node's next keys, the ledger and the state label among them.
    fn desire(&mut self, fights: &ActiveFights) -> (DesiredNode, Gated) {
        let (mut desired, gated) = self.build_until_stable(fights);
        let old = &*self.memory.ledger;
        let (ledger_key, state_key) = (bookkeeping::ledger(), bookkeeping::state());
        if fights.ceded.contains(&ledger_key) {
            if (&desired.ledger.owners, &desired.ledger.earlier) != (&old.owners, &old.earlier) {
                // Ownership never changes without the ledger that records it.
                desired.keys = self.situation.node.keys.clone();
                desired.ledger.owners.clone_from(&old.owners);
                desired.ledger.earlier.clone_from(&old.earlier);
            }
        } else {
            if desired.keys != self.situation.node.keys || desired.ledger != *old {
                let mut fuller = desired.ledger.clone();
                recurrence::note_for_later(&mut fuller, &gated, self.situation);
                if !desired.lifts.made.is_empty() {
                    recurrence::note_lift(&mut fuller, &gated, self.situation.boot_id);
                }
                if fuller != desired.ledger && room::has_room_for_reports(&fuller, &desired.keys) {
                    desired.ledger = fuller;
                }
            }
            // An equal ledger keeps its text, which another release may have spelt differently.
            if !self.node_has_ledger || desired.ledger != *old || old.state().is_none() {
                // On a Node that others have filled, repairs and lifts go on without their record.
                if let Some(text) = room::render(&desired.ledger, &desired.keys) {
                    desired.put(&ledger_key, text.as_deref());
                }
            }
        }
        if !fights.ceded.contains(&state_key) {
            desired.put(&state_key, desired.ledger.state());
        }
        (desired, gated)
    }

    /// Builds again on the result until that changes nothing. A release can drop an earlier value
    /// that a selector was still seeing, and what follows from that belongs in the same patch.
    fn build_until_stable(&mut self, fights: &ActiveFights) -> (DesiredNode, Gated) {
        let Memory { ledger: old, deletions, soaks, .. } = &mut self.memory;
        let (situation, old) = (self.situation, &**old);
        let mut build = |node: &Node, ledger: &Ledger| {
            let gated = settle(situation, node, ledger);
            if situation.purpose == Purpose::Write {
                deletions.update(&gated, ledger, situation.now);
            }
            let ailments = soaks.update(&gated, old, situation.now);
            let index = KeyIndex::new(situation, node, ledger, &gated);
            (DesiredNode::build(&index, fights, deletions, &ailments), gated)
        };
        let (mut desired, mut gated) = build(situation.node, old);
        if desired.ledger == *old && only_puts_back(situation.node, &desired) {
            return (desired, gated);
        }
        let mut node = situation.node.clone();
        for _ in 0..MOST_REBUILDS {
            node.keys.clone_from(&desired.keys);
            let (mut next, next_gated) = build(&node, &desired.ledger);
            next.lifts.made.append(&mut desired.lifts.made);
            desired.lifts = std::mem::take(&mut next.lifts);
            if next.keys == desired.keys && next.ledger == desired.ledger {
                break;
            }
            desired.causes.append(&mut next.causes);
            desired.remarks.append(&mut next.remarks);
            (desired.keys, desired.ledger, desired.problems) =
                (next.keys, next.ledger, next.problems);
            let Gated { clocks, mut needs, .. } = std::mem::replace(&mut gated, next_gated);
            // A deleted owner's clock must outlast a write that fails.
            for (id, clock) in clocks {
                gated.clocks.entry(id).or_insert(clock);
            }
            // The slots that count are those that the Node needs before the write.
            gated.needs.retain(|_, need| *need != Need::Occupy);
            gated.needs.append(&mut needs);
        }
        (desired, gated)
    }

    fn make_patch(self, mut desired: DesiredNode, mut gated: Gated, fights: &ActiveFights) -> Plan {
        let Self { situation: &Situation { node, now, .. }, mut memory, mut problems, .. } = self;
        let mut edits = edits(node, &desired.keys);
        let is_partial = self.situation.one_patch && status_patch::needs_two(&edits);
        let mut first = None;
        if is_partial {
            if status_patch::must_close_before_lifting(&desired, node, &gated) {
                return plan(&Situation { may_lift: false, ..*self.situation });
            }
            first =
                Some(status_patch::cut(&mut desired, &mut gated, &edits, node, &memory, fights));
            edits = self::edits(node, &desired.keys);
        }
        let change = |(key, to): (&Key, &Option<String>)| {
            let (action, owner) = desired.causes.remove(key)?;
            let (from, to) = (node.keys.get(key).cloned(), to.clone());
            Some(Change { key: key.clone(), from, to, action, owner })
        };
        let changes: Vec<_> = edits.iter().filter_map(change).collect();
        let warnings = match first {
            Some(Patch::Status) => Vec::new(),
            Some(Patch::Rest) | None => taints_left_on(&memory.ledger, &desired),
        };
        problems.extend(desired.problems.into_iter().chain(desired.remarks));
        let lifts = desired.lifts;
        // Also a taint that is put back for a boot and lifted within this patch, which has no edit.
        let made = lifts.made.into_iter().filter(|(taint, _)| !desired.keys.contains_key(taint));
        let lift_rests_on = made.flat_map(|(_, sources)| sources).collect();

        count_churn(&mut memory, &changes, &gated, now);
        count_churn_of_sets(&mut memory, &changes, &gated, now);
        memory.refusals.forget_old(now);
        memory.yielding = None;
        memory.may_have_left &= edits.is_empty();
        if *memory.ledger != desired.ledger {
            memory.ledger = desired.ledger.into();
        }
        memory.leave(desired.keys, &fights.ceded);
        memory.keep_clocks(&mut gated);
        gated
            .other_waits
            .extend(lifts.deletions.into_iter().map(|(id, it)| (id, HoldReason::Timer(it))));
        let patience = memory.soaks.keep_slots(&mut gated, &memory.ledger, now);
        let back_offs =
            [memory.fights.deadline(now), memory.churn.deadline(now), memory.refusals.deadline()];
        let timers = gated.waits().map(|(_, wait)| wait.until);
        Plan {
            deadline: timers.chain(back_offs.into_iter().flatten()).chain(patience).min(),
            edits,
            is_partial,
            changes,
            problems,
            warnings,
            waiting: lifts.waiting,
            lift_rests_on,
            memory,
            standstill: None,
            owners: gated,
        }
    }

    fn stand_still(self, why: Standstill) -> Plan {
        let Self { mut memory, problems, .. } = self;
        memory.interrupt();
        let deadline = memory.yielding.filter(|_| why == Standstill::Yielding);
        Plan { problems, deadline, memory, standstill: Some(why), ..Plan::default() }
    }
}

/// Whether nothing changes, except that labels or taints of ours come back after their removal.
/// Every owner has seen those as they will be, so to build again would only delay the repair.
fn only_puts_back(node: &Node, desired: &DesiredNode) -> bool {
    edits(node, &desired.keys).keys().all(|key| {
        matches!(desired.causes.get(key), Some((Action::Repair, _)))
            && key.kind() != Kind::Annotation
            && node.get(key).is_none()
            && !desired.ledger.earlier.contains_key(key)
            && !desired.lifts.awaits_rebuild
    })
}

/// Counts each value that an owner has computed anew. `memory` still has the ledger from before.
fn count_churn(memory: &mut Memory, changes: &[Change], gated: &Gated, now: Instant) {
    for Change { key, from, to, owner, .. } in changes.iter().filter(|it| it.action == Action::Set)
    {
        let Some(aspect) = Aspect::changed(key, from.as_deref(), to.as_deref()) else { continue };
        let owner = owner.as_ref().and_then(|id| gated.get(id));
        if owner.is_some_and(|owner| memory.ledger.is_current(owner, key, from.as_deref())) {
            memory.churn.count(key, aspect, now);
        } else if from.is_some() {
            memory.churn.forget(key);
        }
    }
}

/// Counts each set of labels whose names an owner has computed anew.
fn count_churn_of_sets(memory: &mut Memory, changes: &[Change], gated: &Gated, now: Instant) {
    let comes_or_goes = |it: &&Change| match it.action {
        Action::Set => it.from.is_none(),
        _ => matches!(it.action, Action::Release | Action::Restore),
    };
    let sets = changes.iter().filter(comes_or_goes).filter_map(|change| {
        let owner = gated.get(change.owner.as_ref()?)?;
        Some((owner.claim()?.set_of(&change.key)?, memory.ledger.is_active(owner)))
    });
    for (set, is_recomputed) in BTreeMap::from_iter(sets) {
        if is_recomputed {
            memory.churn.count(set, Aspect::Value, now)
        } else {
            memory.churn.forget(set)
        }
    }
}

/// The start-up taints that were waiting, that stay on, and that no owner has any longer.
fn taints_left_on(old: &Ledger, desired: &DesiredNode) -> Vec<Problem> {
    let left = old.waiting().filter(|(_, taint)| {
        desired.keys.contains_key(taint)
            && !desired.lifts.waiting.contains_key(taint)
            && desired.ledger.owners_of(taint).is_empty()
    });
    let by_taint = BTreeMap::from_iter(left.map(|(owner, taint)| (taint, owner)));
    by_taint.into_iter().map(|(taint, owner)| messages::taint_left_on(owner, taint)).collect()
}

/// Both sets of keys are sorted, so one walk along them finds every difference.
fn edits(node: &Node, desired: &Keys) -> Edits {
    let (mut found, mut edits) = (node.keys.iter().peekable(), Edits::new());
    for (key, value) in desired {
        while let Some((dropped, _)) = found.next_if(|(it, _)| *it < key) {
            edits.insert(dropped.clone(), None);
        }
        if found.next_if(|(it, _)| *it == key).is_none_or(|(_, old)| old != value) {
            edits.insert(key.clone(), Some(value.clone()));
        }
    }
    edits.extend(found.map(|(dropped, _)| (dropped.clone(), None)));
    edits
}
