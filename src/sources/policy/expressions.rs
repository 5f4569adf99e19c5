//! A policy's expressions, and the claim that they come to on one node.

use std::sync::{Arc, Mutex, PoisonError};

use super::{api::LabelSet, computed::Computed, reads::host_parts};
use crate::{
    expr::{self, Budget, Error, Expression, Input, Inputs, Path, STEPS, Term, Type, Use},
    model::{Claim, Key, Mode, excerpt},
    snapshot::{facts::Part, inventory, metrics},
    sources::schema::check::Flaw,
};

/// How many results are cached. One pass may evaluate a policy with several sets of inputs.
pub const REMEMBERED: usize = 4;
/// A cached result of up to this many computed bytes may stay beside a smaller one.
const SMALL_RESULT: usize = 2048;

/// The most terms that one sentence names.
const MOST_TERMS: usize = 5;

/// All the expressions of one policy that decide its keys: `when`, and those of computed keys.
pub struct Expressions {
    when: Option<Expression>,
    pub computed: Computed,
    /// All that they can read, sorted.
    pub paths: Vec<Path>,
    pub steps_to_compile: usize,
    /// A pass asks several times, and most passes change no input. So even a costly expression
    /// is paid for only when there is something new.
    known: Mutex<Vec<(Inputs, Evaluation)>>,
}

/// The decision, and the steps that it took. There is none if fewer were allowed than it needs.
pub type Evaluation = (Option<Decision>, usize);

/// The claim, or None while `when` is false.
pub type Decision = Result<Option<Arc<Claim>>, Failure>;

/// An expression that has no result on this node.
#[derive(Clone)]
pub struct Failure {
    /// Such as `when`.
    pub field: String,
    pub error: Error,
}

impl Expressions {
    /// All of a policy's expressions share one budget.
    pub fn compile<'a>(
        when: Option<&str>,
        values: impl Iterator<Item = (Key, &'a str)>,
        sets: &[LabelSet],
    ) -> Result<Self, Vec<Flaw>> {
        let (mut budget, mut flaws) = (Budget::default(), Vec::new());
        let mut compile = |field: String, source: &str| {
            compile(source, &mut budget).map_err(|message| flaws.push(Flaw { field, message })).ok()
        };
        let when = when.and_then(|source| compile("when".into(), source));
        let computed = Computed::compile(values, sets, compile);
        if !flaws.is_empty() {
            return Err(flaws);
        }
        let all = when.iter().chain(computed.expressions().map(|(_, it, _)| it));
        let mut paths = Vec::from_iter(all.flat_map(Expression::paths).cloned());
        paths.sort();
        paths.dedup();
        paths.shrink_to_fit();
        Ok(Self {
            when,
            computed,
            paths,
            steps_to_compile: budget.spent(),
            known: Mutex::default(),
        })
    }

    pub fn when(&self) -> Option<&str> {
        self.when.as_ref().map(Expression::source)
    }

    /// Words that complete "its `when` is false:".
    pub fn why_false(&self, inputs: &Inputs) -> String {
        let Some(when) = &self.when else { return String::new() };
        in_words(&deciding_terms(when, inputs), when)
    }

    /// Each expression with its field, such as `when`, and with what its result is for.
    pub fn all(&self) -> impl Iterator<Item = (String, &Expression, Use)> {
        let when = self.when.iter().map(|when| ("when".into(), when, Use::Test));
        when.chain(self.computed.expressions())
    }

