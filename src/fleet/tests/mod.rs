//! The commands' judgements, made offline from saved Nodes and policies.

mod cleanup;
mod explain;
mod owner_name;
mod preview;
mod status;

use futures::FutureExt;
use serde_json::{Value, json};

use super::{
    forecast::{Forecast, Forecaster},
    objects::Proposal,
};
use crate::{config::Config, model::bookkeeping};

/// Specs of a policy, and what a Node has.
pub const SETS_A: &str = "allNodes: true, labels: {a: ours}";
pub const HAS_A: &str = "metadata: {labels: {a: theirs}}";
pub const LIFTS_T: &str = "allNodes: true, startupTaints: [{key: t, effect: NoSchedule}]";
pub const HAS_T: &str = "spec: {taints: [{key: t, effect: NoSchedule}]}";

/// `members` are those of a YAML map, without its braces.
fn map(members: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{members}}}")).unwrap()
}

pub fn policy(name: &str, spec: &str) -> Value {
    json!({
        "apiVersion": "nodeward.dev/v1alpha1",
        "kind": "NodePolicy",
        "metadata": {"name": name, "uid": name, "generation": 1},
        "spec": map(spec),
    })
}

#[derive(Clone)]
pub struct SavedNode(Value);

pub fn node(members: &str) -> SavedNode {
    SavedNode(json!({"metadata": {"resourceVersion": "1"}, "spec": {}})).edited(members)
}

/// It has no room for a [`large`] policy.
fn nearly_full() -> SavedNode {
    node(&format!("metadata: {{annotations: {{theirs: {}}}}}", "x".repeat(252 << 10)))
}

fn large(name: &str) -> Value {
    let labels = Value::from_iter((0..200).map(|n| (format!("{name}-{n}"), "v")));
    policy(name, &format!("allNodes: true, labels: {labels}"))
}

impl SavedNode {
    /// After another writer's merge patch.
    pub fn edited(mut self, members: &str) -> Self {
        merge(&mut self.0, &map(members));
        self
    }

    pub fn paused(self) -> Self {
        self.edited(&format!("metadata: {{annotations: {{{}: 'true'}}}}", bookkeeping::PAUSED))
    }

    /// After its agent has acted on `policies`.
    pub fn after(mut self, policies: &[Value]) -> Self {
        let at = self.forecast("n", policies);
        merge(&mut self.0, &at.node.patch(&at.plan.edits));
        self
    }

    /// `policies` are all that exist.
    pub fn forecast(&self, name: &str, policies: &[Value]) -> Forecast {
        // With no saved policy at all, it would be unknown whether the cluster has any.
        let bystander = policy("bystander", "nodeSelector: {matchLabels: {never: set}}");
        let saved = policies.iter().cloned().chain([bystander]).collect();
        let proposal = Proposal { saved, ..Proposal::default() };
        let mut config = Config::default();
        config.guard.allow_no_execute = true;
        let mut forecaster = Forecaster::new(&config, None, &proposal, false);
        forecaster.forecast(name, &self.0.to_string()).now_or_never().unwrap().unwrap()
    }
}

fn merge(object: &mut Value, patch: &Value) {
    let Value::Object(members) = patch else { return object.clone_from(patch) };
    for (name, value) in members {
        merge(&mut object[name], value);
    }
    if let Value::Object(members) = object {
        members.retain(|_, value| !value.is_null());
    }
}
