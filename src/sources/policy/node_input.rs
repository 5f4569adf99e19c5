//! The `node` input: the Node as a selector sees it, cut down to what the expressions can read.
//! So a change to any other part of it costs no evaluation.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use serde_json::{Map, json};

use crate::{
    expr::{Path, Value},
    model::{
        Effect, Key, Kind, OwnerId,
        condition::{self, Report},
        resource,
    },
    plan::NodeView,
    snapshot::Snapshot,
};

/// A value of this length is worth sharing.
const LONG: usize = 256;
/// What an entry takes in a policy's own copy of a map, of which two are usually remembered.
const ENTRY_BYTES: usize = 96;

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

/// The paths that are read below one map. An empty path reads all of it.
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

/// Makes the input for each policy in one round. What several see alike, they share.
pub struct NodeInputs<'a, 'v> {
    view: &'a NodeView<'v>,
    snapshot: &'a Snapshot,
    /// The keys of each kind, as a policy sees them that has no stake in any.
    common: [OnceCell<Whole>; 5],
    condition_keys: OnceCell<BTreeSet<&'v Key>>,
    /// By key, with the text that each was made from.
    long_values: RefCell<BTreeMap<Key, (&'v str, Value)>>,
}

/// Every key of one kind.
struct Whole {
    entries: BTreeMap<Key, (Value, Value)>,
    value: Value,
}

/// One policy's look at the Node.
pub struct Reader<'a> {
    pub owner: &'a OwnerId,
    /// The taints that it does not see.
    pub hidden: &'a BTreeSet<Key>,
    /// About what its input takes in memory that it shares with no other.
    pub bytes: usize,
    /// Past this the policy is left out, so no more copies are made for it.
    pub most_bytes: usize,
}

impl<'a, 'v> NodeInputs<'a, 'v> {
    pub fn new(view: &'a NodeView<'v>, snapshot: &'a Snapshot) -> Self {
        let (common, condition_keys, long_values) = Default::default();
        Self { view, snapshot, common, condition_keys, long_values }
    }

    pub fn of(&self, paths: &[Path], reader: &mut Reader<'_>) -> Value {
        let reach = Reach(paths.iter().map(|path| path.keys.as_slice()).collect());
        let node = self.view.node();
        let metadata = reach.member("metadata").map(|reach| {
            let maps = [("labels", Kind::Label), ("annotations", Kind::Annotation)].into_iter();
            let maps = maps.filter_map(|(name, kind)| {
                let reach = reach.member(name)?;
                let whole = reach.is_whole().then(|| self.whole(kind, reader));
                Some((name, whole.unwrap_or_else(|| self.named(kind, &reach, reader.owner))))
            });
            Value::map(reach.plain(&node.other.metadata).chain(maps))
        });
        let spec = reach.member("spec").map(|reach| {
            let any_taint = Kind::Taint(Effect::NoSchedule);
            let taints = reach.member("taints").map(|_| ("taints", self.whole(any_taint, reader)));
            Value::map(reach.plain(&node.other.spec).chain(taints))
        });
        let status = reach.member("status").map(|reach| {
            let members = self.snapshot.node_status(node).whole.members();
            let mut read =
                BTreeMap::from_iter(members.filter(|(name, _)| reach.member(name).is_some()));
            for name in ["capacity", "allocatable"] {
                let seen =
                    reach.member(name).and_then(|it| self.resources(read.get(name), &it, reader));
                read.extend(seen.map(|seen| (name, seen)));
            }
            let listed = reach.member("conditions").and_then(|_| self.condition_list(reader));
            read.extend(listed.map(|listed| ("conditions", listed)));
            Value::map(read)
        });
        let parts = [("metadata", metadata), ("spec", spec), ("status", status)].into_iter();
        Value::map(parts.filter_map(|(name, part)| Some((name, part?)))).with_defaults(&OMITTED)
    }

    /// `real` is the Node's capacity or its allocatable. In both, a resource that an owner sets is
    /// as the reader sees that key, so that no policy waits for the kubelet or sees its own doing.
    /// None if that changes nothing.
    fn resources(
        &self,
        real: Option<&Value>,
        reach: &Reach<'_>,
        reader: &mut Reader<'_>,
    ) -> Option<Value> {
        let whole = reach.is_whole().then(|| self.whole(Kind::Resource, reader));
        let seen = whole.unwrap_or_else(|| self.named(Kind::Resource, reach, reader.owner));
        let seen = BTreeMap::from_iter(seen.members());
        let real = real.into_iter().flat_map(Value::members);
        let mut read = BTreeMap::from_iter(real.filter(|(name, _)| reach.member(name).is_some()));
        let mut names = BTreeSet::from_iter(read.keys().chain(seen.keys()).copied());
        self.view.count_work(names.len());
        names.retain(|name| {
            let key = Key::resource(name);
            let is_as_found =
                seen.get(name) == self.view.node().get(&key).map(Value::from).as_ref();
            resource::is_extended(name) && !(is_as_found && self.view.owners_of(&key).is_empty())
        });
        if names.is_empty() {
            return None;
        }
        read.retain(|name, _| !names.contains(name));
        read.extend(seen.into_iter().filter(|(name, _)| names.contains(name)));
        reader.bytes += read.len() * ENTRY_BYTES;
        Some(Value::map(read))
    }

