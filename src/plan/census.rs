//! Where every owner that matters to this node stands, after one round of asking the sources.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Situation,
    key::Key,
    ledger::{Entry, Ledger},
    owner::{Claim, Doubt, Listing, Owner, OwnerId, Pins, Rank, Report, Revision, Taints, Verdict},
    problem::Problem,
    views::Views,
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
}

/// What a plan could see of the owners.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sight {
    listed_kinds: Vec<String>,
    unheard: BTreeSet<OwnerId>,
    /// Whether an owner is a dry run, so that a rehearsal may differ.
    pub has_dry_run: bool,
}

impl Sight {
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
}

#[derive(Debug, PartialEq)]
pub enum Stance {
    Claiming(Arc<Claim>),
    Unselected,
    Deleted,
    Unknown(Doubt),
    DryRun,
    /// An input is missing, or its source does not enforce or is not in this release.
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
    ) -> Self {
        let mut census = Self::default();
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
                    census.remarks.extend(remark);
                    census.unlisted.push(could_name);
                    continue;
                }
            };
            for Owner { id, rank, verdict, revision, orphan: said, marked, dry_run } in owners {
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
                census.sight.unheard.extend((stance == Stance::Unheard).then(|| id.clone()));
                if matches!(stance, Stance::Claiming(_) | Stance::Unknown(_))
                    || mentioned.contains(&id)
                {
                    let orphan = said.unwrap_or_else(|| orphan(&id));
                    // A dry run's priority is part of what is only being tried.
                    let rank =
                        (!matches!(stance, Stance::DryRun | Stance::Unheard)).then_some(rank);
                    census.parties.insert(id, Party { stance, rank, revision, orphan, marked });
                }
            }
        }

        for id in mentioned {
            census.parties.entry(id.clone()).or_insert_with(|| Party {
                stance: if census.sight.covers(id) { Stance::Deleted } else { Stance::Unheard },
                rank: None,
                revision: None,
                orphan: orphan(id),
                marked: false,
            });
        }
        census
    }
}
