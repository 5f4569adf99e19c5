//! NodePolicy as users write it. The CRD is generated from these types and their comments,
//! and `rules.rs` adds the limits and validation rules.
//!
//! A field that is added later must have no default in the schema: the API server would put
//! it on every policy, and agents of the release before would hold them all.

use std::{borrow::Cow, collections::BTreeMap};

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{rules, status::Status};
use crate::{
    expr::MOST_BYTES,
    model::{Effect, settings::Timeout},
    sources::{schema, selector::LabelSelector},
};

/// Which nodes the policy selects, and what it wants on them.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "nodeward.dev",
    version = "v1alpha1",
    kind = "NodePolicy",
    plural = "nodepolicies",
    status = "Status",
    doc = "Labels, annotations, taints and extended resources that each selected node puts on itself, and takes off again when the policy no longer asks for them.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name":"Selected","type":"integer","jsonPath":".status.nodes.selected"}"#,
    printcolumn = r#"{"name":"Current","type":"integer","jsonPath":".status.nodes.current"}"#,
    printcolumn = r#"{"name":"Pending","type":"integer","jsonPath":".status.nodes.pending"}"#,
    printcolumn = r#"{"name":"Problem","type":"integer","jsonPath":".status.nodes.problem"}"#,
    printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.nodes.matched","priority":1}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.nodes.waiting","priority":1}"#,
    printcolumn = r#"{"name":"Not-Ready","type":"integer","jsonPath":".status.nodes.notReady","priority":1}"#,
    printcolumn = r#"{"name":"Selector","type":"string","jsonPath":".spec.nodeSelector"}"#,
    printcolumn = r#"{"name":"All-Nodes","type":"boolean","jsonPath":".spec.allNodes"}"#,
    printcolumn = r#"{"name":"Priority","type":"integer","jsonPath":".spec.priority"}"#,
    printcolumn = r#"{"name":"Existing","type":"string","jsonPath":".spec.existing"}"#,
    printcolumn = r#"{"name":"Dry-Run","type":"boolean","jsonPath":".spec.dryRun"}"#,
    printcolumn = r#"{"name":"Percent","type":"integer","jsonPath":".spec.percent"}"#,
    printcolumn = r#"{"name":"When","type":"string","jsonPath":".spec.when","priority":1}"#,
    printcolumn = r#"{"name":"On-Delete","type":"string","jsonPath":".spec.deletionPolicy","priority":1}"#,
    printcolumn = r#"{"name":"Labels","type":"string","jsonPath":".spec.labels","priority":1}"#,
    printcolumn = r#"{"name":"Taints","type":"string","jsonPath":".spec.taints","priority":1}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(transform = rules::add_to_crd)]
pub struct Spec {
    /// Selects nodes by label. It must not be empty. Give either this or allNodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "LabelSelector", extend("x-kubernetes-map-type" = "atomic"))]
    pub node_selector: Option<LabelSelector>,
    /// Selects every node. Give either this or nodeSelector.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all_nodes: bool,
    /// Labels to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to set, 16 KiB at most with their keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Taints to set. NoExecute needs guard.allowNoExecute in the agent's configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Remove")]
    pub remove: Option<Remove>,
    /// Taints that the kubelet registers, lifted in the write that completes this policy's keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<StartupTaint>,
    #[serde(default)]
    pub existing: Existing,
    /// Of two owners that disagree on a key, the higher priority wins, then the older, then the first by name.
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// If true, the policy keeps what it has, changes nothing, and agents log what it would do.
    #[serde(default)]
    pub dry_run: bool,
    /// A CEL expression over node, conditions, readyDaemonSets, csiDrivers, metrics, series, checks and host. A selected node has the keys only while it is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = MOST_BYTES))]
    pub when: Option<String>,
    /// How long when must have been true before the keys are set. Absent means 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub set_after: Option<Timeout>,
    /// How long when must have been false before the keys go. Absent means 30s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub clear_after: Option<Timeout>,
    /// Labels whose values are CEL expressions. One that gives an empty optional is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels_from: BTreeMap<String, String>,
    /// Annotations whose values are CEL expressions. They count towards the 16 KiB.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations_from: BTreeMap<String, String>,
    /// Labels whose names are computed too. They count towards the policy's 256 keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub label_sets: Vec<LabelSet>,
    /// Extended resources to put in the node's capacity. They need nodeStatus in the agent's configuration.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Amount>,
    /// Extended resources whose amounts are CEL expressions. One that gives an empty optional is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources_from: BTreeMap<String, String>,
    /// What each selected node checks on itself, by name. Expressions find the results under checks. They need sources.policy.checks in the agent's configuration.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, Check>,
    /// Node conditions that are True while when is, and False while it is not. They need nodeStatus in the agent's configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<NodeCondition>,
    /// A stable share of the selected nodes, for a canary. Raising it only adds nodes. Absent means 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i32")]
    pub percent: Option<u8>,
    /// A creation, an edit or a deletion reaches the nodes evenly over this time. Absent means 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub spread: Option<Timeout>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Limit")]
    pub limit: Option<Limit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Rollout")]
    pub rollout: Option<Rollout>,
}

