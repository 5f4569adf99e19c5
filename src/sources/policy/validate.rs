//! Everything that the API server or an agent would hold against a NodePolicy, all at once.
//! The server's schema is used as it is. Its rules in CEL are spelt out here, and a test
//! compares the two.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::{Value, json};

use super::{
    condition::{Condition, Mistake},
    parse::Policy,
    rules::{CANARY_RULE, MOST_ANNOTATION_BYTES, MOST_KEYS, TIME_RULE},
};
use crate::{
    model::{Effect, Key, Kind, bookkeeping, settings::Timeout, spelling::member, syntax},
    plan::Guard,
    snapshot::Watched,
    sources::schema::{check, check::Flaw},
};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut schema = json!(super::crd().spec.versions[0].schema)["openAPIV3Schema"].take();
    let (resource, text) = (Policy::RESOURCE, json!({"type": "string"}));
    let texts = json!({"type": "object", "additionalProperties": text});
    let mut metadata = json!({"name": text, "labels": texts, "annotations": texts});
    for other in [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generateName",
        "generation",
        "managedFields",
        "namespace",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    ] {
        metadata[other] = json!({});
    }
    let version = format!("{}/{}", resource.group, resource.versions[0]);
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"type": "string", "enum": [version]});
    fields["kind"] = json!({"type": "string", "enum": [resource.kind]});
    fields["metadata"] = json!({"type": "object", "properties": metadata, "required": ["name"]});
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    schema
});

#[derive(Default)]
pub struct Verdict {
    pub errors: Vec<Flaw>,
    /// What the server accepts, and an agent with this guard would refuse.
    pub guarded: Vec<Flaw>,
}

/// Also if its kind or its version is mistyped, which must not get it skipped.
pub fn is_meant(object: &Value) -> bool {
    let text = |field| object[field].as_str().unwrap_or_default().to_lowercase();
    let (version, kind) = (text("apiVersion"), text("kind"));
    version.starts_with("nodeward")
        || kind == "nodepolicy" && !version.contains('/')
        || kind == "nodepolicy"
            && strsim::levenshtein(version.split('/').next().unwrap_or_default(), "nodeward.dev")
                <= 4
}

pub fn validate(object: &Value, guard: &Guard) -> Verdict {
    let mut verdict = Verdict::default();
    check::check(&SCHEMA, object, "", &mut verdict.errors);
    metadata(&object["metadata"], &mut verdict.errors);
    let spec = &object["spec"];
    if spec.is_object() {
        selection(spec, &mut verdict.errors);
        keys(spec, guard, &mut verdict);
        conditions(spec, &mut verdict.errors);
    }
    verdict
}

fn members<'a>(
    map: &'a Value,
    field: &'a str,
) -> impl Iterator<Item = (String, &'a str, &'a Value)> {
    map.as_object()
        .into_iter()
        .flatten()
        .map(move |(name, value)| (member(field, name), &**name, value))
}

fn items<'a>(list: &'a Value, field: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    list.as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(move |(n, item)| (format!("{field}[{n}]"), item))
}

fn key_flaw(field: &str, key: &Key) -> Option<Flaw> {
    if !syntax::is_key(key) {
        return Some(Flaw::new(
            field,
            format!("{:?} is no valid key: {}", key.name(), syntax::KEY_RULE),
        ));
    }
    let is_ours = bookkeeping::contains(key) && field.starts_with("spec");
    is_ours.then(|| Flaw::new(field, "nodeward keeps this key for itself"))
}

fn metadata(metadata: &Value, errors: &mut Vec<Flaw>) {
    if metadata["name"].as_str().is_some_and(|name| !syntax::is_dns_name(name)) {
        let rule =
            "a name has lower-case letters, digits, '-' and '.', and no '-' or '.' at an end";
        errors.push(Flaw::new("metadata.name", rule));
    }
    for (kind, map) in [(Kind::Label, "labels"), (Kind::Annotation, "annotations")] {
        for (field, name, value) in members(&metadata[map], &member("metadata", map)) {
            let key = Key::new(kind, name);
            errors.extend(key_flaw(&field, &key));
            if value.as_str().is_some_and(|value| !syntax::is_value(&key, value)) {
                errors.push(Flaw::new(&field, syntax::VALUE_RULE));
            }
        }
    }
}

