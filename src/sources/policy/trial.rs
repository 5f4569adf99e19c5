//! An expression that a person tries on a node, with the inputs that a policy would have there.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    Policies,
    checks::Checks,
    expressions::{compile, deciding_terms},
    inputs::{Demand, Gap},
    node_input::Reader,
    reads::Reads,
    shapes::SHAPES,
};
use crate::{
    expr::{Budget, Expression, Findings, Input, Term, Use},
    model::OwnerId,
    plan::NodeView,
    snapshot::facts::Part,
    sources::Context,
};

pub struct Trial {
    expression: Expression,
    reads: Reads,
    /// Whether to find the terms that decide a test, which takes a second evaluation.
    pub wants_terms: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// As CEL text.
    Value(String),
    Error(String),
    /// Why an input that it needs is not to be had here.
    Unknown(String),
}

/// How it came out on one node, and the terms that decided that.
pub type Tried = (Outcome, Vec<Term>);

impl Trial {
    pub fn compile(source: &str) -> Result<Self, String> {
        let expression = compile(source, &mut Budget::default())?;
        Checks::default().verify(&expression)?;
        Ok(Self { reads: Reads::of(expression.paths()), expression, wants_terms: false })
    }

    pub fn check(&self) -> Findings {
        self.expression.check(&SHAPES, Use::Display, &mut Budget::default())
    }

    pub fn parts(&self) -> &[Part] {
        &self.reads.parts
    }

    pub fn reads_only_the_host(&self) -> bool {
        self.expression.paths().iter().all(|path| path.input == Input::Host)
    }

    /// Like a source, it asks the snapshot for the inputs that it lacks.
    pub fn run(&self, context: &Context<'_>, view: &NodeView<'_>) -> Tried {
        let settings = Policies { pods: true, ..Policies::default() };
        let demand = Demand::new(context, view, &settings, [&self.reads].into_iter());
        demand.ask_for(&self.reads);
        demand.request_feeds();
        let (owner, hidden) = (&OwnerId::nobody(), &BTreeSet::new());
        let mut reader = Reader { owner, hidden, bytes: 0, most_bytes: usize::MAX };
        let unknown = |why| (Outcome::Unknown(why), Vec::new());
        let inputs = match demand.answer(self.expression.paths(), &self.reads, &mut reader) {
            Ok(inputs) => inputs,
            Err(Gap::Unanswered(input))
                if !self.reads.metrics.is_empty() || !self.reads.series.is_empty() =>
            {
                return unknown(format!("it needs {input}, and only a node's agent reads metrics"));
            }
            Err(Gap::Unanswered(input)) => return unknown(format!("it needs {input}")),
            Err(Gap::Unusable(_, why)) => return unknown(why),
            Err(Gap::Overload) => return unknown("its inputs are too large".into()),
        };
        let terms = self.wants_terms.then(|| deciding_terms(&self.expression, &inputs));
        match self.expression.show(&inputs, &mut Budget::default()) {
            Ok(text) => (Outcome::Value(text), terms.unwrap_or_default()),
            Err(error) if error.needs_unknown() => unknown(error.to_string()),
            Err(error) => (Outcome::Error(error.to_string()), Vec::new()),
        }
    }
}
