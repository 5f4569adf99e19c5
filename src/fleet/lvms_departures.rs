//! A sweep of every LVMVolumeGroup at once, by the agents' own rules.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Serialize;

use super::absent;
use crate::{
    chores::lvms_departures::Departures,
    cluster::{Cluster, Detail},
    snapshot::{self, Meta, Watched},
    sources::lvms::{Lvms, api::VolumeGroup, chore::MarkedGroup},
};

#[derive(Serialize)]
pub struct Swept {
    pub owner: String,
    pub nodes: Vec<String>,
}

/// Adds to `swept` what it removes, also if it fails later. `waits` hears how many nodes are absent.
pub async fn sweep(
    cluster: &Cluster,
    settings: &Lvms,
    dry_run: bool,
    swept: &mut Vec<Swept>,
    waits: impl FnOnce(usize),
) -> Result<()> {
    let (resource, namespace) = (VolumeGroup::RESOURCE, settings.namespace.as_str());
    let mut groups = Vec::new();
    let keep = |meta, json: &str| {
        let group = snapshot::read::<VolumeGroup>(json);
        groups.extend(group.map(|group| MarkedGroup { meta, marked: group.marked }));
    };
    let selection = cluster.select(resource, Detail::Whole).within(resource, namespace);
    selection.list(keep).await.context("cannot list the LVMVolumeGroups")?;
    anyhow::ensure!(
        !groups.is_empty(),
        "the namespace {namespace} has no LVMVolumeGroup; check sources.lvms.namespace"
    );
    let named = groups.iter().flat_map(MarkedGroup::nodes).map(str::to_owned);
    let gone = absent(cluster, named.collect()).await?;

    let mut note = |group: &Meta, nodes: &[String]| {
        let owner = resource.owner(group).to_string();
        match swept.last_mut().filter(|last| last.owner == owner) {
            Some(last) => last.nodes.extend_from_slice(nodes),
            None if nodes.is_empty() => {}
            None => swept.push(Swept { owner, nodes: nodes.to_vec() }),
        }
    };
    if dry_run || gone.is_empty() {
        for group in &groups {
            let nodes: BTreeSet<_> = group.nodes().filter(|node| gone.contains(*node)).collect();
            note(&group.meta, &Vec::from_iter(nodes.into_iter().map(str::to_owned)));
        }
        return Ok(());
    }
    waits(gone.len());
    let mut departures = Departures::new(cluster.clone(), settings.departed_grace.0);
    departures.suspect(gone);
    tokio::time::sleep(settings.departed_grace.0).await;
    departures.remove_due(&groups, &mut note).await.context("cannot remove the markers")
}
