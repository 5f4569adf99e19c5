//! Pool membership. The source's own tests have every case; these show it on the real CRDs.

use serde_json::{Value, json};

use crate::support::*;

const NO_HOLD: &str = "sources: {bootc: {mode: enforce, holdDeletion: false}}";

/// What upstream's controller makes for a member.
fn create_bootc_node(cluster: &Cluster, node: &str, pool: &Value) {
    let reference = json!({
        "apiVersion": pool["apiVersion"],
        "kind": pool["kind"],
        "name": pool["metadata"]["name"],
        "uid": pool["metadata"]["uid"],
        "controller": true,
    });
    let bootc_node = json!({
        "apiVersion": pool["apiVersion"],
        "kind": "BootcNode",
        "metadata": {"name": node, "ownerReferences": [reference]},
        "spec": {"desiredImage": format!("example.com/os@sha256:{}", "0".repeat(64)), "desiredImageState": "Staged"},
    });
    cluster.api.create(&bootc_node).unwrap();
}

#[test]
fn deleting_a_pool_while_the_agent_is_down_still_unlabels() {
    let cluster = Cluster::with_bootc();
    let samples = testbed::upstream_texts("bootc/samples").unwrap().into_iter();
    let before = cluster.register("a", "{node-role.kubernetes.io/worker: ''}", "[]");
    for pool in samples.chain([include_str!("../../examples/bootc-pool.yaml").to_owned()]) {
        cluster.kubectl(&["apply", "-f", "-"], &pool).unwrap();
        cluster.run("a", NO_HOLD).stop();
        assert_eq!(label(&cluster.node("a"), MANAGED), Some(""));
        cluster.kubectl(&["delete", "-f", "-"], &pool).unwrap();
        cluster.run("a", NO_HOLD).stop();
        assert_eq!(keys(&cluster.node("a")), before);
    }
}

#[test]
fn a_label_that_leaked_before_the_agent_came_goes() {
    let cluster = Cluster::with_bootc();
    cluster.register("a", "{bootc.dev/managed: ''}", "[]");
    let mut agent = cluster.run("a", BOOTC);
    agent.says("Swept label bootc.dev/managed, because no BootcNodePool selects this node.");
    assert_eq!(keys(&cluster.node("a")), yaml("{labels: null, annotations: null, spec: {}}"));
}

#[test]
fn the_label_survives_a_move_and_goes_when_upstream_lets_go_of_the_node() {
    let cluster = Cluster::with_bootc();
    cluster.register("a", "{blue: ''}", "[]");
    cluster.pool("green", "{matchLabels: {green: ''}}");
    let blue = cluster.pool("zz-blue", "{matchLabels: {blue: ''}}");
    create_bootc_node(&cluster, "a", &blue);
    let mut agent = cluster.run("a", BOOTC);
    let history = cluster.api.history().unwrap();
    let await_holder = |pool: &str| {
        let id = format!("BootcNodePool.node.bootc.dev/{pool}");
        let holds =
            |node: &Value| problems(node).is_empty() && ledger(node)["owners"][&id].is_object();
        cluster.api.await_node("a", &format!("belongs to {pool}"), holds).unwrap();
    };

    cluster.set_label("a", "green", Some(""));
    agent.says("BootcNodePool/green selects this node, but its label bootc.dev/managed belongs to BootcNodePool/zz-blue");
    cluster.set_label("a", "blue", None);
    await_holder("green");
    cluster.set_label("a", "green", None);
    await_holder("zz-blue");
    assert!(history.of("a").unwrap().iter().all(|version| label(version, MANAGED) == Some("")));

    cluster.api.delete("/apis/node.bootc.dev/v1alpha1/bootcnodes/a").unwrap();
    cluster.await_keys("a", &yaml("{labels: null, annotations: null, spec: {}}"));
    for request in
        cluster.requests("a").unwrap().iter().filter(|request| request.resource == "bootcnodes")
    {
        assert_eq!((&*request.name, request.is_write()), ("a", false));
    }
}

#[test]
fn a_pool_with_an_invalid_selector_keeps_its_members_and_writes_no_other_node() {
    let cluster = Cluster::with_bootc();
    cluster.register("member", "{pool: a}", "[]");
    cluster.register("other", "{}", "[]");
    cluster.pool("workers", "{matchLabels: {pool: a}}");
    let [_member, mut other] = ["member", "other"].map(|node| cluster.run(node, BOOTC));
    cluster.pool("workers", "{matchExpressions: [{key: pool, operator: Within}]}");
    assert_eq!(label(&cluster.await_problems("member", &["InvalidOwner"]), MANAGED), Some(""));
    other.says("BootcNodePool/workers cannot be read");
    assert_eq!(cluster.writes("other"), 0);
}
