//! Telemetry policies, through both metric back ends.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use testbed::{Reply, Server};

use crate::support::*;

const OVERLOADED: &str = "overloaded";
const LOAD: &str = "telemetry.aware.scheduling.overloaded/load";
const API: &str = "{metrics: {interval: 1s, maxAge: 0s}, sources: {tas: {mode: enforce}}}";

fn example() -> Value {
    yaml(include_str!("../../examples/tas-policy.yaml"))
}

/// With the example policy, and the Node `a`, whose keys it returns.
fn with_tas() -> (Cluster, Value) {
    let cluster = Cluster::new();
    cluster.install("tas").unwrap();
    cluster.api.namespace("default").unwrap();
    cluster.apply(&example());
    let before = cluster.register("a", "{}", "[]");
    (cluster, before)
}

fn scraping(url: &str, max_age: &str) -> String {
    format!(
        "{{metrics: {{url: '{url}', prefix: node_, interval: 1s, maxAge: {max_age}}}, sources: {{tas: {{mode: enforce}}}}}}"
    )
}

/// A custom metrics adapter behind the API server's aggregation layer.
struct Adapter {
    /// The status and the values with which it answers for any metric.
    answer: Arc<Mutex<(u16, Vec<&'static str>)>>,
    service: Value,
    _server: Server,
}

impl Adapter {
    fn start(cluster: &Cluster, version: &str, value: &'static str) -> Self {
        let answer = Arc::new(Mutex::new((200, vec![value])));
        let (shared, api_version) = (answer.clone(), format!("custom.metrics.k8s.io/{version}"));
        let root = format!("/apis/{api_version}");
        let discovery = root.clone();
        let server = Server::start(true, move |path, _| match path.strip_prefix(&root) {
            Some("") => Reply::Whole(200, json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": []}).to_string()),
            Some(rest) if rest.starts_with("/nodes/a/") => {
                let (code, values) = shared.lock().unwrap().clone();
                let items: Vec<_> = values.iter().map(|value| json!({"value": value})).collect();
                Reply::Whole(code, json!({"kind": "MetricValueList", "apiVersion": api_version, "items": items}).to_string())
            }
            _ => Reply::Whole(404, String::new()),
        })
        .unwrap();
        cluster.apply(&yaml(
            "{apiVersion: v1, kind: Service, metadata: {name: adapter, namespace: default},
              spec: {type: ExternalName, externalName: localhost}}",
        ));
        let service = yaml(&format!(
            "{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: {version}.custom.metrics.k8s.io}},
              spec: {{group: custom.metrics.k8s.io, version: {version}, groupPriorityMinimum: 100, versionPriority: 100,
                insecureSkipTLSVerify: true, service: {{name: adapter, namespace: default, port: {}}}}}}}",
            server.port
        ));
        cluster.apply(&service);
        until("the adapter is served", || cluster.api.get(&discovery).is_ok());
        Self { answer, service, _server: server }
    }

    fn answer(&self, code: u16, values: &[&'static str]) {
        *self.answer.lock().unwrap() = (code, values.to_vec());
    }
}

#[test]
fn deleting_a_policy_while_the_agent_is_down_leaves_no_node_violating() {
    let (cluster, before) = with_tas();
    let exporter = cluster.node_exporter().unwrap();
    let config = scraping(&exporter.url, "2m");
    exporter.export("node_load1 8.5").unwrap();
    let agent = cluster.run("a", &config);
    assert_eq!(
        labels(&cluster.await_label("a", OVERLOADED, Some("violating"))),
        json!({OVERLOADED: "violating", LOAD: "high"})
    );

    exporter.export("node_load1 8").unwrap();
    assert_eq!(labels(&cluster.await_label("a", OVERLOADED, None)), json!({LOAD: "high"}));
    exporter.export("node_load1{cpu=\"0\"} 0\nnode_load1{cpu=\"1\"} 0").unwrap();
    assert_eq!(label(&cluster.await_problems("a", &["AmbiguousMetric"]), LOAD), Some("high"));
    exporter.export("node_load1 NaN").unwrap();
    cluster.await_keys("a", &before);
    exporter.export("node_load1 1e9").unwrap();
    cluster.await_label("a", OVERLOADED, Some("violating"));

    agent.stop();
    cluster.delete(&example());
    let _agent = cluster.run("a", &config);
    assert_eq!((keys(&cluster.node("a")), cluster.writes("a")), (before, 6));
    assert!(
        cluster
            .requests("a")
            .unwrap()
            .iter()
            .all(|request| !request.uri.contains("custom.metrics"))
    );
}

