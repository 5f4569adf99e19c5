//! More policies than a Node has room for.

use serde_json::{Value, json};

use crate::support::*;

fn with_labels(name: &str, count: usize) -> Value {
    let labels = (0..count).map(|n| (format!("example.com/{name}-{n}"), "v".repeat(40)));
    policy(name, json!({"allNodes": true, "labels": Value::from_iter(labels)}))
}

#[test]
fn policies_that_do_not_fit_share_a_problem_and_another_taint_is_still_repaired() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster
        .policy("keeper", "{allNodes: true, priority: -1, taints: [{key: t, effect: NoSchedule}]}");
    cluster.run("a", "").stop();
    (0..23).for_each(|n| cluster.apply(&with_labels(&format!("p{n:02}"), 256)));
    let mut agent = cluster.run("a", "");
    agent.says("keep what they have and get no more");
    let node = cluster.node("a");
    assert_eq!((problems(&node), label(&node, STATE)), (vec!["NoRoom".into()], Some("problem")));
    let has = |name| label(&node, &format!("example.com/{name}-255")).is_some();
    assert_eq!((has("p00"), has("p22")), (true, false));

    cluster.patch_node("a", json!({"spec": {"taints": null}}));
    cluster.await_keys("a", &keys(&node));
    assert!(cluster.requests("a").unwrap().iter().all(|request| !request.uri.contains("dryRun")));
    assert_eq!(cluster.writes("a"), 3);
}

#[test]
fn a_new_node_gets_what_fits_in_rank_order_and_loses_its_start_up_taint_in_one_write() {
    let cluster = Cluster::new();
    (0..40).for_each(|n| cluster.apply(&with_labels(&format!("p{n:02}"), 4)));
    cluster.policy("gate", "{allNodes: true, startupTaints: [{key: boot, effect: NoSchedule}]}");
    cluster.policy("urgent", "{allNodes: true, priority: 1, labels: {urgent: v}}");
    cluster.register("a", "{}", "[{key: boot, effect: NoSchedule}]");
    cluster.set_annotation("a", "theirs", Some(&"x".repeat(244 * 1024)));
    cluster.run("a", "").stop();
    let node = cluster.node("a");
    let has = Vec::from_iter((0..40).map(|n| label(&node, &format!("example.com/p{n:02}-3"))));
    assert!(has[0].is_some() && has[39].is_none() && has.is_sorted_by_key(Option::is_none));
    assert_eq!((label(&node, "urgent"), taints(&node).len()), (Some("v"), 0));
    assert_eq!(problems(&node), ["NoRoom"]);

    let _agent = cluster.run("a", "");
    assert_eq!(cluster.writes("a"), 1);
    cluster.set_annotation("a", "theirs", None);
    assert!(label(&cluster.await_label("a", STATE, Some("ok")), "example.com/p39-3").is_some());
}
