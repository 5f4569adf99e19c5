//! Turns the owners' settled claims into the Node's next keys and ledger.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Situation,
    change::Action,
    deletions::Deletions,
    key_index::{Barrier, KeyIndex},
    ledger::{Earlier, Entry, Ledger},
    messages,
    ownership::Decision,
    queue_reports, recurrence, room,
    soaks::Ailment,
    startup_taints::Lifts,
    throttle::Rivals,
};
use crate::model::{
    HoldReason, Key, Keys, Kind, Limit, Mode, Owner, OwnerId, Problem, Wish, bookkeeping, put,
};

/// Past this many, an owner that is already unsatisfied gets no further problem. Each is a line in
/// the log.
const MANY_PROBLEMS: usize = 2000;

/// Where the fights with other writers stand in one pass.
pub struct ActiveFights {
    /// Keys that stay as the other writer has them, until their back-off ends.
    pub ceded: BTreeSet<Key>,
    pub rivals: Rivals,
}

/// The ledger annotation and the state label are not yet among its keys.
pub struct DesiredNode {
    pub keys: Keys,
    pub ledger: Ledger,
    /// What each change is, and for whom.
    pub causes: BTreeMap<Key, (Action, Option<OwnerId>)>,
    pub lifts: Lifts,
    /// For the ledger and the log.
    pub problems: Vec<Problem>,
    /// For the log alone.
    pub remarks: Vec<Problem>,
}

pub struct Builder<'a> {
    pub index: &'a KeyIndex<'a>,
    pub old: &'a Ledger,
    fights: &'a ActiveFights,
    pub deletions: &'a Deletions,
    pub desired: DesiredNode,
    /// Owners with a wish that is not met. Their start-up taints stay.
    pub unsatisfied: BTreeSet<&'a OwnerId>,
    /// The owners whose wish for each key has won.
    pub winners: HashMap<&'a Key, Vec<&'a OwnerId>>,
}

impl DesiredNode {
    pub fn build<'a>(
        index: &'a KeyIndex<'a>,
        fights: &'a ActiveFights,
        deletions: &'a Deletions,
        ailments: &[Ailment],
    ) -> Self {
        let (causes, lifts, problems, unsatisfied, winners) = Default::default();
        let (old, keys, remarks) =
            (index.ledger, index.node.keys.clone(), index.gated.remarks.clone());
        let desired = Self { keys, ledger: old.successor(), causes, lifts, problems, remarks };
        let mut builder = Builder { index, old, fights, deletions, desired, unsatisfied, winners };
        builder.open_entries();
        builder.report_shortages();
        let let_go = builder.startup_taints_let_go();
        for key in index.keys().into_iter().filter(|key| !let_go.contains(key)) {
            builder.decide_key(key);
        }
        builder.note_initial_keys();
        builder.note_reboots();
        builder.lift_startup_taints(let_go);
        builder.report_broken_owners();
        builder.report_queues(ailments);
        builder.report_fights();
        builder.report_churn();
        builder.set_owner_labels();
        builder.close_ledger(ailments)
    }

    pub fn put(&mut self, key: &Key, value: Option<&str>) {
        put(&mut self.keys, key, value);
    }
}

impl<'a> Builder<'a> {
    fn open_entries(&mut self) {
        let gated = self.index.gated;
        let open = |(id, owner): (&OwnerId, &Owner)| {
            let mut entry = self.old.owners.get(id).map(Entry::without_records).unwrap_or_default();
            entry.orphan = owner.orphan == Some(true);
            if owner.hold().is_none() {
                entry.follow(owner);
            }
            if owner.claim().is_some() {
                entry.due.clear();
            }
            if !owner.is_frozen() {
                entry.waiting.clear();
                entry.limited = false;
            }
            (id.clone(), entry)
        };
        self.desired.ledger.owners = gated.owners.iter().map(open).collect();
        for (id, claim) in gated.claims() {
            self.unsatisfied.extend((!claim.is_confirmed()).then_some(id));
            claim.problems.iter().for_each(|problem| self.fail(id, problem.clone()));
        }
        for &(owner, key, wish, veto) in &self.index.vetoed {
            self.fail(owner, messages::vetoed(owner, key, &wish.describe(key), veto));
        }
    }

    /// The owners that a limit leaves out share one problem, so that it has a bounded size.
    fn report_shortages(&mut self) {
        let gated = self.index.gated;
        for (id, shortage) in gated.shortages.iter().filter(|(_, it)| !it.keys.is_empty()) {
            self.unsatisfied.insert(id);
            let too_large = shortage.keys.iter().filter(|_| !shortage.is_of_ledger);
            self.desired.problems.extend(too_large.map(|key| messages::too_large(id, key)));
        }
        for limit in [Limit::Room, Limit::Work] {
            let ids = Vec::from_iter(gated.left_out().filter(|it| it.1 == limit).map(|it| it.0));
            self.desired
                .problems
                .extend((!ids.is_empty()).then(|| messages::left_out(limit, &ids)));
        }
    }

