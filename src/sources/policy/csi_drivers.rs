//! The `csiDrivers` input, from a watch of this node's CSINode.

use serde::Deserialize;

use crate::{
    model::Node,
    snapshot::{Query, Resource, Watched},
    sources::Context,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiNode {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    kind: String,
    uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    /// Null until the first driver has registered.
    drivers: Option<Vec<Driver>>,
}

#[derive(Deserialize)]
struct Driver {
    name: String,
}

impl Watched for CsiNode {
    const RESOURCE: Resource = Resource {
        group: "storage.k8s.io",
        versions: &["v1"],
        kind: "CSINode",
        plural: "csinodes",
    };
}

pub fn query(node: &str) -> Query {
    Query::all::<CsiNode>().named(node)
}

/// Sorted. A CSINode that an earlier Node of this name has left behind counts as none.
pub fn registered<'a>(context: &Context<'a>, node: &Node) -> Option<Vec<&'a str>> {
    let Some(found) = context.snapshot.named::<CsiNode>(context.node_name)? else {
        return Some(Vec::new());
    };
    let CsiNode { metadata, spec } = found.body.ok()?;
    let is_left =
        metadata.owner_references.iter().any(|it| it.kind == "Node" && it.uid != node.uid);
    let drivers = spec.drivers.iter().flatten().filter(|_| !is_left);
    let mut names = Vec::from_iter(drivers.map(|driver| driver.name.as_str()));
    names.sort_unstable();
    Some(names)
}
