//! Where every owner that matters to this node stands, after one round of asking the sources.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    Situation,
    ledger::{Entry, Ledger},
    listing::{Listing, Pins, Report},
    timers::{Clock, Clocks, Phase},
    views::Views,
};
use crate::model::{
    Claim, Doubt, Key, Owner, OwnerId, Pace, Problem, Rank, Revision, Taints, Timer, Verdict, Wait,
};

#[derive(Debug, Default, PartialEq)]
pub struct Census {
    pub parties: BTreeMap<OwnerId, Party>,
    /// Each with the reason, and the kinds of owner of the source that gave it.
    pub leftovers: BTreeMap<Key, (String, Vec<String>)>,
    pub pins: Pins,
    pub remarks: Vec<Problem>,
    /// The start-up taints that each enforcing source delays, or could name once it has listed.
    pub unlisted: Vec<Taints>,
    pub sight: Sight,
    pub clocks: Clocks,
    /// Whether timers count as having run out.
    impatient: bool,
}

/// What a plan could see of the owners.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sight {
    listed_kinds: Vec<String>,
    unheard: BTreeSet<OwnerId>,
    /// Whether an owner is a dry run, so that a rehearsal may differ.
    pub has_dry_run: bool,
    has_unlisted: bool,
    /// The timers that hold an owner, or that would if the plan were not impatient.
    pub waits: BTreeMap<OwnerId, Wait>,
}

impl Sight {
    /// Whether no source and no owner waits for an input.
    pub fn is_whole(&self) -> bool {
        !self.has_unlisted && self.unheard.is_empty()
    }

    /// Whether it is known what `owner` wants, or that it is gone.
    pub fn covers(&self, owner: &OwnerId) -> bool {
        self.listed_kinds.iter().any(|kind| kind == owner.kind()) && !self.unheard.contains(owner)
    }
}

/// An owner that wants something of this node, or that its ledger names.
#[derive(Debug, PartialEq)]
pub struct Party {
    pub stance: Stance,
    /// None when it is not known. That sorts first: it might outrank anyone.
    pub rank: Option<Rank>,
    pub revision: Option<Revision>,
    pub orphan: bool,
    pub marked: bool,
    pub turn: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Stance {
    Claiming(Arc<Claim>),
    Unselected,
    Deleted,
    Unknown(Doubt),
    DryRun,
    /// An input is missing, a timer runs, or its source does not enforce or is not in this release.
    Unheard,
}

impl Party {
    pub fn claim(&self) -> Option<&Claim> {
        match &self.stance {
            Stance::Claiming(claim) => Some(claim),
            _ => None,
        }
    }

    pub fn holds(&self) -> bool {
        matches!(self.stance, Stance::Unknown(_) | Stance::DryRun | Stance::Unheard)
    }

