//! Start-up taints: the kubelet registers them, and they go with the last key that is due.

use std::collections::BTreeMap;

use super::{
    census::Stance,
    change::Action,
    contest::{Bid, Contest, Outcome},
    draft::Drafter,
    messages,
};
use crate::model::{Claim, Key, OwnerId, Taints};

impl<'a> Drafter<'a> {
    /// Runs once every other key is settled.
    pub fn lift_startup_taints(&mut self) {
        let named = self.named_taints();
        for (&taint, owners) in &named {
            if self.draft.keys.contains_key(taint) {
                self.lift(taint, owners);
            }
            self.backers.entry(taint).or_default().extend(owners);
        }
        self.note_waits(&named);
    }

    /// A taint of ours that someone names as a start-up taint is not released. It passes to those
    /// who name it, and goes by their lift.
    pub fn until_lifted(&self, taint: &Key, contest: &Contest<'a>) -> Option<Outcome<'a>> {
        if !contest.is_let_go() {
            return None;
        }
        let names_it = |claim: &Claim| claim.startup_taints.contains(taint);
        let parties = self.board.census.parties.iter();
        let heirs = parties.filter(|(_, party)| party.claim().is_some_and(names_it));
        let heirs: Vec<_> = heirs.map(|(owner, _)| owner).collect();
        if heirs.is_empty() {
            // One that could name any taint must not keep all of them on.
            let is_named = |taints: &Taints| *taints != Taints::Any && taints.contains(taint);
            return self.awaited(taint, is_named).then(|| contest.unchanged());
        }
        Some(Outcome { holders: heirs, ..contest.unchanged() })
    }

    /// The taints that may be lifted, each with the selecting owners that name it.
    fn named_taints(&mut self) -> BTreeMap<&'a Key, Vec<&'a OwnerId>> {
        let situation = self.board.situation;
        let mut named: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (owner, party) in &self.board.census.parties {
            for taint in party.claim().into_iter().flat_map(|claim| &claim.startup_taints) {
                if let Err(veto) = situation.guard.check(taint, None) {
                    self.fail(
                        owner,
                        messages::vetoed(owner, taint, &format!("{taint} lifted"), veto),
                    );
                    continue;
                }
                if let Some(words) = situation.memory.refusals.of(taint, None, situation.now)
                    && self.draft.keys.contains_key(taint)
                {
                    self.fail(owner, messages::refused(Some(owner), taint, None, words));
                }
                named.entry(taint).or_default().push(owner);
            }
        }
        named
    }

    fn lift(&mut self, taint: &'a Key, owners: &[&'a OwnerId]) {
        let contest = self.board.contest(taint);
        let held = contest.past.is_some_and(|past| !past.record.wishes(None));
        let sets = |bid: &&Bid<'_>| bid.wish.map_or(held, |wish| wish.value().is_some());
        // One that keeps it on only until it is satisfied is in no conflict with the others.
        let waits = |bid: &&Bid<'_>| match bid.party.claim() {
            Some(claim) => claim.startup_taints.contains(taint),
            None => self.old.owners.get(bid.owner).is_some_and(|e| e.waiting.contains(taint)),
        };
        if let Some(setter) = contest.bids.iter().filter(sets).find(|bid| !waits(bid)) {
            let problems =
                owners.iter().map(|owner| messages::lift_overruled(owner, taint, setter.owner));
            self.draft.problems.extend(problems);
        } else if !contest.bids.iter().any(|bid| sets(&bid))
            && !owners.iter().any(|owner| self.unsatisfied.contains(owner))
            && !self.awaited(taint, |taints| taints.contains(taint))
        {
            // Lifts do not depend on one another, so that their order cannot matter.
            let unsatisfied = std::mem::take(&mut self.unsatisfied);
            self.write(taint, None, Action::Lift, owners);
            self.unsatisfied = unsatisfied;
        }
    }

    /// Whether someone whose wishes we do not know may name `taint`.
    fn awaited(&self, taint: &Key, is_among: impl Fn(&Taints) -> bool) -> bool {
        let census = self.board.census;
        census.unlisted.iter().any(&is_among)
            || census.parties.iter().any(|(id, party)| match &party.stance {
                Stance::Unknown(doubt) => is_among(&doubt.startup_taints),
                Stance::Unheard => {
                    self.old.owners.get(id).is_some_and(|e| e.waiting.contains(taint))
                }
                _ => false,
            })
    }

    fn note_waits(&mut self, named: &BTreeMap<&'a Key, Vec<&'a OwnerId>>) {
        let Self { board, draft, .. } = self;
        let still_on = |taint: &&Key| draft.keys.contains_key(taint);
        for (id, party) in &board.census.parties {
            let Some(entry) = draft.ledger.owners.get_mut(id) else { continue };
            match &party.stance {
                Stance::Claiming(claim) => {
                    entry.waiting = claim.startup_taints.iter().filter(still_on).cloned().collect();
                }
                Stance::Unknown(doubt) => {
                    let held_up =
                        named.keys().copied().filter(|t| doubt.startup_taints.contains(t));
                    entry.waiting = held_up.filter(still_on).cloned().collect();
                }
                _ => {}
            }
        }
    }
}
