//! When the agent fetches a page of metrics, and what stands while it waits for one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::sleep,
    time::Duration,
};

use testbed::{Reply, Server};

use crate::support::*;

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
