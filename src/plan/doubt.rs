//! Whether a lift would still be made once every timer has run out, whatever the owners that are
//! unknown turn out to claim.
//!
//! An owner is *in doubt* if it is held, provisional or just deleted, or if its verdict depends on
//! a key that an owner in doubt could change. The search starts at the owners that could name the
//! taint and follows what they read, so an owner that no gate depends on delays nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{
    deletions::{Deletions, gap_after},
    key_index::KeyIndex,
    ledger::{Entry, Record},
    node_view::{Effort, NodeView},
    scope::{Prospect, Read, Scope},
};
use crate::model::{Key, Kind, Owner, OwnerId, Wait};

/// How often one search may ask a scope about a key. Past that, the lift waits while any owner is
/// unknown.
const MOST_QUESTIONS: usize = 1_000_000;

/// The unknown at the root of a doubt.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Owner(OwnerId),
    /// A source that has not listed, by its first kind of owner.
    Source(String),
    Deletion(OwnerId, Wait),
    /// The API server refuses this key, or its writes are slowed down.
    Key(Key),
}

/// Completes "it waits for".
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner(id) => write!(f, "{id}, whose keys are not known or not due yet"),
            Self::Source(kind) => write!(f, "the {kind} objects, which are not known"),
            Self::Deletion(id, _) => write!(f, "{id}, which was deleted and may be made again"),
            Self::Key(key) => write!(f, "the {key}, which cannot be written yet"),
        }
    }
}

/// One scope, and what the search knows of it.
struct Suspect<'a> {
    scope: Scope<'a>,
    /// Its source's place among the situation's. A deleted owner has none.
    source: Option<usize>,
    /// Why its verdict is unknown in itself.
    unknown: Option<Cause>,
    /// Why it may claim otherwise than it does now.
    doubt: Option<Cause>,
}

pub struct Doubts<'a> {
    view: NodeView<'a>,
    index: &'a KeyIndex<'a>,
    suspects: Vec<Suspect<'a>>,
    by_owner: BTreeMap<OwnerId, usize>,
    /// The suspects that bear on the lifts, in the order in which they were met.
    met: Vec<usize>,
    is_met: BTreeSet<usize>,
    /// The suspects that could claim each key that was asked about.
    claimants: BTreeMap<Key, Vec<(usize, Prospect<'a>)>>,
    questions: usize,
}

impl<'a> Doubts<'a> {
    pub fn new(index: &'a KeyIndex<'a>, effort: &'a Effort, deletions: &'a Deletions) -> Self {
        let (situation, gated) = (index.situation, index.gated);
        let (mut suspects, mut by_owner) = (Vec::new(), BTreeMap::new());
        let sources = situation.sources.iter().enumerate();
        for (place, source) in sources.filter(|(_, source)| situation.counts(source)) {
            let (scopes, deleted): (Vec<_>, Vec<_>) =
                source.scopes.scopes().into_iter().partition(|scope| scope.deleted.is_none());
            let own = scopes.iter().zip(suspects.len()..);
            by_owner.extend(own.filter_map(|(scope, n)| Some((scope.owner.clone()?, n))));
            for scope in scopes {
                let covered = scope.covered(source, gated, |id| by_owner.contains_key(id));
                let unknown = match covered {
                    Some(owners) => owners.into_iter().find_map(unknown),
                    None => source.kinds[0].split('.').next().map(|it| Cause::Source(it.into())),
                };
                let unknown = unknown.or(scope.undecided.clone().map(Cause::Owner));
                suspects.push(Suspect { scope, source: Some(place), unknown, doubt: None });
            }
            suspects.extend(deleted.into_iter().filter_map(|scope| {
                let wait = gap_after(scope.deleted?, situation.now)?;
                let unknown = Some(Cause::Deletion(scope.owner.clone()?, wait));
                Some(Suspect { scope, source: None, unknown, doubt: None })
            }));
        }
        suspects.extend(deletions.recent(situation.now).map(|(id, entry, wait)| {
            let unknown = Some(Cause::Deletion(id.clone(), wait));
            Suspect { scope: as_recorded(entry), source: None, unknown, doubt: None }
        }));
        let (met, is_met, claimants) = Default::default();
        let view = NodeView::new(index, effort);
        Self { view, index, suspects, by_owner, met, is_met, claimants, questions: 0 }
    }

