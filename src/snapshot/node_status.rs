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
        let mut heartbeats = BTreeMap::new();
        let listed = whole.get_mut("conditions").and_then(Value::as_array_mut);
        let conditions = listed.into_iter().flatten().filter_map(|condition| {
            let time = condition.as_object_mut()?.remove("lastHeartbeatTime");
            let name = condition["type"].as_str()?.to_owned();
            heartbeats.extend(time.and_then(|it| Some((name.clone(), it.as_str()?.parse().ok()?))));
            Some((name, condition["status"].clone()))
        });
        let conditions = conditions.collect::<Value>();
        Self {
            whole: (&Value::Object(whole)).into(),
            is_ready: conditions["Ready"] == "True",
            conditions: (&conditions).into(),
            boot_id,
            heartbeat: heartbeats.get("Ready").copied(),
            heartbeats,
        }
    }

    /// `conditions` without those that were last reported before `time`, if there are any.
    pub fn conditions_since(&self, time: Timestamp) -> Option<expr::Value> {
        let is_old = |name: &str| self.heartbeats.get(name).is_some_and(|last| *last < time);
        let newer = self.conditions.members().filter(|(name, _)| !is_old(name));
        self.heartbeats.keys().any(|name| is_old(name)).then(|| expr::Value::map(newer))
    }
}
