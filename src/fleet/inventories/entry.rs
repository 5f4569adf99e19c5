//! One NodeInventory, as the commands keep it. Its node may have forged it, so it is bounded, and
//! it stays JSON until a part is needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    fleet::texts::Texts,
    model::Problem,
    snapshot::{
        Answer,
        facts::{Fact, HOST_UNREADABLE, Part},
        inventory::{MOST_AGENT_BYTES, MOST_HOST_BYTES},
    },
};

/// The API server spells `<`, `>` and `&` in six bytes, and a later release may add parts.
const LEEWAY: usize = 2;

/// Why a node has no inventory to go by. Each reads after a list of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Lack {
    #[error("there is no NodeInventory")]
    Absent,
    #[error("the NodeInventory is of an earlier Node")]
    Outdated,
    #[error("the NodeInventory cannot be read")]
    Unreadable,
    #[error("you may not list NodeInventory objects")]
    Forbidden,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Empty if no Node owns it.
    pub node_uid: Box<str>,
    pub agent: Arc<str>,
    /// Of the parts that were asked for, those that it has or says it cannot read.
    pub parts: Box<[(Part, Reading)]>,
}

#[derive(Debug, PartialEq)]
pub enum Reading {
    Whole(Arc<str>),
    Incomplete(Arc<str>),
    Unreadable,
}

#[derive(Deserialize)]
struct Wire<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Spec<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(default)]
    owner_references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    kind: String,
    uid: String,
}

#[derive(Deserialize)]
struct Spec<'a> {
    #[serde(borrow)]
    agent: &'a RawValue,
    #[serde(borrow)]
    host: &'a RawValue,
    #[serde(default)]
    incomplete: Vec<String>,
    #[serde(default)]
    unreadable: Vec<String>,
}

impl Entry {
    /// Keeps only `parts`. None if it cannot be read.
    pub fn parse(json: &str, parts: &BTreeSet<Part>, texts: &mut Texts) -> Option<Self> {
        let Wire { metadata, spec } = serde_json::from_str(json).ok()?;
        if spec.agent.get().len() > MOST_AGENT_BYTES * LEEWAY
            || spec.host.get().len() > MOST_HOST_BYTES * LEEWAY
        {
            return None;
        }
        let host: BTreeMap<String, &RawValue> = serde_json::from_str(spec.host.get()).ok()?;
        let parts = parts.iter().filter_map(|&part| {
            let is_in = |names: &[String]| names.iter().any(|name| name == part.name());
            let reading = match host.get(part.name()) {
                Some(json) if is_in(&spec.incomplete) => {
                    Reading::Incomplete(texts.share(json.get()))
                }
                Some(json) => Reading::Whole(texts.share(json.get())),
                None => is_in(&spec.unreadable).then_some(Reading::Unreadable)?,
            };
            Some((part, reading))
        });
        let owner = metadata.owner_references.into_iter().find(|owner| owner.kind == "Node");
        Some(Self {
            parts: parts.collect(),
            node_uid: owner.map(|owner| owner.uid).unwrap_or_default().into(),
            agent: texts.share(spec.agent.get()),
        })
    }

    /// What the agent's own feed has for `part`. None if the inventory does not say.
    pub fn answer(&self, part: Part) -> Option<Answer> {
        Some(match &self.parts.iter().find(|(its, _)| *its == part)?.1 {
            Reading::Whole(json) => Answer::Host(Fact::of_copy(part, json.parse().ok()?)),
            Reading::Incomplete(json) => {
                let cause = "Run `nodeward facts` on the node to see which file is at fault";
                let problem = Problem::new(None, HOST_UNREADABLE, None, cause.into());
                Answer::Host(Fact::incomplete(part, json.parse().ok()?, problem))
            }
            Reading::Unreadable => Answer::Failure,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn whatever_a_node_puts_in_its_inventory_is_passed_over_or_can_be_used() {
        let parts = BTreeSet::from([Part::Local, Part::Pci, Part::Dmi, Part::KernelConfig]);
        Corpus::of([
            r#"{"metadata":{"ownerReferences":[{"kind":"Node","uid":"u"}]},"spec":{"agent":{},
                "host":{"local":{«"a№":"b",»"c":"d"},"pci":[«{"vendor":"10de"},»{"uncertain":true}],
                "dmi":{"boardName":"a"}},"incomplete":["pci"],"unreadable":[«"a",»"os"]}}"#,
            r#"{"metadata":{},"spec":{"agent":{},"host":{"local":«[»«]»}}}"#,
        ])
        .check(|json| {
            let Some(entry) = Entry::parse(json, &parts, &mut Texts::default()) else {
                return false;
            };
            for &part in &parts {
                if let Some(Answer::Host(fact)) = entry.answer(part) {
                    _ = fact.input();
                }
            }
            true
        });
    }
}
