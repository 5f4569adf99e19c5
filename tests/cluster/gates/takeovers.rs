//! Keys that must neither go for a moment nor be left behind.

use super::*;

const KEYS: &str = "allNodes: true, labels: {k: v}, taints: [{key: sick, effect: NoSchedule}]";

#[test]
fn keys_pass_to_a_renamed_policy_with_no_gap() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    cluster.policy("old", &format!("{{{KEYS}}}"));
    let mut agent = cluster.run("a", "");
    cluster.policy("new", &format!("{{{KEYS}, when: 'true', setAfter: 1h}}"));
    agent.says("(setAfter)");
    cluster.delete_policy("old");
    let is_gone = |node: &Value| ledger(node)["owners"]["NodePolicy.nodeward.dev/old"].is_null();
    let node = cluster.api.await_node("a", "has followed the deletion", is_gone).unwrap();
    assert_eq!((taints(&node), label(&node, "k")), (vec!["sick"], Some("v")));
    cluster.delete_policy("new");
    cluster.await_keys("a", &before);
}

#[test]
fn a_policy_that_adopts_with_a_false_condition_removes_the_old_controllers_keys_once() {
    let (cluster, host) = (Cluster::new(), Host::new());
    cluster.register("a", "{k: v}", "[{key: sick, effect: NoSchedule}]");
    cluster.policy("p", &format!("{{{KEYS}, when: 'false', existing: Adopt}}"));
    assert_eq!((cluster.settle(&host).len(), labels(&cluster.node("a"))), (0, json!({})));
    cluster.set_taints("[{key: sick, effect: NoSchedule}]");
    assert_eq!((cluster.settle(&host), cluster.writes("a")), (vec!["sick".into()], 1));
}

#[test]
fn a_gpu_keeps_its_operands_and_a_users_opt_out_while_its_label_is_away() {
    const FOUND: &str = "feature.node.kubernetes.io/pci-10de.present";
    let cluster = Cluster::new();
    cluster.install("nvidia").unwrap();
    cluster.api.apply(include_str!("../../../examples/nvidia-cluster-policy.yaml")).unwrap();
    cluster.register(
        "a",
        &format!("{{{FOUND}: 'true', nvidia.com/gpu.deploy.dcgm: 'false'}}"),
        "[]",
    );
    let mut agent = cluster.run("a", "sources: {nvidia: {mode: enforce}}");
    let before = labels(&cluster.node("a"));
    cluster.set_label("a", FOUND, None);
    agent.says("waits for 5m, in case what has vanished returns");
    cluster.set_label("a", FOUND, Some("true"));
    // A repair shows that the agent follows the singleton again.
    cluster.set_label("a", "nvidia.com/gpu.deploy.driver", None);
    let node = cluster.await_label("a", "nvidia.com/gpu.deploy.driver", Some("true"));
    assert_eq!((labels(&node), cluster.writes("a")), (before, 2));
}
