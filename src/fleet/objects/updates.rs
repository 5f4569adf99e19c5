//! Lets a command that keeps running bring the lists of [`Objects`] up to date, one object at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::{Collection, Objects};
use crate::{
    cluster::{Cluster, Listed},
    snapshot::{Meta, Query, Stored},
};

#[derive(Default)]
pub struct Upkeep {
    /// The kinds that are not to be listed. They stay unknown.
    pub unread_kinds: &'static [&'static str],
    /// For each list, one node's query that the list answers. It says under which handle an object goes.
    samples: BTreeMap<Query, Query>,
    /// The handles under which objects were looked up, until someone takes them.
    pub handles: BTreeSet<String>,
}

impl Upkeep {
    /// Notes a question, and says whether it may be answered.
    pub(super) fn admits(&mut self, query: &Query, wide: &Query, handle: Option<&str>) -> bool {
        if self.unread_kinds.contains(&query.kind()) {
            return false;
        }
        if !self.samples.contains_key(wide) {
            self.samples.insert(wide.clone(), query.clone());
        }
        self.handles.extend(handle.map(str::to_owned));
        true
    }
}

impl Objects<'_> {
    /// The query of each list so far, and where it ended if the kind could be listed.
    pub fn lists(&self) -> impl Iterator<Item = (&Query, Option<&(Cluster, Listed)>)> {
        self.collections
            .iter()
            .map(|(query, it)| (query, it.as_ref().and_then(|it| it.listed.as_ref())))
    }

    /// Answers a query that all nodes share with no list. The caller has the objects for it.
    pub fn start_empty(&mut self, query: &Query) {
        self.upkeep.samples.insert(query.clone(), query.clone());
        let empty = Collection { by_handle: BTreeMap::new(), listed: None };
        self.collections.insert(query.clone(), Some(empty));
    }

    /// Replaces an object in a list, or without `json` removes it. Returns each handle that it had
    /// or has now. None stands for every node.
    pub fn update(
        &mut self,
        list: &Query,
        meta: &Meta,
        json: Option<&str>,
    ) -> BTreeSet<Option<String>> {
        let mut handles = BTreeSet::new();
        let Some(Some(Collection { by_handle, .. })) = self.collections.get_mut(list) else {
            return handles;
        };
        by_handle.retain(|handle, objects| {
            let is_it =
                |it: &Stored| it.meta().name == meta.name && it.meta().namespace == meta.namespace;
            if let Some(place) = objects.iter().position(is_it) {
                objects.swap_remove(place);
                handles.insert(handle.clone());
            }
            !objects.is_empty()
        });
        let filed = self.upkeep.samples.get(list).zip(json).map(|(it, json)| it.index(meta, json));
        for (handle, stored) in filed.into_iter().flatten() {
            by_handle.entry(handle.clone()).or_default().push(stored);
            handles.insert(handle);
        }
        handles
    }
}
