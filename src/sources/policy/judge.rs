//! One policy on one node: selector, percent, inputs and `when`, in that order. The planner adds
//! the timers.

use std::sync::Arc;

use super::{
    expressions::{Failure, REMEMBERED},
    inputs::{Demand, Gap},
    keys::Action,
    node_input::Reader,
    parse::{Body, Policy},
    terms::Terms,
    workload::Share,
};
use crate::{
    expr::Inputs,
    model::{Claim, HoldReason, Limit, Mode, Owner, OwnerId, Problem, Reason, Taints, Verdict},
    plan::NodeView,
};

pub struct Judge<'a, 'b, 'v> {
    pub view: &'a NodeView<'v>,
    pub demand: &'a Demand<'b, 'v>,
    pub id: &'a OwnerId,
    pub policy: &'b Policy,
}

pub fn cannot_be_read(id: &OwnerId, why: &str) -> String {
    format!(
        "{id} cannot be read, so its keys stay as they are ({why}). \
         Correct the policy, or upgrade nodeward if the policy is meant for a later release."
    )
}

pub fn unreadable(id: &OwnerId, why: &str, selects: bool, startup_taints: Taints) -> Verdict {
    let problem = Problem::new(Some(id), Reason::INVALID_OWNER, None, cannot_be_read(id, why));
    Verdict::broken(problem, selects, startup_taints)
}

/// The verdict of a policy that does not select the node. `place` is the least `percent` that
/// includes it.
pub fn unselected(
    policy: &Policy,
    id: &OwnerId,
    place: u8,
    view: &NodeView<'_>,
) -> Option<Verdict> {
    let selector = policy.selector.as_ref().ok()?;
    let selects = place <= policy.percent && selector.selects(view, id);
    (!selects).then(|| match &policy.body {
        Ok(_) => Verdict::Unselected,
        Err(why) => unreadable(id, why, false, Taints::NONE),
    })
}

impl<'b> Judge<'_, 'b, '_> {
    /// Gives `owner` the verdict of a policy that selects the node, or that may. Returns whether
    /// there is memory for its terms.
    pub fn decide(&self, owner: &mut Owner, mut share: Share<'_>) -> bool {
        let Self { id, policy, .. } = *self;
        let left_out = || Verdict::held(HoldReason::LeftOut(Limit::Work), Taints::NONE);
        let has_memory = share.take_bytes(policy.bytes);
        owner.verdict = match (&policy.selector, &policy.body) {
            _ if !has_memory => left_out(),
            (Err(why), _) => unreadable(id, why, false, self.startup_taints()),
            (Ok(_), Err(why)) => unreadable(id, why, true, self.startup_taints()),
            (Ok(_), Ok(body)) => {
                let terms = body.unpack(policy);
                owner.recurring.clone_from(&terms.recurring);
                match self.claim(body, &terms, &mut share) {
                    Ok(claim) => Verdict::Claims(claim),
                    Err(Gap::Overload) => left_out(),
                    Err(Gap::Unanswered(_)) => {
                        Verdict::held(HoldReason::Input, self.startup_taints())
                    }
                    Err(Gap::Unusable(reason, why)) => {
                        let message = format!("{id} keeps its keys as they are, because {why}.");
                        let problem = Problem::new(Some(id), reason, None, message);
                        Verdict::broken(problem, true, self.startup_taints())
                    }
                }
            }
        };
        has_memory
    }

    /// Those that the Node has.
    fn startup_taints(&self) -> Taints {
        if self.policy.may_name_any_taint {
            return Taints::Any;
        }
        let named = self.policy.keys.with_action(Action::Lift).map(|row| row.key());
        Taints::Only(named.filter(|taint| self.view.node().get(taint).is_some()).collect())
    }

    pub fn claim(
        &self,
        body: &'b Body,
        terms: &Terms,
        share: &mut Share<'_>,
    ) -> Result<Arc<Claim>, Gap> {
        let Some(expressions) = &terms.expressions else { return Ok(terms.claim.clone()) };
        let (reads, demand) = (&body.reads, self.demand);
        demand.ask_for(reads);
        if self.view.is_overruled(self.id) {
            return Err(Gap::Overload);
        }
        // A lift leaves no trace, so a policy that saw its start-up taints would see its own doing.
        let (hidden, most_bytes) = (&terms.claim.startup_taints, share.bytes());
        let mut reader = Reader { owner: self.id, hidden, bytes: 0, most_bytes };
        let inputs = demand.answer(&expressions.paths, reads, &mut reader)?;
        self.view.count_work(expressions.paths.len() * 4);
        if !share.take_bytes(reader.bytes) {
            expressions.forget();
            return Err(Gap::Overload);
        }
        let mut decide = |inputs: &Inputs| {
            let (decision, steps) =
                expressions.decide(inputs, &terms.claim, terms.mode, share.steps());
            share.take_steps(steps);
            (decision, steps)
        };
        let active = match self.view.meter(self.id).run(&inputs, || decide(&inputs)) {
            Some(Some(decision)) => decision.map_err(failed)?,
            Some(None) => return Err(Gap::Overload),
            None => {
                return Err(fails(
                    "it costs too much to evaluate for each of other owners' changes",
                ));
            }
        };

        let reads_the_kubelets = reads.status || reads.csi_drivers || reads.pods;
        let provisional = reads_the_kubelets && demand.status_is_outdated()
            || demand
                .without_old_reports(reads, &inputs)
                .is_some_and(|it| !matches!(decide(&it).0, Some(Ok(it)) if it == active));
        let mut claim = active.unwrap_or_else(|| self.idle(terms));
        if !share.take_bytes(REMEMBERED * expressions.computed.bytes_in(&claim)) {
            expressions.forget();
            return Err(Gap::Overload);
        }
        if provisional {
            Arc::make_mut(&mut claim).provisional = true;
        }
        Ok(claim)
    }

    /// A policy that adopts takes over from another controller, also where its `when` is false.
    fn idle(&self, terms: &Terms) -> Arc<Claim> {
        if terms.mode != Mode::Adopt || !self.view.ledger().is_arriving(self.id) {
            return terms.idle.clone();
        }
        let sweeps = terms.found_on(self.view.node()).cloned().collect();
        Arc::new(Claim { sweeps, ..Claim::clone(&terms.idle) })
    }
}

fn failed(Failure { field, error }: Failure) -> Gap {
    if !error.needs_unknown() {
        return fails(&format!("{field}: {error}"));
    }
    let why = format!(
        "an expression needs a fact that cannot be read ({field}: {error}). \
         Run `nodeward facts` on the node to see which file is at fault"
    );
    Gap::Unusable(Reason::HOST_UNREADABLE, why)
}

fn fails(cause: &str) -> Gap {
    let why = format!("an expression fails on this node ({cause}). Correct it");
    Gap::Unusable(Reason::local("ExpressionFailed"), why)
}
