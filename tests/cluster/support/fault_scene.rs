//! Where the rows of `docs/internals/faults.md` are tested: one agent that uses [`EveryFeature`],
//! behind a proxy.

use serde_json::{Value, json};
use testbed::{EveryFeature, Proxy};

use super::*;

/// The writes for one [`Scene::want`]: the Node's status, and then the rest.
pub const CHANGE: usize = 2;
const RESOURCE: &str = "example.com/k";

pub struct Scene {
    pub agent: Running,
    pub proxy: Proxy,
    pub features: EveryFeature,
    pub cluster: Cluster,
    /// The Node as it would be without nodeward.
    before: Value,
    /// The versions of its slot and its inventory.
    versions: Value,
    first_writes: usize,
}

impl Scene {
    /// The Node `a` has every feature's keys, and `k=0` in place of someone else's value.
    pub fn new() -> Self {
        Self::on(Cluster::new())
    }

    pub fn on(cluster: Cluster) -> Self {
        let features = EveryFeature::install(&cluster).unwrap();
        let (before, proxy) = (register(&cluster), cluster.proxy("a").unwrap());
        cluster.policy("p", &wanting(0));
        let agent = cluster.spawn_as(&proxy.kubeconfig, "a", &features.config().to_string(), &[]);
        let versions = Value::Null;
        let mut scene = Self { agent, proxy, features, cluster, before, versions, first_writes: 0 };
        scene.start_counting();
        scene
    }

    /// Waits until the Node is as [`Self::new`] says. What happened until then does not count.
    pub fn start_counting(&mut self) {
        self.versions = self.await_value(0);
        self.first_writes += self.writes();
    }

    /// Edits the policy `p`. The Node needs a slot to follow.
    pub fn want(&self, value: usize) {
        self.cluster.policy("p", &wanting(value));
    }

    /// Waits until the Node has followed, and has given that slot back.
    pub fn await_value(&self, value: usize) -> Value {
        let node = self.cluster.await_label("a", "k", Some(&value.to_string()));
        assert_eq!(node["status"]["capacity"][RESOURCE], (value + 1).to_string());
        EveryFeature::await_on(&self.cluster.api, "a").unwrap()
    }

    /// Starts another agent for `a`, whose configuration is `config`.
    pub fn spawn_with(&self, config: &Value) -> Running {
        let kubeconfig = &self.proxy.kubeconfig;
        self.cluster.spawn_as(kubeconfig, "a", &config.to_string(), &[])
    }

    pub fn spawn(&self) -> Running {
        self.spawn_with(&self.features.config())
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.agent.0.kill();
    }

    /// Replaces the agent, and waits until the new one has the Node up to date.
    pub fn restart(&mut self) {
        self.kill();
        self.agent = self.spawn();
        self.agent.says("and its owners.");
    }

    /// How many writes of the Node took effect since [`Self::start_counting`].
    pub fn writes(&self) -> usize {
        self.cluster.accepted_node_writes("a").unwrap() - self.first_writes
    }

    /// Waits until no policy has left anything on the Node or beside it.
    pub fn await_release(&self) {
        self.cluster.await_keys("a", &self.before);
        let status = self.cluster.node("a")["status"].take();
        assert_eq!([&status["capacity"], &status["conditions"]], [&Value::Null; 2]);
        let has_none = |slot: &Value| slot["spec"]["holderIdentity"] != "a";
        until("the slots are free", || {
            EveryFeature::slots(&self.cluster.api).unwrap().iter().all(has_none)
        });
    }

    /// The fault has cost this many writes, and has not touched the slot or the inventory.
    #[track_caller]
    pub fn end_after(self, writes: usize) {
        assert!(EveryFeature::are_on(&self.cluster.node("a")));
        assert_eq!(EveryFeature::await_on(&self.cluster.api, "a").unwrap(), self.versions);
        assert_eq!(self.writes(), writes);
        self.end();
    }

    /// Without its owners, the Node ends as it began.
    pub fn end(self) {
        self.features.delete_owners(&self.cluster.api).unwrap();
        self.cluster.kubectl(&["delete", "nodepolicies", "--all"], "").unwrap();
        self.await_release();
        self.agent.stop();
    }
}

/// Registers `a`, and returns the keys that it has once its start-up taint is gone.
pub fn register(cluster: &Cluster) -> Value {
    let taints =
        ["foreign", EveryFeature::GATE].map(|key| json!({"key": key, "effect": "NoSchedule"}));
    let mut keys = cluster.register("a", "{k: theirs}", &json!(taints).to_string());
    keys["spec"]["taints"] = json!([taints[0]]);
    keys
}

/// The spec of `p`.
pub fn wanting(value: usize) -> String {
    let spec = json!({
        "allNodes": true,
        "existing": "Replace",
        "labels": {"k": value.to_string()},
        "resources": {RESOURCE: value + 1},
        "rollout": {"atOnce": 1},
    });
    spec.to_string()
}
