//! The stage between the sources and the planner: it decides whose verdict counts now.
//!
//! Each owner passes the gates in turn: a cycle of selectors, `dryRun`, its timers, its limit and
//! rollout, the room on the Node, and its first sweep. A gate that is shut replaces the verdict with
//! a [`Hold`] that says why. An owner that only the ledger still names is deleted if its source has
//! listed, and held if not.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Purpose, Situation,
    ledger::{Entry, Ledger},
    listing::{Lister, Listing, Pins, Report},
    node_view::NodeView,
    recurrence,
    room::{Room, Shortage},
    slots::{self, Needs, SlotGate},
    sweeps::{self, Sweeps},
    timers::{Clock, Clocks, Phase},
};
use crate::model::{
    Bound, Claim, Hold, HoldReason, Key, Limit, Node, Owner, OwnerId, Pace, Problem, Queue, Quota,
    Standing, Taints, Timer, Verdict, Wait, Wish,
};

/// What the sources ask of this node, past the gates.
#[derive(Debug, Default, PartialEq)]
pub struct Gated {
    /// Those that have a claim, a hold or a slot, or that the ledger names.
    pub(super) owners: BTreeMap<OwnerId, Owner>,
    /// The rest, which cost the planner nothing.
    bystanders: Vec<Owner>,
    /// Timers that hold no owner: those that a forecast looks past, and that of a deletion.
    pub(super) other_waits: BTreeMap<OwnerId, HoldReason>,
    /// The start-up taints that each owner puts back now.
    pub(super) returning: BTreeMap<OwnerId, BTreeMap<Key, Wish>>,
    /// With which each owner that is queued repairs what it has.
    pub(super) repairs: BTreeMap<OwnerId, BTreeMap<Key, Wish>>,
    pub(super) needs: Needs,
    /// Owners that are followed, but for which the Node has too little room.
    pub(super) shortages: BTreeMap<OwnerId, Shortage>,
    /// Each with the reason, and the kinds of owner of the source that gave it.
    pub(super) leftovers: BTreeMap<Key, (String, Vec<String>)>,
    pub(super) pins: Pins,
    pub(super) remarks: Vec<Problem>,
    /// The start-up taints that each source could name once it has listed.
    pub(super) unlisted: Vec<Taints>,
    listed_kinds: Vec<String>,
    pub(super) clocks: Clocks,
}

impl Gated {
    pub fn all(&self) -> impl Iterator<Item = &Owner> {
        self.owners.values().chain(&self.bystanders)
    }

    /// None for an owner that has nothing to do with this node.
    pub fn get(&self, id: &OwnerId) -> Option<&Owner> {
        self.owners.get(id)
    }

    /// Also one that has just let go of the node.
    pub fn find(&self, id: &OwnerId) -> Option<&Owner> {
        self.get(id).or_else(|| self.bystanders.iter().find(|owner| owner.id == *id))
    }

    /// Why the agent leaves this owner alone, also if this plan looks past that.
    pub fn hold_reason(&self, id: &OwnerId) -> Option<&HoldReason> {
        self.other_waits.get(id).or_else(|| self.owners.get(id)?.verdict.hold_reason())
    }

    pub fn hold_reasons(&self) -> impl Iterator<Item = (&OwnerId, &HoldReason)> {
        let held = self.holds().map(|(id, hold)| (id, &hold.reason));
        self.other_waits.iter().chain(held.filter(|(id, _)| !self.other_waits.contains_key(id)))
    }

    /// The limit that keeps this owner, or some of its keys, off the node.
    pub fn limit_on(&self, id: &OwnerId) -> Option<Limit> {
        self.limit_of(self.owners.get(id)?)
    }

    fn limit_of(&self, owner: &Owner) -> Option<Limit> {
        match owner.verdict.hold_reason() {
            Some(HoldReason::LeftOut(limit)) => Some(*limit),
            _ => self.shortages.get(&owner.id).filter(|it| it.is_of_ledger).map(|_| Limit::Room),
        }
    }

    pub fn left_out(&self) -> impl Iterator<Item = (&OwnerId, Limit)> {
        self.owners.iter().filter_map(|(id, owner)| Some((id, self.limit_of(owner)?)))
    }

    pub fn waits(&self) -> impl Iterator<Item = (&OwnerId, Wait)> {
        self.hold_reasons().filter_map(|(id, reason)| match reason {
            HoldReason::Timer(wait) => Some((id, *wait)),
            _ => None,
        })
    }

