//! More policies than a Node has room for, values that keep changing, and inputs that few nodes need.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};
use testbed::{Fault, Reply, Server, free_port, http_get, sample};

use crate::support::*;

const FOLLOWS_A_NOTE: &str =
    "{allNodes: true, labelsFrom: {copy: \"node.metadata.annotations['note']\"}}";

fn with_labels(name: &str, count: usize) -> Value {
    let labels = (0..count).map(|n| (format!("example.com/{name}-{n}"), "v".repeat(40)));
    policy(name, json!({"allNodes": true, "labels": Value::from_iter(labels)}))
}

fn listening() -> (u16, String) {
    let port = free_port();
    (port, format!("listen: '127.0.0.1:{port}'"))
}

#[test]
fn policies_that_do_not_fit_share_a_problem_and_another_taint_is_still_repaired() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster
        .policy("keeper", "{allNodes: true, priority: -1, taints: [{key: t, effect: NoSchedule}]}");
    cluster.run("a", "").stop();
    (0..23).for_each(|n| cluster.apply(&with_labels(&format!("p{n:02}"), 256)));
    let mut agent = cluster.run("a", "");
    agent.says("keep what they have and get no more");
    let node = cluster.node("a");
    assert_eq!((problems(&node), label(&node, STATE)), (vec!["NoRoom".into()], Some("problem")));
    let has = |name| label(&node, &format!("example.com/{name}-255")).is_some();
    assert_eq!((has("p00"), has("p22")), (true, false));

    cluster.patch_node("a", json!({"spec": {"taints": null}}));
    cluster.await_keys("a", &keys(&node));
    assert!(cluster.requests("a").unwrap().iter().all(|request| !request.uri.contains("dryRun")));
    assert_eq!(cluster.writes("a"), 3);
}

#[test]
fn a_new_node_gets_what_fits_in_rank_order_and_loses_its_start_up_taint_in_one_write() {
    let cluster = Cluster::new();
    (0..40).for_each(|n| cluster.apply(&with_labels(&format!("p{n:02}"), 4)));
    cluster.policy("gate", "{allNodes: true, startupTaints: [{key: boot, effect: NoSchedule}]}");
    cluster.policy("urgent", "{allNodes: true, priority: 1, labels: {urgent: v}}");
    cluster.register("a", "{}", "[{key: boot, effect: NoSchedule}]");
    cluster.set_annotation("a", "theirs", Some(&"x".repeat(244 * 1024)));
    cluster.run("a", "").stop();
    let node = cluster.node("a");
    let has = Vec::from_iter((0..40).map(|n| label(&node, &format!("example.com/p{n:02}-3"))));
    assert!(has[0].is_some() && has[39].is_none() && has.is_sorted_by_key(Option::is_none));
    assert_eq!((label(&node, "urgent"), taints(&node).len()), (Some("v"), 0));
    assert_eq!(problems(&node), ["NoRoom"]);

    let _agent = cluster.run("a", "");
    assert_eq!(cluster.writes("a"), 1);
    cluster.set_annotation("a", "theirs", None);
    assert!(label(&cluster.await_label("a", STATE, Some("ok")), "example.com/p39-3").is_some());
}

#[test]
fn a_server_that_asks_for_a_rest_gets_it_while_a_value_changes_and_the_agent_is_not_ready() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "note", Some("v0"));
    cluster.policy("p", FOLLOWS_A_NOTE);
    let proxy = cluster.proxy("a").unwrap();
    let mut agent = Running(cluster.spawn_agent_as(&proxy.kubeconfig, "a", &config, &[]).unwrap());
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
fn an_agent_that_cannot_write_is_not_ready_until_it_can() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let mut agent = cluster.run("a", &config);
    let probes = || ["/healthz", "/readyz"].map(|path| http_get(port, path).unwrap().0);
    cluster.revoke("patch", "", "nodes");
    assert_eq!(probes(), [200, 200]);
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    agent.says("Cannot write Node/a");
    until("it is not ready", || probes() == [200, 503]);
    assert!(http_get(port, "/readyz").unwrap().1.contains("cannot write Node/a"));
    cluster.grant_agents().unwrap();
    until("it is ready", || probes() == [200, 200]);
    assert_eq!(label(&cluster.node("a"), "k"), Some("v"));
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

