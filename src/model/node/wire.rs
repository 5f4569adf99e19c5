//! Reads a Node from the JSON that the API server sends.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use super::{Node, OtherFields, Taint, any_taint, status::Status};
use crate::model::{Effect, Key, Kind, condition, resource};

#[derive(Deserialize)]
pub struct Wire {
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
    manager: Arc<str>,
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
            not_ready: of_status.not_ready(),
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
    use crate::tests::Corpus;

    #[test]
    fn any_json_is_refused_or_gives_a_node_whose_keys_can_be_patched() {
        Corpus::of([
            r#"{"metadata":{"uid":"u","labels":{«"a№":"b",»"c":""},"annotations":{"a":"«b»"}}}"#,
            r#"{"metadata":{},"spec":{"taints":[«{"key":"a№","effect":"NoSchedule"},»
                {"key":"a","value":"b","effect":"NoExecute","later":«[»«]»}]}}"#,
            r#"{"metadata":{},"status":{"capacity":{«"a/b№":"1Ki",»"a/c":2},"conditions":[
                «{"type":"A№","status":"True","reason":"B","message":"c"},»
                {"type":"Ready","status":"False","lastTransitionTime":"2030-01-01T00:00:00Z"}]}}"#,
            r#"{"metadata":{"managedFields":[{"manager":"«kubectl»","fieldsV1":{
                "f:metadata":{"f:labels":{«"f:a№":{},»".":{}}},"f:spec":{"f:taints":{}},
                "f:status":{"f:conditions":{"k:{\"type\":\"A\"}":{}}}}}]}}"#,
        ])
        .check(|text| {
            let Ok(node) = serde_json::from_str::<Node>(text) else { return false };
            let removals = node.keys.keys().map(|key| (key.clone(), None)).collect();
            // Making a patch reads the status again, and must not panic either.
            node.patch(&removals);
            true
        });
    }
}
