//! The owners' claims and the ledger's records, arranged by key.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Situation,
    gates::Gated,
    guard::Veto,
    ledger::{Entry, Ledger},
    ownership::{KeyState, Recorded, Stake},
};
use crate::model::{Claim, Key, Node, Owner, OwnerId, Verdict, Wish};

pub struct KeyIndex<'a> {
    pub situation: &'a Situation<'a>,
    pub node: &'a Node,
    pub gated: &'a Gated,
    /// The wishes that the guard turned down.
    pub vetoed: Vec<(&'a OwnerId, &'a Key, &'a Wish, Veto)>,
    stakes: BTreeMap<&'a Key, Vec<Stake<'a>>>,
    records: BTreeMap<&'a Key, Recorded<'a>>,
    startup_taints: BTreeSet<&'a Key>,
}

/// What keeps a key from getting the value that was decided for it.
pub enum Barrier<'a> {
    /// A source says that it must not be removed now.
    Pin,
    Guard(Veto),
    /// The API server has refused it, in these words.
    Refusal(&'a str),
}

impl<'a> KeyIndex<'a> {
    pub fn new(
        situation: &'a Situation<'a>,
        node: &'a Node,
        ledger: &'a Ledger,
        gated: &'a Gated,
    ) -> Self {
        let startup_taints = gated.claims().flat_map(|(_, claim)| &claim.startup_taints).collect();
        let (vetoed, stakes, records) = Default::default();
        let mut index = Self { situation, node, gated, vetoed, stakes, records, startup_taints };
        for (id, entry) in &ledger.owners {
            index.add_entry(ledger, id, entry);
        }
        for owner in gated.owners.values() {
            let Some(claim) = owner.claim() else { continue };
            let due = claim.initial.iter().filter(|(key, _)| ledger.is_due_from(&owner.id, key));
            for (key, wish) in claim.keys.iter().chain(due) {
                index.add_wish(owner, claim, key, wish);
            }
        }
        for stakes in index.stakes.values_mut() {
            stakes.sort_by_key(|stake| (&stake.owner.rank, &stake.owner.id));
        }
        index
    }

    fn add_entry(&mut self, ledger: &'a Ledger, id: &'a OwnerId, entry: &'a Entry) {
        let owner = self.gated.get(id);
        for (key, record) in entry.records() {
            let recorded = self.records.entry(key).or_insert_with(|| Recorded {
                record,
                owners: Vec::new(),
                earlier: ledger.earlier.get(key),
                orphaned: false,
            });
            recorded.owners.push(id);
            recorded.orphaned |= owner.is_some_and(|owner| orphans(owner, entry, key));
            if let Some(owner) = owner.filter(|owner| owner.hold().is_some()) {
                self.stakes.entry(key).or_default().push(Stake { owner, wish: None });
            }
        }
    }

    fn add_wish(&mut self, owner: &'a Owner, claim: &Claim, key: &'a Key, wish: &'a Wish) {
        let wish = match self.situation.guard.check(key, wish.value()) {
            Ok(()) => Some(wish),
            Err(veto) => {
                if !claim.content_with_guarded || self.node.get(key) != wish.value() {
                    self.vetoed.push((&owner.id, key, wish, veto));
                }
                // The owner has not dropped the key, so what it already has is held.
                if !self.recorded(key).is_some_and(|recorded| recorded.is_under(&owner.id)) {
                    return;
                }
                None
            }
        };
        self.stakes.entry(key).or_default().push(Stake { owner, wish });
    }

    /// Every key that someone has a stake in, or had.
    pub fn keys(&self) -> BTreeSet<&'a Key> {
        let known = self.stakes.keys().chain(self.records.keys()).copied();
        known.chain(self.gated.leftovers.keys()).collect()
    }

    pub fn state(&self, key: &Key) -> KeyState<'_> {
        KeyState {
            kind: key.kind(),
            actual: self.node.get(key),
            recorded: self.records.get(key),
            stakes: self.stakes.get(key).cloned().unwrap_or_default(),
            leftover: self.gated.leftovers.get(key).map(|(why, _)| why.as_str()),
            awaits_lift: self.startup_taints.contains(key),
        }
    }

    pub fn recorded(&self, key: &Key) -> Option<&Recorded<'a>> {
        self.records.get(key)
    }

    /// The server can refuse a key even if it stays as it is, because its record takes room too.
    pub fn barrier(&self, key: &Key, value: Option<&str>) -> Option<Barrier<'a>> {
        let Situation { guard, memory, now, .. } = *self.situation;
        let changes = value != self.node.get(key);
        if changes && value.is_none() && self.gated.pins.contains_key(key) {
            Some(Barrier::Pin)
        } else if changes && let Err(veto) = guard.check(key, value) {
            Some(Barrier::Guard(veto))
        } else {
            memory.refusals.of(key, value, now).map(Barrier::Refusal)
        }
    }
}

/// Whether the object that `entry` records has let go of `key`, and has asked that it stay.
fn orphans(owner: &Owner, entry: &Entry, key: &Key) -> bool {
    let uid = owner.revision.as_ref().map(|revision| &revision.uid);
    let is_replaced = uid.zip(entry.uid.as_ref()).is_some_and(|(now, then)| now != then);
    let is_deleted = owner.verdict == Verdict::Deleted;
    (if is_replaced { entry.orphan } else { is_deleted && owner.orphan == Some(true) })
        || owner.claim().is_some_and(|claim| claim.disowned.contains(key))
}
