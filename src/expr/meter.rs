//! Bounds what one policy costs while a pass settles. Owners in a cycle show it new inputs in
//! every round, and each round would otherwise have a budget of its own.

use super::{budget::STEPS, input::Inputs};

/// It counts what an evaluation would cost, remembered or not, so every machine agrees.
#[derive(Default)]
pub struct Meter {
    last: Option<Inputs>,
    spent: usize,
}

impl Meter {
    pub fn has_refused(&self) -> bool {
        self.last.is_none() && self.spent > 0
    }

    /// `evaluate` gives a result and its steps. None once new inputs come after a whole budget.
    pub fn run<T>(&mut self, inputs: &Inputs, evaluate: impl FnOnce() -> (T, usize)) -> Option<T> {
        let is_new = self.last.as_ref() != Some(inputs);
        if is_new && self.spent >= STEPS {
            self.last = None;
            return None;
        }
        let (result, steps) = evaluate();
        if is_new {
            (self.last, self.spent) = (Some(inputs.clone()), self.spent + steps);
        }
        Some(result)
    }
}
