//! Where the ledger's text has status keys: in a field for each kind, such as `resources`.
//!
//! The first release takes an unknown kind of key for damage, but keeps a field that it does not
//! know. So the records are set apart when the ledger is written, and merged in when it is read.
//! The field is the ledger's and not an owner's, because that release drops a deleted owner's
//! entry, and the next upgrade must still take the owner's status keys back.

use serde::de::Error;
use serde_json::{Map, Value, json};

use crate::model::Kind;

/// The fields of an owner's entry that can have a status key. Each is a map by key or a list of keys.
const OF_ENTRY: [&str; 4] = ["set", "wanted", "absent", "due"];
/// The most that a kind's field takes around its first owner and earlier value.
pub const FRAME_BYTES: usize = r#","conditions":{"owners":{},"earlier":{}}"#.len();

fn field_of(kind: Kind) -> String {
    format!("{}s", kind.noun())
}

/// False only for a text that has no status key. It saves most ledgers the slower way of reading.
pub fn may_be_in(text: &str) -> bool {
    Kind::OF_STATUS.iter().any(|kind| text.contains(&format!("\"{}", kind.noun())))
}

pub fn set_apart(ledger: &mut Value) {
    for kind in Kind::OF_STATUS {
        let (prefix, mut apart) = (format!("{}:", kind.noun()), Value::Null);
        let entries = ledger.get_mut("owners").and_then(Value::as_object_mut);
        for (owner, entry) in entries.into_iter().flatten() {
            for field in OF_ENTRY {
                let Some(records) = take(entry, field, &prefix) else { continue };
                apart["owners"][owner][field] = records;
                if entry["orphan"] == true {
                    apart["owners"][owner]["orphan"] = true.into();
                }
            }
        }
        if let Some(earlier) = take(ledger, "earlier", &prefix) {
            apart["earlier"] = earlier;
        }
        if !apart.is_null() {
            ledger[field_of(kind)] = apart;
        }
        rename_in_notes(ledger, "key", kind.noun(), |key| {
            key.strip_prefix(&prefix).map(Into::into)
        });
    }
}

/// Undoes [`set_apart`].
pub fn merge(ledger: &mut Value) -> serde_json::Result<()> {
    for kind in Kind::OF_STATUS {
        rename_in_notes(ledger, kind.noun(), "key", |name| Some(format!("{}:{name}", kind.noun())));
        let field = field_of(kind);
        let Some(mut apart) = ledger.as_object_mut().and_then(|it| it.remove(&field)) else {
            continue;
        };
        // An entry that is still there says whether its keys stay, and may be newer in that.
        let entries = apart.get_mut("owners").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, entry) in entries.filter(|(owner, _)| !ledger["owners"][owner].is_null()) {
            entry.as_object_mut().map(|entry| entry.remove("orphan"));
        }
        add(ledger, apart).ok_or_else(|| Error::custom(format!("its {field} are malformed")))?;
    }
    Ok(())
}

/// Takes the keys that start with `prefix` out of a field, and the field too if that empties it.
fn take(object: &mut Value, field: &str, prefix: &str) -> Option<Value> {
    let (taken, is_emptied) = match object.get_mut(field)? {
        Value::Object(members) => {
            let all = std::mem::take(members).into_iter();
            let (taken, left): (Map<_, _>, _) = all.partition(|(key, _)| key.starts_with(prefix));
            *members = left;
            ((!taken.is_empty()).then(|| json!(taken)), members.is_empty())
        }
        Value::Array(keys) => {
            let is_taken = |key: &mut Value| key.as_str().is_some_and(|it| it.starts_with(prefix));
            let taken = Vec::from_iter(keys.extract_if(.., is_taken));
            ((!taken.is_empty()).then(|| json!(taken)), keys.is_empty())
        }
        _ => return None,
    };
    if is_emptied {
        object.as_object_mut()?.remove(field);
    }
    taken
}

/// Adds the members and items of `more`, at every depth. None if the two differ in shape.
fn add(value: &mut Value, more: Value) -> Option<()> {
    match (value, more) {
        (Value::Object(members), Value::Object(more)) => {
            for (name, more) in more {
                add(members.entry(name).or_insert(Value::Null), more)?;
            }
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (absent @ Value::Null, more) => *absent = more,
        _ => return None,
    }
    Some(())
}

/// In each problem whose field `from` has a text that `convert` takes, the result goes in `to`.
fn rename_in_notes(
    ledger: &mut Value,
    from: &str,
    to: &str,
    convert: impl Fn(&str) -> Option<String>,
) {
    let notes = ledger.get_mut("problems").and_then(Value::as_array_mut).into_iter().flatten();
    for note in notes.filter_map(Value::as_object_mut) {
        if let Some(text) = note.get(from).and_then(Value::as_str).and_then(&convert) {
            note.remove(from);
            note.insert(to.into(), text.into());
        }
    }
}
