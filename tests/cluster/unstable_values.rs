//! A computed value that keeps changing does not make the agent keep writing.

use testbed::{Fault, http_get, sample};

use crate::support::*;

const FOLLOWS_A_NOTE: &str =
    "{allNodes: true, labelsFrom: {copy: \"node.metadata.annotations['note']\"}}";

#[test]
fn a_server_that_asks_for_a_rest_gets_it_while_a_value_changes_and_the_agent_is_not_ready() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "note", Some("v0"));
    cluster.policy("p", FOLLOWS_A_NOTE);
    let proxy = cluster.proxy("a").unwrap();
    let mut agent = cluster.spawn_as(&proxy.kubeconfig, "a", &config, &[]);
    agent.says("Watching Node/a");
    proxy.inject(|method, _| (method == "PATCH").then_some(Fault::Busy(60)));
    let passes = || sample(port, "plan_seconds_count").unwrap();
    // The value that the Node has is among them, and needs no write.
    for value in ["v1", "v2", "v0", "v3", "v4"] {
        let before = passes();
        cluster.set_annotation("a", "note", Some(value));
        until("it has made a pass", || passes() > before && proxy.faults() > 0);
    }
    until("it is not ready", || http_get(port, "/readyz").unwrap().0 == 503);
    assert_eq!(proxy.faults(), 1);
}

#[test]
fn a_value_that_keeps_changing_gets_a_back_off_and_a_problem() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "note", Some("v0"));
    cluster.policy("p", FOLLOWS_A_NOTE);
    let mut agent = cluster.run("a", "");
    for value in (1..=5).map(|n| format!("v{n}")) {
        cluster.set_annotation("a", "note", Some(&value));
        cluster.await_label("a", "copy", Some(&value));
    }
    cluster.await_problems("a", &["UnstableValue label:copy"]);
    agent.says("keeps computing a new value for label copy");
    let before = cluster.writes("a");
    (6..20).for_each(|n| cluster.set_annotation("a", "note", Some(&format!("v{n}"))));
    cluster.policy("q", "{allNodes: true, labels: {k: v}}");
    cluster.await_label("a", "k", Some("v"));
    // On a slow machine the first back-off may end meanwhile.
    assert!(cluster.writes("a") <= before + 3);
}
