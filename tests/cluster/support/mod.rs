//! Short forms for what most tests do. Everything here panics on an error.

mod chart;
mod commands;
mod docs;
pub mod fault_scene;
mod host;

use std::{ops::Deref, path::Path};

use serde_json::{Value, json};
use testbed::{Agent, Api, Borrowed, ControlPlane, Pool, free_port, http_get, note};
pub use testbed::{must::until, node::*};

pub use self::{chart::*, commands::*, docs::*, host::*};

pub const NODEWARD: &str = env!("CARGO_BIN_EXE_nodeward");
pub const BOOTC: &str = "sources: {bootc: {mode: enforce}}";
pub const MANAGED: &str = "bootc.dev/managed";
pub const POLICIES: &str = "/apis/nodeward.dev/v1alpha1/nodepolicies";
pub const POOLS: &str = "/apis/node.bootc.dev/v1alpha1/bootcnodepools";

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

impl Cluster {
    /// Its agents have the permissions of `examples/rbac.yaml`.
    pub fn without_crds() -> Self {
        let cluster = Self::bare();
        cluster.grant_agents().unwrap();
        cluster
    }

    /// Its agents will have only what the chart gives them.
    pub fn bare() -> Self {
        Self(CONTROL_PLANES.borrow().unwrap())
    }

    /// With those permissions, and the NodePolicy CRD.
    pub fn new() -> Self {
        let mut cluster = Self::without_crds();
        // One server that does not come to serve the CRD must not fail a test that has not begun.
        if let Err(why) = cluster.api.apply(&cluster.crd().unwrap()) {
            note(&format!("a control plane is replaced: {why:#}"));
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

    pub fn spawn_as(&self, kubeconfig: &Path, node: &str, config: &str, flags: &[&str]) -> Running {
        Running(self.spawn_agent_as(kubeconfig, node, config, flags).unwrap())
    }

    /// The same with another binary, such as an earlier release's.
    pub fn spawn_binary(
        &self,
        binary: &Path,
        kubeconfig: &Path,
        node: &str,
        config: &str,
        flags: &[&str],
    ) -> Running {
        let command = self.agent_command_of(binary, kubeconfig, node, config, flags);
        Running(self.launch(&mut command.unwrap()).unwrap())
    }

    /// Runs an agent with `--once`, which must succeed.
    #[track_caller]
    pub fn run_once(&self, node: &str, config: &str) {
        assert_eq!(self.spawn(node, config, &["--once"]).exit_code(), Some(0));
    }

    /// Creates or edits a NodePolicy.
    pub fn policy(&self, name: &str, spec: &str) -> Value {
        self.api.apply_object(&policy(name, yaml(spec))).unwrap()
    }

    pub fn stored_policy(&self, name: &str) -> Value {
        self.api.get(&format!("{POLICIES}/{name}")).unwrap()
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

    /// Waits until the Node's taints have just these keys, in this order.
    #[track_caller]
    pub fn await_taints(&self, node: &str, expected: &[&str]) -> Value {
        let what = format!("has the taints {expected:?}");
        self.api.await_node(node, &what, |node| taints(node) == expected).unwrap()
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

    /// How often this node's agents have tried to write a Node, as the audit log has it.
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

/// A free port, and the configuration with which an agent listens there.
pub fn listening() -> (u16, String) {
    let port = free_port();
    (port, format!("listen: 127.0.0.1:{port}"))
}

/// The answers of the liveness and the readiness probe.
pub fn probes(port: u16) -> [u16; 2] {
    ["/healthz", "/readyz"].map(|path| http_get(port, path).unwrap().0)
}