    /// Whether the object that `entry` records is gone, and asked that its keys stay.
    pub fn orphans(&self, entry: &Entry) -> bool {
        let uid = self.revision.as_ref().map(|revision| &revision.uid);
        let replaced = uid.zip(entry.uid.as_ref()).is_some_and(|(now, then)| now != then);
        if replaced { entry.orphan } else { self.orphan && self.stance == Stance::Deleted }
    }
}

impl Census {
    /// Asks every source once. The owners in `unsettled` are unknown whatever it says.
    pub fn take(
        situation: &Situation<'_>,
        ledger: &Ledger,
        views: &Views<'_>,
        unsettled: &BTreeMap<OwnerId, Doubt>,
        impatient: bool,
    ) -> Self {
        let mut census = Self { impatient, ..Self::default() };
        let mentioned: BTreeSet<_> = ledger.mentioned().collect();
        let orphan = |id: &OwnerId| ledger.owners.get(id).is_some_and(|entry| entry.orphan);

        for family in situation.families.iter().filter(|f| situation.rehearsal || !f.observe) {
            let owners = match (family.ask)(views) {
                Report::Listed(Listing { owners, leftovers, pins, delayed_lifts }) => {
                    census.unlisted.push(Taints::Only(delayed_lifts));
                    census.pins.extend(pins);
                    census.sight.listed_kinds.extend_from_slice(&family.kinds);
                    let leftovers = leftovers.into_iter();
                    census
                        .leftovers
                        .extend(leftovers.map(|(key, why)| (key, (why, family.kinds.clone()))));
                    owners
                }
                Report::Unlisted { could_name, remark } => {
                    census.sight.has_unlisted = true;
                    census.remarks.extend(remark);
                    census.unlisted.push(could_name);
                    continue;
                }
            };
            for owner in owners {
                let Owner { id, rank, verdict, revision, marked, dry_run, pace, .. } = owner;
                let stance = match (unsettled.get(&id), verdict) {
                    (Some(doubt), _) => Stance::Unknown(doubt.clone()),
                    (_, Verdict::Deleted) => Stance::Deleted,
                    _ if dry_run && !situation.rehearsal => Stance::DryRun,
                    (_, Verdict::Claims(claim)) => Stance::Claiming(claim),
                    (_, Verdict::Unheard) => Stance::Unheard,
                    (_, Verdict::Unselected) => Stance::Unselected,
                    (_, Verdict::Unknown(doubt)) => Stance::Unknown(doubt),
                };
                census.sight.has_dry_run |= dry_run;
                let concerns = matches!(stance, Stance::Claiming(_) | Stance::Unknown(_))
                    || mentioned.contains(&id);
                // A dry run's priority is part of what is only being tried.
                let is_ranked =
                    stance != Stance::DryRun && (stance != Stance::Unheard || revision.is_some());
                let mut party = Party {
                    rank: is_ranked.then_some(rank),
                    orphan: owner.orphan.unwrap_or_else(|| orphan(&id)),
                    turn: pace.turn,
                    stance,
                    revision,
                    marked,
                };
                // What is only rehearsed is told at once.
                if !(dry_run || family.observe) {
                    census.time(situation, ledger, &id, &mut party, pace);
                }
                census.sight.unheard.extend((party.stance == Stance::Unheard).then(|| id.clone()));
                if concerns {
                    census.parties.insert(id, party);
                }
            }
        }

        for id in mentioned {
            if census.parties.contains_key(id) {
                continue;
            }
            let millis = ledger.owners.get(id).and_then(|entry| entry.turn_millis);
            let turn = Duration::from_millis(millis.unwrap_or(0).into());
            let stance = if census.sight.covers(id) { Stance::Deleted } else { Stance::Unheard };
            let (rank, revision, marked) = Default::default();
            let mut party = Party { stance, rank, revision, orphan: orphan(id), marked, turn };
            if party.stance == Stance::Deleted {
                census.time(situation, ledger, id, &mut party, Pace { turn, ..Pace::default() });
                census.sight.unheard.extend(party.holds().then(|| id.clone()));
            }
            census.parties.insert(id.clone(), party);
        }
        census
    }

    /// Keeps the owner's clock, and holds it while a timer runs.
    fn time(
        &mut self,
        Situation { node, memory, now, .. }: &Situation<'_>,
        ledger: &Ledger,
        id: &OwnerId,
        party: &mut Party,
        mut pace: Pace,
    ) {
        if pace == Pace::default() {
            return;
        }
        let phase = Phase {
            revision: party.revision.clone().filter(|_| party.stance != Stance::Deleted),
            idle: party.claim().map(|claim| claim.idle),
        };
        let (clock, entry) =
            (Clock::advance(memory.clocks.get(id), phase, *now), ledger.owners.get(id));
        let taints = party.claim().map(|claim| claim.startup_taints.clone()).unwrap_or_default();
        let waiting = entry.into_iter().flat_map(|entry| &entry.waiting);
        if taints.iter().chain(waiting).any(|taint| node.get(taint).is_some()) {
            // The node takes no work meanwhile, and the wait would protect none.
            pace.turn = Duration::ZERO;
        }
        let has_news = match party.stance {
            Stance::Claiming(_) | Stance::Unheard => true,
            Stance::Unselected | Stance::Deleted => entry.is_some(),
            Stance::Unknown(_) | Stance::DryRun => false,
        };
        let wait = clock.wait(pace, entry, *now).filter(|_| has_news);
        self.clocks.insert(id.clone(), clock);
        let Some(wait) = wait else { return };
        self.sight.waits.insert(id.clone(), wait);
        if !self.impatient {
            self.unlisted.push(Taints::Only(taints));
            party.stance = Stance::Unheard;
            // A new priority is part of the edit that has not reached this node.
            if let (Timer::Turn, Some(priority)) = (wait.timer, entry.and_then(|e| e.priority)) {
                party.rank.get_or_insert_default().priority = Reverse(priority);
            }
        }
    }
}
