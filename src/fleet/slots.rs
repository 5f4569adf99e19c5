//! Who holds the slots of each limit and rollout, and who waits for one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    count, first_few,
    forecast::{Forecast, Forecaster},
    progress,
};
use crate::{
    cluster::Cluster,
    model::{Bound, Health, Node, Owner, OwnerId, Queue, Quota, Reason, Semaphore, syntax},
    plan::{Entry, HOLDER_PATIENCE},
    snapshot::{
        Watched,
        slots::{self, Slot},
    },
};

const MOST_HOLDERS_READ: usize = 20;

/// One node's stake in one semaphore, as its Node shows it.
#[derive(PartialEq)]
pub struct Stake {
    semaphore: Semaphore,
    size: u32,
    role: Role,
    /// When a holder of a rollout's slot has been NotReady for too long. Its agent may be down, and
    /// then records no problem.
    overdue_at: Option<Timestamp>,
}

#[derive(PartialEq)]
enum Role {
    Waits,
    HasKeys,
    /// With the reason, and whether its agent has recorded that as a problem.
    IsUnhealthy(Box<str>, bool),
    Other,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SlotStatus {
    #[serde(skip)]
    pub semaphore: Semaphore,
    pub bound: Bound,
    pub group: Option<Arc<str>>,
    pub size: u32,
    pub holders: Vec<Holder>,
    pub waiting: Vec<Arc<str>>,
    /// They have the keys of a limited owner, and no slot.
    pub without_slot: Vec<Arc<str>>,
    /// By how many nodes the bound is passed.
    pub over: usize,
    /// Every holder has recorded that it is unhealthy, or has been NotReady for as long.
    pub halted: bool,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    /// None for a Lease that no agent has made.
    pub node: Option<String>,
    pub lease: String,
    pub not_ready: bool,
    /// What keeps `healthy` from being true.
    pub unhealthy: Option<String>,
    #[serde(skip)]
    pub has_problem: bool,
    /// When it will have one, if it stays NotReady.
    #[serde(skip)]
    pub overdue_at: Option<Timestamp>,
}

pub fn stakes(at: &Forecast, id: &OwnerId) -> Box<[Stake]> {
    let Some(owner) = at.plan.owners.get(id) else { return Box::default() };
    let (queue, note) = (progress::queue(at, id), at.ledger.note_of(id, Reason::ROLLOUT_UNHEALTHY));
    let recorded = note.map(|note| note.term.as_deref().unwrap_or("its log has the cause"));
    let ailment = match owner.rollout().and_then(|rollout| rollout.health.as_ref()) {
        Some(Health::Bad { words, .. }) => Some(words.as_str()),
        _ => recorded,
    };
    let has_keys = at.ledger.owners.get(id).is_some_and(Entry::has_keys);
    let stake = |Quota { semaphore, size, .. }: &Quota| {
        let role = match (semaphore.bound, ailment) {
            (Bound::Limit, _) if has_keys => Role::HasKeys,
            (Bound::Rollout, Some(why)) => Role::IsUnhealthy(why.into(), note.is_some()),
            (bound, _) if queue == Some(Queue::Slot(bound)) => Role::Waits,
            _ => Role::Other,
        };
        let since = (semaphore.bound == Bound::Rollout).then(|| at.node.not_ready_since());
        let overdue_at = since.flatten().and_then(|since| since.checked_add(HOLDER_PATIENCE).ok());
        Stake { semaphore: semaphore.clone(), size: *size, role, overdue_at }
    };
    owner.limit().into_iter().chain(owner.at_once()).map(stake).collect()
}

/// Each semaphore that a node holds or waits for. A node comes with whether it is NotReady.
pub fn add_up<'a>(
    leases: &[&Slot],
    nodes: impl Iterator<Item = (&'a Arc<str>, bool, &'a Stake)>,
) -> Vec<SlotStatus> {
    let now = Timestamp::now();
    let mut by_semaphore = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (node, not_ready, stake) in nodes {
        by_semaphore.entry(&stake.semaphore).or_default().insert(&**node, (node, not_ready, stake));
    }
    let mut by_label = BTreeMap::<_, BTreeMap<_, _>>::new();
    for lease in leases {
        let holder = lease.holder.as_ref().map(|it| it.name.as_str()).ok_or(&lease.name);
        by_label.entry(lease.label.as_str()).or_default().insert(holder, lease);
    }
    let all = by_semaphore.into_iter().map(|(semaphore, nodes)| {
        let held = by_label.remove(slots::label(semaphore).as_str()).unwrap_or_default();
        let holders = Vec::from_iter(held.iter().map(|(node, lease)| {
            let seen = node.ok().and_then(|name| nodes.get(name));
            let ailment = seen.and_then(|(.., stake)| match &stake.role {
                Role::IsUnhealthy(why, is_recorded) => Some((why.to_string(), *is_recorded)),
                _ => None,
            });
            let overdue_at = seen.and_then(|(.., stake)| stake.overdue_at);
            Holder {
                node: node.ok().map(str::to_owned),
                lease: lease.name.clone(),
                not_ready: seen.is_some_and(|(_, not_ready, _)| *not_ready),
                has_problem: ailment.as_ref().is_some_and(|(_, is_recorded)| *is_recorded)
                    || overdue_at.is_some_and(|time| time <= now),
                overdue_at,
                unhealthy: ailment.map(|(why, _)| why),
            }
        }));
        let others = |role: Role| {
            let others = nodes.iter().filter(|(name, _)| !held.contains_key(&Ok(**name)));
            Vec::from_iter(others.filter(|(_, it)| it.2.role == role).map(|(_, it)| it.0.clone()))
        };
        let size = nodes.values().map(|(.., stake)| stake.size).max().unwrap_or(0);
        let without_slot = others(Role::HasKeys);
        SlotStatus {
            semaphore: semaphore.clone(),
            bound: semaphore.bound,
            group: semaphore.group.clone(),
            size,
            over: (holders.len() + without_slot.len()).saturating_sub(size as usize),
            halted: !holders.is_empty() && holders.iter().all(|holder| holder.has_problem),
            waiting: others(Role::Waits),
            without_slot,
            holders,
        }
    });
    all.filter(|it| it.holders.len() + it.waiting.len() + it.without_slot.len() > 0).collect()
}

