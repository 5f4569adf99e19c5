//! `nodeward cleanup`

use std::process::Stdio;

use serde_json::json;

use crate::{lvms::with_volume_group, support::*};

const HOLDS: &str = "sources: {policy: {holdDeletion: true}}";
const SPEC: &str = "{allNodes: true, existing: Replace, labels: {k: ours}, annotations: {note: x},
    taints: [{key: t, effect: NoSchedule}], startupTaints: [{key: boot, effect: NoSchedule}]}";

fn finalizers(cluster: &Cluster, policy: &str) -> usize {
    let policy = cluster.stored_policy(policy);
    policy["metadata"]["finalizers"].as_array().map_or(0, Vec::len)
}

/// The label by which `cleanup` asks whether the node's agent runs.
fn probe(cluster: &Cluster, node: &str) -> Option<String> {
    let labels = cluster.node(node)["metadata"]["labels"].take();
    labels.as_object()?.keys().find(|key| key.contains("/probe-")).cloned()
}

fn remove_first_probe(cluster: &Cluster, node: &str) {
    until("the Node is probed", || probe(cluster, node).is_some());
    cluster.set_label(node, &probe(cluster, node).unwrap(), None);
    until("it is probed again", || probe(cluster, node).is_some());
}

#[test]
fn it_waits_for_agents_to_stop_and_then_leaves_the_nodes_as_they_were() {
    let cluster = Cluster::new();
    let a = cluster.register("a", "{k: theirs}", "[]");
    let b = cluster.register("b", "{other: x}", "[]");
    cluster.patch_node("b", json!({"spec": {"taints": [{"key": "boot", "effect": "NoSchedule"}]}}));
    cluster.policy("p", SPEC);
    cluster.run_once("b", HOLDS);
    let agent = cluster.run("a", HOLDS);
    let (managed, history) = (["a", "b"].map(|n| keys(&cluster.node(n))), cluster.api.history());

    // More often than an agent would undo one and the same edit.
    for _ in 0..7 {
        cluster.nodeward("cleanup --all").exits(1).says("agents are still running on a, so no key");
    }
    assert_eq!(["a", "b"].map(|node| keys(&cluster.node(node))), managed);
    assert!(history.unwrap().of("a").unwrap().iter().all(|node| label(node, "k") == Some("ours")));
    agent.stop();

    let version = || cluster.node("a")["metadata"]["resourceVersion"].take();
    let (before, preview) = (version(), cluster.nodeward("cleanup --all --dry-run").ok());
    preview.says("a Would restore label k=theirs (was ours) for NodePolicy/p.");
    assert_eq!((version(), finalizers(&cluster, "p")), (before, 1));

    cluster.nodeward("cleanup node/b").ok().says("Cleaned 1 node, with 3 keys taken back.");
    assert_eq!((keys(&cluster.node("b")), finalizers(&cluster, "p")), (b, 1));
    let report = cluster.nodeward("cleanup --all -o json").ok().json();
    assert_eq!((keys(&cluster.node("a")), finalizers(&cluster, "p")), (a, 0));
    assert_eq!(
        (&report["nodes"][0]["changes"][0], &report["finalizers"]),
        (
            &json!({"key": "label:k", "from": "ours", "to": "theirs", "action": "restore", "owner": "NodePolicy/p"}),
            &json!(["NodePolicy/p"])
        )
    );
    cluster.nodeward("cleanup --all").ok().says("Nothing to clean.");
    cluster.nodeward("cleanup absent").exits(1).says("no Node/absent");
}

