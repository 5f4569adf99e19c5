//! NodePolicy's limits, and the validation rules that its CRD has for them.

use schemars::Schema;
use serde_json::json;

use crate::sources::schema::{self, each, present, rule, set, size_of};

pub const MOST_KEYS: usize = 256;
pub const MOST_ANNOTATION_BYTES: usize = 16 * 1024;

pub fn labels(schema: &mut Schema) {
    schema::label_map(schema, MOST_KEYS);
}

pub fn annotations(schema: &mut Schema) {
    schema::annotation_map(schema, MOST_KEYS);
    each(schema, |value| set(value, json!({"maxLength": MOST_ANNOTATION_BYTES})));
    rule(
        schema,
        &format!("self.map(k, size(k) + size(bytes(self[k]))).sum() <= {MOST_ANNOTATION_BYTES}"),
        "a policy has at most 16 KiB of annotations, keys included",
    );
}

pub fn label_keys(schema: &mut Schema) {
    set(schema, json!({"maxItems": MOST_KEYS, "x-kubernetes-list-type": "set"}));
    each(schema, schema::key);
}

pub fn annotation_keys(schema: &mut Schema) {
    set(schema, json!({"maxItems": MOST_KEYS, "x-kubernetes-list-type": "set"}));
    each(schema, schema::annotation_key);
}

pub fn taints(schema: &mut Schema) {
    set(
        schema,
        json!({
            "maxItems": MOST_KEYS,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["key", "effect"],
        }),
    );
}

pub fn selector(schema: &mut Schema) {
    set(schema, json!({"x-kubernetes-map-type": "atomic"}));
    // The server prunes a misspelt field, and what is left would select the whole cluster.
    rule(
        schema,
        &format!("{} + {} > 0", size_of("matchLabels"), size_of("matchExpressions")),
        "the selector is empty; check its spelling, or use allNodes: true to select every node",
    );
}

pub fn spec(schema: &mut Schema) {
    rule(
        schema,
        "has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)",
        "give exactly one of nodeSelector and allNodes: true",
    );
    let lists = [
        "labels",
        "annotations",
        "taints",
        "startupTaints",
        "remove.labels",
        "remove.annotations",
        "remove.taints",
    ];
    rule(
        schema,
        &format!("{} <= {MOST_KEYS}", lists.map(size_of).join(" + ")),
        &format!("a policy has at most {MOST_KEYS} keys"),
    );
    for map in ["labels", "annotations"] {
        let clash = format!("self.remove.{map}.exists(k, k in self.{map})");
        disjoint(schema, map, &format!("remove.{map}"), &clash);
    }
    for (a, b) in [
        ("taints", "remove.taints"),
        ("taints", "startupTaints"),
        ("startupTaints", "remove.taints"),
    ] {
        let clash = format!(
            "self.{a}.exists(a, self.{b}.exists(b, a.key == b.key && a.effect == b.effect))"
        );
        disjoint(schema, a, b, &clash);
    }
}

fn disjoint(schema: &mut Schema, a: &str, b: &str, clash: &str) {
    let test = format!("!({} && {} && {clash})", present(a), present(b));
    rule(schema, &test, &format!("a key is in both {a} and {b}"));
}
