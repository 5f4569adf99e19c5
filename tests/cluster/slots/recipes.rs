//! The recipes for quarantine and for rolling a change out, with their own commands.

use std::{path::Path, time::Duration};

use super::*;

/// Runs the `n`th command of the recipes that names this policy.
fn follow(cluster: &Cluster, policy: &str, n: usize) {
    let page = include_str!("../../../docs/guides/recipes.md");
    let commands = page.lines().filter_map(|line| line.strip_prefix("$ "));
    let command = commands.filter(|line| line.contains(&format!("nodepolicy {policy}"))).nth(n);
    cluster.shell(Path::new("/"), command.unwrap()).unwrap();
}

fn message(status: &Value) -> &str {
    status["conditions"][0]["message"].as_str().unwrap()
}

#[test]
fn a_check_that_fails_everywhere_quarantines_two_nodes_of_each_zone() {
    const POLICY: &str = "kernel-deadlock";
    let cluster = Cluster::new();
    let mut agents = Vec::from_iter(["a1", "a2", "a3", "a4", "b1"].map(|node| {
        cluster.register(node, &format!("{{topology.kubernetes.io/zone: {}}}", &node[..1]), "[]");
        cluster.set_condition(node, "KernelDeadlock", "True");
        (node, cluster.run(node, ""))
    }));
    let mut policy = recipe(POLICY);
    (policy["spec"]["setAfter"], policy["spec"]["clearAfter"]) = (json!("0s"), json!("0s"));
    let plan = cluster.nodeward_with("plan p.json", &[("p.json", &policy.to_string())]);
    plan.exits(2).says("reach 3 nodes, and 2 would wait").says("3 to add, on 3 of 5 nodes");
    let _publisher = cluster.publish("");
    cluster.apply(&policy);

    let is_tainted = |node: &Value| !taints(node).is_empty();
    let holders = cluster.await_holders(is_tainted, 3, 2);
    let waiting = cluster.nodes_that(|node| !is_tainted(node));
    let held = format!(
        "zone=a has 2 of 2 slots taken, by {}, {}. Waiting: {}",
        holders[0], holders[1], waiting[0]
    );
    cluster.nodeward("status").exits(2).says("2 limited").says(&held);
    let explain = format!("explain {} example.com/{POLICY}", waiting[0]);
    cluster.nodeward(&explain).ok().says("waits for a slot of its limit").says(&held);
    cluster.nodeward("plan").ok();
    until("the policy's status says the same", || {
        let status = cluster.await_condition(POLICY, "Stalled", "LimitReached");
        status["nodes"]["limited"] == 2 && message(&status).contains(&held)
    });
    until("each node that waits has an Event", || {
        let events = cluster.kubectl(
            &[
                "get",
                "events",
                "--field-selector=reason=LimitReached",
                "-o=jsonpath={..involvedObject.name}",
            ],
            "",
        );
        let events = events.unwrap();
        waiting.iter().all(|node| events.contains(node.as_str())) && events.contains(POLICY)
    });
    assert!(agents.iter().all(|(node, _)| cluster.writes(node) == 1));

    // Paused, a node recovers and no other takes its place.
    follow(&cluster, POLICY, 0);
    for (node, agent) in agents.iter_mut().filter(|(node, _)| waiting.iter().any(|it| it == node)) {
        // Only a restart shows for sure that it has seen the edit, since it writes nothing for that.
        *agent = cluster.run(node, "");
    }
    cluster.set_condition(&holders[0], "KernelDeadlock", "False");
    assert_eq!(cluster.await_holders(is_tainted, 2, 2), holders[1..]);
    follow(&cluster, POLICY, 1);
    cluster.await_holders(is_tainted, 3, 1);

    // A dead node keeps its slot until a person frees it.
    agents.retain(|(node, _)| *node != holders[1]);
    cluster
        .nodeward(&format!("cleanup {} --slots", holders[1]))
        .ok()
        .says("Removed slot kernel-deadlock-limit-");
    until("the last node is tainted", || cluster.nodes_that(is_tainted).len() == 4);
    let over = format!("With the keys and no slot: {}. That is 1 node too many.", holders[1]);
    cluster.nodeward("status").ok().says(&over);

    follow(&cluster, POLICY, 2);
    let _revived = cluster.run(&holders[1], "");
    cluster.await_holders(is_tainted, 0, 0);
}

