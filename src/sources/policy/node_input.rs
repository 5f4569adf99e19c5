//! The `node` input: the Node as a selector sees it, cut down to what the expressions can read.
//! So a change to any other part of it costs no evaluation.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::{Map, json};

use crate::{
    expr::{Path, Value},
    model::{Key, Kind, OwnerId},
    plan::NodeView,
    snapshot::NodeStatus,
};

/// The fields that Kubernetes leaves out whenever they return to their zero value. Not among them
/// are those, such as `providerID` or `allocatable`, whose absence means "not known yet".
static OMITTED: LazyLock<Value> = LazyLock::new(|| {
    Value::from(&json!({
        "metadata": {"finalizers": [], "ownerReferences": []},
        "spec": {"unschedulable": false},
        "status": {
            "conditions": [{"message": "", "reason": ""}],
            "images": [],
            "volumesAttached": [],
            "volumesInUse": [],
        },
    }))
});

/// What is read of one map.
#[derive(Clone)]
struct Reach<'a>(Vec<&'a [String]>);

impl<'a> Reach<'a> {
    fn is_whole(&self) -> bool {
        self.0.iter().any(|keys| keys.is_empty())
    }

    /// None if nothing under `name` is read.
    fn member(&self, name: &str) -> Option<Self> {
        let below = self.0.iter().filter_map(|keys| match keys.split_first() {
            Some((first, rest)) => (first == name).then_some(rest),
            None => Some(*keys),
        });
        Some(Self(below.collect())).filter(|reach| !reach.0.is_empty())
    }

    fn plain<'m>(
        &self,
        members: &'m Map<String, serde_json::Value>,
    ) -> impl Iterator<Item = (&'m str, Value)> {
        let read = members.iter().filter(|(name, _)| self.member(name).is_some());
        read.map(|(name, value)| (name.as_str(), value.into()))
    }
}

pub fn of<'s>(
    paths: &[Path],
    view: &NodeView<'_>,
    status: impl Fn() -> &'s NodeStatus,
    owner: &OwnerId,
    hidden: &BTreeSet<Key>,
) -> Value {
    let reach = Reach(paths.iter().map(|path| path.keys.as_slice()).collect());
    let other = &view.node().other;
    let seen = |key: &Key| view.seen_by(owner, key).filter(|_| !hidden.contains(key));
    let texts = |kind: Kind, reach: Reach<'_>| {
        let keys: BTreeSet<_> = if reach.is_whole() {
            view.keys().filter(|key| key.kind() == kind).cloned().collect()
        } else {
            reach.0.iter().map(|keys| Key::new(kind, &keys[0])).collect()
        };
        Value::map(keys.iter().filter_map(|key| Some((key.name(), seen(key)?.into()))))
    };
    let taints = || {
        let taint = |key: &Key| {
            let Kind::Taint(effect) = key.kind() else { return None };
            Some(json!({"key": key.name(), "value": seen(key)?, "effect": effect}))
        };
        let keys = BTreeSet::from_iter(view.keys());
        Value::from(&serde_json::Value::from_iter(keys.into_iter().filter_map(taint)))
    };

    let metadata = reach.member("metadata").map(|reach| {
        let maps = [("labels", Kind::Label), ("annotations", Kind::Annotation)].into_iter();
        let maps = maps.filter_map(|(name, kind)| Some((name, texts(kind, reach.member(name)?))));
        Value::map(reach.plain(&other.metadata).chain(maps))
    });
    let spec = reach.member("spec").map(|reach| {
        let taints = reach.member("taints").map(|_| ("taints", taints()));
        Value::map(reach.plain(&other.spec).chain(taints))
    });
    let status = reach.member("status").map(|reach| {
        Value::map(status().whole.members().filter(|(name, _)| reach.member(name).is_some()))
    });
    let parts = [("metadata", metadata), ("spec", spec), ("status", status)].into_iter();
    Value::map(parts.filter_map(|(name, part)| Some((name, part?)))).with_defaults(&OMITTED)
}
