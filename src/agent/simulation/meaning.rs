//! What the scene's Nodes and policies say, worked out with none of the agent's code.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::scene::{
    HAS_DRIVER, HAS_POD, IS_HOT, IS_HOT_OR_FAILS, IS_UP, LINKS, RESOURCE, SHARED_LABELS, has_link,
};

/// What a `when` reads besides the Node's labels. None where that is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs {
    pub pod: Option<bool>,
    pub driver: Option<bool>,
    /// The Node's status is from before this boot, and so unknown.
    pub status_is_old: bool,
}

/// The cluster's clock goes by the server's version, so that no two events have the same time.
pub fn stamp(version: usize) -> Timestamp {
    Timestamp::from_second(version as i64).unwrap()
}

pub fn boot_id(boot: usize) -> String {
    format!("boot-{boot}")
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn version_of(object: &Value) -> usize {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The values of the keys that policies share. The arguments are what has the labels, what has the
/// taints, and the resources, in a Node or in a policy.
fn shared<'a>(
    labels: &'a Value,
    taints: &'a Value,
    resources: &'a Value,
) -> BTreeMap<&'static str, &'a str> {
    let taint = items(&taints["taints"]).find(|taint| taint["key"] == "t");
    let labels =
        SHARED_LABELS.into_iter().chain(LINKS).map(|key| (key, labels["labels"][key].as_str()));
    let all = labels.chain([("t", taint.and_then(|taint| taint["value"].as_str()))]);
    let all = all.chain([(RESOURCE, resources[RESOURCE].as_str())]);
    all.filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The shared keys that the Node has.
pub fn on(node: &Value) -> BTreeMap<&'static str, &str> {
    shared(&node["metadata"], &node["spec"], &node["status"]["capacity"])
}

pub fn wishes(policy: &Value) -> BTreeMap<&'static str, &str> {
    shared(&policy["spec"], &policy["spec"], &policy["spec"]["resources"])
}

/// What the agent must never change.
pub fn foreign(node: &Value) -> (Vec<&Value>, [&Value; 3], [&Value; 2]) {
    let taints = items(&node["spec"]["taints"]).filter(|t| t["key"] != "t" && t["key"] != "boot");
    let labels = ["pool", "up", "foreign"].map(|key| &node["metadata"]["labels"][key]);
    (taints.collect(), labels, ["nodeInfo", "conditions"].map(|part| &node["status"][part]))
}

pub fn ledger(node: &Value) -> Value {
    node["metadata"]["annotations"]["nodeward.dev/ledger"]
        .as_str()
        .unwrap_or("null")
        .parse()
        .unwrap()
}

/// The value of the start-up taint `boot`, if that is on.
pub fn boot_value(node: &Value) -> Option<&str> {
    let taint = items(&node["spec"]["taints"]).find(|taint| taint["key"] == "boot")?;
    Some(taint["value"].as_str().unwrap_or_default())
}

pub fn has_boot(node: &Value) -> bool {
    boot_value(node).is_some()
}

/// Of a Node or a pod.
pub fn is_ready(object: &Value) -> bool {
    object["status"]["conditions"][0]["status"] == "True"
}

/// Whether the condition `Hot` is true, if the Node has it.
pub fn heat(node: &Value) -> Option<bool> {
    node["status"]["conditions"][1]["status"].as_str().map(|status| status == "True")
}

pub fn is_reported_in(node: &Value, boot: usize) -> bool {
    node["status"]["nodeInfo"]["bootID"] == boot_id(boot)
}

pub fn has_driver(csi_node: &Value, node: &Value) -> bool {
    csi_node["spec"]["drivers"].is_array()
        && csi_node["metadata"]["ownerReferences"][0]["uid"] == node["metadata"]["uid"]
}

pub fn is_gate(policy: &Value) -> bool {
    policy["spec"]["startupTaints"].is_array()
}

/// `how` is `continuous` or `everyBoot`.
pub fn recurs(policy: &Value, how: &str) -> bool {
    policy["spec"]["startupTaints"][0][how] == true
}

/// Of two policies that want one key, the one with the lower rank wins.
pub fn rank(policy: &Value) -> (bool, Option<&str>) {
    (policy["spec"]["priority"] != 1, policy["metadata"]["creationTimestamp"].as_str())
}

pub fn entries(ledger: &Value) -> impl Iterator<Item = &Value> {
    ledger["owners"].as_object().into_iter().flat_map(|owners| owners.values())
}

/// The ledger's entry for this very object, of whichever generation.
pub fn entry_of<'a>(ledger: &'a Value, policy: &Value) -> Option<&'a Value> {
    entries(ledger).find(|entry| entry["uid"] == policy["metadata"]["uid"])
}

/// The ledger's entry for this very generation.
pub fn current_entry<'a>(ledger: &'a Value, policy: &Value) -> Option<&'a Value> {
    entry_of(ledger, policy).filter(|entry| entry["generation"] == policy["metadata"]["generation"])
}

pub fn has_label(entry: &Value, name: &str) -> bool {
    entry["set"][format!("label:{name}")].is_string()
}

/// A policy does not see a link that is on the Node only from an earlier version of itself.
fn sees(policy: &Value, node: &Value, link: &str) -> bool {
    let own = format!("/{}", name_of(policy));
    let is_another_s =
        |(owner, entry): (&String, &Value)| !owner.ends_with(&own) && has_label(entry, link);
    node["metadata"]["labels"][link].is_string()
        && ledger(node)["owners"].as_object().into_iter().flatten().any(is_another_s)
}

pub fn link_selected_on(policy: &Value) -> Option<&'static str> {
    LINKS.into_iter().find(|&link| policy["spec"]["nodeSelector"]["matchLabels"][link].is_string())
}

pub fn link_in_condition(policy: &Value) -> Option<&'static str> {
    LINKS.into_iter().find(|link| policy["spec"]["when"] == has_link(link))
}

pub fn link_read_by(policy: &Value) -> Option<&'static str> {
    link_selected_on(policy).or(link_in_condition(policy))
}

pub fn selects_seeing(policy: &Value, node: &Value, sees: impl Fn(&str) -> bool) -> bool {
    match link_selected_on(policy) {
        Some(link) => sees(link),
        None => policy["spec"]["allNodes"] == true || node["metadata"]["labels"]["pool"] == "x",
    }
}

/// The answer of the policy's `when`, or none if that fails or reads something unknown.
pub fn condition_seeing(
    policy: &Value,
    node: &Value,
    inputs: Inputs,
    sees: impl Fn(&str) -> bool,
) -> Option<bool> {
    match policy["spec"]["when"].as_str() {
        None | Some("true") => Some(true),
        Some(IS_UP) => Some(node["metadata"]["labels"]["up"].is_string()),
        Some(IS_HOT | IS_HOT_OR_FAILS) if inputs.status_is_old => None,
        Some(IS_HOT) => Some(heat(node) == Some(true)),
        Some(IS_HOT_OR_FAILS) => heat(node),
        Some(HAS_POD) => inputs.pod,
        Some(HAS_DRIVER) => inputs.driver,
        Some(_) => Some(sees(link_in_condition(policy).unwrap())),
    }
}

/// With the links that the Node has now.
pub fn selects(policy: &Value, node: &Value) -> bool {
    selects_seeing(policy, node, |link| sees(policy, node, link))
}

/// With the links that the Node has now.
pub fn condition(policy: &Value, node: &Value, inputs: Inputs) -> Option<bool> {
    condition_seeing(policy, node, inputs, |link| sees(policy, node, link))
}
