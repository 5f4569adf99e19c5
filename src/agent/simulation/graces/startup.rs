//! The minutes that the agent counts while a node starts.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    assert_between, play, run_during,
    server::{NODES, PODS, POLICIES, Server, State},
    with_an_agent,
};
use crate::model::bookkeeping::LEDGER;

const MINUTE: Duration = Duration::from_mins(1);

/// Taints the Node, and names the taint in a policy with this `when`.
fn close(server: &Server, when: &str) {
    let taints = json!([{"key": "boot", "effect": "NoSchedule"}]);
    let metadata = json!({"creationTimestamp": "2026-01-02T00:00:00Z", "labels": {"k": "theirs"}});
    let spec = json!({"allNodes": true, "when": when, "startupTaints": taints});
    server.state().patch(POLICIES, "gate", &json!({"spec": spec}));
    server.state().patch(NODES, "a", &json!({"metadata": metadata, "spec": {"taints": taints}}));
}

fn is_open(state: &State) -> bool {
    state.get(NODES, "a").unwrap()["spec"]["taints"][0].is_null()
}

fn ready(status: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z"}]})
}

fn events(state: &State) -> Vec<&str> {
    state.created.iter().map(|event| event["reason"].as_str().unwrap()).collect()
}

/// Closes the Node until a pod is Ready that has been so since before the Node registered.
fn close_on_an_old_pod(server: &Server) {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "controller": true});
    let metadata = json!({"namespace": "ns", "ownerReferences": [owner]});
    server.state().patch(PODS, "cni", &json!({"metadata": metadata, "status": ready("True")}));
    close(server, "'ns/cni' in readyDaemonSets");
}

#[test]
fn a_single_run_stays_for_the_kubelets_minute() {
    with_an_agent(json!({"policy": {"pods": true}}), async |server, agent| {
        close_on_an_old_pod(server);
        server.state().patch(NODES, "a", &json!({"status": ready("True")}));
        let start = Instant::now();
        agent.run_once().await.unwrap();
        assert!(is_open(&server.state()));
        assert_between(start.elapsed(), MINUTE, MINUTE);
    });
}

#[test]
fn a_pod_that_stayed_ready_counts_once_the_kubelet_has_been_ready_for_a_minute() {
    play(json!({"policy": {"pods": true}}), async |server| {
        close_on_an_old_pod(server);
        for (status, time) in [("False", MINUTE * 2), ("True", MINUTE / 2), ("False", MINUTE)] {
            server.state().patch(NODES, "a", &json!({"status": ready(status)}));
            sleep(time).await;
        }
        server.state().patch(NODES, "a", &json!({"status": ready("True")}));
        let reported = Instant::now();
        assert_between(server.until("it is open", is_open).await - reported, MINUTE, MINUTE);
    });
}

/// No taint waits here, so nothing but the end of that minute gives the agent cause for a pass.
#[test]
fn a_reboot_leaves_the_ledger_after_the_kubelets_minute_even_if_someone_removed_the_taint() {
    with_an_agent(json!({"policy": {"pods": true}}), async |server, mut agent| {
        close_on_an_old_pod(server);
        let every_boot = json!([{"key": "boot", "effect": "NoSchedule", "everyBoot": true}]);
        server.state().patch(POLICIES, "gate", &json!({"spec": {"startupTaints": every_boot}}));
        let entry = json!({"uid": "gate", "generation": 1, "bootId": "new", "rebootedFrom": "old"});
        let ledger = json!({"version": 1, "owners": {"NodePolicy.nodeward.dev/gate": entry}});
        let metadata = json!({"annotations": {LEDGER: ledger.to_string()}});
        let node = json!({"metadata": metadata, "spec": {"taints": null}, "status": ready("True")});
        server.state().patch(NODES, "a", &node);
        agent.snapshot.boot.id = Some("new".into());

        run_during(agent, async {
            let is_over = |state: &State| {
                assert!(is_open(state));
                !state.get(NODES, "a").unwrap().to_string().contains("rebootedFrom")
            };
            let start = Instant::now();
            let over = server.until("the reboot is over", is_over).await;
            assert_between(over - start, MINUTE, MINUTE);
        })
        .await;
    });
}

#[test]
fn a_taint_that_has_waited_for_five_minutes_makes_one_event() {
    play(json!({}), async |server| {
        close(server, "false");
        let closed = Instant::now();
        let told = server.until("it says so", |state| !state.created.is_empty()).await;
        assert_between(told - closed, MINUTE * 5, MINUTE * 5);
        server.state().patch(NODES, "a", &json!({"metadata": {"labels": {"other": ""}}}));
        sleep(MINUTE * 60).await;
        let state = server.state();
        assert_eq!(events(&state), ["TaintStuck"]);
        let message = state.created[0]["message"].as_str().unwrap();
        assert!(message.contains("NodePolicy/gate, whose `when` is false"), "{message}");
    });
}

#[test]
fn only_the_event_of_an_owner_that_the_taint_waits_for_stands_in_for_that_one() {
    for (when, has_neighbour, expected) in [
        ("1 / 0 == 1", false, &["ExpressionFailed"][..]),
        ("false", true, &["KeyTaken", "TaintStuck"]),
    ] {
        play(json!({}), async |server| {
            close(server, when);
            if has_neighbour {
                let spec = json!({"allNodes": true, "labels": {"k": "ours"}});
                server.state().patch(POLICIES, "neighbour", &json!({"spec": spec}));
            }
            sleep(MINUTE * 10).await;
            assert_eq!(events(&server.state()), expected);
        });
    }
}
