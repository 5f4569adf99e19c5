//! What a policy's expressions read, in a form that is small enough to keep for every policy.

use std::collections::BTreeSet;

use super::checks::Used;
use crate::{
    expr::{Input, Path},
    model::{Effect, Key, Kind, condition, resource},
    plan::Read,
    snapshot::{facts::Part, metrics},
};

/// With more keys than this, a policy counts as reading every key of their kinds.
const MOST_KEYS: usize = 16;

#[derive(Default)]
pub struct Reads {
    pub parts: Vec<Part>,
    /// One more than may be fetched is enough to tell that they are too many.
    pub metrics: Vec<Box<str>>,
    pub series: Vec<Box<str>>,
    /// Only the policy knows what their names stand for, so it fills this in.
    pub checks: Vec<Used>,
    pub pods: bool,
    pub csi_drivers: bool,
    pub conditions: bool,
    /// Whether it reads the Node's status, which the kubelet writes.
    pub status: bool,
    keys: Vec<Key>,
    /// The kinds of which it reads every key.
    kinds: Vec<Kind>,
}

impl Reads {
    pub fn of(paths: &[Path]) -> Self {
        let has = |input| under(paths, input).next().is_some();
        let is_on_the_way = |keys: &[String], to: &[&str]| keys.iter().zip(to).all(|(a, b)| a == b);
        let (mut keys, mut kinds) = (BTreeSet::new(), BTreeSet::new());
        for path in under(paths, Input::Node) {
            for (kind, place) in [
                (Kind::Label, ["metadata", "labels"]),
                (Kind::Annotation, ["metadata", "annotations"]),
                (Kind::Taint(Effect::NoSchedule), ["spec", "taints"]),
                (Kind::Resource, ["status", "capacity"]),
                (Kind::Resource, ["status", "allocatable"]),
                (Kind::Condition, ["status", "conditions"]),
            ] {
                match path.get(2).filter(|_| !matches!(kind, Kind::Taint(_) | Kind::Condition)) {
                    _ if !is_on_the_way(path, &place) => {}
                    Some(name) if kind == Kind::Resource && !resource::is_extended(name) => {}
                    Some(name) if keys.len() < MOST_KEYS => _ = keys.insert(Key::new(kind, name)),
                    _ => _ = kinds.insert(kind),
                }
            }
        }
        for path in under(paths, Input::Conditions) {
            match path.first() {
                Some(name) if condition::is_built_in(name) => {}
                Some(name) if keys.len() < MOST_KEYS => _ = keys.insert(Key::condition(name)),
                _ => _ = kinds.insert(Kind::Condition),
            }
        }
        let parts = BTreeSet::from_iter(under(paths, Input::Host).flat_map(host_parts));
        let names = |input| {
            let names = BTreeSet::from_iter(metric_names(paths, input)).into_iter();
            names.take(metrics::MOST_NAMES + 1).map(Into::into).collect()
        };
        let reads_status = under(paths, Input::Node).any(|path| is_on_the_way(path, &["status"]));
        Self {
            parts: Vec::from_iter(parts),
            metrics: names(Input::Metrics),
            series: names(Input::Series),
            checks: Vec::new(),
            pods: has(Input::ReadyDaemonSets),
            csi_drivers: has(Input::CsiDrivers),
            conditions: has(Input::Conditions),
            status: has(Input::Conditions) || reads_status,
            keys: Vec::from_iter(keys),
            kinds: Vec::from_iter(kinds),
        }
    }

    pub fn node_keys<'a>(&self) -> impl Iterator<Item = Read<'a>> {
        let keys = self.keys.iter().cloned().map(Read::Key);
        keys.chain(self.kinds.iter().copied().map(Read::Every))
    }
}

pub fn under(paths: &[Path], input: Input) -> impl Iterator<Item = &[String]> {
    paths.iter().filter(move |path| path.input == input).map(|path| path.keys.as_slice())
}

pub fn metric_names(paths: &[Path], input: Input) -> impl Iterator<Item = &str> {
    under(paths, input).filter_map(|keys| keys.first().map(String::as_str))
}

pub fn host_parts(keys: &[String]) -> impl Iterator<Item = Part> {
    Part::ALL.into_iter().filter(|part| keys.first().is_none_or(|name| name == part.name()))
}
