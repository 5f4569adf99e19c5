//! The grant that lets one kubelet act as its node's agent: a ClusterRole and its binding.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::{absent, in_parallel};
use crate::{
    cluster::{AGENTS, Cluster, Detail, ENROLLED, Failure},
    model::syntax,
    snapshot::Resource,
};

const RBAC: &str = "rbac.authorization.k8s.io";
const ROLES: Resource =
    Resource { group: RBAC, versions: &["v1"], kind: "ClusterRole", plural: "clusterroles" };
const BINDINGS: Resource =
    Resource { kind: "ClusterRoleBinding", plural: "clusterrolebindings", ..ROLES };
const REVIEWS: Resource = Resource {
    group: "authorization.k8s.io",
    kind: "SubjectAccessReview",
    plural: "subjectaccessreviews",
    ..ROLES
};
const LABEL: &str = "nodeward.dev/enrolment";

/// The chart's role for the pods. It tells whether the chart's values have `nodeStatus` on.
const CHART_ROLE: &str = "nodeward-write-nodes";
const STATUS: &str = "nodes/status";

/// Whether the chart lets agents patch a Node's status. A caller who may not ask is told no.
pub async fn chart_grants_status(cluster: &Cluster) -> Result<bool> {
    let role = match cluster.read_json(ROLES, None, CHART_ROLE).await {
        Err(failure) if failure.code() == Some(403) => None,
        answer => answer.context("cannot read the chart's role")?,
    };
    let role: Value = role.as_deref().unwrap_or("null").parse()?;
    Ok(role["rules"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|rule| rule["resources"] == json!([STATUS])))
}

/// In the order in which they are made. With `node_status`, the agent may patch the status too.
pub fn objects(node: &str, node_status: bool) -> [(Resource, Value); 2] {
    let name = format!("{ENROLLED}{node}");
    let (api_version, metadata) =
        (format!("{RBAC}/v1"), json!({"name": name, "labels": {LABEL: "true"}}));
    let rule = |verb: &str, resource: &str, name: &str| json!({"apiGroups": [""], "verbs": [verb], "resources": [resource], "resourceNames": [name]});
    let user = |name: &str| json!({"apiGroup": RBAC, "kind": "User", "name": name});
    let mut rules = vec![
        rule("impersonate", "users", &name),
        rule("impersonate", "groups", AGENTS),
        rule("patch", "nodes", node),
    ];
    rules.extend(node_status.then(|| rule("patch", STATUS, node)));
    let role = json!({"apiVersion": api_version, "kind": ROLES.kind, "metadata": metadata, "rules": rules});
    // NodeRestriction still restricts the kubelet itself, whatever this role gives it.
    let binding = json!({
        "apiVersion": api_version,
        "kind": BINDINGS.kind,
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": ROLES.kind, "name": name},
        "subjects": [user(&format!("system:node:{node}")), user(&name)],
    });
    [(ROLES, role), (BINDINGS, binding)]
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GrantChange {
    Enrolled,
    Revoked,
    Unchanged,
}

pub struct Enrolment<'a> {
    cluster: &'a Cluster,
    node_status: bool,
    /// How many of its two objects each node has. An interrupted run leaves one.
    present: BTreeMap<String, usize>,
}

impl<'a> Enrolment<'a> {
    pub async fn read(cluster: &'a Cluster, node_status: bool) -> Result<Self> {
        let mut present = BTreeMap::new();
        for resource in [ROLES, BINDINGS] {
            let selection = cluster.select(resource, Detail::Metadata);
            let all = selection.metadata().await.context("cannot list the grants")?;
            let nodes = all.iter().filter_map(|meta| meta.name.strip_prefix(ENROLLED));
            for node in nodes.filter(|node| syntax::is_dns_name(node)) {
                *present.entry(node.to_owned()).or_default() += 1;
            }
        }
        Ok(Self { cluster, node_status, present })
    }

    /// Those that have a grant and no Node.
    pub async fn departed(&self) -> Result<BTreeSet<String>> {
        absent(self.cluster, self.present.keys().cloned().collect()).await
    }

    pub async fn change(
        &self,
        nodes: BTreeSet<String>,
        revoke: bool,
        dry_run: bool,
    ) -> BTreeMap<String, Result<GrantChange, Failure>> {
        let change = async |node: String| {
            let outcome = match (revoke, self.present.get(&node)) {
                (true, Some(_)) => GrantChange::Revoked,
                (false, None | Some(1)) => GrantChange::Enrolled,
                _ => GrantChange::Unchanged,
            };
            let written = if dry_run { Ok(()) } else { self.write(&node, revoke).await };
            (node, written.map(|()| outcome))
        };
        in_parallel(nodes.into_iter().map(change)).await.into_iter().collect()
    }

    /// Applying what is there already stores nothing, and undoes an edit.
    async fn write(&self, node: &str, revoke: bool) -> Result<(), Failure> {
        let name = format!("{ENROLLED}{node}");
        for (resource, object) in objects(node, self.node_status) {
            if revoke {
                self.cluster.delete(resource, &name).await?;
            } else {
                self.cluster.apply(resource, &name, &object).await?;
            }
        }
        Ok(())
    }

    /// Whether a grant is of any use yet, if the caller may ask that.
    pub async fn group_may_read(&self) -> Option<bool> {
        let attributes = json!({"verb": "watch", "resource": "nodes"});
        let review = json!({"spec": {"groups": [AGENTS], "resourceAttributes": attributes}});
        self.cluster.create(REVIEWS, None, &review).await.ok()?["status"]["allowed"].as_bool()
    }
}
