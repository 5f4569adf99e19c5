//! What `kubectl get nodes -o yaml` prints. It can be huge, so no line numbers are kept.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{MANIFEST, as_kubectl, name, open};
use crate::{
    config::yaml::{Allowance, Limits, Measured, Size, YamlFile},
    snapshot::inventory,
};

/// Several times 5,000 Nodes with 50 images each and their field managers.
const DUMP: Limits = Limits { mebibytes: 1024, values: 50_000_000, ..MANIFEST };

#[derive(Default)]
pub struct Dump {
    /// JSON by name.
    pub nodes: BTreeMap<String, String>,
    /// As JSON.
    pub inventories: Vec<String>,
    pub others: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a Node or a List")]
struct Top {
    items: Option<Vec<Item>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(from = "Value")]
enum Item {
    Node { name: Option<String>, json: String, size: Size },
    Inventory { json: String, size: Size },
    Other(Value),
}

impl From<Value> for Item {
    fn from(object: Value) -> Self {
        if object["kind"] == inventory::RESOURCE.kind {
            return Self::Inventory { json: object.to_string(), size: object.size() };
        }
        // The items of a NodeList have no kind.
        if object.get("kind").is_some_and(|kind| kind != "Node") {
            return Self::Other(object);
        }
        let name = object["metadata"]["name"].as_str().map(str::to_owned);
        Self::Node { name, json: object.to_string(), size: object.size() }
    }
}

impl Measured for Top {
    fn size(&self) -> Size {
        let items = self.items.iter().flatten().map(|item| match item {
            Item::Node { size, .. } | Item::Inventory { size, .. } => *size,
            Item::Other(object) => object.size(),
        });
        items.chain([self.rest.size()]).sum()
    }
}

pub fn read(path: &Path) -> Result<Dump> {
    open(path, DUMP).and_then(parse).with_context(|| name(path))
}

pub(super) fn parse(mut yaml: YamlFile) -> Result<Dump> {
    let mut dump = Dump::default();
    for top in yaml.documents(as_kubectl(), &mut Allowance::default()) {
        let Top { items, rest } = top.map_err(|(_, message)| anyhow!(message))?;
        for item in items.unwrap_or_else(|| vec![Value::from(rest).into()]) {
            match item {
                Item::Other(object) => dump.others.push(object),
                Item::Inventory { json, .. } => dump.inventories.push(json),
                Item::Node { name, json, .. } => {
                    let name = name.context("a Node has no metadata.name as text")?;
                    ensure!(!dump.nodes.contains_key(&name), "it has Node/{name} twice");
                    dump.nodes.insert(name, json);
                }
            }
        }
    }
    ensure!(!dump.nodes.is_empty(), "it has no Node; save `kubectl get nodes -o yaml`");
    Ok(dump)
}
