//! A policy's expressions, and the claim that they come to on one node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    expr::{Budget, Error, Expression, Input, Inputs, Path},
    metrics,
    plan::{Claim, Key, Mode, Node, Wish},
};

/// Twice what a label's value may have, so a longer one stays as invalid as it was.
const LONGEST_RESULT: usize = 128;

pub struct Condition {
    when: Option<Expression>,
    labels: BTreeMap<Key, Expression>,
    /// All that they can read, sorted.
    pub paths: Vec<Path>,
    /// A pass asks several times, and most passes change no input. So even a costly expression
    /// is paid for only when there is something new.
    last: Mutex<Option<(Inputs, Outcome)>>,
}

/// The claim, or None while `when` is false.
pub type Outcome = Result<Option<Arc<Claim>>, String>;

/// An expression that cannot be used.
pub struct Mistake {
    /// Such as `labelsFrom.example.com/rack`.
    pub field: String,
    pub message: String,
}

impl Condition {
    /// All of a policy's expressions share one budget.
    pub fn compile<'a>(
        when: Option<&str>,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Vec<Mistake>> {
        let (mut budget, mut mistakes) = (Budget::default(), Vec::new());
        let mut compile = |field: String, source: &str| {
            let compiled = Expression::compile(source, &mut budget).map_err(|e| e.to_string());
            let checked = compiled.and_then(names_its_metrics);
            checked.map_err(|message| mistakes.push(Mistake { field, message })).ok()
        };
        let when = when.and_then(|source| compile("when".into(), source));
        let labels: BTreeMap<_, _> = labels
            .filter_map(|(name, source)| {
                Some((Key::label(name), compile(format!("labelsFrom.{name}"), source)?))
            })
            .collect();
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let paths = when.iter().chain(labels.values()).flat_map(Expression::paths);
        let paths = BTreeSet::from_iter(paths).into_iter().cloned().collect();
        Ok(Self { when, labels, paths, last: Mutex::default() })
    }

    pub fn when(&self) -> Option<&str> {
        self.when.as_ref().map(Expression::source)
    }

    pub fn labels(&self) -> impl Iterator<Item = &Key> {
        self.labels.keys()
    }

    /// `fixed` is the rest of the policy, and `mode` that of its labels.
    pub fn decide(&self, inputs: Inputs, fixed: &Arc<Claim>, mode: Mode) -> Outcome {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let known = last.take().filter(|(then, _)| *then == inputs);
        let outcome = known.map_or_else(|| self.evaluate(&inputs, fixed, mode), |known| known.1);
        *last = Some((inputs, outcome.clone()));
        outcome
    }

    fn evaluate(&self, inputs: &Inputs, fixed: &Arc<Claim>, mode: Mode) -> Outcome {
        let mut budget = Budget::default();
        if let Some(when) = &self.when
            && !when.test(inputs, &mut budget).map_err(|error| format!("when: {error}"))?
        {
            return Ok(None);
        }
        let mut claim = fixed.clone();
        for (key, expression) in &self.labels {
            let failed = |error: Error| format!("labelsFrom.{}: {error}", key.name());
            if let Some(text) = expression.text(inputs, &mut budget).map_err(failed)? {
                let value = text[..text.ceil_char_boundary(LONGEST_RESULT)].to_owned();
                Arc::make_mut(&mut claim).keys.insert(key.clone(), Wish::Set { value, mode });
            }
        }
        Ok(Some(claim))
    }
}

/// Only the metrics that are named get fetched.
fn names_its_metrics(expression: Expression) -> Result<Expression, String> {
    let mut paths = expression.paths().iter().filter(|path| path.input == Input::Metrics);
    if paths.all(|path| path.keys.first().is_some_and(|name| metrics::is_name(name))) {
        return Ok(expression);
    }
    Err("name each metric in full, as in metrics.load1 or metrics['job:load1']".into())
}

/// The claim while `when` is false: nothing but the `continuous` start-up taints.
pub fn idle(active: &Claim, continuous: &BTreeSet<Key>, node: &Node) -> Claim {
    // A start-up taint's value does not matter, so one that is on stays as it is.
    let on = |taint: &Key| {
        let value = node.get(taint).unwrap_or_default().to_owned();
        (taint.clone(), Wish::Set { value, mode: Mode::Keep })
    };
    Claim {
        keys: continuous.iter().map(on).collect(),
        startup_taints: active.startup_taints.clone(),
        content_with_guarded: true,
        idle: true,
        ..Claim::default()
    }
}
