//! `kubectl delete` returns once the nodes are clean.

use serde_json::{Value, json};

use crate::support::*;

const FINALIZER: &str = "nodeward.dev/cleanup";
const HOLD_POLICIES: &str = "sources: {policy: {holdDeletion: true}}";

fn await_finalizers(cluster: &Cluster, path: &str, expected: Value) {
    until(&format!("{path} has the finalizers {expected}"), || {
        cluster.api.get(path).unwrap()["metadata"]["finalizers"] == expected
    });
}

/// How often this node's agent has looked for marked nodes.
fn searches(cluster: &Cluster, node: &str) -> usize {
    let requests = cluster.requests(node).unwrap();
    let searches =
        requests.iter().filter(|request| request.resource == "nodes" && request.name != node);
    let cheap = |uri: &str| {
        ["labelSelector=owner.nodeward.dev", "limit=", "NotOlderThan"]
            .iter()
            .all(|p| uri.contains(p))
    };
    searches
        .inspect(|request| assert!(request.verb == "list" && cheap(&request.uri), "{request:?}"))
        .count()
}

#[test]
fn deleting_a_pool_returns_once_no_node_carries_the_label() {
    let cluster = Cluster::with_bootc();
    let before = ["a", "b", "c"].map(|node| cluster.register(node, "{}", "[]"));
    cluster.pool("workers", "{}");
    let [_a, _b, c] = ["a", "b", "c"].map(|node| cluster.run(node, BOOTC));
    let pool = format!("{POOLS}/workers");
    await_finalizers(&cluster, &pool, json!([FINALIZER]));

    c.stop();
    cluster.api.delete(&pool).unwrap();
    until("both have looked", || searches(&cluster, "a") > 0 && searches(&cluster, "b") > 0);
    assert!(cluster.api.find(&pool).unwrap().is_some());
    assert_eq!(label(&cluster.node("c"), MANAGED), Some(""));

    let _c = cluster.spawn("c", BOOTC, &[]);
    cluster
        .kubectl(&["delete", "bootcnodepool", "workers", "--ignore-not-found", "--timeout=60s"], "")
        .unwrap();
    for (node, before) in ["a", "b", "c"].iter().zip(before) {
        assert_eq!(keys(&cluster.node(node)), before);
        assert_eq!(cluster.writes(node), 2);
    }
    let requests = ["a", "b", "c"].map(|node| cluster.requests(node).unwrap()).concat();
    // One adds the finalizer and one removes it. The stop of `c` may cut off its answer.
    let applied =
        requests.iter().filter(|r| r.resource == "bootcnodepools" && r.is_write() && r.code == 200);
    assert!(matches!(applied.count(), 1 | 2));
}

#[test]
fn a_dead_node_delays_a_deletion_only_until_the_timeout() {
    let cluster = Cluster::with_bootc();
    let config = "sources: {bootc: {mode: enforce, cleanupTimeout: 3s}}";
    let before = cluster.register("dead", "{}", "[]");
    cluster.register("alive", "{}", "[]");
    cluster.pool("workers", "{}");
    drop(cluster.run("dead", config));
    let mut alive = cluster.run("alive", config);
    await_finalizers(&cluster, &format!("{POOLS}/workers"), json!([FINALIZER]));

    cluster.kubectl(&["delete", "bootcnodepool", "workers", "--timeout=60s"], "").unwrap();
    alive.says("after 3s. Nodes that still have its keys: dead.");
    let _returned = cluster.run("dead", config);
    assert_eq!(keys(&cluster.node("dead")), before);
}

#[test]
fn an_agent_with_holds_off_and_nothing_to_release_ends_a_hold_and_leaves_other_finalizers() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{nodeSelector: {matchLabels: {pool: other}}, labels: {k: v}}");
    let path = format!("{POLICIES}/p");
    cluster.api.patch(&path, &json!({"metadata": {"finalizers": ["example.com/theirs"]}})).unwrap();
    let agent = cluster.run("a", HOLD_POLICIES);
    await_finalizers(&cluster, &path, json!(["example.com/theirs", FINALIZER]));
    agent.stop();

    cluster.delete_policy("p");
    let _agent = cluster.run("a", "");
    await_finalizers(&cluster, &path, json!(["example.com/theirs"]));
    assert_eq!((cluster.writes("a"), searches(&cluster, "a")), (0, 1));
}

#[test]
fn a_held_policy_is_deleted_through_single_runs_too() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let path = format!("{POLICIES}/p");
    cluster.run_once("a", HOLD_POLICIES);
    cluster.delete_policy("p");
    assert!(cluster.api.find(&path).unwrap().is_some());
    cluster.run_once("a", HOLD_POLICIES);
    assert_eq!((cluster.api.find(&path).unwrap(), keys(&cluster.node("a"))), (None, before));
}

#[test]
fn each_finalizer_write_is_logged_even_if_the_watch_shows_it_before_its_answer() {
    const COUNT: usize = 30;
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let agent = cluster.run("a", HOLD_POLICIES);
    for n in 0..COUNT {
        cluster.policy(&format!("p{n}"), &format!("{{allNodes: true, labels: {{k{n}: v}}}}"));
    }
    until("every hold is logged", || agent.times_said("Added finalizer") == COUNT);
    (0..COUNT).for_each(|n| cluster.delete_policy(&format!("p{n}")));
    until("every end is logged", || agent.times_said("Removed finalizer") == COUNT);
}

#[test]
fn a_hold_that_may_not_be_written_delays_no_key() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.revoke("patch", "nodeward.dev", "nodepolicies");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let mut agent = cluster.run("a", HOLD_POLICIES);
    agent.says("Cannot begin the deletion hold (nodeward.dev/cleanup) on NodePolicy/p");
    assert_eq!(label(&cluster.node("a"), "k"), Some("v"));
    cluster.grant_agents().unwrap();
    await_finalizers(&cluster, &format!("{POLICIES}/p"), json!([FINALIZER]));
}
