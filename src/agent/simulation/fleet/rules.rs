//! What must hold at each write of an agent, and at rest. It uses none of the agent's code.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::node::label;
use tokio::time::Instant;

use super::{
    BAD, LIMITED, ROLLED, SOAK,
    server::{Kind, State},
};

#[derive(Default)]
pub struct Rules {
    /// In a loose scene the limit comes and goes, and nodes change their zone. The limit is then
    /// judged only at rest, and not at each write.
    pub is_loose: bool,
    /// The largest of each bound since the last rest. An agent may still be on any of them.
    most_limited: u64,
    most_at_once: u64,
    is_by_zone: bool,
    has_deleted_limited: bool,
    /// By a Node's UID, the version that its agent last gave it, and until when that is on trial.
    /// A bad version's trial never ends.
    versions: BTreeMap<String, (String, Option<Instant>)>,
    breach: Option<String>,
}

pub fn status(is_ready: bool) -> Value {
    json!({"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]})
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

fn ledger(node: &Value) -> &str {
    node["metadata"]["annotations"]["nodeward.dev/ledger"].as_str().unwrap_or_default()
}

/// The UID of the holder of each of a policy's Leases.
fn holders<'a>(state: &'a State, policy: &str) -> Vec<&'a str> {
    let is_its = |lease: &&Value| {
        lease["metadata"]["name"].as_str().is_some_and(|it| it.starts_with(policy))
    };
    let leases = state.all(Kind::Lease).filter(is_its);
    leases.filter_map(|lease| lease["metadata"]["ownerReferences"][0]["uid"].as_str()).collect()
}

impl Rules {
    pub fn note_policy(&mut self, name: &str, policy: Option<&Value>) {
        let Some(spec) = policy.map(|policy| &policy["spec"]) else {
            self.has_deleted_limited |= name == LIMITED;
            return;
        };
        self.most_limited = self.most_limited.max(spec["limit"]["nodes"].as_u64().unwrap_or(0));
        self.most_at_once = self.most_at_once.max(spec["rollout"]["atOnce"].as_u64().unwrap_or(0));
        self.is_by_zone |= spec["limit"]["per"].is_string();
    }

    fn group<'a>(&self, node: &'a Value) -> Option<&'a str> {
        label(node, "zone").filter(|_| self.is_by_zone)
    }
}

/// Judges an agent's write, and makes the node as healthy as its new version leaves it.
pub fn check_write(state: &mut State, old: &Value, new: &mut Value) {
    let (node, now) = (uid(old), Instant::now());
    let is_changed =
        |version: &&str| state.rules.versions.get(node).is_none_or(|it| it.0 != *version);
    let version = label(new, ROLLED).filter(is_changed).map(str::to_owned);
    if let Some(version) = &version {
        new["status"] = status(version != BAD);
        state
            .rules
            .versions
            .insert(node.into(), (version.clone(), (version != BAD).then(|| now + SOAK)));
    } else if !ledger(new).contains(&format!("label:{ROLLED}")) {
        new["status"] = status(true);
        state.rules.versions.remove(node);
    }

    let Rules { is_loose, most_limited, most_at_once, has_deleted_limited, versions, .. } =
        &state.rules;
    let is_on_trial =
        |node: &&Value| versions.get(uid(node)).is_some_and(|it| it.1.is_none_or(|end| now < end));
    let shares = |other: &&Value| {
        label(other, LIMITED).is_some() && state.rules.group(other) == state.rules.group(new)
    };
    let (had, has) = (label(old, LIMITED).is_some(), label(new, LIMITED).is_some());
    let joins = has && !had && !is_loose;
    let breaches = [
        (
            joins
                && state.all(Kind::Node).filter(shares).count() as u64 >= *most_limited
                && !ledger(old).contains(&format!("label:{LIMITED}")),
            "the limit is passed",
        ),
        (
            version.is_some()
                && state.all(Kind::Node).filter(is_on_trial).count() as u64 > *most_at_once,
            "atOnce is passed",
        ),
        (joins && !holders(state, LIMITED).contains(&node), "keys without a slot"),
        (version.is_some() && !holders(state, ROLLED).contains(&node), "a change without a slot"),
        (had && !has && label(old, "hot").is_some() && !has_deleted_limited, "it took a key away"),
    ];
    let breach = breaches
        .into_iter()
        .find(|(is_broken, _)| *is_broken)
        .map(|(_, what)| format!("{what}: {new}"));
    state.rules.breach = state.rules.breach.take().or(breach);
}

