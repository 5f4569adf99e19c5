//! The rules that a NodePolicy's spec must follow, each stated once.
//!
//! The API server enforces a rule through the CRD. The agent and `nodeward validate` run its check
//! in Rust. A test against a real API server shows that the two halves agree.

use std::collections::{BTreeMap, BTreeSet};

use schemars::Schema;
use serde_json::{Value, json};

use super::keys::{Action, KEY_FIELDS, KeyField, NamedKey};
use crate::{
    expr::MOST_BYTES,
    model::{Key, Kind, bookkeeping, settings::Timeout, syntax},
    sources::schema::{
        self, add_rule, check::Flaw, each_element, has_field, property, set, size_of,
    },
};

pub const MOST_KEYS: usize = 256;
pub const MOST_ANNOTATION_BYTES: usize = 16 * 1024;
/// The fields of type `Timeout` in `api.rs`.
const TIME_FIELDS: [&str; 4] = ["setAfter", "clearAfter", "spread", "rollout.soak"];
/// The API server's parser and ours read these forms alike.
pub const TIME_PATTERN: &str = "^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$";
/// Twice the largest cluster that Kubernetes supports.
const MOST_SLOTS: u64 = 10_000;
/// The fields that count from 0, each with its maximum.
const COUNTS: [(&str, u64); 4] = [
    ("percent", 100),
    ("rollout.percent", 100),
    ("rollout.atOnce", MOST_SLOTS),
    ("limit.nodes", MOST_SLOTS),
];

const ONE_SELECTOR: &str = "give exactly one of nodeSelector and allNodes: true";
const CANARY: &str = "a percent below 100 would leave the other nodes' startupTaints on for ever";
const LIMITED_GATE: &str = "a limit would leave the other nodes' startupTaints on for ever";
const EMPTY_ROLLOUT: &str = "a rollout needs percent or atOnce; check their spelling";
const SLOTLESS_SOAK: &str = "healthy and soak need atOnce, or no node would wait for them";
const TIME: &str = "a time is from 0s to 24h, and is written like 90s, 5m or 1h30m";

