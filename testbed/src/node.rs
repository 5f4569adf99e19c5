//! Reads a Node in its JSON form.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub const STATE: &str = "nodeward.dev/state";
pub const LEDGER: &str = "nodeward.dev/ledger";

pub fn label<'a>(node: &'a Value, key: &str) -> Option<&'a str> {
    node["metadata"]["labels"][key].as_str()
}

/// The labels that are not bookkeeping.
pub fn labels(node: &Value) -> Value {
    let mut labels: BTreeMap<String, String> =
        serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default();
    labels.retain(|key, _| !key.contains("nodeward.dev/"));
    json!(labels)
}

/// The keys of the taints, in order.
pub fn taints(node: &Value) -> Vec<&str> {
    node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|taint| taint["key"].as_str())
        .collect()
}

pub fn has_taint(node: &Value, key: &str) -> bool {
    taints(node).contains(&key)
}

/// The condition of this type, or null.
pub fn condition(node: &Value, kind: &str) -> Value {
    let mut all = node["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == kind).cloned().unwrap_or_default()
}

/// Null if there is none, or if it is no JSON.
pub fn ledger(node: &Value) -> Value {
    serde_json::from_str(node["metadata"]["annotations"][LEDGER].as_str().unwrap_or("null"))
        .unwrap_or_default()
}

/// The ledger's problems, as `Reason key`.
pub fn problems(node: &Value) -> Vec<String> {
    let describe = |note: &Value| {
        let parts = [&note["reason"], &note["key"], &note["resource"]]
            .into_iter()
            .filter_map(Value::as_str);
        parts.collect::<Vec<_>>().join(" ")
    };
    ledger(node)["problems"].as_array().into_iter().flatten().map(describe).collect()
}