/// It has exactly one of http, tcp, file and filesystem.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A URL on loopback to GET. It gives status, and ok if that is from 200 to 299.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub http: Option<String>,
    /// An address and a port on loopback. It gives ok if a connection is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub tcp: Option<String>,
    /// A path on the host. It gives ok if that exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub file: Option<String>,
    /// A path on the host. It gives freeBytes, freePercent, freeInodesPercent and readOnly of its file system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub filesystem: Option<String>,
    /// The time between two runs, at least 1s. Absent means 15s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub interval: Option<Timeout>,
    /// How long a run may take, at least 100ms. Absent means 5s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub timeout: Option<Timeout>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeCondition {
    /// Such as GPUUnhealthy. Those of Kubernetes itself, such as Ready, are guarded.
    #[schemars(transform = schema::key)]
    pub r#type: String,
    /// The reason while it is True, as one word. Absent means WhenIsTrue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", transform = schema::reason)]
    pub reason: Option<String>,
    /// A CEL expression for the message while it is True.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = MOST_BYTES))]
    pub message_from: Option<String>,
}

/// Bounds how many nodes have the policy's keys at once. Adding or lowering it takes no key away.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// The most nodes. With 0, no further node gets the keys.
    #[schemars(with = "i32")]
    pub nodes: u32,
    /// A label's key. The limit then holds for each of its values, and once for the nodes without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", transform = schema::key)]
    pub per: Option<String>,
}

/// Paces a creation or an edit. A node that waits keeps the keys that it has.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rollout {
    /// The share of the nodes that may follow. 0 pauses. Absent means 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i32")]
    pub percent: Option<u8>,
    /// How many nodes follow at a time. 0 pauses. Absent means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i32")]
    pub at_once: Option<u32>,
    /// A CEL expression like when. A node makes way for the next once it has been true for soak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = MOST_BYTES))]
    pub healthy: Option<String>,
    /// How long a node that has followed must be healthy. Absent means 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub soak: Option<Timeout>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelSet {
    /// What each label's key starts with: a DNS name, a slash, and perhaps more.
    #[schemars(transform = schema::prefix)]
    pub prefix: String,
    /// A CEL expression that gives a list of names, each a label with the value true, or a map of names to values.
    #[schemars(length(max = MOST_BYTES))]
    pub from: String,
}

/// As in a pod's requests, a quantity may be a bare number.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "IntOrString")]
pub struct Amount(String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "an amount is a whole number, or a quantity in quotes")]
enum IntOrString {
    Int(i64),
    String(String),
}

impl From<IntOrString> for Amount {
    fn from(amount: IntOrString) -> Self {
        Self(match amount {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(text) => text,
        })
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::amount()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StartupTaint {
    /// The taint's key. It is lifted whatever its value.
    #[schemars(transform = schema::key)]
    pub key: String,
    pub effect: Effect,
    /// If true, the taint is put back while when is false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuous: bool,
    /// If true, the taint is put back once after each reboot, until when is true.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub every_boot: bool,
    /// The value with which the taint is put back. Absent means the value that the node had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", transform = schema::value)]
    pub value: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    /// The taint's key. With the effect, it is the taint's identity.
    #[schemars(transform = schema::key)]
    pub key: String,
    /// The taint's value, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(transform = schema::value)]
    pub value: String,
    pub effect: Effect,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaintName {
    /// The taint's key. Its value does not matter.
    #[schemars(transform = schema::key)]
    pub key: String,
    pub effect: Effect,
}

/// Keys to keep off the node, whoever wrote them. They are never put back.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// The keys of labels to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The keys of annotations to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotations: Vec<String>,
    /// Taints to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<TaintName>,
}

/// What to do with a key that was there first. Keep leaves it, and reports a different value. Replace overwrites it and puts it back afterwards. Adopt overwrites it and removes it afterwards.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum Existing {
    #[default]
    Keep,
    Replace,
    Adopt,
}

/// What deleting the policy does to its keys. Remove takes them back. Orphan leaves them, unowned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Remove,
    Orphan,
}