pub fn check_at_rest(state: &mut State) -> Result<()> {
    ensure!(state.rules.breach.is_none(), "{}", state.rules.breach.as_deref().unwrap_or_default());
    let spec = |name| state.get(Kind::Policy, name).map_or(Value::Null, |it| it["spec"].clone());
    let (limited, rolled) = (spec(LIMITED), spec(ROLLED));
    let nodes_that = |test: &dyn Fn(&Value) -> bool| {
        BTreeSet::from_iter(state.all(Kind::Node).filter(|node| test(node)).map(uid))
    };

    let mut held = holders(state, LIMITED);
    held.sort_unstable();
    let keyed = nodes_that(&|node| label(node, LIMITED).is_some() && limited["limit"].is_object());
    ensure!(
        held.iter().all(|it| keyed.contains(it)) && held.len() <= keyed.len(),
        "a limit's slot has leaked"
    );
    ensure!(held.iter().eq(&keyed), "at rest, a node has keys and no slot");
    for node in state.all(Kind::Node) {
        let wants = label(node, "hot").is_some() && limited.is_object();
        let waits = wants && label(node, LIMITED).is_none();
        let taken = nodes_that(&|it| {
            keyed.contains(uid(it)) && state.rules.group(it) == state.rules.group(node)
        });
        let size = limited["limit"]["nodes"].as_u64().unwrap_or(u64::MAX);
        ensure!(wants || label(node, LIMITED).is_none(), "at rest, a release waits: {node}");
        ensure!(!waits || taken.len() as u64 >= size, "a limit's slot is free while {node} waits");
        ensure!(
            waits == ledger(node).contains("\"limited\""),
            "at rest, the ledger is wrong: {node}"
        );
    }

    let (held, ill) = (
        BTreeSet::from_iter(holders(state, ROLLED)),
        nodes_that(&|it| label(it, ROLLED) == Some(BAD)),
    );
    ensure!(held.is_subset(&ill), "a rollout's slot has leaked");
    ensure!(held == ill, "at rest, an unhealthy node has no slot");
    ensure!(
        ill == nodes_that(&|it| ledger(it).contains("RolloutUnhealthy")),
        "at rest, a problem is wrong"
    );
    let behind = nodes_that(&|it| label(it, ROLLED) != rolled["labels"][ROLLED].as_str());
    let slots = rolled["rollout"]["atOnce"].as_u64().filter(|_| rolled["rollout"]["percent"] != 0);
    let is_blocked = rolled.is_object() && held.len() as u64 >= slots.unwrap_or(0);
    ensure!(behind.is_empty() || is_blocked, "a rollout's slot is free while {behind:?} wait");
    ensure!(behind.is_disjoint(&held), "a holder has not followed");
    let unrepaired =
        nodes_that(&|it| label(it, ROLLED).is_none() && state.rules.versions.contains_key(uid(it)));
    ensure!(unrepaired.is_empty(), "at rest, a repair waits");

    // Those who are on trial still count, even beyond a bound that was lowered.
    let (on_trial, rules) = (ill.len() as u64, &mut state.rules);
    rules.most_at_once = rules.most_at_once.min(on_trial);
    (rules.most_limited, rules.has_deleted_limited) = (0, false);
    rules.note_policy(LIMITED, Some(&json!({"spec": limited})));
    rules.note_policy(ROLLED, Some(&json!({"spec": rolled})));
    Ok(())
}
