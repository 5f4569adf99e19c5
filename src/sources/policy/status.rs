//! A NodePolicy's status. The publisher writes it, and no agent reads it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far the nodes have followed the policy. Only `nodeward status --publish` writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that the rest describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    pub observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Counts")]
    pub nodes: Option<Counts>,
    /// Ready, Reconciling and Stalled. One of them is True.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Numbers of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Those that the policy selects.
    pub selected: i64,
    /// The selected ones on which its when, if it has one, is true.
    pub matched: i64,
    /// Those that have what it wants.
    pub current: i64,
    /// Those that have yet to follow a change.
    pub pending: i64,
    /// Those that still have one of its start-up taints.
    pub waiting: i64,
    /// Those that a limit keeps waiting.
    pub limited: i64,
    /// Those on which it has a problem.
    pub problem: i64,
    /// Those that are NotReady. They are counted in their states too.
    pub not_ready: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Reconciling or Stalled.
    pub r#type: String,
    /// True or False.
    pub status: String,
    /// The generation that it describes.
    pub observed_generation: i64,
    /// Since when it has had this status for this generation.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    /// The cause, as one word.
    pub reason: String,
    /// The cause, and a few of the nodes.
    pub message: String,
}

impl Status {
    /// The condition that is True, if the status describes this generation.
    pub fn true_condition(&self, generation: i64) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|it| it.status == "True" && it.observed_generation == generation)
    }
}
