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
    /// Sorted, each with a comma after it. A list of strings would take ten times a long selector's size.
    values: Box<str>,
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
    fn new(name: &str, operator: Operator, mut values: Vec<String>) -> Result<Self, String> {
        let key = Key::label(name);
        if !syntax::is_key(&key) {
            return Err(format!("{name:?} is no label key"));
        }
        if let Some(value) = values.iter().find(|value| !syntax::is_value(&key, value)) {
            return Err(format!("{value:?} is no label value"));
        }
        operator.check_values(name, &values)?;
        values.sort_unstable();
        let values = values.iter().flat_map(|value| [value, ","]).collect::<String>().into();
        Ok(Self { key, operator, values })
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        self.values.split_terminator(',')
    }

    /// `label` gives the value of one of the node's labels.
    fn is_met<'a>(&self, label: impl Fn(&Key) -> Option<&'a str>) -> bool {
        self.accepts(label(&self.key))
    }

    /// `found` is the node's value of the label, if it has one.
    fn accepts(&self, found: Option<&str>) -> bool {
        let is_listed = || found.is_some_and(|found| self.lists(found));
        let compare =
            || Some(found?.parse::<i64>().ok()?.cmp(&self.values().next()?.parse().ok()?));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => found.is_some(),
            Operator::DoesNotExist => found.is_none(),
            Operator::Gt => compare() == Some(Ordering::Greater),
            Operator::Lt => compare() == Some(Ordering::Less),
        }
    }

    /// A binary search, because every round asks every selector, and the values have no limit.
    fn lists(&self, value: &str) -> bool {
        let is_comma = |byte: &u8| *byte == b',';
        let mut rest = self.values.as_bytes();
        while !rest.is_empty() {
            let start = rest[..rest.len() / 2].iter().rposition(is_comma).map_or(0, |n| n + 1);
            let end = start + rest[start..].iter().position(is_comma).unwrap_or_default();
            rest = match value.as_bytes().cmp(&rest[start..end]) {
                Ordering::Equal => return true,
                Ordering::Less => &rest[..start],
                Ordering::Greater => &rest[end + 1..],
            };
        }
        false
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
}

fn one_integer(values: &[String]) -> Option<i64> {
    let [only] = values else { return None };
    only.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_of_the_values_finds_those_listed_and_no_other() {
        let all = ["b", "", "a-b", "ab", "a", "a.very-long-value", "c"];
        for chosen in 1..1_u32 << all.len() {
            let listed = all.iter().enumerate().filter(|(n, _)| chosen >> n & 1 == 1);
            let values = Vec::from_iter(listed.map(|(_, value)| value.to_string()));
            let requirement = Requirement::new("k", Operator::In, values.clone()).unwrap();
            for value in all {
                assert_eq!(requirement.accepts(Some(value)), values.iter().any(|it| it == value));
            }
        }
    }
}
