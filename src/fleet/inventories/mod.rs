//! The fleet's NodeInventories, from the cluster or a dump. Of each, only the agent's settings and
//! the parts that someone reads are kept.

mod entry;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::pending;

pub use self::entry::{Entry, Lack, Reading};
use super::texts::Texts;
use crate::{
    cluster::{Cluster, Detail, Event, Failure, Selection},
    snapshot::{Meta, facts::Part, inventory::RESOURCE},
};

/// Between looks at whether inventories have come to be served. The caller need not be allowed to
/// watch CRDs.
const RECHECK: Duration = Duration::from_secs(60);

/// By name. None is one that cannot be read.
type Entries = BTreeMap<Arc<str>, Option<Arc<Entry>>>;

pub struct Inventories<'a> {
    cluster: Option<&'a Cluster>,
    /// As JSON. They count where there is no cluster.
    saved: &'a [String],
    /// The only node of interest, if there is just one.
    pub only: Option<String>,
    parts: BTreeSet<Part>,
    entries: Option<Arc<Entries>>,
    texts: Texts,
    /// Where the first list ended. A watch starts there, because forecasts may rest on that list.
    version: Option<String>,
    is_forbidden: bool,
}

impl<'a> Inventories<'a> {
    pub fn new(cluster: Option<&'a Cluster>, saved: &'a [String]) -> Self {
        let (only, parts, entries, texts, version, is_forbidden) = Default::default();
        Self { cluster, saved, only, parts, entries, texts, version, is_forbidden }
    }

    pub fn is_loaded(&self) -> bool {
        self.entries.is_some()
    }

    /// Lists them, unless that has been done for all these `parts`.
    pub async fn load(&mut self, parts: impl IntoIterator<Item = Part>) -> Result<()> {
        let known = self.parts.len();
        self.parts.extend(parts);
        if self.entries.as_ref().is_some_and(|it| it.is_empty() || self.parts.len() == known) {
            return Ok(());
        }
        let mut entries = Entries::new();
        let mut keep = |meta: Meta, json: &str| {
            entries
                .insert(meta.name, Entry::parse(json, &self.parts, &mut self.texts).map(Arc::new));
        };
        if let Some(cluster) = self.cluster {
            match selection(cluster, self.only.as_deref()).list(keep).await {
                Err(failure) if is_unavailable(&failure) => {
                    self.is_forbidden = failure.code() == Some(403);
                }
                version => {
                    let version = version.context("cannot list the NodeInventory objects")?;
                    self.version.get_or_insert(version);
                }
            }
        } else {
            for json in self.saved {
                keep(Meta::parse(json).context("a NodeInventory in the file")?, json);
            }
        }
        self.entries = Some(entries.into());
        Ok(())
    }

    /// That of the Node with this name and UID, as of the last [`Self::load`].
    pub fn of(&self, name: &str, uid: &str) -> Result<Arc<Entry>, Lack> {
        match self.entries.as_ref().and_then(|entries| entries.get(name)) {
            None if self.is_forbidden => Err(Lack::Forbidden),
            None => Err(Lack::Absent),
            Some(None) => Err(Lack::Unreadable),
            Some(Some(entry)) if *entry.node_uid != *uid => Err(Lack::Outdated),
            Some(Some(entry)) => Ok(entry.clone()),
        }
    }

    /// Once a cluster has been asked: the version to watch from, or None if it serves none.
    pub fn listed(&self) -> Option<Option<&str>> {
        (self.cluster.is_some() && self.is_loaded()).then_some(self.version.as_deref())
    }

    /// Replaces one, or without `json` removes it. Returns whether what is kept has changed.
    pub fn update(&mut self, name: &Arc<str>, json: Option<&str>) -> bool {
        let Some(entries) = self.entries.as_mut().map(Arc::make_mut) else { return false };
        let Some(json) = json else { return entries.remove(name).is_some() };
        let entry = Entry::parse(json, &self.parts, &mut self.texts).map(Arc::new);
        let is_news = entries.get(name) != Some(&entry);
        if is_news {
            entries.insert(name.clone(), entry);
        }
        is_news
    }

    /// Ends when what is kept of one may have changed. A change in another part does not count, or
    /// every reboot in the fleet would.
    pub fn outdated(&self) -> impl Future<Output = ()> + use<> {
        let loaded = self.cluster.cloned().zip(self.entries.clone());
        let (only, parts, version) = (self.only.clone(), self.parts.clone(), self.version.clone());
        async move {
            let Some((cluster, entries)) = loaded else { return pending().await };
            let selection = selection(&cluster, only.as_deref());
            let Some(version) = version else { return until_served(selection).await };
            let mut watch = match selection.watch(version).await {
                Ok(watch) => watch,
                Err(failure) if failure.code() == Some(403) => return pending().await,
                Err(_) => return,
            };
            while let Ok(Event::Put(meta, json)) = watch.next().await {
                let entry = Entry::parse(json.get(), &parts, &mut Texts::default());
                if entries.get(&meta.name) != Some(&entry.map(Arc::new)) {
                    return;
                }
            }
        }
    }
}

fn selection<'c>(cluster: &'c Cluster, only: Option<&str>) -> Selection<'c> {
    let fields = only.map(|name| format!("metadata.name={name}"));
    Selection { fields, ..cluster.select(RESOURCE, Detail::Whole) }
}

/// There is no CRD, or the caller may not read inventories. Either is ordinary.
fn is_unavailable(failure: &Failure) -> bool {
    matches!(failure.code(), Some(403 | 404))
}

async fn until_served(selection: Selection<'_>) {
    let selection = Selection { detail: Detail::Metadata, ..selection };
    loop {
        tokio::time::sleep(RECHECK).await;
        if selection.page(None).await.is_ok() {
            return;
        }
    }
}

#[tokio::test]
async fn inventories_that_come_after_the_list_share_their_texts_too() {
    let mut inventories = Inventories::new(None, &[]);
    inventories.load([]).await.unwrap();
    let json = r#"{"metadata": {}, "spec": {"agent": {"version": "1"}, "host": {}}}"#;
    let [a, b] = ["a", "b"].map(|name| {
        assert!(inventories.update(&name.into(), Some(json)));
        inventories.of(name, "").unwrap()
    });
    assert!(Arc::ptr_eq(&a.agent, &b.agent));
}
