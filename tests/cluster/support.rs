//! Short forms for what most tests do. Everything here panics on an error.

use std::{collections::BTreeMap, ops::Deref};

use serde_json::{Value, json};
use testbed::{Agent, Api, Borrowed, ControlPlane, Pool};

pub const NODEWARD: &str = env!("CARGO_BIN_EXE_nodeward");
pub const BOOTC: &str = "sources: {bootc: {mode: enforce}}";
pub const MANAGED: &str = "bootc.dev/managed";
pub const POLICIES: &str = "/apis/nodeward.dev/v1alpha1/nodepolicies";
pub const POOLS: &str = "/apis/node.bootc.dev/v1alpha1/bootcnodepools";
pub const STATE: &str = "nodeward.dev/state";
pub const LEDGER: &str = "nodeward.dev/ledger";

static CONTROL_PLANES: Pool = Pool::new(NODEWARD);

/// No other test uses it meanwhile, and nothing of an earlier test is left in it.
pub struct Cluster(Borrowed<'static>);

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0
    }
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    testbed::until(what, || Ok(condition())).unwrap();
}

impl Cluster {
    pub fn without_crds() -> Self {
        let cluster = Self::bare();
        cluster.grant_agents().unwrap();
        cluster
    }

    /// Its agents will have only what the chart gives them.
    pub fn bare() -> Self {
        Self(CONTROL_PLANES.borrow().unwrap())
    }

    pub fn new() -> Self {
        let mut cluster = Self::without_crds();
        // One server that does not come to serve the CRD must not fail a test that has not begun.
        if let Err(why) = cluster.api.apply(&cluster.crd().unwrap()) {
            eprintln!("note: a control plane is replaced: {why:#}");
            cluster.0.discard();
            cluster = Self::without_crds();
            cluster.install_policies();
        }
        cluster
    }

    pub fn with_bootc() -> Self {
        let cluster = Self::new();
        cluster.install("bootc").unwrap();
        cluster
    }

    pub fn install_policies(&self) {
        self.api.apply(&self.crd().unwrap()).unwrap();
    }

    /// Registers a Node, and returns its keys.
    pub fn register(&self, name: &str, labels: &str, taints: &str) -> Value {
        keys(&self.api.register(name, yaml(labels), yaml(taints)).unwrap())
    }

    /// Starts an agent, and waits until it has its Node up to date.
    pub fn run(&self, node: &str, config: &str) -> Running {
        Running(self.agent(node, config).unwrap())
    }

    pub fn spawn(&self, node: &str, config: &str, flags: &[&str]) -> Running {
        Running(self.spawn_agent(node, config, flags).unwrap())
    }

    /// Creates or edits a NodePolicy.
    pub fn policy(&self, name: &str, spec: &str) -> Value {
        self.api.apply_object(&policy(name, yaml(spec))).unwrap()
    }

    pub fn delete_policy(&self, name: &str) {
        self.api.delete(&format!("{POLICIES}/{name}")).unwrap();
    }

    /// Creates or edits a BootcNodePool.
    pub fn pool(&self, name: &str, selector: &str) -> Value {
        let pool = json!({
            "apiVersion": "node.bootc.dev/v1alpha1",
            "kind": "BootcNodePool",
            "metadata": {"name": name},
            "spec": {"nodeSelector": yaml(selector), "image": {"ref": "example.com/os:1"}},
        });
        self.api.apply_object(&pool).unwrap()
    }

    pub fn apply(&self, object: &Value) {
        self.api.apply_object(object).unwrap();
    }

    pub fn patch(&self, object: &Value, patch: Value) {
        self.api.patch(&Api::path(object).unwrap(), &patch).unwrap();
    }

    /// Also where a status subresource keeps it out of a plain write.
    pub fn set_status(&self, object: &Value, status: Value) {
        let (path, patch) = (Api::path(object).unwrap(), json!({"status": status}));
        self.api
            .patch(&format!("{path}/status"), &patch)
            .or_else(|_| self.api.patch(&path, &patch))
            .unwrap();
    }

    pub fn delete(&self, object: &Value) {
        self.api.delete(&Api::path(object).unwrap()).unwrap();
    }

