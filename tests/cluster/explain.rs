//! `nodeward explain`

use crate::support::*;

#[test]
fn it_says_who_put_a_key_there_and_names_the_first_gate_of_a_missing_one() {
    let cluster = Cluster::new();
    let boot = "[{key: boot, effect: NoSchedule}]";
    cluster.register("a", "{tier: old, pool: a}", boot);
    cluster.set_label("a", "taken", Some("theirs"));
    for (name, spec) in [
        ("tier", "allNodes: true, labels: {tier: new}, existing: Replace"),
        ("taken", &format!("allNodes: true, labels: {{taken: ours}}, startupTaints: {boot}")),
        (
            "selector",
            "nodeSelector: {matchLabels: {pool: b}}, percent: 0, when: 'false', labels: {selector: v}",
        ),
        ("percent", "allNodes: true, percent: 0, when: 'false', labels: {percent: v}"),
        ("when", "allNodes: true, when: 1 > 2, setAfter: 1h, labels: {when: v}"),
        ("host", "allNodes: true, when: host.memoryBytes < 0, labels: {host: v}"),
        ("timer", "allNodes: true, when: 'true', setAfter: 1h, labels: {timer: v}"),
        ("spread", "allNodes: true, spread: 24h, labels: {spread: v}"),
        ("none", "allNodes: true, labelsFrom: {none: 'node.metadata.labels.?x'}"),
        ("error", "allNodes: true, when: 1 / 0 == 1, labels: {error: v}"),
        ("dry", "allNodes: true, dryRun: true, labels: {dry: v}"),
    ] {
        cluster.policy(name, &format!("{{{spec}}}"));
    }
    cluster.run("a", "").says("NodePolicy/timer waits until `when` has been true for 1h");
    cluster.policy("late", "{allNodes: true, labels: {late: v}}");

    for (key, answer) in [
        ("tier", "It belongs to NodePolicy/tier.\n Before, it was old, which comes back."),
        ("taken", "Its field manager is someone."),
        (
            "boot:NoSchedule",
            "It waits for NodePolicy/taken: NodePolicy/taken wants label taken=ours",
        ),
        ("selector", "NodePolicy/selector does not select"),
        ("percent", "NodePolicy/percent has percent: 0, and this node is in from"),
        ("when", "NodePolicy/when has a `when` that is false here: `1 > 2` is false."),
        ("host", "that the node's agent last recorded as false: host.memoryBytes < 0"),
        ("timer", "NodePolicy/timer waits until `when` has been true for 1h (setAfter)."),
        ("spread", "NodePolicy/spread waits for this node's turn in its spread"),
        ("none", "its expression gives no value here"),
        ("error", "an expression fails on this node (when: 1:3: "),
        ("dry", "NodePolicy/dry names it, but has dryRun."),
        ("late", "the node's agent has not made it"),
        ("unheard-of", "No owner that could be read names it."),
    ] {
        cluster.nodeward(&format!("explain a {key}")).ok().says(answer);
    }
    cluster
        .nodeward("explain node/a")
        .ok()
        .says("Node/a is in state problem.")
        .says("label tier new NodePolicy/tier old, which comes back");
    cluster
        .nodeward("status")
        .says("NodePolicy/host 1 0 0 0")
        .says("NodePolicy/timer pending a it waits until `when` has been true for 1h")
        .says("NodePolicy/spread pending a it waits for its turn");

    cluster.set_annotation("a", "nodeward.dev/paused", Some(""));
    cluster.nodeward("explain a late").says("A change is due, but the Node is paused.");
    cluster.nodeward("status late").exits(2).says("the Node is paused");
    cluster.nodeward("explain b").exits(1).says("there is no Node/b");
}
