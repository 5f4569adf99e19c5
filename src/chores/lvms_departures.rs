//! Removes the marker and the finalizer of a node, once the API server has said three times that
//! its Node does not exist: at both ends of the grace, and just before the patch.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::json;
use tokio::time::Instant;

use crate::{
    cluster::{Cluster, Failure},
    model::Node,
    snapshot::{Meta, Watched},
    sources::lvms::{
        api::{FINALIZER, MARKER, VolumeGroup},
        chore::MarkedGroup,
    },
};

/// Nodes in one patch. Fewer cost more writes, and more would let the first one's check go stale.
const BATCH: usize = 25;
/// A last check that is older than this at the patch does not count.
const FRESH: Duration = Duration::from_secs(10);
const MOST_CONFLICTS: usize = 10;

pub struct Departures {
    cluster: Cluster,
    grace: Duration,
    /// Nodes that were absent at every check so far, and when their grace ends.
    suspects: BTreeMap<String, Instant>,
}

impl Departures {
    pub fn new(cluster: Cluster, grace: Duration) -> Self {
        Self { cluster, grace, suspects: BTreeMap::new() }
    }

    pub fn suspects(&self, node: &str) -> bool {
        self.suspects.contains_key(node)
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.suspects.retain(|node, _| keep(node));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.suspects.values().copied().min()
    }

    /// A Node that exists ends its own grace, and a failure ends everyone's: no host may have
    /// been able to register either.
    pub async fn is_absent(&mut self, node: &str) -> Result<bool, Failure> {
        let exists = self.cluster.exists(Node::RESOURCE, node).await;
        match exists {
            Ok(false) => {}
            Ok(true) => drop(self.suspects.remove(node)),
            Err(_) => self.suspects.clear(),
        }
        exists.map(|exists| !exists)
    }

    /// Starts the grace of nodes that were just found absent. It ends for all at once, so that
    /// they share their patches.
    pub fn suspect(&mut self, nodes: impl IntoIterator<Item = String>) {
        let due = Instant::now() + self.grace;
        for node in nodes {
            self.suspects.entry(node).or_insert(due);
        }
    }

    /// Clears `objects` of the nodes whose grace is over, and tells `removed` of each patch.
    pub async fn remove_due(
        &mut self,
        objects: &[MarkedGroup],
        removed: &mut (impl FnMut(&Meta, &[String]) + Send),
    ) -> Result<(), Failure> {
        let now = Instant::now();
        let due =
            self.suspects.iter().filter(|(_, due)| **due <= now).map(|(node, _)| node.clone());
        let due: Vec<_> = due.collect();
        for node in &due {
            self.is_absent(node).await?;
        }
        let is_due = |node: &str| due.binary_search_by(|due| due.as_str().cmp(node)).is_ok();
        let mut result = Ok(());
        for object in objects.iter().filter(|object| object.nodes().any(is_due)) {
            result = result.and(self.clear(&object.meta, &is_due, removed).await);
        }
        // Forget them even if a patch failed, or each retry checks them all. A later sweep finds them.
        self.retain(|node| !is_due(node));
        result
    }

    async fn clear(
        &mut self,
        known: &Meta,
        is_due: &(impl Fn(&str) -> bool + Sync),
        removed: &mut (impl FnMut(&Meta, &[String]) + Send),
    ) -> Result<(), Failure> {
        let mut conflicts = 0;
        // Other agents may have done part of the work, so each round starts from the live object.
        'reread: while let Some(mut object) = self.read(known).await? {
            let left = object.nodes().filter(|node| is_due(node) && self.suspects(node));
            let left = Vec::from_iter(left.map(str::to_owned).collect::<BTreeSet<_>>());
            for batch in left.chunks(BATCH) {
                let nodes = self.last_check(batch).await?;
                if nodes.is_empty() {
                    continue;
                }
                let patch = removal(&object, &nodes);
                match self.cluster.patch(&VolumeGroup::RESOURCE, known, &patch, false).await {
                    Ok(written) => object.meta = written,
                    Err(failure) if failure.is_stale() && conflicts < MOST_CONFLICTS => {
                        conflicts += 1;
                        continue 'reread;
                    }
                    // The next sweep finds what is left.
                    Err(failure) if failure.is_stale() => break,
                    Err(failure) => return Err(failure),
                }
                removed(known, &nodes);
            }
            break;
        }
        Ok(())
    }

    async fn read(&self, known: &Meta) -> Result<Option<MarkedGroup>, Failure> {
        let found = self.cluster.read(known.namespace.as_deref(), &known.name).await?;
        let same = found.filter(|(meta, _)| meta.uid == known.uid);
        Ok(same.map(|(meta, VolumeGroup { marked, .. })| MarkedGroup { meta, marked }))
    }

    async fn last_check(&mut self, batch: &[String]) -> Result<Vec<String>, Failure> {
        let mut absent = Vec::new();
        for node in batch {
            let asked = Instant::now();
            if self.is_absent(node).await? {
                absent.push((node.clone(), asked));
            }
        }
        absent.retain(|(_, asked)| asked.elapsed() < FRESH);
        Ok(absent.into_iter().map(|(node, _)| node).collect())
    }
}

/// A patch that names single markers, so that it cannot undo another node's.
fn removal(MarkedGroup { meta, marked }: &MarkedGroup, nodes: &[String]) -> serde_json::Value {
    let mut metadata = json!({"uid": meta.uid});
    for node in nodes.iter().filter(|node| marked.contains(*node)) {
        metadata["annotations"][format!("{MARKER}{node}")] = json!(null);
    }
    let stays = |name: &&String| {
        name.strip_prefix(FINALIZER).is_none_or(|node| !nodes.iter().any(|gone| gone == node))
    };
    let finalizers: Vec<_> = meta.finalizers.iter().filter(stays).collect();
    if finalizers.len() < meta.finalizers.len() {
        // A merge patch replaces the list, so the version protects the other finalizers.
        metadata["finalizers"] = json!(finalizers);
        metadata["resourceVersion"] = json!(meta.resource_version);
    }
    json!({"metadata": metadata})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_goes_and_needs_the_version_only_for_finalizers() {
        let finalizers = [format!("{FINALIZER}a"), "other/b".into(), format!("{FINALIZER}ab")];
        let metadata = json!({"uid": "u", "resourceVersion": "7", "finalizers": finalizers});
        let object = MarkedGroup {
            meta: serde_json::from_value(metadata).unwrap(),
            marked: BTreeSet::from(["ab", "b", "No_Node"].map(String::from)).into(),
        };
        assert_eq!(BTreeSet::from_iter(object.nodes()), ["a", "ab", "b"].into());
        assert_eq!(
            removal(&object, &["b".into()]),
            json!({"metadata": {"uid": "u", "annotations": {format!("{MARKER}b"): null}}})
        );
        assert_eq!(
            removal(&object, &["a".into()]),
            json!({"metadata": {"uid": "u", "resourceVersion": "7", "finalizers": finalizers[1..]}})
        );
    }
}
