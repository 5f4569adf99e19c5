//! What the publisher writes, and at what cost.

use testbed::{http_get, sample};

use super::*;
use crate::{
    inventory::inventory_of,
    monitoring::{MANUAL, PUBLISHERS_PART, named},
};

#[test]
fn each_policy_gets_its_verdict_and_its_metrics_from_one_list_of_the_nodes() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{taken: theirs}", "[]");
    let _agent = cluster.run("a", "");
    let publisher = cluster.publish(&config);
    let cases = [
        ("good", SETS_K, "Ready", "Followed"),
        ("dry", "{allNodes: true, dryRun: true, labels: {taken: ours}}", "Ready", "DryRun"),
        ("idle", "{nodeSelector: {matchLabels: {no: where}}}", "Ready", "NoNodes"),
        (
            "slip",
            "{nodeSelector: {matchLabels: {no: where}}, when: conditions.Ready}",
            "Stalled",
            "InvalidExpression",
        ),
        ("taken", "{allNodes: true, labels: {taken: ours}}", "Stalled", "KeyTaken"),
        (
            "typo",
            "{nodeSelector: {matchLabels: {no: where}}, when: '1 +'}",
            "Stalled",
            "InvalidOwner",
        ),
    ];
    cases.iter().for_each(|(name, spec, ..)| drop(cluster.policy(name, spec)));
    cases.iter().for_each(|(name, _, kind, why)| drop(cluster.await_condition(name, kind, why)));
    assert_eq!(
        cluster.stored_policy("good")["status"]["nodes"],
        yaml(
            "{selected: 1, matched: 1, current: 1, pending: 0, waiting: 0, limited: 0, problem: 0, notReady: 0}"
        )
    );

    for (series, value) in [
        (r#"policy_stalled{policy="taken",reason="KeyTaken"}"#, 1.0),
        (r#"policy_nodes{policy="taken",state="problem"}"#, 1.0),
        (r#"policy_ready{policy="taken"}"#, 0.0),
        (r#"policy_ready{policy="good"}"#, 1.0),
        ("publisher_healthy", 1.0),
    ] {
        assert_eq!(sample(port, series).unwrap(), Some(value), "{series}");
    }
    let page = http_get(port, "/metrics").unwrap().1;
    let samples = Vec::from_iter(page.lines().filter(|line| !line.starts_with('#'))).join("\n");
    assert_eq!(named(&samples), named(MANUAL.split_once(PUBLISHERS_PART).unwrap().1));
    assert!(
        named(&samples)
            .is_superset(&named(include_str!("../../../daemonset/files/publisher-alerts.yaml")))
    );

    cluster.set_label("a", "taken", None);
    cluster.delete_policy("typo");
    cluster.delete_policy("slip");
    let good = cluster.policy("good", "{allNodes: true, labels: {k: edited}}");
    cluster.await_condition("taken", "Ready", "Followed");
    cluster.await_condition("good", "Ready", "Followed");
    until("none is stalled", || !http_get(port, "/metrics").unwrap().1.contains("policy_stalled{"));
    cluster.patch(&good, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    cluster.delete(&good);
    cluster.await_condition("good", "Reconciling", "Deleting");
    assert_eq!(cluster.publishers_requests(|it| it.uri.contains("nodes?&limit=250")), 1);
    publisher.stop();
}

#[test]
fn a_new_node_does_not_end_ready_and_a_second_publisher_writes_nothing() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let _agent = cluster.run("a", "");
    cluster.policy("p", SETS_K);
    let first = cluster.publish("");
    let ready = cluster.await_condition("p", "Ready", "Followed");
    first.stop();

    cluster.register("b", "{}", "[]");
    let _publishers = [cluster.publish(""), cluster.publish("")];
    let status = cluster.await_status("p", |status| status["nodes"]["pending"] == 1);
    assert_eq!(verdict(&status), [("Ready", "Followed")]);
    let since = |status: &Value| status["conditions"][0]["lastTransitionTime"].clone();
    assert_eq!(since(&status), since(&ready));

    // Another policy's status shows that both have had the time for more writes.
    cluster.policy("q", "{allNodes: true}");
    cluster.await_condition("q", "Reconciling", "Pending");
    assert_eq!(
        cluster.publishers_requests(|it| it.name == "p" && it.is_write() && it.code == 200),
        2
    );

    cluster.policy("p", "{allNodes: true, labels: {k: edited}}");
    cluster.await_condition("p", "Reconciling", "Pending");
}

#[test]
fn what_a_policy_reads_of_a_node_is_watched_too() {
    let (cluster, config) = (Cluster::new(), "sources: {policy: {pods: true}}");
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, when: size(csiDrivers) > 0, labels: {k: v}}");
    cluster.run_once("a", config);
    let _publisher = cluster.publish(config);
    assert_eq!(cluster.await_condition("p", "Ready", "Followed")["nodes"]["matched"], 0);
    cluster.apply(&yaml(
        "{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a},
          spec: {drivers: [{name: disk.example.com, nodeID: a}]}}",
    ));
    cluster.await_status("p", |status| status["nodes"]["matched"] == 1);
}

#[test]
fn a_nodes_inventory_is_watched_too() {
    let cluster = Cluster::new();
    cluster.install_inventories();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, when: \"host.local.rack == 'r12'\", labels: {k: v}}");
    let _publisher = cluster.publish("inventory: true");
    assert_eq!(cluster.await_condition("p", "Reconciling", "Pending")["nodes"]["matched"], 0);
    cluster.apply(&inventory_of(&cluster.node("a")));
    cluster.await_status("p", |status| status["nodes"]["matched"] == 1);
}
