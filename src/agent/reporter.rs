//! Logs what begins and what ends, so that an idle agent says nothing.

use std::collections::BTreeSet;

use crate::{
    plan::{Change, Plan, Problem, ProblemId, Standstill, bookkeeping::PAUSED},
    telemetry::log,
};

#[derive(Default)]
pub struct Reporter {
    problems: BTreeSet<ProblemId>,
    foreseen_problems: BTreeSet<ProblemId>,
    foreseen_changes: BTreeSet<Change>,
    paused: bool,
    node_is_missing: bool,
}

impl Reporter {
    pub fn node(&mut self, name: &str, exists: bool) {
        match (std::mem::replace(&mut self.node_is_missing, !exists), exists) {
            (false, false) => {
                log::status(&format!("Node/{name} does not exist. Waiting for it to register."))
            }
            (true, true) => log::status(&format!("Node/{name} has registered.")),
            _ => {}
        }
    }

    /// Reports a plan that is on the Node. Unless it is `complete`, a problem that it lacks
    /// may only be out of sight.
    pub fn applied(&mut self, plan: &Plan, complete: bool) {
        plan.changes.iter().for_each(log::change);
        self.pause(plan);
        for problem in &plan.problems {
            if self.problems.insert(problem.id.clone()) {
                log::problem(problem);
            }
        }
        if complete && plan.standstill.is_none() {
            let standing = ids(&plan.problems);
            self.problems
                .extract_if(.., |id| !standing.contains(id))
                .for_each(|id| log::solved(&id));
        }
    }

    /// Reports what observing sources and dry-run owners would do to a Node that is otherwise current.
    pub fn rehearsed(&mut self, plan: Option<&Plan>, complete: bool) {
        let (changes, problems) =
            plan.map_or((&[][..], &[][..]), |plan| (&plan.changes, &plan.problems));
        plan.inspect(|plan| self.pause(plan));
        for change in changes {
            if self.foreseen_changes.insert(change.clone()) {
                log::foreseen_change(change);
            }
        }
        for problem in problems.iter().filter(|problem| !self.problems.contains(&problem.id)) {
            if self.foreseen_problems.insert(problem.id.clone()) {
                log::foreseen_problem(problem);
            }
        }
        if complete {
            self.foreseen_changes = changes.iter().cloned().collect();
            self.foreseen_problems = ids(problems);
        }
    }

    fn pause(&mut self, plan: &Plan) {
        let paused = plan.standstill == Some(Standstill::Paused);
        match (std::mem::replace(&mut self.paused, paused), paused) {
            (false, true) => log::status(&format!(
                "Paused: nothing is written while the Node has the annotation {PAUSED}."
            )),
            (true, false) => log::status("No longer paused."),
            _ => {}
        }
    }
}

fn ids(problems: &[Problem]) -> BTreeSet<ProblemId> {
    problems.iter().map(|problem| problem.id.clone()).collect()
}
