//! Start-up taints: the kubelet registers them, and they go with the last key that is due.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Purpose,
    change::Action,
    desired_node::Builder,
    doubt::{Cause, Doubts},
    key_index::Barrier,
    messages,
    node_view::Effort,
    ownership::{Decision, Stake},
};
use crate::model::{Effect, HoldReason, Key, Kind, Owner, OwnerId, Taints, Wait};

/// Start-up taints, each with the selecting owners that name it.
type Named<'a> = BTreeMap<&'a Key, Vec<&'a OwnerId>>;

/// What became of the start-up taints.
#[derive(Default)]
pub struct Lifts {
    /// Each taint that goes, with the places of the sources whose owners bear on that.
    pub made: BTreeMap<Key, BTreeSet<usize>>,
    /// Each that stays, with words that complete "it waits for".
    pub waiting: BTreeMap<Key, String>,
    /// The deleted owners that a taint waits for.
    pub deletions: BTreeMap<OwnerId, Wait>,
    /// Whether a taint is judged only once the pass builds again on its other changes.
    pub awaits_rebuild: bool,
}

impl<'a> Builder<'a> {
    /// The taints of ours that no one sets any longer, and that are or may be start-up taints.
    /// They are not released like other keys, because that would open the node.
    pub fn startup_taints_let_go(&self) -> BTreeSet<&'a Key> {
        let (index, old) = (self.index, self.old);
        let waiting = BTreeSet::from_iter(old.waiting().map(|(_, taint)| taint));
        let is_let_go = |taint: &&Key| {
            let state = index.state(taint);
            // An owner that could name any taint must not keep all of them on.
            let mut named = self.undecided().filter(|(taints, _)| **taints != Taints::Any);
            state.is_let_go()
                && (state.awaits_lift
                    || waiting.contains(taint)
                    || named.any(|(taints, _)| taints.contains(taint)))
        };
        crate::model::taints(&index.node.keys).filter(is_let_go).collect()
    }

    /// Runs once every other key is decided.
    pub fn lift_startup_taints(&mut self, let_go: BTreeSet<&'a Key>) {
        let mut named = self.named_taints();
        self.report_mismatched_effects(&named);
        self.report_unknown_boot();
        for taint in &let_go {
            named.entry(taint).or_default();
        }
        let due = self.due_taints(&named);
        for (&taint, owners) in &named {
            let state = self.index.state(taint);
            match (due.contains(taint), owners.is_empty()) {
                (true, true) => self.decide_key(taint),
                (true, false) => drop(self.write(taint, None, Action::Lift, owners)),
                (false, true) => self.record(taint, state.unchanged()),
                (false, false) => {}
            }
            if let_go.contains(taint) && !owners.is_empty() && self.desired.keys.contains_key(taint)
            {
                self.record(taint, self.pass_on(state.unchanged(), owners));
            }
            self.winners.entry(taint).or_default().extend(owners);
        }
        self.note_waiting(&named);
    }

    /// A taint that was put back stays ours under those who are to lift it. It changes hands only
    /// when none of its owners is among them, because each change of the ledger is a write.
    fn pass_on(&self, present: Decision<'a>, lifters: &[&'a OwnerId]) -> Decision<'a> {
        let staying =
            Vec::from_iter(lifters.iter().copied().filter(|it| present.owners.contains(it)));
        Decision {
            owners: if staying.is_empty() { lifters[..1].to_vec() } else { staying },
            ..present
        }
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
                if let Some(Barrier::Refusal(words)) = self.index.barrier(taint, None) {
                    self.fail(owner, messages::refused(Some(owner), taint, None, words));
                }
                named.entry(taint).or_default().push(owner);
            }
        }
        named
    }

    /// A taint with the right key and the wrong effect would keep the node closed in silence.
    fn report_mismatched_effects(&mut self, named: &Named<'a>) {
        let index = self.index;
        for found in crate::model::taints(&index.node.keys) {
            let is_accounted_for = || {
                named.contains_key(found)
                    || index.concerns_another(found, &OwnerId::nobody())
                    || self.undecided().any(|(taints, _)| taints.contains(found))
            };
            let meant = Effect::ALL.map(|effect| Key::taint(found.name(), effect));
            let Some((meant, owners)) = meant.iter().find_map(|it| named.get_key_value(it)) else {
                continue;
            };
            if found.kind() != Kind::Taint(Effect::PreferNoSchedule) && !is_accounted_for() {
                self.desired.problems.push(messages::effect_mismatch(owners[0], meant, found));
            }
        }
    }

    fn report_unknown_boot(&mut self) {
        let (index, gated) = (self.index, self.index.gated);
        if index.situation.boot_id.is_none() && index.situation.purpose != Purpose::Forecast {
            let needs_it = |it: &&Owner| it.recurring_taints().any(|(_, it)| it.every_boot);
            let owners = gated.owners.values().filter(needs_it);
            self.desired.problems.extend(owners.map(|owner| messages::boot_unknown(&owner.id)));
        }
    }

    /// All are judged before any is written, so that their order cannot matter.
    fn due_taints(&mut self, named: &Named<'a>) -> BTreeSet<&'a Key> {
        let (index, mut ready) = (self.index, Vec::new());
        for (&taint, owners) in named {
            if self.desired.keys.contains_key(taint) {
                match self.obstacle(taint, owners) {
                    Some(what) => drop(self.desired.lifts.waiting.insert(taint.clone(), what)),
                    None => ready.push((taint, owners)),
                }
            }
        }
        // Another change may bring in an owner that names the taint. The pass builds again on the
        // result, and the lift joins the same patch then.
        let forgets =
            |key: &Key| key.kind() == Kind::Label && !self.desired.ledger.earlier.contains_key(key);
        let is_settled =
            self.desired.keys == index.node.keys && !self.old.earlier.keys().any(forgets);
        self.desired.lifts.awaits_rebuild = !ready.is_empty() && !is_settled;
        if ready.is_empty() || !is_settled || !index.situation.may_lift {
            let what = |(taint, _): (&Key, _)| (taint.clone(), "a fresh read of its owners".into());
            self.desired.lifts.waiting.extend(ready.into_iter().map(what));
            return BTreeSet::new();
        }

        let effort = Effort::default();
        let mut doubts = Doubts::new(index, &effort, self.deletions);
        let mut due = BTreeSet::new();
        for (taint, owners) in ready {
            let Some(cause) = doubts.about(taint, owners) else {
                self.desired.lifts.made.insert(taint.clone(), doubts.sources());
                due.insert(taint);
                continue;
            };
            self.desired.lifts.waiting.insert(taint.clone(), cause.to_string());
            if let Cause::Deletion(id, wait) = cause {
                // In the ledger, the wait outlasts a restart of the agent.
                self.entry(&id).waiting.insert(taint.clone());
                self.desired.lifts.deletions.insert(id, wait);
            }
        }
        due
    }

    /// What `taint` waits for, of the things that need no search. If another owner sets it, that is
    /// a problem of `owners`.
    fn obstacle(&mut self, taint: &Key, owners: &[&'a OwnerId]) -> Option<String> {
        let (gated, state) = (self.index.gated, self.index.state(taint));
        let is_recorded_on = state.recorded.is_some_and(|it| !it.record.wishes(None));
        let sets = |it: &&Stake<'_>| it.wish.map_or(is_recorded_on, |wish| wish.value().is_some());
        let setters: Vec<_> = state.stakes.iter().filter(sets).map(|stake| stake.owner).collect();
        // An owner that has put the taint back also sets it. But that owner will lift it too, so
        // only a setter that does not name it as a start-up taint is in conflict with `owners`.
        let rival = setters.iter().find(|setter| match setter.claim() {
            Some(claim) => !claim.startup_taints.contains(taint),
            None => {
                !self.old.owners.get(&setter.id).is_some_and(|it| it.waiting.contains(taint))
                    && !gated.returning.get(&setter.id).is_some_and(|it| it.contains_key(taint))
            }
        });
        if let Some(rival) = rival {
            let overruled = |owner: &&OwnerId| messages::lift_overruled(owner, taint, &rival.id);
            self.desired.problems.extend(owners.iter().map(overruled));
            return Some(format!("{}, which sets it", rival.id));
        }
        let unsatisfied = owners.iter().find(|owner| self.unsatisfied.contains(*owner));
        let unsatisfied = unsatisfied.and_then(|id| gated.get(id)).or(setters.first().copied());
        let undecided = self.undecided().find(|(taints, _)| taints.contains(taint));
        match (unsatisfied, undecided) {
            (Some(owner), _) | (None, Some((_, Some(owner)))) => Some(messages::awaited(owner)),
            (None, Some((_, None))) => Some("a source whose owners are not known".into()),
            (None, None) => None,
        }
    }

    /// What each held owner, and each source that has not listed, may turn out to name.
    fn undecided(&self) -> impl Iterator<Item = (&'a Taints, Option<&'a Owner>)> + use<'a> {
        let gated = self.index.gated;
        let held =
            gated.owners.values().filter_map(|it| Some((&it.hold()?.startup_taints, Some(it))));
        held.chain(gated.unlisted.iter().map(|taints| (taints, None)))
    }

    /// Notes under each owner the taints that are still on, and that it names or may name.
    fn note_waiting(&mut self, named: &Named<'a>) {
        let has_a_state = self.old.state().is_some() || self.index.gated.claims().next().is_some();
        let has_unnamed = named.values().any(Vec::is_empty);
        for (id, owner) in &self.index.gated.owners {
            let mut taints: Vec<_> = match (owner.claim(), owner.hold()) {
                (Some(claim), _) => claim.startup_taints.iter().collect(),
                (_, Some(hold)) => match &hold.startup_taints {
                    Taints::Only(taints) => taints.iter().collect(),
                    Taints::Any => named.keys().copied().collect(),
                },
                _ => Vec::new(),
            };
            // A taint that it put back is a start-up taint for as long as the owner has it.
            if has_unnamed && let Some(entry) = self.old.owners.get(id) {
                let is_unnamed = |taint: &&Key| named.get(taint).is_some_and(Vec::is_empty);
                taints.extend(entry.waiting.iter().filter(is_unnamed));
            }
            taints.retain(|taint| self.desired.keys.contains_key(taint));
            for &taint in &taints {
                let waiting = &mut self.desired.lifts.waiting;
                waiting.entry(taint.clone()).or_insert_with(|| messages::awaited(owner));
            }
            let is_worth_a_write = match owner.verdict.hold_reason() {
                // These holds end by themselves, so a node with no state label is spared the write.
                // A node that has the label must not say `ok` while it is closed.
                Some(HoldReason::Timer(_) | HoldReason::Chore) => has_a_state,
                Some(HoldReason::Unlisted | HoldReason::NotEnforced | HoldReason::NotInFiles) => {
                    false
                }
                _ => true,
            };
            if is_worth_a_write && (owner.is_frozen() || !taints.is_empty()) {
                let waiting = &mut self.entry(id).waiting;
                waiting.retain(|_| !owner.is_frozen());
                waiting.extend(taints.into_iter().cloned());
            }
        }
    }
}
