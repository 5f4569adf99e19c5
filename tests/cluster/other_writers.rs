//! Controllers, people and second agents that write the same Node.

use std::thread;

use serde_json::{Value, json};
use testbed::Api;

use crate::support::*;

/// The server records no field managers on an object that began with no fields.
const TRACKED: &str = "{pool: a}";

#[test]
fn another_controllers_taints_survive_concurrent_edits() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let _agent = cluster.run("a", "");
    let foreign = |n: usize| json!({"key": format!("theirs{n}"), "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
    let add = |taint: Value| loop {
        let node = cluster.node("a");
        let mut list = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        list.push(taint.clone());
        let patch = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": list}});
        match cluster.api.patch("/api/v1/nodes/a", &patch) {
            Ok(_) => break,
            Err(error) => assert_eq!(Api::code(&error), Some(409), "{error:#}"),
        }
    };

    // Go on until the two have really collided.
    let (mut added, mut edits) = (0, 0);
    while !cluster.requests("a").unwrap().iter().any(|request| request.code == 409) {
        assert!(added < 1000, "the writers never collided");
        thread::scope(|scope| {
            scope.spawn(|| (added..added + 50).map(foreign).for_each(add));
            for n in edits..edits + 25 {
                cluster.policy(
                    "p",
                    &format!("{{allNodes: true, taints: [{{key: ours{n}, effect: NoSchedule}}]}}"),
                );
            }
        });
        (added, edits) = (added + 50, edits + 25);
    }
    let last = format!("ours{}", edits - 1);
    cluster
        .api
        .await_node("a", "has the last taint", |node| taints(node).contains(&&*last))
        .unwrap();
    cluster.delete_policy("p");
    let theirs: Vec<_> = (0..added).map(foreign).collect();
    cluster
        .await_keys("a", &json!({"labels": null, "annotations": null, "spec": {"taints": theirs}}));
}

#[test]
fn a_fight_ends_in_a_back_off_that_names_the_other_manager() {
    let cluster = Cluster::new();
    cluster.register("a", TRACKED, "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: ours, j: ours}}");
    let mut agent = cluster.run("a", "");
    for _ in 0..5 {
        cluster.set_label("a", "k", Some("theirs"));
        cluster.await_label("a", "k", Some("ours"));
    }
    assert_eq!(problems(&cluster.node("a")), ["Fight label:k"]);
    agent.says("NodePolicy/p manages label k, but someone keeps changing it");

    cluster.patch_node("a", json!({"metadata": {"labels": {"k": "theirs", "j": null}}}));
    assert_eq!(label(&cluster.await_label("a", "j", Some("ours")), "k"), Some("theirs"));
    // Nothing but the end of the back-off brings this on.
    cluster.await_label("a", "k", Some("ours"));
    assert_eq!(cluster.writes("a"), 1 + 5 + 1 + 1);
}

#[test]
fn two_agents_that_agree_make_one_version_a_change() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    let _agents = [cluster.run("a", ""), cluster.run("a", "")];
    let history = cluster.api.history().unwrap();
    for n in 0..10 {
        cluster.policy("p", &format!("{{allNodes: true, labels: {{k: v{n}}}}}"));
        cluster.await_label("a", "k", Some(&format!("v{n}")));
    }
    cluster.delete_policy("p");
    cluster.await_keys("a", &before);
    assert_eq!(history.of("a").unwrap().len(), 11);
}

#[test]
fn two_agents_that_disagree_back_off_and_keep_the_key() {
    let cluster = Cluster::new();
    cluster.register("a", TRACKED, "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v, j: v}}");
    let first = cluster.run("a", "");
    let history = cluster.api.history().unwrap();
    let second = cluster.run("a", "guard: {deny: [j]}");
    until("one backs off", || {
        [&first, &second].iter().any(|agent| agent.times_said("a second nodeward agent") > 0)
    });
    for version in history.of("a").unwrap() {
        assert_eq!(labels(&version), json!({"k": "v", "j": "v", "pool": "a"}));
    }
    assert!(cluster.writes("a") <= 12);
}

#[test]
fn a_key_that_was_there_first_is_reported_with_its_writer() {
    let cluster = Cluster::new();
    cluster.register("a", TRACKED, "[]");
    cluster.kubectl(&["label", "node", "a", "example.com/storage=slow"], "").unwrap();
    cluster.policy("fast-storage", "{allNodes: true, labels: {example.com/storage: fast}}");
    let mut agent = cluster.run("a", "");
    agent.says(
        "NodePolicy/fast-storage wants label example.com/storage=fast, but kubectl-label set it to slow. \
         Remove that label, or set spec.existing to Replace.",
    );
    assert_eq!(label(&cluster.node("a"), STATE), Some("problem"));

    cluster.set_label("a", "example.com/storage", None);
    assert_eq!(
        label(&cluster.await_label("a", STATE, Some("ok")), "example.com/storage"),
        Some("fast")
    );
    agent.says(
        "The KeyTaken problem of NodePolicy/fast-storage with label example.com/storage is over.",
    );
}

#[test]
fn a_damaged_ledger_is_put_back_and_a_newer_one_stops_all_writes() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{k: first}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}, existing: Replace}");
    let mut agent = cluster.run("a", "");
    let sound = keys(&cluster.node("a"));
    for damage in [Some("{\"version\":1,"), None] {
        cluster.set_annotation("a", LEDGER, damage);
        cluster.await_keys("a", &sound);
    }

    cluster.set_annotation("a", LEDGER, Some("{\"version\":2}"));
    agent.says("has format 2");
    cluster.delete_policy("p");
    agent.stop();
    let mut agent = cluster.spawn("a", "", &[]);
    agent.says("has format 2");
    assert_eq!(cluster.writes("a"), 3);
    cluster.set_annotation("a", LEDGER, sound["annotations"][LEDGER].as_str());
    cluster.await_keys("a", &before);
}

#[test]
fn a_paused_node_is_left_alone() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "nodeward.dev/paused", Some("debugging"));
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let mut agent = cluster.run("a", "");
    agent.says("Paused");
    assert_eq!(cluster.writes("a"), 0);
    cluster.set_annotation("a", "nodeward.dev/paused", None);
    cluster.await_label("a", "k", Some("v"));
    agent.says("No longer paused");
}
