//! What departed nodes left on an LVMVolumeGroup goes, and nothing else does.
//! `src/agent/simulation/graces` has the scenes that need a long grace, in virtual time.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    lvms::{await_markers, with_volume_group},
    support::*,
};

const QUICK: &str = "sweepInterval: 1s, departedGrace: 1s";

/// The answers that agent `a` has had to its checks of `node`.
fn checks(cluster: &Cluster, node: &str) -> Vec<u64> {
    let requests = cluster.requests("a").unwrap().into_iter();
    requests.filter(|r| r.verb == "get" && r.name == node).map(|r| r.code).collect()
}

fn await_checks(cluster: &Cluster, node: &str, code: u64, more: usize) {
    let count = || checks(cluster, node).into_iter().filter(|&answer| answer == code).count();
    let wanted = count() + more;
    until(&format!("{node} has been checked with a {code}"), || count() >= wanted);
}

#[test]
fn one_survivor_clears_a_nearly_full_object_and_leaves_live_nodes() {
    let (cluster, host, group) = with_volume_group();
    let departed: Vec<_> = (0..700).map(|n| format!("ip-10-0-{n:03}.ec2.internal")).collect();
    let live = ["a", "ip-10-0-350.agentless"];
    live.iter().for_each(|node| drop(cluster.register(node, "{}", "[]")));
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    cluster.api.patch(&format!("/api/v1/nodes/{}/status", live[1]), &not_ready).unwrap();
    group.arrive(departed.iter().map(String::as_str).chain(live)).unwrap();
    let annotations = group.get().unwrap()["metadata"]["annotations"].to_string();
    assert!(annotations.len() > 240 * 1024, "{}", annotations.len());

    let _agent = cluster.run("a", &host.config(QUICK));
    // Each step has its own patience, because it takes thousands of requests in all. The steps go by
    // count and not by name, because a sweep starts at a random name.
    let absences = || cluster.requests("a").unwrap().iter().filter(|r| r.code == 404).count();
    for count in (0..=3 * departed.len()).step_by(100) {
        until("more are checked", || absences() >= count);
    }
    for left in (2..700).step_by(100).rev() {
        until("more are gone", || group.markers().unwrap().len() <= left);
    }
    await_markers(&group, &live);
    assert_eq!(group.finalizers().unwrap(), live);
    let requests = cluster.requests("a").unwrap();
    assert!(requests.iter().filter(|request| request.is_write()).count() <= 50);
    for node in &departed {
        assert!(
            requests.iter().filter(|r| r.name == *node && r.code == 404).count() >= 3,
            "{node}"
        );
    }
}

#[test]
fn with_nothing_stale_a_sweep_takes_two_requests() {
    let (cluster, host, group) = with_volume_group();
    let nodes: Vec<_> =
        ["a".into()].into_iter().chain((0..30).map(|n| format!("n{n:02}"))).collect();
    nodes.iter().for_each(|node| drop(cluster.register(node, "{}", "[]")));
    group.arrive(nodes.iter().map(String::as_str)).unwrap();
    let _agent = cluster.run("a", &host.config(QUICK));
    await_checks(&cluster, "n00", 200, 4);
    // Each sweep starts with the name after its own.
    let requests = cluster.requests("a").unwrap();
    let mut sweeps = requests.split(|request| request.name == "n00").skip(1);
    assert!(sweeps.all(|rest| rest.len() <= 1), "{requests:?}");
}

#[test]
fn a_terminating_object_finishes_and_other_finalizers_stay() {
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    group.patch(json!({"metadata": {"finalizers": ["example.com/theirs"]}})).unwrap();
    group.arrive(["marked", "unmarked"]).unwrap();
    group.unmark("unmarked").unwrap();
    cluster.api.delete(&group.path).unwrap();
    let mut agent = cluster.run("a", &host.config(QUICK));
    agent.says("the markers and finalizers of departed marked, unmarked.");
    assert_eq!(group.get().unwrap()["metadata"]["finalizers"], json!(["example.com/theirs"]));

    let last = json!({"metadata": {"finalizers": []}});
    group.patch(last).unwrap();
    let group = testbed::VolumeGroup::create(&cluster.api, "default", "vg2", json!({})).unwrap();
    group.arrive(["gone"]).unwrap();
    cluster.api.delete(&group.path).unwrap();
    until("it has finished", || cluster.api.find(&group.path).unwrap().is_none());
}

