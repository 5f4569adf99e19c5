//! The stage between the sources and the planner: it decides whose verdict counts now.
//!
//! Each owner passes the gates in turn: a cycle of selectors, `dryRun`, and its timers. A gate that
//! is shut replaces the verdict with a [`Hold`] that says why. An owner that only the ledger still
//! names is deleted if its source has listed, and held if not.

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
    timers::{Clock, Clocks, Phase},
};
use crate::model::{
    Claim, Hold, HoldReason, Key, Owner, OwnerId, Pace, Problem, Taints, Timer, Verdict, Wait,
};

/// What the sources ask of this node, past the gates.
#[derive(Debug, Default, PartialEq)]
pub struct Gated {
    /// Those that have a claim or a hold, or that the ledger names.
    pub(super) owners: BTreeMap<OwnerId, Owner>,
    /// The rest, which cost the planner nothing.
    bystanders: Vec<Owner>,
    /// The holds that a forecast looks past.
    waived: BTreeMap<OwnerId, HoldReason>,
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

    /// Why the agent leaves this owner alone, also if this plan looks past that.
    pub fn hold_reason(&self, id: &OwnerId) -> Option<&HoldReason> {
        self.waived.get(id).or_else(|| self.owners.get(id)?.verdict.hold_reason())
    }

    pub fn hold_reasons(&self) -> impl Iterator<Item = (&OwnerId, &HoldReason)> {
        self.owners.keys().filter_map(|id| Some((id, self.hold_reason(id)?)))
    }

    pub fn waits(&self) -> impl Iterator<Item = (&OwnerId, Wait)> {
        self.hold_reasons().filter_map(|(id, reason)| match reason {
            HoldReason::Timer(wait) => Some((id, *wait)),
            _ => None,
        })
    }

    /// Whether every source has listed, and can say what each of its owners wants.
    pub fn is_complete(&self) -> bool {
        let mut reasons = self.all().filter_map(|owner| owner.verdict.ungated().hold_reason());
        self.unlisted.is_empty() && !reasons.any(HoldReason::lacks_an_answer)
    }

    /// Whether the plan follows what this owner wants now, or its deletion.
    pub fn follows(&self, id: &OwnerId) -> bool {
        self.has_listed(id) && !self.is_frozen(id)
    }

    pub(super) fn is_frozen(&self, id: &OwnerId) -> bool {
        self.owners.get(id).and_then(Owner::hold).is_some_and(|hold| hold.reason.freezes_entry())
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = (&OwnerId, &Claim)> {
        self.owners.iter().filter_map(|(id, owner)| Some((id, owner.claim()?)))
    }

    pub(super) fn holds(&self) -> impl Iterator<Item = (&OwnerId, &Hold)> {
        self.owners.iter().filter_map(|(id, owner)| Some((id, owner.hold()?)))
    }

    fn has_listed(&self, id: &OwnerId) -> bool {
        self.listed_kinds.iter().any(|kind| kind == id.kind())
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
    pub ledger: &'a Ledger,
    /// The verdicts that replace those of owners whose selectors never settle.
    pub cycles: &'a BTreeMap<OwnerId, Verdict>,
    pub waives_timers: bool,
}

impl Gates<'_> {
    /// Asks every source once.
    pub fn ask(&self, view: &NodeView<'_>) -> Gated {
        let mut gated = Gated::default();
        let mut unreported: BTreeSet<_> = self.ledger.mentioned().collect();
        for source in self.sources() {
            for mut owner in gated.hear(source, (source.list)(view)) {
                let is_recorded = unreported.remove(&owner.id);
                self.pass(&mut gated, &mut owner, source.observe);
                if is_recorded || matches!(owner.verdict, Verdict::Claims(_) | Verdict::Held(_)) {
                    gated.owners.insert(owner.id.clone(), owner);
                } else {
                    gated.bystanders.push(owner);
                }
            }
        }
        for id in unreported {
            let mut owner = self.recall(&gated, id);
            self.pass(&mut gated, &mut owner, false);
            gated.owners.insert(id.clone(), owner);
        }
        gated
    }

    fn sources(&self) -> impl Iterator<Item = &Lister<'_>> {
        let Situation { sources, purpose, .. } = *self.situation;
        sources.iter().filter(move |source| !source.observe || purpose == Purpose::Rehearse)
    }

    /// An owner that the ledger names, and that no source has reported.
    fn recall(&self, gated: &Gated, id: &OwnerId) -> Owner {
        if !gated.has_listed(id) {
            let is_enforced = self.sources().flat_map(|s| &s.kinds).any(|kind| kind == id.kind());
            let reason = if is_enforced { HoldReason::Unlisted } else { HoldReason::NotEnforced };
            return Owner::unranked(id.clone(), Verdict::held(reason, Taints::NONE));
        }
        let millis = self.ledger.owners.get(id).and_then(|entry| entry.turn_millis);
        let turn = Duration::from_millis(millis.unwrap_or(0).into());
        let pace = Pace { turn, ..Pace::default() };
        Owner { pace, ..Owner::unranked(id.clone(), Verdict::Deleted) }
    }

    fn pass(&self, gated: &mut Gated, owner: &mut Owner, is_observed: bool) {
        let entry = self.ledger.owners.get(&owner.id);
        owner.orphan = owner.orphan.or(entry.map(|entry| entry.orphan));
        if let Some(verdict) = self.cycles.get(&owner.id) {
            owner.verdict = verdict.clone();
        } else if owner.dry_run && owner.verdict != Verdict::Deleted {
            self.dry_run_gate(owner);
        }
        // A rehearsal tells at once what would happen.
        if !owner.dry_run && !is_observed && owner.pace != Pace::default() {
            self.timer_gate(gated, owner, entry);
        }
        if let (Verdict::Held(hold), Some(entry)) = (&mut owner.verdict, entry)
            && let (true, Taints::Only(taints)) =
                (hold.reason.freezes_entry(), &mut hold.startup_taints)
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
        if gates_node.any(|taint| node.get(taint).is_some()) {
            // A spread protects running pods, and a node that still has its start-up taint has none.
            pace.turn = Duration::ZERO;
        }
        let wait = clock.wait(pace, entry, now).filter(|_| has_news);
        gated.clocks.insert(owner.id.clone(), clock);
        let Some(wait) = wait else { return };
        if self.waives_timers {
            gated.waived.insert(owner.id.clone(), HoldReason::Timer(wait));
            return;
        }
        defer(owner, HoldReason::Timer(wait), taints);
        // A new priority is part of the edit that has not reached this node.
        if let (Timer::Turn, Some(priority)) = (wait.timer, entry.and_then(|e| e.priority)) {
            owner.rank.get_or_insert_default().priority = Reverse(priority);
        }
    }
}

fn defer(owner: &mut Owner, reason: HoldReason, startup_taints: Taints) {
    let deferred = Some(std::mem::replace(&mut owner.verdict, Verdict::Unselected));
    owner.verdict = Verdict::Held(Box::new(Hold { reason, startup_taints, deferred }));
}
