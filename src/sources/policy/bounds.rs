//! A policy's `limit` and `rollout`, and what they come to on one node.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use serde_json::json;

use super::{
    api::Spec, checks::Checks, healthy::Healthy, inputs::Demand, place::Place, workload::Workload,
};
use crate::{
    model::{
        Bound, Bounds, Health, Key, OwnerId, Queue, Quota, Reason, Rollout, Semaphore, Standing,
        bookkeeping::sha256,
    },
    plan::NodeView,
    snapshot::{Meta, slots::Standings},
    sources::Context,
};

/// For how long after it has registered a node is new.
const NEW: SignedDuration = SignedDuration::from_mins(10);

pub struct BoundTerms {
    /// How many nodes, and by which label they are grouped.
    limit: Option<(u32, Option<Key>)>,
    rollout: Option<RolloutTerms>,
}

struct RolloutTerms {
    percent: u8,
    at_once: Option<u32>,
    healthy: Option<Healthy>,
    soak: Duration,
    /// A digest of the fields that decide which nodes have the keys.
    selection: Arc<str>,
}

/// One node, as the bounds of each policy look at it.
pub struct Site<'a, 'b, 'v> {
    pub context: &'a Context<'a>,
    pub view: &'a NodeView<'v>,
    pub demand: &'a Demand<'b, 'v>,
}

impl BoundTerms {
    /// None for a policy with neither field.
    pub fn of(spec: &Spec, checks: &Checks) -> Result<Option<Box<Self>>, String> {
        let limit = spec.limit.as_ref().map(|it| (it.nodes, it.per.as_deref().map(Key::label)));
        let rollout = spec.rollout.as_ref().map(|it| {
            let selection =
                json!([spec.node_selector, spec.percent.unwrap_or(100), spec.when, spec.checks]);
            Ok::<_, String>(RolloutTerms {
                percent: it.percent.unwrap_or(100),
                at_once: it.at_once,
                healthy: it.healthy.as_deref().map(|it| Healthy::new(it, checks)).transpose()?,
                soak: it.soak.map(|time| time.0).unwrap_or_default(),
                selection: sha256(&selection.to_string())[..16].into(),
            })
        });
        let rollout = rollout.transpose()?;
        Ok((limit.is_some() || rollout.is_some()).then(|| Self { limit, rollout }.into()))
    }

    pub fn uses_slots(&self) -> bool {
        self.limit.is_some() || self.rollout.as_ref().is_some_and(|it| it.at_once.is_some())
    }

    pub fn healthy(&self) -> Option<&Healthy> {
        self.rollout.as_ref()?.healthy.as_ref()
    }

    pub fn on<'b>(
        &'b self,
        Site { context, view, demand }: &Site<'_, 'b, '_>,
        id: &OwnerId,
        name: &str,
        workload: &mut Workload,
    ) -> Bounds {
        let standings = context.snapshot.chore_result::<Standings>();
        let quota = |bound, size, group| {
            let semaphore = Semaphore { owner: id.clone(), bound, group };
            let standing = standings.map(|all| all.with(&semaphore)).unwrap_or_default();
            Quota { semaphore, size, standing }
        };
        let group = |label: &Key| match view.seen_by(id, label) {
            Some(value) => format!("{}={value}", label.name()).into(),
            None => format!("!{}", label.name()).into(),
        };
        let limit = self.limit.as_ref();
        let limit = limit.map(|(nodes, per)| quota(Bound::Limit, *nodes, per.as_ref().map(group)));
        let rollout = self.rollout.as_ref().map(|terms| {
            let at_once = terms.at_once.map(|size| quota(Bound::Rollout, size, None));
            let is_holder = |quota: &Quota| {
                let is_noted = || view.ledger().note_of(id, Reason::ROLLOUT_UNHEALTHY).is_some();
                quota.is_held() || quota.standing == Standing::Unknown && is_noted()
            };
            let health = match (at_once.as_ref().is_some_and(is_holder), &terms.healthy) {
                (true, Some(healthy)) => Some(healthy.check(id, demand, workload.share())),
                (true, None) => Some(Health::Good),
                (false, healthy) => {
                    healthy.iter().for_each(Healthy::forget);
                    None
                }
            };
            let closed = if terms.percent == 0 || terms.at_once == Some(0) {
                Some(Queue::Pause)
            } else {
                (Place::new(name, context.node_name).percent() > terms.percent)
                    .then_some(Queue::Percent)
            };
            Rollout {
                closed,
                at_once,
                soak: terms.soak,
                health,
                selection: terms.selection.clone(),
            }
        });
        Bounds { limit, rollout }
    }
}

/// Whether the node is younger than the policy, and has only just registered.
pub fn is_node_new(context: &Context<'_>, policy: &Meta) -> bool {
    let times = context.node().and_then(|node| node.created()).zip(policy.creation_timestamp);
    times.is_some_and(|(node, policy)| {
        policy < node && context.snapshot.clock.duration_since(node) < NEW
    })
}
