//! The Node's status as expressions read it.

use serde_json::{Map, Value};

use crate::{expr, model::Node};

pub struct NodeStatus {
    /// Without heartbeat times, so that no expression can depend on one.
    pub whole: expr::Value,
    /// Each condition's status, by its type.
    pub conditions: expr::Value,
}

impl NodeStatus {
    pub(super) fn of(node: &Node) -> Self {
        let mut whole: Map<_, _> = serde_json::from_str(&node.other.status).unwrap_or_default();
        let listed = whole.get_mut("conditions").and_then(Value::as_array_mut);
        let conditions = listed.into_iter().flatten().filter_map(|condition| {
            condition.as_object_mut()?.remove("lastHeartbeatTime");
            Some((condition["type"].as_str()?.to_owned(), condition["status"].clone()))
        });
        let conditions = (&conditions.collect::<Value>()).into();
        Self { whole: (&Value::Object(whole)).into(), conditions }
    }
}