    /// The input `conditions`.
    pub fn conditions(&self, paths: &[Path], reader: &mut Reader<'_>) -> Value {
        let real = &self.snapshot.node_status(self.view.node()).conditions;
        let names = paths.iter().map(|path| path.keys.as_slice());
        let names = names.filter(|keys| !keys.first().is_some_and(|it| condition::is_built_in(it)));
        let owned = self.owned_conditions(&Reach(names.collect()), reader);
        if owned.is_empty() {
            return real.clone();
        }
        let theirs = real.members().filter(|(name, _)| !owned.contains_key(*name));
        let ours = owned
            .iter()
            .filter_map(|(name, it)| Some((name.as_str(), Report::parse((*it)?).status.into())));
        Value::map(theirs.chain(ours))
    }

    /// `status.conditions`, unless the reader sees it as it is. One that an owner sets has no times.
    fn condition_list(&self, reader: &mut Reader<'_>) -> Option<Value> {
        let owned = self.owned_conditions(&Reach(vec![&[]]), reader);
        let real = self.snapshot.node_status(self.view.node()).items.iter();
        let theirs =
            real.filter(|(name, _)| !owned.contains_key(name)).map(|(_, item)| item.clone());
        let ours =
            owned.iter().filter_map(|(name, it)| Some((&Report::parse((*it)?).item(name)).into()));
        (!owned.is_empty()).then(|| Value::list(theirs.chain(ours).map(|item| (item, false)), None))
    }

    /// The conditions within `reach` that an owner sets or has set, each as the reader sees it.
    fn owned_conditions(
        &self,
        reach: &Reach<'_>,
        reader: &mut Reader<'_>,
    ) -> BTreeMap<String, Option<&'v str>> {
        let (view, node) = (self.view, self.view.node());
        let keys = match reach.is_whole() {
            true => Vec::from_iter(
                self.condition_keys
                    .get_or_init(|| view.keys(Kind::Condition))
                    .iter()
                    .copied()
                    .cloned(),
            ),
            false => Vec::from_iter(reach.0.iter().map(|keys| Key::condition(&keys[0]))),
        };
        let seen = keys.iter().map(|key| (key, view.seen_by(reader.owner, key)));
        let owned =
            seen.filter(|(key, seen)| *seen != node.get(key) || !view.owners_of(key).is_empty());
        let owned = BTreeMap::from_iter(owned.map(|(key, seen)| (key.name().to_owned(), seen)));
        reader.bytes +=
            owned.values().map(|it| ENTRY_BYTES + it.map_or(0, str::len)).sum::<usize>();
        owned
    }

    fn named(&self, kind: Kind, reach: &Reach<'_>, owner: &OwnerId) -> Value {
        let keys = BTreeSet::from_iter(reach.0.iter().map(|keys| Key::new(kind, &keys[0])));
        let seen = keys.iter().filter_map(|key| Some((key, self.view.seen_by(owner, key)?)));
        Value::shared_map(seen.map(|(key, text)| self.entry(key, text)))
    }

    fn whole(&self, kind: Kind, reader: &mut Reader<'_>) -> Value {
        let place = match kind {
            Kind::Label => 0,
            Kind::Annotation => 1,
            Kind::Resource => 2,
            Kind::Condition => 3,
            Kind::Taint(_) => 4,
        };
        let common = self.common[place].get_or_init(|| {
            let keys = self.view.keys(kind).into_iter();
            let seen = keys.filter_map(|key| Some((key, self.view.seen_by_others(key)?)));
            let entries =
                BTreeMap::from_iter(seen.map(|(key, it)| (key.clone(), self.entry(key, it))));
            Whole { value: self.snapshot.share(collect(kind, entries.values())), entries }
        });

        let hidden = reader.hidden.iter().filter(|taint| taint.kind().is_like(kind));
        let own = self.view.own_keys(reader.owner, kind).into_iter();
        let own = own.map(|key| (key, self.view.seen_by(reader.owner, key)));
        let mut differences = BTreeMap::from_iter(own.chain(hidden.map(|taint| (taint, None))));
        differences.retain(|key, seen| *seen != self.view.seen_by_others(key));
        if differences.is_empty() {
            return common.value.clone();
        }
        reader.bytes += common.entries.len() * ENTRY_BYTES;
        if reader.bytes > reader.most_bytes {
            return common.value.clone();
        }
        self.view.count_work(common.entries.len());
        let alike = common.entries.iter().filter(|(key, _)| !differences.contains_key(key));
        let own =
            differences.iter().filter_map(|(&key, seen)| Some((key, self.entry(key, (*seen)?))));
        let own = Vec::from_iter(own);
        let mut entries = Vec::from_iter(alike.chain(own.iter().map(|(key, entry)| (*key, entry))));
        entries.sort_by_key(|(key, _)| *key);
        collect(kind, entries.into_iter().map(|(_, entry)| entry))
    }

    /// A key's name, and its value or, for a taint, its item in the list.
    fn entry(&self, key: &Key, text: &'v str) -> (Value, Value) {
        let value = match key.kind() {
            Kind::Taint(effect) => {
                (&json!({"key": key.name(), "value": text, "effect": effect})).into()
            }
            _ if text.len() < LONG => text.into(),
            _ => {
                let mut known = self.long_values.borrow_mut();
                let shared = || (text, self.snapshot.share_text(text));
                let (first, value) = known.entry(key.clone()).or_insert_with(shared);
                if std::ptr::eq(*first, text) { value.clone() } else { shared().1 }
            }
        };
        (key.name().into(), value)
    }
}

fn collect<'e>(kind: Kind, entries: impl Iterator<Item = &'e (Value, Value)>) -> Value {
    match kind {
        Kind::Taint(_) => Value::list(entries.map(|(_, item)| (item.clone(), false)), None),
        Kind::Label | Kind::Annotation | Kind::Resource | Kind::Condition => {
            Value::shared_map(entries.cloned())
        }
    }
}