fn selection(spec: &Value, errors: &mut Vec<Flaw>) {
    let selector = &spec["nodeSelector"];
    if selector.is_null() != (spec["allNodes"] == true) {
        errors.push(Flaw::new("spec", "give exactly one of nodeSelector and allNodes: true"));
    }
    let mut requirements = 0;
    for (field, name, _) in members(&selector["matchLabels"], "spec.nodeSelector.matchLabels") {
        errors.extend(key_flaw(&field, &Key::label(name)));
        requirements += 1;
    }
    for (field, item) in items(&selector["matchExpressions"], "spec.nodeSelector.matchExpressions")
    {
        errors.extend(
            item["key"]
                .as_str()
                .and_then(|name| key_flaw(&member(&field, "key"), &Key::label(name))),
        );
        let has_values = item["values"].as_array().is_some_and(|values| !values.is_empty());
        match (item["operator"].as_str(), has_values) {
            (Some("In" | "NotIn"), false) => {
                errors.push(Flaw::new(&field, "In and NotIn need values"))
            }
            (Some("Exists" | "DoesNotExist"), true) => {
                errors.push(Flaw::new(&field, "Exists and DoesNotExist take no values"));
            }
            _ => {}
        }
        requirements += 1;
    }
    if selector.is_object() && requirements == 0 {
        let why = "the selector is empty; use allNodes: true to select every node";
        errors.push(Flaw::new("spec.nodeSelector", why));
    }
}

fn keys(spec: &Value, guard: &Guard, verdict: &mut Verdict) {
    // Each with its field, and whether it is set.
    let mut named: Vec<(String, Key, bool)> = Vec::new();
    for (kind, map) in [(Kind::Label, "labels"), (Kind::Annotation, "annotations")] {
        let (set, removed) = (member("spec", map), member("spec.remove", map));
        named.extend(
            members(&spec[map], &set).map(|(field, name, _)| (field, Key::new(kind, name), true)),
        );
        let removed = items(&spec["remove"][map], &removed);
        named.extend(
            removed
                .filter_map(|(field, name)| Some((field, Key::new(kind, name.as_str()?), false))),
        );
    }
    let computed = members(&spec["labelsFrom"], "spec.labelsFrom");
    named.extend(computed.map(|(field, name, _)| (field, Key::label(name), true)));
    for (list, field) in [
        (&spec["taints"], "spec.taints"),
        (&spec["remove"]["taints"], "spec.remove.taints"),
        (&spec["startupTaints"], "spec.startupTaints"),
    ] {
        named.extend(items(list, field).filter_map(|(place, taint)| {
            // A bad effect is reported already, and should not hide a bad key.
            let effect = taint["effect"]
                .as_str()
                .and_then(Effect::parse)
                .unwrap_or(Effect::PreferNoSchedule);
            Some((
                member(&place, "key"),
                Key::taint(taint["key"].as_str()?, effect),
                field == "spec.taints" || taint["continuous"] == true,
            ))
        }));
    }

    let mut seen = BTreeMap::new();
    for (field, key, is_set) in &named {
        if let Some(flaw) = key_flaw(field, key) {
            verdict.errors.push(flaw);
        } else if let Some(first) = seen.insert(key, field) {
            verdict
                .errors
                .push(Flaw::new(field, format!("{key} is also in {first}; name it once")));
        } else if let Err(veto) = guard.check(key, is_set.then_some("")) {
            verdict.guarded.push(Flaw::new(field, format!("it names {key}, but {veto}")));
        }
    }
    if named.len() > MOST_KEYS {
        let why = format!("it has {} keys, and the limit is {MOST_KEYS}", named.len());
        verdict.errors.push(Flaw::new("spec", why));
    }
    let sizes = members(&spec["annotations"], "")
        .map(|(_, name, value)| name.len() + value.as_str().map_or(0, str::len));
    if sizes.sum::<usize>() > MOST_ANNOTATION_BYTES {
        let why = "a policy has at most 16 KiB of annotations, keys included";
        verdict.errors.push(Flaw::new("spec.annotations", why));
    }
}

fn conditions(spec: &Value, errors: &mut Vec<Flaw>) {
    let is_canary = spec["percent"].as_f64().is_some_and(|percent| percent < 100.0);
    if is_canary && !spec["startupTaints"][0].is_null() {
        errors.push(Flaw::new("spec.percent", CANARY_RULE));
    }
    let mut found = Vec::new();
    for name in ["setAfter", "clearAfter", "spread"] {
        if spec[name].is_string() && Timeout::try_from(spec[name].clone()).is_err() {
            found.push(Flaw::new(&member("spec", name), TIME_RULE));
        }
    }
    let computed = members(&spec["labelsFrom"], "").take(MOST_KEYS);
    let computed = computed.filter_map(|(_, name, source)| Some((name, source.as_str()?)));
    let mistakes = Condition::compile(spec["when"].as_str(), computed).err().into_iter().flatten();
    found.extend(
        mistakes.map(|Mistake { field, message }| Flaw::new(&member("spec", &field), message)),
    );
    // The schema has had its word on some.
    found.retain(|flaw| errors.iter().all(|error| error.field != flaw.field));
    errors.append(&mut found);
}
