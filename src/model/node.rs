//! The part of a Node that the planner reads, and the patch that changes it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    Effect, Key, Keys, Kind, bookkeeping,
    condition::{self, Report},
    resource,
};

/// New values by key. `None` removes the key.
pub type Edits = BTreeMap<Key, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub uid: String,
    pub resource_version: String,
    pub provider_id: String,
    pub keys: Keys,
    pub other: Arc<OtherFields>,
    /// The list as the server sent it, because a patch replaces all of it.
    taints: Vec<Taint>,
    managers: BTreeMap<Key, String>,
}

/// The parts of a Node that only expressions read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OtherFields {
    /// Without the keys, the version and the field managers.
    pub metadata: Map<String, Value>,
    /// Without the taints.
    pub spec: Map<String, Value>,
    /// It is most of a Node and changes with every heartbeat, so it stays JSON until it is read.
    pub status: Box<str>,
}

/// One of the conditions in a Node's status.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reported {
    r#type: String,
    status: String,
    last_transition_time: Option<String>,
}

impl Node {
    /// What the agent and the commands say of a Node that exists, but does not parse.
    pub fn unparsable(name: &str, why: &str) -> String {
        format!("Node/{name} cannot be parsed: {why}")
    }

    pub fn get(&self, key: &Key) -> Option<&str> {
        self.keys.get(key).map(String::as_str)
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.other.metadata.get("creationTimestamp")?.as_str()?.parse().ok()
    }

    pub fn is_paused(&self) -> bool {
        self.get(&bookkeeping::paused()).is_some()
    }

    /// Whether its Ready condition is False or Unknown. One that has no such condition is not known
    /// to be unwell, and must not be excused as if it were.
    pub fn is_not_ready(&self) -> bool {
        self.failed_readiness().is_some()
    }

    /// By the clock of whoever reported it.
    pub fn not_ready_since(&self) -> Option<Timestamp> {
        self.failed_readiness()?.last_transition_time?.parse().ok()
    }

    fn failed_readiness(&self) -> Option<Reported> {
        #[derive(Deserialize)]
        struct Status {
            conditions: Vec<Reported>,
        }
        let Status { conditions } = serde_json::from_str(&self.other.status).ok()?;
        conditions.into_iter().find(|it| it.r#type == "Ready" && it.status != "True")
    }

    /// Whether the kubelet has made any of this resource allocatable, so that pods can have it.
    pub fn is_allocatable(&self, resource: &Key) -> bool {
        let status: Value = serde_json::from_str(&self.other.status).unwrap_or_default();
        status["allocatable"][resource.name()].as_str().is_some_and(|it| it != resource::ZEROED)
    }

    /// The field manager that last wrote `key`. For a taint, that is whoever last wrote the
    /// list. The server keeps no record of who removed a label or an annotation.
    pub fn manager(&self, key: &Key) -> Option<&str> {
        let field = if matches!(key.kind(), Kind::Taint(_)) { &any_taint() } else { key };
        self.managers.get(field).map(String::as_str)
    }

    /// What the server does with a patch, as far as the planner can tell.
    pub fn apply(&mut self, edits: &Edits) {
        for (key, value) in edits {
            super::key::put(&mut self.keys, key, value.as_deref());
        }
    }

    /// A JSON merge patch that the server applies only to this very version of the Node. One
    /// with a status key is for the status, where the server ignores taints.
    pub fn patch(&self, edits: &Edits) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": self.resource_version}});
        let (mut taints, mut conditions) = (self.taints.clone(), None);
        for (key, value) in edits {
            match key.kind() {
                Kind::Label => patch["metadata"]["labels"][key.name()] = json!(value),
                Kind::Annotation => patch["metadata"]["annotations"][key.name()] = json!(value),
                Kind::Resource => edit_resource(&mut patch["status"], key.name(), value.as_deref()),
                Kind::Condition => {
                    let list =
                        conditions.get_or_insert_with(|| Status::of(&self.other.status).conditions);
                    condition::edit(list, key.name(), value.as_deref(), Timestamp::now());
                }
                Kind::Taint(effect) => edit_taint(&mut taints, key.name(), effect, value.clone()),
            }
        }
        // Like the taints, the list is replaced whole. The version protects other writers' items.
        if let Some(list) = conditions {
            patch["status"]["conditions"] = if list.is_empty() { Value::Null } else { list.into() };
        }
        if taints != self.taints {
            patch["spec"]["taints"] = if taints.is_empty() { Value::Null } else { json!(taints) };
        }
        patch
    }
}

/// The kubelet makes a capacity allocatable. It does not take every kind of name out again, and
/// until it did, pods would still be scheduled on the resource.
fn edit_resource(status: &mut Value, name: &str, amount: Option<&str>) {
    status["capacity"][name] = json!(amount);
    if amount.is_none() {
        status["allocatable"][name] = Value::Null;
    }
}

/// The parts of a Node's status that have keys.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    capacity: Map<String, Value>,
    conditions: Vec<Value>,
}

