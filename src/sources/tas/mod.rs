//! Telemetry Aware Scheduling's TASPolicy: a node labels itself while its own metrics violate
//! a policy's `deschedule` or `labeling` strategy. A policy has no selector.

mod strategy;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use self::strategy::{Policy, Strategies, Values};
use super::{Context, Source};
use crate::{
    model::{
        Claim, HoldReason, Key, Kind, Mode, Node, OwnerId, Problem, Reason, Taints, Verdict, Wish,
        settings::{DnsName, SourceMode},
    },
    plan::{Leftovers, Listing, NodeView, Prospect, Report, Scope},
    snapshot::{
        Input, Object, Query, Resource, Watched,
        metrics::{self, AMBIGUOUS, MOST_NAMES, Reading, ambiguity},
    },
};

const VIOLATING: &str = "violating";
const PREFIX: &str = "telemetry.aware.scheduling.";
const BAD_LABELING: Reason = Reason::fleet_wide("BadLabeling");

impl Watched for Policy {
    const RESOURCE: Resource = Resource {
        group: "telemetry.intel.com",
        versions: &["v1alpha1"],
        kind: "TASPolicy",
        plural: "taspolicies",
    };
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tas {
    pub mode: SourceMode,
    /// Without one, every namespace.
    pub namespace: Option<DnsName>,
}

impl Source for Tas {
    fn kinds(&self) -> &'static [Resource] {
        &[Policy::RESOURCE]
    }

    fn inputs(&self, context: &Context<'_>) -> Vec<Input> {
        let policies = context.snapshot.objects(self.query()).unwrap_or_default();
        let mut inputs = context.metrics.inputs(context.node_name, &fetched(&policies));
        inputs.push(self.query().into());
        inputs
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        let Some(policies) = context.snapshot.objects::<Policy>(self.query()) else {
            return Report::unlisted(Taints::NONE);
        };
        let fetched = fetched(&policies);
        let mut listing = Listing::default();
        // Policies of one name share their labels, so one that is unknown may want them all.
        let mut unknown = BTreeSet::new();
        for policy in &policies {
            let mut owner = super::owner(&Policy::RESOURCE, policy.meta, Verdict::Deleted);
            if !policy.meta.is_terminating() {
                owner.verdict = match values(context, &owner.id, policy, &fetched) {
                    Ok((body, values)) => {
                        let claim = claim(&owner.id, &policy.meta.name, body, &values, view.node());
                        Verdict::Claims(Arc::new(claim))
                    }
                    Err(verdict) => {
                        unknown.insert(&policy.meta.name);
                        verdict
                    }
                };
            }
            listing.owners.push(owner);
        }
        for Object { meta, body } in &policies {
            if unknown.contains(&meta.name) {
                let labels = stale(&meta.name, true, view.node()).into_keys();
                listing.pins.extend(labels.map(|key| (key, None)));
            } else if !meta.is_terminating() {
                let deschedules = body.is_ok_and(|body| body.spec.strategies.deschedule.is_some());
                listing.leftovers.extend(stale(&meta.name, deschedules, view.node()));
            }
        }
        Report::Listed(listing)
    }

    fn scopes<'a>(&'a self, context: Context<'a>) -> Vec<Scope<'a>> {
        let policies = context.snapshot.objects::<Policy>(self.query());
        let claims = move |key: &Key, is_absent: bool| {
            let name = Some(key.name()).filter(|_| key.kind() == Kind::Label)?;
            let may_be_a_policy = match &policies {
                Some(policies) => policies.iter().any(|policy| *policy.meta.name == *name),
                None => !name.contains('/'),
            };
            let deschedule =
                (may_be_a_policy && is_absent).then_some(Prospect::Exactly(Some(VIOLATING)));
            name.starts_with(PREFIX).then_some(Prospect::Anything).or(deschedule)
        };
        vec![Scope { claims: Box::new(claims), kinds: vec![Kind::Label], ..Scope::default() }]
    }

    fn why_unclaimed(&self, context: &Context<'_>, _: &NodeView<'_>, name: &str) -> Vec<String> {
        let policies = context.snapshot.objects::<Policy>(self.query()).unwrap_or_default();
        let gives = |policy: &&Object<'_, Policy>| {
            name == &*policy.meta.name
                || name.starts_with(&format!("{PREFIX}{}/", policy.meta.name))
        };
        let why = |policy: &Object<'_, Policy>| {
            let id = Policy::RESOURCE.owner(policy.meta);
            format!(
                "{id} gives it only while the node's metrics violate a rule, which its agent checks."
            )
        };
        policies.iter().filter(gives).map(why).collect()
    }
}

