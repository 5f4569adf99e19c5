//! The fields of a NodePolicy that name keys. `labelSets` names none, and has a file of its own.
//!
//! The CRD's limits on these fields, the agent's claim and the checks of `nodeward validate` all
//! follow from [`KEY_FIELDS`]. A new field of this sort needs a row there, and its type in `api.rs`.

use serde_json::Value;

use crate::{
    model::{Effect, Key, Kind, spelling::member},
    sources::schema::check::{items, members},
};

/// Each taint in a list has its own effect. This one stands in for an effect that is invalid, so
/// that `validate` can still check the taint's key.
const TAINT: Kind = Kind::Taint(Effect::PreferNoSchedule);

pub const KEY_FIELDS: &[KeyField] = &[
    KeyField { path: "labels", kind: Kind::Label, action: Action::Set },
    KeyField { path: "labelsFrom", kind: Kind::Label, action: Action::Compute },
    KeyField { path: "annotations", kind: Kind::Annotation, action: Action::Set },
    KeyField { path: "annotationsFrom", kind: Kind::Annotation, action: Action::Compute },
    KeyField { path: "resources", kind: Kind::Resource, action: Action::Set },
    KeyField { path: "resourcesFrom", kind: Kind::Resource, action: Action::Compute },
    KeyField { path: "conditions", kind: Kind::Condition, action: Action::Compute },
    KeyField { path: "taints", kind: TAINT, action: Action::Set },
    KeyField { path: "startupTaints", kind: TAINT, action: Action::Lift },
    KeyField { path: "remove.labels", kind: Kind::Label, action: Action::Remove },
    KeyField { path: "remove.annotations", kind: Kind::Annotation, action: Action::Remove },
    KeyField { path: "remove.taints", kind: TAINT, action: Action::Remove },
];

/// Taints and conditions are lists of objects, other keys to remove a list of names, and the rest are maps.
pub struct KeyField {
    /// Relative to `spec`.
    pub path: &'static str,
    pub kind: Kind,
    pub action: Action,
}

/// What a policy does with the keys in a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Set,
    /// Sets the key to the result of a CEL expression.
    Compute,
    Remove,
    /// Lifts a start-up taint.
    Lift,
}

/// One mention of a key in a policy.
pub struct NamedKey<'a> {
    pub key: Key,
    pub action: Action,
    /// Where it is named, such as `spec.taints[0].key`.
    pub path: String,
    /// The value to set, or the expression that computes it.
    pub value: Option<&'a str>,
    /// A condition's. Its value is the expression for its message.
    pub reason: Option<&'a str>,
    /// For a start-up taint, when it is put back.
    pub continuous: bool,
    pub every_boot: bool,
}

/// The field that computes `key`, with the key, such as `labelsFrom.rack`.
pub fn computing_field(key: &Key) -> String {
    let field = KEY_FIELDS.iter().find(|it| it.action == Action::Compute && it.kind == key.kind());
    format!("{}.{}", field.map_or("", |it| it.path), key.name())
}

/// Every key that a spec names. The spec may be malformed: an entry with no name is left out.
pub fn named_keys(spec: &Value) -> Vec<NamedKey<'_>> {
    let mut keys = Vec::new();
    for &KeyField { path, kind, action } in KEY_FIELDS {
        let field = path.split('.').fold(spec, |parent, name| &parent[name]);
        let path = member("spec", path);
        let in_list = items(field, &path).filter_map(|(path, item)| match kind {
            Kind::Taint(_) => Some((member(&path, "key"), item["key"].as_str()?, item)),
            Kind::Condition => Some((member(&path, "type"), item["type"].as_str()?, item)),
            _ => Some((path, item.as_str()?, item)),
        });
        for (path, name, entry) in members(field, &path).chain(in_list) {
            let effect = entry["effect"].as_str().and_then(Effect::parse).filter(|_| kind == TAINT);
            let key = Key::new(effect.map_or(kind, Kind::Taint), name);
            let given =
                [entry, &entry["value"], &entry["messageFrom"]].into_iter().find_map(Value::as_str);
            let (value, reason) =
                (given.filter(|_| action != Action::Remove), entry["reason"].as_str());
            let [continuous, every_boot] =
                ["continuous", "everyBoot"].map(|flag| entry[flag] == true);
            keys.push(NamedKey { key, action, path, value, reason, continuous, every_boot });
        }
    }
    keys
}
