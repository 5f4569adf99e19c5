//! What would change on which nodes, with nodes that change alike taken together.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::{
    count,
    forecast::Forecast,
    reach::{Reach, Reaches},
};
use crate::{
    model::{Effect, HoldReason, Key, Kind, Owner, OwnerId, Problem, Reason, Timer, Verdict},
    plan::{Action, Change, Standstill},
    sources::policy,
};

#[derive(Serialize)]
pub struct Preview {
    /// Those with a removal first, then the larger.
    pub groups: Vec<Group>,
    /// For each limit and rollout that the change meets.
    pub bounds: Vec<Reach>,
    pub problems: Vec<Foreseen>,
    pub warnings: Vec<String>,
    pub hazards: BTreeSet<Hazard>,
    pub notes: Vec<String>,
    pub summary: Summary,
}

/// What a pipeline may want to stop for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Hazard {
    /// A key would go from a node, other than by the lift of a start-up taint
    Removals,
    /// A NoExecute taint would be set, or may be
    Evictions,
    /// A taint would be on every node, or may be
    TaintEverywhere,
    /// A problem would begin
    Problems,
    /// What the change does on some node cannot be known here
    Uncertainty,
}

impl Hazard {
    pub fn words(self) -> &'static str {
        match self {
            Self::Removals => "keys would be removed",
            Self::Evictions => "pods could be evicted",
            Self::TaintEverywhere => "a taint could be on every node",
            Self::Problems => "problems would begin",
            Self::Uncertainty => "not all that would change can be known here",
        }
    }
}

#[derive(Serialize)]
pub struct Group {
    pub nodes: Vec<String>,
    /// Removals first.
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Foreseen {
    pub reason: &'static str,
    pub message: String,
    pub nodes: Vec<String>,
}

/// The last three count a key once for each node.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub nodes: usize,
    pub changed_nodes: usize,
    /// Those on which more may change than can be known here.
    pub uncertain_nodes: usize,
    pub remove: usize,
    pub change: usize,
    pub add: usize,
}

#[derive(Default)]
pub struct Collector {
    summary: Summary,
    groups: BTreeMap<Vec<Change>, Vec<String>>,
    reaches: Reaches,
    /// The changes of the nodes that need a slot of some limit.
    joiners: BTreeMap<String, Vec<Change>>,
    /// The nodes from which each owner would take keys, because it no longer selects them.
    deselected: BTreeMap<OwnerId, Vec<String>>,
    problems: BTreeMap<(&'static str, String), Vec<String>>,
    /// Each with the nodes that it is true of.
    warnings: BTreeMap<String, Vec<String>>,
    /// On how many nodes each owner would not get all its keys, for lack of room or the like.
    past_a_limit: BTreeMap<OwnerId, usize>,
    /// How many nodes would have each taint.
    tainted: BTreeMap<Key, usize>,
    /// Sentences about nodes that are left out, in whole or in part, with how many each is true of.
    left_out: BTreeMap<String, usize>,
    dry_runs: BTreeSet<OwnerId>,
    /// On how many nodes each owner's wishes are unknown.
    unknown: BTreeMap<OwnerId, usize>,
    /// On some node, the change may bring in an owner that is unknown, or owners may be missing.
    has_unknown_effects: bool,
    /// Those that may concern some node.
    selecting: BTreeSet<OwnerId>,
    /// Every owner that was met.
    pub owners: BTreeSet<OwnerId>,
}

impl Collector {
    pub fn add(&mut self, mut at: Forecast) {
        self.summary.nodes += 1;
        self.add_owners(&at);
        if at.plan.standstill == Some(Standstill::NewerLedger) {
            self.leave_out("A ledger is of a newer release, so what changes is unknown".into());
        } else {
            self.add_new_problems(&at);
            self.add_obstacles(&at);
            self.add_warnings(&at);
            if self.reaches.add(&at) {
                self.joiners.insert(at.name, at.plan.changes);
            } else {
                self.add_changes(at.name, at.plan.changes);
            }
            at.node.apply(&at.plan.edits);
        }
        for key in at.node.keys.into_keys().filter(|key| matches!(key.kind(), Kind::Taint(_))) {
            *self.tainted.entry(key).or_default() += 1;
        }
    }

