//! The owners' claims and the ledger's records, arranged by key.

use std::collections::{BTreeSet, HashMap};

use super::{
    Situation,
    churn::Aspect,
    gates::Gated,
    guard::Veto,
    ledger::{Entry, Ledger, Record},
    ownership::{KeyState, Recorded, Stake},
};
use crate::model::{HoldReason, Key, Kind, Node, Owner, OwnerId, Verdict, Wish};

pub struct KeyIndex<'a> {
    pub situation: &'a Situation<'a>,
    pub node: &'a Node,
    pub ledger: &'a Ledger,
    pub gated: &'a Gated,
    /// The wishes that the guard turned down.
    pub vetoed: Vec<(&'a OwnerId, &'a Key, &'a Wish, Veto)>,
    /// These two have no order, so that a look costs the same however many keys there are.
    stakes: HashMap<&'a Key, Vec<Stake<'a>>>,
    records: HashMap<&'a Key, Recorded<'a>>,
    startup_taints: BTreeSet<&'a Key>,
}

/// What keeps a key from getting the value that was decided for it.
pub enum Barrier<'a> {
    /// A source says that it must not be removed now.
    Pin,
    Guard(Veto),
    /// The API server has refused it, in these words.
    Refusal(&'a str),
    /// Its owner has computed a new value, or new names for its set, too often.
    Churn(Aspect),
}

