//! Extended resources and computed keys. No kubelet runs here: `tests/privileged` has one.

use serde_json::{Value, json};
use testbed::Api;

use crate::support::*;

const ON: &str = "nodeStatus: true";
const DONGLE: &str = "example.com/dongle";

/// The policy of this name in the docs.
fn documented(name: &str) -> Value {
    let pages = concat!(
        include_str!("../../docs/reference/resources-and-conditions.md"),
        include_str!("../../docs/reference/when.md")
    );
    example_in(pages, name)
}

fn status_path(node: &str) -> String {
    format!("{}/status", node_path(node))
}

fn with_capacity(capacity: Value) -> Value {
    json!({"status": {"capacity": capacity}})
}

fn report(cluster: &Cluster, node: &str, capacity: Value) {
    cluster.api.patch(&status_path(node), &with_capacity(capacity)).unwrap();
}

#[track_caller]
fn await_capacity(cluster: &Cluster, node: &str, name: &str, amount: Option<&str>) -> Value {
    let has = |node: &Value| node["status"]["capacity"][name].as_str() == amount;
    cluster.api.await_node(node, &format!("has {amount:?} of {name}"), has).unwrap()
}

/// Returns once both the role and the admission policy let this agent set a resource.
pub fn await_status_grant(agent: &Api, node: &str) {
    let patch = with_capacity(json!({DONGLE: "1"}));
    until("the agent may set a resource", || {
        denial(agent, &status_path(node), patch.clone()).is_none()
    });
}

fn with_setting(cluster: &Cluster, words: &str) -> Ran {
    Ran::from(cluster.command(words).env("NODEWARD_NODE_STATUS", "true").output().unwrap())
}

#[test]
fn a_resource_is_planned_set_explained_repaired_and_taken_back() {
    let cluster = Cluster::new();
    let mut before = cluster.register("a", "{example.com/pool: licensed}", "[]");
    cluster.patch_node(
        "a",
        json!({"spec": {"taints": [{"key": "example.com/not-ready", "effect": "NoSchedule"}]}}),
    );
    report(&cluster, "a", json!({"cpu": "4", "example.com/plugin": "8"}));
    let (found, history) = (cluster.node("a")["status"].take(), cluster.api.history().unwrap());
    let dongles = documented("dongles");
    cluster.apply(&dongles);
    cluster.nodeward("explain a example.com/dongle").ok().says("Set the agent's nodeStatus");
    with_setting(&cluster, "plan").exits(2).says("resource example.com/dongle=2");

    let agent = cluster.run("a", ON);
    let node = cluster.await_label("a", STATE, Some("ok"));
    assert_eq!(
        (&node["status"]["capacity"]["example.com/slots"], taints(&node)),
        (&json!("4k"), vec![])
    );
    for version in history.of("a").unwrap() {
        let has_it = version["status"]["capacity"][DONGLE] == "2";
        assert_eq!(has_it, ledger(&version)["resources"].is_object(), "{version}");
        assert!(has_it || taints(&version).len() == 1, "{version}");
    }
    with_setting(&cluster, "status dongles").ok();
    (with_setting(&cluster, "explain a resource:example.com/dongle").ok())
        .says("NodePolicy/dongles")
        .says("yet to make it allocatable");
    agent.stop();
    let agent = cluster.run("a", ON);
    assert_eq!(cluster.writes("a"), 2);

    report(&cluster, "a", json!({DONGLE: "0"}));
    await_capacity(&cluster, "a", DONGLE, Some("2"));
    let rival = |existing| {
        format!("{{allNodes: true, existing: {existing}, resources: {{example.com/plugin: 1Ki}}}}")
    };
    cluster.policy("rival", &rival("Keep"));
    cluster.await_problems("a", &["KeyTaken example.com/plugin"]);
    cluster.policy("rival", &rival("Replace"));
    await_capacity(&cluster, "a", "example.com/plugin", Some("1024"));
    cluster.delete_policy("rival");
    await_capacity(&cluster, "a", "example.com/plugin", Some("8"));
    assert_eq!(cluster.writes("a"), 6);

    // The zeroing above was the first of five.
    for _ in 0..4 {
        report(&cluster, "a", json!({DONGLE: "9"}));
        await_capacity(&cluster, "a", DONGLE, Some("2"));
    }
    cluster.await_problems("a", &["Fight example.com/dongle"]);
    agent.stop();

    let allocatable = json!({"status": {"allocatable": {DONGLE: "2"}}});
    cluster.api.patch(&status_path("a"), &allocatable).unwrap();
    cluster.nodeward("cleanup a").ok().says("with 3 keys taken back");
    let node = cluster.node("a");
    before["spec"] = json!({});
    assert_eq!((keys(&node), &node["status"]), (before, &found));
}