    fn add_owners(&mut self, Forecast { plan, ledger, lacks_owners, .. }: &Forecast) {
        self.owners.extend(plan.owners.all().map(|o| &o.id).chain(ledger.mentioned()).cloned());
        self.dry_runs.extend(plan.owners.all().filter(|o| o.dry_run).map(|o| o.id.clone()));
        let selecting = plan.owners.all().filter(|o| *o.verdict.ungated() != Verdict::Unselected);
        self.selecting.extend(selecting.map(|o| o.id.clone()));
        let mut is_uncertain = *lacks_owners || plan.standstill.is_some();
        self.has_unknown_effects |= is_uncertain;
        for Owner { id, .. } in plan.owners.all().filter(|owner| lacks_an_answer(owner)) {
            self.leave_out(format!(
                "What {id} wants is unknown here, so its keys count as they are"
            ));
            *self.unknown.entry(id.clone()).or_default() += 1;
            self.has_unknown_effects |= !plan.changes.is_empty() && !ledger.owners.contains_key(id);
            is_uncertain = true;
        }
        let claims = plan.owners.all().filter_map(|owner| owner.verdict.ungated().claim());
        for id in claims.flat_map(|claim| claim.undecided.iter().flatten()) {
            self.leave_out(format!(
                "Some of what {id} wants is unknown here, so those keys count as they are"
            ));
            *self.unknown.entry(id.clone()).or_default() += 1;
            is_uncertain = true;
        }
        self.summary.uncertain_nodes += usize::from(is_uncertain);
    }

    fn add_new_problems(&mut self, Forecast { name, plan, ledger, .. }: &Forecast) {
        let is_new = |problem: &&Problem| !ledger.problems.iter().any(|note| note.is(&problem.id));
        let is_unknown = |rival: &&OwnerId| {
            plan.owners.get(rival).is_some_and(|o| lacks_an_answer(o) && o.revision.is_none())
        };
        for Problem { id, mut message } in plan.problems.iter().filter(is_new).cloned() {
            let mut rivals = id.key.iter().flat_map(|key| ledger.owners_of(key));
            if let Some(rival) = rivals.find(is_unknown).filter(|_| id.reason == Reason::CONFLICT) {
                message += &format!(
                    " But {rival} is not known here: if it ranks lower or no longer wants the key, that changes instead."
                );
            }
            // No ledger records the other problems that have no owner, so they may not be new.
            if id.owner.is_some() || [Reason::NO_ROOM, Reason::OVERLOAD].contains(&id.reason) {
                self.problems.entry((id.reason.name, message)).or_default().push(name.clone());
            } else {
                self.leave_out(message.trim_end_matches('.').to_owned());
            }
        }
    }

    /// What may delay the changes, or keep the agent from making them.
    fn add_obstacles(&mut self, Forecast { plan, ledger, paused, .. }: &Forecast) {
        for (owner, wait) in plan.owners.waits() {
            let wait = match wait.timer {
                Timer::Turn => "for each node's turn in its spread".to_owned(),
                _ => wait.to_string(),
            };
            self.leave_out(format!("What {owner} changes waits {wait}"));
        }
        if *paused && !plan.changes.is_empty() {
            self.leave_out("A paused node changes only once its pause ends".into());
        }
        for Change { key, .. } in &plan.changes {
            let failed = ledger.problems.iter().find(|note| note.key.as_ref() == Some(key));
            if let Some(note) = failed.filter(|note| note.may_bar_a_write()) {
                self.leave_out(format!("Agents may go on to report {} for {key}", note.reason));
            }
        }
    }

    fn add_warnings(&mut self, Forecast { name, plan, .. }: &Forecast) {
        for warning in &plan.warnings {
            self.warnings.entry(warning.message.clone()).or_default().push(name.clone());
        }
        let releases =
            plan.changes.iter().filter(|it| matches!(it.action, Action::Release | Action::Restore));
        for id in BTreeSet::from_iter(releases.filter_map(|change| change.owner.as_ref())) {
            if plan.owners.find(id).is_some_and(|owner| owner.verdict == Verdict::Unselected) {
                self.deselected.entry(id.clone()).or_default().push(name.clone());
            }
        }
        for (id, _) in plan.owners.left_out() {
            *self.past_a_limit.entry(id.clone()).or_default() += 1;
        }
    }

    fn add_changes(&mut self, node: String, mut changes: Vec<Change>) {
        changes.sort_by_key(|change| (change.to.is_some(), change.from.is_none()));
        if !changes.is_empty() {
            self.groups.entry(changes).or_default().push(node);
        }
    }

    /// Adds the changes of the nodes that needed a slot, without those that a limit keeps off.
    fn apply_limits(&mut self) -> Vec<Reach> {
        let (bounds, kept_out) = std::mem::take(&mut self.reaches).finish();
        for (node, mut changes) in std::mem::take(&mut self.joiners) {
            let is_kept_off = |change: &mut Change| {
                change.owner.clone().is_some_and(|id| kept_out.contains(&(node.clone(), id)))
            };
            for Change { key, from, .. } in changes.extract_if(.., is_kept_off) {
                if let (Some(nodes), None) = (self.tainted.get_mut(&key), from) {
                    *nodes -= 1;
                }
            }
            self.add_changes(node, changes);
        }
        bounds
    }

    fn leave_out(&mut self, why: String) {
        *self.left_out.entry(why).or_default() += 1;
    }

