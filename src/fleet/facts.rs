//! Which nodes have what, by their inventories.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::inventories::{Entry, Inventories, Reading};
use crate::{
    expr::{self, Budget, Expression, Input, Inputs},
    plan::Guard,
    snapshot::{
        Answer,
        facts::{INCOMPLETE, Part},
        inventory::API_VERSION,
    },
    sources::policy,
};

#[derive(Default, Serialize)]
pub struct Report {
    pub nodes: Vec<NodeFacts>,
    /// By node, why it is not known what it has, or whether it matches.
    pub unknown: BTreeMap<String, String>,
    /// How many Nodes were looked at.
    pub total: usize,
}

#[derive(Serialize)]
pub struct NodeFacts {
    pub name: String,
    /// Of its agent.
    pub version: String,
    pub host: Host,
}

/// It is spelt out only as it is printed, because nodes share most of it.
pub struct Host(Arc<Entry>);

impl Host {
    /// As `nodeward facts` prints it on the node, less what the inventory leaves out.
    pub fn to_json(&self) -> Value {
        let (mut host, mut incomplete) = (Map::new(), Vec::new());
        for (part, reading) in &self.0.parts {
            let (Reading::Whole(json) | Reading::Incomplete(json)) = reading else { continue };
            host.extend(json.parse().ok().map(|value| (part.name().to_owned(), value)));
            incomplete.extend(matches!(reading, Reading::Incomplete(_)).then(|| part.name()));
        }
        host.extend((!incomplete.is_empty()).then(|| (INCOMPLETE.to_owned(), json!(incomplete))));
        host.into()
    }
}

impl Serialize for Host {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(output)
    }
}

/// An expression over `host`, which means what it would as a policy's `when`.
pub struct Filter(Expression);

impl Filter {
    pub fn compile(source: &str) -> Result<Self> {
        let spec = json!({"allNodes": true, "when": source, "labels": {"a": "b"}});
        let policy = json!({"apiVersion": API_VERSION, "kind": "NodePolicy", "metadata": {"name": "a"}, "spec": spec});
        if let Some(flaw) = policy::validate::validate(&policy, &Guard::default()).errors.first() {
            bail!("{}", flaw.message);
        }
        let expression = Expression::compile(source, Part::NAMES, &mut Budget::default())?;
        for expr::Path { input, .. } in expression.paths() {
            ensure!(*input == Input::Host, "it can read only host, and not {}", input.name());
        }
        Ok(Self(expression))
    }

    /// Each part that it reads, with the key in it if that is all it reads.
    fn reads(&self) -> impl Iterator<Item = (Part, Option<&str>)> {
        self.0.paths().iter().flat_map(|expr::Path { keys, .. }| {
            let is_read = |part: &Part| keys.first().is_none_or(|name| name == part.name());
            Part::ALL
                .into_iter()
                .filter(is_read)
                .map(|part| (part, keys.get(1).map(String::as_str)))
        })
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.reads().map(|(part, _)| part)
    }

    fn test(&self, entry: &Entry) -> Result<bool, String> {
        let mut parts = BTreeMap::new();
        for (part, key) in self.reads() {
            match entry.answer(part) {
                Some(Answer::Host(fact)) if fact.is_sure_of(key) => {
                    parts.insert(part.name(), fact.input());
                }
                Some(Answer::Failure) => return Err(format!("the agent cannot read {part}")),
                _ => {
                    let key = key.map(|key| format!(".{key}")).unwrap_or_default();
                    return Err(format!("the NodeInventory lacks {part}{key}"));
                }
            }
        }
        let mut inputs = Inputs::default();
        inputs.set(Input::Host, expr::Value::map(parts));
        let result = self.0.test(&inputs, &mut Budget::default());
        result.map_err(|error| format!("the expression has no result ({error})"))
    }
}

/// `nodes` has each Node's UID by its name.
pub fn report(
    nodes: BTreeMap<String, String>,
    inventories: &Inventories<'_>,
    filter: Option<&Filter>,
) -> Report {
    let mut report = Report { total: nodes.len(), ..Report::default() };
    for (name, uid) in nodes {
        let entry = inventories.of(&name, &uid).map_err(|lack| lack.to_string());
        match entry
            .and_then(|it| Ok(filter.map_or(Ok(true), |filter| filter.test(&it))?.then_some(it)))
        {
            Ok(Some(entry)) => {
                let agent: Value = entry.agent.parse().unwrap_or_default();
                let version = agent["version"].as_str().unwrap_or_default().to_owned();
                report.nodes.push(NodeFacts { name, version, host: Host(entry) });
            }
            Ok(None) => {}
            Err(why) => drop(report.unknown.insert(name, why)),
        }
    }
    report
}
