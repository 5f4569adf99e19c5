//! What would change on which nodes, with nodes that change alike taken together. A [`Collector`]
//! makes that from each node's forecast.

mod collector;
mod hazard;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::{collector::Collector, hazard::Hazard};
use super::reach::Reach;
use crate::plan::Change;

#[derive(Serialize)]
pub struct Preview {
    /// Those with a removal first, then the larger.
    pub groups: Vec<Group>,
    /// For each limit and rollout that the change meets.
    pub bounds: Vec<Reach>,
    pub problems: Vec<Foreseen>,
    pub warnings: Vec<String>,
    pub hazards: BTreeSet<Hazard>,
    pub notes: Vec<String>,
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct Group {
    pub nodes: Vec<String>,
    /// Removals first.
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Foreseen {
    pub reason: &'static str,
    pub message: String,
    pub nodes: Vec<String>,
}

/// The last three count a key once for each node.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub nodes: usize,
    pub changed_nodes: usize,
    /// Those on which more may change than can be known here.
    pub uncertain_nodes: usize,
    pub remove: usize,
    pub change: usize,
    pub add: usize,
}
