//! A census and the ledger arranged by key.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Situation,
    census::{Census, Party},
    contest::{Bid, Contest, Past},
    guard::Veto,
    ledger::Ledger,
};
use crate::model::{Key, Node, OwnerId, Wish};

pub struct Board<'a> {
    pub situation: &'a Situation<'a>,
    pub node: &'a Node,
    pub census: &'a Census,
    /// The wishes that the guard turned down.
    pub vetoed: Vec<(&'a OwnerId, &'a Key, &'a Wish, Veto)>,
    bids: BTreeMap<&'a Key, Vec<Bid<'a>>>,
    pasts: BTreeMap<&'a Key, Past<'a>>,
    startup_taints: BTreeSet<&'a Key>,
}

impl<'a> Board<'a> {
    pub fn new(
        situation: &'a Situation<'a>,
        node: &'a Node,
        ledger: &'a Ledger,
        census: &'a Census,
    ) -> Self {
        let claims = census.parties.values().filter_map(Party::claim);
        let mut board = Self {
            situation,
            node,
            census,
            vetoed: Vec::new(),
            bids: BTreeMap::new(),
            pasts: BTreeMap::new(),
            startup_taints: claims.flat_map(|claim| &claim.startup_taints).collect(),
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
                past.orphaned |= party.is_some_and(|party| {
                    party.orphans(entry)
                        || party.claim().is_some_and(|claim| claim.disowned.contains(key))
                });
                if let Some(party) = party.filter(|party| party.holds()) {
                    board.bids.entry(key).or_default().push(Bid { owner, party, wish: None });
                }
            }
        }
        for (owner, party) in &census.parties {
            let Some(claim) = party.claim() else { continue };
            let initial = claim.initial.iter().filter(|(key, _)| ledger.is_due_from(owner, key));
            for (key, wish) in claim.keys.iter().chain(initial) {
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
                let content = party.claim().is_some_and(|claim| claim.content_with_guarded);
                if !content || self.node.get(key) != wish.value() {
                    self.vetoed.push((owner, key, wish, veto));
                }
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
            leftover: self.census.leftovers.get(key).map(|(why, _)| why.as_str()),
            pinned: self.census.pins.contains_key(key),
            awaits_lift: self.startup_taints.contains(key),
        }
    }

    pub fn past(&self, key: &Key) -> Option<&Past<'a>> {
        self.pasts.get(key)
    }
}
