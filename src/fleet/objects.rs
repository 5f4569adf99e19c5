//! The objects that agents would see: the cluster's, with those of files in their place.
//!
//! What each agent asks for by its own name is listed once for all, and looked up.

pub mod updates;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{FutureExt, future::select_all};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::inventories::Inventories;
use crate::{
    cluster::{Cluster, Detail, Failure, Listed},
    model::OwnerId,
    snapshot::{
        Answer, Meta, Place, Query, Resource, Stored, Target,
        facts::{Fact, Part},
        slots::{self, Slot},
    },
    sources::{Sources, policy},
};

/// An owner as people name it: `NAME` for a NodePolicy, or `Kind/NAME`, or `Kind/NAMESPACE/NAME`.
#[derive(Clone)]
pub struct OwnerName(String);

impl OwnerName {
    pub fn parse(text: &str) -> Result<Self, std::convert::Infallible> {
        let (kind, name) = text.split_once('/').unwrap_or(("NodePolicy", text));
        // kubectl prints a kind with its group.
        let kind = kind.split('.').next().unwrap_or(kind);
        Ok(Self(format!("{}/{name}", kind_named(kind).unwrap_or(kind))))
    }

    /// Also takes kubectl's other form, a kind and then names: `nodepolicies a b`.
    pub fn parse_all(words: &[String]) -> Vec<Self> {
        let parse = |text: &str| Self::parse(text).unwrap_or_else(|never| match never {});
        match words {
            [kind, names @ ..] if !names.is_empty() && kind_named(kind).is_some() => {
                names.iter().map(|name| parse(&format!("{kind}/{name}"))).collect()
            }
            _ => words.iter().map(|word| parse(word)).collect(),
        }
    }

    /// The name of an object in a file.
    pub fn of(object: &Value) -> Self {
        let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
        let parts = [&metadata["namespace"], &metadata["name"]].map(Value::as_str);
        Self(Vec::from_iter([kind].into_iter().chain(parts.into_iter().flatten())).join("/"))
    }

    pub fn names(&self, owner: &OwnerId) -> bool {
        self.is(&owner.to_string())
    }

    /// `owner` is as reports print one.
    pub fn is(&self, owner: &str) -> bool {
        self.0.eq_ignore_ascii_case(owner)
    }

    /// The same, or `owner` is merged from objects such as this one.
    pub fn leads_to(&self, owner: &str) -> bool {
        let merges = |kind: &str| {
            let mut sources = Sources::default().kinds_by_source().into_iter();
            let kinds = sources.find(|kinds| kinds.iter().any(|it| it.kind == kind));
            kinds.into_iter().flatten().any(|it| self.is_of_kind(it.kind))
        };
        self.is(owner) || owner.strip_suffix("/*").is_some_and(merges)
    }

    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.0.split('/').next().is_some_and(|own| own.eq_ignore_ascii_case(kind))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The kind of owner that kubectl would take `word` for.
fn kind_named(word: &str) -> Option<&'static str> {
    let word = if word.eq_ignore_ascii_case(policy::SHORT_NAME) { "NodePolicy" } else { word };
    let is_it =
        |it: &Resource| [it.kind, it.plural].iter().any(|name| word.eq_ignore_ascii_case(name));
    Some(Sources::default().kinds().into_iter().find(is_it)?.kind)
}

/// What is to be different from the cluster.
#[derive(Default)]
pub struct Proposal {
    pub objects: Vec<Value>,
    /// The files' other custom resources, which count if an owner refers to one.
    pub companions: Vec<Value>,
    /// What stands for the cluster's objects where there is no cluster.
    pub saved: Vec<Value>,
    /// The same for NodeInventory objects, as JSON.
    pub inventories: Vec<String>,
    pub deleted: Vec<OwnerName>,
    /// Whether an owner goes if `objects` has others of its kind, but not itself.
    pub prune: bool,
    /// Whether every policy is taken to have no `dryRun`.
    pub ends_dry_runs: bool,
    /// What stands for every node's host.
    pub facts: BTreeMap<Part, Fact>,
}

