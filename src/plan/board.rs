//! A census and the ledger arranged by key, and the Node as each owner's selector sees it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Situation, bookkeeping,
    census::{Census, Party},
    contest::{Bid, Contest, Past},
    guard::Veto,
    key::Key,
    ledger::Ledger,
    node::Node,
    owner::{OwnerId, Wish},
};

pub struct Board<'a> {
    pub situation: &'a Situation<'a>,
    pub node: &'a Node,
    pub census: &'a Census,
    /// The wishes that the guard turned down.
    pub vetoed: Vec<(&'a OwnerId, &'a Key, &'a Wish, Veto)>,
    bids: BTreeMap<&'a Key, Vec<Bid<'a>>>,
    pasts: BTreeMap<&'a Key, Past<'a>>,
}

impl<'a> Board<'a> {
    pub fn new(
        situation: &'a Situation<'a>,
        node: &'a Node,
        ledger: &'a Ledger,
        census: &'a Census,
    ) -> Self {
        let mut board = Self {
            situation,
            node,
            census,
            vetoed: Vec::new(),
            bids: BTreeMap::new(),
            pasts: BTreeMap::new(),
        };
        for (owner, entry) in &ledger.owners {
            let party = census.parties.get(owner);
            for (key, record) in entry.records() {
                let past = board.pasts.entry(key).or_insert_with(|| Past {
                    record,
                    holders: Vec::new(),
                    earlier: ledger.earlier.get(key),
                    orphaned: false,
                });
                past.holders.push(owner);
                past.orphaned |= party.is_some_and(Party::orphans);
                if let Some(party) = party.filter(|party| party.holds()) {
                    board.bids.entry(key).or_default().push(Bid { owner, party, wish: None });
                }
            }
        }
        for (owner, party) in &census.parties {
            for (key, wish) in party.claim().into_iter().flat_map(|claim| &claim.keys) {
                board.place(owner, party, key, wish);
            }
        }
        for bids in board.bids.values_mut() {
            bids.sort_by_key(|bid| (&bid.party.rank, bid.owner));
        }
        board
    }

    fn place(&mut self, owner: &'a OwnerId, party: &'a Party, key: &'a Key, wish: &'a Wish) {
        let wish = match self.situation.guard.check(key, wish.value()) {
            Ok(()) => Some(wish),
            Err(veto) => {
                self.vetoed.push((owner, key, wish, veto));
                // The owner has not dropped the key, so what it already has is held.
                if !self.pasts.get(key).is_some_and(|past| past.held_by(owner)) {
                    return;
                }
                None
            }
        };
        self.bids.entry(key).or_default().push(Bid { owner, party, wish });
    }

    /// Every key that someone has a stake in, or had.
    pub fn keys(&self) -> BTreeSet<&'a Key> {
        self.bids
            .keys()
            .chain(self.pasts.keys())
            .copied()
            .chain(self.census.leftovers.keys())
            .collect()
    }

    pub fn contest(&self, key: &Key) -> Contest<'_> {
        Contest {
            kind: key.kind(),
            actual: self.node.get(key),
            past: self.pasts.get(key),
            bids: self.bids.get(key).cloned().unwrap_or_default(),
            leftover: self.census.leftovers.get(key).copied(),
        }
    }

    pub fn views(&self) -> Views<'_> {
        Views(self)
    }
}

/// What a source may know of the Node.
pub struct Views<'a>(&'a Board<'a>);

impl<'a> Views<'a> {
    /// The real Node. Not for selectors.
    pub fn node(&self) -> &'a Node {
        self.0.node
    }

    /// `key` as it would be had we never written for `owner`, with what the others claim or
    /// hold. No owner sees its own doing, so none can select or deselect itself.
    pub fn seen_by(&self, owner: &OwnerId, key: &Key) -> Option<&'a str> {
        if bookkeeping::contains(key) {
            return None;
        }
        let mut contest = self.0.contest(key);
        contest.bids.retain(|bid| bid.owner != owner);
        if contest.bids.is_empty() && contest.past.is_some_and(|past| past.held_by(owner)) {
            return contest.original();
        }
        let value = contest.decide().value;
        let Situation { guard, memory, now, .. } = self.0.situation;
        let barred = value != contest.actual
            && (guard.check(key, value).is_err() || memory.refusals.of(key, value, *now).is_some());
        if barred { contest.actual } else { value }
    }
}