impl Status {
    fn of(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    fn keys(&self) -> impl Iterator<Item = (Key, String)> {
        let extended = self.capacity.iter().filter(|(name, _)| resource::is_extended(name));
        let resources = extended.map(|(name, amount)| {
            let key = Key::resource(name);
            // A Node in a file can have a bare number.
            let amount =
                key.canonical(&amount.as_str().map_or_else(|| amount.to_string(), Into::into));
            (key, amount)
        });
        resources.chain(self.conditions.iter().filter_map(|item| {
            let kind = item["type"].as_str().filter(|kind| !condition::is_built_in(kind))?;
            Some((Key::condition(kind), Report::of(item).to_string()))
        }))
    }
}

fn edit_taint(taints: &mut Vec<Taint>, key: &str, effect: Effect, value: Option<String>) {
    let effect = effect.as_str();
    let place = taints.iter().position(|taint| taint.key == key && taint.effect == effect);
    match (place, value) {
        (Some(place), Some(value)) => taints[place].value = value,
        (Some(place), None) => drop(taints.remove(place)),
        (None, Some(value)) => {
            taints.push(Taint { key: key.into(), value, effect: effect.into(), rest: Map::new() });
        }
        (None, None) => {}
    }
}

/// Stands for the whole taint list, which has one field manager.
fn any_taint() -> Key {
    Key::taint("", Effect::NoSchedule)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Taint {
    key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    value: String,
    effect: String,
    /// `timeAdded`, and whatever a later Kubernetes adds.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    status: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    managed_fields: Vec<Managed>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Taint>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Managed {
    manager: String,
    #[serde(rename = "fieldsV1")]
    fields: Fields,
}

/// The few members of a managed field set that we read, at whatever depth they stand.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: Option<Box<Fields>>,
    #[serde(rename = "f:spec")]
    spec: Option<Box<Fields>>,
    #[serde(rename = "f:status")]
    status: Option<Box<Fields>>,
    #[serde(rename = "f:capacity")]
    capacity: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:conditions")]
    conditions: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:labels")]
    labels: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:annotations")]
    annotations: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:taints")]
    taints: Option<IgnoredAny>,
}

impl Fields {
    fn keys(self) -> Vec<Key> {
        let metadata = self.metadata.unwrap_or_default();
        let Self { mut capacity, conditions, .. } = *self.status.unwrap_or_default();
        let conditions = conditions.into_keys().filter_map(|field| {
            let kind = field.strip_prefix(r#"k:{"type":""#)?.strip_suffix(r#""}"#)?;
            (!condition::is_built_in(kind)).then(|| Key::condition(kind))
        });
        capacity.retain(|name, _| resource::is_extended(name));
        [
            (Kind::Label, metadata.labels),
            (Kind::Annotation, metadata.annotations),
            (Kind::Resource, capacity),
        ]
        .into_iter()
        .flat_map(|(kind, fields)| {
            fields.into_keys().filter_map(move |f| Some(Key::new(kind, f.strip_prefix("f:")?)))
        })
        .chain(conditions)
        .chain(self.spec.and_then(|spec| spec.taints).map(|_| any_taint()))
        .collect()
    }
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let labels = metadata.labels.into_iter().map(|(name, v)| (Key::label(&name), v));
        let annotations =
            metadata.annotations.into_iter().map(|(name, v)| (Key::annotation(&name), v));
        let taints = spec.taints.iter().filter_map(|taint| {
            Some((Key::taint(&taint.key, Effect::parse(&taint.effect)?), taint.value.clone()))
        });
        let of_status = status.as_deref().map(|json| Status::of(json.get())).unwrap_or_default();
        let managers = metadata.managed_fields.into_iter().flat_map(|managed| {
            managed.fields.keys().into_iter().map(move |key| (key, managed.manager.clone()))
        });
        let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().into();
        Self {
            uid: text(metadata.rest.get("uid")),
            resource_version: metadata.resource_version,
            provider_id: text(spec.rest.get("providerID")),
            keys: labels.chain(annotations).chain(of_status.keys()).chain(taints).collect(),
            managers: managers.collect(),
            taints: spec.taints,
            other: Arc::new(OtherFields {
                metadata: metadata.rest,
                spec: spec.rest,
                status: status.map(Into::into).unwrap_or_default(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_keeps_other_taints_whole_and_in_order() {
        let first = json!({"key": "z", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
        let strange = json!({"key": "a", "effect": "Future", "since": 1});
        let node: Node = serde_json::from_value(json!({
            "metadata": {"resourceVersion": "7"},
            "spec": {"taints": [
                first,
                {"key": "a", "value": "1", "effect": "NoSchedule"},
                {"key": "a", "value": "1", "effect": "PreferNoSchedule"},
                strange,
            ]},
        }))
        .unwrap();
        let edits = Edits::from([
            (Key::taint("a", Effect::NoSchedule), Some("2".into())),
            (Key::taint("a", Effect::PreferNoSchedule), None),
            (Key::taint("b", Effect::NoSchedule), Some(String::new())),
        ]);
        assert_eq!(
            node.patch(&edits)["spec"]["taints"],
            json!([
                first,
                {"key": "a", "value": "2", "effect": "NoSchedule"},
                strange,
                {"key": "b", "effect": "NoSchedule"},
            ])
        );
        assert_eq!(
            node.patch(&Edits::from([(Key::label("a"), None)])),
            json!({"metadata": {"resourceVersion": "7", "labels": {"a": null}}})
        );
    }
}
