//! What a source tells the planner: its owners, and what each wants on this node.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Key, Pace, Problem};

/// `Kind.group/name` or `Kind.group/namespace/name`. It has no UID, so that an owner restored
/// from a backup is still the same owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OwnerId(Arc<str>);

impl OwnerId {
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let place = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        Self(format!("{kind}.{group}/{place}{name}").into())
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

/// How a claim treats a key that was there first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Leave it. A different value is a problem.
    Keep,
    /// Overwrite it, and put it back on release.
    Replace,
    /// Overwrite it, and remove it on release.
    Adopt,
    /// Take it over if it is equal or empty. Any other value stays, even an edit of ours.
    Fill,
    /// Write it where it is absent or empty, and never own it.
    Seed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wish {
    Set { value: String, mode: Mode },
    Absent,
}

impl Wish {
    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Set { value, .. } => Some(value),
            Self::Absent => None,
        }
    }

    pub fn mode(&self) -> Option<Mode> {
        match self {
            Self::Set { mode, .. } => Some(*mode),
            Self::Absent => None,
        }
    }

    /// Completes "the owner wants".
    pub fn describe(&self, key: &Key) -> String {
        key.as_wished(self.value())
    }
}

/// What one owner wants on a node that it selects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub keys: BTreeMap<Key, Wish>,
    /// Lifted once `keys` are all as wished and there is no problem.
    pub startup_taints: BTreeSet<Key>,
    /// What the source itself found wrong.
    pub problems: Vec<Problem>,
    /// How this kind of owner is told to overwrite a key that was there first.
    pub how_to_replace: Option<&'static str>,
    /// Seeds that count only when the owner first comes to the node.
    pub initial: BTreeMap<Key, Wish>,
    /// Keys that are not claimed, but that stay, unowned, if the owner had them.
    pub disowned: BTreeSet<Key>,
    /// Whether a guarded key is no problem once someone else has made it as wished.
    pub content_with_guarded: bool,
    /// The owner selects the node, but its condition is false. Its start-up taints stay.
    pub idle: bool,
}

impl Claim {
    pub fn names(&self, key: &Key) -> bool {
        self.keys.contains_key(key) || self.startup_taints.contains(key)
    }
}

/// The start-up taints that someone we cannot hear clearly might name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Taints {
    Any,
    Only(BTreeSet<Key>),
}

impl Taints {
    pub const NONE: Self = Self::Only(BTreeSet::new());

    pub fn contains(&self, taint: &Key) -> bool {
        match self {
            Self::Any => true,
            Self::Only(taints) => taints.contains(taint),
        }
    }
}

/// Why an owner's wishes are unknown, and what is known all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub problem: Problem,
    /// Whether the owner is known to concern this node. If not, its problem is worth no
    /// write, or one bad owner would write every Node in the cluster.
    pub selects: bool,
    pub startup_taints: Taints,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Claims(Arc<Claim>),
    Unselected,
    /// Terminating, or gone.
    Deleted,
    /// Its keys are held: neither released nor repaired.
    Unknown(Doubt),
    /// Held too, because an input of its own is missing. That is worth no write.
    Unheard,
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
    pub rank: Rank,
    pub verdict: Verdict,
    /// Only for owners whose every edit is worth a write.
    pub revision: Option<Revision>,
    /// Whether its keys outlive it. Without an answer the ledger's last one stands.
    pub orphan: Option<bool>,
    /// Whether a node that has its keys carries its marker label.
    pub marked: bool,
    /// It holds what it has, and its verdict only counts in a rehearsal.
    pub dry_run: bool,
    pub pace: Pace,
}

impl Owner {
    /// One of which nothing but the name is known.
    pub fn unranked(id: OwnerId, verdict: Verdict) -> Self {
        let (rank, revision, orphan, marked, dry_run, pace) = Default::default();
        Self { id, rank, verdict, revision, orphan, marked, dry_run, pace }
    }
}
