//! NodePolicy's limits, and the validation rules that its CRD has for them.

use schemars::Schema;
use serde_json::json;

use crate::{
    expr::MOST_BYTES,
    sources::{
        schema,
        schema::{each, present, rule, set, size_of},
    },
};

pub const TIME_RULE: &str = "a time is from 0s to 24h, and is written like 90s, 5m or 1h30m";
pub const CANARY_RULE: &str =
    "a percent below 100 would leave the other nodes' startupTaints on for ever";
pub const MOST_KEYS: usize = 256;
pub const MOST_ANNOTATION_BYTES: usize = 16 * 1024;

pub fn labels(schema: &mut Schema) {
    schema::label_map(schema, MOST_KEYS);
}

pub fn computed_labels(schema: &mut Schema) {
    schema::key_map(schema, MOST_KEYS);
    each(schema, expression);
}

pub fn expression(schema: &mut Schema) {
    set(schema, json!({"maxLength": MOST_BYTES}));
}

pub fn time(schema: &mut Schema) {
    // Go and our own parser agree on this much.
    let pattern = "^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$";
    set(schema, json!({"title": TIME_RULE, "maxLength": 25, "pattern": pattern}));
    rule(schema, "duration(self) <= duration('24h')", TIME_RULE);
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
        "labelsFrom",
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
    let canary =
        format!("has(self.percent) && self.percent < 100 && {} > 0", size_of("startupTaints"));
    rule(schema, &format!("!({canary})"), CANARY_RULE);
    for (map, other) in [
        ("labels", "labelsFrom"),
        ("labels", "remove.labels"),
        ("labelsFrom", "remove.labels"),
        ("annotations", "remove.annotations"),
    ] {
        disjoint(schema, map, other, &format!("self.{other}.exists(k, k in self.{map})"));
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
