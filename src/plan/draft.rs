//! Turns a settled census into the Node's next keys and ledger.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    board::Board,
    census::{Party, Sight, Stance},
    change::Action,
    contest::Outcome,
    fights::Rivals,
    ledger::{Earlier, Entry, Ledger},
    messages,
    timers::Clocks,
};
use crate::model::{Edits, Key, Keys, Kind, Mode, OwnerId, Problem, Wish, bookkeeping, put};

/// Where fights with other writers stand in this pass.
pub struct Truce {
    /// Keys that stay as the other writer has them.
    pub ceded: BTreeSet<Key>,
    pub rivals: Rivals,
}

/// The result. The ledger annotation and the state label are not yet among its keys.
pub struct Draft {
    pub keys: Keys,
    pub ledger: Ledger,
    pub causes: BTreeMap<Key, (Action, Option<OwnerId>)>,
    /// The keys that change or are newly recorded.
    pub asked: Edits,
    /// For the ledger and the log.
    pub problems: Vec<Problem>,
    /// For the log alone.
    pub remarks: Vec<Problem>,
    pub sight: Sight,
    pub clocks: Clocks,
}

pub struct Drafter<'a> {
    pub board: &'a Board<'a>,
    pub old: &'a Ledger,
    pub truce: &'a Truce,
    pub draft: Draft,
    /// Owners with a wish that is not met. Their start-up taints stay.
    pub unsatisfied: BTreeSet<&'a OwnerId>,
    /// Who wants each key as it is now, present or absent.
    pub backers: BTreeMap<&'a Key, Vec<&'a OwnerId>>,
}

pub fn draft<'a>(board: &'a Board<'a>, old: &'a Ledger, truce: &'a Truce) -> Draft {
    let mut drafter = Drafter {
        board,
        old,
        truce,
        draft: Draft {
            keys: board.node.keys.clone(),
            ledger: old.successor(),
            causes: BTreeMap::new(),
            asked: Edits::new(),
            problems: Vec::new(),
            remarks: board.census.remarks.clone(),
            sight: board.census.sight.clone(),
            clocks: board.census.clocks.clone(),
        },
        unsatisfied: BTreeSet::new(),
        backers: BTreeMap::new(),
    };
    drafter.open_entries();
    for key in board.keys() {
        drafter.settle_key(key);
    }
    drafter.note_initialisation();
    drafter.lift_startup_taints();
    drafter.report_doubts();
    drafter.report_fights();
    drafter.mark_holds();
    drafter.close_ledger()
}

impl<'a> Drafter<'a> {
    fn open_entries(&mut self) {
        for (id, party) in &self.board.census.parties {
            let mut entry = self.old.owners.get(id).map(Entry::without_records).unwrap_or_default();
            entry.orphan = party.orphan;
            if !party.holds() {
                let revision = party.claim().and(party.revision.as_ref());
                entry.uid = revision.map(|revision| revision.uid.clone());
                entry.generation = revision.map(|revision| revision.generation);
                entry.idle = party.claim().is_some_and(|claim| claim.idle);
                let millis = revision.and(party.turn.as_millis().try_into().ok());
                entry.turn_millis = millis.filter(|&millis| millis > 0);
                entry.priority =
                    entry.turn_millis.and(party.rank.as_ref()).map(|rank| rank.priority.0);
                self.unsatisfied.extend(entry.idle.then_some(id));
            }
            if party.stance != Stance::Unheard {
                entry.waiting.clear();
            }
            self.draft.ledger.owners.insert(id.clone(), entry);
            for problem in party.claim().into_iter().flat_map(|claim| &claim.problems) {
                self.fail(id, problem.clone());
            }
        }
        for &(owner, key, wish, veto) in &self.board.vetoed {
            self.fail(owner, messages::vetoed(owner, key, &wish.describe(key), veto));
        }
    }

    fn settle_key(&mut self, key: &'a Key) {
        let contest = self.board.contest(key);
        if let Some(outcome) = self.until_lifted(key, &contest) {
            return self.record(key, outcome);
        }
        let outcome = contest.decide();
        self.report_setbacks(key, &outcome);
        let winners: Vec<_> = outcome.winners.iter().map(|bid| bid.owner).collect();
        let concerned =
            if winners.is_empty() { Vec::from_iter(outcome.owner) } else { winners.clone() };
        self.backers.insert(key, winners);

        if contest.is_pinned_against(&outcome) {
            self.unsatisfied.extend(&concerned);
            self.draft.remarks.extend(self.board.census.pins.get(key).cloned().flatten());
            return self.record(key, contest.unchanged());
        }
        // Wishes have passed the guard, so this is a release of something now guarded.
        // Its record goes, or the owner's bookkeeping would stay for ever.
        if outcome.value != contest.actual
            && let Err(veto) = self.board.situation.guard.check(key, outcome.value)
        {
            return self.draft.remarks.push(messages::left_behind(outcome.owner, key, veto));
        }
        // A new record needs room on the Node, and can be refused, even if the key stays as it is.
        let newly_held = |holder: &&OwnerId| !contest.past.is_some_and(|past| past.held_by(holder));
        let costs = outcome.value != contest.actual || outcome.holders.iter().any(newly_held);
        if costs && !self.write(key, outcome.value, outcome.action.clone(), &concerned) {
            return self.record(key, contest.unchanged());
        }
        self.record(key, outcome);
    }

