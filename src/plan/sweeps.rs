//! The keys that an owner takes off when it first comes to a node: another controller left them
//! there, and the owner that adopts them does not want them now.
//!
//! A sweep happens once and cannot be undone, so it is as careful as a lift.

use std::collections::{BTreeMap, BTreeSet};

use super::{Situation, gates::Gated, ledger::Ledger, scope::Prospect};
use crate::model::{Key, Kind, Owner, OwnerId};

#[derive(Default)]
pub struct Sweeps {
    /// Each key that goes now, with the owner that adopts it.
    pub due: BTreeMap<Key, OwnerId>,
    /// The owners that must not come to the node yet, because one that is unknown may want a key
    /// that they would sweep.
    pub postponed: Vec<OwnerId>,
}

pub fn find(situation: &Situation<'_>, ledger: &Ledger, gated: &Gated) -> Sweeps {
    // With no entry to say that the owner has come, it would sweep at every pass.
    let is_first = |id| ledger.is_arriving(id) && !gated.shortages.contains_key(id);
    let sweepers =
        Vec::from_iter(gated.claims().filter(|(id, it)| !it.sweeps.is_empty() && is_first(id)));
    let mut sweeps = Sweeps::default();
    if sweepers.is_empty() {
        return sweeps;
    }
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for source in situation.counted_sources() {
        let scopes = source.scopes.scopes();
        let own = BTreeSet::from_iter(scopes.iter().filter_map(|scope| scope.owner.clone()));
        for scope in scopes {
            let covered = scope.covered(source, gated, |id| own.contains(id));
            if scope.undecided.is_some()
                || covered.is_none_or(|owners| owners.into_iter().any(hides_its_claim))
            {
                unknown.push(scope);
            } else if scope.owner.is_some() {
                known.push(scope);
            }
        }
    }
    let claims =
        Vec::from_iter(gated.owners.values().filter_map(|it| it.verdict.ungated().claim()));
    let deferred = gated.holds().filter_map(|(_, hold)| hold.deferred.as_ref()?.claim());
    let deferred = Vec::from_iter(deferred);

    // Many owners may adopt one key, and each is asked about only once.
    let mut verdicts = BTreeMap::new();
    let mut judge = |key: &Key| {
        *verdicts.entry(key.clone()).or_insert_with(|| {
            let is_a_taint = matches!(key.kind(), Kind::Taint(_));
            if is_a_taint && known.iter().any(|scope| (scope.names)(key))
                || !ledger.owners_of(key).is_empty()
                || claims.iter().any(|claim| claim.startup_taints.contains(key))
                || deferred.iter().any(|claim| claim.keys.contains_key(key))
            {
                return Fate::Stays;
            }
            let may_be_wanted = unknown.iter().any(|scope| {
                is_a_taint && (scope.names)(key)
                    || (scope.claims)(key, false).is_some_and(|it| it != Prospect::Exactly(None))
            });
            if may_be_wanted { Fate::Unknown } else { Fate::Goes }
        })
    };
    for (id, claim) in sweepers {
        let keys = claim.sweeps.iter().filter(|key| ledger.is_due_from(id, key));
        if keys.clone().any(|key| judge(key) == Fate::Unknown) {
            sweeps.postponed.push(id.clone());
        } else {
            let due = keys.filter(|key| judge(key) == Fate::Goes);
            sweeps.due.extend(due.map(|key| (key.clone(), id.clone())));
        }
    }
    sweeps
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Goes,
    /// It is a start-up taint, which only a lift ends. Or it is no other controller's: an owner has
    /// set it, or one that waits will.
    Stays,
    Unknown,
}

fn hides_its_claim(owner: &Owner) -> bool {
    owner.hold().is_some_and(|hold| hold.deferred.is_none() && hold.reason.hides_a_claim())
}
