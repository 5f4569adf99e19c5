//! The `readyDaemonSets` input, from a watch of this node's pods.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    snapshot::{Object, Query, Resource, Watched},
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
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

impl Watched for Pod {
    const RESOURCE: Resource =
        Resource { group: "", versions: &["v1"], kind: "Pod", plural: "pods" };
}

impl Pod {
    fn ready(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True")
    }

    fn daemon_set(&self) -> Option<&str> {
        let controller = self.metadata.owner_references.iter().find(|it| it.controller)?;
        let is_one = controller.kind == "DaemonSet" && controller.api_version.starts_with("apps/");
        is_one.then_some(&controller.name)
    }
}

pub fn query(node: &str) -> Query {
    Query::all::<Pod>().with_field("spec.nodeName", node)
}

/// Each as `namespace/name`. A pod that is being deleted no longer counts, as for a Service.
/// With `since`, nor does one that became Ready before then.
pub fn ready_daemon_sets(
    context: &Context<'_>,
    since: Option<Timestamp>,
) -> Option<BTreeSet<String>> {
    let mut ready = BTreeSet::new();
    for Object { meta, body } in context.snapshot.objects::<Pod>(query(context.node_name))? {
        let pod = body.ok()?;
        let counts = pod.ready().is_some_and(|ready| {
            !meta.is_terminating()
                && ready.last_transition_time.or(meta.creation_timestamp) >= since
        });
        let namespace = meta.namespace.as_deref().unwrap_or_default();
        ready.extend(pod.daemon_set().filter(|_| counts).map(|name| format!("{namespace}/{name}")));
    }
    Some(ready)
}