    fn report_setbacks(&mut self, key: &Key, outcome: &Outcome<'a>) {
        for bid in &outcome.losers {
            if let (Some(wish), Some(winner)) = (bid.wish, outcome.holders.first()) {
                self.fail(bid.owner, messages::outranked(bid.owner, key, wish, winner));
            }
        }
        for bid in &outcome.winners {
            if let (Some(wish @ Wish::Set { value, mode: Mode::Keep }), Some(found)) =
                (bid.wish, outcome.value)
                && value != found
            {
                let hint = bid.party.claim().and_then(|claim| claim.how_to_replace);
                let manager = self.board.node.manager(key);
                self.fail(bid.owner, messages::taken(bid.owner, key, wish, found, manager, hint));
            }
        }
    }

    /// Changes `key` for `owners`, unless a refusal or a fight stands in the way.
    pub fn write(
        &mut self,
        key: &Key,
        value: Option<&str>,
        action: Action,
        owners: &[&'a OwnerId],
    ) -> bool {
        let situation = self.board.situation;
        let refusal = situation.memory.refusals.of(key, value, situation.now);
        if refusal.is_some() || self.truce.ceded.contains(key) {
            self.unsatisfied.extend(owners);
        }
        // A withheld key leaves its owners satisfied and has the problem of a refused one, so
        // that a trial patch differs from the real one in nothing else.
        if let Some(words) = refusal.or(situation.withheld.contains(key).then_some("")) {
            let problems =
                each_or_none(owners).map(|owner| messages::refused(owner, key, value, words));
            self.draft.problems.extend(problems);
            return false;
        }
        if self.truce.ceded.contains(key) {
            return false;
        }
        self.draft.put(key, value);
        self.draft.asked.insert(key.clone(), value.map(str::to_owned));
        if value != self.board.node.get(key) {
            self.draft.causes.insert(key.clone(), (action, owners.first().copied().cloned()));
        }
        true
    }

    fn record(&mut self, key: &Key, outcome: Outcome<'_>) {
        let Some(record) = outcome.record else { return };
        for holder in outcome.holders {
            self.entry(holder).record(key.clone(), record.clone());
        }
        if let Some(before) = outcome.before {
            let rest = self.old.earlier.get(key).map(|e| e.rest.clone()).unwrap_or_default();
            let earlier = Earlier {
                value: before.value.to_owned(),
                restore: before.restore,
                removed: before.removed,
                rest,
            };
            self.draft.ledger.earlier.insert(key.clone(), earlier);
        }
    }

    fn note_initialisation(&mut self) {
        for (id, party) in &self.board.census.parties {
            if let Some(claim) = party.claim() {
                // One that lost to another owner is not given later, to a node that is in use.
                let lost = |key: &Key| {
                    self.backers.get(key).is_some_and(|all| all.iter().any(|&o| o != id))
                };
                let due = claim.initial.keys().filter(|key| {
                    self.old.is_due_from(id, key)
                        && !self.draft.keys.contains_key(key)
                        && !lost(key)
                });
                self.entry(id).due = due.cloned().collect();
            }
        }
    }

    fn report_doubts(&mut self) {
        for (id, party) in &self.board.census.parties {
            let Stance::Unknown(doubt) = &party.stance else { continue };
            if doubt.selects || !self.entry(id).is_blank() {
                self.draft.problems.push(doubt.problem.clone());
            } else {
                self.draft.remarks.push(doubt.problem.clone());
            }
        }
    }

    fn report_fights(&mut self) {
        for (key, rival) in &self.truce.rivals {
            let backers = self.backers.get(key).map(Vec::as_slice).unwrap_or_default();
            if !backers.is_empty()
                || bookkeeping::contains(key)
                || self.board.census.leftovers.contains_key(key)
            {
                let problems = each_or_none(backers)
                    .map(|owner| messages::fight(owner, key, rival.as_deref()));
                self.draft.problems.extend(problems);
            }
        }
    }

    fn mark_holds(&mut self) {
        let node = self.board.node;
        let carried = node.keys.keys().filter(|key| {
            key.kind() == Kind::Label && key.name().starts_with(bookkeeping::MARKER_PREFIX)
        });
        let mut markers: BTreeMap<Key, Option<&str>> =
            carried.map(|key| (key.clone(), None)).collect();
        for (id, party) in &self.board.census.parties {
            if self.entry(id).owns_keys() {
                let marker = bookkeeping::marker(id);
                let value = match party {
                    Party { stance: Stance::Claiming(_), marked, .. } => marked.then_some(""),
                    _ => node.get(&marker),
                };
                markers.insert(marker, value);
            }
        }
        for (marker, value) in markers {
            if !self.truce.ceded.contains(&marker) {
                self.draft.put(&marker, value);
            }
        }
    }

    fn close_ledger(self) -> Draft {
        let mut draft = self.draft;
        let parties = &self.board.census.parties;
        let unheard = |id: &OwnerId| parties.get(id).is_some_and(|p| p.stance == Stance::Unheard);
        draft.ledger.owners.retain(|id, entry| {
            unheard(id) && self.old.owners.contains_key(id) || !entry.is_blank()
        });
        draft.ledger.problems =
            self.old.notes(draft.problems.iter().map(|problem| &problem.id), unheard);
        draft
    }

    pub fn entry(&mut self, owner: &OwnerId) -> &mut Entry {
        self.draft.ledger.owners.entry(owner.clone()).or_default()
    }

    pub fn fail(&mut self, owner: &'a OwnerId, problem: Problem) {
        self.unsatisfied.insert(owner);
        self.draft.problems.push(problem);
    }
}

impl Draft {
    pub fn put(&mut self, key: &Key, value: Option<&str>) {
        put(&mut self.keys, key, value);
    }
}

/// A problem belongs to each of `owners`, or to the node if there are none.
fn each_or_none<'a>(owners: &[&'a OwnerId]) -> impl Iterator<Item = Option<&'a OwnerId>> {
    owners.iter().copied().map(Some).chain(owners.is_empty().then_some(None))
}
