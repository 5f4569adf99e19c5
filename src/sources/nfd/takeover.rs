//! The keys that NFD has left on a Node, by its own bookkeeping.
//!
//! That is only read. It stays as NFD wrote it, so NFD finds it there if it is ever started again.

use std::collections::BTreeSet;

use super::{filter, names::qualified};
use crate::model::{Effect, Key, Kind, Node};

/// Those that the Node still has.
pub fn listed(node: &Node) -> BTreeSet<Key> {
    let list = |name: &str| {
        let text = node.get(&Key::annotation(&format!("nfd.node.kubernetes.io/{name}")));
        text.into_iter().flat_map(|text| text.split(',')).filter(|item| !item.is_empty())
    };
    let lists = [
        (Kind::Label, "feature-labels"),
        (Kind::Annotation, "feature-annotations"),
        (Kind::Resource, "extended-resources"),
    ];
    let keys = lists
        .into_iter()
        .flat_map(|(kind, name)| list(name).map(move |it| Key::new(kind, &qualified(it))));
    let taints = list("taints").filter_map(|item| {
        let (rest, effect) = item.rsplit_once(':')?;
        Some(Key::taint(rest.split('=').next()?, Effect::parse(effect)?))
    });
    // Whoever can annotate the Node could otherwise list a key that NFD never writes.
    keys.chain(taints)
        .filter(|key| node.get(key).is_some() && filter::check(key, None).is_ok())
        .collect()
}
