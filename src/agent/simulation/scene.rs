//! What people and other controllers do.
//!
//! Policies share the keys `a`, `b` and the taint `t`, and give them values that start with `v`.
//! They read the labels `pool` and `up`, the condition `Hot`, a pod and the CSINode, and lift the
//! taint `boot`. They form chains through the labels `c` and `d`, which no one else writes. Every
//! other key is foreign, except one resource that any policy may set and the kubelet zeroes.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    kubelet,
    meaning::stamp,
    pick,
    server::{Kind, Server, State},
    startup_taint::GAP,
    wire::merge,
};

pub const NODE: &str = "n";
pub const SHARED_LABELS: [&str; 2] = ["a", "b"];
/// A policy that reads one of these sets only later ones, so a chain never closes into a cycle.
pub const LINKS: [&str; 2] = ["c", "d"];
pub const RESOURCE: &str = "x/r";
/// The length of every `setAfter`, and of every `clearAfter` that is not zero.
pub const TIMER: Duration = Duration::from_secs(2);
pub const IS_UP: &str = "'up' in node.metadata.labels";
pub const IS_HOT: &str = "conditions[?'Hot'].orValue('') == 'True'";
/// It has no answer until the Node has that condition.
pub const IS_HOT_OR_FAILS: &str = "conditions['Hot'] == 'True'";
pub const HAS_POD: &str = "'net/cni' in readyDaemonSets";
pub const HAS_DRIVER: &str = "'disk' in csiDrivers";
const CONDITIONS: [&str; 5] = [IS_UP, IS_HOT, IS_HOT_OR_FAILS, HAS_POD, HAS_DRIVER];
/// A policy that no gate depends on, and whose timer outlasts the storm.
pub const BYSTANDER: &str = "z";
const POLICIES: [&str; 4] = ["p", "q", "r", "s"];

pub fn taint(key: &str, value: &str) -> Value {
    let mut taint = json!({"key": key, "effect": "NoSchedule"});
    merge(&mut taint, &json!({"value": Some(value).filter(|value| !value.is_empty())}));
    taint
}

pub fn has_link(link: &str) -> String {
    format!("'{link}' in node.metadata.labels")
}

pub fn begin(state: &mut State) {
    if fastrand::u8(..4) == 0 {
        let spec =
            json!({"allNodes": true, "when": "true", "setAfter": "1h", "labels": {"e": "v"}});
        apply(state, BYSTANDER, spec);
    }
}

pub fn act(server: &Server) {
    let state = &mut *server.state();
    let Some(node) = state.node().cloned() else { return kubelet::register(state) };
    match fastrand::u8(..30) {
        0 => state.store(Kind::Node, NODE, None),
        1..=6 => apply(state, pick(&POLICIES), any_spec()),
        7 => state.store(Kind::Policy, pick(&POLICIES), None),
        8..=10 => replace_a_policy(server, state),
        11 | 12 => gate_a_new_node(state),
        13 => start_a_backlog(state),
        14 => state.forbid(pick(&[&[][..], &[Kind::Pod], &[Kind::CsiNode]])),
        15..=21 => kubelet::act(state),
        _ => edit_node(state, node),
    }
}

pub fn delete_every_policy(state: &mut State) {
    POLICIES.iter().for_each(|name| state.store(Kind::Policy, name, None));
}

/// Afterwards the Node exists, and every expression has an answer.
pub fn complete_the_node(state: &mut State) {
    if state.node().is_none() {
        kubelet::register(state);
    }
    state.forbid(&[]);
    state.store(Kind::Policy, BYSTANDER, None);
    kubelet::finish_starting(state);
}

/// If any policy wants it, it must come back.
pub fn remove_a_label(state: &mut State) {
    let (mut node, key) = (state.node().cloned().unwrap(), pick(&SHARED_LABELS));
    merge(&mut node, &json!({"metadata": {"labels": {key: null}}}));
    state.witness.tampered.insert(key);
    state.store(Kind::Node, NODE, Some(node));
}

fn apply(state: &mut State, name: &str, spec: Value) {
    let created = stamp(state.version());
    let new = json!({"name": name, "uid": created, "creationTimestamp": created, "generation": 0});
    let mut metadata = state.policies().get(name).map_or(new, |old| old["metadata"].clone());
    metadata["generation"] = json!(metadata["generation"].as_u64().unwrap() + 1);
    let mut policy = json!({"metadata": metadata});
    merge(&mut policy, &json!({"spec": spec}));
    state.store(Kind::Policy, name, Some(policy));
}

/// As `kubectl replace --force` does.
fn replace_a_policy(server: &Server, state: &mut State) {
    let (server, name) = (server.clone(), pick(&POLICIES));
    let Some(spec) = state.policies().get(name).map(|it| it["spec"].clone()) else { return };
    state.store(Kind::Policy, name, None);
    tokio::task::spawn_local(async move {
        sleep(GAP.mul_f64(fastrand::f64())).await;
        apply(&mut server.state(), name, spec);
    });
}

