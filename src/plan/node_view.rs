//! What a source may know of the Node, and the Node as each owner's selector sees it.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
};

use super::{
    gates::Gated,
    key_index::KeyIndex,
    ledger::{Ledger, Record},
    ownership::{Recorded, Stake},
};
use crate::{
    expr::Meter,
    model::{Key, Kind, Node, Owner, OwnerId, Verdict, Wish, bookkeeping},
};

/// To decide among this many stakes in a key costs about as much as a look at it.
const STAKES_A_LOOK: usize = 4;

/// What the rounds in which owners settle have cost so far.
#[derive(Default)]
pub struct Effort {
    /// One meter counts over all the rounds, so that a long chain cannot multiply a policy's budget.
    pub meters: RefCell<BTreeMap<OwnerId, Meter>>,
    /// In looks at a key, or the like of that.
    pub work: Cell<usize>,
    /// If they are to be noted, the owners that have read another's key.
    pub followers: Option<RefCell<BTreeSet<OwnerId>>>,
}

impl Effort {
    pub fn add(&self, work: usize) {
        self.work.set(self.work.get() + work);
    }
}

pub struct NodeView<'a> {
    index: &'a KeyIndex<'a>,
    effort: &'a Effort,
    /// The owners whose verdicts are replaced, whatever their sources say.
    overruled: Option<&'a BTreeMap<OwnerId, Verdict>>,
    /// What every owner with no stake in a key sees of it. Working that out for each would
    /// cost the number of selectors times the number of claims.
    common: RefCell<BTreeMap<Key, Option<&'a str>>>,
    /// Whether an answer has depended on more than `common`.
    has_looked_further: Cell<bool>,
}

impl<'a> NodeView<'a> {
    pub(super) fn new(index: &'a KeyIndex<'a>, effort: &'a Effort) -> Self {
        let (overruled, common, has_looked_further) = Default::default();
        Self { index, effort, overruled, common, has_looked_further }
    }

    pub(super) fn overruling(self, verdicts: &'a BTreeMap<OwnerId, Verdict>) -> Self {
        Self { overruled: Some(verdicts), ..self }
    }

    /// Whether the owner is held for the rest of this pass, so that its verdict is worth no work.
    pub fn is_overruled(&self, owner: &OwnerId) -> bool {
        self.overruled.is_some_and(|verdicts| verdicts.contains_key(owner))
    }

