//! One policy on one node: selector, percent, inputs and `when`, in that order. The planner adds
//! the timers.

use std::sync::Arc;

use super::{
    condition::{self, Condition, Failure},
    inputs::{Demand, Gap},
    parse::{Policy, Terms},
};
use crate::{
    model::{Claim, HoldReason, Key, OwnerId, Problem, Reason, Taints, Verdict, excerpt},
    plan::{Ledger, NodeView},
    snapshot::{Meta, facts::HOST_UNREADABLE},
};

pub struct Judge<'a, 'b> {
    pub view: &'a NodeView<'b>,
    pub demand: &'a Demand<'a>,
    pub id: &'a OwnerId,
    pub policy: &'a Policy,
    /// The least `percent` that includes the node.
    pub place: u8,
}

pub fn unreadable(id: &OwnerId, why: &str, selects: bool, startup_taints: Taints) -> Verdict {
    let message = format!(
        "{id} cannot be read, so its keys stay as they are ({why}). \
         Correct the policy, or upgrade nodeward if the policy is meant for a later release."
    );
    let problem = Problem::new(Some(id), Reason::INVALID_OWNER, None, message);
    Verdict::broken(problem, selects, startup_taints)
}

impl Judge<'_, '_> {
    pub fn verdict(&self) -> Verdict {
        let Self { view, id, policy, .. } = *self;
        let taints = || policy.startup_taints.clone();
        let selects =
            |selector: &super::Selector| self.place <= policy.percent && selector.selects(view, id);
        let terms = match (policy.selector.as_ref().map(selects), &policy.terms) {
            (Ok(true), Ok(terms)) => terms,
            (Ok(false), Ok(_)) => return Verdict::Unselected,
            (Ok(true), Err(why)) => return unreadable(id, why, true, taints()),
            (Ok(false), Err(why)) => return unreadable(id, why, false, Taints::NONE),
            (Err(why), _) => return unreadable(id, why, false, taints()),
        };
        match self.evaluate(terms) {
            Ok(Some(claim)) => Verdict::Claims(claim),
            Ok(None) => Verdict::Claims(
                condition::idle(&terms.claim, &terms.continuous, view.node()).into(),
            ),
            Err(Gap::Unanswered(_)) => Verdict::held(HoldReason::Input, taints()),
            Err(Gap::Unusable(reason, why)) => {
                let message = format!("{id} keeps its keys as they are, because {why}.");
                let problem = Problem::new(Some(id), reason, None, message);
                Verdict::broken(problem, true, taints())
            }
        }
    }

    fn evaluate(&self, terms: &Terms) -> Result<Option<Arc<Claim>>, Gap> {
        let Some(condition) = &terms.condition else { return Ok(Some(terms.claim.clone())) };
        // A lift leaves no trace, so a policy that saw its start-up taints would see its own doing.
        let hidden = &terms.claim.startup_taints;
        let inputs = self.demand.answer(&condition.paths, self.view, self.id, hidden)?;
        let decide = || condition.decide(&inputs, &terms.claim, terms.mode);
        let fails = |cause: &str| {
            let why = format!("an expression fails on this node ({cause}). Correct it");
            Gap::Unusable(Reason::local("ExpressionFailed"), why)
        };
        match self.view.meter(self.id).run(&inputs, decide) {
            Some(Ok(claim)) => Ok(claim),
            Some(Err(Failure { field, error })) if error.needs_unknown() => {
                let why = format!(
                    "an expression needs a fact that cannot be read ({field}: {error}). \
                     Run `nodeward facts` on the node to see which file is at fault"
                );
                Err(Gap::Unusable(HOST_UNREADABLE, why))
            }
            Some(Err(Failure { field, error })) => Err(fails(&format!("{field}: {error}"))),
            None => Err(fails("it costs too much to evaluate for each of other owners' changes")),
        }
    }

    /// The first thing that keeps the policy from claiming a key called `name`, if it names one.
    pub fn why_unclaimed(&self, name: &str, meta: &Meta) -> Option<String> {
        let Self { view, id, policy, place, .. } = *self;
        let terms = policy.terms.as_ref().ok()?;
        let computed = terms.condition.iter().flat_map(Condition::labels);
        let mut named = terms.claim.keys.keys().chain(&terms.claim.startup_taints).chain(computed);
        let key: &Key = named.find(|key| key.name() == name)?;
        if meta.is_terminating() {
            return Some(format!("{id} is being deleted."));
        }
        if let Some(why) = policy.selector.as_ref().ok()?.why_unselected(view, id) {
            return Some(why);
        }
        if place > policy.percent {
            let percent = policy.percent;
            return Some(format!("{id} has percent: {percent}, and this node is in from {place}."));
        }
        let when = terms.condition.as_ref()?.when().map(excerpt).unwrap_or_default();
        match self.evaluate(terms) {
            Ok(Some(claim)) if claim.names(key) => None,
            Ok(Some(_)) => {
                Some(format!("{id} computes it, and its expression gives no value here."))
            }
            Ok(None) => Some(format!("{id} has a `when` that is false here: {when}")),
            Err(Gap::Unusable(_, why)) => Some(format!("{id} is held, because {why}.")),
            Err(Gap::Unanswered(input)) => match Ledger::of(view.node()).owners.get(id) {
                Some(entry) if entry.generation != Some(meta.generation) => Some(format!(
                    "{id} depends on {input}, and the node's agent has not acted on its last edit."
                )),
                Some(entry) if entry.idle => Some(format!(
                    "{id} has a `when` that the node's agent last recorded as false: {when}"
                )),
                Some(entry) if entry.records().any(|(recorded, _)| recorded == key) => None,
                _ => Some(format!("{id} depends on {input}, which only the node's agent knows.")),
            },
        }
    }
}