impl Tas {
    fn query(&self) -> Query {
        Query::all::<Policy>().within(None, self.namespace.as_ref().map(DnsName::as_str))
    }
}

/// The metrics that live policies name. Past the limit, older policies come first.
fn fetched<'a>(policies: &[Object<'a, Policy>]) -> BTreeSet<&'a str> {
    let mut live: Vec<_> = policies.iter().filter(|policy| !policy.meta.is_terminating()).collect();
    live.sort_by_key(|policy| policy.meta.creation_timestamp);
    let mut names = BTreeSet::new();
    for policy in live.iter().filter_map(|policy| policy.body.ok()) {
        let new: BTreeSet<_> = policy.metrics().filter(|name| !names.contains(name)).collect();
        if names.len() + new.len() <= MOST_NAMES {
            names.extend(new);
        }
    }
    names
}

/// The policy with its metrics, or the verdict that holds its labels.
fn values<'a>(
    context: &Context<'a>,
    id: &OwnerId,
    policy: &Object<'a, Policy>,
    fetched: &BTreeSet<&str>,
) -> Result<(&'a Policy, Values<'a>), Verdict> {
    // Only an ambiguous metric is particular to this node. Any other fault is the same on every
    // node, and is not worth a write of each.
    let unknown = |reason, cause: String| {
        let message = format!("The labels of {id} stay as they are, because {cause}.");
        let problem = Problem::new(Some(id), reason, None, message);
        Verdict::broken(problem, reason == AMBIGUOUS, Taints::NONE)
    };
    let invalid = |cause| unknown(Reason::INVALID_OWNER, cause);
    let policy =
        policy.body.map_err(|why| invalid(format!("it cannot be read: {why}. Correct it")))?;
    if let Some(name) = policy.metrics().find(|name| !metrics::is_name(name)) {
        return Err(invalid(format!(
            "{name:?} is no metric name, which has letters, digits, '_', '-', ':' and '.' only"
        )));
    }
    if !policy.metrics().all(|name| fetched.contains(name)) {
        let cause = format!("policies name more than {MOST_NAMES} metrics in all. Use fewer");
        return Err(invalid(cause));
    }
    let mut values = Values::new();
    for name in policy.metrics() {
        let unread = || Verdict::held(HoldReason::Input, Taints::NONE);
        match context.snapshot.metric(name).ok_or_else(unread)? {
            Reading::Value(value) => drop(values.insert(name, value)),
            Reading::Missing => {}
            Reading::Ambiguous => return Err(unknown(AMBIGUOUS, ambiguity(name))),
        }
    }
    Ok((policy, values))
}

fn claim(id: &OwnerId, name: &str, policy: &Policy, values: &Values<'_>, node: &Node) -> Claim {
    let Strategies { deschedule, labeling } = &policy.spec.strategies;
    let mut claim = Claim::default();
    if deschedule.as_ref().is_some_and(|strategy| !strategy.violations(values).is_empty()) {
        let key = Key::label(name);
        let mode = if node.get(&key).is_none_or(is_upstreams) { Mode::Adopt } else { Mode::Keep };
        claim.keys.insert(key, Wish::Set { value: VIOLATING.into(), mode });
    }
    match labeling.as_ref().map(|strategy| strategy.labels(values)) {
        Some(Ok(labels)) => {
            for (label, value) in labels {
                claim.adopt(Key::label(&format!("{PREFIX}{name}/{label}")), value);
            }
        }
        Some(Err(why)) => {
            let message = format!(
                "{id} gives no labels under {PREFIX}{name}/, because {why}. Correct its labeling rules."
            );
            claim.problems.push(Problem::new(Some(id), BAD_LABELING, None, message));
        }
        None => {}
    }
    claim
}

/// Old releases of upstream wrote `null` where they meant to remove the label.
fn is_upstreams(value: &str) -> bool {
    value == VIOLATING || value == "null"
}

/// The labels on the Node that policies of this name answer for. They go unless one is due.
fn stale(name: &str, deschedules: bool, node: &Node) -> Leftovers {
    let own = Key::label(name);
    let own = (deschedules && node.get(&own).is_some_and(is_upstreams)).then_some(own);
    let prefix = format!("{PREFIX}{name}/");
    let prefixed = node.keys.range(Key::label(&prefix)..).map(|(key, _)| key);
    let prefixed =
        prefixed.take_while(|key| key.kind() == Kind::Label && key.name().starts_with(&prefix));
    let why = format!("no violated rule of TASPolicy {name} gives it");
    prefixed.cloned().chain(own).map(|key| (key, why.clone())).collect()
}