pub struct Rule {
    /// Adds the rule to the schema of `spec`.
    pub crd: fn(&mut Schema),
    /// Finds where a spec, which may be malformed, breaks the rule. It is given the spec's keys.
    pub check: fn(&Value, &[NamedKey<'_>]) -> Vec<Flaw>,
}

/// If a policy breaks one of these, the agent cannot tell whether it selects the node.
pub const SELECTOR_RULES: &[Rule] = &[
    Rule {
        crd: |spec| {
            let cel = "has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)";
            add_rule(spec, cel, ONE_SELECTOR);
        },
        check: |spec, _| {
            let is_broken = spec["nodeSelector"].is_null() != (spec["allNodes"] == true);
            flaw_if(is_broken, "spec", ONE_SELECTOR)
        },
    },
    // The server prunes a misspelt field, and what is left would select the whole cluster.
    Rule {
        crd: |spec| {
            let cel = format!("{} + {} > 0", size_of("matchLabels"), size_of("matchExpressions"));
            let message = "the selector is empty; check its spelling, \
                or use allNodes: true to select every node";
            add_rule(property(spec, "nodeSelector"), &cel, message);
        },
        check: |spec, _| {
            let selector = &spec["nodeSelector"];
            let is_empty = selector["matchLabels"].as_object().is_none_or(|map| map.is_empty())
                && selector["matchExpressions"].get(0).is_none();
            let message = "nodeSelector is empty; use allNodes: true to select every node";
            flaw_if(selector.is_object() && is_empty, "spec.nodeSelector", message)
        },
    },
];

/// If a policy breaks one of these, the agent holds its keys. An invalid key is not among them:
/// the agent reports that one key, and applies the others.
pub const SPEC_RULES: &[Rule] = &[
    Rule {
        crd: |spec| {
            let sizes = Vec::from_iter(KEY_FIELDS.iter().map(|field| size_of(field.path)));
            let cel = format!("{} <= {MOST_KEYS}", sizes.join(" + "));
            add_rule(spec, &cel, &format!("a policy has at most {MOST_KEYS} keys"));
        },
        check: |_, keys| at_most(MOST_KEYS, keys.len(), "keys", "spec"),
    },
    Rule {
        crd: |spec| {
            let bytes = "self.map(k, size(k) + size(bytes(self[k]))).sum()";
            let cel = format!("{bytes} <= {MOST_ANNOTATION_BYTES}");
            let message = "a policy has at most 16 KiB of annotations, keys included";
            add_rule(property(spec, "annotations"), &cel, message);
        },
        check: |_, keys| {
            let set = keys.iter().filter(|named| named.action == Action::Set);
            let annotations = set.filter(|named| named.key.kind() == Kind::Annotation);
            let bytes = annotations
                .map(|named| named.key.name().len() + named.value.map_or(0, str::len))
                .sum();
            at_most(MOST_ANNOTATION_BYTES, bytes, "bytes of annotations", "spec.annotations")
        },
    },
    Rule {
        crd: |spec| {
            for (path, most) in COUNTS {
                set(property(spec, path), json!({"minimum": 0, "maximum": most}));
            }
        },
        check: |spec, _| {
            let above =
                COUNTS.into_iter().filter(|(path, most)| at(spec, path).as_u64() > Some(*most));
            let flaw = |(path, most)| {
                Flaw::new(&format!("spec.{path}"), format!("{path} is above {most}"))
            };
            above.map(flaw).collect()
        },
    },
    Rule {
        crd: |spec| {
            let cel = format!("!(has(self.limit) && {} > 0)", size_of("startupTaints"));
            add_rule(spec, &cel, LIMITED_GATE);
        },
        check: |spec, _| {
            let is_broken = spec["limit"].is_object() && !spec["startupTaints"][0].is_null();
            flaw_if(is_broken, "spec.limit", LIMITED_GATE)
        },
    },
    // As with a selector, what is left of a misspelt rollout would reach every node at once.
    Rule {
        crd: |spec| {
            let rollout = property(spec, "rollout");
            add_rule(rollout, "has(self.percent) || has(self.atOnce)", EMPTY_ROLLOUT);
            add_rule(
                rollout,
                "has(self.atOnce) || !has(self.healthy) && !has(self.soak)",
                SLOTLESS_SOAK,
            );
        },
        check: |spec, _| {
            let has = |field| !spec["rollout"][field].is_null();
            let lacks_slots = spec["rollout"].is_object() && !has("atOnce");
            match has("healthy") || has("soak") {
                true => flaw_if(lacks_slots, "spec.rollout", SLOTLESS_SOAK),
                false => flaw_if(lacks_slots && !has("percent"), "spec.rollout", EMPTY_ROLLOUT),
            }
        },
    },
    // The schema's own rule for a key is on the field. No node could have a label that breaks it.
    Rule {
        crd: |_| {},
        check: |spec, _| {
            let is_bad = |key: Key| !syntax::is_key(&key) || bookkeeping::contains(&key);
            let is_broken = spec["limit"]["per"].as_str().map(Key::label).is_some_and(is_bad);
            flaw_if(is_broken, "spec.limit.per", "limit.per is no key that a node's label can have")
        },
    },
    Rule {
        crd: |spec| {
            let taints = size_of("startupTaints");
            let cel = format!("!(has(self.percent) && self.percent < 100 && {taints} > 0)");
            add_rule(spec, &cel, CANARY);
        },
        check: |spec, _| {
            let is_canary = spec["percent"].as_f64().is_some_and(|percent| percent < 100.0);
            flaw_if(is_canary && !spec["startupTaints"][0].is_null(), "spec.percent", CANARY)
        },
    },
    super::label_sets::RULE,
    super::checks::RULE,
    Rule { crd: forbid_repeated_keys, check: find_repeated_keys },
    Rule {
        crd: |spec| {
            for name in TIME_FIELDS {
                let time = property(spec, name);
                set(time, json!({"title": TIME, "maxLength": 25, "pattern": TIME_PATTERN}));
                add_rule(time, "duration(self) <= duration('24h')", TIME);
            }
        },
        check: |spec, _| {
            let is_bad =
                |time: &Value| time.is_string() && Timeout::try_from(time.clone()).is_err();
            let bad = TIME_FIELDS.into_iter().filter(|name| is_bad(at(spec, name)));
            bad.map(|name| Flaw::new(&format!("spec.{name}"), TIME)).collect()
        },
    },
];

/// Adds the syntax of keys and values, and then every rule, to the schema of `spec`.
pub fn add_to_crd(spec: &mut Schema) {
    KEY_FIELDS.iter().for_each(|field| add_syntax(property(spec, field.path), field));
    SELECTOR_RULES.iter().chain(SPEC_RULES).for_each(|rule| (rule.crd)(spec));
}

fn add_syntax(schema: &mut Schema, &KeyField { kind, action, .. }: &KeyField) {
    let list_of = |list_type| json!({"maxItems": MOST_KEYS, "x-kubernetes-list-type": list_type});
    let longest = |most| move |value: &mut Schema| set(value, json!({"maxLength": most}));
    match (kind, action) {
        (Kind::Taint(_), _) => {
            set(schema, list_of("map"));
            set(schema, json!({"x-kubernetes-list-map-keys": ["key", "effect"]}));
        }
        (Kind::Condition, _) => {
            set(schema, list_of("map"));
            set(schema, json!({"x-kubernetes-list-map-keys": ["type"]}));
        }
        (_, Action::Remove) => {
            set(schema, list_of("set"));
            each_element(schema, |name| schema::key_of_kind(name, kind));
        }
        (_, Action::Compute) => schema::key_map(schema, kind, MOST_KEYS, longest(MOST_BYTES)),
        (Kind::Label, _) => schema::key_map(schema, kind, MOST_KEYS, schema::value),
        (Kind::Resource, _) => schema::key_map(schema, kind, MOST_KEYS, |_| {}),
        (Kind::Annotation, _) => {
            schema::key_map(schema, kind, MOST_KEYS, longest(MOST_ANNOTATION_BYTES));
        }
    }
}

/// One rule for each pair of fields of the same kind. Within a field, its list type forbids repeats.
fn forbid_repeated_keys(spec: &mut Schema) {
    for (n, &KeyField { path: a, kind, .. }) in KEY_FIELDS.iter().enumerate() {
        let others = KEY_FIELDS[n + 1..].iter().filter(|other| other.kind == kind);
        for b in BTreeSet::from_iter(others.map(|other| other.path)) {
            let overlap = match kind {
                Kind::Taint(_) => format!(
                    "self.{a}.exists(a, self.{b}.exists(b, a.key == b.key && a.effect == b.effect))"
                ),
                _ => format!("self.{b}.exists(k, k in self.{a})"),
            };
            let cel = format!("!({} && {} && {overlap})", has_field(a), has_field(b));
            add_rule(spec, &cel, &format!("a key is in both {a} and {b}"));
        }
    }
}

fn find_repeated_keys(_: &Value, keys: &[NamedKey<'_>]) -> Vec<Flaw> {
    let mut seen = BTreeMap::new();
    let repeats = keys.iter().filter_map(|NamedKey { key, path, .. }| {
        let earlier = seen.insert(key, path)?;
        Some(Flaw::new(path, format!("it names {key} twice, first in {earlier}; name it once")))
    });
    repeats.collect()
}

fn at<'a>(spec: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(spec, |part, name| &part[name])
}

pub fn at_most(limit: usize, count: usize, what: &str, field: &str) -> Vec<Flaw> {
    flaw_if(count > limit, field, &format!("it has {count} {what}, and the limit is {limit}"))
}

fn flaw_if(is_broken: bool, field: &str, message: &str) -> Vec<Flaw> {
    Vec::from_iter(is_broken.then(|| Flaw::new(field, message)))
}
