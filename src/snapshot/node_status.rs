//! The Node's status as expressions read it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::{expr, model::Node};

pub struct NodeStatus {
    /// Without heartbeat times, so that no expression can depend on one.
    pub whole: expr::Value,
    /// Each condition's status, by its type.
    pub conditions: expr::Value,
    /// The items of `status.conditions`, each after its type.
    pub items: Vec<(String, expr::Value)>,
    /// The boot in which the kubelet last reported, and when that was.
    pub boot_id: Option<String>,
    pub heartbeat: Option<Timestamp>,
    pub is_ready: bool,
    /// When each condition was last reported, if it says so.
    heartbeats: BTreeMap<String, Timestamp>,
}

impl NodeStatus {
    pub(super) fn of(node: &Node) -> Self {
        let mut whole: Map<_, _> = serde_json::from_str(&node.other.status).unwrap_or_default();
        let boot_id = whole.get("nodeInfo").and_then(|info| info["bootID"].as_str());
        let boot_id = boot_id.filter(|id| !id.is_empty()).map(str::to_owned);
        let (mut heartbeats, mut items) = (BTreeMap::new(), Vec::new());
        let listed = whole.get_mut("conditions").and_then(Value::as_array_mut);
        let conditions = listed.into_iter().flatten().filter_map(|condition| {
            let time = condition.as_object_mut()?.remove("lastHeartbeatTime");
            let name = condition["type"].as_str()?.to_owned();
            heartbeats.extend(time.and_then(|it| Some((name.clone(), it.as_str()?.parse().ok()?))));
            items.push((name.clone(), (&*condition).into()));
            Some((name, condition["status"].clone()))
        });
        let conditions = conditions.collect::<Value>();
        Self {
            whole: (&Value::Object(whole)).into(),
            is_ready: conditions["Ready"] == "True",
            conditions: (&conditions).into(),
            items,
            boot_id,
            heartbeat: heartbeats.get("Ready").copied(),
            heartbeats,
        }
    }

    /// Whether no plan could tell the two apart. A heartbeat's time matters only for whether it
    /// is from before `boot`.
    pub(super) fn reads_like(&self, other: &Self, boot: Option<Timestamp>) -> bool {
        self.whole == other.whole
            && self.heartbeats.keys().eq(other.heartbeats.keys())
            && boot.is_none_or(|boot| self.reported_before(boot).eq(other.reported_before(boot)))
    }

    /// The types of the conditions that were last reported before `time`.
    pub fn reported_before(&self, time: Timestamp) -> impl Iterator<Item = &str> {
        self.heartbeats.iter().filter(move |(_, last)| **last < time).map(|(name, _)| name.as_str())
    }
}

#[test]
fn only_a_heartbeat_that_is_the_first_of_a_boot_is_news() {
    let status = |status: &str, heartbeat: Option<i64>| {
        let time = heartbeat.map(|second| Timestamp::from_second(second).unwrap());
        let ready =
            serde_json::json!({"type": "Ready", "status": status, "lastHeartbeatTime": time});
        let node = serde_json::json!({"metadata": {}, "status": {"conditions": [ready]}});
        NodeStatus::of(&serde_json::from_str(&node.to_string()).unwrap())
    };
    let boot = Timestamp::from_second(10).ok();
    for (old, new, is_news) in [
        (Some(1), status("True", Some(9)), false),
        (Some(10), status("True", Some(11)), false),
        (Some(9), status("True", Some(10)), true),
        (None, status("True", Some(11)), true),
        (Some(10), status("False", Some(11)), true),
    ] {
        assert_eq!(!status("True", old).reads_like(&new, boot), is_news, "{old:?}");
    }
}
