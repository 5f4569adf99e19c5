//! The most that a policy could ask of a node, read from its table of keys without unpacking it.

use std::collections::BTreeSet;

use super::{keys::Action, label_sets, parse::Policy};
use crate::{
    model::{Key, Kind},
    plan::{Prospect, Scope},
    sources::selector::Selector,
};

/// The scope of a policy of which nothing is known.
pub fn unknown<'a>() -> Scope<'a> {
    Scope { names: Box::new(|_| true), ..Scope::default() }
}

pub fn of(policy: &Policy) -> Scope<'_> {
    let names = |taint: &Key| {
        policy.may_name_any_taint
            || policy.keys.get(taint).is_some_and(|it| it.action == Action::Lift)
    };
    let claims = |key: &Key, is_absent: bool| match policy.keys.get(key) {
        Some(row) => match row.action {
            Action::Set => Some(Prospect::Exactly(row.value.or(Some("")))),
            Action::Compute => Some(Prospect::Anything),
            Action::Remove | Action::Lift => Some(Prospect::Exactly(None)),
        },
        None if label_sets::may_give(&policy.label_sets, key) => Some(Prospect::Anything),
        // A field of a later release is taken to add labels, and to leave the present ones alone.
        None => (policy.may_have_more_keys && is_absent && key.kind() == Kind::Label)
            .then_some(Prospect::Anything),
    };
    let reads = || {
        let selector = policy.selector.iter().flat_map(Selector::requirements);
        selector.chain(policy.body.iter().flat_map(|body| body.reads.node_keys())).collect()
    };
    let kinds = policy.keys.iter().map(|row| row.kind);
    let has_more = policy.may_have_more_keys || !policy.label_sets.is_empty();
    let kinds = BTreeSet::from_iter(kinds.chain(has_more.then_some(Kind::Label)));
    Scope {
        names: Box::new(names),
        claims: Box::new(claims),
        kinds: Vec::from_iter(kinds),
        reads: Box::new(reads),
        ..Scope::default()
    }
}
