//! One pass of the planner: read the ledger, work out the desired Node, mind fights with other
//! writers, and make the patch.

use std::time::Duration;

use super::{
    Change, Plan, Situation, Standstill,
    desired_node::DesiredNode,
    fights::ActiveFights,
    gates::Gated,
    key_index::KeyIndex,
    ledger::{Ledger, Unreadable},
    memory::Memory,
    messages,
    settle::settle,
};
use crate::model::{Edits, Key, Keys, Node, Problem, bookkeeping};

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
            None => {}
        }
        if node.is_paused() { Err(Standstill::Paused) } else { Ok(()) }
    }

    /// Counts each edit that undoes another writer's, and leaves out those whose fight backs off.
    fn desire_amid_fights(&mut self) -> Result<(DesiredNode, Gated, ActiveFights), Standstill> {
        let Situation { node, now, .. } = *self.situation;
        self.memory.fights.forget_old(now);
        let memory = &self.memory;
        let ceded = memory.fights.backing_off(now).filter(|key| memory.disturbed(node, key));
        let mut fights =
            ActiveFights { ceded: ceded.cloned().collect(), rivals: memory.fights.rivals() };
        let (mut desired, mut gated) = self.desire(&fights);

        let ledger = bookkeeping::ledger();
        let contradicts = memory.disturbed(node, &ledger) && !fights.ceded.contains(&ledger);
        if contradicts
            && desired.keys != node.keys
            && now < *self.memory.yielding.get_or_insert(now + YIELD)
        {
            return Err(Standstill::Yielding);
        }
        for key in edits(node, &desired.keys).keys() {
            if self.memory.disturbed(node, key) {
                self.memory.fights.count_undo(key, node.manager(key), now);
            }
        }
        if self.memory.fights.rivals() != fights.rivals {
            // The undo that starts a fight carries its problem, which saves a write.
            fights.rivals = self.memory.fights.rivals();
            (desired, gated) = self.desire(&fights);
        }
        Ok((desired, gated, fights))
    }

    /// The Node's next keys, the ledger and the state label among them.
    fn desire(&self, fights: &ActiveFights) -> (DesiredNode, Gated) {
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
        } else if !self.node_has_ledger || desired.ledger != *old || old.state().is_none() {
            // An equal ledger keeps its text, which another release may have spelt differently.
            desired.put(&ledger_key, desired.ledger.render().as_deref());
        }
        if !fights.ceded.contains(&state_key) {
            desired.put(&state_key, desired.ledger.state());
        }
        (desired, gated)
    }

    /// Builds again on the result until that changes nothing. A release can drop an earlier value
    /// that a selector was still seeing, and what follows from that belongs in the same patch.
    fn build_until_stable(&self, fights: &ActiveFights) -> (DesiredNode, Gated) {
        let (situation, old) = (self.situation, &*self.memory.ledger);
        let build = |node: &Node, ledger: &Ledger| {
            let gated = settle(situation, node, ledger);
            let index = KeyIndex::new(situation, node, ledger, &gated);
            (DesiredNode::build(&index, ledger, fights), gated)
        };
        let (mut desired, mut gated) = build(situation.node, old);
        if desired.keys == situation.node.keys && desired.ledger == *old {
            return (desired, gated);
        }
        let mut node = situation.node.clone();
        for _ in 0..MOST_REBUILDS {
            node.keys.clone_from(&desired.keys);
            let (mut next, next_gated) = build(&node, &desired.ledger);
            if next.keys == desired.keys && next.ledger == desired.ledger {
                break;
            }
            desired.causes.append(&mut next.causes);
            desired.asked.append(&mut next.asked);
            desired.remarks.append(&mut next.remarks);
            (desired.keys, desired.ledger, desired.problems) =
                (next.keys, next.ledger, next.problems);
            // A deleted owner's clock must outlast a write that fails.
            for (id, clock) in std::mem::replace(&mut gated, next_gated).clocks {
                gated.clocks.entry(id).or_insert(clock);
            }
        }
        (desired, gated)
    }

    fn make_patch(self, mut desired: DesiredNode, mut gated: Gated, fights: &ActiveFights) -> Plan {
        let Self { situation: &Situation { node, now, .. }, mut memory, mut problems, .. } = self;
        let edits = edits(node, &desired.keys);
        let change = |(key, to): (&Key, &Option<String>)| {
            let (action, owner) = desired.causes.remove(key)?;
            let (from, to) = (node.keys.get(key).cloned(), to.clone());
            Some(Change { key: key.clone(), from, to, action, owner })
        };
        let changes = edits.iter().filter_map(change).collect();
        problems.extend(desired.problems.into_iter().chain(desired.remarks));

        memory.refusals.forget_old(now);
        memory.yielding = None;
        if *memory.ledger != desired.ledger {
            memory.ledger = desired.ledger.into();
        }
        memory.leave(desired.keys, &fights.ceded);
        memory.keep_clocks(&mut gated);
        let timers = gated.waits().map(|(_, wait)| wait.until);
        let deadline =
            timers.chain(memory.fights.deadline(now)).chain(memory.refusals.deadline()).min();
        let suspects = desired.asked;
        Plan {
            edits,
            changes,
            suspects,
            problems,
            deadline,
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

fn edits(node: &Node, desired: &Keys) -> Edits {
    if node.keys == *desired {
        return Edits::new();
    }
    let keys = node.keys.keys().chain(desired.keys());
    keys.filter(|key| node.keys.get(key) != desired.get(key))
        .map(|key| (key.clone(), desired.get(key).cloned()))
        .collect()
}
