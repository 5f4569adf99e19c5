//! The part of a Node that the planner reads.

mod patch;
mod status;
mod wire;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::{status::NotReady, wire::Wire};
use super::{Effect, Key, Keys, Kind, bookkeeping, resource};

/// New values by key. `None` removes the key.
pub type Edits = BTreeMap<Key, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub uid: String,
    pub resource_version: String,
    pub provider_id: String,
    pub keys: Keys,
    pub other: Arc<OtherFields>,
    /// The list as the server sent it, because a patch replaces all of it.
    taints: Vec<Taint>,
    managers: BTreeMap<Key, Arc<str>>,
    not_ready: Option<NotReady>,
}

/// The parts of a Node that only expressions read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OtherFields {
    /// Without the keys, the version and the field managers.
    pub metadata: Map<String, Value>,
    /// Without the taints.
    pub spec: Map<String, Value>,
    /// It is most of a Node and changes with every heartbeat, so it stays JSON until it is read.
    pub status: Box<str>,
}

impl Node {
    /// What the agent and the commands say of a Node that exists, but does not parse.
    pub fn unparsable(name: &str, why: &str) -> String {
        format!("Node/{name} cannot be parsed: {why}")
    }

    pub fn get(&self, key: &Key) -> Option<&str> {
        self.keys.get(key).map(String::as_str)
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.other.metadata.get("creationTimestamp")?.as_str()?.parse().ok()
    }

    pub fn is_paused(&self) -> bool {
        self.get(&bookkeeping::paused()).is_some()
    }

    /// Whether its Ready condition is False or Unknown. One that has no such condition is not known
    /// to be unwell, and must not be excused as if it were.
    pub fn is_not_ready(&self) -> bool {
        self.not_ready.is_some()
    }

    /// When it became NotReady, by the clock of whoever reported that.
    pub fn not_ready_since(&self) -> Option<Timestamp> {
        self.not_ready?.since
    }

    /// Whether the kubelet has made any of this resource allocatable, so that pods can have it.
    pub fn is_allocatable(&self, resource: &Key) -> bool {
        let status: Value = serde_json::from_str(&self.other.status).unwrap_or_default();
        status["allocatable"][resource.name()].as_str().is_some_and(|it| it != resource::ZEROED)
    }

    /// Whether the two differ at most in their version, and in the text of their status.
    pub fn equals_but_for_status(&self, other: &Self) -> bool {
        // With every field named, a new one cannot be forgotten here.
        let Self {
            uid,
            resource_version: _,
            provider_id,
            keys,
            other: rest,
            taints,
            managers,
            not_ready,
        } = self;
        let OtherFields { metadata, spec, status: _ } = &**rest;
        (keys, taints, managers) == (&other.keys, &other.taints, &other.managers)
            && (uid, provider_id, not_ready) == (&other.uid, &other.provider_id, &other.not_ready)
            && (metadata, spec) == (&other.other.metadata, &other.other.spec)
    }

    /// The field manager that last wrote `key`. For a taint, that is whoever last wrote the
    /// list. The server keeps no record of who removed a label or an annotation.
    pub fn manager(&self, key: &Key) -> Option<&str> {
        let field = if matches!(key.kind(), Kind::Taint(_)) { &any_taint() } else { key };
        self.managers.get(field).map(|manager| &**manager)
    }

    /// What the server does with a patch, as far as the planner can tell.
    pub fn apply(&mut self, edits: &Edits) {
        for (key, value) in edits {
            super::key::put(&mut self.keys, key, value.as_deref());
        }
    }
}

/// Stands for the whole taint list, which has one field manager.
fn any_taint() -> Key {
    Key::taint("", Effect::NoSchedule)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Taint {
    key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    value: String,
    effect: String,
    /// `timeAdded`, and whatever a later Kubernetes adds.
    #[serde(flatten)]
    rest: Map<String, Value>,
}
