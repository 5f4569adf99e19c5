//! The gate of an owner's limit and rollout: whether this node may change now, and which slots it
//! needs. The slots themselves are a chore, whose result is each quota's [`Standing`].

use std::collections::BTreeMap;

use super::{
    Guard, Plan,
    ledger::{Entry, Fingerprint, Ledger, Record},
};
use crate::model::{
    Bound, Key, Mode, Need, Node, Owner, Queue, Quota, Rollout, Semaphore, Verdict, Wish,
};

pub type Needs = BTreeMap<Semaphore, Need>;

/// One owner at the gate. It has passed its timers.
pub struct SlotGate<'a> {
    pub owner: &'a Owner,
    pub node: &'a Node,
    pub ledger: &'a Ledger,
    /// Whether this version of the owner has wanted its keys here, as far as the agent remembers.
    pub has_been_active: bool,
}

impl SlotGate<'_> {
    /// What the node must wait for, if anything. It takes the limit's slot first, so that it never
    /// blocks a rollout while the limit keeps it out.
    pub fn queue(&self, needs: &mut Needs) -> Option<Queue> {
        let (limit, entry) = (self.owner.limit(), self.entry());
        let has_keys = entry.is_some_and(Entry::has_keys);
        needs.extend(limit.filter(|_| has_keys).map(|it| (it.semaphore.clone(), Need::Occupy)));
        let rollout = self.owner.rollout().filter(|rollout| self.is_paced(rollout));
        let (closed, at_once) = rollout.map_or((None, None), |it| (it.closed, it.at_once.as_ref()));
        if closed.is_some() && !at_once.is_some_and(Quota::is_held) {
            return closed;
        }
        let mut join = |quota: &Quota, size, used| {
            needs.insert(quota.semaphore.clone(), Need::Join { size, used });
            (!quota.admits()).then_some(Queue::Slot(quota.semaphore.bound))
        };
        let is_joining = !has_keys && self.owner.claim().is_some_and(|claim| !claim.idle);
        limit.filter(|_| is_joining).and_then(|it| join(it, it.size, None)).or_else(|| {
            let (quota, used) = (at_once?, entry.and_then(|entry| entry.slot.clone()));
            join(quota, if closed.is_some() { 0 } else { quota.size }, used)
        })
    }

    fn entry(&self) -> Option<&Entry> {
        self.ledger.owners.get(&self.owner.id)
    }

    /// Whether a creation or an edit is about to change this node's keys.
    fn is_paced(&self, rollout: &Rollout) -> bool {
        let Self { owner, node, .. } = *self;
        if !matches!(owner.verdict, Verdict::Claims(_) | Verdict::Unselected) {
            return false;
        }
        let Some(entry) = self.entry().filter(|entry| entry.uid.is_some()) else {
            let changes_keys = self.changes_keys(self.entry().unwrap_or(&Entry::default()));
            return changes_keys && !owner.finds_node_new;
        };
        let is_current = owner.revision.as_ref().is_some_and(|revision| entry.is_of(revision));
        let lets_go = owner.claim().is_none_or(|claim| claim.idle && !entry.idle);
        let is_recovery = lets_go
            && (self.has_been_active || entry.selection.as_deref() == Some(&*rollout.selection));
        // A node that waited here behind its start-up taint would stay closed after a reboot.
        let mut gates = owner.claim().into_iter().flat_map(|claim| &claim.startup_taints);
        let is_closed = gates.any(|taint| node.get(taint).is_some());
        !is_current && !is_recovery && !is_closed && self.changes_keys(entry)
    }

    fn changes_keys(&self, entry: &Entry) -> bool {
        let Self { owner, node, .. } = *self;
        let is_set = |(_, record): &(&Key, Record)| matches!(record, Record::Set(_));
        let mut owned = entry.records().filter(is_set).map(|(key, _)| key);
        let Some(claim) = owner.claim() else { return owned.next().is_some() };
        let is_as_before = |(key, wish): (&Key, &Wish)| {
            let is_met = |record: Record| {
                let takes_over = matches!(wish.mode(), Some(Mode::Replace | Mode::Adopt));
                record.wishes(wish.value()) && !(takes_over && matches!(record, Record::Wanted(_)))
            };
            node.get(key) == wish.value() || entry.record_of(key).is_some_and(is_met)
        };
        let is_on = |taint: &Key| node.get(taint).is_some();
        let changes_taints = match claim.idle {
            true => owner.recurring_taints().any(|(taint, it)| it.continuous && !is_on(taint)),
            false => claim.startup_taints.iter().any(is_on),
        };
        // Another priority may hand a key to a rival.
        let priority = entry.priority.zip(owner.rank.as_ref()).filter(|_| entry.owns_keys());
        changes_taints
            || !claim.sweeps.is_empty()
            || !claim.keys.iter().all(is_as_before)
            || owned.any(|key| !claim.names(key))
            || priority.is_some_and(|(then, now)| then != now.priority.0)
    }
}

/// The wishes with which an owner that waits repairs its keys. A long value is only a digest in
/// the ledger, and a start-up taint that was put back has rules of its own.
pub fn repairs(entry: &Entry, ledger: &Ledger, guard: &Guard) -> BTreeMap<Key, Wish> {
    let wishes = entry.records().filter_map(|(key, record)| {
        let restores = ledger.earlier.get(key).is_some_and(|earlier| earlier.restore);
        let mode = if restores { Mode::Replace } else { Mode::Adopt };
        let wish = match record {
            Record::Set(Fingerprint::Plain(value)) => Wish::Set { value, mode },
            Record::Absent => Wish::Absent,
            Record::Set(_) | Record::Wanted(_) => return None,
        };
        let is_free = !entry.waiting.contains(key) && guard.check(key, wish.value()).is_ok();
        is_free.then(|| (key.clone(), wish))
    });
    wishes.collect()
}

impl Plan {
    pub fn needs(&self) -> &Needs {
        &self.owners.needs
    }

    /// Whether the node has no use for a slot of `semaphore`. Only a plan with no edits can tell.
    pub fn spares(&self, semaphore: &Semaphore) -> bool {
        let id = &semaphore.owner;
        if !self.owners.has_listed(id) || self.needs().contains_key(semaphore) {
            return false;
        }
        let Some(owner) = self.owners.get(id).filter(|it| it.bounds.is_none()) else { return true };
        // It has no bounds any longer, or it cannot say what they are.
        let is_held = owner.hold().is_some();
        let has_keys = self.ledger().owners.get(id).is_some_and(Entry::has_keys);
        match semaphore.bound {
            Bound::Limit => !(has_keys && (is_held || owner.verdict == Verdict::Deleted)),
            Bound::Rollout => !is_held,
        }
    }
}
