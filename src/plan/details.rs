//! The parts of a Node that only expressions read. The status is most of a Node and changes with
//! every heartbeat, so it stays text until one asks.

use std::sync::OnceLock;

use serde_json::{Map, Value};

use crate::expr;

#[derive(Debug, Default)]
pub struct Details {
    /// Less the keys, the version and the field managers.
    pub metadata: Map<String, Value>,
    /// Less the taints.
    pub spec: Map<String, Value>,
    status: Box<str>,
    read: OnceLock<Status>,
}

#[derive(Debug)]
pub struct Status {
    /// Without heartbeat times, so that no expression can depend on one.
    pub whole: expr::Value,
    /// Each condition's status, by its type.
    pub conditions: expr::Value,
}

impl Details {
    pub fn new(metadata: Map<String, Value>, spec: Map<String, Value>, status: Box<str>) -> Self {
        Self { metadata, spec, status, read: OnceLock::new() }
    }

    pub fn status(&self) -> &Status {
        self.read.get_or_init(|| {
            let mut whole: Map<_, _> = serde_json::from_str(&self.status).unwrap_or_default();
            let listed = whole.get_mut("conditions").and_then(Value::as_array_mut);
            let conditions = listed.into_iter().flatten().filter_map(|condition| {
                condition.as_object_mut()?.remove("lastHeartbeatTime");
                Some((condition["type"].as_str()?.to_owned(), condition["status"].clone()))
            });
            let conditions = (&conditions.collect::<Value>()).into();
            Status { whole: (&Value::Object(whole)).into(), conditions }
        })
    }
}

impl PartialEq for Details {
    fn eq(&self, other: &Self) -> bool {
        (&self.metadata, &self.spec, &self.status) == (&other.metadata, &other.spec, &other.status)
    }
}
