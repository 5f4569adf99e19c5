//! How far a change gets within its owners' limits and rollouts. Each node is forecast as if it got
//! its slots, so the limits are applied here, once every node has been seen.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{count, forecast::Forecast};
use crate::{
    model::{Bound, Need, OwnerId, Queue, Semaphore},
    plan::Entry,
};

/// Of one owner's limit, over all its groups, or of its rollout.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub owner: String,
    pub bound: Bound,
    /// The nodes that would change.
    pub reached: usize,
    /// Those that would not, until a slot is free or the rollout goes further.
    pub waiting: usize,
    pub at_once: Option<u32>,
}

#[derive(Default)]
pub struct Reaches {
    /// How many nodes would keep their slots of each limit.
    staying: BTreeMap<Semaphore, u32>,
    /// The nodes that need one, with the size of the limit.
    joining: BTreeMap<Semaphore, (u32, BTreeSet<String>)>,
    rollouts: BTreeMap<OwnerId, Reach>,
}

impl Reaches {
    /// Returns whether the node's changes depend on a limit.
    pub fn add(&mut self, Forecast { name, plan, .. }: &Forecast) -> bool {
        let mut is_joining = false;
        for (semaphore, need) in plan.needs().iter().filter(|it| it.0.bound == Bound::Limit) {
            if let Need::Join { size, .. } = need {
                self.joining
                    .entry(semaphore.clone())
                    .or_insert((*size, BTreeSet::new()))
                    .1
                    .insert(name.clone());
                is_joining = true;
            } else if plan.ledger().owners.get(&semaphore.owner).is_some_and(Entry::has_keys) {
                *self.staying.entry(semaphore.clone()).or_default() += 1;
            }
        }
        let changing = BTreeSet::from_iter(plan.changes.iter().filter_map(|it| it.owner.as_ref()));
        let closed =
            plan.owners.queues().filter(|(_, it)| matches!(it, Queue::Percent | Queue::Pause));
        let closed = BTreeSet::from_iter(closed.map(|(id, _)| id));
        for &id in changing.union(&closed) {
            let Some(rollout) = plan.owners.find(id).and_then(|owner| owner.rollout()) else {
                continue;
            };
            let at_once = rollout.at_once.as_ref().map(|quota| quota.size);
            let new = || Reach { at_once, ..Reach::new(id, Bound::Rollout) };
            let reach = self.rollouts.entry(id.clone()).or_insert_with(new);
            *if closed.contains(id) { &mut reach.waiting } else { &mut reach.reached } += 1;
        }
        is_joining
    }

    /// Also returns each node that a limit would keep out, with whose limit. In a cluster a race
    /// decides which nodes get the free slots. Here the first by name do.
    pub fn finish(mut self) -> (Vec<Reach>, BTreeSet<(String, OwnerId)>) {
        let (mut limits, mut kept_out) = (BTreeMap::new(), BTreeSet::new());
        for (semaphore, (size, nodes)) in self.joining {
            let free = size.saturating_sub(self.staying.get(&semaphore).copied().unwrap_or(0));
            let (id, reached) = (semaphore.owner, nodes.len().min(free as usize));
            let waiting = nodes.len() - reached;
            let reach = limits.entry(id.clone()).or_insert_with(|| Reach::new(&id, Bound::Limit));
            (reach.reached, reach.waiting) = (reach.reached + reached, reach.waiting + waiting);
            if let Some(rollout) = self.rollouts.get_mut(&id) {
                rollout.reached = rollout.reached.saturating_sub(waiting);
            }
            kept_out.extend(nodes.into_iter().skip(reached).map(|node| (node, id.clone())));
        }
        (limits.into_values().chain(self.rollouts.into_values()).collect(), kept_out)
    }
}

impl Reach {
    fn new(owner: &OwnerId, bound: Bound) -> Self {
        Self { owner: owner.to_string(), bound, reached: 0, waiting: 0, at_once: None }
    }

    pub fn sentence(&self) -> String {
        let Self { owner, bound, reached, waiting, at_once } = self;
        let (name, nodes) = (bound.name(), count(*reached, "node"));
        let pace = at_once
            .filter(|_| *reached > 0)
            .map(|n| format!(", {n} at a time"))
            .unwrap_or_default();
        let is_a_race = *bound == Bound::Limit && *reached > 0 && *waiting > 0;
        let race = if is_a_race { " Which ones is not known beforehand." } else { "" };
        format!(
            "The {name} of {owner} lets the change reach {nodes}{pace}, and {waiting} would wait.{race}"
        )
    }
}