#[test]
fn without_sweep_an_agent_removes_only_its_own_after_the_grace() {
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    group.arrive(["a", "gone"]).unwrap();
    let _agent =
        cluster.run("a", &host.config("sweep: false, sweepInterval: 1s, departedGrace: 2s"));
    let deleted = Instant::now();
    cluster.api.delete("/api/v1/nodes/a").unwrap();
    await_markers(&group, &["gone"]);
    assert!(deleted.elapsed() >= Duration::from_secs(2));
    assert_eq!((checks(&cluster, "a"), checks(&cluster, "gone")), (vec![404; 3], vec![]));
    assert_eq!(group.finalizers().unwrap(), ["gone"]);

    cluster.register("a", "{}", "[]");
    await_markers(&group, &["a", "gone"]);
}

#[test]
fn a_node_that_returns_within_the_grace_keeps_its_marker() {
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    group.arrive(["a", "b-gone", "c-returns"]).unwrap();
    let _agent = cluster.run("a", &host.config("sweepInterval: 1s, departedGrace: 5s"));
    await_checks(&cluster, "c-returns", 404, 1);
    cluster.register("c-returns", "{}", "[]");
    await_markers(&group, &["a", "c-returns"]);
    await_checks(&cluster, "c-returns", 200, 2);
    assert_eq!(group.finalizers().unwrap(), ["a", "c-returns"]);
}

#[test]
fn a_403_and_an_outage_are_no_absence_and_start_every_grace_again() {
    const GRACE: Duration = Duration::from_secs(5);
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    let all = ["a", "gone-1", "gone-2", "gone-3", "gone-4"];
    group.mark(all).unwrap();
    let mut agent = cluster.run("a", &host.config("sweepInterval: 1s, departedGrace: 5s"));
    let await_first_removal = |since: Instant| {
        until("one is gone", || group.markers().unwrap() != all);
        assert!(since.elapsed() >= GRACE);
        await_markers(&group, &["a"]);
    };
    await_checks(&cluster, "gone-4", 404, 1);
    cluster.revoke("get", "", "nodes");
    agent.says("Cannot sweep LVMVolumeGroups of departed nodes, so their markers stay");
    assert_eq!(group.markers().unwrap(), all);
    let granted = Instant::now();
    cluster.grant_agents().unwrap();
    await_first_removal(granted);

    group.mark(all).unwrap();
    await_checks(&cluster, "gone-4", 404, 1);
    cluster.kill_apiserver();
    agent.says("Check the API server");
    let back = Instant::now();
    cluster.start_apiserver().unwrap();
    await_first_removal(back);
}

#[test]
fn a_refused_removal_is_one_problem_however_often_it_is_tried() {
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    group.mark(["a", "gone"]).unwrap();
    cluster.revoke("patch", "lvm.topolvm.io", "lvmvolumegroups");
    let agent = cluster.run("a", &host.config(QUICK));
    let attempts = || cluster.requests("a").unwrap().iter().filter(|r| r.code == 403).count();
    until("it has tried three times", || attempts() >= 3);
    assert_eq!(agent.times_said("Cannot sweep"), 1);
}

#[test]
fn a_check_that_gets_no_answer_is_no_absence() {
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    group.mark(["a", "gone"]).unwrap();
    let mut agent = cluster.run("a", &host.config("sweepInterval: 1s, departedGrace: 5s"));
    await_checks(&cluster, "gone", 404, 1);
    let frozen = cluster.freeze_apiserver().unwrap();
    agent.says("so their markers stay: no answer in time");
    let thawed = Instant::now();
    drop(frozen);
    await_markers(&group, &["a"]);
    assert!(thawed.elapsed() >= Duration::from_secs(5));
}
