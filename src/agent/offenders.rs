//! Finds the keys for which the API server refused a patch.
//!
//! The server refuses a whole patch and often names no key, so parts of the change are tried with
//! `dryRun=All`. The planner has worked out what fits, so a trial need not carry the ledger.

use std::time::Duration;

use crate::{
    cluster::{Cluster, Failure, between},
    model::{Edits, Node},
    plan::{Action, Change},
    snapshot::{Meta, Watched},
    telemetry::service,
};

/// Enough to find a few offenders among all the keys that a Node has room for.
const MOST_TRIALS: u32 = 48;
/// A retry repeats the search. This much rest for each trial bounds a fleet's rate of them.
const REST_PER_TRIAL: Duration = Duration::from_millis(500);

pub struct Search<'a> {
    cluster: &'a Cluster,
    target: &'a Meta,
    node: &'a Node,
    trials: u32,
    /// Each with the server's words. They stand even if the search was cut short.
    pub offenders: Vec<(&'a Change, String)>,
    /// Changes that were refused together, and that there were no trials left to tell apart.
    pub suspects: Vec<(&'a Change, String)>,
}

impl<'a> Search<'a> {
    pub fn new(cluster: &'a Cluster, target: &'a Meta, node: &'a Node) -> Self {
        Self { cluster, target, node, trials: 0, offenders: Vec::new(), suspects: Vec::new() }
    }

    /// Fails with a refusal if the server takes not even a patch that changes nothing.
    pub async fn run(&mut self, changes: &'a [Change]) -> Result<(), Failure> {
        let mut accepted = Edits::new();
        self.trial(&accepted).await?;
        // Repairs come first, so that they are cleared whatever becomes of the rest. Lifts come
        // last, because a webhook may allow one only together with another key.
        let mut changes = Vec::from_iter(changes);
        changes
            .sort_by_key(|it| (it.action == Action::Lift, it.action != Action::Repair, &it.owner));
        let mut groups = Vec::from_iter(halves(&changes).map(|half| (half, String::new())));
        // One owner's many offenders must not use up the trials before the others have had theirs.
        let mut of_one_owner = Vec::new();
        while let Some((group, words)) = groups.pop().or_else(|| of_one_owner.pop()) {
            if self.trials >= MOST_TRIALS {
                self.suspects.extend(group.iter().map(|&change| (change, words.clone())));
                continue;
            }
            let mut edits = accepted.clone();
            edits.extend(group.iter().map(|change| (change.key.clone(), change.to.clone())));
            match (self.trial(&edits).await, group) {
                (Ok(()), _) => accepted = edits,
                (Err(failure), _) if !failure.is_refusal() => return Err(failure),
                (Err(refusal), &[offender]) => self.offenders.push((offender, refusal.to_string())),
                (Err(refusal), _) => {
                    let is_mixed = group.iter().any(|change| change.owner != group[0].owner);
                    let stack = if is_mixed { &mut groups } else { &mut of_one_owner };
                    stack.extend(halves(group).map(|half| (half, refusal.to_string())));
                }
            }
        }
        Ok(())
    }

    /// A random time to add to the back-off.
    pub fn rest(&self) -> Duration {
        between(REST_PER_TRIAL * self.trials, REST_PER_TRIAL * self.trials * 2)
    }

    async fn trial(&mut self, edits: &Edits) -> Result<(), Failure> {
        self.trials += 1;
        service::beat();
        let patch = self.node.patch(edits);
        self.cluster.patch(&Node::RESOURCE, self.target, &patch, true).await.map(drop)
    }
}

/// Cut between two owners if there are several. In the order for a stack: the first half last.
fn halves<'g, 'a>(group: &'g [&'a Change]) -> impl Iterator<Item = &'g [&'a Change]> {
    let borders =
        Vec::from_iter((1..group.len()).filter(|&n| group[n - 1].owner != group[n].owner));
    let (first, second) =
        group.split_at(*borders.get(borders.len() / 2).unwrap_or(&(group.len() / 2)));
    [second, first].into_iter().filter(|half| !half.is_empty())
}