impl Barrier<'_> {
    /// Whether the wish counts as met all the same, so that no start-up taint waits for it.
    pub fn is_harmless(&self) -> bool {
        matches!(self, Self::Churn(Aspect::Message))
    }

    /// Whether it keeps back a write that matters, and that a later pass will try again.
    pub fn is_a_delay(&self) -> bool {
        matches!(self, Self::Churn(_) | Self::Refusal(_)) && !self.is_harmless()
    }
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
        let mut index =
            Self { situation, node, ledger, gated, vetoed, stakes, records, startup_taints };
        for (id, entry) in &ledger.owners {
            index.add_entry(ledger, id, entry);
        }
        for owner in gated.owners.values() {
            let returning = gated.returning.get(&owner.id).into_iter().flatten();
            returning.for_each(|(taint, wish)| index.add_wish(owner, taint, wish, true));
            let Some(claim) = owner.claim() else { continue };
            let due = claim.initial.iter().filter(|(key, _)| ledger.is_due_from(&owner.id, key));
            let shortage = gated.shortages.get(&owner.id);
            for (key, wish) in claim.keys.iter().chain(due) {
                if shortage.is_some_and(|shortage| shortage.keys.contains(key)) {
                    index.hold_what_it_has(owner, key);
                } else {
                    index.add_wish(owner, key, wish, claim.content_with_guarded);
                }
            }
        }
        gated.owners.values().for_each(|owner| index.add_inheritance(owner));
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
                predecessors: Vec::new(),
            });
            recorded.owners.push(id);
            if entry.orphan && owner.is_some_and(|owner| is_replaced(owner, entry)) {
                recorded.predecessors.push(id);
            }
            recorded.orphaned |= owner.is_some_and(|owner| orphans(owner, entry, key));
            if let Some(owner) = owner.filter(|owner| owner.hold().is_some()) {
                let wish = self.gated.repairs.get(id).and_then(|wishes| wishes.get(key));
                self.stakes.entry(key).or_default().push(Stake { owner, wish });
            }
        }
    }

    fn add_wish(&mut self, owner: &'a Owner, key: &'a Key, wish: &'a Wish, is_content: bool) {
        let Err(veto) = self.situation.guard.check(key, wish.value()) else {
            return self.stakes.entry(key).or_default().push(Stake { owner, wish: Some(wish) });
        };
        if !is_content || self.node.get(key) != wish.value() {
            self.vetoed.push((&owner.id, key, wish, veto));
        }
        self.hold_what_it_has(owner, key);
    }

    /// For a wish that cannot count. The owner has not dropped the key, so it is not released.
    fn hold_what_it_has(&mut self, owner: &'a Owner, key: &'a Key) {
        if self.recorded(key).is_some_and(|recorded| recorded.is_under(&owner.id)) {
            self.stakes.entry(key).or_default().push(Stake { owner, wish: None });
        }
    }

    /// A key of ours that is let go passes to an owner that will claim it as it is once its timer
    /// has run out. So a policy can be renamed with no gap.
    fn add_inheritance(&mut self, owner: &'a Owner) {
        let Some(HoldReason::Timer(_)) = owner.verdict.hold_reason() else { return };
        for (key, wish) in owner.verdict.ungated().claim().into_iter().flat_map(|it| &it.keys) {
            let passes_over =
                self.recorded(key).is_some_and(|Recorded { record, orphaned, .. }| {
                    matches!(record, Record::Set(_)) && record.wishes(wish.value()) && !orphaned
                });
            if passes_over && self.node.get(key) == wish.value() {
                self.stakes.entry(key).or_insert_with(|| vec![Stake { owner, wish: None }]);
            }
        }
    }

    /// How many keys it has, for the count of a pass's work.
    pub fn size(&self) -> usize {
        self.stakes.len() + self.records.len() + self.startup_taints.len() + self.vetoed.len()
    }

    /// The owners that are held while they have a key of this kind, some more than once.
    pub fn held_of_kind(&self, kind: Kind) -> impl Iterator<Item = &'a Owner> {
        let has = move |entry: &Entry| entry.records().any(|(key, _)| key.kind().is_like(kind));
        let held = self.gated.owners.values().filter(|owner| owner.hold().is_some());
        held.filter(move |owner| self.ledger.owners.get(&owner.id).is_some_and(has))
    }

    /// Whether an owner other than `reader` has, or had, a stake in `key`.
    pub fn concerns_another(&self, key: &Key, reader: &OwnerId) -> bool {
        let staked = self.stakes.get(key).into_iter().flatten().map(|stake| &stake.owner.id);
        let recorded = self.records.get(key).into_iter().flat_map(|it| it.owners.iter().copied());
        staked.chain(recorded).any(|owner| owner != reader)
    }

    /// Every key that someone has a stake in, or had.
    pub fn keys(&self) -> BTreeSet<&'a Key> {
        let unstaked = self.records.keys().filter(|key| !self.stakes.contains_key(*key));
        let known = self.stakes.keys().chain(unstaked).copied();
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

    pub fn barrier(&self, key: &Key, value: Option<&str>) -> Option<Barrier<'a>> {
        let Situation { guard, memory, now, .. } = *self.situation;
        if value == self.node.get(key) {
            None
        } else if value.is_none() && self.gated.pins.contains_key(key) {
            Some(Barrier::Pin)
        } else if let Err(veto) = guard.check(key, value) {
            Some(Barrier::Guard(veto))
        } else if let Some(aspect) = self.slowed_aspect(key, value) {
            Some(Barrier::Churn(aspect))
        } else {
            memory.refusals.of(key, value, now).map(Barrier::Refusal)
        }
    }

    /// What a write of `value` would change, if that has changed too often to be written now.
    fn slowed_aspect(&self, key: &Key, value: Option<&str>) -> Option<Aspect> {
        let aspect = Aspect::changed(key, self.node.get(key), value)?;
        let backs_off =
            |key| self.situation.memory.churn.backs_off(key, aspect, self.situation.now);
        let is_slowed = value.is_some() && backs_off(key) && self.is_recomputed(key)
            || self.recomputed_set(key).is_some_and(backs_off);
        is_slowed.then_some(aspect)
    }

    /// The prefix of the set that `key` joins or leaves, if the set's owner has not been edited.
    fn recomputed_set(&self, key: &Key) -> Option<&'a Key> {
        let owner = match (self.stakes.get(key), self.recorded(key)) {
            (Some(stakes), None) => stakes.first()?.owner,
            (None, Some(recorded)) => self.gated.get(recorded.owners.first()?)?,
            _ => return None,
        };
        owner.claim()?.set_of(key).filter(|_| self.ledger.is_active(owner))
    }

    /// Whether the Node has the value that the key's first owner last gave, and the owner has not
    /// been edited since. Then another value can only come from an expression.
    fn is_recomputed(&self, key: &Key) -> bool {
        let first = self.stakes.get(key).and_then(|stakes| stakes.first());
        first.is_some_and(|first| self.ledger.is_current(first.owner, key, self.node.get(key)))
    }
}

fn is_replaced(owner: &Owner, entry: &Entry) -> bool {
    let uid = owner.revision.as_ref().map(|revision| &revision.uid);
    uid.zip(entry.uid.as_ref()).is_some_and(|(now, then)| now != then)
}

/// Whether the object that `entry` records has let go of `key`, and has asked that it stay.
fn orphans(owner: &Owner, entry: &Entry, key: &Key) -> bool {
    let is_deleted = owner.verdict == Verdict::Deleted;
    (if is_replaced(owner, entry) {
        entry.orphan
    } else {
        is_deleted && owner.orphan == Some(true)
    }) || owner.claim().is_some_and(|claim| claim.disowned.contains(key))
}