pub struct Objects<'a> {
    /// Without one, only the kinds in the proposal are known.
    pub cluster: Option<&'a Cluster>,
    pub proposal: &'a Proposal,
    pub inventories: Inventories<'a>,
    /// Each source's kinds of owner.
    owner_kinds: Vec<&'static [Resource]>,
    /// For a single node, whose own queries are cheaper than whole lists.
    pub narrow: bool,
    collections: BTreeMap<Query, Option<Collection>>,
    pub upkeep: updates::Upkeep,
    /// Why something that owners depend on is unknown.
    pub gaps: BTreeSet<String>,
    /// The owners that exist, and that the proposal deletes by name.
    pub deleted: Vec<OwnerId>,
    /// The owners in the proposal that are new, or whose spec differs from the present one.
    pub changed: BTreeSet<OwnerId>,
}

struct Collection {
    by_handle: BTreeMap<Option<String>, Vec<Stored>>,
    listed: Option<(Cluster, Listed)>,
}

impl<'a> Objects<'a> {
    pub fn new(cluster: Option<&'a Cluster>, proposal: &'a Proposal, narrow: bool) -> Self {
        let (collections, gaps, deleted, changed) = Default::default();
        let inventories = Inventories::new(cluster, &proposal.inventories);
        let owner_kinds = Sources::default().kinds_by_source();
        Self {
            cluster,
            proposal,
            inventories,
            owner_kinds,
            narrow,
            collections,
            upkeep: updates::Upkeep::default(),
            gaps,
            deleted,
            changed,
        }
    }

    /// None if it is unknown. That is an error for the owners of a cluster, unless the query
    /// follows from settings that were `found` there and the server refuses it: a node's word on
    /// its sources must not make a command fail for all the others.
    pub async fn answer(&mut self, query: &Query, found: bool) -> Result<Option<Answer>> {
        let is_excused = |error: &anyhow::Error| {
            found
                && query.kind() != "NodePolicy"
                && error.downcast_ref().is_some_and(Failure::is_refusal)
        };
        let (wide, handle) = query.widen(self.narrow);
        if !self.upkeep.admits(query, &wide, handle.as_deref()) {
            return Ok(None);
        }
        if !self.collections.contains_key(&wide) {
            let collection = match self.collect(&wide, query).await {
                Err(error) if !self.is_of_owners(query) || is_excused(&error) => {
                    self.gaps.insert(format!("{error:#}"));
                    None
                }
                result => result?,
            };
            self.collections.insert(wide.clone(), collection);
        }
        Ok(self.collections[&wide].as_ref().map(|collection| {
            collection.by_handle.get(&handle).into_iter().flatten().cloned().collect()
        }))
    }

    /// Every slot, if a node's have been asked for and they could be listed.
    pub fn slots(&self) -> Option<Vec<&Slot>> {
        let (_, collection) = self.collections.iter().find(|(query, _)| is_of_slots(query))?;
        let stored = collection.as_ref()?.by_handle.values().flatten();
        Some(stored.filter_map(|it| it.object::<Slot>()?.body.ok()).collect())
    }

    /// Ends when an owner, a slot or an inventory may have changed.
    pub fn outdated(&self) -> impl Future<Output = ()> + use<> {
        let owners = self
            .collections
            .iter()
            .filter(|(query, _)| self.is_of_owners(query) || is_of_slots(query));
        let watches = owners.filter_map(|(query, collection)| {
            let (query, (cluster, listed)) = (query.clone(), collection.as_ref()?.listed.clone()?);
            Some(async move { cluster.outdated(&query, &listed).await }.boxed_local())
        });
        select_all(watches.chain([self.inventories.outdated().boxed_local()]).collect::<Vec<_>>())
            .map(drop)
    }

