//! `labelSets`: labels whose names an expression gives, each under a prefix that the policy gives.

use serde_json::{Value, json};

use super::{
    api::LabelSet,
    rules::{Rule, at_most},
};
use crate::{
    model::{Key, Kind},
    sources::schema::{check::items, property, set},
};

pub const MOST_SETS: usize = 32;

pub const RULE: Rule = Rule {
    crd: |spec| {
        set(
            property(spec, "labelSets"),
            json!({"maxItems": MOST_SETS, "x-kubernetes-list-type": "atomic"}),
        )
    },
    check: |spec, _| {
        let count = spec["labelSets"].as_array().map_or(0, Vec::len);
        at_most(MOST_SETS, count, "label sets", "spec.labelSets")
    },
};

/// The sets of a spec that may be malformed. What one lacks is empty, so a set with no prefix
/// counts as able to give any label.
pub fn of(spec: &Value) -> Box<[LabelSet]> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let set =
        |(_, it): (_, &Value)| LabelSet { prefix: text(&it["prefix"]), from: text(&it["from"]) };
    items(&spec["labelSets"], "").map(set).collect()
}

/// Whether one of `sets` could give `key`.
pub fn may_give(sets: &[LabelSet], key: &Key) -> bool {
    key.kind() == Kind::Label && sets.iter().any(|set| key.name().starts_with(&set.prefix))
}
