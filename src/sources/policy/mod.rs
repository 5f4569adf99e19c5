//! NodePolicy, nodeward's own kind of owner: a selector, and the keys for the nodes it selects.

mod api;
mod bounds;
mod check_demand;
pub mod check_status;
mod checks;
mod computed;
mod csi_drivers;
mod explain;
mod expressions;
mod healthy;
mod inputs;
mod judge;
mod key_table;
mod keys;
mod label_sets;
mod node_input;
mod parse;
mod place;
mod pods;
mod reads;
mod rules;
mod scope;
mod shapes;
pub mod status;
mod terms;
#[cfg(test)]
mod tests;
pub mod trial;
mod type_probe;
pub mod validate;
mod workload;

use std::{cmp::Reverse, time::Instant};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};

use self::{
    bounds::Site,
    inputs::Demand,
    judge::Judge,
    keys::Action,
    parse::{Body, Policy},
    place::Place,
    workload::Workload,
};
use super::{Context, Source};
use crate::{
    model::{
        Key, Kind, Owner, OwnerId, Pace, Revision, Taints, Verdict,
        settings::{SourceMode, Timeout},
    },
    plan::{Listing, NodeView, Report, Scope},
    snapshot,
    snapshot::{
        Chores, Input, Meta, Object, Query, Resource, Snapshot, Stored, Watched,
        facts::Part,
        finalizer::{self, Finalizers},
    },
};

/// What kubectl takes in place of `nodepolicies`.
pub const SHORT_NAME: &str = "nodepol";

pub fn crd() -> CustomResourceDefinition {
    let mut crd = api::NodePolicy::crd();
    crd.spec.names.short_names = Some(vec![SHORT_NAME.into()]);
    crd
}

pub const RESOURCE: Resource = Policy::RESOURCE;

/// What the source asks for.
pub fn query() -> Query {
    Query::all::<Policy>()
}

/// What every agent says of a policy that it cannot read, whichever nodes there are.
pub fn why_unreadable(policy: &Stored) -> Option<String> {
    let Object { meta, body } = policy.object::<Policy>()?;
    let flaw = |it: &'_ Policy| it.selector.as_ref().err().or(it.body.as_ref().err()).cloned();
    let why = body.map_or_else(|why| Some(why.to_owned()), flaw)?;
    Some(judge::cannot_be_read(&RESOURCE.owner(meta), &why))
}

pub fn is_dry_run(policy: &Stored) -> bool {
    policy.object::<Policy>().is_some_and(|it| it.body.is_ok_and(|policy| policy.dry_run))
}

/// A spec with its defaults, so that two that mean the same are equal. None if it cannot be read.
pub fn stored_spec(spec: &serde_json::Value) -> Option<serde_json::Value> {
    serde_json::to_value(api::Spec::deserialize(spec).ok()?).ok()
}

/// A NodePolicy's name, and the taints that it sets where its `when` is true.
pub fn outline(object: &serde_json::Value) -> Option<(OwnerId, Vec<Key>)> {
    let json = Some(object).filter(|object| object["kind"] == Policy::RESOURCE.kind)?.to_string();
    let policy = snapshot::read::<Policy>(&json).ok().filter(|policy| policy.body.is_ok())?;
    let set = policy.keys.with_action(Action::Set);
    let taints =
        set.filter(|row| matches!(row.kind, Kind::Taint(_))).map(|row| row.key()).collect();
    Some((Policy::RESOURCE.owner(&Meta::parse(&json).ok()?), taints))
}

/// Whether a NodePolicy's own `percent` leaves this node out.
pub fn percent_excludes(object: &serde_json::Value, node: &str) -> bool {
    let (name, percent) = (object["metadata"]["name"].as_str(), object["spec"]["percent"].as_u64());
    name.zip(percent).is_some_and(|(name, most)| u64::from(Place::new(name, node).percent()) > most)
}

impl Watched for Policy {
    const RESOURCE: Resource = Resource {
        group: "nodeward.dev",
        versions: &["v1alpha1"],
        kind: "NodePolicy",
        plural: "nodepolicies",
    };
    const SPEC_ONLY: bool = true;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policies {
    pub mode: SourceMode,
    /// Whether policies may read `readyDaemonSets`.
    pub pods: bool,
    /// Whether policies may have the agent run their `checks`.
    pub checks: bool,
    pub hold_deletion: bool,
    pub cleanup_timeout: Timeout,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            mode: SourceMode::Enforce,
            pods: false,
            checks: false,
            hold_deletion: false,
            cleanup_timeout: finalizer::DEFAULT_TIMEOUT,
        }
    }
}