    /// Whether every owner is known.
    pub fn is_whole(&self) -> bool {
        self.cluster.is_some() || self.proposal.prune || !self.proposal.saved.is_empty()
    }

    /// Whether the saved objects include owners of these kinds, and so all of them.
    pub fn has_saved(&self, kinds: &[String]) -> bool {
        let is_saved = |kind| self.proposal.saved.iter().any(|object| object["kind"] == kind);
        kinds.iter().filter_map(|kind| kind.split('.').next()).any(is_saved)
    }

    /// Whether any node's sources have asked for objects like this one.
    pub fn reads(&self, object: &Value) -> bool {
        self.collections.keys().any(|query| is_of_kind(object, query))
    }

    pub fn is_of_owners(&self, query: &Query) -> bool {
        self.kinds_of_source(query).is_some()
    }

    fn kinds_of_source(&self, query: &Query) -> Option<&'static [Resource]> {
        let Target::Known(resource) = &query.target else { return None };
        self.owner_kinds.iter().copied().find(|kinds| kinds.contains(resource))
    }

    async fn collect(&mut self, wide: &Query, sample: &Query) -> Result<Option<Collection>> {
        let Proposal { objects, companions, saved, deleted, ends_dry_runs, .. } = self.proposal;
        let mut proposed = matching(objects, wide)?;
        proposed.append(&mut matching(companions, wide)?);
        let is_proposed = !proposed.is_empty();
        let complete = self.proposal.prune && is_proposed && self.kinds_of_source(wide).is_some();
        let (mut by_handle, mut deleted_now) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut enforced = Vec::new();
        let mut keep = |meta: Meta, json: &str| {
            if let Target::Known(resource) = &wide.target
                && deleted.iter().any(|name| name.names(&resource.owner(&meta)))
            {
                deleted_now.push(resource.owner(&meta));
            } else {
                let edited = ends_dry_runs.then(|| without_dry_run(json)).flatten();
                if let (Target::Known(resource), Some(_)) = (&wide.target, &edited) {
                    enforced.push(resource.owner(&meta));
                }
                for (handle, stored) in sample.index(&meta, edited.as_deref().unwrap_or(json)) {
                    by_handle.entry(handle).or_default().push(stored);
                }
            }
        };

        let mut unedited = BTreeSet::new();
        let mut each = |meta: Meta, json: &str| match proposed.get_mut(&meta.place()) {
            Some(object) => unedited.extend((!succeed(object, &meta, json)).then(|| meta.place())),
            None if complete => {}
            None => keep(meta, json),
        };
        let mut listed = None;
        if let Some(own) = self.cluster {
            let cluster = own.for_query(wide).await?;
            let end = cluster
                .fetch(wide, Detail::Whole, each)
                .await
                .context(format!("cannot list {wide}"))?;
            listed = end.map(|end| (cluster, end));
        } else {
            let kinds =
                self.kinds_of_source(wide).into_iter().flatten().map(|resource| resource.kind);
            let is_given = |kind: &str| {
                objects.iter().chain(saved).any(|object| object["kind"] == kind)
                    || deleted.iter().any(|name| name.is_of_kind(kind))
            };
            if !is_proposed && !kinds.chain([wide.kind()]).any(is_given) {
                anyhow::ensure!(self.kinds_of_source(wide).is_some(), "no file has {wide}");
                return Ok(None);
            }
            for object in matching(saved, wide)?.into_values() {
                let json = object.to_string();
                each(Meta::parse(&json)?, &json);
            }
        }
        for (place, object) in proposed {
            let json = object.to_string();
            let meta = Meta::parse(&json)?;
            if let (Target::Known(resource), false) = (&wide.target, unedited.contains(&place)) {
                self.changed.insert(resource.owner(&meta));
            }
            keep(meta, &json);
        }
        self.deleted.extend(deleted_now);
        self.changed.extend(enforced);
        Ok(Some(Collection { by_handle, listed }))
    }
}

