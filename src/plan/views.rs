//! What a source may know of the Node, and the Node as each owner's selector sees it.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::BTreeMap,
};

use super::{
    Situation,
    board::Board,
    census::Census,
    contest::{Bid, Past},
    ledger::Record,
};
use crate::{
    expr::Meter,
    model::{Key, Node, OwnerId, Wish, bookkeeping},
};

/// They last from round to round.
pub type Meters = RefCell<BTreeMap<OwnerId, Meter>>;

pub struct Views<'a> {
    board: &'a Board<'a>,
    meters: &'a Meters,
    /// What every owner with no stake in a key sees of it. Working that out for each would
    /// cost the number of selectors times the number of claims.
    common: RefCell<BTreeMap<Key, Option<&'a str>>>,
    /// Whether an answer has depended on more than `common`.
    has_looked_further: Cell<bool>,
}

impl<'a> Views<'a> {
    pub(super) fn new(board: &'a Board<'a>, meters: &'a Meters) -> Self {
        Self { board, meters, common: RefCell::default(), has_looked_further: Cell::default() }
    }

    pub fn meter(&self, owner: &OwnerId) -> RefMut<'a, Meter> {
        RefMut::map(self.meters.borrow_mut(), |meters| meters.entry(owner.clone()).or_default())
    }

    /// The real Node. Not for selectors.
    pub fn node(&self) -> &'a Node {
        self.board.node
    }

    /// Whether `next` has no stake in anything that was looked at, so that asking again, with its
    /// claims in view, would give the same answers.
    pub(super) fn are_blind_to(&self, next: &Census) -> bool {
        let seen = self.common.borrow();
        let claims = next.parties.values().filter_map(|party| party.claim());
        let claimed = claims.flat_map(|claim| claim.keys.keys().chain(claim.initial.keys()));
        *self.board.census == Census::default()
            && !self.has_looked_further.get()
            && seen.keys().all(|key| self.board.past(key).is_none())
            && claimed.chain(next.leftovers.keys()).all(|key| !seen.contains_key(key))
    }

    /// Every key that a selector might see, some more than once.
    pub fn keys(&self) -> impl Iterator<Item = &'a Key> + use<'a> {
        self.has_looked_further.set(true);
        self.board.node.keys.keys().chain(self.board.keys())
    }

    /// The owners that the ledger gives `key` to.
    pub fn owners_of(&self, key: &Key) -> Vec<OwnerId> {
        let past = self.board.past(key).filter(|past| matches!(past.record, Record::Set(_)));
        past.into_iter().flat_map(|past| past.holders.iter().copied().cloned()).collect()
    }

    /// `key` as it would be had we never written for `owner`, with what the others claim or
    /// hold. No owner sees its own doing, so none can select or deselect itself.
    pub fn seen_by(&self, owner: &OwnerId, key: &Key) -> Option<&'a str> {
        let Board { census, .. } = self.board;
        let claim = census.parties.get(owner).and_then(|party| party.claim());
        if claim.is_some_and(|c| c.keys.contains_key(key) || c.initial.contains_key(key))
            || self.board.past(key).is_some_and(|past| past.held_by(owner))
            || census.leftovers.contains_key(key)
        {
            self.has_looked_further.set(true);
            return self.look(owner, key);
        }
        *self.common.borrow_mut().entry(key.clone()).or_insert_with(|| self.look(owner, key))
    }

    fn look(&self, owner: &OwnerId, key: &Key) -> Option<&'a str> {
        let Board { census, situation: Situation { guard, memory, now, .. }, .. } = self.board;
        if bookkeeping::contains(key) {
            return None;
        }
        let mut contest = self.board.contest(key);
        // Another's removal of a key that this owner removes too is as much its own doing.
        let removes = |bid: &Bid<'_>| bid.wish == Some(&Wish::Absent);
        let also = contest.bids.iter().any(|bid| bid.owner == owner && removes(bid));
        contest.bids.retain(|bid| bid.owner != owner && !(also && removes(bid)));
        if census
            .leftovers
            .get(key)
            .is_some_and(|(_, kinds)| kinds.iter().any(|k| k == owner.kind()))
        {
            contest.leftover = None;
        }
        // Before the first round no one has a claim or has given one up.
        let undone = |past: &Past<'_>| past.held_by(owner) || also || census.parties.is_empty();
        if contest.bids.is_empty() && contest.past.is_some_and(undone) {
            return contest.original();
        }
        let outcome = contest.decide();
        let value = outcome.value;
        let barred = value != contest.actual
            && (contest.is_pinned_against(&outcome)
                || guard.check(key, value).is_err()
                || memory.refusals.of(key, value, *now).is_some());
        if barred { contest.actual } else { value }
    }
}
