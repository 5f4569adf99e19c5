//! Finds the keys for which the API server refused a patch.
//!
//! The server refuses a whole patch and often names no key, so parts of the change are tried
//! with `dryRun=All`. Each trial is a complete plan, because the ledger takes up room too.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    cluster::{Cluster, Failure, between},
    plan::{self, Change, Node, Situation},
    snapshot::{Meta, Watched},
};

/// A retry repeats the search. This much rest for each trial bounds a fleet's rate of them.
const REST_PER_TRIAL: Duration = Duration::from_millis(500);

pub struct Search<'a> {
    cluster: &'a Cluster,
    target: &'a Meta,
    situation: &'a Situation<'a>,
    trials: u32,
    /// Each with the server's words. They stand even if the search was cut short.
    pub offenders: Vec<(&'a Change, String)>,
}

impl<'a> Search<'a> {
    pub fn new(cluster: &'a Cluster, target: &'a Meta, situation: &'a Situation<'a>) -> Self {
        Self { cluster, target, situation, trials: 0, offenders: Vec::new() }
    }

    /// Fails with a refusal if the server takes not even the bookkeeping alone.
    pub async fn run(&mut self, changes: &'a [Change]) -> Result<(), Failure> {
        let mut withheld: BTreeSet<_> = changes.iter().map(|change| change.key.clone()).collect();
        self.trial(&withheld).await?;
        let mut groups = halves(changes);
        while let Some(group) = groups.pop() {
            let mut fewer = withheld.clone();
            for change in group {
                fewer.remove(&change.key);
            }
            match (self.trial(&fewer).await, group) {
                (Ok(()), _) => withheld = fewer,
                (Err(failure), _) if !failure.is_refusal() => return Err(failure),
                (Err(refusal), [offender]) => self.offenders.push((offender, refusal.to_string())),
                (Err(_), _) => groups.extend(halves(group)),
            }
        }
        Ok(())
    }

    /// A random time to add to the back-off.
    pub fn rest(&self) -> Duration {
        between(REST_PER_TRIAL * self.trials, REST_PER_TRIAL * self.trials * 2)
    }

    async fn trial(&mut self, withheld: &BTreeSet<plan::Key>) -> Result<(), Failure> {
        let edits = plan::plan(&Situation { withheld, ..*self.situation }).edits;
        if !edits.is_empty() {
            self.trials += 1;
            self.cluster
                .patch(&Node::RESOURCE, self.target, &self.situation.node.patch(&edits), true)
                .await?;
        }
        Ok(())
    }
}

/// In the order for a stack: the first half last.
fn halves(changes: &[Change]) -> Vec<&[Change]> {
    let (first, second) = changes.split_at(changes.len() / 2);
    [second, first].into_iter().filter(|half| !half.is_empty()).collect()
}
