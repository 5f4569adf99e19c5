//! Checks a value against a CRD's schema as the API server does, less the rules in CEL.

use std::{cell::RefCell, collections::BTreeMap};

use regex_lite::Regex;
use serde_json::Value;

use crate::model::spelling::{member, suggest};

#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    pub field: String,
    pub message: String,
}

impl Flaw {
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.to_owned(), message: message.into() }
    }
}

pub fn check(schema: &Value, value: &Value, field: &str, flaws: &mut Vec<Flaw>) {
    let mut flaw = |message: String| flaws.push(Flaw::new(field, message));
    let most = |limit: &str, size: usize| schema[limit].as_u64().filter(|&most| size as u64 > most);
    match (schema["type"].as_str().unwrap_or_default(), value) {
        ("", _) | ("boolean", Value::Bool(_)) => {}
        ("string", Value::String(text)) => {
            let choices = schema["enum"].as_array();
            if let Some(choices) = choices.filter(|choices| !choices.contains(value)) {
                flaw(format!(
                    "{value} is no choice{}",
                    suggest(text, choices.iter().filter_map(Value::as_str))
                ));
            } else if let Some(most) = most("maxLength", text.chars().count()) {
                flaw(format!("it is longer than {most} characters"));
            } else if schema["pattern"].as_str().is_some_and(|pattern| !matches(pattern, text)) {
                flaw(format!(
                    "{value} is not valid: {}",
                    schema["title"].as_str().unwrap_or("see its description")
                ));
            }
        }
        ("integer", Value::Number(number)) if number.as_f64().is_some_and(|n| n.fract() == 0.0) => {
            let [number, least, most] =
                [value, &schema["minimum"], &schema["maximum"]].map(Value::as_f64);
            if number < least || most.is_some() && number > most {
                flaw(format!(
                    "it must be from {} to {}",
                    least.unwrap_or(f64::MIN),
                    most.unwrap_or(f64::MAX)
                ));
            }
        }
        ("array", Value::Array(items)) => {
            most("maxItems", items.len())
                .into_iter()
                .for_each(|most| flaw(format!("it has more than {most} items")));
            for (n, item) in items.iter().enumerate() {
                check(&schema["items"], item, &format!("{field}[{n}]"), flaws);
            }
        }
        ("object", Value::Object(members)) => {
            most("maxProperties", members.len())
                .into_iter()
                .for_each(|most| flaw(format!("it has more than {most} keys")));
            check_members(schema, value, field, flaws);
        }
        ("string", Value::Null) => flaw("it has no value; write \"\" for an empty one".into()),
        ("string", Value::Bool(_)) => {
            flaw(format!("YAML reads this as the boolean {value}; put it in quotes"))
        }
        ("string", Value::Number(_)) => {
            flaw(format!("YAML reads this as the number {value}; put it in quotes"))
        }
        ("string", _) => flaw("it must be text".into()),
        ("boolean", _) => flaw("it must be true or false, without quotes".into()),
        ("integer", _) => flaw("it must be a whole number, without quotes".into()),
        ("array", _) => flaw("it must be a list".into()),
        (_, _) => flaw("it must be a map".into()),
    }
}

fn check_members(schema: &Value, value: &Value, field: &str, flaws: &mut Vec<Flaw>) {
    let known = schema["properties"].as_object();
    for (name, value) in value.as_object().into_iter().flatten() {
        let field = member(field, name);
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