/// The semaphores in which one node has a stake, of the owners that name `key`. It reads the Nodes
/// of a rollout's first holders, which say why they keep their slots.
pub async fn of_node(
    at: &Forecast,
    key: Option<&str>,
    forecaster: &mut Forecaster<'_>,
    cluster: &Cluster,
) -> Result<Vec<SlotStatus>> {
    let names_key = |owner: &&Owner| {
        let claimed = owner.verdict.ungated().claim().into_iter().flat_map(|it| it.keys.keys());
        let recorded = at.ledger.owners.get(&owner.id).into_iter().flat_map(Entry::records);
        key.is_none_or(|name| claimed.chain(recorded.map(|it| it.0)).any(|it| it.name() == name))
    };
    let ids = Vec::from_iter(at.plan.owners.all().filter(names_key).map(|owner| &owner.id));
    let look = |at: &Forecast| {
        let stakes = Vec::from_iter(ids.iter().flat_map(|id| stakes(at, id)));
        (Arc::from(at.name.as_str()), at.node.is_not_ready(), stakes)
    };
    let mut nodes = vec![look(at)];
    let statuses = |forecaster: &Forecaster<'_>, nodes: &[(Arc<str>, bool, Vec<Stake>)]| {
        let stakes = nodes
            .iter()
            .flat_map(|(node, is, stakes)| stakes.iter().map(move |it| (node, *is, it)));
        let mut all = forecaster.objects.slots().map(|it| add_up(&it, stakes)).unwrap_or_default();
        let is_it = |node: &Arc<str>| **node == at.name;
        all.retain(|it| {
            it.is_held_by(&at.name) || it.waiting.iter().chain(&it.without_slot).any(is_it)
        });
        all
    };
    let rollouts = statuses(forecaster, &nodes).into_iter().filter(|it| it.bound == Bound::Rollout);
    let holders = BTreeSet::from_iter(rollouts.flat_map(|it| it.holders).filter_map(|it| it.node));
    let others = holders.iter().filter(|name| **name != at.name && syntax::is_dns_name(name));
    for name in others.take(MOST_HOLDERS_READ) {
        // A person may be allowed to read this one Node.
        if let Ok(Some(json)) = cluster.read_json(Node::RESOURCE, None, name).await {
            nodes.push(look(&forecaster.forecast(name, &json).await?));
        }
    }
    Ok(statuses(forecaster, &nodes))
}

impl SlotStatus {
    pub fn is_held_by(&self, node: &str) -> bool {
        self.holders.iter().any(|holder| holder.node.as_deref() == Some(node))
    }
}

/// Whole sentences.
impl fmt::Display for SlotStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { semaphore, size, holders, waiting, without_slot, over, .. } = self;
        let name = |holder: &Holder| match (&holder.node, holder.not_ready) {
            (Some(node), true) => format!("{node} (NotReady)"),
            (Some(node), false) => node.clone(),
            (None, _) => format!("Lease {} (no node's)", holder.lease),
        };
        let subject = semaphore.to_string().replacen("the", "The", 1);
        let verb = if self.halted { "has halted, with" } else { "has" };
        write!(f, "{subject} {verb} {} of {} taken", holders.len(), count(*size as usize, "slot"))?;
        match &Vec::from_iter(holders.iter().map(name))[..] {
            [] => f.write_str(".")?,
            names => write!(f, ", by {}.", first_few(names))?,
        }
        let ailments = BTreeSet::from_iter(holders.iter().filter_map(|it| it.unhealthy.as_ref()));
        for why in ailments.into_iter().take(2) {
            let ill = holders.iter().filter(|holder| holder.unhealthy.as_ref() == Some(why));
            write!(
                f,
                " On {}, {why}.",
                first_few(&Vec::from_iter(ill.filter_map(|it| it.node.as_ref())))
            )?;
        }
        if !without_slot.is_empty() {
            write!(f, " With the keys and no slot: {}.", first_few(without_slot))?;
        }
        if *over > 0 {
            write!(f, " That is {} too many.", count(*over, "node"))?;
        }
        if !waiting.is_empty() {
            write!(f, " Waiting: {}.", first_few(waiting))?;
        }
        Ok(())
    }
}
