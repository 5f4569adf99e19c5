//! Finds agents that are still running, without touching an owner's key.
//!
//! An idle agent makes no request, so there is nothing to look at. But it removes an owner label
//! that it does not know at once. Releasing keys under it would take them off for a moment, and
//! that can evict pods.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{in_parallel, node_names};
use crate::{
    cluster::Cluster,
    model::Node,
    snapshot::{Meta, Watched},
};

/// Longer than an agent takes to repair a key, or to put back a finalizer.
pub const ANSWER_TIME: Duration = Duration::from_secs(3);
/// How our labels start.
pub const PROBE: &str = "owner.nodeward.dev/probe-";
/// On a fleet that is still running, these few are enough to find that out.
const FIRST_WAVE: usize = 8;

/// The names of some nodes whose agents run. If there are none, the release takes the labels off.
pub async fn running_agents(cluster: &Cluster, nodes: &[&Meta]) -> Result<Vec<String>> {
    // A new one each time, or an agent would take repeated runs for a fight, and stand back.
    let label = format!("{PROBE}{:08x}", fastrand::u32(..));
    let (first, rest) = nodes.split_at(nodes.len().min(FIRST_WAVE));
    let mut probed = Vec::new();
    for wave in [first, rest].into_iter().filter(|wave| !wave.is_empty()) {
        probed.extend(set_label(cluster, wave, &label, Some("")).await);
        tokio::time::sleep(ANSWER_TIME).await;
        let left = node_names(cluster, Some(&label)).await?;
        let (silent, running): (Vec<_>, Vec<_>) =
            probed.iter().copied().partition(|meta| left.contains(&*meta.name));
        if !running.is_empty() {
            set_label(cluster, &silent, &label, None).await;
            return Ok(running.iter().map(|meta| meta.name.to_string()).collect());
        }
    }
    Ok(Vec::new())
}

/// Returns the Nodes that took the write.
async fn set_label<'a>(
    cluster: &Cluster,
    nodes: &[&'a Meta],
    label: &str,
    value: Option<&str>,
) -> Vec<&'a Meta> {
    let patch = json!({"metadata": {"labels": {label: value}}});
    let write = async |&meta: &&'a Meta| {
        cluster.patch(&Node::RESOURCE, meta, &patch, false).await.ok().map(|_| meta)
    };
    in_parallel(nodes.iter().map(write)).await.into_iter().flatten().collect()
}
