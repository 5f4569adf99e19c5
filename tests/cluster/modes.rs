//! Observing, dry runs, a single run, and the log's formats.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn observing_and_dry_runs_say_what_they_would_do_and_write_nothing() {
    let cluster = Cluster::with_bootc();
    cluster.register("a", "{}", "[]");
    cluster.policy("old", "{allNodes: true, labels: {old: v}}");
    cluster.run("a", "").stop();
    cluster.delete_policy("old");
    cluster.policy("new", "{allNodes: true, labels: {new: v, kubernetes.io/a: v}}");
    cluster.pool("workers", "{}");

    let observe = "sources: {policy: {mode: observe, holdDeletion: true}, bootc: {mode: observe}}";
    for (config, flags) in [(observe, &["--once"][..]), (BOOTC, &["--once", "--dry-run"])] {
        let mut agent = cluster.spawn("a", config, flags);
        assert_eq!(agent.exit_code(), Some(0));
        for line in [
            "Would release label old for NodePolicy/old.",
            "Would set label new=v for NodePolicy/new.",
            "Would set label bootc.dev/managed=\"\" for BootcNodePool/workers.",
            "Would have a problem: NodePolicy/new wants label kubernetes.io/a=v",
        ] {
            assert_eq!(agent.times_said(line), 1, "{line}");
        }
    }
    assert_eq!(
        cluster.requests("a").unwrap().iter().filter(|request| request.is_write()).count(),
        1
    );

    // One source enforces beside one that observes.
    let mut agent = cluster.run("a", "sources: {policy: {mode: observe}, bootc: {mode: enforce}}");
    agent.says("Would release label old");
    assert_eq!(labels(&cluster.node("a")), json!({"old": "v", MANAGED: ""}));
}

#[test]
fn a_disabled_source_holds_its_keys_and_makes_no_request() {
    let cluster = Cluster::with_bootc();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    cluster.run("a", "").stop();
    cluster.delete_policy("p");
    let earlier = cluster.requests("a").unwrap();
    assert!(earlier.iter().all(|request| !request.resource.starts_with("bootc")));

    cluster.run("a", "sources: {policy: {mode: disabled}, bootc: {mode: enforce}}").stop();
    let later = cluster.requests("a").unwrap().split_off(earlier.len());
    assert!(later.iter().all(|request| request.resource != "nodepolicies" && !request.is_write()));
    assert_eq!(label(&cluster.node("a"), "k"), Some("v"));
}

#[test]
fn a_dry_run_policy_holds_what_it_has() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let mut agent = cluster.run("a", "");
    cluster.policy("p", "{allNodes: true, labels: {j: v}, dryRun: true}");
    agent
        .says("Would set label j=v for NodePolicy/p.")
        .says("Would release label k for NodePolicy/p.");
    assert_eq!(cluster.writes("a"), 1);
    cluster.policy("p", "{allNodes: true, labels: {j: v}}");
    assert_eq!(labels(&cluster.await_label("a", "j", Some("v"))), json!({"j": "v"}));
}

#[test]
fn once_writes_and_exits_and_its_json_log_names_key_and_owner() {
    let cluster = Cluster::new();
    let mut no_node = cluster.spawn("absent", "", &["--once"]);
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {example.com/k: v, kubernetes.io/a: v}}");
    let mut agent = cluster.spawn("a", "log: {format: json}", &["--once"]);
    assert_eq!(agent.exit_code(), Some(0));
    assert_eq!(label(&cluster.node("a"), "example.com/k"), Some("v"));

    let mut entries: Vec<Value> =
        agent.0.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries[1].as_object_mut().unwrap().remove("timestamp").is_some());
    assert_eq!(
        entries[1],
        json!({
            "level": "INFO",
            "message": "Set label example.com/k=v for NodePolicy/p.",
            "message_id": "e32f0890ab104e57a3ac99b836d45f2d",
            "node": "a",
            "owner": "NodePolicy/p",
            "kind": "label",
            "key": "example.com/k",
            "action": "set",
        })
    );
    assert_eq!(
        (&entries[2]["level"], &entries[2]["reason"]),
        (&json!("WARN"), &json!("KeyGuarded"))
    );
    assert_eq!(entries.len(), 3);

    assert_eq!(no_node.exit_code(), Some(1));
    assert_eq!(no_node.times_said("gave up after 15 s: Node/absent does not exist"), 1);
}
