//! Fields that Kubernetes leaves out of a Node at their zero value.

use serde_json::json;

use crate::support::*;

#[test]
fn a_label_goes_when_its_field_returns_to_zero() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let policies = [
        ("cordoned", "node.spec.unschedulable"),
        ("indexed", "node.spec['unschedulable']"),
        ("present", "has(node.spec.unschedulable)"),
        ("finalized", "size(node.metadata.finalizers) > 0"),
        ("mounted", "'v' in node.status.volumesInUse"),
        ("hot", "node.status.conditions.exists(c, c.reason == 'Hot')"),
    ];
    let set = |is_on: bool| {
        let finalizers = is_on.then_some(["example.com/f"]);
        let patch =
            json!({"metadata": {"finalizers": finalizers}, "spec": {"unschedulable": is_on}});
        cluster.patch_node("a", patch);
        let condition = json!({"type": "Fan", "status": "True", "reason": is_on.then_some("Hot")});
        let status = json!({"volumesInUse": is_on.then_some(["v"]), "conditions": [condition]});
        cluster.set_status(&cluster.node("a"), status);
    };
    set(true);
    for (name, when) in policies {
        cluster
            .apply(&policy(name, json!({"allNodes": true, "when": when, "labels": {name: "y"}})));
    }
    let _agent = cluster.run("a", "");
    policies.iter().for_each(|(name, _)| drop(cluster.await_label("a", name, Some("y"))));
    set(false);
    policies.iter().for_each(|(name, _)| drop(cluster.await_label("a", name, None)));
    cluster.await_problems("a", &[]);
}
