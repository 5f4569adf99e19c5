//! Adds up the nodes' forecasts to a [`Preview`].

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
};

use serde_json::Value;

use super::{Foreseen, Group, Hazard, Preview, Summary, hazard};
use crate::{
    fleet::{
        count, first_few,
        forecast::Forecast,
        reach::{Reach, Reaches},
    },
    model::{HoldReason, Key, Kind, Owner, OwnerId, Problem, Reason, Timer, Verdict},
    plan::{Action, Change, Standstill},
    sources::policy,
};

#[derive(Default)]
pub struct Collector {
    summary: Summary,
    groups: BTreeMap<Vec<Change>, Vec<String>>,
    reaches: Reaches,
    /// The changes of the nodes that need a slot of some limit.
    slot_seekers: BTreeMap<String, Vec<Change>>,
    /// The nodes from which each owner would take keys, because it no longer selects them.
    deselected: BTreeMap<OwnerId, Vec<String>>,
    problems: BTreeMap<(&'static str, String), Vec<String>>,
    /// Each with the nodes that it is true of.
    warnings: BTreeMap<String, Vec<String>>,
    /// On how many nodes each owner would not get all its keys, for lack of room or the like.
    unfitting: BTreeMap<OwnerId, usize>,
    /// How many nodes would have each taint.
    tainted: BTreeMap<Key, usize>,
    /// Why the groups do not tell all about a node, with how many nodes each reason is true of.
    caveats: BTreeMap<String, usize>,
    dry_runs: BTreeSet<OwnerId>,
    /// On how many nodes each owner's wishes are unknown.
    unknown: BTreeMap<OwnerId, usize>,
    /// On some node, the change may bring in an owner that is unknown, or owners may be missing.
    has_unknown_effects: bool,
    /// The owners that may concern some node.
    selecting: BTreeSet<OwnerId>,
    /// Every owner that was met.
    pub owners: BTreeSet<OwnerId>,
}

impl Collector {
    pub fn add(&mut self, mut at: Forecast) {
        self.summary.nodes += 1;
        self.add_owners(&at);
        if at.plan.standstill == Some(Standstill::NewerLedger) {
            self.add_caveat("A ledger is of a newer release, so what changes is unknown".into());
        } else {
            self.add_new_problems(&at);
            self.add_obstacles(&at);
            self.add_warnings(&at);
            if self.reaches.add(&at) {
                self.slot_seekers.insert(at.name, at.plan.changes);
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
            self.add_caveat(format!(
                "What {id} wants is unknown here, so its keys count as they are"
            ));
            *self.unknown.entry(id.clone()).or_default() += 1;
            self.has_unknown_effects |= !plan.changes.is_empty() && !ledger.owners.contains_key(id);
            is_uncertain = true;
        }
        let claims = plan.owners.all().filter_map(|owner| owner.verdict.ungated().claim());
        for id in claims.flat_map(|claim| claim.undecided.iter().flatten()) {
            self.add_caveat(format!(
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
                self.add_caveat(message.trim_end_matches('.').to_owned());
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
            self.add_caveat(format!("What {owner} changes waits {wait}"));
        }
        if *paused && !plan.changes.is_empty() {
            self.add_caveat("A paused node changes only once its pause ends".into());
        }
        for Change { key, .. } in &plan.changes {
            let failed = ledger.problems.iter().find(|note| note.key.as_ref() == Some(key));
            if let Some(note) = failed.filter(|note| note.may_bar_a_write()) {
                self.add_caveat(format!("Agents may go on to report {} for {key}", note.reason));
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
            *self.unfitting.entry(id.clone()).or_default() += 1;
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
        let (bounds, kept_out) = take(&mut self.reaches).finish();
        for (node, mut changes) in take(&mut self.slot_seekers) {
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

    fn add_caveat(&mut self, why: String) {
        *self.caveats.entry(why).or_default() += 1;
    }

    /// `changed` are those of the `proposed` owners that differ from the present ones.
    pub fn finish(
        mut self,
        proposed: &[Value],
        changed: &BTreeSet<OwnerId>,
        notes: Vec<String>,
    ) -> Preview {
        let bounds = self.apply_limits();
        let hazards = self.hazards(changed);
        let on_nodes = |(message, nodes): (String, Vec<String>)| {
            format!("On {}, {}: {message}", count(nodes.len(), "node"), first_few(&nodes))
        };
        let foreseen = |((reason, message), nodes)| Foreseen { reason, message, nodes };
        let mut preview = Preview {
            groups: self.take_groups(),
            problems: take(&mut self.problems).into_iter().map(foreseen).collect(),
            warnings: take(&mut self.warnings).into_iter().map(on_nodes).collect(),
            summary: take(&mut self.summary),
            bounds,
            hazards,
            notes,
        };
        for object in proposed {
            self.review_policy(object, changed, &mut preview);
        }
        self.count_changes(&mut preview);
        for (why, nodes) in self.caveats {
            preview.notes.push(format!("{why} ({}).", count(nodes, "node")));
        }
        preview.notes.extend(self.dry_runs.iter().map(|owner| {
            format!("{owner} has dryRun, so it changes nothing. --ignore-dry-run shows what it would do.")
        }));
        preview
    }

    fn take_groups(&mut self) -> Vec<Group> {
        let mut groups =
            Vec::from_iter(take(&mut self.groups).into_iter().map(|(changes, mut nodes)| {
                nodes.sort();
                Group { nodes, changes }
            }));
        groups.sort_by_key(|group| (group.changes[0].to.is_some(), usize::MAX - group.nodes.len()));
        groups
    }

    /// Adds what there is to say of one proposed policy as a whole.
    fn review_policy(&self, object: &Value, changed: &BTreeSet<OwnerId>, preview: &mut Preview) {
        let Preview { warnings, hazards, notes, summary, .. } = preview;
        let Some((id, taints)) = policy::outline(object) else { return };
        let deselected = self.deselected.get(&id).into_iter().flatten();
        let dropped = deselected.filter(|node| policy::percent_excludes(object, node)).count();
        if dropped > 0 {
            warnings.push(format!(
                "The percent of {id} would take its keys from {}. \
                 To try a change on some nodes and leave the rest as they are, use rollout.percent.",
                count(dropped, "node")
            ));
        }
        if self.owners.contains(&id) && !self.selecting.contains(&id) {
            notes.push(format!("{id} selects no node."));
        }
        if let Some(&nodes) = self.unfitting.get(&id) {
            warnings.push(format!("{id} would not fit on {}.", count(nodes, "node")));
        }
        // Wherever its wishes are unknown it may set its taints, as far as its limit allows.
        let Some(&nodes) = self.unknown.get(&id) else { return };
        let limit = &object["spec"]["limit"];
        let most = limit["nodes"].as_u64().filter(|_| limit["per"].is_null());
        let nodes = most.map_or(nodes, |most| nodes.min(most as usize));
        for taint in &taints {
            for (hazard, warning) in hazard::of_key(taint, "may", nodes == summary.nodes, nodes) {
                hazards.extend(changed.contains(&id).then_some(hazard));
                warnings.push(warning);
            }
        }
    }

    /// Completes the summary, and warns of the taints that the groups would get.
    fn count_changes(&self, Preview { groups, warnings, hazards, summary, .. }: &mut Preview) {
        let mut set: BTreeMap<&Key, usize> = BTreeMap::new();
        for Group { nodes, changes } in &*groups {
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
        for (key, nodes) in set {
            let is_everywhere = self.tainted.get(key) == Some(&summary.nodes);
            for (hazard, warning) in hazard::of_key(key, "would", is_everywhere, nodes) {
                hazards.insert(hazard);
                warnings.push(warning);
            }
        }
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
            (Hazard::Problems, !self.problems.is_empty() || self.unfitting.keys().any(is_changed)),
            (Hazard::Uncertainty, self.has_unknown_effects || self.unknown.keys().any(is_changed)),
        ];
        all.into_iter().filter_map(|(hazard, is_there)| is_there.then_some(hazard)).collect()
    }
}

fn lacks_an_answer(owner: &Owner) -> bool {
    owner.verdict.ungated().hold_reason().is_some_and(HoldReason::lacks_an_answer)
}
