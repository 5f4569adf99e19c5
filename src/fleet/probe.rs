//! Finds agents that are still running, without touching an owner's key.
//!
//! An idle agent makes no request, so there is nothing to look at. But it puts its state label back
//! at once. Releasing keys under it would take them off for a moment, and that can evict pods.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::in_parallel;
use crate::{
    cluster::{Cluster, Detail},
    plan::{
        Node,
        bookkeeping::{self, STATE},
    },
    snapshot::{Meta, Watched},
};

/// Longer than an agent takes to repair a key, or to put back a finalizer.
pub const ANSWER_TIME: Duration = Duration::from_secs(3);
/// On a fleet that is still running, these few are enough to find that out.
const FIRST_WAVE: usize = 8;

/// The names of some nodes whose agents run. If there are any, every Node is as it was.
pub async fn running_agents(cluster: &Cluster, nodes: &[(Meta, Node)]) -> Result<Vec<String>> {
    let nodes: Vec<_> = nodes.iter().filter(|(_, node)| !node.is_paused()).collect();
    let (first, rest) = nodes.split_at(nodes.len().min(FIRST_WAVE));
    for (wave, probed) in [(first, first), (rest, &nodes)] {
        if wave.is_empty() {
            break;
        }
        set_states(cluster, wave, |_| None).await?;
        tokio::time::sleep(ANSWER_TIME).await;
        let labelled = cluster.select(Node::RESOURCE, Detail::Metadata).labelled(STATE);
        let labelled = labelled.metadata().await.context("cannot list the Nodes")?;
        let labelled: std::collections::BTreeSet<_> = labelled.iter().map(|m| &m.name).collect();
        let (running, silent): (Vec<_>, Vec<_>) =
            probed.iter().copied().partition(|(meta, _)| labelled.contains(&meta.name));
        if !running.is_empty() {
            set_states(cluster, &silent, |node| node.get(&bookkeeping::state())).await?;
            return Ok(running.iter().map(|(meta, _)| meta.name.to_string()).collect());
        }
    }
    Ok(Vec::new())
}

async fn set_states(
    cluster: &Cluster,
    nodes: &[&(Meta, Node)],
    value: impl Fn(&Node) -> Option<&str>,
) -> Result<()> {
    let set = async |(meta, node): &(Meta, Node)| {
        let patch = json!({"metadata": {"labels": {STATE: value(node)}}});
        match cluster.patch(&Node::RESOURCE, meta, &patch, false).await {
            Err(failure) if failure.is_stale() => Ok(()),
            result => result.map(drop).with_context(|| format!("cannot write Node/{}", meta.name)),
        }
    };
    in_parallel(nodes.iter().copied().map(set)).await.into_iter().collect()
}