#[test]
fn the_custom_metrics_api_is_read_at_either_version_and_its_absence_is_no_recovery() {
    let (cluster, before) = with_tas();
    let mut agent = cluster.spawn("a", API, &[]);
    agent.says("the cluster does not serve custom.metrics.k8s.io");
    for version in ["v1beta2", "v1beta1"] {
        let adapter = Adapter::start(&cluster, version, "8001m");
        for (code, values) in [(200, &["8000m"][..]), (404, &[]), (200, &[])] {
            cluster.await_label("a", OVERLOADED, Some("violating"));
            adapter.answer(code, values);
            cluster.await_label("a", OVERLOADED, None);
            adapter.answer(200, &["1Ki"]);
        }
        cluster.await_label("a", OVERLOADED, Some("violating"));
        let (writes, faults) = (cluster.writes("a"), agent.times_said("Cannot read"));
        cluster.delete(&adapter.service);
        until("the agent has noticed", || agent.times_said("Cannot read") > faults);
        assert_eq!(
            (label(&cluster.node("a"), OVERLOADED), cluster.writes("a")),
            (Some("violating"), writes)
        );
    }
    cluster.delete(&example());
    cluster.await_keys("a", &before);
    let requests = cluster.requests("a").unwrap();
    let mut asked =
        requests.iter().filter(|request| request.uri.contains("custom.metrics.k8s.io/"));
    assert!(asked.all(|request| request.uri.ends_with("/nodes/a/load1")));

    let adapter = Adapter::start(&cluster, "v1beta2", "2");
    for sample in testbed::upstream_texts("tas/samples").unwrap().iter().map(|text| yaml(text)) {
        cluster.api.namespace(sample["metadata"]["namespace"].as_str().unwrap()).unwrap();
        cluster.apply(&sample);
        cluster.await_label("a", "demo-policy", Some("violating"));
        adapter.answer(200, &["1"]);
        cluster.await_keys("a", &before);
    }
}

#[test]
fn a_bad_endpoint_drops_no_label_and_delays_no_other_key() {
    let (cluster, _) = with_tas();
    type Fault = fn() -> Reply;
    let faults: [(Fault, &str); 7] = [
        (|| Reply::Silence, "no whole answer within 5 s"),
        (|| Reply::Endless(200, format!("#{}\n", "-".repeat(999))), "more than 16 MiB"),
        (|| Reply::Endless(200, "x".into()), "longer than 64 KiB"),
        (|| Reply::Endless(500, "error ".into()), "HTTP status 500"),
        (|| Reply::Whole(404, String::new()), "HTTP status 404"),
        (|| Reply::Whole(200, "<html>\n".into()), "line 1 is not in Prometheus' text format"),
        (|| Reply::Whole(200, "other 1\nnode_load1 1".into()), "line 2 is cut off"),
    ];
    let fault = Arc::new(Mutex::new(None::<Fault>));
    let shared = fault.clone();
    let server = Server::start(false, move |_, _| {
        shared.lock().unwrap().map_or(Reply::Whole(200, "node_load1 9\n".into()), |reply| reply())
    })
    .unwrap();
    let mut agent =
        cluster.run("a", &scraping(&format!("http://127.0.0.1:{}/metrics", server.port), "0s"));
    cluster.await_label("a", OVERLOADED, Some("violating"));

    for (n, (reply, cause)) in faults.into_iter().enumerate() {
        *fault.lock().unwrap() = Some(reply);
        agent.says(cause);
        cluster.policy("p", &format!("{{allNodes: true, labels: {{step: s{n}}}}}"));
        let node = cluster.await_label("a", "step", Some(&format!("s{n}")));
        assert_eq!(
            (label(&node, OVERLOADED), label(&node, STATE)),
            (Some("violating"), Some("ok")),
            "{cause}"
        );
        *fault.lock().unwrap() = None;
        until("it has recovered", || agent.times_said("metrics again") == n + 1);
    }
    drop(server);
    until("it has noticed", || {
        agent.times_said("Cannot read this node's metrics") == faults.len() + 1
    });
    assert_eq!(cluster.writes("a"), 1 + faults.len());
}

#[test]
fn the_last_value_stands_for_max_age() {
    let (cluster, _) = with_tas();
    let fetches = Arc::new(Mutex::new(0));
    let shared = fetches.clone();
    let server = Server::start(false, move |_, _| {
        let mut count = shared.lock().unwrap();
        *count += 1;
        if *count == 1 {
            Reply::Whole(200, "node_load1 9\n".into())
        } else {
            Reply::Whole(503, String::new())
        }
    })
    .unwrap();
    let mut agent =
        cluster.run("a", &scraping(&format!("http://127.0.0.1:{}", server.port), "10s"));
    until("a fetch has failed", || *fetches.lock().unwrap() > 2);
    // Only a policy that is known repairs its label.
    cluster.set_label("a", OVERLOADED, None);
    cluster.await_label("a", OVERLOADED, Some("violating"));

    agent.says("HTTP status 503");
    cluster.set_label("a", OVERLOADED, None);
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    assert_eq!(label(&cluster.await_label("a", "k", Some("v")), OVERLOADED), None);

    // Other owners' problems begin and end meanwhile.
    for times in 1..=2 {
        cluster.policy("p", "{allNodes: true, labels: {kubernetes.io/k: v}}");
        until("the problem is logged", || agent.times_said("Kubernetes reserves it") == times);
        cluster.policy("p", "{allNodes: true}");
        until("its end is logged", || agent.times_said("is over") == times);
    }
}