    pub fn decide_key(&mut self, key: &'a Key) {
        let state = self.index.state(key);
        let decision = state.decide();
        self.report_unmet_wishes(key, &decision);
        let winners: Vec<_> = decision.winners.iter().map(|stake| &stake.owner.id).collect();
        let concerned =
            if winners.is_empty() { Vec::from_iter(decision.made_for) } else { winners.clone() };
        self.winners.insert(key, winners);

        if decision.value == state.actual {
            return self.record(key, decision);
        }
        match self.write(key, decision.value, decision.action.clone(), &concerned) {
            Written::Yes => self.record(key, decision),
            Written::Later => self.record(key, state.unchanged()),
            // Its record goes, or the owner's bookkeeping would stay for ever.
            Written::Never => {}
        }
    }

    fn report_unmet_wishes(&mut self, key: &Key, decision: &Decision<'a>) {
        for stake in &decision.losers {
            if let (Some(wish), Some(winner)) = (stake.wish, decision.owners.first()) {
                self.fail(&stake.owner.id, messages::outranked(&stake.owner.id, key, wish, winner));
            }
        }
        for stake in &decision.winners {
            if let (Some(wish @ Wish::Set { value, mode: Mode::Keep }), Some(found)) =
                (stake.wish, decision.value)
                && value != found
            {
                let hint = stake.owner.claim().and_then(|claim| claim.how_to_replace);
                let (id, manager) = (&stake.owner.id, self.index.node.manager(key));
                self.fail(id, messages::taken(id, key, wish, found, manager, hint));
            }
        }
    }

