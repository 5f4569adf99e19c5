//! The Node's status as expressions read it.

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
}

impl NodeStatus {
    pub(super) fn of(node: &Node) -> Self {
        let mut whole: Map<_, _> = serde_json::from_str(&node.other.status).unwrap_or_default();
        let boot_id = whole.get("nodeInfo").and_then(|info| info["bootID"].as_str());
        let boot_id = boot_id.filter(|id| !id.is_empty()).map(str::to_owned);
        let (mut heartbeat, mut is_ready) = (None, false);
        let listed = whole.get_mut("conditions").and_then(Value::as_array_mut);
        let conditions = listed.into_iter().flatten().filter_map(|condition| {
            let time = condition.as_object_mut()?.remove("lastHeartbeatTime");
            if condition["type"] == "Ready" {
                heartbeat = time.and_then(|time| time.as_str()?.parse().ok());
                is_ready = condition["status"] == "True";
            }
            Some((condition["type"].as_str()?.to_owned(), condition["status"].clone()))
        });
        let conditions = (&conditions.collect::<Value>()).into();
        Self { whole: (&Value::Object(whole)).into(), conditions, boot_id, heartbeat, is_ready }
    }
}