impl Source for Policies {
    fn kinds(&self) -> &'static [Resource] {
        &[Policy::RESOURCE]
    }

    fn inputs(&self, _: &Context<'_>) -> Vec<Input> {
        vec![query().into()]
    }

    fn facts(&self, snapshot: &Snapshot) -> Vec<Part> {
        let policies = snapshot.all::<Policy>().unwrap_or_default();
        let bodies = policies.iter().filter_map(body_of);
        bodies.flat_map(Body::all_reads).flat_map(|reads| reads.parts.iter().copied()).collect()
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        let Some(policies) = context.snapshot.all::<Policy>() else {
            return Report::unlisted(Taints::Any);
        };
        let (mut owners, mut selecting, mut unused) = (Vec::new(), Vec::new(), Vec::new());
        for object @ &Object { meta, body } in &policies {
            let (mut owner, place) = self.owner(context, object);
            match body {
                _ if meta.is_terminating() => {}
                Err(why) => owner.verdict = judge::unreadable(&owner.id, why, false, Taints::Any),
                Ok(policy) => match judge::unselected(policy, &owner.id, place, view) {
                    Some(verdict) => {
                        owner.verdict = verdict;
                        unused.push(policy);
                    }
                    None => selecting.push((owners.len(), policy)),
                },
            }
            owners.push(owner);
        }

        // Policies that the node follows already come first, so that no newcomer displaces one.
        let is_new = |owner: &Owner| !view.ledger().has_followed(&owner.id);
        selecting.sort_by_cached_key(|&(n, _)| (is_new(&owners[n]), owners[n].rank.clone()));
        let (demand, mut workload) = (&self.demand(context, view, &policies), Workload::default());
        for (n, policy) in selecting {
            let id = &owners[n].id.clone();
            let judge = Judge { view, demand, id, policy };
            if !judge.decide(&mut owners[n], workload.share()) {
                unused.push(policy);
            }
        }
        let site = Site { context, view, demand };
        for (owner, policy @ Object { meta, .. }) in owners.iter_mut().zip(&policies) {
            let body = body_of(policy).filter(|_| !meta.is_terminating());
            let terms = body.and_then(|body| body.bounds.as_ref());
            owner.bounds =
                terms.map(|it| it.on(&site, &owner.id, &meta.name, &mut workload).into());
        }
        demand.request_feeds();
        pack_if_many(unused);
        Report::Listed(Listing { owners, ..Listing::default() })
    }

    fn scopes<'a>(&'a self, context: Context<'a>) -> Vec<Scope<'a>> {
        let policies = context.snapshot.all::<Policy>().unwrap_or_default();
        let of = |Object { meta, body }: Object<'a, Policy>, deleted: Option<Instant>| {
            let is_out = |policy: &Policy| {
                policy.percent < 100
                    && Place::new(&meta.name, context.node_name).percent() > policy.percent
            };
            let scope = match body {
                _ if meta.is_terminating() && deleted.is_none() => Scope::default(),
                Ok(policy) if policy.dry_run || is_out(policy) => Scope::default(),
                Ok(policy) => scope::of(policy),
                Err(_) => scope::unknown(),
            };
            Scope { owner: Some(Policy::RESOURCE.owner(meta)), deleted, ..scope }
        };
        let is_back =
            |name| policies.iter().any(|it| it.meta.name == name && !it.meta.is_terminating());
        let deleted =
            context.snapshot.deleted.all().filter(|(it, _)| !is_back(it.meta.name.clone()));
        let deleted = Vec::from_iter(deleted.map(|(policy, time)| of(policy, Some(time))));
        let present = policies.into_iter().map(|policy| of(policy, None));
        present.chain(deleted).chain([scope::unknown()]).collect()
    }

    fn why_unclaimed(&self, context: &Context<'_>, view: &NodeView<'_>, name: &str) -> Vec<String> {
        let policies = context.snapshot.all::<Policy>().unwrap_or_default();
        let demand = &self.demand(context, view, &policies);
        let why = |&Object { meta, body }| {
            let (id, policy) = (&Policy::RESOURCE.owner(meta), body.ok()?);
            let place = Place::new(&meta.name, context.node_name).percent();
            Judge { view, demand, id, policy }.why_unclaimed(name, meta, place)
        };
        policies.iter().filter_map(why).collect()
    }

    fn why_idle(&self, context: &Context<'_>, view: &NodeView<'_>, id: &OwnerId) -> Option<String> {
        let policies = context.snapshot.all::<Policy>()?;
        let policy =
            policies.iter().find(|it| Policy::RESOURCE.owner(it.meta) == *id)?.body.ok()?;
        Judge { view, demand: &self.demand(context, view, &policies), id, policy }.why_idle()
    }

    fn uses_slots(&self, snapshot: &Snapshot) -> Option<bool> {
        let policies = snapshot.all::<Policy>()?;
        let mut bounds = policies.iter().filter_map(|it| body_of(it)?.bounds.as_ref());
        Some(bounds.any(|bounds| bounds.uses_slots()))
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
    fn demand<'a, 'v>(
        &self,
        context: &'a Context<'a>,
        view: &'a NodeView<'v>,
        policies: &[Object<'a, Policy>],
    ) -> Demand<'a, 'v> {
        let live = policies.iter().filter(|policy| !policy.meta.is_terminating());
        let reads = live.flat_map(|policy| {
            let all = body_of(policy).into_iter().flat_map(Body::all_reads);
            all.map(|reads| (policy.meta.creation_timestamp, reads))
        });
        let mut with_metrics =
            Vec::from_iter(reads.filter(|(_, it)| !it.metrics.is_empty() || !it.series.is_empty()));
        with_metrics.sort_by_key(|(created, _)| *created);
        Demand::new(context, view, self, with_metrics.into_iter().map(|(_, reads)| reads))
    }

    /// The policy as an owner that is deleted, and the least `percent` that includes the node.
    fn owner(
        &self,
        context: &Context<'_>,
        &Object { meta, body }: &Object<'_, Policy>,
    ) -> (Owner, u8) {
        let (mut owner, policy) =
            (super::owner(&Policy::RESOURCE, meta, Verdict::Deleted), body.ok());
        // Most policies reach every node at once, and a place takes a digest.
        let gradual = policy.filter(|policy| policy.percent < 100 || !policy.spread.is_zero());
        let placed =
            gradual.map(|policy| (Place::new(&meta.name, context.node_name), policy.spread));
        // A priority that cannot be read may be the highest.
        owner.rank.get_or_insert_default().priority =
            Reverse(policy.and_then(|policy| policy.priority).unwrap_or(i32::MAX));
        let body = policy.and_then(|policy| policy.body.as_ref().ok());
        let (set_after, clear_after) =
            body.map(|body| (body.set_after, body.clear_after)).unwrap_or_default();
        let turn = placed.map(|(place, spread)| place.turn(spread)).unwrap_or_default();
        let is_paced = !turn.is_zero() || body.is_some_and(|body| body.bounds.is_some());
        let owner = Owner {
            finds_node_new: is_paced && bounds::is_node_new(context, meta),
            revision: Some(Revision { uid: meta.uid.clone(), generation: meta.generation }),
            orphan: policy.and_then(|policy| policy.orphan),
            labels_its_nodes: self.hold_deletion || finalizer::is_on(meta),
            dry_run: policy.is_some_and(|policy| policy.dry_run),
            has_when: body.is_some_and(|body| body.when.is_some()),
            pace: Pace { turn, set_after, clear_after, ..Pace::default() },
            ..owner
        };
        (owner, placed.map_or(1, |(place, _)| place.percent()))
    }
}

/// None if the policy cannot be read in full.
fn body_of<'a>(policy: &Object<'a, Policy>) -> Option<&'a Body> {
    policy.body.ok()?.body.as_ref().ok()
}

/// Frees the terms of policies that are not in use. One in a chain is unselected in the first
/// round of every pass, so those within their own share may stay, and a pool's worth of the rest.
fn pack_if_many(unused: Vec<&Policy>) {
    let large = unused.into_iter().filter(|policy| policy.bytes > workload::OWN_BYTES);
    let bodies =
        large.filter_map(|it| Some((it.body.as_ref().ok()?, it.bytes - workload::OWN_BYTES)));
    let unpacked = Vec::from_iter(bodies.filter(|(body, _)| body.is_unpacked()));
    if unpacked.iter().map(|(_, bytes)| bytes).sum::<usize>() > workload::POOL_BYTES {
        unpacked.iter().for_each(|(body, _)| body.pack());
    }
}
