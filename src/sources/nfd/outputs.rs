//! The keys that a rule names, as they are called on a Node.

use std::collections::BTreeMap;

use super::{
    api::{Rule, Texts},
    names::{Names, qualified},
    template::Template,
};
use crate::model::{Effect, Key, Kind};

/// Where one map has a name both with and without the default prefix, the one with it wins.
pub fn keys(kind: Kind, written: &Texts) -> BTreeMap<Key, &str> {
    let (prefixed, bare): (Vec<_>, Vec<_>) = written.iter().partition(|it| it.0.contains('/'));
    let all = bare.into_iter().chain(prefixed);
    all.map(|(name, value)| (Key::new(kind, &qualified(name)), &**value)).collect()
}

/// What the rule gives if it matches, with these `labels`. Of two equal taints the later counts.
pub fn of<'a>(rule: &'a Rule, labels: &'a Texts) -> BTreeMap<Key, &'a str> {
    let mut all = keys(Kind::Label, labels);
    all.append(&mut keys(Kind::Annotation, &rule.annotations));
    all.append(&mut keys(Kind::Resource, &rule.extended_resources));
    all.extend(rule.taints.iter().filter_map(|taint| {
        Some((Key::taint(&taint.key, Effect::parse(&taint.effect)?), &*taint.value))
    }));
    all
}

/// The keys that the rule could give on some node.
pub fn possible(rule: &Rule) -> Vec<(Kind, Names)> {
    let fixed = of(rule, &rule.labels).into_keys();
    let fixed = fixed.map(|key| (key.kind(), Names::Exactly(key.name().into())));
    let templated = Template::names(&rule.labels_template);
    fixed.chain(templated.iter().flat_map(Names::qualified).map(|it| (Kind::Label, it))).collect()
}

/// The names that the rule could add to `rule.matched`.
pub fn possible_references(rule: &Rule) -> impl Iterator<Item = Names> {
    let fixed = rule.labels.keys().chain(rule.vars.keys()).cloned().map(Names::Exactly);
    fixed.chain(
        [&rule.labels_template, &rule.vars_template].into_iter().flat_map(|it| Template::names(it)),
    )
}

/// The feature and the element that a value such as `@kernel.version.major` stands for. The inner
/// none is for one with too few parts.
pub fn reference<'a>(key: &Key, value: &'a str) -> Option<Option<(&'a str, &'a str)>> {
    let path =
        value.strip_prefix('@').filter(|_| matches!(key.kind(), Kind::Label | Kind::Resource))?;
    Some(path.match_indices('.').nth(1).map(|(dot, _)| (&path[..dot], &path[dot + 1..])))
}
