//! Bounds what one policy costs in one pass. The planner evaluates it again whenever other owners'
//! keys change its inputs, and in a cycle each of those rounds would have a budget of its own.

use super::{budget::STEPS, input::Inputs};

/// A cached result counts with the steps that it once took, so `plan` and the agent agree.
#[derive(Default)]
pub struct Meter {
    last: Option<Inputs>,
    spent: usize,
}

impl Meter {
    /// Whether the last [`Self::run`] gave None.
    pub fn has_refused(&self) -> bool {
        self.last.is_none() && self.spent > 0
    }

    pub fn spent(&self) -> usize {
        self.spent
    }

    /// `evaluate` gives a result and its steps. None for new inputs once a budget is spent.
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
