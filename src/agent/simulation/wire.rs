//! The API server's wire format, as far as the three model servers need it.
//!
//! They share no more, because each stores and fails in its own way. Nothing here draws a random
//! number, so a change here leaves each seed's schedule as it is.

use std::{collections::BTreeMap, io, time::Duration};

use futures::{Stream, TryStreamExt};
use http::{Response, Uri};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame};
use serde_json::{Value, json};
use tokio::time::Instant;

pub type Answer = Response<UnsyncBoxBody<Bytes, io::Error>>;

/// The parameters of a list or a watch.
pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn of(uri: &Uri) -> Self {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        Self(pairs.into_owned().collect())
    }

    /// The one name that the field selector asks for.
    pub fn name(&self) -> Option<String> {
        Some(self.0.get("fieldSelector")?.strip_prefix("metadata.name=")?.into())
    }

    pub fn label_selector(&self) -> Option<String> {
        self.0.get("labelSelector").cloned()
    }

    pub fn is_watch(&self) -> bool {
        self.0.contains_key("watch")
    }

    /// The version after which a watch starts.
    pub fn version(&self) -> usize {
        self.0["resourceVersion"].parse().unwrap()
    }

    /// When a watch that starts now times out.
    pub fn end(&self) -> Instant {
        Instant::now() + Duration::from_secs(self.0["timeoutSeconds"].parse().unwrap())
    }
}

pub fn reply(code: u16, body: Value) -> Answer {
    let body = Full::from(body.to_string()).map_err(io::Error::other).boxed_unsync();
    Response::builder().status(code).body(body).unwrap()
}

/// The answer to a watch. An error among the `events` breaks the connection.
pub fn reply_with_events(events: impl Stream<Item = io::Result<Value>> + Send + 'static) -> Answer {
    let lines = events.map_ok(|event| Frame::data(Bytes::from(format!("{event}\n"))));
    Response::new(StreamBody::new(lines).boxed_unsync())
}

/// The agent takes ADDED and MODIFIED alike.
pub fn watch_event(object: &Value, is_deletion: bool) -> Value {
    json!({"type": if is_deletion { "DELETED" } else { "MODIFIED" }, "object": object})
}

pub fn list_at(version: usize, items: impl IntoIterator<Item = Value>) -> Value {
    json!({"metadata": {"resourceVersion": version.to_string()}, "items": Value::from_iter(items)})
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(members) = patch else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in members {
        match value {
            Value::Null => drop(target.as_object_mut().and_then(|map| map.remove(name))),
            _ => merge(&mut target[name], value),
        }
    }
}
