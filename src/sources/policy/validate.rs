//! Finds everything that the API server or an agent would refuse in a NodePolicy, with no cluster.

use std::{collections::BTreeSet, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    checks::Checks,
    expressions::{Expressions, compile},
    healthy,
    keys::{Action, NamedKey, named_keys},
    label_sets::{self, MOST_SETS},
    parse::Policy,
    rules::{MOST_KEYS, SELECTOR_RULES, SPEC_RULES},
    shapes,
};
use crate::{
    expr::{Budget, Expression, Findings, Input, Use},
    model::{Key, Kind, Reason, bookkeeping, spelling::member, syntax},
    plan::Guard,
    snapshot::Watched,
    sources::{
        schema::check::{Flaw, Validation, check, items, members},
        selector::Operator,
    },
};

/// The CRD's schema, plus the fields that the API server knows for every object.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut schema = json!(super::crd().spec.versions[0].schema)["openAPIV3Schema"].take();
    let (resource, text) = (Policy::RESOURCE, json!({"type": "string"}));
    let texts = json!({"type": "object", "additionalProperties": text});
    let mut metadata = json!({"name": text, "labels": texts, "annotations": texts});
    for other in [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generateName",
        "generation",
        "managedFields",
        "namespace",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    ] {
        metadata[other] = json!({});
    }
    let version = format!("{}/{}", resource.group, resource.versions[0]);
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"type": "string", "enum": [version]});
    fields["kind"] = json!({"type": "string", "enum": [resource.kind]});
    fields["metadata"] = json!({"type": "object", "properties": metadata, "required": ["name"]});
    // A saved policy has one, and the server ignores it in a file.
    fields["status"] = json!({});
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    schema
});

/// Whether the object is meant as a NodePolicy. A mistyped kind or version must not get it skipped.
pub fn is_meant(object: &Value) -> bool {
    let text = |field| object[field].as_str().unwrap_or_default().to_lowercase();
    let (version, kind) = (text("apiVersion"), text("kind"));
    let is_like_ours = |(group, _)| strsim::levenshtein(group, "nodeward.dev") <= 4;
    version.starts_with("nodeward")
        || kind == "nodepolicy" && version.split_once('/').is_none_or(is_like_ours)
}

pub fn validate(object: &Value, guard: &Guard) -> Validation {
    let mut found = Validation::default();
    let (spec, keys) = (&object["spec"], named_keys(&object["spec"]));
    check(&SCHEMA, object, "", &mut found.errors);
    check_metadata(&object["metadata"], &mut found.errors);
    if spec.is_object() {
        check_requirements(&spec["nodeSelector"], &mut found.errors);
        found.check_keys(&keys, guard);
        found.warnings.extend(keys.iter().filter_map(unused_value));
        found.warnings.extend(unused_timers(spec));
        found.warnings.extend(guarded_sets(spec, guard));
        found.warnings.extend(loose_bounds(spec));
        let rules = SELECTOR_RULES.iter().chain(SPEC_RULES);
        found.add_for_other_fields(rules.flat_map(|rule| (rule.check)(spec, &keys)).collect());
        let Validation { errors, mut warnings, .. } = check_expressions(spec);
        found.add_for_other_fields(errors);
        found.warnings.append(&mut warnings);
    }
    found
}