/// A metrics page that counts its scrapes, and can be made to wait.
struct Page {
    scrapes: Arc<AtomicUsize>,
    stalls: Arc<AtomicBool>,
    config: String,
    _server: Server,
}

fn page() -> Page {
    let (scrapes, stalls) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
    let (count, gate) = (scrapes.clone(), stalls.clone());
    let server = Server::start(false, move |_, _| {
        count.fetch_add(1, Relaxed);
        while gate.load(Relaxed) {
            sleep(Duration::from_millis(10));
        }
        Reply::Whole(200, "load 9\nheat 9\n".into())
    })
    .unwrap();
    let config = format!("metrics: {{url: 'http://127.0.0.1:{}/', interval: 1m}}", server.port);
    Page { scrapes, stalls, config, _server: server }
}

#[test]
fn a_policy_that_names_another_metric_leaves_the_old_answer_and_the_timers_standing() {
    let (cluster, page) = (Cluster::new(), page());
    cluster.register("a", "{}", "[]");
    cluster.policy("busy", "{allNodes: true, when: metrics.load > 8, labels: {busy: v}}");
    cluster
        .policy("slow", "{allNodes: true, when: metrics.load > 8, setAfter: 1h, labels: {s: v}}");
    let agent = cluster.run("a", &page.config);
    cluster.await_label("a", "busy", Some("v"));

    page.stalls.store(true, Relaxed);
    cluster.policy("hot", "{allNodes: true, when: metrics.heat > 8, labels: {hot: v}}");
    until("it asks for both", || page.scrapes.load(Relaxed) == 2);
    // A policy without an answer would be held, and its label not repaired.
    cluster.set_label("a", "busy", None);
    assert_eq!(label(&cluster.await_label("a", "busy", Some("v")), "hot"), None);
    page.stalls.store(false, Relaxed);
    cluster.await_label("a", "hot", Some("v"));
    assert_eq!(agent.times_said("NodePolicy/slow waits"), 1);
}

#[test]
fn only_a_node_that_a_policy_selects_fetches_its_metric() {
    let cluster = Cluster::new();
    cluster.policy("marks", "{nodeSelector: {matchLabels: {pool: x}}, labels: {watched: v}}");
    cluster.policy(
        "busy",
        "{nodeSelector: {matchLabels: {watched: v}}, when: metrics.load > 8, labels: {busy: v}}",
    );
    for (node, labels, is_selected) in
        [("direct", "{watched: v}", true), ("chained", "{pool: x}", true), ("other", "{}", false)]
    {
        let page = page();
        cluster.register(node, labels, "[]");
        let _agent = cluster.run(node, &page.config);
        let found = (page.scrapes.load(Relaxed), cluster.writes(node));
        assert_eq!(found, (is_selected.into(), is_selected.into()), "{node}");
        if !is_selected {
            cluster.set_label(node, "pool", Some("x"));
        }
        cluster.await_label(node, "busy", Some("v"));
    }
}

#[test]
fn replacing_an_orphan_policy_ends_alike_whether_or_not_an_agent_saw_the_deletion() {
    for (existing, value) in [("Keep", "old"), ("Replace", "new")] {
        let cluster = Cluster::new();
        let spec = |value| {
            format!(
                "{{allNodes: true, deletionPolicy: Orphan, existing: {existing}, labels: {{k: {value}}}}}"
            )
        };
        ["up", "down"].iter().for_each(|node| drop(cluster.register(node, "{}", "[]")));
        cluster.policy("p", &spec("old"));
        let _up = cluster.run("up", "");
        cluster.run("down", "").stop();

        cluster.delete_policy("p");
        cluster.await_label("up", STATE, None);
        cluster.policy("p", &spec("new"));
        cluster.run("down", "").stop();
        let down = cluster.node("down");
        assert_eq!(label(&down, "k"), Some(value));
        cluster.await_keys("up", &keys(&down));
    }
}
