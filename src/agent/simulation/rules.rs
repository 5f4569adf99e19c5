//! What must hold, worked out from the objects alone and with none of the agent's code.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    scene::SHARED_LABELS,
    server::{Objects, State},
};

#[derive(Default)]
pub struct Witness {
    /// Every state of the policies, with its version.
    pub policies: Vec<(usize, Objects)>,
    heard: Vec<(Instant, usize)>,
    /// The shared keys that someone else has written since the Node registered.
    pub tampered: BTreeSet<&'static str>,
    first: Value,
    breach: Option<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Of a Node's `metadata` and `spec`, or of a policy's `spec` as both.
fn shared<'a>(labels: &'a Value, taints: &'a Value) -> BTreeMap<&'static str, &'a str> {
    let taint = items(&taints["taints"]).find(|taint| taint["key"] == "t");
    let labels = SHARED_LABELS.into_iter().map(|key| (key, labels["labels"][key].as_str()));
    let all = labels.chain([("t", taint.and_then(|taint| taint["value"].as_str()))]);
    all.filter_map(|(key, value)| Some((key, value?))).collect()
}

fn on(node: &Value) -> BTreeMap<&'static str, &str> {
    shared(&node["metadata"], &node["spec"])
}

fn wishes(policy: &Value) -> BTreeMap<&'static str, &str> {
    shared(&policy["spec"], &policy["spec"])
}

fn foreign(node: &Value) -> (Vec<&Value>, [&Value; 3], &Value) {
    let taints = items(&node["spec"]["taints"]).filter(|t| t["key"] != "t" && t["key"] != "boot");
    let labels = ["pool", "up", "foreign"].map(|key| &node["metadata"]["labels"][key]);
    (taints.collect(), labels, &node["status"])
}

fn ledger(node: &Value) -> Value {
    node["metadata"]["annotations"]["nodeward.dev/ledger"]
        .as_str()
        .unwrap_or("null")
        .parse()
        .unwrap()
}

fn has_boot(node: &Value) -> bool {
    items(&node["spec"]["taints"]).any(|taint| taint["key"] == "boot")
}

fn selects(policy: &Value, node: &Value) -> bool {
    policy["spec"]["allNodes"] == true || node["metadata"]["labels"]["pool"] == "x"
}

fn is_active(policy: &Value, node: &Value) -> bool {
    let is_true = policy["spec"]["when"].is_null() || node["metadata"]["labels"]["up"].is_string();
    selects(policy, node) && is_true
}

fn lifters<'a>(policies: &'a Objects, node: &Value) -> Vec<&'a Value> {
    let lifts =
        |policy: &&Value| selects(policy, node) && policy["spec"]["startupTaints"].is_array();
    policies.values().filter(lifts).collect()
}

fn is_satisfied(policy: &Value, node: &Value) -> bool {
    is_active(policy, node)
        && wishes(policy).iter().all(|(key, wish)| on(node).get(key) == Some(wish))
}

fn may_lift(policies: &Objects, node: &Value) -> bool {
    let lifters = lifters(policies, node);
    !lifters.is_empty() && lifters.iter().all(|policy| is_satisfied(policy, node))
}

impl Witness {
    pub fn registered(&mut self, node: &Value) {
        (self.first, self.tampered) = (node.clone(), BTreeSet::new());
    }

    /// The agent has opened a watch from `version`, so it has heard of all before that.
    pub fn heard(&mut self, version: usize) {
        self.heard.push((Instant::now(), version));
    }

    /// The states of the policies that the agent may have planned a patch on, if it sent it `then`.
    fn believable(&self, then: Instant) -> impl Iterator<Item = &Objects> {
        let heard =
            self.heard.iter().rfind(|(at, _)| *at < then).map_or(0, |(_, version)| *version);
        let past = self.policies.partition_point(|(version, _)| *version <= heard);
        self.policies[past.saturating_sub(1)..].iter().map(|(_, policies)| policies)
    }

    pub fn check_write(&mut self, old: &Value, new: &Value, sent: Instant) {
        let is_ours = |entry: &Value| entry["set"]["taint:boot:NoSchedule"].is_string();
        let is_ours =
            ledger(old)["owners"].as_object().is_some_and(|all| all.values().any(is_ours));
        // A taint that a policy put back goes with that policy, unless another still names it.
        let is_release = |policies| is_ours && lifters(policies, new).is_empty();
        let permits = |policies| may_lift(policies, new) || is_release(policies);
        let breach = if foreign(old) != foreign(new) {
            "lost a foreign key"
        } else if has_boot(old) && !has_boot(new) && !self.believable(sent).any(permits) {
            "lifted the start-up taint early"
        } else {
            return;
        };
        let policies = serde_json::json!(Vec::from_iter(self.believable(sent)));
        self.breach.get_or_insert_with(|| format!("it {breach}:\n{old}\n{new}\n{policies}"));
    }
}

impl State {
    pub fn check_at_rest(&self) -> Result<()> {
        let Witness { first, tampered, breach, .. } = &self.witness;
        if let Some(breach) = breach {
            bail!("{breach}");
        }
        let node = self.node().expect("it has registered");
        let policies = self.policies();
        let scene = format!("\n{node}\n{}", serde_json::json!(policies));
        let mut active = Vec::from_iter(policies.values().filter(|policy| is_active(policy, node)));
        active.sort_by_key(|policy| {
            (policy["spec"]["priority"] != 1, policy["metadata"]["creationTimestamp"].as_str())
        });
        for key in ["a", "b", "t"] {
            let (value, original) = (on(node).get(key).copied(), on(first).get(key).copied());
            let wish = |policy: &&Value| wishes(policy).get(key).map(|wish| wish.to_string());
            let winner = active.iter().find_map(wish);
            let insists =
                |policy: &&Value| wish(policy) == winner && policy["spec"]["existing"] == "Replace";
            let is_theirs = value == original
                || tampered.contains(key) && matches!(value, None | Some("tampered"));
            let is_right = match &winner {
                None => is_theirs,
                Some(wish) => {
                    value == Some(wish)
                        || is_theirs && value.is_some() && !active.iter().any(insists)
                }
            };
            ensure!(is_right, "at rest, {key} is {value:?}{scene}");
        }

        let is_due = |policy: &&Value| {
            !is_active(policy, node) && policy["spec"]["startupTaints"][0]["continuous"] == true
        };
        ensure!(!(has_boot(node) && may_lift(policies, node)), "at rest, boot is on{scene}");
        ensure!(
            has_boot(node) || !lifters(policies, node).iter().any(is_due),
            "at rest, boot is off{scene}"
        );
        let ledger = ledger(node);
        let recorded = ledger["owners"].as_object().into_iter().flatten();
        let selecting = policies.values().filter(|policy| selects(policy, node));
        let uids = recorded.map(|(_, entry)| &entry["uid"]);
        ensure!(
            uids.eq(selecting.map(|policy| &policy["metadata"]["uid"])),
            "at rest, the ledger is wrong{scene}"
        );
        let state = &node["metadata"]["labels"]["nodeward.dev/state"];
        ensure!(state.is_null() == ledger.is_null(), "at rest, the state label is wrong{scene}");
        Ok(())
    }
}
