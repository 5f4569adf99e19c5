//! Start-up taints: the kubelet registers them, and they go with the last key that is due.

use std::collections::BTreeMap;

use super::{
    change::Action,
    desired_node::Builder,
    key_index::Barrier,
    messages,
    ownership::{Decision, KeyState, Stake},
};
use crate::model::{Key, OwnerId, Taints, Verdict};

/// Start-up taints, each with the selecting owners that name it.
type Named<'a> = BTreeMap<&'a Key, Vec<&'a OwnerId>>;

impl<'a> Builder<'a> {
    /// Runs once every other key is decided.
    pub fn lift_startup_taints(&mut self) {
        let named = self.named_taints();
        // All are judged before any is written, so that their order cannot matter.
        let due: Vec<_> =
            named.iter().filter(|(taint, owners)| self.is_due(taint, owners)).collect();
        for (taint, owners) in due {
            self.write(taint, None, Action::Lift, owners);
        }
        for (&taint, owners) in &named {
            self.winners.entry(taint).or_default().extend(owners);
        }
        self.note_waiting(&named);
    }

    /// A taint of ours that someone names as a start-up taint is not released. It passes to those
    /// who name it, and goes by their lift.
    pub fn keep_until_lifted(&self, taint: &Key, state: &KeyState<'a>) -> Option<Decision<'a>> {
        if !state.is_let_go() {
            return None;
        }
        if !state.awaits_lift {
            // An owner that could name any taint must not keep all of them on.
            let mut named = self.undecided().filter(|taints| **taints != Taints::Any);
            return named.any(|taints| taints.contains(taint)).then(|| state.unchanged());
        }
        let heirs = self.index.gated.claims().filter(|(_, it)| it.startup_taints.contains(taint));
        Some(Decision { owners: heirs.map(|(id, _)| id).collect(), ..state.unchanged() })
    }

    /// Leaves out those that the guard protects.
    fn named_taints(&mut self) -> Named<'a> {
        let mut named = Named::new();
        for (owner, claim) in self.index.gated.claims() {
            for taint in &claim.startup_taints {
                if let Err(veto) = self.index.situation.guard.check(taint, None) {
                    let wish = format!("{taint} lifted");
                    self.fail(owner, messages::vetoed(owner, taint, &wish, veto));
                    continue;
                }
                if self.desired.keys.contains_key(taint)
                    && let Some(Barrier::Refusal(words)) = self.index.barrier(taint, None)
                {
                    self.fail(owner, messages::refused(Some(owner), taint, None, words));
                }
                named.entry(taint).or_default().push(owner);
            }
        }
        named
    }

    /// Whether `taint` is on and is to go now. If another owner sets it, that is a problem of `owners`.
    fn is_due(&mut self, taint: &Key, owners: &[&'a OwnerId]) -> bool {
        if !self.desired.keys.contains_key(taint) {
            return false;
        }
        let state = self.index.state(taint);
        let is_recorded_on = state.recorded.is_some_and(|it| !it.record.wishes(None));
        let sets = |it: &&Stake<'_>| it.wish.map_or(is_recorded_on, |wish| wish.value().is_some());
        let setters: Vec<_> = state.stakes.iter().filter(sets).map(|stake| stake.owner).collect();
        // One that keeps it on only until it is satisfied itself is in no conflict with the others.
        let rival = setters.iter().find(|setter| match setter.claim() {
            Some(claim) => !claim.startup_taints.contains(taint),
            None => !self.old.owners.get(&setter.id).is_some_and(|e| e.waiting.contains(taint)),
        });
        if let Some(rival) = rival {
            let overruled = |owner: &&OwnerId| messages::lift_overruled(owner, taint, &rival.id);
            self.desired.problems.extend(owners.iter().map(overruled));
        }
        setters.is_empty()
            && !owners.iter().any(|owner| self.unsatisfied.contains(owner))
            && !self.undecided().any(|taints| taints.contains(taint))
    }

    /// What each held owner, and each source that has not listed, may turn out to name.
    fn undecided(&self) -> impl Iterator<Item = &'a Taints> {
        let gated = self.index.gated;
        gated.unlisted.iter().chain(gated.holds().map(|(_, hold)| &hold.startup_taints))
    }

    /// Notes under each owner the taints that are still on, and that it names or may name.
    fn note_waiting(&mut self, named: &Named<'a>) {
        for (id, owner) in &self.index.gated.owners {
            let taints: Vec<_> = match &owner.verdict {
                Verdict::Claims(claim) => claim.startup_taints.iter().collect(),
                Verdict::Held(hold) if owner.has_problem() => {
                    named.keys().copied().filter(|it| hold.startup_taints.contains(it)).collect()
                }
                _ => continue,
            };
            let still_on = taints.into_iter().filter(|taint| self.desired.keys.contains_key(taint));
            self.entry(id).waiting = still_on.cloned().collect();
        }
    }
}
