//! The objects in a person's files, and what the cluster would hold once they were applied.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    fleet::owner_name::OwnerName,
    snapshot::{
        Meta, Place, Query, Target,
        facts::{Fact, Part},
    },
    sources::policy,
};

/// What is to be different from the cluster.
#[derive(Default)]
pub struct Proposal {
    pub objects: Vec<Value>,
    /// The files' other custom resources, which count if an owner refers to one.
    pub companions: Vec<Value>,
    /// What stands for the cluster's objects where there is no cluster.
    pub saved: Vec<Value>,
    /// The NodeInventory objects that stand for the cluster's, as JSON.
    pub inventories: Vec<String>,
    pub deleted: Vec<OwnerName>,
    /// Whether an owner goes if `objects` has others of its kind, but not itself.
    pub prune: bool,
    /// Whether every policy is taken to have no `dryRun`.
    pub ends_dry_runs: bool,
    /// What stands for every node's host.
    pub facts: BTreeMap<Part, Fact>,
}

/// The policy in `json` without its `dryRun`. None for anything but a policy in a dry run.
pub(super) fn without_dry_run(json: &str) -> Option<String> {
    let mut object: Value = json.parse().ok().filter(policy::validate::is_meant)?;
    let dry_run = object.get_mut("spec")?.as_object_mut()?.remove("dryRun")?;
    (dry_run == true).then(|| object.to_string())
}

pub(super) fn is_of_kind(object: &Value, query: &Query) -> bool {
    let group = match &query.target {
        Target::Known(resource) => resource.group,
        Target::Referenced { group, .. } => group,
    };
    let own = object["apiVersion"].as_str().and_then(|version| version.split_once('/'));
    object["kind"] == query.kind() && own.unwrap_or_default().0 == group
}

/// The `objects` that `query` would list. One with no creation time counts as created now.
pub(super) fn matching(objects: &[Value], query: &Query) -> Result<BTreeMap<Place, Value>> {
    let (now, mut found) = (Timestamp::now(), BTreeMap::new());
    for object in objects.iter().filter(|object| is_of_kind(object, query)) {
        let context = || format!("a {} in the files", query.kind());
        let mut meta = Meta::parse(&object.to_string()).with_context(context)?;
        ensure_maps(&object["metadata"]).with_context(context)?;
        let mut object = object.clone();
        let metadata = &mut object["metadata"];
        // kubectl would need to be told the namespace, and any other would be of no use.
        meta.namespace = meta.namespace.or(query.namespace.as_deref().map(Into::into));
        if query.namespace.as_deref().is_none_or(|own| meta.namespace.as_deref() == Some(own))
            && query.label.as_ref().is_none_or(|(key, value)| metadata["labels"][key] == *value)
        {
            metadata["namespace"] = json!(meta.namespace);
            metadata["creationTimestamp"] = json!(meta.creation_timestamp.unwrap_or(now));
            found.insert(meta.place(), object);
        }
    }
    Ok(found)
}

/// Members are added to these later. [`Meta`] alone would also take a list for its fields.
fn ensure_maps(metadata: &Value) -> Result<()> {
    ensure!(metadata.is_object(), "its metadata must be a map");
    for map in ["labels", "annotations"] {
        let is_map = metadata[map].is_object() || metadata[map].is_null();
        ensure!(is_map, "its metadata.{map} must be a map");
    }
    Ok(())
}

/// Makes `object` what `kubectl apply` would leave of it and of the one that exists, in `json`.
/// Returns whether its spec differs.
pub(super) fn apply_over(object: &mut Value, meta: &Meta, json: &str) -> bool {
    let old: Value = json.parse().unwrap_or_default();
    let applied =
        old["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    if let Some(applied) = applied.and_then(|text| text.parse::<Value>().ok()) {
        keep_unapplied(&mut object["spec"], &applied["spec"], &old["spec"]);
    }
    let edited = with_defaults(object) != with_defaults(&old);
    let metadata = &mut object["metadata"];
    for field in ["uid", "creationTimestamp", "deletionTimestamp", "finalizers"] {
        if let Some(value) = old["metadata"].get(field) {
            metadata[field] = value.clone();
        }
    }
    metadata["generation"] = json!(meta.generation + i64::from(edited));
    // `kubectl apply` keeps what others have added, such as the annotations that chores write.
    for map in ["labels", "annotations"] {
        for (key, value) in old["metadata"][map].as_object().into_iter().flatten() {
            if metadata[map].get(key).is_none() {
                metadata[map][key] = value.clone();
            }
        }
    }
    edited
}

/// `kubectl apply` removes only the fields that it `applied` before. Those of a patch stay.
fn keep_unapplied(new: &mut Value, applied: &Value, live: &Value) {
    let (Some(new), Some(live)) = (new.as_object_mut(), live.as_object()) else { return };
    for (name, value) in live {
        match new.get_mut(name) {
            Some(own) => keep_unapplied(own, &applied[name], value),
            None if applied[name].is_null() => drop(new.insert(name.clone(), value.clone())),
            None => {}
        }
    }
    new.retain(|_, value| !value.is_null());
}

/// The spec as the API server would store it. A file leaves out what the server then adds.
fn with_defaults(object: &Value) -> Value {
    let is_policy = policy::validate::is_meant(object);
    is_policy
        .then(|| policy::stored_spec(&object["spec"]))
        .flatten()
        .unwrap_or(object["spec"].clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn any_object_in_a_file_is_refused_or_applied_over_the_one_that_exists() {
        let live = json!({
            "metadata": {"name": "a", "uid": "u", "labels": {"a": "b"}, "annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": r#"{"spec":{"a":{"b":1}}}"#,
            }},
            "spec": {"a": {"b": 1, "c": 2}},
        })
        .to_string();
        let query = Query::of::<Value>(Target::Known(crate::snapshot::slots::RESOURCE));
        Corpus::of([r#"{"apiVersion":"coordination.k8s.io/v1","kind":"Lease",
            "metadata":{"name":"a","labels":{«"a№":"b",»"c":"d"}},"spec":{"a":{"d":[«1,»2]}}}"#])
        .rounds(1000)
        .check(|json| {
            let found = matching(&[json.parse().unwrap_or_default()], &query);
            let Some(mut object) = found.ok().and_then(|it| it.into_values().next()) else {
                return false;
            };
            apply_over(&mut object, &Meta::parse(&live).unwrap(), &live);
            assert_eq!(object["metadata"]["uid"], "u");
            true
        });
    }
}