    /// `changed` are those of the `proposed` owners that differ from the present ones.
    pub fn finish(
        mut self,
        proposed: &[Value],
        changed: &BTreeSet<OwnerId>,
        mut notes: Vec<String>,
    ) -> Preview {
        let bounds = self.apply_limits();
        let mut hazards = self.hazards(changed);
        let on_nodes = |(message, nodes): (String, Vec<String>)| {
            format!("On {}, {}: {message}", super::count(nodes.len(), "node"), super::some(&nodes))
        };
        let mut warnings = Vec::from_iter(self.warnings.into_iter().map(on_nodes));
        let mut summary = self.summary;
        for object in proposed {
            let Some((id, taints)) = policy::outline(object) else { continue };
            let deselected = self.deselected.get(&id).into_iter().flatten();
            let dropped = deselected.filter(|node| policy::percent_excludes(object, node)).count();
            warnings.extend((dropped > 0).then(|| {
                let nodes = count(dropped, "node");
                format!(
                    "The percent of {id} would take its keys from {nodes}. \
                     To try a change on some nodes and leave the rest as they are, use rollout.percent."
                )
            }));
            if self.owners.contains(&id) && !self.selecting.contains(&id) {
                notes.push(format!("{id} selects no node."));
            }
            warnings.extend(
                self.past_a_limit.get(&id).map(|&nodes| {
                    format!("{id} would not fit on {}.", super::count(nodes, "node"))
                }),
            );
            let Some(&nodes) = self.unknown.get(&id) else { continue };
            let limit = object["spec"]["limit"]["nodes"].as_u64();
            let limit = limit.filter(|_| object["spec"]["limit"]["per"].is_null());
            let nodes = limit.map_or(nodes, |most| nodes.min(most as usize));
            for taint in &taints {
                for (hazard, warning) in warn(taint, "may", nodes == summary.nodes, nodes) {
                    hazards.extend(changed.contains(&id).then_some(hazard));
                    warnings.push(warning);
                }
            }
        }
        let mut groups = Vec::from_iter(self.groups.into_iter().map(|(changes, mut nodes)| {
            nodes.sort();
            Group { nodes, changes }
        }));
        groups.sort_by_key(|group| (group.changes[0].to.is_some(), usize::MAX - group.nodes.len()));
        let mut set: BTreeMap<&Key, usize> = BTreeMap::new();
        for Group { nodes, changes } in &groups {
            summary.changed_nodes += nodes.len();
            for Change { key, from, to, .. } in changes {
                *match (from, to) {
                    (_, None) => &mut summary.remove,
                    (Some(_), _) => &mut summary.change,
                    (None, _) => &mut summary.add,
                } += nodes.len();
                if to.is_some() {
                    *set.entry(key).or_default() += nodes.len();
                }
            }
        }
        for (taint, nodes) in set {
            let is_everywhere = self.tainted.get(taint) == Some(&summary.nodes);
            for (hazard, warning) in warn(taint, "would", is_everywhere, nodes) {
                hazards.insert(hazard);
                warnings.push(warning);
            }
        }
        for (why, nodes) in self.left_out {
            notes.push(format!("{why} ({}).", count(nodes, "node")));
        }
        notes.extend(self.dry_runs.iter().map(|owner| {
            format!("{owner} has dryRun, so it changes nothing. --ignore-dry-run shows what it would do.")
        }));
        let problems = self.problems.into_iter();
        let problems =
            problems.map(|((reason, message), nodes)| Foreseen { reason, message, nodes });
        Preview { groups, bounds, problems: problems.collect(), warnings, hazards, notes, summary }
    }

    /// All but those of taints.
    fn hazards(&self, changed: &BTreeSet<OwnerId>) -> BTreeSet<Hazard> {
        let removes = |change: &Change| change.to.is_none() && change.action != Action::Lift;
        let is_changed = |id: &OwnerId| match id.is_merged() {
            true => changed.iter().any(|object| id.stands_for(object)),
            false => changed.contains(id),
        };
        let all = [
            (Hazard::Removals, self.groups.keys().flatten().any(removes)),
            (
                Hazard::Problems,
                !self.problems.is_empty() || self.past_a_limit.keys().any(is_changed),
            ),
            (Hazard::Uncertainty, self.has_unknown_effects || self.unknown.keys().any(is_changed)),
        ];
        all.into_iter().filter_map(|(hazard, is_there)| is_there.then_some(hazard)).collect()
    }
}

fn lacks_an_answer(owner: &Owner) -> bool {
    owner.verdict.ungated().hold_reason().is_some_and(HoldReason::lacks_an_answer)
}

/// For a key that `nodes` would get.
fn warn(key: &Key, would: &str, is_everywhere: bool, nodes: usize) -> Vec<(Hazard, String)> {
    let everywhere = is_everywhere.then(|| format!("The {key} {would} be on every node."));
    let evicts = (key.kind() == Kind::Taint(Effect::NoExecute)).then(|| {
        let nodes = count(nodes, "node");
        format!("The {key} {would} evict pods that lack a toleration from {nodes}.")
    });
    let everywhere = everywhere.map(|warning| (Hazard::TaintEverywhere, warning));
    everywhere.into_iter().chain(evicts.map(|warning| (Hazard::Evictions, warning))).collect()
}