    /// Why `taint` may not go yet. `lifters` are the owners that name it, all satisfied.
    pub fn about(&mut self, taint: &Key, lifters: &[&OwnerId]) -> Option<Cause> {
        self.questions += self.suspects.len();
        let all = 0..self.suspects.len();
        let mut gates = Vec::from_iter(all.filter(|&n| (self.suspects[n].scope.names)(taint)));
        let setters = self.claimants_of(taint).into_iter();
        gates.extend(setters.filter(|it| it.1 != Prospect::Exactly(None)).map(|(n, _)| n));
        gates.extend(lifters.iter().flat_map(|lifter| self.rivals_of(lifter)));
        gates.iter().for_each(|&n| self.meet(n));
        self.spread();
        if self.questions > MOST_QUESTIONS {
            (0..self.suspects.len()).for_each(|n| self.meet(n));
            return self.suspects.iter().find_map(|suspect| suspect.unknown.clone());
        }
        gates.into_iter().find_map(|n| self.suspects[n].doubt.clone())
    }

    /// The places of the sources whose owners bear on the taints that were asked about.
    pub fn sources(&self) -> BTreeSet<usize> {
        self.met.iter().filter_map(|&n| self.suspects[n].source).collect()
    }

    /// The suspects that could take a key from `lifter`, which would then not be satisfied.
    fn rivals_of(&mut self, lifter: &OwnerId) -> Vec<usize> {
        let gated = self.index.gated;
        let Some((lifter, claim)) = gated.get(lifter).and_then(|it| Some((it, it.claim()?))) else {
            return Vec::new();
        };
        // The rank of an owner that is not selected now is not at hand, so it may be any.
        let may_outrank = |suspect: &Suspect<'_>| match (&suspect.scope.owner, suspect.source) {
            (Some(id), _) => {
                *id != lifter.id && gated.get(id).is_none_or(|it| it.rank <= lifter.rank)
            }
            (None, source) => source.is_none(),
        };
        let mut rivals = Vec::new();
        for (key, wish) in &claim.keys {
            let others = self.claimants_of(key).into_iter();
            let differing = others.filter(|it| it.1 != Prospect::Exactly(wish.value()));
            rivals.extend(differing.map(|(n, _)| n).filter(|&n| may_outrank(&self.suspects[n])));
        }
        rivals
    }

    fn meet(&mut self, suspect: usize) {
        if self.is_met.insert(suspect) {
            self.met.push(suspect);
        }
    }

    /// Judges the suspects that were met, and those that they lead to, until no doubt is new.
    fn spread(&mut self) {
        let mut has_news = true;
        while has_news && self.questions <= MOST_QUESTIONS {
            has_news = false;
            let mut next = 0;
            while let Some(&n) = self.met.get(next).filter(|_| self.questions <= MOST_QUESTIONS) {
                next += 1;
                if self.suspects[n].doubt.is_none() {
                    self.suspects[n].doubt = self.judge(n);
                    has_news |= self.suspects[n].doubt.is_some();
                }
            }
        }
    }

    fn judge(&mut self, suspect: usize) -> Option<Cause> {
        let Suspect { scope, unknown, .. } = &self.suspects[suspect];
        let reader = scope.owner.clone().unwrap_or_else(OwnerId::nobody);
        let mut doubt = unknown.clone();
        for read in (scope.reads)() {
            let cause = match read {
                Read::Requirement(key, test) => {
                    let is_met = test(self.view.seen_by(&reader, &key));
                    let cause = self.could_turn(suspect, &reader, &key, |it| test(it) != is_met);
                    if !is_met && cause.is_none() {
                        return None;
                    }
                    cause
                }
                Read::Key(key) => {
                    let seen = self.view.seen_by(&reader, &key);
                    self.could_turn(suspect, &reader, &key, |value| value != seen)
                }
                Read::Every(kind) => self.could_change_any(suspect, kind),
            };
            doubt = doubt.or(cause);
        }
        doubt
    }

    /// Why `key`, as `reader` sees it, may get a value that `matters`.
    fn could_turn(
        &mut self,
        suspect: usize,
        reader: &OwnerId,
        key: &Key,
        matters: impl Fn(Option<&str>) -> bool,
    ) -> Option<Cause> {
        let mut claimants = self.claimants_of(key);
        claimants.retain(|(n, _)| *n != suspect);
        claimants.iter().for_each(|&(n, _)| self.meet(n));
        let by_a_claim = claimants.into_iter().find_map(|(n, prospect)| match prospect {
            Prospect::Exactly(value) if !matters(value) => None,
            _ => self.suspects[n].doubt.clone(),
        });

        let mut state = self.index.state(key);
        state.stakes.retain(|stake| stake.owner.id != *reader);
        let wished = state.decide().value;
        let is_delayed = self.index.barrier(key, wished).is_some_and(|it| it.is_a_delay());
        let by_a_retry = (is_delayed && matters(wished)).then(|| Cause::Key(key.clone()));

        let mut by_a_release = None;
        state.stakes.retain(|stake| {
            let doubt = self.doubt_of(stake.owner);
            let stays = doubt.is_none();
            by_a_release = by_a_release.take().or(doubt);
            stays
        });
        let left = if state.stakes.is_empty() { state.original() } else { state.decide().value };
        by_a_claim.or(by_a_retry).or(by_a_release.filter(|_| matters(left)))
    }

    fn could_change_any(&mut self, suspect: usize, kind: Kind) -> Option<Cause> {
        self.questions += self.suspects.len();
        let claims = |n: &usize| self.suspects[*n].scope.kinds.iter().any(|it| it.is_like(kind));
        let others =
            Vec::from_iter((0..self.suspects.len()).filter(|n| *n != suspect && claims(n)));
        others.iter().for_each(|&n| self.meet(n));
        let by_a_claim = others.into_iter().find_map(|n| self.suspects[n].doubt.clone());
        by_a_claim.or_else(|| self.index.held_of_kind(kind).find_map(unknown))
    }

    /// Why an owner may let go of what it has.
    fn doubt_of(&self, owner: &Owner) -> Option<Cause> {
        let sources = self.index.situation.sources;
        let covers = |suspect: &&Suspect<'_>| {
            suspect.scope.owner.is_none()
                && suspect.source.is_some_and(|n| sources[n].answers_for(&owner.id))
        };
        let own = self.by_owner.get(&owner.id).map(|&n| &self.suspects[n]);
        unknown(owner).or_else(|| own.or_else(|| self.suspects.iter().find(covers))?.doubt.clone())
    }

    fn claimants_of(&mut self, key: &Key) -> Vec<(usize, Prospect<'a>)> {
        if !self.claimants.contains_key(key) && self.questions <= MOST_QUESTIONS {
            self.questions += self.suspects.len();
            let is_absent = self.index.node.get(key).is_none();
            let ask = |(n, suspect): (usize, &Suspect<'a>)| {
                Some((n, (suspect.scope.claims)(key, is_absent)?))
            };
            let all = self.suspects.iter().enumerate().filter_map(ask).collect();
            self.claimants.insert(key.clone(), all);
        }
        let claimants = self.claimants.get(key).cloned().unwrap_or_default();
        self.questions += 1 + claimants.len();
        claimants
    }
}

fn unknown(owner: &Owner) -> Option<Cause> {
    let is_unknown = owner.verdict.hold_reason().is_some_and(|reason| reason.hides_a_claim())
        || owner.claim().is_some_and(|claim| claim.provisional);
    is_unknown.then(|| Cause::Owner(owner.id.clone()))
}

/// The scope of a deleted owner, if it is made again as it was.
fn as_recorded(entry: &Entry) -> Scope<'_> {
    let claims = |key: &Key, _| {
        Some(match entry.record_of(key)? {
            Record::Absent => Prospect::Exactly(None),
            _ => entry.value_of(key).map_or(Prospect::Anything, |it| Prospect::Exactly(Some(it))),
        })
    };
    Scope {
        names: Box::new(|taint| entry.waiting.contains(taint)),
        claims: Box::new(claims),
        kinds: Vec::from_iter(BTreeSet::from_iter(entry.records().map(|(key, _)| key.kind()))),
        ..Scope::default()
    }
}