impl Validation {
    fn check_keys(&mut self, keys: &[NamedKey<'_>], guard: &Guard) {
        let mut seen = BTreeSet::new();
        for NamedKey { key, action, path, value, continuous, every_boot, .. } in keys {
            let is_set =
                matches!(action, Action::Set | Action::Compute) || *continuous || *every_boot;
            // The schema cannot tell whether an amount is whole, or too large. It checks the rest.
            let is_amount = key.kind() == Kind::Resource && *action == Action::Set;
            let value = key.canonical(value.filter(|_| is_amount).unwrap_or("1"));
            if let Some(flaw) = key_flaw(path, key) {
                self.errors.push(flaw);
            } else if seen.insert(key)
                && let Err(veto) = guard.check(key, is_set.then_some(&value))
            {
                self.guarded.push(Flaw::new(path, format!("it names {key}, but {veto}")));
            }
        }
    }

    /// Leaves out a field that has an error already, since a second would mostly repeat it.
    fn add_for_other_fields(&mut self, mut flaws: Vec<Flaw>) {
        let reported = BTreeSet::from_iter(self.errors.iter().map(|error| &error.field));
        flaws.retain(|flaw| !reported.contains(&flaw.field));
        self.errors.append(&mut flaws);
    }
}

fn unused_timers(spec: &Value) -> impl Iterator<Item = Flaw> {
    let unused = ["setAfter", "clearAfter"]
        .into_iter()
        .filter(|it| spec["when"].is_null() && !spec[it].is_null());
    let message = "it has no effect without `when`. Add one, or use spread to pace a change";
    unused.map(move |timer| Flaw::new(&member("spec", timer), message))
}

/// Only a warning, because the guard may allow just the names that a set gives.
fn guarded_sets(spec: &Value, guard: &Guard) -> Vec<Flaw> {
    let flaw = |(field, set): (String, &Value)| {
        let prefix = set["prefix"].as_str()?;
        let veto = guard.check(&Key::label(&format!("{prefix}name")), Some("")).err()?;
        let message = format!("it gives labels such as {prefix}name, but {veto}");
        (veto.reason() == Reason::KEY_GUARDED)
            .then(|| Flaw::new(&member(&field, "prefix"), message))
    };
    items(&spec["labelSets"], "spec.labelSets").filter_map(flaw).collect()
}

fn loose_bounds(spec: &Value) -> impl Iterator<Item = Flaw> {
    let has = |value: &Value| !value.is_null();
    // A policy with start-up taints cannot have a limit.
    let is_unbounded =
        has(&spec["when"]) && !has(&spec["limit"]) && !has(&spec["startupTaints"][0]);
    let harms = [
        ("taints", "is tainted at once. Add a limit"),
        ("conditions", "gets the condition at once. If True means trouble, add a limit"),
    ];
    let harm = harms.into_iter().find(|(field, _)| is_unbounded && has(&spec[field][0]));
    let unlimited = harm.map(|(_, harm)| {
        let message = format!("if it turns true everywhere, every selected node {harm}");
        Flaw::new("spec.when", message)
    });
    let unsoaked =
        (has(&spec["rollout"]["healthy"]) && !has(&spec["rollout"]["soak"])).then(|| {
            let message =
                "it is tested at the moment of the change, before that can do harm. Add a soak";
            Flaw::new("spec.rollout.healthy", message)
        });
    unlimited.into_iter().chain(unsoaked)
}

fn unused_value(named: &NamedKey<'_>) -> Option<Flaw> {
    let NamedKey { key, action, path, value, continuous, every_boot, .. } = named;
    (*action == Action::Lift && value.is_some() && !continuous && !every_boot).then(|| {
        let message = format!(
            "it has no effect, because {key} is lifted whatever its value and is never put back. \
             Add continuous or everyBoot, or drop the value"
        );
        Flaw::new(&member(path.trim_end_matches(".key"), "value"), message)
    })
}

fn key_flaw(field: &str, key: &Key) -> Option<Flaw> {
    if !syntax::is_key(key) {
        let message = format!("{:?} is no valid key: {}", key.name(), syntax::key_rule(key.kind()));
        return Some(Flaw::new(field, message));
    }
    let is_reserved = bookkeeping::contains(key) && field.starts_with("spec");
    is_reserved.then(|| Flaw::new(field, syntax::RESERVED_KEY))
}

fn check_metadata(metadata: &Value, errors: &mut Vec<Flaw>) {
    if metadata["name"].as_str().is_some_and(|name| !syntax::is_dns_name(name)) {
        let rule =
            "a name has lower-case letters, digits, '-' and '.', and no '-' or '.' at an end";
        errors.push(Flaw::new("metadata.name", rule));
    }
    for (kind, map) in [(Kind::Label, "labels"), (Kind::Annotation, "annotations")] {
        for (field, name, value) in members(&metadata[map], &member("metadata", map)) {
            let key = Key::new(kind, name);
            errors.extend(key_flaw(&field, &key));
            if value.as_str().is_some_and(|value| !syntax::is_value(&key, value)) {
                errors.push(Flaw::new(&field, syntax::VALUE_RULE));
            }
        }
    }
}

fn check_requirements(selector: &Value, errors: &mut Vec<Flaw>) {
    for (field, name, _) in members(&selector["matchLabels"], "spec.nodeSelector.matchLabels") {
        errors.extend(key_flaw(&field, &Key::label(name)));
    }
    for (field, item) in items(&selector["matchExpressions"], "spec.nodeSelector.matchExpressions")
    {
        let name = item["key"].as_str();
        errors.extend(name.and_then(|name| key_flaw(&member(&field, "key"), &Key::label(name))));
        let values = Vec::from_iter(items(&item["values"], "").map(|(_, value)| value.to_string()));
        if let Ok(operator) = Operator::deserialize(&item["operator"])
            && let Err(why) = operator.check_values(name.unwrap_or("a label"), &values)
        {
            errors.push(Flaw::new(&field, why));
        }
    }
}

/// What an agent would refuse in them, or else what the type checker finds. To the API server an
/// expression is just text.
pub fn check_expressions(spec: &Value) -> Validation {
    let (mut found, mut budget) = (Validation::default(), Budget::default());
    let flaw = |field: &str, message: String| Flaw::new(&member("spec", field), message);
    let computed = named_keys(spec).into_iter().filter(|it| it.action == Action::Compute);
    let computed = computed.filter_map(|it| Some((it.key, it.value?))).take(MOST_KEYS);
    let sets = label_sets::of(spec);
    let compiled =
        Expressions::compile(spec["when"].as_str(), computed, &sets[..sets.len().min(MOST_SETS)]);
    let healthy = spec["rollout"]["healthy"].as_str().map(|it| compile(it, &mut Budget::default()));
    let mut expressions: Vec<(String, &Expression, Use)> = Vec::new();
    match &compiled {
        Err(flaws) => {
            found.errors.extend(flaws.iter().map(|it| flaw(&it.field, it.message.clone())))
        }
        Ok(compiled) => expressions.extend(compiled.all()),
    }
    match &healthy {
        Some(Err(why)) => found.errors.push(flaw(healthy::FIELD, why.clone())),
        Some(Ok(test)) => expressions.push((healthy::FIELD.into(), test, Use::Test)),
        None => {}
    }
    let checks = Checks::of(spec);
    if found.errors.is_empty() {
        found.warnings.extend(unused_checks(&checks, &expressions));
    }
    let shapes = shapes::with_checks(&checks);
    for (field, expression, purpose) in expressions {
        if let Err(why) = checks.verify(expression) {
            found.errors.push(flaw(&field, why));
            continue;
        }
        let Findings { errors, warnings } = expression.check(&shapes, purpose, &mut budget);
        found.errors.extend(errors.iter().map(|it| flaw(&field, it.to_string())));
        found.warnings.extend(warnings.iter().map(|it| flaw(&field, it.to_string())));
    }
    found
}

fn unused_checks(checks: &Checks, expressions: &[(String, &Expression, Use)]) -> Vec<Flaw> {
    let paths = expressions.iter().flat_map(|(_, expression, _)| expression.paths());
    let paths = Vec::from_iter(paths.filter(|path| path.input == Input::Checks));
    let is_read =
        |name: &str| paths.iter().any(|path| path.keys.first().is_none_or(|it| it == name));
    let flaw = |name| {
        Flaw::new(&member("spec.checks", name), "it never runs, because no expression reads it")
    };
    checks.names().filter(|name| !is_read(name)).map(flaw).collect()
}
