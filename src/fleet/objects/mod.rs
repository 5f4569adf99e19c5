//! The objects that agents would see: the cluster's, with those of files in their place.
//!
//! An agent asks only for its own node's objects. Here each kind is listed once for all nodes, and
//! filed by *handle*: the name, label or field value by which an agent would ask.

mod proposal;
pub mod updates;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{FutureExt, future::select_all};
use serde_json::Value;

pub use self::proposal::Proposal;
use self::proposal::{apply_over, is_of_kind, matching, without_dry_run};
use super::inventories::Inventories;
use crate::{
    cluster::{Cluster, Detail, Failure, Listed},
    model::OwnerId,
    snapshot::{
        Answer, Meta, Query, Resource, Stored, Target,
        slots::{self, Slot},
    },
    sources::Sources,
};

pub struct Objects<'a> {
    /// Without a cluster, only the kinds in the proposal are known.
    pub cluster: Option<&'a Cluster>,
    pub proposal: &'a Proposal,
    pub inventories: Inventories<'a>,
    /// Each source's kinds of owner.
    owner_kinds: Vec<&'static [Resource]>,
    /// Whether only one node is asked about. Its own queries are then cheaper than whole lists.
    pub one_node: bool,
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
    pub fn new(cluster: Option<&'a Cluster>, proposal: &'a Proposal, one_node: bool) -> Self {
        let (collections, gaps, deleted, changed) = Default::default();
        let inventories = Inventories::new(cluster, &proposal.inventories);
        let owner_kinds = Sources::default().kinds_by_source();
        Self {
            cluster,
            proposal,
            inventories,
            owner_kinds,
            one_node,
            collections,
            upkeep: updates::Upkeep::default(),
            gaps,
            deleted,
            changed,
        }
    }

    /// None if the answer is unknown. A list of owners that fails is an error, with one exception.
    /// If the settings behind the query came from the cluster, the server may refuse it: what one
    /// node says of its sources must not make a command fail for all the others.
    pub async fn answer(&mut self, query: &Query, is_from_cluster: bool) -> Result<Option<Answer>> {
        let is_excused = |error: &anyhow::Error| {
            is_from_cluster
                && query.kind() != "NodePolicy"
                && error.downcast_ref().is_some_and(Failure::is_refusal)
        };
        let (wide, handle) = query.widen(self.one_node);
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

    pub fn has_all_owners(&self) -> bool {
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
            Some(object) => {
                unedited.extend((!apply_over(object, &meta, json)).then(|| meta.place()))
            }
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
