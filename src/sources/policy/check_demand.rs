//! The checks that the policies of one node ask for, and their results as CEL sees them.

use std::{cell::RefCell, collections::BTreeSet};

use super::{
    checks::Used,
    inputs::{Gap, INPUT_DISABLED},
};
use crate::{
    expr::Value,
    model::Reason,
    snapshot::{
        Answer, Input,
        checks::{Check, Reading},
    },
    sources::Context,
};

/// Equal checks count once.
pub const MOST_ON_NODE: usize = 64;
pub const CHECK_UNKNOWN: Reason = Reason::local("CheckUnknown");

pub struct CheckDemand<'a> {
    context: &'a Context<'a>,
    is_enabled: bool,
    admitted: RefCell<BTreeSet<&'a Check>>,
}

impl<'a> CheckDemand<'a> {
    pub fn new(context: &'a Context<'a>, is_enabled: bool) -> Self {
        Self { context, is_enabled, admitted: RefCell::default() }
    }

    /// A policy gets all its checks or none, and those that ask first are served first.
    pub fn ask_for(&self, used: &'a [Used]) {
        let mut admitted = self.admitted.borrow_mut();
        let new = BTreeSet::from_iter(
            used.iter().map(|it| &it.check).filter(|it| !admitted.contains(it)),
        );
        if self.is_enabled && admitted.len() + new.len() <= MOST_ON_NODE {
            admitted.extend(new);
            used.iter().for_each(|it| self.context.snapshot.note_interest(&it.check, &it.interest));
        }
    }

    pub fn inputs(&self) -> Vec<Input> {
        self.admitted.borrow().iter().map(|check| input(self.context, check)).collect()
    }

    pub fn answer(&self, used: &[Used]) -> Result<Value, Gap> {
        if !self.is_enabled {
            let why = "it reads checks. Set sources.policy.checks in the agent's configuration";
            return Err(Gap::Unusable(INPUT_DISABLED, why.into()));
        }
        if !used.iter().all(|it| self.admitted.borrow().contains(&it.check)) {
            let why = format!(
                "this node's policies have more than {MOST_ON_NODE} different checks. Use fewer"
            );
            return Err(Gap::Unusable(Reason::local("TooManyChecks"), why));
        }
        // All must have run first, or after a restart the problem would depend on which came first.
        let reading = |Used { name, check, .. }: &Used| {
            reading(self.context, check).ok_or_else(|| Gap::Unanswered(format!("the check {name}")))
        };
        let readings: Vec<_> = used.iter().map(reading).collect::<Result<_, _>>()?;
        let members = used.iter().zip(readings).map(|(Used { name, .. }, reading)| {
            let unknown =
                |why| Gap::Unusable(CHECK_UNKNOWN, format!("its check {name} is unknown: {why}"));
            Ok((name.as_str(), reading.input().map_err(unknown)?))
        });
        Ok(Value::map(members.collect::<Result<Vec<_>, _>>()?))
    }
}

pub fn reading<'a>(context: &Context<'a>, check: &Check) -> Option<&'a Reading> {
    match context.snapshot.answer(&input(context, check))? {
        Answer::Check(reading) => Some(reading),
        _ => None,
    }
}

fn input(context: &Context<'_>, check: &Check) -> Input {
    Input::Check(context.host_root.into(), check.clone())
}
