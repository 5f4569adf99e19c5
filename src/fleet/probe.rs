//! Finds agents that are still running, without touching an owner's key.
//!
//! An idle agent makes no request, so there is nothing to look at. But it removes an owner label
//! that it does not know at once. Releasing keys under it would take them off for a moment, and
//! that can evict pods.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{in_parallel, node_names};
use crate::{
    cluster::Cluster,
    model::Node,
    snapshot::{Meta, Watched},
};

/// Longer than an agent takes to repair a key, or to put back a finalizer.
pub const ANSWER_TIME: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_secs(1);
/// How our labels start.
pub const PROBE: &str = "owner.nodeward.dev/probe-";
/// On a fleet that is still running, these few are enough to find that out.
const FIRST_WAVE: usize = 8;

/// The names of some nodes whose agents run. If there are none the labels stay, and go in the patch
/// that cleans each Node.
pub async fn running_agents(cluster: &Cluster, nodes: &[&Meta]) -> Result<Vec<String>> {
    let (first, rest) = nodes.split_at(nodes.len().min(FIRST_WAVE));
    let (label, second_label) = (new_label(), new_label());
    let (mut silent, mut unconfirmed) = (Vec::new(), Vec::new());
    for wave in [first, rest].into_iter().filter(|wave| !wave.is_empty()) {
        let (unanswered, answered) = probe(cluster, wave, &label).await?;
        silent.extend(unanswered);
        // A label also goes with its Node, or by another `cleanup`. Only an agent does so twice.
        let (answered_once, running) = probe(cluster, &answered, &second_label).await?;
        unconfirmed.extend(answered_once);
        if !running.is_empty() {
            set_label(cluster, &silent, &label, None).await;
            set_label(cluster, &unconfirmed, &second_label, None).await;
            return Ok(running.iter().map(|meta| meta.name.to_string()).collect());
        }
    }
    Ok(Vec::new())
}

/// A new one each time, or an agent would take repeated runs for a fight, and stand back.
fn new_label() -> String {
    format!("{PROBE}{:08x}", fastrand::u32(..))
}

/// Gives `nodes` the label. Returns those that keep it, and those that lose it.
async fn probe<'a>(
    cluster: &Cluster,
    nodes: &[&'a Meta],
    label: &str,
) -> Result<(Vec<&'a Meta>, Vec<&'a Meta>)> {
    let probed = set_label(cluster, nodes, label, Some("")).await;
    let (give_up, mut kept) = (Instant::now() + ANSWER_TIME, BTreeSet::new());
    while !probed.is_empty() {
        // A few running agents answer at once. A fleet is listed only when its time is up.
        let is_early = probed.len() <= FIRST_WAVE && Instant::now() + POLL < give_up;
        sleep_until(if is_early { Instant::now() + POLL } else { give_up }).await;
        kept = node_names(cluster, Some(label)).await?;
        if kept.is_empty() || !is_early {
            break;
        }
    }
    Ok(probed.into_iter().partition(|meta| kept.contains(&*meta.name)))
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
