//! The cleanup finalizer holds a deletion until every Node is clean, or until its time-out.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    assert_between, play,
    server::{NODES, POLICIES, Server, State},
};

const CLEANUP_TIMEOUT: Duration = Duration::from_mins(5);

/// Deletes a held policy whose keys the Node `dead` has too, and returns when it did so.
async fn delete_a_policy_that_a_dead_node_has(server: &Server) -> Instant {
    let spec = json!({"allNodes": true, "labels": {"k": "v"}});
    server.state().patch(POLICIES, "p", &json!({"spec": spec}));
    let is_held =
        |state: &State| state.get(POLICIES, "p").unwrap()["metadata"]["finalizers"].is_array();
    server.until("it is held", is_held).await;
    let mut state = server.state();
    let labels = state.get(NODES, "a").unwrap()["metadata"]["labels"].clone();
    state.patch(NODES, "dead", &json!({"metadata": {"labels": labels}}));
    state.delete(POLICIES, "p");
    Instant::now()
}

#[test]
fn a_dead_node_delays_a_deletion_for_the_whole_timeout_and_no_longer() {
    play(json!({"policy": {"holdDeletion": true}}), async |server| {
        let deleted = delete_a_policy_that_a_dead_node_has(server).await;
        let gone = server.until("it is gone", |state| state.get(POLICIES, "p").is_none()).await;
        assert_between(gone - deleted, CLEANUP_TIMEOUT, CLEANUP_TIMEOUT);
    });
}

#[test]
fn deleting_the_dead_node_ends_the_hold_before_the_timeout() {
    play(json!({"policy": {"holdDeletion": true}}), async |server| {
        let deleted = delete_a_policy_that_a_dead_node_has(server).await;
        let held_for = Duration::from_secs(10);
        sleep(held_for).await;
        server.state().delete(NODES, "dead");
        let gone = server.until("it is gone", |state| state.get(POLICIES, "p").is_none()).await;
        assert_between(gone - deleted, held_for, Duration::from_mins(1));
    });
}
