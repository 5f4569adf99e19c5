//! The most that an owner could ask of a node, whatever its verdict is now. A lift cannot be
//! undone, so [`super::doubt`] asks this of the owners whose verdicts may still change.

use std::time::Instant;

use super::{gates::Gated, listing::Lister};
use crate::model::{Key, Kind, Owner, OwnerId, Verdict};

/// Gives the scopes of one source's owners.
pub trait Scopes {
    fn scopes(&self) -> Vec<Scope<'_>>;
}

/// For a source whose owners are all deleted.
impl Scopes for () {
    fn scopes(&self) -> Vec<Scope<'_>> {
        Vec::new()
    }
}

pub struct Scope<'a> {
    /// None for a scope that covers every owner of its source that has none of its own, also
    /// those that the source has not listed.
    pub owner: Option<OwnerId>,
    /// When the owner was deleted, if this is its scope should it be made again as it was.
    pub deleted: Option<Instant>,
    /// An owner that has a claim, but has had to leave the keys of this scope as they are.
    pub undecided: Option<OwnerId>,
    /// Whether it could name this start-up taint.
    pub names: Box<dyn Fn(&Key) -> bool + 'a>,
    /// What it could make of this key. It is told whether the Node lacks the key.
    pub claims: Claims<'a>,
    /// The kinds of key that it could claim. One taint stands for all.
    pub kinds: Vec<Kind>,
    /// What its verdict depends on, of the keys that owners can claim.
    pub reads: Box<dyn Fn() -> Vec<Read<'a>> + 'a>,
}

impl Scope<'_> {
    /// The owners on this node for which this scope of `source` stands. None if they are not listed.
    pub(super) fn covered<'g>(
        &self,
        source: &Lister<'_>,
        gated: &'g Gated,
        has_its_own: impl Fn(&OwnerId) -> bool,
    ) -> Option<Vec<&'g Owner>> {
        if let Some(id) = &self.owner {
            return Some(Vec::from_iter(gated.get(id)));
        }
        let is_covered = |owner: &&Owner| {
            source.answers_for(&owner.id)
                && *owner.verdict.ungated() != Verdict::Deleted
                && !has_its_own(&owner.id)
        };
        let covered = || gated.owners.values().filter(is_covered).collect();
        gated.has_listed_kinds(&source.kinds).then(covered)
    }
}

type Claims<'a> = Box<dyn Fn(&Key, bool) -> Option<Prospect<'a>> + 'a>;
type Test<'a> = Box<dyn Fn(Option<&str>) -> bool + 'a>;

/// That of an owner that never asks for anything.
impl Default for Scope<'_> {
    fn default() -> Self {
        Self {
            owner: None,
            deleted: None,
            undecided: None,
            names: Box::new(|_| false),
            claims: Box::new(|_, _| None),
            kinds: Vec::new(),
            reads: Box::new(Vec::new),
        }
    }
}

/// What a key may come to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prospect<'a> {
    /// None if the key goes.
    Exactly(Option<&'a str>),
    Anything,
}

pub enum Read<'a> {
    /// The owner selects the node only if this key passes this test.
    Requirement(Key, Test<'a>),
    /// Any change of this key may change the verdict.
    Key(Key),
    /// So may any change of a key of this kind.
    Every(Kind),
}
