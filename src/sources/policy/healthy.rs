//! A rollout's `healthy`. Only a holder of a slot evaluates it, and only a holder keeps it compiled.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{
    checks::Checks,
    expressions::{compile, deciding_terms, in_words},
    inputs::{Demand, Gap},
    node_input::Reader,
    reads::Reads,
    workload::Share,
};
use crate::{
    expr::{BYTES_A_STEP, Budget, Expression, Inputs, STEPS},
    model::{Health, OwnerId},
};

pub const FIELD: &str = "rollout.healthy";
/// The most bytes of a term that go in the ledger.
const LONGEST_TERM: usize = 200;
/// How many results are cached. The first round of a pass may show other inputs than the last.
const REMEMBERED: usize = 2;

pub struct Healthy {
    source: Box<str>,
    pub reads: Reads,
    bytes: usize,
    compiled: Mutex<Option<Compiled>>,
}

struct Compiled {
    expression: Expression,
    /// The cached results, each with its inputs and the steps that it took.
    known: Vec<(Inputs, Health, usize)>,
}

impl Healthy {
    pub fn new(source: &str, checks: &Checks) -> Result<Self, String> {
        let mut budget = Budget::default();
        let expression = compile(source, &mut budget).map_err(|why| format!("{FIELD}: {why}"))?;
        let (mut reads, bytes) = (Reads::of(expression.paths()), budget.spent() * BYTES_A_STEP);
        reads.checks = checks.used_by([(FIELD.to_owned(), &expression)])?;
        Ok(Self { source: source.into(), reads, bytes, compiled: Mutex::default() })
    }

    pub fn forget(&self) {
        self.compiled().take();
    }

    /// What cannot be evaluated is never healthy, so a mistake stops the rollout.
    pub fn check<'b>(
        &'b self,
        id: &OwnerId,
        demand: &Demand<'b, '_>,
        mut share: Share<'_>,
    ) -> Health {
        let overload = || Health::Unknown("the policies of this node cost too much".into());
        if !share.take_bytes(self.bytes) {
            self.forget();
            return overload();
        }
        demand.ask_for(&self.reads);
        let mut compiled = self.compiled();
        let Compiled { expression, known } = compiled.get_or_insert_with(|| {
            let expression = compile(&self.source, &mut Budget::default());
            Compiled {
                expression: expression.expect("it compiled when it was read"),
                known: Vec::new(),
            }
        });
        let (hidden, most_bytes) = (&BTreeSet::new(), share.bytes());
        let mut reader = Reader { owner: id, hidden, bytes: 0, most_bytes };
        let inputs = match demand.answer(expression.paths(), &self.reads, &mut reader) {
            Ok(inputs) if share.take_bytes(reader.bytes) => inputs,
            Ok(_) | Err(Gap::Overload) => return overload(),
            Err(Gap::Unanswered(input)) => {
                return Health::Unknown(format!("`healthy` needs {input}"));
            }
            Err(Gap::Unusable(_, why)) => {
                return Health::Unknown(format!("`healthy` cannot be used, because {why}"));
            }
        };
        let found = known.iter().position(|(then, ..)| *then == inputs).map(|n| known.remove(n));
        let (inputs, health, steps) = match found {
            Some(cached) => cached,
            None => {
                let allowed = share.steps();
                let mut budget = Budget::of(allowed);
                let health = evaluate(expression, &inputs, &mut budget);
                // Other policies have taken its steps, so the result says nothing of these inputs.
                if budget.spent() >= allowed && allowed < STEPS {
                    share.take_steps(allowed);
                    return overload();
                }
                (inputs, health, budget.spent())
            }
        };
        share.take_steps(steps);
        known.truncate(REMEMBERED - 1);
        known.insert(0, (inputs, health.clone(), steps));
        if health == Health::Good && self.reads.status && demand.status_is_outdated() {
            return Health::Unknown("the kubelet has not reported since the reboot".into());
        }
        health
    }

    fn compiled(&self) -> MutexGuard<'_, Option<Compiled>> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn evaluate(expression: &Expression, inputs: &Inputs, budget: &mut Budget) -> Health {
    match expression.test(inputs, budget) {
        Ok(true) => Health::Good,
        Ok(false) => {
            let terms = deciding_terms(expression, inputs);
            let (text, result) =
                terms.first().map_or((expression.source(), false), |it| (&it.text, it.result));
            let term = format!("`{}` is {result}", &text[..text.floor_char_boundary(LONGEST_TERM)]);
            Health::Bad { term, words: in_words(&terms, expression) }
        }
        Err(error) if error.needs_unknown() => {
            Health::Unknown(format!("`healthy` needs a fact that cannot be read ({error})"))
        }
        Err(error) => Health::Bad {
            term: "`healthy` fails".into(),
            words: format!("`healthy` fails ({error})"),
        },
    }
}
