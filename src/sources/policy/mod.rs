//! NodePolicy, nodeward's own kind of owner: a selector, and the keys for the nodes it selects.

mod api;
mod condition;
mod inputs;
mod judge;
mod keys;
mod node_input;
mod parse;
mod place;
mod pods;
mod rules;
#[cfg(test)]
mod tests;
pub mod validate;

use std::cmp::Reverse;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};

use self::{inputs::Demand, judge::Judge, parse::Policy, place::Place};
use super::{Context, Source, selector::Selector};
use crate::{
    model::{
        Key, Kind, Owner, OwnerId, Pace, Revision, Taints, Verdict,
        settings::{SourceMode, Timeout},
    },
    plan::{Listing, NodeView, Report},
    snapshot,
    snapshot::{
        Chores, Input, Meta, Object, Query, Resource, Watched,
        finalizer::{self, Finalizers},
    },
};

pub fn crd() -> CustomResourceDefinition {
    api::NodePolicy::crd()
}

/// A NodePolicy's name, and the taints that it sets where its `when` is true.
pub fn outline(object: &serde_json::Value) -> Option<(OwnerId, Vec<Key>)> {
    let json = Some(object).filter(|object| object["kind"] == Policy::RESOURCE.kind)?.to_string();
    let claim = snapshot::read::<Policy>(&json).ok()?.terms.ok()?.claim;
    let set = claim.keys.iter().filter(|(_, wish)| wish.value().is_some()).map(|(key, _)| key);
    let taints = set.filter(|key| matches!(key.kind(), Kind::Taint(_))).cloned().collect();
    Some((Policy::RESOURCE.owner(&Meta::parse(&json).ok()?), taints))
}

impl Watched for Policy {
    const RESOURCE: Resource = Resource {
        group: "nodeward.dev",
        versions: &["v1alpha1"],
        kind: "NodePolicy",
        plural: "nodepolicies",
    };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policies {
    pub mode: SourceMode,
    /// Whether policies may read `readyDaemonSets`.
    pub pods: bool,
    pub hold_deletion: bool,
    pub cleanup_timeout: Timeout,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            mode: SourceMode::Enforce,
            pods: false,
            hold_deletion: false,
            cleanup_timeout: finalizer::DEFAULT_TIMEOUT,
        }
    }
}

impl Source for Policies {
    fn kinds(&self) -> &'static [Resource] {
        &[Policy::RESOURCE]
    }

    fn inputs(&self, context: &Context<'_>) -> Vec<Input> {
        let policies = context.snapshot.all::<Policy>().unwrap_or_default();
        let mut inputs = self.demand(context, &policies).feeds();
        inputs.push(Query::all::<Policy>().into());
        inputs
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        let Some(policies) = context.snapshot.all::<Policy>() else {
            return Report::unlisted(Taints::Any);
        };
        let demand = self.demand(context, &policies);
        let owners = policies.iter().map(|policy| self.owner(context, policy, view, &demand));
        Report::Listed(Listing { owners: owners.collect(), ..Listing::default() })
    }

    fn why_unclaimed(&self, context: &Context<'_>, view: &NodeView<'_>, name: &str) -> Vec<String> {
        let policies = context.snapshot.all::<Policy>().unwrap_or_default();
        let demand = &self.demand(context, &policies);
        let why = |&Object { meta, body }: &Object<'_, Policy>| {
            let (id, policy) = (&Policy::RESOURCE.owner(meta), body.ok()?);
            let place = Place::new(&meta.name, context.node_name).percent();
            Judge { view, demand, id, policy, place }.why_unclaimed(name, meta)
        };
        policies.iter().filter_map(why).collect()
    }

    fn finalized_kind(&self) -> Option<Resource> {
        Some(Policy::RESOURCE)
    }

    fn chores(&self, context: &Context<'_>) -> Chores {
        let due =
            Finalizers::due::<Policy>(context.snapshot, self.hold_deletion, self.cleanup_timeout);
        Chores::default().with(due)
    }
}

impl Policies {
    fn demand<'a>(&self, context: &'a Context<'a>, policies: &[Object<'a, Policy>]) -> Demand<'a> {
        let live = policies.iter().filter(|policy| !policy.meta.is_terminating());
        let mut conditional = Vec::from_iter(live.filter_map(|&Object { meta, body }| {
            let condition = body.ok()?.terms.as_ref().ok()?.condition.as_ref()?;
            Some((meta.creation_timestamp, condition.paths.as_slice()))
        }));
        conditional.sort_by_key(|(created, _)| *created);
        Demand::new(context, self.pods, conditional.into_iter().map(|(_, paths)| paths))
    }

    fn owner(
        &self,
        context: &Context<'_>,
        &Object { meta, body }: &Object<'_, Policy>,
        view: &NodeView<'_>,
        demand: &Demand<'_>,
    ) -> Owner {
        let mut owner = super::owner(&Policy::RESOURCE, meta, Verdict::Deleted);
        let (id, policy) = (&owner.id, body.ok());
        let rollout = policy.filter(|policy| policy.percent < 100 || !policy.spread.is_zero());
        let rollout =
            rollout.map(|policy| (Place::new(&meta.name, context.node_name), policy.spread));
        let place = rollout.map_or(1, |(place, _)| place.percent());
        owner.verdict = match body {
            _ if meta.is_terminating() => Verdict::Deleted,
            Ok(policy) => Judge { view, demand, id, policy, place }.verdict(),
            Err(why) => judge::unreadable(id, why, false, Taints::Any),
        };
        // A priority that cannot be read may be the highest.
        owner.rank.get_or_insert_default().priority =
            Reverse(policy.and_then(|policy| policy.priority).unwrap_or(i32::MAX));
        let terms = policy.and_then(|policy| policy.terms.as_ref().ok());
        let (set_after, clear_after) =
            terms.map(|t| (t.set_after, t.clear_after)).unwrap_or_default();
        let turn = rollout.map(|(place, spread)| place.turn(spread)).unwrap_or_default();
        Owner {
            revision: Some(Revision { uid: meta.uid.clone(), generation: meta.generation }),
            orphan: policy.and_then(|policy| policy.orphan),
            labels_its_nodes: self.hold_deletion || finalizer::is_on(meta),
            dry_run: policy.is_some_and(|policy| policy.dry_run),
            pace: Pace { turn, set_after, clear_after },
            ..owner
        }
    }
}
