//! Kubernetes Events, as the agent and the publisher make them.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Cluster;
use crate::{snapshot::Resource, telemetry::log};

const EVENTS: Resource = Resource { group: "", versions: &["v1"], kind: "Event", plural: "events" };
/// Where Kubernetes keeps the Events of what has no namespace.
const NAMESPACE: &str = "default";

/// One that happens now. `about` refers to its object, and `kind` is `Normal` or `Warning`.
pub fn event(about: Value, source: Value, kind: &str, reason: &str, message: &str) -> Value {
    let now = Timestamp::now();
    json!({
        "metadata": {"name": format!("nodeward.{:016x}", fastrand::u64(..))},
        "involvedObject": about,
        "type": kind,
        "reason": reason,
        "message": message,
        "source": source,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

impl Cluster {
    /// The log has the same, so an Event is worth no retry.
    pub async fn create_event(&self, event: &Value) {
        if let Err(failure) = self.create(EVENTS, Some(NAMESPACE), event).await {
            log::status(&format!("Cannot create an Event: {failure}."));
        }
    }
}
