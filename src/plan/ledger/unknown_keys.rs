//! Keys of a kind that only a later release knows, such as `feature:GPUUnhealthy`.
//!
//! This release can neither repair such a key nor take it back, and must not forget whose it is.
//! So they are cut out of the ledger's JSON before that is read, and put back when it is written.
//! The planner never sees one.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::Key;

/// What was cut out of one JSON object: for each field, a map or a list like the field itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnknownKeys(BTreeMap<&'static str, Value>);

impl UnknownKeys {
    /// Each of `fields` is a map by key, a list of keys, or a list of objects that have a `key`.
    pub fn cut_from(object: &mut Value, fields: &[&'static str]) -> Self {
        let cut = fields.iter().filter_map(|&field| Some((field, cut(object.get_mut(field)?)?)));
        Self(cut.collect())
    }

    pub fn put_back(&self, object: &mut Value) {
        for (&field, cut) in &self.0 {
            match (&mut object[field], cut.clone()) {
                (Value::Object(known), Value::Object(cut)) => known.extend(cut),
                (Value::Array(known), Value::Array(cut)) => known.extend(cut),
                (absent, cut) => *absent = cut,
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn stand_in(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    /// What was cut out of a list.
    pub fn items(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.0.get(field).and_then(Value::as_array).into_iter().flatten()
    }

    /// The keys as the ledger spells them, some more than once. One that stands in an object
    /// with an `owner` comes with that.
    pub fn keys(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let members = self.0.values().filter_map(Value::as_object).flat_map(|map| map.keys());
        let items = self.0.values().filter_map(Value::as_array).flatten();
        let items = items.filter_map(|item| Some((key_of(item)?, item["owner"].as_str())));
        members.map(|key| (key.as_str(), None)).chain(items)
    }
}

/// None if the field has no unknown key.
fn cut(field: &mut Value) -> Option<Value> {
    match field {
        Value::Object(members) => {
            let (unknown, known) =
                std::mem::take(members).into_iter().partition(|(key, _)| is_unknown(key));
            *members = known;
            (!unknown.is_empty()).then_some(Value::Object(unknown))
        }
        Value::Array(items) => {
            let unknown = items.extract_if(.., |item| key_of(item).is_some_and(is_unknown));
            Some(Vec::from_iter(unknown)).filter(|items| !items.is_empty()).map(Value::Array)
        }
        _ => None,
    }
}

fn key_of(item: &Value) -> Option<&str> {
    item.get("key").unwrap_or(item).as_str()
}

/// Whether `text` has the form of a key, `kind:NAME` or `taint:NAME:Effect`, with a kind or an
/// effect that this release lacks. Other text is left where it is, and reads as damage.
fn is_unknown(text: &str) -> bool {
    let is_word = |word: &str, is_first: fn(char) -> bool| {
        word.starts_with(is_first) && word.chars().all(|letter| letter.is_ascii_alphanumeric())
    };
    let has_the_form = match text.split_once(':') {
        Some(("taint", rest)) => rest.rsplit_once(':').is_some_and(|(name, effect)| {
            !name.is_empty() && is_word(effect, |first| first.is_ascii_uppercase())
        }),
        Some((kind, name)) => !name.is_empty() && is_word(kind, |first| first.is_ascii_lowercase()),
        None => false,
    };
    has_the_form && text.parse::<Key>().is_err()
}
