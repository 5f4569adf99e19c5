//! The one way in which an owner is left alone: its keys are not released, and it gets no new ones.

use std::collections::BTreeSet;

use super::{Key, Problem, Queue, Verdict, Wait};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub reason: HoldReason,
    /// The start-up taints that the owner may turn out to name. None of them is lifted meanwhile.
    pub startup_taints: Taints,
    /// The source's verdict, if it was a gate that put the owner on hold.
    pub deferred: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HoldReason {
    /// It cannot be read or evaluated. Unless it is known that it `selects` this node, the problem
    /// is worth no write, or one bad owner would write every Node in the cluster.
    Problem {
        problem: Problem,
        selects: bool,
    },
    /// An input that it reads has no answer.
    Input,
    /// A chore that it needs has no result yet.
    Chore,
    Timer(Wait),
    /// Its limit or its rollout keeps this node waiting. What the ledger has in full is repaired.
    Queued(Queue),
    DryRun,
    /// The owners that come before it have used up the room or the work that all of them share.
    LeftOut(Limit),
    /// Its source cannot say who its owners are.
    Unlisted,
    /// Its source is disabled, only observes, or is not in this release.
    NotEnforced,
    /// A command works from files, and none of them has this owner.
    NotInFiles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// The size of the Node's annotations, the ledger among them.
    Room,
    /// The time and memory of one pass.
    Work,
}

impl HoldReason {
    /// Whether the owner's whole entry in the ledger stays as it is, problems and all. These holds
    /// come with a restart or an outage, or end by themselves, so a write would be a needless one.
    pub fn freezes_entry(&self) -> bool {
        !matches!(self, Self::Problem { .. } | Self::DryRun)
    }

    /// Whether the owner's source lacks something that it needs to say what the owner wants.
    pub fn lacks_an_answer(&self) -> bool {
        matches!(self, Self::Input | Self::Chore | Self::NotInFiles)
    }

    /// Whether the owner may want something else than the ledger shows, and may get it as soon as
    /// the hold ends. A hold that a person chose, such as a dry run, hides nothing.
    pub fn hides_a_claim(&self) -> bool {
        !matches!(self, Self::DryRun | Self::NotEnforced | Self::NotInFiles)
    }
}

/// The start-up taints that a held owner, or a source that has not listed, might name.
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
