//! Logs what begins and what ends, so that an idle agent says nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{Key, OwnerId, Problem, ProblemId, Queue, Reason, Wait, bookkeeping::PAUSED},
    plan::{Change, Plan, Standstill},
    telemetry::{log, stats::STATS},
};

#[derive(Default)]
pub struct Reporter {
    problems: BTreeSet<ProblemId>,
    foreseen_problems: BTreeSet<ProblemId>,
    foreseen_changes: BTreeSet<Change>,
    waits: BTreeMap<OwnerId, Wait>,
    queues: BTreeMap<OwnerId, Queue>,
    /// The start-up taints that wait.
    taints: BTreeSet<Key>,
    /// The owners that such a taint waits for, and whose false condition has been explained.
    explained: BTreeSet<OwnerId>,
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

    /// `fault` is None while the Node parses, or does not exist.
    pub fn unparsable_node(&mut self, fault: Option<&str>) {
        let cure = "Its keys stay as they are. Correct that field, or upgrade nodeward.";
        let message = fault.map(|fault| format!("{fault}. {cure}")).unwrap_or_default();
        let problem = Problem::new(None, Reason::local("NodeUnparsable"), None, message);
        match fault {
            Some(_) if self.problems.insert(problem.id.clone()) => log::problem(&problem),
            None if self.problems.remove(&problem.id) => log::solved(&problem.id),
            _ => {}
        }
    }

    /// Reports a plan that is on the Node. `complete` says that every input has its answer.
    pub fn applied(&mut self, plan: &Plan, complete: bool) {
        plan.changes.iter().for_each(log::change);
        self.pause(plan);
        plan.warnings.iter().for_each(log::problem);
        let is_misnamed = plan.problems.iter().any(|it| it.id.reason == Reason::EFFECT_MISMATCH);
        STATS.set_waiting(plan.ledger().is_waiting() || !plan.waiting.is_empty() || is_misnamed);
        if plan.standstill.is_none() {
            for (taint, cause) in plan.waiting.iter().filter(|it| !self.taints.contains(it.0)) {
                log::status(&format!("The start-up {taint} waits for {cause}."));
            }
            self.taints = plan.waiting.keys().cloned().collect();
            self.follow_queues(plan);
        }
        let waits: BTreeMap<_, _> =
            plan.owners.waits().map(|(id, wait)| (id.clone(), wait)).collect();
        let begun = waits.iter().filter(|(owner, wait)| self.waits.get(owner) != Some(wait));
        begun.for_each(|(owner, wait)| log::wait(owner, wait));
        self.waits = waits;
        for problem in &plan.problems {
            if self.problems.insert(problem.id.clone()) {
                log::problem(problem);
            }
        }
        let standing = ids(&plan.problems);
        let over = |id: &ProblemId| !standing.contains(id) && would_show(plan, complete, &id.owner);
        self.problems.extract_if(.., over).for_each(|id| log::solved(&id));
    }

    fn follow_queues(&mut self, plan: &Plan) {
        let queues = BTreeMap::from_iter(plan.owners.queues().map(|(id, it)| (id.clone(), it)));
        let begun = queues.iter().filter(|(owner, queue)| self.queues.get(owner) != Some(queue));
        begun.for_each(|(owner, queue)| log::wait(owner, queue));
        self.queues = queues;
        STATS.set_slots(plan);
    }

    /// The owners whose false condition has just begun to keep a start-up taint on. One that turns
    /// true and false again while the taint stays is not news.
    pub fn newly_idle_gates(&mut self, plan: &Plan) -> Vec<OwnerId> {
        if plan.standstill.is_some() {
            return Vec::new();
        }
        if plan.waiting.is_empty() {
            self.explained.clear();
            return Vec::new();
        }
        let waits = |taint| plan.waiting.contains_key(taint);
        let gates = plan.owners.all().filter(|owner| {
            owner.claim().is_some_and(|it| it.idle && it.startup_taints.iter().any(waits))
        });
        self.explained.retain(|id| plan.owners.get(id).is_some());
        gates.map(|owner| owner.id.clone()).filter(|id| self.explained.insert(id.clone())).collect()
    }

    /// Reports what observing sources and dry-run owners would do to a Node that is otherwise current.
    pub fn rehearsed(&mut self, plan: &Plan, complete: bool) {
        self.pause(plan);
        for change in &plan.changes {
            if self.foreseen_changes.insert(change.clone()) {
                log::foreseen_change(change);
            }
        }
        for problem in plan.problems.iter().filter(|problem| !self.problems.contains(&problem.id)) {
            if self.foreseen_problems.insert(problem.id.clone()) {
                log::foreseen_problem(problem);
            }
        }
        let (changes, problems) = (BTreeSet::from_iter(&plan.changes), ids(&plan.problems));
        self.foreseen_changes
            .retain(|c| changes.contains(c) || !would_show(plan, complete, &c.owner));
        self.foreseen_problems
            .retain(|id| problems.contains(id) || !would_show(plan, complete, &id.owner));
    }

    pub fn longest_wait(&self) -> Option<(&OwnerId, &Wait)> {
        self.waits.iter().max_by_key(|(_, wait)| wait.until)
    }

    pub fn problems(&self) -> impl Iterator<Item = Reason> {
        self.problems.iter().map(|id| id.reason)
    }

    /// What stands out, to complete "Watching the Node,".
    pub fn summary(&self) -> Option<String> {
        match (self.paused, self.problems.len()) {
            (true, _) => Some("which is paused".into()),
            (false, 0) => {
                let taint = self.taints.first().map(|it| format!("whose start-up {it} waits"));
                let queue = self.queues.first_key_value();
                taint.or(queue.map(|(owner, queue)| format!("where {owner} waits {queue}")))
            }
            (false, 1) => Some("with 1 problem".into()),
            (false, count) => Some(format!("with {count} problems")),
        }
    }

    fn pause(&mut self, plan: &Plan) {
        let paused = plan.standstill == Some(Standstill::Paused);
        STATS.paused.set(paused.into());
        match (std::mem::replace(&mut self.paused, paused), paused) {
            (false, true) => log::status(&format!(
                "Paused: nothing is written while the Node has the annotation {PAUSED}."
            )),
            (true, false) => log::status("No longer paused."),
            _ => {}
        }
    }
}

/// Whether the plan would have a problem or a change of `owner`, or of the node, that still stood.
/// If not, its absence from the plan does not mean that it is over.
fn would_show(plan: &Plan, complete: bool, owner: &Option<OwnerId>) -> bool {
    plan.standstill.is_none()
        && (complete || owner.as_ref().is_some_and(|owner| plan.owners.follows(owner)))
}

fn ids(problems: &[Problem]) -> BTreeSet<ProblemId> {
    problems.iter().map(|problem| problem.id.clone()).collect()
}
