//! Pieces of CRD schema that refuse a bad key or value at `kubectl apply`.
//!
//! The API server accepts a validation rule only if it can bound its cost, so whatever a rule
//! walks has a largest size.

pub mod check;

use schemars::{Schema, json_schema, transform::transform_subschemas};
use serde_json::{Value, json};

use crate::model::{
    Kind,
    bookkeeping::{LEDGER, OWNER_LABEL_PREFIX, PAUSED, STATE},
    resource::{AMOUNT_RULE, QUOTA_PREFIX},
    syntax::{KEY_RULE, RESERVED_KEY, VALUE_RULE, key_rule},
};

/// A DNS name, a slash and a name.
const LONGEST_KEY: usize = 253 + 1 + 63;

/// Makes a string the key of a label or a taint.
pub fn key(schema: &mut Schema) {
    key_of_kind(schema, Kind::Label);
}

pub fn key_of_kind(schema: &mut Schema, kind: Kind) {
    set(schema, json!({"maxLength": LONGEST_KEY}));
    add_rule(schema, &is_valid_key("self", kind), KEY_RULE);
    add_rule(schema, &is_unreserved("self"), RESERVED_KEY);
}

/// Makes a string the value of a label or a taint.
pub fn value(schema: &mut Schema) {
    let pattern = "^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$";
    set(schema, json!({"title": VALUE_RULE, "maxLength": 63, "pattern": pattern}));
}

/// Makes a string the start of a label's key. It has the slash, so that no name which follows it
/// can lead to another domain.
pub fn prefix(schema: &mut Schema) {
    let part = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let pattern = format!(r"^{part}(\.{part})*/([A-Za-z0-9][-A-Za-z0-9_.]{{0,61}})?$");
    let rule = "a prefix is a lower-case DNS name, a '/' and perhaps the start of a name, \
        such as example.com/ or example.com/cpu-";
    set(schema, json!({"title": rule, "maxLength": LONGEST_KEY - 1, "pattern": pattern}));
}

/// Makes a string the reason of a condition.
pub fn reason(schema: &mut Schema) {
    let rule = "a reason is one word of letters and digits, such as TooHot";
    set(schema, json!({"title": rule, "maxLength": 63, "pattern": "^[A-Za-z][A-Za-z0-9_]*$"}));
}

/// That of an extended resource.
pub fn amount() -> Schema {
    json_schema!({
        "title": AMOUNT_RULE,
        "x-kubernetes-int-or-string": true,
        "minimum": 0,
        "maxLength": 32,
        "pattern": r"^[0-9]+((\.[0-9]+)?([kMGTP]|[KMGTP]i))?$",
    })
}

/// Makes a map one of at most `most` keys of a kind. `values` restricts its values.
pub fn key_map(schema: &mut Schema, kind: Kind, most: usize, values: impl FnMut(&mut Schema)) {
    set(schema, json!({"maxProperties": most}));
    each_element(schema, values);
    // Otherwise the server drops `key:` with no value, which would widen a selector.
    each_element(schema, |value| set(value, json!({"nullable": true})));
    let mut for_every_key = |test: &str, why: &str| {
        let rule = format!("self.all(k, {test})");
        let message = format!("'%s %s'.format([self.filter(k, !({test}))[0], {why:?}])");
        push_validation(schema, json!({"rule": rule, "messageExpression": message}));
    };
    for_every_key(&is_valid_key("k", kind), &format!("is no valid key: {}", key_rule(kind)));
    match kind {
        Kind::Resource => for_every_key("type(self[k]) != null_type", "has no value"),
        _ => for_every_key("type(self[k]) == string", "has no value; write '' for an empty one"),
    }
    for_every_key(&is_unreserved("k"), "is a key that nodeward keeps for itself");
}

/// Applies `change` to the items of a list or the values of a map.
pub fn each_element(schema: &mut Schema, mut change: impl FnMut(&mut Schema)) {
    transform_subschemas(&mut change, schema);
}

/// The schema of the field at `path`, such as `remove.labels`.
pub fn property<'a>(schema: &'a mut Schema, path: &str) -> &'a mut Schema {
    let pointer = format!("/properties/{}", path.replace('.', "/properties/"));
    let found = schema.pointer_mut(&pointer).and_then(|field| field.try_into().ok());
    found.expect("our own rules name fields of our own schema")
}

/// CEL for whether `self` has the field at `path`, which has one or two parts.
pub fn has_field(path: &str) -> String {
    match path.split_once('.') {
        Some((parent, _)) => format!("has(self.{parent}) && has(self.{path})"),
        None => format!("has(self.{path})"),
    }
}

/// CEL for the size of a list or map that may be absent.
pub fn size_of(path: &str) -> String {
    format!("({} ? size(self.{path}) : 0)", has_field(path))
}

pub fn add_rule(schema: &mut Schema, cel: &str, message: &str) {
    push_validation(schema, json!({"rule": cel, "message": message}));
}

/// Copies the members of a JSON object into the schema.
pub fn set(schema: &mut Schema, members: Value) {
    if let Value::Object(members) = members {
        schema.ensure_object().extend(members);
    }
}

fn is_valid_key(key: &str, kind: Kind) -> String {
    let is_qualified = |name: &str| format!("!format.qualifiedName().validate({name}).hasValue()");
    match kind {
        Kind::Label | Kind::Condition | Kind::Taint(_) => is_qualified(key),
        // The API server lower-cases an annotation's key before it checks it.
        Kind::Annotation => is_qualified(&format!("{key}.lowerAscii()")),
        Kind::Resource => format!(
            "{key}.contains('/') && !{key}.startsWith('{QUOTA_PREFIX}') && {}",
            is_qualified(&format!("'{QUOTA_PREFIX}' + {key}"))
        ),
    }
}

fn is_unreserved(key: &str) -> String {
    format!(
        "!({key} in ['{LEDGER}', '{STATE}', '{PAUSED}'] || {key}.startsWith('{OWNER_LABEL_PREFIX}'))"
    )
}

fn push_validation(schema: &mut Schema, rule: Value) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
    if let Value::Array(rules) = rules {
        rules.push(rule);
    }
}