    /// Frees the inputs that are kept with the cached results.
    pub fn forget(&self) {
        self.known.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// Takes at most `steps`. `fixed` is the rest of the claim, and `mode` is for computed keys.
    pub fn decide(
        &self,
        inputs: &Inputs,
        fixed: &Arc<Claim>,
        mode: Mode,
        steps: usize,
    ) -> Evaluation {
        // Running out of a reduced budget gives no decision. Running out of a policy's whole budget
        // is the policy's own failure.
        let cut = |(decision, spent): Evaluation| match spent >= steps && steps < STEPS {
            true => (None, steps),
            false => (decision, spent),
        };
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().position(|(then, _)| then == inputs).map(|n| known.remove(n).1);
        let found = found.filter(|(decision, spent)| decision.is_some() || *spent >= steps);
        let result = found.unwrap_or_else(|| {
            let mut budget = Budget::of(steps);
            cut((Some(self.evaluate(inputs, fixed, mode, &mut budget)), budget.spent()))
        });
        known.truncate(REMEMBERED - 1);
        // A policy pays only for the memory of its present result, so no larger one stays cached.
        let bytes = |(decision, _): &Evaluation| match decision {
            Some(Ok(Some(claim))) => self.computed.bytes_in(claim),
            _ => 0,
        };
        let most = bytes(&result).max(SMALL_RESULT);
        known.retain(|(_, earlier)| bytes(earlier) <= most);
        known.insert(0, (inputs.clone(), result.clone()));
        cut(result)
    }

    fn evaluate(
        &self,
        inputs: &Inputs,
        fixed: &Arc<Claim>,
        mode: Mode,
        budget: &mut Budget,
    ) -> Decision {
        if let Some(when) = &self.when
            && !when
                .test(inputs, budget)
                .map_err(|error| Failure { field: "when".into(), error })?
        {
            return Ok(None);
        }
        let mut claim = fixed.clone();
        self.computed.add_to(&mut claim, mode, inputs, budget)?;
        Ok(Some(claim))
    }
}

/// Refuses what an agent refuses.
pub fn compile(source: &str, budget: &mut Budget) -> Result<Expression, String> {
    let expression = Expression::compile(source, Part::NAMES, budget).map_err(|e| e.to_string())?;
    expression.paths().iter().try_for_each(|path| check(&expression, path)).map(|()| expression)
}

/// The terms that decide a test. One that reads what may be secret does not show what it saw.
pub fn deciding_terms(test: &Expression, inputs: &Inputs) -> Vec<Term> {
    let is_secret = |Path { input, keys }: &Path| {
        let mut withheld = host_parts(keys).filter_map(inventory::withheld);
        *input == Input::Host && withheld.any(|field| keys.get(1).is_none_or(|key| key == field))
    };
    let mut terms = test.deciding_terms(Part::NAMES, inputs);
    terms.iter_mut().filter(|term| term.paths.iter().any(is_secret)).for_each(|it| it.saw.clear());
    terms
}

/// The first few of the `terms` that decide `test`.
pub fn in_words(terms: &[Term], test: &Expression) -> String {
    let mut words = Vec::from_iter(terms.iter().take(MOST_TERMS).map(Term::to_string));
    if terms.len() > MOST_TERMS {
        words.push(format!("so are {} more terms", terms.len() - MOST_TERMS));
    }
    if words.is_empty() { excerpt(test.source()) } else { words.join(", and ") }
}

/// Refuses a misspelt field, which under `has()` or `?` would silently be false on every node.
fn check(expression: &Expression, Path { input, keys }: &Path) -> Result<(), String> {
    let (place, key, fields): (_, _, Vec<&str>) = match (input, &keys[..]) {
        (Input::Metrics | Input::Series, [name, ..]) if metrics::is_name(name) => return Ok(()),
        // Only those that are named get fetched.
        (Input::Metrics, _) => {
            return Err(
                "name each metric in full, as in metrics.load1 or metrics['job:load1']".into()
            );
        }
        (Input::Series, _) => {
            return Err(
                "name each metric in full, as in series.node_load1 or series['job:load1']".into()
            );
        }
        (Input::Node, [key, ..]) => ("node".into(), key, vec!["metadata", "spec", "status"]),
        (Input::Host, [name, key, ..]) => match Part::named(name).map(Part::shape) {
            Some(shape @ Type::Object(_)) => (format!("host.{name}"), key, shape.fields()),
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    if fields.contains(&key.as_str()) {
        return Ok(());
    }
    let path = Path { input: *input, keys: keys[..1 + usize::from(*input == Input::Host)].into() };
    let message = expr::unknown(&format!("member of {place}"), key, &fields);
    Err(expression.error_at(&path, message).to_string())
}
