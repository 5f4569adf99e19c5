//! Conditions that a policy sets. `tests/privileged` has them beside a real kubelet.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = "storage-failed";

#[track_caller]
fn await_status(cluster: &Cluster, node: &str, status: Option<&str>) -> Value {
    let has = |node: &Value| condition(node, "StorageFailed")["status"].as_str() == status;
    condition(
        &cluster.api.await_node(node, &format!("has it as {status:?}"), has).unwrap(),
        "StorageFailed",
    )
}

/// As the kubelet and node-problem-detector do it, with a strategic patch.
fn report(cluster: &Cluster, node: &str, item: Value) {
    let patch = json!({"status": {"conditions": [item]}}).to_string();
    cluster.kubectl(&["patch", "node", node, "--subresource=status", "-p", &patch], "").unwrap();
}

#[test]
fn the_recipe_reports_a_sick_node_within_its_limit_and_leaves_no_trace() {
    let (cluster, host) = (Cluster::new(), tempfile::tempdir().unwrap());
    let raid =
        |state: &str| write(host.path(), "etc/nodeward/facts.d/raid", &format!("raid={state}\n"));
    let config = format!("{{nodeStatus: true, hostRoot: {}}}", host.path().display());
    let page = include_str!("../../docs/reference/resources-and-conditions.md");
    let mut policy = yaml(&blocks_in(page, "yaml")[0]);
    cluster.api.try_create(&policy).unwrap();
    (policy["spec"]["setAfter"], policy["spec"]["clearAfter"]) = (json!("0s"), json!("0s"));
    cluster.apply(&policy);
    raid("ok");
    let nodes = ["a", "b", "c"];
    let agents = nodes.map(|node| {
        cluster.register(node, "{}", "[]");
        report(&cluster, node, json!({"type": "Ready", "status": "True"}));
        cluster.run(node, &config)
    });
    let ready = condition(&cluster.node("a"), "Ready");
    assert!(
        nodes
            .iter()
            .all(|node| await_status(&cluster, node, Some("False"))["reason"] == "WhenIsFalse")
    );

    raid("degraded");
    let is_sick = |node: &&str| condition(&cluster.node(node), "StorageFailed")["status"] == "True";
    until("two are sick, and one waits", || {
        let waits = |node: &&str| label(&cluster.node(node), STATE) == Some("waiting");
        nodes.into_iter().filter(is_sick).count() == 2 && nodes.iter().any(waits)
    });
    let sick = nodes.into_iter().find(is_sick).unwrap();
    let first = await_status(&cluster, sick, Some("True"));
    assert_eq!(
        (&first["reason"], &first["message"]),
        (&json!("RaidDegraded"), &json!("The array is degraded"))
    );
    cluster
        .nodeward(&format!("explain {sick} StorageFailed"))
        .ok()
        .says("True (RaidDegraded)")
        .says(POLICY);
    until("it has an Event", || {
        cluster.kubectl(&["get", "events"], "").unwrap().contains("ConditionSet")
    });

    // An old time shows whether anything moves it.
    drop(agents);
    let since = "2026-01-01T00:00:00Z";
    report(&cluster, sick, json!({"type": "StorageFailed", "lastTransitionTime": since}));
    let writes = cluster.writes(sick);
    let agent = cluster.run(sick, &config);
    assert_eq!(cluster.writes(sick), writes);
    raid("failed");
    let has_news =
        |node: &Value| condition(node, "StorageFailed")["message"] == "The array is failed";
    let node = cluster.api.await_node(sick, "has the new message", has_news).unwrap();
    assert_eq!(condition(&node, "StorageFailed")["lastTransitionTime"], since);
    report(&cluster, sick, json!({"type": "StorageFailed", "status": "False"}));
    await_status(&cluster, sick, Some("True"));

    agent.stop();
    cluster.delete_policy(POLICY);
    cluster.run_once(sick, &config);
    cluster.nodeward("cleanup --all").ok();
    for node in nodes.map(|node| cluster.node(node)) {
        assert_eq!((&node["status"]["conditions"], label(&node, STATE)), (&json!([ready]), None));
    }
}

#[test]
fn another_writers_conditions_are_never_lost_to_a_race() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy(
        "p",
        "{allNodes: true, when: has(node.metadata.labels.sick), clearAfter: 0s, conditions: [{type: StorageFailed}]}",
    );
    let _agent = cluster.run("a", "nodeStatus: true");
    let (history, is_over) = (cluster.api.history().unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // It replaces the list under the Node's version too, so it cannot undo the agent.
            for count in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let node = cluster.node("a");
                let list = [condition(&node, "StorageFailed"), json!({"type": "Theirs", "status": "True", "message": format!("{count:06}")})];
                let patch = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "status": {"conditions": list}});
                let _ = cluster.api.patch(&format!("{}/status", node_path("a")), &patch);
                std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..60)));
            }
        });
        let flips = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for is_sick in [true, false].repeat(10) {
                cluster.set_label("a", "sick", is_sick.then_some(""));
                await_status(&cluster, "a", Some(if is_sick { "True" } else { "False" }));
            }
        }));
        is_over.store(true, Ordering::Relaxed);
        flips.unwrap();
    });
    let versions = history.of("a").unwrap();
    let theirs = Vec::from_iter(
        versions.iter().map(|it| condition(it, "Theirs")["message"].as_str().map(str::to_owned)),
    );
    assert!(theirs.is_sorted() && theirs.last().is_some_and(Option::is_some), "{theirs:?}");
}