    pub fn queues(&self) -> impl Iterator<Item = (&OwnerId, Queue)> {
        self.holds().filter_map(|(id, hold)| match hold.reason {
            HoldReason::Queued(queue) => Some((id, queue)),
            _ => None,
        })
    }

    /// Whether a change is on its way, and needs only a slot. One that a reached limit or a paused
    /// rollout keeps out may never come.
    pub fn awaits_a_slot(&self) -> bool {
        let is_full = |id| {
            self.get(id).and_then(Owner::limit).is_some_and(|it| it.standing == Standing::Full)
        };
        self.queues().any(|(id, queue)| match queue {
            Queue::Slot(Bound::Limit) => !is_full(id),
            Queue::Slot(Bound::Rollout) => true,
            _ => false,
        })
    }

    /// Whether every source has listed, and can say what each of its owners wants.
    pub fn is_complete(&self) -> bool {
        let mut reasons = self.all().filter_map(|owner| owner.verdict.ungated().hold_reason());
        self.unlisted.is_empty()
            && !reasons.any(HoldReason::lacks_an_answer)
            && self.claims().all(|(_, claim)| claim.undecided.is_none())
    }

    /// Whether the plan follows what this owner wants now, or its deletion.
    pub fn follows(&self, id: &OwnerId) -> bool {
        self.has_listed(id) && !self.is_frozen(id)
    }

    pub(super) fn is_frozen(&self, id: &OwnerId) -> bool {
        self.owners.get(id).is_some_and(Owner::is_frozen)
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = (&OwnerId, &Claim)> {
        self.owners.iter().filter_map(|(id, owner)| Some((id, owner.claim()?)))
    }

    pub(super) fn holds(&self) -> impl Iterator<Item = (&OwnerId, &Hold)> {
        self.owners.iter().filter_map(|(id, owner)| Some((id, owner.hold()?)))
    }

    pub(super) fn has_listed(&self, id: &OwnerId) -> bool {
        self.listed_kinds.iter().any(|kind| kind == id.kind())
    }

    pub(super) fn has_listed_kinds(&self, kinds: &[String]) -> bool {
        kinds.iter().all(|kind| self.listed_kinds.contains(kind))
    }

    /// Takes in what a source says of the node as a whole, and returns its owners.
    fn hear(&mut self, source: &Lister<'_>, report: Report) -> Vec<Owner> {
        match report {
            Report::Listed(Listing { owners, leftovers, pins }) => {
                self.listed_kinds.extend_from_slice(&source.kinds);
                self.pins.extend(pins);
                let with_kinds = |(key, why)| (key, (why, source.kinds.clone()));
                self.leftovers.extend(leftovers.into_iter().map(with_kinds));
                owners
            }
            Report::Unlisted { could_name, remark } => {
                self.unlisted.push(could_name);
                self.remarks.extend(remark);
                Vec::new()
            }
        }
    }
}

pub struct Gates<'a> {
    pub situation: &'a Situation<'a>,
    pub node: &'a Node,
    pub ledger: &'a Ledger,
    /// The verdicts that replace those of owners that never settle, or cost too much to.
    pub cycles: &'a BTreeMap<OwnerId, Verdict>,
    pub waives_timers: bool,
    /// The owners that wait for no timer, because their waits alone would make a cycle.
    pub untimed: &'a BTreeSet<OwnerId>,
}