#[test]
fn orphans_stay_and_what_cannot_be_taken_back_keeps_its_ledger() {
    let cluster = Cluster::new();
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    cluster.policy("o", "{allNodes: true, labels: {kept: v}, deletionPolicy: Orphan}");
    cluster.policy("g", "{nodeSelector: {matchLabels: {name: guarded}}, labels: {k8s.io/g: v}}");
    for node in ["damaged", "guarded", "orphan", "paused", "plain"] {
        cluster.register(node, &format!("{{name: {node}}}"), "[]");
        cluster.run_once(node, &format!("{{guard: {{allow: ['k8s.io/*']}}, {HOLDS}}}"));
    }
    cluster.set_annotation("paused", "nodeward.dev/paused", Some(""));
    cluster.set_annotation("damaged", LEDGER, Some("{"));
    let untouched = ["damaged", "guarded", "paused"].map(|node| keys(&cluster.node(node)));

    cluster.nodeward("cleanup orphan --orphan").ok();
    for words in ["cleanup --all --dry-run", "cleanup --all"] {
        (cluster.nodeward(words).exits(1))
            .says("damaged Not cleaned: its ledger cannot be read")
            .says("guarded Not cleaned: the guard forbids taking back label k8s.io/g")
            .says("paused Not cleaned: it is paused")
            .says("NodePolicy/p keeps its finalizer for ")
            .says("3 nodes could not be cleaned");
    }
    assert_eq!(["damaged", "guarded", "paused"].map(|node| keys(&cluster.node(node))), untouched);
    let mut allowed = cluster.command("cleanup guarded");
    Ran::from(allowed.env("NODEWARD_GUARD__ALLOW", "k8s.io/*").output().unwrap()).ok();
    for (node, expected) in [
        ("orphan", json!({"name": "orphan", "k": "v", "kept": "v"})),
        ("plain", json!({"name": "plain", "kept": "v"})),
        ("guarded", json!({"name": "guarded", "kept": "v"})),
    ] {
        let node = cluster.node(node);
        assert_eq!((&node["metadata"]["labels"], ledger(&node)), (&expected, json!(null)));
    }
}

#[test]
fn a_run_that_is_killed_is_finished_by_the_next_and_a_deletion_ends() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{k: theirs}", "[]");
    cluster.policy("p", SPEC);
    cluster.run_once("a", HOLDS);
    cluster.delete_policy("p");
    let mut first = cluster.command("cleanup a").stderr(Stdio::null()).spawn().unwrap();
    until("it is probed", || probe(&cluster, "a").is_some());
    first.kill().unwrap();
    first.wait().unwrap();
    cluster.nodeward("cleanup a").ok();
    assert_eq!(keys(&cluster.node("a")), before);
    assert_eq!(cluster.api.find(&format!("{POLICIES}/p")).unwrap(), None);
}

#[test]
fn departed_takes_only_what_stays_absent_for_the_grace() {
    let (cluster, _, group) = with_volume_group();
    cluster.register("live", "{}", "[]");
    group.arrive(["gone", "live", "returns"]).unwrap();
    let command = |words| {
        let mut command = cluster.command(words);
        command.env("NODEWARD_SOURCES__LVMS__NAMESPACE", "default");
        command.env("NODEWARD_SOURCES__LVMS__DEPARTED_GRACE", "5s");
        command
    };
    (Ran::from(command("cleanup --departed --dry-run").output().unwrap()).ok())
        .says("Would remove 2 departed nodes from LVMVolumeGroup/default/vg1: gone, returns.");
    cluster.nodeward("cleanup --all").ok();
    cluster.nodeward("cleanup --departed").exits(1).says("check sources.lvms.namespace");
    assert_eq!(group.markers().unwrap(), ["gone", "live", "returns"]);

    let mut sweep = command("cleanup --departed -o json");
    let mut sweep = sweep.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(sweep.stderr.as_mut().unwrap(), &mut [0; "Waiting".len()]).unwrap();
    cluster.register("returns", "{}", "[]");
    let report = Ran::from(sweep.wait_with_output().unwrap()).ok().json();
    assert_eq!(report["departed"][0]["nodes"], json!(["gone"]));
    assert_eq!([group.markers().unwrap(), group.finalizers().unwrap()], [["live", "returns"]; 2]);
}

#[test]
fn a_probe_that_something_else_removes_is_no_running_agent() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    cluster.run("a", "").stop();
    std::thread::scope(|scope| {
        let cleanup = scope.spawn(|| cluster.nodeward("cleanup --all"));
        remove_first_probe(&cluster, "a");
        cleanup.join().unwrap().ok().says("Cleaned 1 node");
    });
    cluster.await_keys("a", &before);
    cluster.nodeward("cleanup --all").ok().says("Nothing to clean.");
}

#[test]
fn a_running_agent_among_many_stopped_ones_is_found_and_no_probe_stays() {
    let cluster = Cluster::new();
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    // The first eight Nodes are probed before the rest.
    let nodes = Vec::from_iter((1..=9).map(|number| format!("n{number}")));
    for node in &nodes {
        cluster.register(node, "{}", "[]");
        cluster.run_once(node, "");
    }
    let _agent = cluster.run("n9", "");
    let all_keys = || Vec::from_iter(nodes.iter().map(|node| keys(&cluster.node(node))));
    let before = all_keys();
    std::thread::scope(|scope| {
        let cleanup = scope.spawn(|| cluster.nodeward("cleanup --all"));
        remove_first_probe(&cluster, "n1");
        cleanup.join().unwrap().exits(1).says("n9");
    });
    assert_eq!(all_keys(), before);
}
