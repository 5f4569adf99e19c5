//! Start-up taints. The tests play the kubelet's part. What takes minutes is in
//! `src/agent/simulation/graces`.

mod boots;
mod inputs;
mod lifts;
mod recipes;
mod stuck;
mod takeovers;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

const BOOT: &str = "[{key: boot, effect: NoSchedule}]";
const CNI: &str = "when: \"'kube-system/cni' in readyDaemonSets\"";

/// Each of these is about the Node `a`.
impl Cluster {
    /// A policy that names the taint `boot`.
    fn gate(&self, name: &str, spec: &str) -> Value {
        self.policy(name, &format!("{{{spec}, startupTaints: {BOOT}}}"))
    }

    fn set_taints(&self, taints: &str) {
        self.patch_node("a", json!({"spec": {"taints": yaml(taints)}}));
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
