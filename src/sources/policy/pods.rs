//! The `readyDaemonSets` input, from a watch of this node's pods.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::{
    snapshot::{Query, Resource, Watched},
    sources::Context,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_version: String,
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Watched for Pod {
    const RESOURCE: Resource =
        Resource { group: "", versions: &["v1"], kind: "Pod", plural: "pods" };
}

impl Pod {
    fn ready_daemon_set(&self) -> Option<&str> {
        self.status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True")?;
        let controller = self.metadata.owner_references.iter().find(|it| it.controller)?;
        let is_one = controller.kind == "DaemonSet" && controller.api_version.starts_with("apps/");
        is_one.then_some(&controller.name)
    }
}

pub fn query(node: &str) -> Query {
    Query::all::<Pod>().with_field("spec.nodeName", node)
}

/// Each as `namespace/name`. A pod that is being deleted no longer counts, as for a Service.
pub fn ready_daemon_sets(context: &Context<'_>) -> Option<BTreeSet<String>> {
    let mut ready = BTreeSet::new();
    for pod in context.snapshot.objects::<Pod>(query(context.node_name))? {
        let name = pod.body.ok()?.ready_daemon_set().filter(|_| !pod.meta.is_terminating());
        let namespace = pod.meta.namespace.as_deref().unwrap_or_default();
        ready.extend(name.map(|name| format!("{namespace}/{name}")));
    }
    Some(ready)
}