impl Gates<'_> {
    /// Asks every source once.
    pub fn ask(&self, view: &NodeView<'_>, room: &mut Room<'_>) -> Gated {
        let mut gated = Gated::default();
        let mut unreported: BTreeSet<_> = self.ledger.mentioned().collect();
        for source in self.situation.counted_sources() {
            for mut owner in gated.hear(source, (source.list)(view)) {
                let is_recorded = unreported.remove(&owner.id);
                self.pass(&mut gated, room, &mut owner, source.observe);
                if let Some(HoldReason::Timer(_)) = owner.verdict.hold_reason() {
                    // What a source sweeps follows from its owners' verdicts, and waits with them.
                    gated.leftovers.retain(|_, (_, kinds)| *kinds != source.kinds);
                }
                let has_a_say = matches!(owner.verdict, Verdict::Claims(_) | Verdict::Held(_));
                let has_a_slot =
                    owner.limit().into_iter().chain(owner.at_once()).any(Quota::is_held);
                if is_recorded || has_a_say || has_a_slot {
                    gated.owners.insert(owner.id.clone(), owner);
                } else {
                    gated.bystanders.push(owner);
                }
            }
        }
        for id in unreported {
            let mut owner = self.recall(&gated, id);
            self.pass(&mut gated, room, &mut owner, false);
            gated.owners.insert(id.clone(), owner);
        }
        self.room_gate(&mut gated, room);
        self.sweep_gate(&mut gated);
        gated
    }

    /// An owner that the ledger names, and that no source has reported.
    fn recall(&self, gated: &Gated, id: &OwnerId) -> Owner {
        if !gated.has_listed(id) {
            let is_enforced = self.situation.counted_sources().any(|source| source.answers_for(id));
            let reason = if is_enforced { HoldReason::Unlisted } else { HoldReason::NotEnforced };
            return Owner::unranked(id.clone(), Verdict::held(reason, Taints::NONE));
        }
        let millis = self.ledger.owners.get(id).and_then(|entry| entry.turn_millis);
        let turn = Duration::from_millis(millis.unwrap_or(0).into());
        let pace = Pace { turn, ..Pace::default() };
        Owner { pace, ..Owner::unranked(id.clone(), Verdict::Deleted) }
    }

    fn pass(&self, gated: &mut Gated, room: &mut Room<'_>, owner: &mut Owner, is_observed: bool) {
        let entry = self.ledger.owners.get(&owner.id);
        owner.orphan = owner.orphan.or(entry.map(|entry| entry.orphan));
        if let Some(verdict) = self.cycles.get(&owner.id) {
            owner.verdict = verdict.clone();
        } else if owner.dry_run && owner.verdict != Verdict::Deleted {
            self.dry_run_gate(owner);
        }
        // A rehearsal tells at once what would happen.
        if owner.dry_run || is_observed {
            owner.bounds = None;
        } else if owner.pace != Pace::default() || owner.bounds.is_some() {
            self.timer_gate(gated, owner, entry);
            // A node with no room would keep a slot that it cannot use.
            if owner.bounds.is_some() && self.is_new_with_keys(owner) && !room.could_hold(owner) {
                self.leave_out(owner);
            }
            self.slot_gate(gated, owner, entry);
        }
        let returning =
            recurrence::taints_due(owner, entry, self.ledger, self.node, self.situation.boot_id);
        if !returning.is_empty() {
            gated.returning.insert(owner.id.clone(), returning);
        }
        if let (Verdict::Held(hold), Some(entry)) = (&mut owner.verdict, entry)
            && let Taints::Only(taints) = &mut hold.startup_taints
            && hold.reason.freezes_entry()
            // With these, the source has read the owner, and has said which taints it names.
            && !matches!(hold.reason, HoldReason::Input | HoldReason::Chore)
        {
            // Until the owner is followed again, what waited for it goes on waiting.
            taints.extend(entry.waiting.iter().cloned());
        }
    }

    fn dry_run_gate(&self, owner: &mut Owner) {
        if self.situation.purpose != Purpose::Rehearse {
            defer(owner, HoldReason::DryRun, Taints::NONE);
            // Its priority is part of what is only being tried.
            owner.rank = None;
            owner.recurring = None;
        }
    }

    /// Keeps the owner's clock, and holds the owner while a timer runs.
    fn timer_gate(&self, gated: &mut Gated, owner: &mut Owner, entry: Option<&Entry>) {
        let Situation { node, memory, now, .. } = *self.situation;
        let clock = Clock::advance(memory.clocks.get(&owner.id), Phase::of(owner), now);
        let (has_news, taints) = match &owner.verdict {
            Verdict::Claims(claim) => (true, Taints::Only(claim.startup_taints.clone())),
            Verdict::Held(hold) => (hold.reason.freezes_entry(), hold.startup_taints.clone()),
            Verdict::Unselected | Verdict::Deleted => (entry.is_some(), Taints::NONE),
        };
        let named = owner.claim().into_iter().flat_map(|claim| &claim.startup_taints);
        let mut gates_node = named.chain(entry.into_iter().flat_map(|entry| &entry.waiting));
        let mut pace = owner.pace;
        let is_joiner = owner.finds_node_new && entry.is_none_or(|entry| entry.uid.is_none());
        if is_joiner || gates_node.any(|taint| node.get(taint).is_some()) {
            // A spread protects running pods, and a node that is new or still closed has none.
            pace.turn = Duration::ZERO;
        }
        let wait = clock.wait(pace, entry, self.situation).filter(|_| has_news);
        gated.clocks.insert(owner.id.clone(), clock);
        let Some(wait) = wait.filter(|_| !self.untimed.contains(&owner.id)) else { return };
        if self.waives_timers {
            gated.other_waits.insert(owner.id.clone(), HoldReason::Timer(wait));
            return;
        }
        defer(owner, HoldReason::Timer(wait), taints);
        if wait.timer == Timer::Turn {
            keep_priority(owner, entry);
        }
    }

    fn slot_gate(&self, gated: &mut Gated, owner: &mut Owner, entry: Option<&Entry>) {
        let has_been_active = gated.clocks.get(&owner.id).is_some_and(|it| it.has_been_active);
        let gate = SlotGate { owner, node: self.node, ledger: self.ledger, has_been_active };
        let Some(queue) = gate.queue(&mut gated.needs) else { return };
        let taints = owner.claim().map(|claim| claim.startup_taints.clone());
        defer(owner, HoldReason::Queued(queue), Taints::Only(taints.unwrap_or_default()));
        keep_priority(owner, entry);
        let repairs = entry.map(|entry| slots::repairs(entry, self.ledger, self.situation.guard));
        gated.repairs.extend(repairs.map(|wishes| (owner.id.clone(), wishes)));
    }

    /// Holds a new owner that has keys and no room. One that has none can still lift a taint.
    fn room_gate(&self, gated: &mut Gated, room: &mut Room<'_>) {
        gated.claims().for_each(|(id, claim)| room.keep_for_repairs(id, claim));
        let needs_room =
            |it: &&mut Owner| it.claim().is_some() || gated.returning.contains_key(&it.id);
        let mut claimants = Vec::from_iter(gated.owners.values_mut().filter(needs_room));
        claimants.sort_by(|a, b| a.rank.cmp(&b.rank));
        for owner in claimants {
            let Some(shortage) = room.grant(owner, gated.returning.get(&owner.id)) else {
                continue;
            };
            if let Some(returning) = gated.returning.get_mut(&owner.id) {
                returning.retain(|taint, _| !shortage.keys.contains(taint));
            }
            if shortage.is_of_ledger && self.is_new_with_keys(owner) {
                self.leave_out(owner);
            } else {
                gated.shortages.insert(owner.id.clone(), shortage);
            }
        }
    }

    fn is_new_with_keys(&self, owner: &Owner) -> bool {
        let has_keys = |claim: &Claim| !(claim.keys.is_empty() && claim.initial.is_empty());
        owner.claim().is_some_and(has_keys) && !self.ledger.has_followed(&owner.id)
    }

    fn leave_out(&self, owner: &mut Owner) {
        let named = owner.claim().into_iter().flat_map(|claim| &claim.startup_taints);
        let taints =
            Taints::Only(named.filter(|it| self.node.get(it).is_some()).cloned().collect());
        defer(owner, HoldReason::LeftOut(Limit::Room), taints);
    }

    fn sweep_gate(&self, gated: &mut Gated) {
        let Sweeps { due, postponed } = sweeps::find(self.situation, self.ledger, gated);
        for (key, id) in due {
            let why = match gated.get(&id).and_then(Owner::claim).is_some_and(|claim| claim.idle) {
                true => format!("{id} adopts it, and its `when` is false"),
                false => {
                    format!("{id} takes over from the controller that set it, and does not want it")
                }
            };
            gated.leftovers.insert(key, (why, Vec::new()));
        }
        for id in postponed {
            let Some(owner) = gated.owners.get_mut(&id) else { continue };
            let taints = owner.claim().map(|claim| claim.startup_taints.clone());
            defer(owner, HoldReason::Input, Taints::Only(taints.unwrap_or_default()));
        }
    }
}

/// A new priority is part of the edit that has not reached this node.
fn keep_priority(owner: &mut Owner, entry: Option<&Entry>) {
    if let Some(priority) = entry.and_then(|entry| entry.priority) {
        owner.rank.get_or_insert_default().priority = Reverse(priority);
    }
}

fn defer(owner: &mut Owner, reason: HoldReason, startup_taints: Taints) {
    let deferred = Some(std::mem::replace(&mut owner.verdict, Verdict::Unselected));
    owner.verdict = Verdict::Held(Box::new(Hold { reason, startup_taints, deferred }));
}
