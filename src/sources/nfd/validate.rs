//! Finds what is wrong with a NodeFeatureRule or a NodeFeature, with no cluster and no host.

use serde_json::Value;

use super::{
    api::{GROUP, NODE_NAME, NodeFeature, Rule, RuleList, Term},
    error::Error,
    evaluation::{MOST_STEPS, check_size},
    expression::Matcher,
    filter, outputs,
    template::Template,
};
use crate::{
    expr::Budget,
    model::{Effect, Key, Kind, spelling::suggest},
    plan::Guard,
    snapshot::{self, Watched},
    sources::schema::check::{Flaw, Validation},
};

pub fn is_meant(object: &Value) -> bool {
    let group = object["apiVersion"].as_str().and_then(|version| version.split('/').next());
    let kinds = [RuleList::RESOURCE.kind, NodeFeature::RESOURCE.kind];
    group == Some(GROUP) && kinds.iter().any(|kind| object["kind"] == *kind)
}

pub fn validate(object: &Value, guard: &Guard) -> Validation {
    let (mut found, json) = (Validation::default(), object.to_string());
    let read = if object["kind"] == RuleList::RESOURCE.kind {
        snapshot::read(&json).map(|list: RuleList| {
            for (place, rule) in list.rules.iter().enumerate() {
                check_rule(rule, &format!("spec.rules[{place}]"), guard, &mut found);
            }
        })
    } else {
        snapshot::read(&json).map(|it: NodeFeature| {
            if object["metadata"]["labels"][NODE_NAME].is_null() {
                let why = format!("without the label {NODE_NAME} it is about no node");
                found.warnings.push(Flaw::new("metadata", why));
            }
            for (key, value) in outputs::keys(Kind::Label, &it.labels) {
                check_key(&key, value, "spec.labels", guard, &mut found);
            }
        })
    };
    if let Err(why) = read {
        let located = why.split_once(": ").filter(|(field, _)| field.starts_with("spec"));
        let (field, why) = located.unwrap_or(("", &why));
        found.errors.push(Flaw::new(field, why));
    }
    found
}

fn check_rule(rule: &Rule, path: &str, guard: &Guard, found: &mut Validation) {
    let budget = &mut Budget::of(MOST_STEPS);
    let mut note = |field: String, result: Result<(), Error>| {
        found.errors.extend(result.err().map(|error| Flaw::new(&field, error.to_string())));
    };
    let alternatives = rule.match_any.iter().enumerate();
    let groups = alternatives.map(|(n, it)| (format!("{path}.matchAny[{n}]"), &it.match_features));
    for (path, terms) in groups.chain([(path.to_owned(), &rule.match_features)]) {
        for (place, Term { match_expressions, match_name, .. }) in terms.iter().enumerate() {
            let named = match_expressions.iter().flatten();
            let named = named.map(|(name, it)| (format!("matchExpressions.{name}"), it));
            for (field, expression) in
                named.chain(match_name.iter().map(|it| ("matchName".into(), it)))
            {
                let field = format!("{path}.matchFeatures[{place}].{field}");
                note(field, Matcher::new(expression).check(budget));
            }
        }
    }
    let has_matchers = !rule.match_any.is_empty() || !rule.match_features.is_empty();
    for (field, text) in
        [("labelsTemplate", &rule.labels_template), ("varsTemplate", &rule.vars_template)]
    {
        let field = format!("{path}.{field}");
        if has_matchers {
            note(field, Template::parse(text, budget).map(drop));
        } else if !text.is_empty() {
            let why = "it never runs, because the rule has neither matchFeatures nor matchAny";
            found.warnings.push(Flaw::new(&field, why));
        }
    }
    let keys = outputs::of(rule, &rule.labels);
    note(path.to_owned(), check_size(&keys, &rule.vars));
    for (place, taint) in
        rule.taints.iter().enumerate().filter(|it| Effect::parse(&it.1.effect).is_none())
    {
        let why = format!(
            "it is no effect{}",
            suggest(&taint.effect, Effect::ALL.into_iter().map(Effect::as_str))
        );
        found.errors.push(Flaw::new(&format!("{path}.taints[{place}].effect"), why));
    }
    for (key, value) in keys {
        let field = match key.kind() {
            Kind::Label => "labels",
            Kind::Annotation => "annotations",
            Kind::Taint(_) => "taints",
            _ => "extendedResources",
        };
        check_key(&key, value, &format!("{path}.{field}"), guard, found);
    }
}

fn check_key(key: &Key, value: &str, field: &str, guard: &Guard, found: &mut Validation) {
    let flaw = |why: &dyn std::fmt::Display| {
        Flaw::new(field, format!("it gives {}, but {why}", key.with_value(value)))
    };
    let reference = outputs::reference(key, value);
    // Any value that is valid for every kind of key can stand for a dynamic one.
    let known = if reference.is_some() { "1" } else { value };
    if reference == Some(None) {
        found.errors.push(flaw(&"a dynamic value is @domain.feature.element"));
    } else if let Err(refusal) = filter::check(key, Some(known)) {
        found.errors.push(flaw(&refusal));
    } else if let Err(veto) = guard.check(key, Some(&key.canonical(known))) {
        found.guarded.push(flaw(&veto));
    }
}
