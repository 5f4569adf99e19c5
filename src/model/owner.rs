//! An object of the cluster that asks for keys, and where it stands on this node.

use std::{cmp::Reverse, collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Bounds, Claim, Hold, HoldReason, Key, Pace, Problem, Quota, Recurrence, Rollout, Taints,
};

/// `Kind.group/name` or `Kind.group/namespace/name`. It has no UID, so that an owner restored
/// from a backup is still the same owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OwnerId(Arc<str>);

impl OwnerId {
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let (namespace, slash) = namespace.map_or(("", ""), |namespace| (namespace, "/"));
        Self([kind, ".", group, "/", namespace, slash, name].concat().into())
    }

    /// The name of no owner, for looking at the Node from outside them all.
    pub fn nobody() -> Self {
        Self("".into())
    }

    /// The one owner of a source whose objects are merged. No object can have its name.
    pub fn merged(group: &str, kind: &str) -> Self {
        Self::new(group, kind, None, "*")
    }

    pub fn is_merged(&self) -> bool {
        self.0.ends_with("/*")
    }

    /// Whether this is `object`, or the merged owner of its API group.
    pub fn stands_for(&self, object: &Self) -> bool {
        let [own, other] = [self, object].map(|id| id.kind().split_once('.').map(|it| it.1));
        self == object || self.is_merged() && own == other
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `Kind.group`
    pub fn kind(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(kind, _)| kind)
    }
}

/// The form for sentences: `NodePolicy/fast-storage`.
impl fmt::Display for OwnerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.0.split_at(self.kind().len());
        write!(f, "{}{name}", kind.split_once('.').map_or(kind, |(kind, _)| kind))
    }
}

/// An owner's place when two want one key. The lesser wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    pub created: Timestamp,
    pub name: Arc<str>,
}

/// Where an owner stands on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Claims(Arc<Claim>),
    Unselected,
    /// Terminating, or gone.
    Deleted,
    Held(Box<Hold>),
}

impl Verdict {
    pub fn held(reason: HoldReason, startup_taints: Taints) -> Self {
        Self::Held(Box::new(Hold { reason, startup_taints, deferred: None }))
    }

    /// Held because of `problem`. [`HoldReason::Problem`] explains `selects`.
    pub fn broken(problem: Problem, selects: bool, startup_taints: Taints) -> Self {
        Self::held(HoldReason::Problem { problem, selects }, startup_taints)
    }

    pub fn claim(&self) -> Option<&Claim> {
        if let Self::Claims(claim) = self { Some(claim) } else { None }
    }

    pub fn hold(&self) -> Option<&Hold> {
        if let Self::Held(hold) = self { Some(hold) } else { None }
    }

    pub fn hold_reason(&self) -> Option<&HoldReason> {
        self.hold().map(|hold| &hold.reason)
    }

    /// What the source said, before a gate put that off.
    pub fn ungated(&self) -> &Self {
        self.hold().and_then(|hold| hold.deferred.as_ref()).map_or(self, Self::ungated)
    }
}

/// The version of an owner that the ledger says was acted on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub uid: String,
    pub generation: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub id: OwnerId,
    /// None if it is not known. That sorts first, because such an owner might outrank anyone.
    pub rank: Option<Rank>,
    pub verdict: Verdict,
    /// Only for owners whose every edit is worth a write.
    pub revision: Option<Revision>,
    /// Whether its keys outlive it. If the source cannot say, the ledger's last word stands.
    pub orphan: Option<bool>,
    /// Whether a node that has its keys also gets its owner label. It must while the owner has the
    /// cleanup finalizer, which would otherwise be removed too early.
    pub labels_its_nodes: bool,
    /// Its verdict counts only in a rehearsal.
    pub dry_run: bool,
    /// Whether it has a `when`, so that it can select a node and be idle there.
    pub has_when: bool,
    pub pace: Pace,
    /// Its limit and its rollout. None if it has neither, or cannot be read.
    pub bounds: Option<Arc<Bounds>>,
    /// The node has only just registered, and is younger than the owner.
    pub finds_node_new: bool,
    /// Its start-up taints that come back. They stand outside the verdict, because a boot puts
    /// them back while the owner is held too.
    pub recurring: Option<Arc<BTreeMap<Key, Recurrence>>>,
}

impl Owner {
    /// An owner of which nothing but the name is known.
    pub fn unranked(id: OwnerId, verdict: Verdict) -> Self {
        let (rank, revision, orphan, labels_its_nodes, dry_run, pace) = Default::default();
        let (has_when, bounds, finds_node_new, recurring) = Default::default();
        Self {
            id,
            rank,
            verdict,
            revision,
            orphan,
            labels_its_nodes,
            dry_run,
            has_when,
            pace,
            bounds,
            finds_node_new,
            recurring,
        }
    }

    pub fn recurring_taints(&self) -> impl Iterator<Item = (&Key, &Recurrence)> {
        self.recurring.iter().flat_map(|taints| taints.iter())
    }

    pub fn limit(&self) -> Option<&Quota> {
        self.bounds.as_ref()?.limit.as_ref()
    }

    pub fn rollout(&self) -> Option<&Rollout> {
        self.bounds.as_ref()?.rollout.as_ref()
    }

    pub fn at_once(&self) -> Option<&Quota> {
        self.rollout()?.at_once.as_ref()
    }

    pub fn claim(&self) -> Option<&Claim> {
        self.verdict.claim()
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.verdict.hold()
    }

    /// Whether it is held in a way that leaves its entry in the ledger as it is.
    pub fn is_frozen(&self) -> bool {
        self.hold().is_some_and(|hold| hold.reason.freezes_entry())
    }

    /// Whether it is held because it cannot be read or evaluated.
    pub fn has_problem(&self) -> bool {
        matches!(self.verdict.hold_reason(), Some(HoldReason::Problem { .. }))
    }
}
