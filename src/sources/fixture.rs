//! Runs one source through the planner, on objects written as YAML.

use std::{collections::BTreeSet, time::Instant};

use serde_json::{Value, json};

use super::{Context, Enabled, Source};
use crate::{
    plan::{self, Guard, Key, Memory, Node, Plan, Situation},
    snapshot::{Meta, Snapshot},
};

pub struct Fixture<S> {
    source: S,
    pub node: Node,
    /// Kinds that cannot be listed.
    pub unreadable: Vec<&'static str>,
}

impl<S: Source> Fixture<S> {
    /// `node` is YAML for the Node named `n`.
    pub fn new(source: S, node: &str) -> Self {
        Self { source, node: serde_saphyr::from_str(node).unwrap(), unreadable: Vec::new() }
    }

    /// Plans with exactly these objects in the cluster, and applies the result.
    pub fn pass(&mut self, objects: &[Value]) -> Plan {
        let mut snapshot = Snapshot::default();
        // Twice, because an input may depend on another.
        for _ in 0..2 {
            for query in self.source.inputs(&Context { node_name: "n", snapshot: &snapshot }) {
                let kind = query.scope.resource.kind;
                let found =
                    objects.iter().filter(|object| object["kind"] == kind).map(Value::to_string);
                let stored = found.map(|json| query.store(Meta::parse(&json).unwrap(), &json));
                if !self.unreadable.contains(&kind) {
                    snapshot.replace(&query.scope, stored.collect());
                }
            }
        }
        let context = Context { node_name: "n", snapshot: &snapshot };
        let plan = plan::plan(&Situation {
            node: &self.node,
            families: &[Enabled { source: &self.source, observe: false }.family(context)],
            guard: &Guard::default(),
            memory: &Memory::default(),
            now: Instant::now(),
            rehearsal: false,
            withheld: &BTreeSet::new(),
        });
        self.node.apply(&plan.edits);
        plan
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.node.get(&Key::label(name))
    }
}

/// An object whose UID is its name.
pub fn object(kind: &str, name: &str, spec: &str) -> Value {
    let spec: Value = serde_saphyr::from_str(spec).unwrap();
    json!({"kind": kind, "metadata": {"name": name, "uid": name, "generation": 1}, "spec": spec})
}

pub fn terminating(mut object: Value) -> Value {
    object["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    object
}
