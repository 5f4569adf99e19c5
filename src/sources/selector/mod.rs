//! Kubernetes' two ways to select nodes: the LabelSelector and the NodeSelector.
//!
//! Both are made of requirements, such as `zone In [a, b]`. This file says when a requirement is
//! valid and when a node meets it.

mod label;
mod node;

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    label::{LabelSelector, Selector},
    node::NodeSelector,
};
use crate::model::{Key, syntax};

/// A valid requirement on one label.
#[derive(Debug)]
struct Requirement {
    key: Key,
    operator: Operator,
    values: Vec<String>,
}

/// How the label relates to the values. NotIn also selects nodes that lack the label.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    // Only a NodeSelector has these two, so a LabelSelector and its schema must not accept them.
    #[serde(skip)]
    Gt,
    #[serde(skip)]
    Lt,
}

impl Requirement {
    fn new(name: &str, operator: Operator, values: Vec<String>) -> Result<Self, String> {
        let key = Key::label(name);
        if !syntax::is_key(&key) {
            return Err(format!("{name:?} is no label key"));
        }
        if let Some(value) = values.iter().find(|value| !syntax::is_value(&key, value)) {
            return Err(format!("{value:?} is no label value"));
        }
        operator.check_values(name, &values)?;
        Ok(Self { key, operator, values })
    }

    /// `label` gives the value of one of the node's labels.
    fn is_met<'a>(&self, label: impl Fn(&Key) -> Option<&'a str>) -> bool {
        self.operator.matches(label(&self.key), &self.values)
    }
}

impl Operator {
    /// Whether the operator takes these values. `name` is the label, for the message.
    pub fn check_values(self, name: &str, values: &[String]) -> Result<(), String> {
        let why = match self {
            Self::In | Self::NotIn if values.is_empty() => "needs values",
            Self::Exists | Self::DoesNotExist if !values.is_empty() => "takes no values",
            Self::Gt | Self::Lt if one_integer(values).is_none() => "needs one integer",
            _ => return Ok(()),
        };
        Err(format!("{self:?} on {name} {why}"))
    }

    /// `found` is the node's value, if it has one.
    fn matches(self, found: Option<&str>, values: &[String]) -> bool {
        let is_listed = found.is_some_and(|found| values.iter().any(|value| value == found));
        let compare = || Some(found?.parse::<i64>().ok()?.cmp(&one_integer(values)?));
        match self {
            Self::In => is_listed,
            Self::NotIn => !is_listed,
            Self::Exists => found.is_some(),
            Self::DoesNotExist => found.is_none(),
            Self::Gt => compare() == Some(Ordering::Greater),
            Self::Lt => compare() == Some(Ordering::Less),
        }
    }
}

fn one_integer(values: &[String]) -> Option<i64> {
    let [only] = values else { return None };
    only.parse().ok()
}
