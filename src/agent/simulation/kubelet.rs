//! The host and its kubelet, which reports the Node's status, one DaemonSet's pod and the CSINode.
//! After a reboot, all three stay as they were until it reports again.

use serde_json::{Value, json};

use super::{
    meaning::{boot_id, heat, is_reported_in, stamp},
    pick,
    scene::{NODE, RESOURCE, taint},
    server::{Kind, State},
    wire::merge,
};

/// A boot is known by the server's version at the time. The caller ends the agent.
pub fn reboot(state: &mut State) {
    state.boot = state.version();
}

pub fn register(state: &mut State) {
    let mut labels = json!({"pool": pick(&["x", "y"])});
    merge(&mut labels, &json!({"a": pick(&[None, Some("first")]), "up": pick(&[None, Some("")])}));
    let (uid, created) = (state.version().to_string(), stamp(state.version()));
    let node = json!({
        "metadata": {"name": NODE, "uid": uid, "creationTimestamp": created, "labels": labels},
        "spec": {"taints": [taint("boot", pick(&["", "pending"])), taint("foreign", "")]},
        "status": status(state, None, fastrand::bool()),
    });
    state.witness.registered(&node);
    state.store(Kind::Node, NODE, Some(node));
}

pub fn act(state: &mut State) {
    let hot = state.node().and_then(heat);
    match fastrand::u8(..6) {
        0 => report(state, hot, fastrand::bool()),
        1 | 2 => report(state, Some(fastrand::bool()), true),
        3 | 4 => report_pod(state, fastrand::u8(..3) > 0),
        _ => report_driver(state, fastrand::u8(..3) > 0),
    }
}

/// Afterwards the Node is Ready in this boot, and has the condition `Hot`. A pod that was Ready
/// stays so with no new report, as one does whose restart the kubelet has not noticed.
pub fn finish_starting(state: &mut State) {
    let hot = state.node().and_then(heat).unwrap_or_else(fastrand::bool);
    report(state, Some(hot), true);
}

fn status(state: &State, hot: Option<bool>, is_ready: bool) -> Value {
    let word = |is_true| if is_true { "True" } else { "False" };
    let now = stamp(state.version());
    let ready = json!({"type": "Ready", "status": word(is_ready), "lastHeartbeatTime": now});
    let hot = hot.map(|hot| json!({"type": "Hot", "status": word(hot)}));
    let conditions = Vec::from_iter([ready].into_iter().chain(hot));
    json!({"nodeInfo": {"bootID": boot_id(state.boot)}, "conditions": conditions})
}

fn report(state: &mut State, hot: Option<bool>, is_ready: bool) {
    let mut node = state.node().cloned().unwrap();
    if !is_reported_in(&node, state.boot) {
        // A kubelet that starts empties its CSINode first.
        report_driver(state, false);
        if node["status"]["capacity"][RESOURCE].is_string() {
            node["status"]["capacity"][RESOURCE] = json!("0");
        }
    }
    merge(&mut node["status"], &status(state, hot, is_ready));
    state.store(Kind::Node, NODE, Some(node));
}

pub fn report_pod(state: &mut State, is_ready: bool) {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "controller": true});
    let (status, now) = (if is_ready { "True" } else { "False" }, stamp(state.version()));
    let pod = json!({
        "metadata": {"name": NODE, "namespace": "net", "ownerReferences": [owner]},
        "status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": now}]},
    });
    state.store(Kind::Pod, NODE, Some(pod));
}

pub fn report_driver(state: &mut State, is_registered: bool) {
    let owner = json!({"kind": "Node", "uid": state.node().unwrap()["metadata"]["uid"]});
    let csi_node = json!({
        "metadata": {"name": NODE, "ownerReferences": [owner]},
        "spec": {"drivers": is_registered.then(|| [json!({"name": "disk"})])},
    });
    state.store(Kind::CsiNode, NODE, Some(csi_node));
}
