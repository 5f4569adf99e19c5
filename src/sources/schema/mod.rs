//! Pieces of CRD schema that refuse a bad key or value at `kubectl apply`.
//!
//! The API server accepts a validation rule only if it can bound its cost, so whatever a rule
//! walks has a largest size.

pub mod check;

use schemars::{Schema, transform::transform_subschemas};
use serde_json::{Value, json};

use crate::model::{
    bookkeeping::{LEDGER, OWNER_LABEL_PREFIX, PAUSED, STATE},
    syntax::{KEY_RULE, VALUE_RULE},
};

const LONGEST_KEY: usize = 253 + 1 + 63;

pub fn key(schema: &mut Schema) {
    one_key(schema, "self");
}

/// The API server lower-cases an annotation's key before it checks it.
pub fn annotation_key(schema: &mut Schema) {
    one_key(schema, "self.lowerAscii()");
}

pub fn value(schema: &mut Schema) {
    set(
        schema,
        json!({"title": VALUE_RULE, "maxLength": 63, "pattern": "^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$"}),
    );
}

/// Its keys are those of labels.
pub fn key_map(schema: &mut Schema, most: usize) {
    map(schema, most, "k");
}

pub fn label_map(schema: &mut Schema, most: usize) {
    key_map(schema, most);
    each(schema, value);
}

pub fn annotation_map(schema: &mut Schema, most: usize) {
    map(schema, most, "k.lowerAscii()");
}

/// Applies `change` to the items of a list or the values of a map.
pub fn each(schema: &mut Schema, mut change: impl FnMut(&mut Schema)) {
    transform_subschemas(&mut change, schema);
}

/// CEL for whether `self` has the field at `path`, which has one or two parts.
pub fn present(path: &str) -> String {
    match path.split_once('.') {
        Some((parent, _)) => format!("has(self.{parent}) && has(self.{path})"),
        None => format!("has(self.{path})"),
    }
}

/// CEL for the size of a list or map that may be absent.
pub fn size_of(path: &str) -> String {
    format!("({} ? size(self.{path}) : 0)", present(path))
}

pub fn rule(schema: &mut Schema, rule: &str, message: &str) {
    push(schema, json!({"rule": rule, "message": message}));
}

pub fn set(schema: &mut Schema, members: Value) {
    if let Value::Object(members) = members {
        schema.ensure_object().extend(members);
    }
}

fn one_key(schema: &mut Schema, checked: &str) {
    set(schema, json!({"maxLength": LONGEST_KEY}));
    rule(schema, &is_key(checked), KEY_RULE);
    rule(schema, &is_free("self"), "nodeward keeps this key for itself");
}

fn map(schema: &mut Schema, most: usize, checked: &str) {
    set(schema, json!({"maxProperties": most}));
    // Otherwise the server drops `key:` with no value, which would widen a selector.
    each(schema, |value| set(value, json!({"nullable": true})));
    for (test, message) in [
        (is_key(checked), format!("is no valid key: {KEY_RULE}")),
        (
            "type(self[k]) == string".to_owned(),
            "has no value; write '' for an empty one".to_owned(),
        ),
        (is_free("k"), "is a key that nodeward keeps for itself".to_owned()),
    ] {
        let message = format!("'%s %s'.format([self.filter(k, !({test}))[0], {message:?}])");
        push(schema, json!({"rule": format!("self.all(k, {test})"), "messageExpression": message}));
    }
}

fn is_key(key: &str) -> String {
    format!("!format.qualifiedName().validate({key}).hasValue()")
}

fn is_free(key: &str) -> String {
    format!(
        "!({key} in ['{LEDGER}', '{STATE}', '{PAUSED}'] || {key}.startsWith('{OWNER_LABEL_PREFIX}'))"
    )
}

fn push(schema: &mut Schema, rule: Value) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
    if let Value::Array(rules) = rules {
        rules.push(rule);
    }
}