    /// Changes `key` for `owners`, unless something stands in the way.
    pub fn write(
        &mut self,
        key: &Key,
        value: Option<&str>,
        action: Action,
        owners: &[&'a OwnerId],
    ) -> Written {
        let refused =
            |words| each_or_none(owners).map(move |o| messages::refused(o, key, value, words));
        match self.index.barrier(key, value) {
            // Wishes have passed the guard, so this is the release of a key that is now guarded.
            Some(Barrier::Guard(veto)) => {
                self.desired.remarks.push(messages::left_behind(
                    owners.first().copied(),
                    key,
                    veto,
                ));
                return Written::Never;
            }
            Some(Barrier::Pin) => self.desired.remarks.extend(self.index.gated.pins[key].clone()),
            Some(Barrier::Refusal(words)) => self.desired.problems.extend(refused(words)),
            Some(barrier) if barrier.is_harmless() => return Written::Later,
            Some(Barrier::Churn(_)) => {}
            None if self.fights.ceded.contains(key) => {}
            None => {
                self.desired.put(key, value);
                let cause = (action, owners.first().copied().cloned());
                self.desired.causes.insert(key.clone(), cause);
                return Written::Yes;
            }
        }
        self.unsatisfied.extend(owners);
        Written::Later
    }

    pub fn record(&mut self, key: &Key, decision: Decision<'_>) {
        let Some(record) = decision.record else { return };
        for owner in decision.owners {
            self.entry(owner).record(key.clone(), record.clone());
        }
        if let Some(before) = decision.before {
            let earlier = Earlier {
                value: before.value.to_owned(),
                restore: before.restore,
                removed: before.removed,
                rest: self.old.earlier.get(key).map(|e| e.rest.clone()).unwrap_or_default(),
            };
            self.desired.ledger.earlier.insert(key.clone(), earlier);
        }
    }

    /// Notes the keys that an owner gives only at first, and that could not be written yet.
    fn note_initial_keys(&mut self) {
        for (id, claim) in self.index.gated.claims().filter(|(_, it)| !it.initial.is_empty()) {
            // One that lost to another owner is not given later, to a node that is in use.
            let lost =
                |key: &Key| self.winners.get(key).is_some_and(|all| all.iter().any(|&o| o != id));
            let due = claim.initial.keys().filter(|key| {
                self.old.is_due_from(id, key) && !self.desired.keys.contains_key(key) && !lost(key)
            });
            self.entry(id).due = due.cloned().collect();
        }
        // A key can pass to an owner that still waits. That is not yet its coming to the node.
        for (id, hold) in self.index.gated.holds().filter(|(id, _)| !self.old.has_followed(id)) {
            let Some(verdict) = &hold.deferred else { continue };
            let initial = verdict.claim().into_iter().flat_map(|claim| claim.initial.keys());
            self.entry(id).due = initial.cloned().collect();
        }
    }

    fn note_reboots(&mut self) {
        let DesiredNode { keys, ledger, .. } = &mut self.desired;
        for owner in self.index.gated.owners.values().filter(|it| it.recurring.is_some()) {
            let entry = ledger.owners.entry(owner.id.clone()).or_default();
            recurrence::follow_boot(entry, owner, self.index.situation.boot_id, keys);
        }
    }

    fn report_broken_owners(&mut self) {
        for (id, hold) in self.index.gated.holds() {
            let HoldReason::Problem { problem, selects } = &hold.reason else { continue };
            if *selects || !self.entry(id).is_blank() {
                self.desired.problems.push(problem.clone());
            } else {
                self.desired.remarks.push(problem.clone());
            }
        }
    }

    fn report_fights(&mut self) {
        for (key, rival) in &self.fights.rivals {
            let winners = self.winners.get(key).map(Vec::as_slice).unwrap_or_default();
            if !winners.is_empty()
                || bookkeeping::contains(key)
                || self.index.gated.leftovers.contains_key(key)
            {
                let problems = each_or_none(winners)
                    .map(|owner| messages::fight(owner, key, rival.as_deref()));
                self.desired.problems.extend(problems);
            }
        }
    }

    fn report_churn(&mut self) {
        let Situation { memory, now, .. } = *self.index.situation;
        for key in &memory.churn.unstable(now) {
            let owner = self.winners.get(key).and_then(|winners| winners.first());
            self.desired.problems.extend(owner.map(|owner| messages::unstable(owner, key)));
            let mut claims = self.index.gated.claims();
            let of_set = claims.find(|(_, claim)| claim.set_prefixes.contains(key));
            self.desired.problems.extend(of_set.map(|(id, _)| messages::unstable_set(id, key)));
        }
    }

    fn set_owner_labels(&mut self) {
        let node = self.index.node;
        let present = node.keys.keys().filter(|key| {
            key.kind() == Kind::Label && key.name().starts_with(bookkeeping::OWNER_LABEL_PREFIX)
        });
        let mut labels: BTreeMap<_, _> = present.map(|key| (key.clone(), None)).collect();
        let has_any = !labels.is_empty();
        for (id, owner) in &self.index.gated.owners {
            // Most owners have no label, and to name one takes a digest.
            let may_have_one =
                if owner.claim().is_some() { owner.labels_its_nodes } else { has_any };
            if may_have_one && self.entry(id).owns_keys() {
                let label = bookkeeping::owner_label(id);
                let value = if owner.claim().is_some() { Some("") } else { node.get(&label) };
                labels.insert(label, value);
            }
        }
        for (label, value) in labels {
            if !self.fights.ceded.contains(&label) {
                self.desired.put(&label, value);
            }
        }
    }

    fn close_ledger(self, ailments: &[Ailment]) -> DesiredNode {
        let mut desired = self.desired;
        let gated = self.index.gated;
        let owners = &mut desired.ledger.owners;
        for (id, _) in gated.left_out().filter(|(_, limit)| *limit == Limit::Room) {
            if !self.old.has_followed(id) {
                owners.remove(id);
            }
        }
        owners.retain(|id, entry| {
            !entry.is_blank() || gated.is_frozen(id) && self.old.owners.get(id) == Some(entry)
        });
        let notes = |problems: &[Problem]| {
            let ids = problems.iter().map(|it| &it.id);
            let mut notes = self.old.notes(ids, |note| queue_reports::is_frozen(note, gated));
            queue_reports::add_terms(&mut notes, ailments);
            notes
        };
        desired.ledger.problems = notes(&desired.problems);
        if desired.ledger != *self.old
            && !room::has_room_for_reports(&desired.ledger, &desired.keys)
        {
            if gated.left_out().all(|(_, limit)| limit != Limit::Room) {
                desired.problems.push(messages::reports_left_out());
                desired.ledger.problems = notes(&desired.problems);
            }
            desired.ledger = room::shed_reports(&desired.ledger, &desired.keys);
        }
        desired
    }

    pub fn entry(&mut self, owner: &OwnerId) -> &mut Entry {
        self.desired.ledger.owners.entry(owner.clone()).or_default()
    }

    pub fn fail(&mut self, owner: &'a OwnerId, problem: Problem) {
        if self.unsatisfied.insert(owner) || self.desired.problems.len() < MANY_PROBLEMS {
            self.desired.problems.push(problem);
        }
    }
}

pub enum Written {
    Yes,
    Later,
    Never,
}

/// A problem belongs to each of `owners`, or to the node if there are none.
fn each_or_none<'a>(owners: &[&'a OwnerId]) -> impl Iterator<Item = Option<&'a OwnerId>> {
    owners.iter().copied().map(Some).chain(owners.is_empty().then_some(None))
}