fn is_of_slots(query: &Query) -> bool {
    query.target == Target::Known(slots::RESOURCE)
}

/// None for anything but a policy that has `dryRun`.
fn without_dry_run(json: &str) -> Option<String> {
    let mut object: Value = json.parse().ok().filter(policy::validate::is_meant)?;
    let dry_run = object.get_mut("spec")?.as_object_mut()?.remove("dryRun")?;
    (dry_run == true).then(|| object.to_string())
}

fn is_of_kind(object: &Value, query: &Query) -> bool {
    let group = match &query.target {
        Target::Known(resource) => resource.group,
        Target::Referenced { group, .. } => group,
    };
    let own = object["apiVersion"].as_str().and_then(|version| version.split_once('/'));
    object["kind"] == query.kind() && own.unwrap_or_default().0 == group
}

/// Those with no age are as if created at this moment.
fn matching(objects: &[Value], query: &Query) -> Result<BTreeMap<Place, Value>> {
    let (now, mut found) = (Timestamp::now(), BTreeMap::new());
    for object in objects.iter().filter(|object| is_of_kind(object, query)) {
        let context = || format!("a {} in the files", query.kind());
        let mut meta = Meta::parse(&object.to_string()).with_context(context)?;
        let mut object = object.clone();
        let metadata = &mut object["metadata"];
        // kubectl would need to be told the namespace, and any other would be of no use.
        meta.namespace = meta.namespace.or(query.namespace.as_deref().map(Into::into));
        if query.namespace.as_deref().is_none_or(|own| meta.namespace.as_deref() == Some(own))
            && query.label.as_ref().is_none_or(|(key, value)| metadata["labels"][key] == *value)
        {
            metadata["namespace"] = json!(meta.namespace);
            metadata["creationTimestamp"] = json!(meta.creation_timestamp.unwrap_or(now));
            found.insert(meta.place(), object);
        }
    }
    Ok(found)
}

/// Makes `object` an edit of the one that exists. Returns whether its spec differs.
fn succeed(object: &mut Value, meta: &Meta, json: &str) -> bool {
    let old: Value = json.parse().unwrap_or_default();
    let applied =
        old["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    if let Some(applied) = applied.and_then(|text| text.parse::<Value>().ok()) {
        keep_unapplied(&mut object["spec"], &applied["spec"], &old["spec"]);
    }
    let edited = with_defaults(object) != with_defaults(&old);
    let metadata = &mut object["metadata"];
    for field in ["uid", "creationTimestamp", "deletionTimestamp", "finalizers"] {
        if let Some(value) = old["metadata"].get(field) {
            metadata[field] = value.clone();
        }
    }
    metadata["generation"] = json!(meta.generation + i64::from(edited));
    // `kubectl apply` keeps what others have added, such as the annotations that chores write.
    for map in ["labels", "annotations"] {
        for (key, value) in old["metadata"][map].as_object().into_iter().flatten() {
            if metadata[map].get(key).is_none() && !metadata[map].is_array() {
                metadata[map][key] = value.clone();
            }
        }
    }
    edited
}

/// `kubectl apply` removes only the fields that it `applied` before. Those of a patch stay.
fn keep_unapplied(new: &mut Value, applied: &Value, live: &Value) {
    let (Some(new), Some(live)) = (new.as_object_mut(), live.as_object()) else { return };
    for (name, value) in live {
        match new.get_mut(name) {
            Some(own) => keep_unapplied(own, &applied[name], value),
            None if applied[name].is_null() => drop(new.insert(name.clone(), value.clone())),
            None => {}
        }
    }
    new.retain(|_, value| !value.is_null());
}

/// The spec as the API server would store it. A file leaves out what the server then adds.
fn with_defaults(object: &Value) -> Value {
    let is_policy = policy::validate::is_meant(object);
    is_policy
        .then(|| policy::stored_spec(&object["spec"]))
        .flatten()
        .unwrap_or(object["spec"].clone())
}
