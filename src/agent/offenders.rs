//! Finds the keys for which the API server refused a patch.
//!
//! The server refuses a whole patch and often names no key, so parts of the change are tried
//! with `dryRun=All`. Each trial is a complete plan, because the ledger takes up room too.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    cluster::{Cluster, Failure, between},
    model::{Key, Node},
    plan,
    plan::{Plan, Situation},
    snapshot::{Meta, Watched},
    telemetry::service,
};

/// A retry repeats the search. This much rest for each trial bounds a fleet's rate of them.
const REST_PER_TRIAL: Duration = Duration::from_millis(500);

/// The API server's limit on a Node's annotations, less room for later problems in the ledger.
const ANNOTATION_ROOM: usize = (256 - 4) * 1024;

type Suspect<'a> = (&'a Key, &'a Option<String>);

pub struct Search<'a> {
    cluster: &'a Cluster,
    target: &'a Meta,
    situation: &'a Situation<'a>,
    trials: u32,
    /// What the annotations took in the last trial that passed.
    bytes: usize,
    /// Each with the server's words. They stand even if the search was cut short.
    pub offenders: Vec<(Suspect<'a>, String)>,
}

impl<'a> Search<'a> {
    pub fn new(cluster: &'a Cluster, target: &'a Meta, situation: &'a Situation<'a>) -> Self {
        Self { cluster, target, situation, trials: 0, bytes: usize::MAX, offenders: Vec::new() }
    }

    /// Fails with a refusal if the server takes not even the bookkeeping alone.
    pub async fn run(&mut self, plan: &'a Plan) -> Result<(), Failure> {
        let mut withheld: BTreeSet<_> = plan.suspects.keys().cloned().collect();
        self.trial(&withheld).await?;
        let mut suspects: Vec<_> = plan.suspects.iter().collect();
        // If room is short, keys that change come before those that are only recorded.
        suspects.sort_by_key(|(key, _)| !plan.edits.contains_key(key));
        let mut groups = halves(&suspects);
        while let Some(group) = groups.pop() {
            let mut fewer = withheld.clone();
            for (key, _) in group {
                fewer.remove(key);
            }
            match (self.trial(&fewer).await, group) {
                (Ok(()), _) => withheld = fewer,
                (Err(failure), _) if !failure.is_refusal() => return Err(failure),
                (Err(refusal), &[offender]) => self.offenders.push((offender, refusal.to_string())),
                (Err(_), _) => groups.extend(halves(group)),
            }
        }
        Ok(())
    }

    /// A random time to add to the back-off.
    pub fn rest(&self) -> Duration {
        between(REST_PER_TRIAL * self.trials, REST_PER_TRIAL * self.trials * 2)
    }

    async fn trial(&mut self, withheld: &BTreeSet<Key>) -> Result<(), Failure> {
        let node = self.situation.node;
        let edits = plan::plan(&Situation { withheld, ..*self.situation }).edits;
        let bytes = node.annotation_bytes(&edits);
        self.trials += 1;
        service::beat();
        if bytes > ANNOTATION_ROOM.max(self.bytes) {
            // No request stops this task, so let the watches and the signals have a turn.
            tokio::task::yield_now().await;
            return Err(Failure::denial(
                "the Node's annotations, with the ledger, have at most 256 KiB".into(),
            ));
        }
        if !edits.is_empty() {
            self.cluster.patch(&Node::RESOURCE, self.target, &node.patch(&edits), true).await?;
        }
        self.bytes = bytes;
        Ok(())
    }
}

/// In the order for a stack: the first half last.
fn halves<T>(group: &[T]) -> Vec<&[T]> {
    let (first, second) = group.split_at(group.len() / 2);
    [second, first].into_iter().filter(|half| !half.is_empty()).collect()
}