#[test]
fn a_change_is_tried_paused_and_resumed_and_a_bad_one_halts_and_is_rolled_back() {
    const POLICY: &str = "new-runtime";
    const KEY: &str = "example.com/runtime";
    let cluster = Cluster::new();
    let nodes = ["worker-6", "worker-60", "worker-61", "worker-62", "worker-66"];
    let start = |node| cluster.run(node, "");
    for node in nodes {
        cluster.register(node, "{}", "[]");
        cluster.set_condition(node, "Ready", "True");
    }
    let (_publisher, agents) = (cluster.publish(""), nodes.map(start));
    let with = |version| cluster.nodes_that(|node| label(node, KEY) == Some(version));
    let mut policy = recipe(POLICY);
    cluster.api.try_create(&policy).unwrap();
    policy["spec"]["rollout"]["soak"] = json!("100ms");
    cluster.apply(&policy);
    cluster.nodeward("status --wait --timeout 1m").ok();
    assert_eq!(with("v1"), nodes);
    until("the slots are free", || cluster.holders().is_empty());
    assert!(nodes.iter().all(|node| cluster.writes(node) == 1));

    // Only the first node is within 25%.
    follow(&cluster, POLICY, 0);
    until("the canary has soaked", || with("v2") == nodes[..1] && cluster.holders().is_empty());
    cluster.nodeward("status").exits(2).says("until rollout.percent includes the node");
    follow(&cluster, POLICY, 1);
    cluster.nodeward("status").exits(2).says("until its rollout is resumed");
    cluster.set_label(nodes[1], KEY, None);
    cluster.await_label(nodes[1], KEY, Some("v1"));

    // From now on a node that follows is not healthy.
    nodes[1..].iter().for_each(|node| cluster.set_condition(node, "Ready", "False"));
    follow(&cluster, POLICY, 2);
    until("two more have followed", || with("v2").len() == 3 && cluster.holders().len() == 2);
    let holders = cluster.holders();
    let why = "`conditions.Ready == 'True'` is false";
    cluster.nodeward("status").exits(2).says("has 2 of 2 slots taken").says(why);
    let waiting = &with("v1")[0];
    cluster.nodeward(&format!("explain {waiting}")).ok().says(&holders[1]).says(why);

    // Holders that have lost their agents halt it too, once they have been down for five minutes.
    drop(agents);
    let since = jiff::Timestamp::now() - Duration::from_secs(298);
    for node in &holders {
        let down =
            json!({"type": "Ready", "status": "False", "lastTransitionTime": since.to_string()});
        cluster.set_status(&cluster.node(node), json!({"conditions": [down]}));
    }
    cluster.await_condition(POLICY, "Stalled", "RolloutHalted");
    holders.iter().for_each(|node| cluster.set_condition(node, "Ready", "False"));
    cluster.await_condition(POLICY, "Reconciling", "Pending");

    // The simulation waits out the five minutes. Here each holder finds its problem at a restart.
    for node in &holders {
        let mut ledger = ledger(&cluster.node(node));
        let owner = format!("NodePolicy.nodeward.dev/{POLICY}");
        ledger["problems"] = json!([{"owner": owner, "reason": "RolloutUnhealthy", "term": why}]);
        cluster.set_annotation(node, LEDGER, Some(&ledger.to_string()));
        cluster.set_label(node, STATE, Some("problem"));
    }
    let writes = nodes.map(|node| cluster.writes(node));
    let agents = nodes.map(start);
    let status = cluster.await_condition(POLICY, "Stalled", "RolloutHalted");
    assert!([why, &holders[0], waiting].iter().all(|it| message(&status).contains(it)), "{status}");
    cluster.nodeward("status -o json").exits(2).says(r#""halted": true"#);
    assert_eq!(nodes.map(|node| cluster.writes(node)), writes);

    follow(&cluster, POLICY, 3);
    until("the holders have gone back, and the canary waits", || with("v2") == nodes[..1]);
    nodes.iter().for_each(|node| cluster.set_condition(node, "Ready", "True"));
    cluster.await_condition(POLICY, "Ready", "Followed");
    until("all are back, and the slots are free", || {
        with("v1") == nodes && cluster.holders().is_empty()
    });
    agents.into_iter().for_each(Running::stop);
}
