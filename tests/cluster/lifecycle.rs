//! Keys come and go, at the least cost, whatever happened first.

use serde_json::{Value, json};

use crate::support::*;

const STORAGE: &str = include_str!("../../examples/fast-storage.yaml");
const NOT_READY: &str = "[{key: example.com/not-ready, effect: NoSchedule}]";

#[test]
fn each_selected_node_writes_itself_once_a_change_and_ends_as_it_began() {
    let cluster = Cluster::new();
    let before = [
        ("a", cluster.register("a", "{example.com/pool: storage}", "[]")),
        (
            "b",
            cluster.register(
                "b",
                "{example.com/pool: storage, example.com/storage: slow}",
                "[{key: x, effect: NoExecute}]",
            ),
        ),
        ("c", cluster.register("c", "{example.com/pool: compute}", "[]")),
    ];
    let [_a, b, _c] = ["a", "b", "c"].map(|node| cluster.run(node, ""));

    cluster.kubectl(&["apply", "-f", "-"], STORAGE).unwrap();
    for node in ["a", "b"] {
        let node = cluster.await_label(node, "example.com/storage", Some("fast"));
        assert_eq!(node["metadata"]["annotations"]["example.com/runbook"], "storage-nodes");
        assert_eq!(taints(&node).last(), Some(&"example.com/storage"));
        assert_eq!(label(&node, STATE), Some("ok"));
    }
    cluster.kubectl(&["apply", "-f", "-"], &STORAGE.replace(": fast\n", ": faster\n")).unwrap();
    for node in ["a", "b"] {
        let node = cluster.await_label(node, "example.com/storage", Some("faster"));
        assert_eq!(
            ledger(&node)["owners"]["NodePolicy.nodeward.dev/fast-storage"]["generation"],
            2
        );
    }

    b.stop();
    cluster.kubectl(&["delete", "-f", "-"], STORAGE).unwrap();
    let _b = cluster.run("b", "");
    for ((node, keys), writes) in before.iter().zip([3, 3, 0]) {
        cluster.await_keys(node, keys);
        assert_eq!(cluster.writes(node), writes, "{node}");
        for request in cluster.requests(node).unwrap() {
            assert!(["list", "watch", "patch"].contains(&&*request.verb), "{request:?}");
            assert!(!request.uri.contains("resourceVersion=0"), "{request:?}");
            match &*request.resource {
                "nodes" => assert_eq!(request.name, *node, "{request:?}"),
                "leases" => assert_eq!(request.verb, "list"),
                other => assert_eq!((other, request.is_write()), ("nodepolicies", false)),
            }
        }
    }
}

#[test]
fn a_restart_a_status_update_and_a_policy_for_others_write_nothing() {
    let cluster = Cluster::with_bootc();
    cluster.register("a", "{taken: theirs}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v, taken: ours}}");
    cluster.pool("workers", "{}");
    // Both sources, and a problem, share the first write.
    cluster.run("a", BOOTC).stop();
    assert_eq!(labels(&cluster.node("a")), json!({"k": "v", "taken": "theirs", MANAGED: ""}));
    assert_eq!(cluster.writes("a"), 1);

    drop(cluster.run("a", BOOTC));
    let agent = cluster.run("a", BOOTC);
    cluster.policy("others", "{nodeSelector: {matchLabels: {pool: other}}, labels: {j: v}}");
    cluster
        .api
        .patch(&format!("{POLICIES}/p"), &json!({"metadata": {"labels": {"team": "x"}}}))
        .unwrap();
    cluster
        .api
        .patch(
            &format!("{POOLS}/workers"),
            &json!({"spec": {"image": {"ref": "example.com/os:2"}}}),
        )
        .unwrap();
    for second in 10..30 {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2026-01-01T00:00:{second}Z")});
        cluster
            .api
            .patch("/api/v1/nodes/a/status", &json!({"status": {"conditions": [ready]}}))
            .unwrap();
    }
    // The repair shows that the agent has seen all that came before.
    cluster.set_label("a", "k", None);
    cluster.await_label("a", "k", Some("v"));
    assert_eq!(agent.times_said("Remove that label"), 1);
    agent.stop();
    assert_eq!(cluster.writes("a"), 2);
}

#[test]
fn a_heartbeat_makes_no_pass() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let report = |status: &str, second: u8| {
        let time = format!("2026-01-01T00:00:{second:02}Z");
        let ready = json!({"type": "Ready", "status": status, "lastHeartbeatTime": time});
        let patch = json!({"status": {"conditions": [ready]}});
        cluster.api.patch("/api/v1/nodes/a/status", &patch).unwrap();
    };
    report("True", 0);
    cluster.policy("p", r#"{allNodes: true, labelsFrom: {ready: "conditions.Ready"}}"#);
    let _agent = cluster.run("a", &config);
    let passes = || testbed::sample(port, "passes_total").unwrap().unwrap();
    let before = passes();
    (1..40).for_each(|second| report("True", second));
    report("False", 40);
    cluster.await_label("a", "ready", Some("False"));
    assert!(passes() - before < 5.0, "{} passes", passes() - before);
    assert_eq!(cluster.writes("a"), 2);
}