/// The policies' watch stalls behind a run of edits, while the Node's goes on.
fn start_a_backlog(state: &mut State) {
    state.backlog = Some(Instant::now() + Duration::from_secs(pick(&[1, 5, 30])));
    for _ in 0..fastrand::u8(..6) {
        match fastrand::u8(..3) {
            0 => state.store(Kind::Policy, pick(&POLICIES), None),
            _ => apply(state, pick(&POLICIES), any_spec()),
        }
    }
    if fastrand::bool() {
        register_again(state);
    }
}

/// What chance alone would seldom make: a gate that is content at once, and another that only a
/// late or unknown link brings in.
fn gate_a_new_node(state: &mut State) {
    let mut names = POLICIES;
    fastrand::shuffle(&mut names);
    let [base, gate, link, other] = names;
    let when = || pick(&CONDITIONS);
    let mut spec = pick(&[
        json!({"when": "true", "setAfter": timer()}),
        json!({"spread": "5s"}),
        json!({"when": when()}),
        json!({"when": when()}),
    ]);
    merge(&mut spec, &json!({"allNodes": true, "clearAfter": timer(), "labels": {LINKS[0]: "v"}}));
    apply(state, link, spec);
    let mut spec = selector(LINKS[0], "v");
    merge(&mut spec, &json!({"when": when(), "clearAfter": timer(), "startupTaints": boot()}));
    apply(state, gate, spec);
    let when = pick(&[None, None, Some(when())]);
    let spec =
        json!({"allNodes": true, "when": when, "clearAfter": timer(), "startupTaints": boot()});
    apply(state, base, spec);
    if fastrand::bool() {
        state.store(Kind::Policy, other, None);
    }
    register_again(state);
    if fastrand::bool() {
        kubelet::report_pod(state, true);
        kubelet::report_driver(state, true);
    }
}

fn register_again(state: &mut State) {
    state.store(Kind::Node, NODE, None);
    kubelet::register(state);
}

fn timer() -> String {
    format!("{}s", TIMER.as_secs())
}

fn selector(key: &str, value: &str) -> Value {
    json!({"nodeSelector": {"matchLabels": {key: value}}})
}

fn boot() -> Value {
    let [continuous, every_boot] = [(); 2].map(|()| fastrand::u8(..5) < 2);
    let mut taint = taint("boot", if continuous || every_boot { pick(&["", "given"]) } else { "" });
    merge(&mut taint, &json!({"continuous": continuous, "everyBoot": every_boot}));
    json!([taint])
}

fn any_spec() -> Value {
    let (timer, value) = (timer(), || pick(&[None, Some("v1"), Some("v2")]));
    let mut spec = pick(&[json!({"allNodes": true}), selector("pool", "x")]);
    let when = (fastrand::u8(..5) < 3).then(|| pick(&CONDITIONS));
    let fields = json!({
        "labels": {"a": value(), "b": value()},
        "resources": (fastrand::u8(..3) == 0).then(|| json!({RESOURCE: "1"})),
        "taints": value().map(|value| [taint("t", value)]),
        "startupTaints": fastrand::bool().then(boot),
        "existing": pick(&["Keep", "Replace", "Adopt"]),
        "priority": pick(&[0, 0, 1]),
        "when": when,
        "setAfter": pick(&[None, Some(&timer)]),
        "clearAfter": pick(&["0s", &timer]),
        "spread": pick(&[None, None, Some("5s")]),
    });
    let place_in_chain: usize = pick(&[0, 0, 0, 1, 1, 2]);
    let link = place_in_chain.checked_sub(1).map(|before| LINKS[before]);
    let is_selector = fastrand::u8(..3) > 0;
    if let Some(link) = link.filter(|_| is_selector) {
        spec = selector(link, "v");
    }
    merge(&mut spec, &fields);
    if let Some(link) = link.filter(|_| !is_selector) {
        spec["when"] = json!(has_link(link));
    }
    if let Some(&next) = LINKS.get(place_in_chain).filter(|_| fastrand::u8(..4) > 0) {
        spec["labels"][next] = json!("v");
    }
    spec
}

fn edit_node(state: &mut State, mut node: Value) {
    let label = |key: &str, value: Option<&str>| json!({"metadata": {"labels": {key: value}}});
    let toggle = |key: &str, value: &str| {
        let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.retain(|taint| taint["key"] != key);
        taints.extend(fastrand::bool().then(|| taint(key, value)));
        json!({"spec": {"taints": taints}})
    };
    let patch = match fastrand::u8(..8) {
        0 => label("pool", Some(pick(&["x", "y"]))),
        1 => label("up", pick(&[None, Some("")])),
        2 => label("foreign", pick(&[None, Some("1"), Some("2")])),
        3 | 4 => toggle(pick(&["foreign", "other"]), pick(&["1", "2"])),
        5 => {
            state.witness.tampered.insert("t");
            toggle("t", "tampered")
        }
        _ => {
            let key = pick(&SHARED_LABELS);
            state.witness.tampered.insert(key);
            label(key, pick(&[None, Some("tampered")]))
        }
    };
    merge(&mut node, &patch);
    state.store(Kind::Node, NODE, Some(node));
}
