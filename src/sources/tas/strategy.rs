//! A TASPolicy's strategies, and what they make of this node's metrics.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::Quantity;

#[derive(Deserialize)]
pub struct Policy {
    pub spec: Spec,
}

#[derive(Deserialize)]
pub struct Spec {
    pub strategies: Strategies,
}

/// The other strategies concern the scheduler, and write nothing to Nodes.
#[derive(Deserialize)]
pub struct Strategies {
    pub deschedule: Option<Strategy>,
    pub labeling: Option<Strategy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    #[serde(default)]
    logical_operator: Logic,
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Logic {
    #[default]
    AnyOf,
    AllOf,
}

#[derive(Deserialize)]
pub struct Rule {
    metricname: String,
    operator: Operator,
    #[serde(default)]
    target: i64,
    #[serde(default)]
    labels: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Operator {
    Equals,
    LessThan,
    GreaterThan,
}

/// The metrics that this node has.
pub type Values<'a> = BTreeMap<&'a str, &'a Quantity>;

impl Policy {
    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        let Strategies { deschedule, labeling } = &self.spec.strategies;
        let rules = deschedule.iter().chain(labeling).flat_map(|strategy| &strategy.rules);
        rules.map(|rule| &*rule.metricname)
    }
}

impl Strategy {
    /// The violated rules that count, each with its metric's value.
    pub fn violations<'a>(&'a self, values: &Values<'a>) -> Vec<(&'a Rule, &'a Quantity)> {
        let violated = self.rules.iter().filter_map(|rule| {
            let value = *values.get(&*rule.metricname)?;
            let ordering = value.cmp(&rule.target.into());
            let violated = match rule.operator {
                Operator::Equals => ordering.is_eq(),
                Operator::LessThan => ordering.is_lt(),
                Operator::GreaterThan => ordering.is_gt(),
            };
            violated.then_some((rule, value))
        });
        let violated: Vec<_> = violated.collect();
        let counts = self.logical_operator == Logic::AnyOf || violated.len() == self.rules.len();
        if counts { violated } else { Vec::new() }
    }

    /// The names and values of the labels that the violated rules give, or why they give none.
    pub fn labels<'a>(&'a self, values: &Values<'a>) -> Result<BTreeMap<&'a str, &'a str>, String> {
        let mut winners = BTreeMap::new();
        for (rule, measured) in self.violations(values) {
            for label in &rule.labels {
                let (name, value) = label
                    .split_once('=')
                    .filter(|(_, value)| !value.contains('='))
                    .ok_or_else(|| format!("{label:?} does not have exactly one ="))?;
                let candidate = (rule.operator, measured, value);
                let best = winners.entry(name).or_insert(candidate);
                let (operator, record, _) = *best;
                match rule.operator {
                    _ if operator != rule.operator => {
                        return Err(format!(
                            "violated rules with different operators give the label {name}"
                        ));
                    }
                    Operator::GreaterThan if measured > record => *best = candidate,
                    Operator::LessThan if measured < record => *best = candidate,
                    _ => {}
                }
            }
        }
        Ok(winners.into_iter().map(|(name, (_, _, value))| (name, value)).collect())
    }
}
