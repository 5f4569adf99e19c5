//! What a source tells the planner.

use std::collections::BTreeMap;

use super::{NodeView, Scopes};
use crate::model::{Key, Owner, OwnerId, Problem, Taints};

/// Keys that go if no owner claims or holds them, each with the reason: "no pool selects it".
pub type Leftovers = BTreeMap<Key, String>;

/// Keys that must not be removed now, each with a problem to log if one would have been.
pub type Pins = BTreeMap<Key, Option<Problem>>;

#[derive(Default)]
pub struct Listing {
    /// The source's owners are exactly these. Any other in the ledger was deleted.
    pub owners: Vec<Owner>,
    pub leftovers: Leftovers,
    pub pins: Pins,
}

pub enum Report {
    Listed(Listing),
    /// The source cannot say who its owners are, so every one is held. A `remark` is logged.
    Unlisted {
        could_name: Taints,
        remark: Option<Problem>,
    },
}

impl Report {
    /// For a missing input, whose feed logs why.
    pub fn unlisted(could_name: Taints) -> Self {
        Self::Unlisted { could_name, remark: None }
    }
}

/// An enabled source, as the planner sees it.
pub struct Lister<'a> {
    /// The `Kind.group` of each kind of owner that it answers for.
    pub kinds: Vec<String>,
    /// Its report counts only in a rehearsal.
    pub observe: bool,
    /// Called until the reports settle, because selectors see other owners' claims.
    pub list: Box<dyn Fn(&NodeView<'_>) -> Report + 'a>,
    /// Called only when a start-up taint is about to go.
    pub scopes: Box<dyn Scopes + 'a>,
}

impl Lister<'_> {
    pub(super) fn answers_for(&self, owner: &OwnerId) -> bool {
        self.kinds.iter().any(|kind| kind == owner.kind())
    }
}
