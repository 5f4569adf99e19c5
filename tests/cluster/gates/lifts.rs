//! A start-up taint never goes early, and what that costs.

use std::time::Instant;

use super::*;

const SHUT: &str = "allNodes: true, when: has(node.metadata.labels.open)";

#[test]
fn a_label_that_is_two_seconds_late_still_brings_in_its_gate() {
    let cluster = Cluster::new();
    let both = "[{key: boot, effect: NoSchedule}, {key: free, effect: NoSchedule}]";
    cluster.register("a", "{}", both);
    cluster.policy("base", &format!("{{allNodes: true, startupTaints: {both}}}"));
    let gate = cluster.gate(
        "gate",
        "nodeSelector: {matchLabels: {gpu: 'true'}}, when: has(node.metadata.labels.open)",
    );
    cluster.policy("late", "{allNodes: true, when: 'true', setAfter: 2s, labels: {gpu: 'true'}}");
    cluster.policy("unrelated", "{allNodes: true, when: 'true', setAfter: 1h, labels: {k: v}}");
    let mut agent = cluster.run("a", "");
    agent.says("waits for NodePolicy/late");
    assert_eq!(taints(&cluster.await_wait_for(&gate)), ["boot"]);
    cluster.set_label("a", "open", Some(""));
    cluster.await_taints("a", &[]);
}

#[test]
fn a_gate_at_the_end_of_a_backlog_is_seen_before_the_lift() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.gate("base", "allNodes: true");
    let busy = cluster.policy("busy", "{nodeSelector: {matchLabels: {pool: other}}}");
    let (agent, mut gate) = (cluster.run("a", ""), Value::Null);
    let backlog = || {
        for n in 0..200 {
            cluster.patch(&busy, json!({"spec": {"annotations": {"a": format!("{n:015000}")}}}));
        }
        gate = cluster.gate("gate", SHUT);
        cluster.set_taints(BOOT);
    };
    agent.0.while_stopped(backlog).unwrap();
    assert_eq!(taints(&cluster.await_wait_for(&gate)), ["boot"]);
    cluster.set_label("a", "open", Some(""));
    cluster.await_taints("a", &[]);
}

#[test]
fn replacing_a_gate_opens_no_node_and_deleting_it_does_after_ten_seconds() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", BOOT);
    cluster.gate("base", "allNodes: true");
    let file = policy("gate", cluster.gate("gate", SHUT)["spec"].take()).to_string();
    let _agent = cluster.run("a", "");
    let new = cluster.kubectl(&["replace", "--force", "-f", "-"], &file);
    assert!(new.unwrap().contains("replaced"));
    let gate = cluster.stored_policy("gate");
    assert_eq!(taints(&cluster.await_wait_for(&gate)), ["boot"]);

    let deleted = Instant::now();
    cluster.delete_policy("gate");
    assert_eq!(label(&cluster.await_taints("a", &[]), STATE), Some("ok"));
    assert!(deleted.elapsed().as_secs() >= 10);
}

#[test]
fn a_lift_costs_one_extra_read_and_nothing_else_costs_any() {
    let cluster = Cluster::new();
    cluster.gate("gate", &format!("{SHUT}, labels: {{k: v}}"));
    for (node, registered, extra) in [("a", BOOT, &["nodepolicies"][..]), ("b", "[]", &[])] {
        cluster.register(node, "{}", registered);
        let agent = cluster.run(node, "");
        cluster.set_label(node, "open", Some(""));
        assert_eq!(taints(&cluster.await_label(node, "k", Some("v"))), [""; 0]);
        cluster.set_label(node, "k", None);
        cluster.await_label(node, "k", Some("v"));
        agent.stop();

        let requests = cluster.requests(node).unwrap();
        let reads = requests.iter().filter(|it| ["get", "list"].contains(&&*it.verb));
        let mut reads = Vec::from_iter(reads.map(|request| &*request.resource));
        reads.retain(|resource| *resource != "leases");
        reads[..2].sort_unstable();
        assert_eq!(reads, [&["nodepolicies", "nodes"], extra].concat(), "{node}");
        assert_eq!(cluster.writes(node), 3, "{node}");
    }
}

#[test]
fn while_that_read_fails_the_taint_stays_and_the_keys_are_written() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", BOOT);
    cluster.gate("gate", &format!("{SHUT}, labels: {{k: v}}"));
    let mut agent = cluster.run("a", "");
    cluster.revoke("list", "nodeward.dev", "nodepolicies");
    cluster.set_label("a", "open", Some(""));
    let node = cluster.await_label("a", "k", Some("v"));
    assert_eq!((taints(&node), label(&node, STATE)), (vec!["boot"], Some("waiting")));
    agent.says("so no start-up taint goes");
    cluster.grant_agents().unwrap();
    cluster.await_taints("a", &[]);
}
