//! What a person does to many nodes at once, with their own credentials.

pub mod cleanup;
pub mod enrolment;
pub mod explain;
pub mod forecast;
pub mod lvms_departures;
pub mod objects;
pub mod preview;
mod probe;
pub mod status;

use std::collections::BTreeSet;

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

/// Those of `names` that have no Node. The list only spares the live ones a request of their own.
async fn absent<'a>(
    cluster: &Cluster,
    names: impl Iterator<Item = &'a str>,
) -> Result<BTreeSet<String>> {
    let live = cluster.select(Node::RESOURCE, Detail::Metadata).metadata().await;
    let live: BTreeSet<_> =
        live.context("cannot list the Nodes")?.into_iter().map(|meta| meta.name).collect();
    let unlisted: BTreeSet<_> = names.filter(|name| !live.contains(*name)).collect();
    let check = async |name: &str| {
        let exists = cluster.exists(Node::RESOURCE, name).await;
        Ok((!exists.with_context(|| format!("cannot read Node/{name}"))?).then(|| name.to_owned()))
    };
    in_parallel(unlisted.into_iter().map(check))
        .await
        .into_iter()
        .flat_map(Result::transpose)
        .collect()
}

/// "1 node", "2 nodes"
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
