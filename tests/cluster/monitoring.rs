//! Probes, metrics, alerts and Events.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    net::{TcpListener, TcpStream},
};

use serde_json::Value;
use testbed::{http_get, promtool, sample};

use crate::support::*;

const BOOT: &str = "[{key: boot, effect: NoSchedule}]";

pub const MANUAL: &str = include_str!("../../docs/guides/monitoring.md");
pub const PUBLISHERS_PART: &str = "\n## The publisher\n";

/// The metrics in a text.
pub fn named(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words.filter(|word| word.starts_with("nodeward_")).collect()
}

#[test]
fn an_outage_fails_readiness_and_never_liveness() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    let mut agent = cluster.spawn("a", &config, &[]);
    agent.says("Waiting for it to register");
    assert_eq!(probes(port), [200, 503]);
    cluster.register("a", "{}", "[]");
    until("it is ready", || probes(port) == [200, 200]);

    cluster.kill_apiserver();
    until("both watches have failed", || {
        let health = |source| sample(port, &format!("source_healthy{{source=\"{source}\"}}"));
        ["node", "policy"].map(|source| health(source).unwrap()) == [Some(0.0); 2]
    });
    assert_eq!(probes(port), [200, 503]);
    assert!(http_get(port, "/readyz").unwrap().1.contains("cannot read"));
    assert_eq!(sample(port, r#"active_problems{reason="Unreachable"}"#).unwrap(), Some(1.0));
    cluster.start_apiserver().unwrap();
    until("it is ready again", || probes(port) == [200, 200]);
    assert!(!http_get(port, "/metrics").unwrap().1.contains("active_problems{"));

    // Clients that hang or talk nonsense cost the next one nothing.
    let mut idlers =
        Vec::from_iter((0..20).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()));
    let _ = idlers[0].write_all(&[b'x'; 100_000]);
    assert_eq!((probes(port), http_get(port, "/other").unwrap().0), ([200, 200], 404));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut second = cluster.spawn("a", &format!("listen: {}", taken.local_addr().unwrap()), &[]);
    assert_eq!(
        (second.exit_code(), second.times_said("cannot listen on 127.0.0.1:")),
        (Some(1), 1)
    );
}

#[test]
fn prometheus_scrapes_every_documented_metric() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    let prometheus = cluster.prometheus(port).unwrap();
    cluster.register("a", "{taken: theirs}", BOOT);
    cluster.policy(
        "p",
        &format!("{{allNodes: true, labels: {{k: v, taken: ours}}, startupTaints: {BOOT}}}"),
    );
    let _agent = cluster.run("a", &config);
    cluster.set_label("a", "k", Some("edited"));
    cluster.await_label("a", "k", Some("v"));
    for truth in [
        "nodeward_writes_total==2",
        "nodeward_passes_total>2",
        "nodeward_changes_total{action='repair'}==1",
        "nodeward_problems_total{reason='KeyTaken'}==1",
        "nodeward_active_problems{reason='KeyTaken'}==1",
        "nodeward_source_healthy{source='policy'}==1",
        "nodeward_startup_taint_wait_seconds>0",
    ] {
        until(truth, || prometheus.query(truth).unwrap().len() == 1);
    }
    let series = prometheus.query("{__name__=~'nodeward_.*'}").unwrap();
    let names = series.iter().map(|series| series["metric"]["__name__"].as_str().unwrap());
    let scraped: BTreeSet<_> =
        names.map(|name| name.split_inclusive("_seconds").next().unwrap()).collect();
    assert_eq!(scraped, named(MANUAL.split_once(PUBLISHERS_PART).unwrap().0));
    assert!(scraped.is_superset(&named(include_str!("../../daemonset/files/alerts.yaml"))));

    cluster.set_label("a", "taken", None);
    until("the wait is over", || sample(port, "startup_taint_wait_seconds").unwrap() == Some(0.0));
}

#[test]
fn the_charts_alerts_pass_promtool() {
    for (publisher, tests, count) in [
        (false, include_str!("alerts.yaml"), "7 rules"),
        (true, include_str!("publisher/alerts.yaml"), "10 rules"),
    ] {
        let values = format!(
            "{{monitoring: {{alerts: {{enabled: true}}}}, publisher: {{enabled: {publisher}}}}}"
        );
        let objects = render(&values).unwrap();
        let rules =
            &objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap()["spec"];
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
        fs::write(folder.path().join("tests.yaml"), tests).unwrap();
        assert!(
            promtool(folder.path(), &["check", "rules", "rules.yaml"]).unwrap().contains(count)
        );
        promtool(folder.path(), &["test", "rules", "tests.yaml"]).unwrap();
    }
}

#[test]
fn a_problem_of_the_node_makes_one_event_up_to_a_rate() {
    let cluster = Cluster::new();
    cluster.register("a", "{k: theirs}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: ours, kubernetes.io/guarded: v}}");
    let events =
        || cluster.requests("a").unwrap().iter().filter(|r| r.resource == "events").count();
    for _restart in 0..2 {
        cluster.run_once("a", "");
        assert_eq!(events(), 1);
    }
    let description = cluster.kubectl(&["describe", "node", "a"], "").unwrap();
    let line = description.lines().last().unwrap();
    assert!(line.contains("Warning  KeyTaken") && line.contains("wants label k=ours"), "{line}");

    (0..15).for_each(|n| {
        drop(cluster.policy(&format!("q{n}"), "{allNodes: true, labels: {k: ours}}"))
    });
    cluster.run_once("a", "");
    assert_eq!(events(), 11);
}

#[test]
fn an_agent_that_cannot_write_is_not_ready_until_it_can() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let mut agent = cluster.run("a", &config);
    cluster.revoke("patch", "", "nodes");
    assert_eq!(probes(port), [200, 200]);
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    agent.says("Cannot write Node/a");
    until("it is not ready", || probes(port) == [200, 503]);
    assert!(http_get(port, "/readyz").unwrap().1.contains("cannot write Node/a"));
    cluster.grant_agents().unwrap();
    until("it is ready", || probes(port) == [200, 200]);
    assert_eq!(label(&cluster.node("a"), "k"), Some("v"));
}

#[test]
fn a_taint_that_when_sets_or_clears_makes_an_event_but_only_so_many() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy("always", "{allNodes: true, taints: [{key: always, effect: NoSchedule}]}");
    let when = "when: \"'sick' in node.metadata.labels\", clearAfter: 0s";
    cluster.policy(
        "p",
        &format!("{{allNodes: true, {when}, taints: [{{key: sick, effect: NoSchedule}}]}}"),
    );
    let agent = cluster.run("a", "");
    for is_sick in [true, false].repeat(7) {
        cluster.set_label("a", "sick", is_sick.then_some(""));
        until("the taint follows", || taints(&cluster.node("a")).contains(&"sick") == is_sick);
    }
    let events = || cluster.api.get("/api/v1/namespaces/default/events").unwrap()["items"].take();
    let count = |reason: &str| {
        events().as_array().unwrap().iter().filter(|it| it["reason"] == reason).count()
    };
    until("ten Events are there", || count("TaintSet") + count("TaintCleared") >= 10);
    agent.stop();
    assert_eq!([count("TaintSet"), count("TaintCleared")], [5, 5]);
    let says = |it: &Value| {
        it["message"].as_str().unwrap().contains("taint sick")
            && it["involvedObject"]["name"] == "a"
    };
    assert!(events().as_array().unwrap().iter().all(says), "{}", events());
}
