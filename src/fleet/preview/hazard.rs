//! The dangers in a change, which `plan --fail-on` names.

use serde::Serialize;

use crate::{
    fleet::count,
    model::{Effect, Key, Kind},
};

/// What a pipeline may want to stop for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Hazard {
    /// A key would go from a node, other than by the lift of a start-up taint
    Removals,
    /// A NoExecute taint would be set, or may be
    Evictions,
    /// A taint would be on every node, or may be
    TaintEverywhere,
    /// A problem would begin
    Problems,
    /// What the change does on some node cannot be known here
    Uncertainty,
}

impl Hazard {
    pub fn words(self) -> &'static str {
        match self {
            Self::Removals => "keys would be removed",
            Self::Evictions => "pods could be evicted",
            Self::TaintEverywhere => "a taint could be on every node",
            Self::Problems => "problems would begin",
            Self::Uncertainty => "not all that would change can be known here",
        }
    }
}

/// The hazards of giving `key` to so many `nodes`, each with its warning. `would` is the verb that
/// says how certain that is.
pub fn of_key(key: &Key, would: &str, is_everywhere: bool, nodes: usize) -> Vec<(Hazard, String)> {
    let mut found = Vec::new();
    if is_everywhere {
        found.push((Hazard::TaintEverywhere, format!("The {key} {would} be on every node.")));
    }
    if key.kind() == Kind::Taint(Effect::NoExecute) {
        let nodes = count(nodes, "node");
        let warning = format!("The {key} {would} evict pods that lack a toleration from {nodes}.");
        found.push((Hazard::Evictions, warning));
    }
    found
}
