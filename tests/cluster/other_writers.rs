//! Controllers, people and second agents that write the same Node.

use std::thread;

use serde_json::{Value, json};
use testbed::{Api, EveryFeature};

use crate::support::{fault_scene::*, *};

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
    let mut scene = Scene::new();
    let cluster = &scene.cluster;
    for _ in 0..5 {
        cluster.set_label("a", "k", Some("theirs"));
        cluster.await_label("a", "k", Some("0"));
    }
    assert_eq!(problems(&cluster.node("a")), ["Fight label:k"]);
    scene.agent.says("NodePolicy/p manages label k, but someone keeps changing it");

    cluster.patch_node(
        "a",
        json!({"metadata": {"labels": {"k": "theirs", "example.com/rack": null}}}),
    );
    assert_eq!(
        label(&cluster.await_label("a", "example.com/rack", Some("r1")), "k"),
        Some("theirs")
    );
    // Nothing but the end of the back-off brings this on.
    cluster.await_label("a", "k", Some("0"));
    scene.end_after(5 + 1 + 1);
}

#[test]
fn two_agents_that_agree_make_one_version_a_change() {
    let scene = Scene::new();
    let mut second = scene.spawn();
    second.says("and its owners.");
    for n in 0..10 {
        scene.cluster.policy("q", &format!("{{allNodes: true, labels: {{j: v{n}}}}}"));
        scene.cluster.await_label("a", "j", Some(&format!("v{n}")));
    }
    assert_eq!(scene.writes(), 10);
    // Both want a slot for this one.
    scene.want(1);
    scene.await_value(1);
    scene.end();
}

#[test]
fn two_agents_that_disagree_back_off_and_keep_the_key() {
    let scene = Scene::new();
    let (history, mut config) = (scene.cluster.api.history().unwrap(), scene.features.config());
    config["guard"] = json!({"deny": ["k"]});
    let second = scene.spawn_with(&config);
    until("one backs off", || {
        [&scene.agent, &second].iter().any(|agent| agent.times_said("a second nodeward agent") > 0)
    });
    for version in history.of("a").unwrap() {
        assert!(label(&version, "k") == Some("0") && EveryFeature::are_on(&version), "{version}");
    }
    assert!(scene.writes() <= 11);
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
    let mut scene = Scene::new();
    let cluster = &scene.cluster;
    let sound = cluster.node("a");
    for damage in [Some("{\"version\":1,"), None] {
        cluster.set_annotation("a", LEDGER, damage);
        cluster.await_keys("a", &keys(&sound));
    }

    cluster.set_annotation("a", LEDGER, Some("{\"version\":2}"));
    scene.agent.says("has format 2");
    scene.want(1);
    scene.agent = scene.spawn();
    scene.agent.says("has format 2");
    assert_eq!(scene.writes(), 2);

    // This one is readable, but has a kind of key that a later release added.
    let mut later = ledger(&sound);
    let record = "/owners/NodePolicy.nodeward.dev~1checked/set";
    later.pointer_mut(record).unwrap()["feature:Later"] = json!("True");
    cluster.set_annotation("a", LEDGER, Some(&later.to_string()));
    scene.await_value(1);
    let mut now = ledger(&cluster.node("a"));
    let kept = now.pointer_mut(record).unwrap().as_object_mut().unwrap().remove("feature:Later");
    assert_eq!(kept, Some(json!("True")));
    cluster.set_annotation("a", LEDGER, Some(&now.to_string()));
    scene.end_after(2 + CHANGE);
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