    pub fn node(&self, name: &str) -> Value {
        self.api.node(name).unwrap()
    }

    pub fn patch_node(&self, name: &str, patch: Value) {
        self.api.patch(&format!("/api/v1/nodes/{name}"), &patch).unwrap();
    }

    pub fn set_label(&self, node: &str, key: &str, value: Option<&str>) {
        self.patch_node(node, json!({"metadata": {"labels": {key: value}}}));
    }

    pub fn set_annotation(&self, node: &str, key: &str, value: Option<&str>) {
        self.patch_node(node, json!({"metadata": {"annotations": {key: value}}}));
    }

    #[track_caller]
    pub fn await_label(&self, node: &str, key: &str, value: Option<&str>) -> Value {
        let what = format!("has {key} as {value:?}");
        self.api.await_node(node, &what, |node| label(node, key) == value).unwrap()
    }

    /// Waits until the Node has exactly these keys, with no bookkeeping either.
    #[track_caller]
    pub fn await_keys(&self, node: &str, expected: &Value) {
        self.api
            .await_node(node, &format!("is {expected}"), |node| keys(node) == *expected)
            .unwrap();
    }

    #[track_caller]
    pub fn await_problems(&self, node: &str, expected: &[&str]) -> Value {
        self.api
            .await_node(node, &format!("has the problems {expected:?}"), |node| {
                problems(node) == expected
            })
            .unwrap()
    }

    /// Attempts by this node's agents, as the audit log has them.
    pub fn writes(&self, node: &str) -> usize {
        self.node_writes(node).unwrap()
    }

    /// Takes a verb on a resource away from the agents.
    pub fn revoke(&self, verb: &str, group: &str, resource: &str) {
        let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/nodeward";
        let mut rules = self.api.get(path).unwrap()["rules"].take();
        for rule in
            rules.as_array_mut().unwrap().iter_mut().filter(|rule| rule["resources"][0] == resource)
        {
            rule["verbs"].as_array_mut().unwrap().retain(|granted| granted != verb);
        }
        rules.as_array_mut().unwrap().retain(|rule| rule["verbs"] != json!([]));
        self.api.patch(path, &json!({"rules": rules})).unwrap();
        until("the permission is gone", || !self.agents_may(verb, group, resource).unwrap());
    }
}

pub struct Running(pub Agent);

impl Running {
    #[track_caller]
    pub fn says(&mut self, text: &str) -> &mut Self {
        self.0.await_log(text).unwrap();
        self
    }

    pub fn times_said(&self, text: &str) -> usize {
        self.0.log().matches(text).count()
    }

    #[track_caller]
    pub fn stop(mut self) {
        assert_eq!(self.0.terminate().unwrap().code(), Some(0));
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.0.await_exit().unwrap().code()
    }
}

pub fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "nodeward.dev/v1alpha1", "kind": "NodePolicy", "metadata": {"name": name}, "spec": spec})
}

/// All of a Node that an agent could change.
pub fn keys(node: &Value) -> Value {
    let metadata = &node["metadata"];
    json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "spec": node["spec"]})
}

pub fn label<'a>(node: &'a Value, key: &str) -> Option<&'a str> {
    node["metadata"]["labels"][key].as_str()
}

/// The labels that are not bookkeeping.
pub fn labels(node: &Value) -> Value {
    let mut labels: BTreeMap<String, String> =
        serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default();
    labels.retain(|key, _| !key.contains("nodeward.dev/"));
    json!(labels)
}

/// The keys of the taints, in order.
pub fn taints(node: &Value) -> Vec<&str> {
    node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|taint| taint["key"].as_str())
        .collect()
}

pub fn ledger(node: &Value) -> Value {
    serde_json::from_str(node["metadata"]["annotations"][LEDGER].as_str().unwrap_or("null"))
        .unwrap_or_default()
}

/// The ledger's problems, as `Reason key`.
pub fn problems(node: &Value) -> Vec<String> {
    let describe = |note: &Value| {
        let parts = [&note["reason"], &note["key"], &note["resource"]]
            .into_iter()
            .filter_map(Value::as_str);
        parts.collect::<Vec<_>>().join(" ")
    };
    ledger(node)["problems"].as_array().into_iter().flatten().map(describe).collect()
}
