//! Checks a value against a CRD's schema as the API server does, except for its rules in CEL.

use std::{cell::RefCell, collections::BTreeMap};

use regex_lite::Regex;
use serde_json::Value;

use crate::model::spelling::{member, suggest};

/// What is wrong with one field of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    /// A path, such as `spec.taints[0].key`.
    pub field: String,
    pub message: String,
}

impl Flaw {
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.to_owned(), message: message.into() }
    }
}

/// What `nodeward validate` finds in one object.
#[derive(Default)]
pub struct Validation {
    pub errors: Vec<Flaw>,
    /// What the server accepts, and an agent with this guard would refuse.
    pub guarded: Vec<Flaw>,
    /// What both accept, but what does nothing, or hardly what was meant.
    pub warnings: Vec<Flaw>,
}

/// The path, name and value of each member of the map at `field`. Anything but a map has none.
pub fn members<'a>(
    map: &'a Value,
    field: &str,
) -> impl Iterator<Item = (String, &'a str, &'a Value)> {
    let members = map.as_object().into_iter().flatten();
    members.map(move |(name, value)| (member(field, name), name.as_str(), value))
}

/// The path and value of each item of the list at `field`. Anything but a list has none.
pub fn items<'a>(list: &'a Value, field: &str) -> impl Iterator<Item = (String, &'a Value)> {
    let items = list.as_array().into_iter().flatten();
    items.enumerate().map(move |(n, item)| (format!("{field}[{n}]"), item))
}

pub fn check(schema: &Value, value: &Value, field: &str, flaws: &mut Vec<Flaw>) {
    flaws.extend(violation(schema, value).map(|message| Flaw::new(field, message)));
    if schema["type"] == "array" {
        items(value, field).for_each(|(field, item)| check(&schema["items"], item, &field, flaws));
    } else if schema["type"] == "object" && value.is_object() {
        check_members(schema, value, field, flaws);
    }
}

/// What is wrong with the value itself, apart from its items and members.
fn violation(schema: &Value, value: &Value) -> Option<String> {
    let exceeded = |limit: &str, size: usize| schema[limit].as_u64().filter(|&n| size as u64 > n);
    let bound = |limit: &str, default| schema[limit].as_f64().unwrap_or(default);
    let needs_quotes = |what| format!("YAML reads this as the {what} {value}; put it in quotes");
    let wanted = match (schema["x-kubernetes-int-or-string"] == true, value) {
        (true, Value::String(_)) => "string",
        (true, _) if value.as_f64().is_some_and(|it| it >= 0.0) => "integer",
        (true, _) => return Some(format!("{value} is not valid: {}", schema["title"].as_str()?)),
        (false, _) => schema["type"].as_str()?,
    };
    Some(match (wanted, value) {
        ("string", Value::String(text)) => {
            if let Some(choices) = schema["enum"].as_array().filter(|all| !all.contains(value)) {
                let hint = suggest(text, choices.iter().filter_map(Value::as_str));
                format!("{value} is no choice{hint}")
            } else if let Some(most) = exceeded("maxLength", text.chars().count()) {
                format!("it is longer than {most} characters")
            } else if !matches(schema["pattern"].as_str()?, text) {
                let rule = schema["title"].as_str().unwrap_or("see its description");
                format!("{value} is not valid: {rule}")
            } else {
                return None;
            }
        }
        ("integer", Value::Number(number)) if number.as_f64()?.fract() == 0.0 => {
            let (least, most) = (bound("minimum", f64::MIN), bound("maximum", f64::MAX));
            let is_outside = !(least..=most).contains(&number.as_f64()?);
            is_outside.then(|| format!("it must be from {least} to {most}"))?
        }
        ("array", Value::Array(list)) => {
            format!("it has more than {} items", exceeded("maxItems", list.len())?)
        }
        ("object", Value::Object(map)) => {
            format!("it has more than {} keys", exceeded("maxProperties", map.len())?)
        }
        ("boolean", Value::Bool(_)) => return None,
        ("string", Value::Null) => "it has no value; write \"\" for an empty one".into(),
        ("string", Value::Bool(_)) => needs_quotes("boolean"),
        ("string", Value::Number(_)) => needs_quotes("number"),
        ("string", _) => "it must be text".into(),
        ("boolean", _) => "it must be true or false, without quotes".into(),
        ("integer", _) => "it must be a whole number, without quotes".into(),
        ("array", _) => "it must be a list".into(),
        (_, _) => "it must be a map".into(),
    })
}

fn check_members(schema: &Value, value: &Value, field: &str, flaws: &mut Vec<Flaw>) {
    let known = schema["properties"].as_object();
    for (field, name, value) in members(value, field) {
        match known.map(|known| (known, known.get(name))) {
            None => check(&schema["additionalProperties"], value, &field, flaws),
            // The server drops a field that has no value.
            Some((_, Some(_))) if value.is_null() => {}
            Some((_, Some(schema))) => check(schema, value, &field, flaws),
            Some((known, None)) => {
                let hint = suggest(name, known.keys().map(String::as_str));
                flaws.push(Flaw::new(&field, format!("there is no such field{hint}")));
            }
        }
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing = required.filter(|name| value[name].is_null());
    flaws.extend(missing.map(|name| Flaw::new(&member(field, name), "it is required")));
}

fn matches(pattern: &str, text: &str) -> bool {
    thread_local!(static COMPILED: RefCell<BTreeMap<String, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        let compile = || Regex::new(pattern).expect("our own schema's patterns are valid");
        compiled.entry(pattern.to_owned()).or_insert_with(compile).is_match(text)
    })
}