    pub fn meter(&self, owner: &OwnerId) -> RefMut<'a, Meter> {
        let meters = self.effort.meters.borrow_mut();
        RefMut::map(meters, |meters| meters.entry(owner.clone()).or_default())
    }

    pub fn ledger(&self) -> &'a Ledger {
        self.index.ledger
    }

    /// The real Node. Not for selectors.
    pub fn node(&self) -> &'a Node {
        self.index.node
    }

    /// Whether this is the first round, and `next` has no stake in anything that was looked at.
    /// Then a second round, with the claims of `next` in view, would give the same answers.
    pub(super) fn is_blind_to(&self, next: &Gated) -> bool {
        let seen = self.common.borrow();
        let claimed = next.claims().flat_map(|(_, it)| it.keys.keys().chain(it.initial.keys()));
        let claimed = claimed.chain(next.returning.values().flat_map(BTreeMap::keys));
        *self.index.gated == Gated::default()
            && !self.has_looked_further.get()
            && seen.keys().all(|key| self.index.recorded(key).is_none())
            && claimed.chain(next.leftovers.keys()).all(|key| !seen.contains_key(key))
    }

    /// Every key of this kind that a selector might see.
    pub fn keys(&self, kind: Kind) -> BTreeSet<&'a Key> {
        self.has_looked_further.set(true);
        let all = self.index.node.keys.keys().chain(self.index.keys());
        all.filter(|key| key.kind().is_like(kind)).collect()
    }

    /// For an owner that reads every key of a kind: those that it may see otherwise than the
    /// rest do. With none, it can share what was gathered for another.
    pub fn own_keys(&self, owner: &OwnerId, kind: Kind) -> Vec<&'a Key> {
        let KeyIndex { gated, ledger, .. } = self.index;
        self.note_follower(owner, || true);
        let claim = gated.get(owner).and_then(Owner::claim).into_iter();
        let claimed = claim.flat_map(|claim| claim.keys.keys().chain(claim.initial.keys()));
        let recorded = ledger.owners.get(owner).into_iter().flat_map(|entry| entry.records());
        let swept = gated.leftovers.iter().filter(|(_, (_, kinds))| is_of(kinds, owner));
        let own = claimed.chain(recorded.map(|(key, _)| key)).chain(swept.map(|(key, _)| key));
        own.filter(|key| key.kind().is_like(kind)).collect()
    }

    fn note_follower(&self, owner: &OwnerId, follows: impl FnOnce() -> bool) {
        if let Some(followers) = self.effort.followers.as_ref().filter(|_| follows()) {
            followers.borrow_mut().insert(owner.clone());
        }
    }

    /// Counts work that a source does for this round, in looks at a key.
    pub fn count_work(&self, work: usize) {
        self.effort.add(work);
    }

    /// The owners that the ledger gives `key` to.
    pub fn owners_of(&self, key: &Key) -> Vec<OwnerId> {
        let owned = self.index.recorded(key).filter(|it| matches!(it.record, Record::Set(_)));
        owned.into_iter().flat_map(|it| it.owners.iter().copied().cloned()).collect()
    }

    /// `key` as it would be had we never written for `owner`, with what the others claim or
    /// hold. No owner sees its own doing, so none can select or deselect itself.
    pub fn seen_by(&self, owner: &OwnerId, key: &Key) -> Option<&'a str> {
        let gated = self.index.gated;
        self.effort.add(1);
        self.note_follower(owner, || self.index.concerns_another(key, owner));
        let claim = gated.get(owner).and_then(Owner::claim);
        if claim.is_some_and(|c| c.keys.contains_key(key) || c.initial.contains_key(key))
            || self.index.recorded(key).is_some_and(|recorded| recorded.is_under(owner))
            || gated.leftovers.contains_key(key)
        {
            self.has_looked_further.set(true);
            return self.decide_without(owner, key);
        }
        let mut common = self.common.borrow_mut();
        if let Some(seen) = common.get(key) {
            return *seen;
        }
        *common.entry(key.clone()).or_insert(self.decide_without(owner, key))
    }

    /// The value that an owner which `is_meant` claims for `key`, if the guard lets it.
    pub fn claimed(&self, key: &Key, is_meant: impl Fn(&OwnerId) -> bool) -> Option<&'a str> {
        // This notes that the answer depends on the key, so that a claim on it makes another round.
        self.common.borrow_mut().entry(key.clone()).or_insert_with(|| self.seen_by_others(key));
        let stakes = self.index.state(key).stakes;
        stakes.into_iter().find(|stake| is_meant(&stake.owner.id))?.wish?.value()
    }

    /// `key` as the owners with no stake in it see it.
    pub fn seen_by_others(&self, key: &Key) -> Option<&'a str> {
        self.effort.add(1);
        self.decide_without(&OwnerId::nobody(), key)
    }

    fn decide_without(&self, owner: &OwnerId, key: &Key) -> Option<&'a str> {
        if bookkeeping::contains(key) {
            return None;
        }
        let (gated, mut state) = (self.index.gated, self.index.state(key));
        self.effort.add(state.stakes.len() / STAKES_A_LOOK);
        // If this owner removes the key, another's removal of it is just as much its own doing.
        let removes = |stake: &Stake<'_>| stake.wish == Some(&Wish::Absent);
        let is_remover = state.stakes.iter().any(|it| it.owner.id == *owner && removes(it));
        state.stakes.retain(|it| it.owner.id != *owner && !(is_remover && removes(it)));
        // So is a sweep by its own source.
        let sweepers = gated.leftovers.get(key).map_or(&[][..], |(_, kinds)| kinds);
        state.leftover.take_if(|_| is_of(sweepers, owner));

        // Before the first round no one has a claim, or has given one up.
        let is_first_round = gated.owners.is_empty();
        let is_undone = |it: &Recorded<'_>| it.is_under(owner) || is_remover || is_first_round;
        if state.stakes.is_empty() && state.recorded.is_some_and(is_undone) {
            return state.original();
        }
        let value = state.decide().value;
        let is_barred = value != state.actual && self.index.barrier(key, value).is_some();
        if is_barred { state.actual } else { value }
    }
}

fn is_of(kinds: &[String], owner: &OwnerId) -> bool {
    kinds.iter().any(|kind| kind == owner.kind())
}
