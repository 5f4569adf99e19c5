//! What a person does to many nodes at once, with their own credentials.

pub mod agent_pods;
pub mod cleanup;
pub mod config_map;
pub mod enrolment;
pub mod explain;
pub mod facts;
pub mod forecast;
pub mod inventories;
pub mod lvms_departures;
pub mod objects;
pub mod owner_name;
pub mod preview;
mod probe;
pub mod progress;
#[cfg(target_os = "linux")]
pub mod publisher;
mod reach;
pub mod settings;
pub mod slots;
pub mod status;
pub mod tally;
#[cfg(test)]
mod tests;
mod texts;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};

use crate::{
    cluster::{Cluster, Detail},
    model::Node,
    snapshot::Watched,
};

/// Requests in flight. More would crowd out the caller's other work in their priority level.
const PARALLEL: usize = 16;

/// The results, in order.
async fn in_parallel<T>(jobs: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    stream::iter(jobs).buffered(PARALLEL).collect().await
}

/// The names of the Nodes that a label selector matches, or of all.
pub async fn node_names(cluster: &Cluster, labels: Option<&str>) -> Result<BTreeSet<String>> {
    Ok(node_uids(cluster, labels, None).await?.into_keys().collect())
}

/// The same with each one's UID, and at most the Node that is `named`.
pub async fn node_uids(
    cluster: &Cluster,
    labels: Option<&str>,
    named: Option<&str>,
) -> Result<BTreeMap<String, String>> {
    let mut selection = cluster.select(Node::RESOURCE, Detail::Metadata);
    selection.labels = labels.map(str::to_owned);
    selection.fields = named.map(|name| format!("metadata.name={name}"));
    let nodes = selection.metadata().await.context("cannot list the Nodes")?;
    Ok(nodes.into_iter().map(|meta| (meta.name.to_string(), meta.uid)).collect())
}

/// Those of `names` that have no Node. The list only spares the live ones a request of their own.
async fn absent(cluster: &Cluster, names: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let live = node_names(cluster, None).await?;
    let check = async |name: &String| {
        let exists = cluster.exists(Node::RESOURCE, name).await;
        Ok((!exists.with_context(|| format!("cannot read Node/{name}"))?).then(|| name.clone()))
    };
    let checked = in_parallel(names.difference(&live).map(check)).await;
    checked.into_iter().flat_map(Result::transpose).collect()
}

/// "1 node", "2 nodes"
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn first_few(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
