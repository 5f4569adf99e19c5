//! `nodeward status --publish`, and what a status means for the agents.

mod agents;
mod faults;
mod statuses;

use serde_json::{Value, json};
use testbed::Request;

use crate::support::*;

const USER: &str = "publisher";
const SETS_K: &str = "{allNodes: true, labels: {k: v}}";

impl Cluster {
    /// tests/cluster/gitops.rs has a publisher with only what the chart grants.
    fn grant_publisher(&self) {
        self.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": USER},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": USER}],
        }));
    }

    /// Starts a publisher, and waits until it has counted the nodes.
    pub fn publish(&self, config: &str) -> Running {
        self.grant_publisher();
        let kubeconfig = self.kubeconfig_as(USER).unwrap();
        let mut publisher = Running(self.spawn_publisher(&kubeconfig, config).unwrap());
        publisher.says("Publishing each");
        publisher
    }

    /// Waits for a status of the policy's present generation that is as `wanted`, and returns it.
    #[track_caller]
    fn await_status(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut policy = Value::Null;
        let result = testbed::until("the status is as wanted", || {
            policy = self.stored_policy(name);
            let status = &policy["status"];
            Ok(status["observedGeneration"] == policy["metadata"]["generation"] && wanted(status))
        });
        assert!(result.is_ok(), "{name} has {}", policy["status"]);
        policy["status"].take()
    }

    #[track_caller]
    pub fn await_condition(&self, name: &str, kind: &str, reason: &str) -> Value {
        self.await_status(name, |status| verdict(status) == [(kind, reason)])
    }

    fn publishers_requests(&self, test: impl Fn(&Request) -> bool) -> usize {
        self.requests(USER).unwrap().into_iter().filter(test).count()
    }
}

/// The conditions that are True, each with its reason.
fn verdict(status: &Value) -> Vec<(&str, &str)> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let true_ones = conditions.filter(|it| it["status"] == "True");
    true_ones.map(|it| (it["type"].as_str().unwrap(), it["reason"].as_str().unwrap())).collect()
}