#[test]
fn the_documented_label_set_follows_the_node() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    let teams = |text| cluster.set_annotation("a", "example.com/teams", text);
    teams(Some("web,batch"));
    cluster.apply(&documented("teams"));
    let _agent = cluster.run("a", "");
    let node = cluster.node("a");
    assert_eq!(
        labels(&node),
        json!({"team.example.com/web": "true", "team.example.com/batch": "true"})
    );
    assert_eq!(node["metadata"]["annotations"]["example.com/summary"], "Shared by web,batch");

    teams(Some("web"));
    cluster.await_label("a", "team.example.com/batch", None);
    cluster.nodeward("explain a team.example.com/batch").ok().says("does not give that name here");
    assert_eq!(cluster.writes("a"), 2);
    teams(None);
    cluster.delete_policy("teams");
    cluster.await_keys("a", &before);
}

#[test]
fn the_chart_lets_either_identity_write_resources_and_conditions_and_no_other_status() {
    let cluster = Cluster::bare();
    let config = cluster.release(
        "{systemd: {enrolledHosts: true}, config: {nodeStatus: true, guard: {deny: [secure.example.com/*]}},
          policies: {p: {allNodes: true, labels: {k: v}, resources: {example.com/dongle: 2}, conditions: [{type: Hot}]}}}",
    );
    for node in ["own", "other"] {
        cluster.register(node, "{}", "[]");
        report(&cluster, node, json!({"cpu": "4", "example.com/old": "1"}));
    }
    let (own, meta) =
        (status_path("own"), |member: &str, value| json!({"metadata": {member: value}}));
    let status = |member: &str, value| json!({"status": {member: value}});
    let not_ready = json!({"type": "Ready", "status": "False"});
    cluster.api.patch(&own, &status("conditions", json!([not_ready]))).unwrap();
    let with_condition =
        |kind| status("conditions", json!([not_ready, {"type": kind, "status": "True"}]));
    for identity in Identity::BOTH {
        let agent = cluster.connect(identity, "own");
        await_status_grant(&agent, "own");
        let removal = json!({"status": {"capacity": {"example.com/old": null}, "allocatable": {"example.com/old": null}}});
        assert_eq!(denial(&agent, &own, removal), None);
        assert_eq!(denial(&agent, &own, with_condition("Hot")), None);
        assert!(
            denial(&agent, &status_path("other"), with_capacity(json!({DONGLE: "1"}))).is_some()
        );
        for (patch, words) in [
            (with_capacity(json!({"cpu": "64"})), "status.capacity.cpu"),
            (with_capacity(json!({"cpu": null})), "status.capacity.cpu"),
            (with_capacity(json!({"hugepages-2Mi": "2Mi"})), "status.capacity.hugepages-2Mi"),
            (with_capacity(json!({"kubernetes.io/a": "1"})), "which Kubernetes reserves"),
            (with_capacity(json!({"secure.example.com/a": "1"})), "config.guard.deny"),
            (status("allocatable", json!({"cpu": "1"})), "status.allocatable.cpu"),
            (status("allocatable", json!({DONGLE: "1"})), "status.allocatable.example.com/dongle"),
            (
                status("conditions", json!([{"type": "Ready", "status": "True"}])),
                "status.conditions.Ready",
            ),
            (status("conditions", Value::Null), "status.conditions.Ready"),
            (status("conditions", json!([not_ready, not_ready])), "status.conditions.Ready"),
            (with_condition("PIDPressure"), "status.conditions.PIDPressure"),
            (with_condition("secure.example.com/A"), "config.guard.deny"),
            (status("nodeInfo", json!({"bootID": "b"})), "status.nodeInfo"),
            (meta("labels", json!({"kubernetes.io/hostname": "x"})), "which Kubernetes reserves"),
            (meta("annotations", json!({"nodeward.dev/paused": ""})), "keeps for itself"),
            (meta("finalizers", json!(["example.com/a"])), "metadata.finalizers"),
        ] {
            let why = denial(&agent, &own, patch);
            assert_refused(why, words);
        }
    }

    let credentials = cluster.credentials(Identity::Pod, "own");
    assert_eq!(cluster.spawn_as(&credentials, "own", &config, &["--once"]).exit_code(), Some(0));
    let node = await_capacity(&cluster, "own", DONGLE, Some("2"));
    assert_eq!(node["status"]["conditions"][1]["type"], "Hot");
    // The commands learn of the setting from the chart.
    unconfigured(&cluster, "explain other example.com/dongle").ok().says("A change is due");
}

#[test]
fn without_the_permission_a_resource_is_refused_and_the_rest_is_applied() {
    let cluster = Cluster::new();
    cluster.revoke("patch", "", "nodes/status");
    cluster.register("a", "{}", "[{key: boot, effect: NoSchedule}]");
    cluster.policy(
        "p",
        "{allNodes: true, labels: {k: v}, resources: {example.com/dongle: 2}, startupTaints: [{key: boot, effect: NoSchedule}]}",
    );
    let mut agent = cluster.spawn("a", ON, &[]);
    let node = cluster.await_problems("a", &["KeyRefused example.com/dongle"]);
    assert_eq!((label(&node, "k"), taints(&node)), (Some("v"), vec!["boot"]));
    assert_eq!(ledger(&node)["resources"], Value::Null);
    agent.says("nodes/status");
}
