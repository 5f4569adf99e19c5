//! The keys that a policy computes: `labelsFrom`, `annotationsFrom`, `resourcesFrom`, `labelSets`
//! and a condition's `messageFrom`.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    api::LabelSet,
    expressions::Failure,
    keys::computing_field,
    rules::{MOST_ANNOTATION_BYTES, MOST_KEYS},
    terms::KEY_BYTES,
};
use crate::{
    expr::{Budget, Error, Expression, Inputs, Use},
    model::{Claim, Key, Kind, Mode, Wish, condition::Report, excerpt},
};

/// No label's name or value is this long, and no canonical amount.
const TOO_LONG: usize = 128;
const LONGEST_MESSAGE: usize = 1024;

pub struct Computed {
    values: BTreeMap<Key, Expression>,
    /// Each with its prefix.
    sets: Vec<(String, Expression)>,
}

impl Computed {
    /// `compile` is given each expression after its field. One that it refuses is left out.
    pub fn compile<'a>(
        values: impl Iterator<Item = (Key, &'a str)>,
        sets: &[LabelSet],
        mut compile: impl FnMut(String, &str) -> Option<Expression>,
    ) -> Self {
        let value = |(key, source)| compile(computing_field(&key), source).map(|it| (key, it));
        let values = values.filter_map(value).collect();
        let set = |(n, set): (_, &LabelSet)| {
            Some((set.prefix.clone(), compile(set_field(n), &set.from)?))
        };
        Self { values, sets: sets.iter().enumerate().filter_map(set).collect() }
    }

    /// Each expression with its field, and with what its result is for.
    pub fn expressions(&self) -> impl Iterator<Item = (String, &Expression, Use)> {
        let values = self.values.iter().map(|(key, it)| {
            let purpose = if key.kind() == Kind::Resource { Use::Amount } else { Use::Value };
            (computing_field(key), it, purpose)
        });
        let sets = self.sets.iter().enumerate();
        values.chain(sets.map(|(n, (_, it))| (set_field(n), it, Use::LabelSet)))
    }

    /// Those whose names are fixed.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.values.keys()
    }

    /// About how much memory the computed annotations, messages and label sets in `claim` take.
    pub fn bytes_in(&self, claim: &Claim) -> usize {
        let bytes = |wish: &Wish| wish.value().map_or(0, str::len);
        let annotations =
            self.keys().filter(|key| matches!(key.kind(), Kind::Annotation | Kind::Condition));
        let annotations = annotations.filter_map(|key| claim.keys.get(key)).map(bytes);
        let labels = claim.keys.iter().take_while(|_| !self.sets.is_empty());
        let labels = labels.filter(|(key, _)| claim.set_of(key).is_some());
        annotations.chain(labels.map(|(key, it)| KEY_BYTES + key.name().len() + bytes(it))).sum()
    }

    /// Adds the keys to `claim`, which has the policy's fixed ones.
    pub fn add_to(
        &self,
        claim: &mut Arc<Claim>,
        mode: Mode,
        inputs: &Inputs,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let mut annotation_bytes = None;
        for (key, expression) in &self.values {
            let failed = |error| Failure { field: computing_field(key), error };
            let text = match key.kind() {
                Kind::Resource => expression.amount(inputs, budget),
                _ => expression.text(inputs, budget),
            };
            let text = match text {
                // A message is only for people, so its failure must not hide that the node is sick.
                Err(error) if key.kind() == Kind::Condition => {
                    Some(format!("messageFrom fails: {error}"))
                }
                other => other.map_err(failed)?,
            };
            let Some(text) = text else { continue };
            let value = if key.kind() == Kind::Annotation {
                let bytes = annotation_bytes.get_or_insert_with(|| bytes_of_annotations(claim));
                *bytes += key.name().len() + text.len();
                if *bytes > MOST_ANNOTATION_BYTES {
                    return Err(failed(too_much(expression, "16 KiB of annotations")));
                }
                text
            } else if let (Kind::Condition, Some(fixed)) = (key.kind(), claim.keys.get(key)) {
                let report = Report::parse(fixed.value().unwrap_or_default());
                Report { message: &shortened(text), ..report }.to_string()
            } else {
                excerpt_if_too_long(key.canonical(&text))
            };
            Arc::make_mut(claim).keys.insert(key.clone(), Wish::Set { value, mode });
        }
        for (n, (prefix, expression)) in self.sets.iter().enumerate() {
            let failed = |error| Failure { field: set_field(n), error };
            for (name, value) in expression.members(inputs, budget).map_err(failed)? {
                let key = Key::label(&format!("{prefix}{}", excerpt_if_too_long(name)));
                let Claim { keys, startup_taints, .. } = Arc::make_mut(claim);
                // A key that the policy names counts before a set's, and a set before a later one.
                keys.entry(key).or_insert(Wish::Set { value: excerpt_if_too_long(value), mode });
                if keys.len() + startup_taints.len() > MOST_KEYS {
                    return Err(failed(too_much(expression, &format!("{MOST_KEYS} keys"))));
                }
            }
        }
        Ok(())
    }
}

/// A message that is too long must not keep its condition from being set.
fn shortened(message: String) -> String {
    match message.len() {
        ..=LONGEST_MESSAGE => message,
        _ => format!("{}...", &message[..message.floor_char_boundary(LONGEST_MESSAGE - 3)]),
    }
}

fn set_field(place: usize) -> String {
    format!("labelSets[{place}].from")
}

fn bytes_of_annotations(claim: &Claim) -> usize {
    let annotations = claim.keys.iter().filter(|(key, _)| key.kind() == Kind::Annotation);
    annotations.filter_map(|(key, wish)| Some(key.name().len() + wish.value()?.len())).sum()
}

fn too_much(expression: &Expression, limit: &str) -> Error {
    expression.error(format!("its result takes the policy past its limit of {limit}"))
}

/// A text that is far too long is kept only for the guard to report. Its excerpt ends in dots, so
/// that is invalid too, and is never written.
fn excerpt_if_too_long(text: String) -> String {
    if text.len() > TOO_LONG { excerpt(&text) } else { text }
}