#[test]
fn every_order_of_agent_node_crd_and_owner_gives_the_same_result() {
    let cluster = Cluster::without_crds();
    // An owner cannot come before its CRD.
    let orders = [
        "ANCO", "ACNO", "ACON", "NACO", "NCAO", "NCOA", "CANO", "CAON", "CNAO", "CNOA", "COAN",
        "CONA",
    ];
    let mut results = Vec::new();
    for order in orders {
        let node = order.to_lowercase();
        let mut agent = None;
        for (place, step) in order.char_indices() {
            match step {
                'A' => {
                    let running = agent.insert(cluster.spawn(&node, "", &[]));
                    running.says(if order[..place].contains('N') {
                        "and its owners"
                    } else {
                        "Waiting for it to register"
                    });
                }
                'N' => drop(cluster.register(&node, "{example.com/pool: storage}", NOT_READY)),
                'C' => cluster.install_policies(),
                _ => cluster.api.apply(STORAGE).unwrap(),
            }
        }
        let result = cluster.await_label(&node, STATE, Some("ok"));
        let uid = cluster.stored_policy("fast-storage")["metadata"]["uid"].take();
        results.push(keys(&result).to_string().replace(uid.as_str().unwrap(), "UID"));
        assert_eq!(taints(&result), ["example.com/storage"], "{order}");
        assert_eq!(cluster.writes(&node), 1, "{order}");

        // Deleting the CRD deletes the policy, and releases once.
        cluster.kubectl(&["delete", "crd", "nodepolicies.nodeward.dev"], "").unwrap();
        cluster.await_label(&node, STATE, None);
        agent.unwrap().stop();
        assert_eq!(cluster.writes(&node), 2, "{order}");
    }
    results.dedup();
    assert_eq!(results.len(), 1, "{results:#?}");
}

#[test]
fn a_node_that_registers_again_starts_afresh() {
    let cluster = Cluster::new();
    cluster.register("a", "{example.com/pool: storage, example.com/storage: slow}", NOT_READY);
    cluster.api.apply(STORAGE).unwrap();
    let mut agent = cluster.run("a", "");

    cluster.api.delete("/api/v1/nodes/a").unwrap();
    agent.says("Node/a does not exist");
    assert_eq!(cluster.api.find("/api/v1/nodes/a").unwrap(), None);
    cluster.register("a", "{example.com/pool: storage}", NOT_READY);
    assert_eq!(taints(&cluster.await_label("a", STATE, Some("ok"))), ["example.com/storage"]);
    assert_eq!(cluster.writes("a"), 2);

    // The first Node's earlier value must not come back on the second.
    cluster.delete_policy("fast-storage");
    cluster.await_keys(
        "a",
        &yaml("{labels: {example.com/pool: storage}, annotations: null, spec: {}}"),
    );
}

#[test]
fn no_version_of_a_node_lacks_both_its_start_up_taint_and_its_keys() {
    let cluster = Cluster::with_bootc();
    let boot = "startupTaints: [{key: boot, effect: NoSchedule}]";
    // A chain across two sources: the pool's label selects `first`, whose label selects `second`.
    cluster.pool("workers", "{}");
    cluster.policy("plain", &format!("{{allNodes: true, labels: {{plain: v}}, {boot}}}"));
    cluster.policy(
        "first",
        &format!(
            "{{nodeSelector: {{matchLabels: {{{MANAGED}: ''}}}}, labels: {{first: v}}, {boot}}}"
        ),
    );
    cluster.policy(
        "second",
        &format!("{{nodeSelector: {{matchLabels: {{first: v}}}}, labels: {{second: v}}, {boot}}}"),
    );
    let complete = json!({MANAGED: "", "plain": "v", "first": "v", "second": "v"});
    let history = cluster.api.history().unwrap();

    let nodes: Vec<_> = (0..12).map(|n| format!("n{n}")).collect();
    let mut agents = Vec::new();
    for (n, node) in nodes.iter().enumerate() {
        let labels = if n % 3 == 0 { "{second: theirs}" } else { "{}" };
        if n % 2 == 0 {
            agents.push(cluster.spawn(node, BOOTC, &[]));
        }
        cluster.register(node, labels, "[{key: boot, effect: NoSchedule}]");
        if n % 2 == 1 {
            agents.push(cluster.spawn(node, BOOTC, &[]));
        }
    }
    for node in nodes.iter().step_by(3) {
        assert_eq!(taints(&cluster.await_problems(node, &["KeyTaken label:second"])), ["boot"]);
        cluster.set_label(node, "second", None);
    }
    for node in &nodes {
        cluster.await_taints(node, &[]);
        let versions: Vec<Value> = history.of(node).unwrap();
        assert_eq!(taints(&versions[0]), ["boot"]);
        for version in versions {
            assert_ne!(taints(&version) == ["boot"], labels(&version) == complete, "{version}");
        }
    }
}

#[test]
fn orphaned_keys_stay_when_the_policy_is_deleted_while_the_agent_is_down() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}, deletionPolicy: Orphan}");
    cluster.run("a", "").stop();
    cluster.delete_policy("p");
    let _agent = cluster.run("a", "");
    assert_eq!(keys(&cluster.node("a")), yaml("{labels: {k: v}, annotations: null, spec: {}}"));
}

#[test]
fn more_policies_than_fit_a_page_share_one_write() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    for n in 0..260 {
        cluster.policy(&format!("p{n}"), &format!("{{allNodes: true, labels: {{k{n}: v}}}}"));
    }
    let _agent = cluster.run("a", "");
    assert_eq!(labels(&cluster.node("a")).as_object().unwrap().len(), 260);
    assert_eq!(cluster.writes("a"), 1);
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
