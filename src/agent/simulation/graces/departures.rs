//! A departed node's marker on an LVMVolumeGroup goes after `sources.lvms.departedGrace`.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    SLACK, assert_between, play,
    server::{Fault, GROUPS, NODES, State},
};

const GRACE: Duration = Duration::from_mins(10);
/// Five minutes, and a tenth more by chance.
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(330);
/// From the end of a fault to the removal. A time-out or a back-off takes up to a minute.
const LONGEST_RECOVERY: Duration =
    Duration::from_mins(1).saturating_add(LONGEST_SWEEP_INTERVAL).saturating_add(GRACE);
const FAULTS: [Fault; 3] = [Fault::Forbidden, Fault::Unreachable, Fault::Silent];
const MARKER: &str = "wiped.devices.lvms.openshift.io/";

impl State {
    fn mark(&mut self, node: &str) {
        let annotations = json!({format!("{MARKER}{node}"): ""});
        let metadata = json!({"namespace": "default", "annotations": annotations});
        self.patch(GROUPS, "vg1", &json!({"metadata": metadata}));
    }

    fn is_marked(&self, node: &str) -> bool {
        let annotations = &self.get(GROUPS, "vg1").unwrap()["metadata"]["annotations"];
        annotations[format!("{MARKER}{node}")].is_string()
    }

    fn has_checked(&self, node: &str) -> bool {
        !self.times_of(Method::GET, node).is_empty()
    }
}

fn lvms(sweep: bool) -> Value {
    json!({"lvms": {"mode": "enforce", "namespace": "default", "sweep": sweep}})
}

#[test]
fn a_departed_nodes_marker_goes_a_grace_after_the_first_sweep_that_misses_it() {
    play(lvms(true), async |server| {
        let started = Instant::now();
        server.state().mark("gone");
        let removed = server.until("it is gone", |state| !state.is_marked("gone")).await;
        let missed = server.state().times_of(Method::GET, "gone")[0];
        assert_between(missed - started, Duration::ZERO, LONGEST_SWEEP_INTERVAL);
        assert_between(removed - missed, GRACE, GRACE);
    });
}

#[test]
fn without_sweep_an_agents_own_marker_goes_a_grace_after_its_node() {
    play(lvms(false), async |server| {
        ["a", "gone"].into_iter().for_each(|node| server.state().mark(node));
        sleep(GRACE * 2).await;
        let deleted = Instant::now();
        server.state().delete(NODES, "a");
        let removed = server.until("it is gone", |state| !state.is_marked("a")).await;
        assert_between(removed - deleted, GRACE, GRACE);
        assert!(server.state().is_marked("gone"));
    });
}

#[test]
fn a_node_that_returns_in_the_last_seconds_of_the_grace_keeps_its_marker() {
    play(lvms(true), async |server| {
        ["gone", "returns"].into_iter().for_each(|node| server.state().mark(node));
        server.until("it is missed", |state| state.has_checked("returns")).await;
        sleep(GRACE - SLACK).await;
        server.state().register("returns");
        sleep(GRACE * 3).await;
        assert_eq!(["gone", "returns"].map(|node| server.state().is_marked(node)), [false, true]);
    });
}

#[test]
fn one_check_that_fails_starts_every_grace_again() {
    let nodes = ["gone-1", "gone-2", "gone-3"];
    for fault in FAULTS {
        println!("{fault:?}");
        play(lvms(true), async |server| {
            nodes.into_iter().for_each(|node| server.state().mark(node));
            server
                .until("all are missed", |state| nodes.iter().all(|n| state.has_checked(n)))
                .await;
            server.state().fault = Some((Method::GET, fault));
            let checks = |state: &State| nodes.map(|node| state.times_of(Method::GET, node).len());
            let before = checks(&server.state());
            server.until("a check fails", |state| checks(state) != before).await;
            server.state().fault = None;

            let healed = Instant::now();
            let left = |state: &State| nodes.iter().filter(|node| state.is_marked(node)).count();
            let first = server.until("one is gone", |state| left(state) < nodes.len()).await;
            let last = server.until("all are gone", |state| left(state) == 0).await;
            [first, last]
                .into_iter()
                .for_each(|gone| assert_between(gone - healed, GRACE, LONGEST_RECOVERY));
        });
    }
}

#[test]
fn checks_that_fail_for_longer_than_the_grace_remove_nothing() {
    for fault in FAULTS {
        println!("{fault:?}");
        play(lvms(true), async |server| {
            server.state().mark("gone");
            server.until("it is missed", |state| state.has_checked("gone")).await;
            server.state().fault = Some((Method::GET, fault));
            sleep(GRACE * 3).await;
            assert!(server.state().is_marked("gone"));

            server.state().fault = None;
            let healed = Instant::now();
            let removed = server.until("it is gone", |state| !state.is_marked("gone")).await;
            assert_between(removed - healed, GRACE, LONGEST_RECOVERY);
        });
    }
}

#[test]
fn an_outage_of_any_length_starts_the_grace_again() {
    for outage in [Duration::from_secs(5), GRACE * 2] {
        println!("{outage:?}");
        play(lvms(true), async |server| {
            server.state().mark("gone");
            server.until("it is missed", |state| state.has_checked("gone")).await;
            sleep(GRACE / 2).await;
            server.state().set_down(true);
            sleep(outage).await;
            server.state().set_down(false);
            let healed = Instant::now();
            let removed = server.until("it is gone", |state| !state.is_marked("gone")).await;
            assert_between(removed - healed, GRACE, LONGEST_RECOVERY);
        });
    }
}

#[test]
fn a_refused_removal_is_tried_again_only_after_another_grace() {
    play(lvms(true), async |server| {
        server.state().mark("gone");
        server.state().fault = Some((Method::PATCH, Fault::Forbidden));
        let attempts = |state: &State| state.times_of(Method::PATCH, "vg1");
        server.until("it has tried three times", |state| attempts(state).len() >= 3).await;
        for pair in attempts(&server.state()).windows(2) {
            assert_between(pair[1] - pair[0], GRACE, LONGEST_SWEEP_INTERVAL + GRACE);
        }
    });
}
