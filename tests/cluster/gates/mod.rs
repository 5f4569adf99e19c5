//! Start-up taints. The tests play the kubelet's part. What takes minutes is in
//! `src/agent/simulation/graces`.

mod boots;
mod inputs;
mod lifts;
mod recipes;
mod stuck;
mod takeovers;

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{conditions::write, support::*};

const BOOT: &str = "[{key: boot, effect: NoSchedule}]";
const CNI: &str = "when: \"'kube-system/cni' in readyDaemonSets\"";

/// A `hostRoot` that shows nothing but its boot.
pub struct Host {
    folder: TempDir,
    boots: u8,
    /// Later than this boot, and than any Node that the test registers.
    now: Timestamp,
}

impl Host {
    pub fn new() -> Self {
        let now = Timestamp::now() + SignedDuration::from_hours(1);
        let host = Self { folder: tempfile::tempdir().unwrap(), boots: 0, now };
        host.show_boot();
        host
    }

    /// Its agent must have ended.
    pub fn reboot(&mut self) {
        self.boots += 1;
        self.now += SignedDuration::from_hours(24);
        self.show_boot();
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn config(&self) -> String {
        json!({"hostRoot": self.root(), "sources": {"policy": {"pods": true}}}).to_string()
    }

    fn show_boot(&self) {
        let booted = self.now - SignedDuration::from_hours(2);
        write(self.root(), "proc/sys/kernel/random/boot_id", &format!("boot-{}\n", self.boots));
        write(self.root(), "proc/stat", &format!("cpu 0\nbtime {}\n", booted.as_second()));
    }

    /// The kubelet reports Ready in this boot, with these allocatable resources.
    fn report(&self, cluster: &Cluster, allocatable: &str) {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": self.now});
        let status = json!({
            "nodeInfo": {"bootID": format!("boot-{}", self.boots)},
            "conditions": [ready],
            "allocatable": yaml(allocatable),
        });
        cluster.api.patch("/api/v1/nodes/a/status", &json!({"status": status})).unwrap();
    }
}

/// Each of these is about the Node `a`.
impl Cluster {
    /// A policy that names the taint `boot`.
    fn gate(&self, name: &str, spec: &str) -> Value {
        self.policy(name, &format!("{{{spec}, startupTaints: {BOOT}}}"))
    }

    fn set_taints(&self, taints: &str) {
        self.patch_node("a", json!({"spec": {"taints": yaml(taints)}}));
    }

    #[track_caller]
    fn await_taints(&self, expected: &[&str]) -> Value {
        let has_them = |node: &Value| taints(node) == expected;
        self.api.await_node("a", &format!("has the taints {expected:?}"), has_them).unwrap()
    }

    /// Returns the Node once its ledger says that a taint waits for this very policy.
    #[track_caller]
    fn await_wait_for(&self, policy: &Value) -> Value {
        let Value::String(name) = &policy["metadata"]["name"] else { panic!("{policy}") };
        let waits = |node: &Value| {
            let entry = &ledger(node)["owners"][format!("NodePolicy.nodeward.dev/{name}")];
            entry["uid"] == policy["metadata"]["uid"] && entry["waiting"].is_array()
        };
        self.api.await_node("a", &format!("waits for {name}"), waits).unwrap()
    }

    /// Runs an agent until it has nothing left to do, and returns the Node's taints.
    #[track_caller]
    fn settle(&self, host: &Host) -> Vec<String> {
        self.run("a", &host.config()).stop();
        taints(&self.node("a")).into_iter().map(str::to_owned).collect()
    }

    /// The pod of a DaemonSet in `kube-system`, which is Ready since this time or else is not.
    fn daemon(&self, set: &str, ready_since: Option<Timestamp>) {
        let metadata = json!({"name": "default", "namespace": "kube-system"});
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set, "uid": set, "controller": true});
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": set, "namespace": "kube-system", "ownerReferences": [owner]},
            "spec": {"nodeName": "a", "containers": [{"name": "c", "image": "none"}]},
        });
        self.apply(&pod);
        let status = if ready_since.is_some() { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": ready_since});
        self.set_status(&pod, json!({"conditions": [ready]}));
    }

    /// The CSINode of the Node that exists now.
    fn register_drivers(&self, node: &str, drivers: &[&str]) {
        let uid = &self.node(node)["metadata"]["uid"];
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid});
        let drivers = drivers.iter().map(|name| json!({"name": name, "nodeID": node}));
        self.apply(&json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSINode",
            "metadata": {"name": node, "ownerReferences": [owner]},
            "spec": {"drivers": Vec::from_iter(drivers)},
        }));
    }

    fn register_again(&self, taints: &str) {
        self.api.delete("/api/v1/nodes/a").unwrap();
        self.register("a", "{}", taints);
    }
}
