//! Limits and rollouts, with real Leases.

mod chart;
mod crashes;
mod faults;
mod recipes;

use serde_json::{Value, json};

use crate::support::*;

const SLOTS: &str = "nodeward-slots";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/nodeward-slots/leases";

/// It gives the label `k` to so many of the nodes that have the label `hot`.
fn limited(limit: &str) -> String {
    format!("{{nodeSelector: {{matchLabels: {{hot: ''}}}}, labels: {{k: v}}, limit: {limit}}}")
}

impl Cluster {
    fn leases(&self) -> Vec<Value> {
        let mut list = self.api.get(LEASES).unwrap();
        let mut leases: Vec<Value> = serde_json::from_value(list["items"].take()).unwrap();
        for lease in &mut leases {
            (lease["apiVersion"], lease["kind"]) = (list["apiVersion"].clone(), json!("Lease"));
        }
        leases
    }

    /// The holder of each Lease, sorted.
    fn holders(&self) -> Vec<String> {
        let holder =
            |lease: Value| lease["spec"]["holderIdentity"].as_str().unwrap_or("").to_owned();
        let mut holders = Vec::from_iter(self.leases().into_iter().map(holder));
        holders.sort();
        holders
    }

    fn nodes_that(&self, test: impl Fn(&Value) -> bool) -> Vec<String> {
        let nodes = self.api.get("/api/v1/nodes").unwrap();
        let nodes = nodes["items"].as_array().unwrap().iter().filter(|node| test(node));
        nodes.map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until so many nodes `have` the keys, they alone hold slots, and so many others wait.
    #[track_caller]
    fn await_holders(
        &self,
        have: impl Fn(&Value) -> bool,
        holders: usize,
        waiting: usize,
    ) -> Vec<String> {
        let mut seen = (Vec::new(), Vec::new(), Vec::new());
        let result = testbed::until("the slots are settled", || {
            let waits = |node: &Value| label(node, STATE) == Some("waiting");
            seen = (self.nodes_that(&have), self.holders(), self.nodes_that(waits));
            Ok(seen.0 == seen.1 && (seen.0.len(), seen.2.len()) == (holders, waiting))
        });
        assert!(result.is_ok(), "with keys, with slots, waiting: {seen:?}");
        seen.0
    }

    fn set_condition(&self, node: &str, kind: &str, status: &str) {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}});
        self.set_status(&node, json!({"conditions": [{"type": kind, "status": status}]}));
    }

    fn lease_requests(&self, node: &str) -> Vec<String> {
        let requests = self.requests(node).unwrap().into_iter();
        requests.filter(|it| it.resource == "leases").map(|it| it.verb).collect()
    }
}

fn has_k(node: &Value) -> bool {
    label(node, "k").is_some()
}
