//! Every Node as it was last seen, and the tally of their forecasts.
//!
//! A change of an object that all nodes read begins an *epoch*. The Node with the oldest forecast
//! is always the next to get a new one, so owners that keep changing cannot starve any.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec};

use crate::{
    cluster::Cluster,
    config::Config,
    fleet::{
        forecast::Forecaster,
        inventories::Inventories,
        objects::{Objects, Proposal},
        tally::{Question, Status, Tally},
    },
    model::Node,
    snapshot::{self, Meta, Query},
    sources::policy,
};

/// Forecasts between two turns of the watches and the probes.
const BATCH: usize = 16;
/// The fastest level of deflate.
const LEVEL: u8 = 1;

pub struct Nodes<'a> {
    forecaster: Forecaster<'a>,
    tally: Tally<'static>,
    kept: BTreeMap<Arc<str>, Kept>,
    /// Each Node, by the epoch of its forecast.
    by_age: BTreeSet<(u64, Arc<str>)>,
    /// The Nodes that need a forecast because an object that only they read has changed.
    touched: BTreeSet<Arc<str>>,
    unparsable: BTreeSet<Arc<str>>,
    epoch: u64,
    /// Forecasts since the tally was last pruned.
    forecasts: usize,
}

#[derive(Default)]
struct Kept {
    /// An expression may read any field, and 5,000 whole Nodes would take over 100 MiB.
    deflated: Box<[u8]>,
    epoch: u64,
    /// Under which its forecast looked objects up.
    handles: Box<[String]>,
}

impl<'a> Nodes<'a> {
    /// The epoch of a Node that has had no forecast.
    pub const NEVER: u64 = 0;

    pub fn new(cluster: &'a Cluster, config: &'a Config, proposal: &'a Proposal) -> Self {
        let mut forecaster = Forecaster::new(config, Some(cluster), proposal, false);
        // A fleet's pods would outweigh all the rest. The ledgers say what the agents made of them.
        forecaster.objects.upkeep.unread_kinds = &["Pod"];
        forecaster.objects.start_empty(&policy::query());
        if !config.inventory {
            forecaster.objects.inventories = Inventories::new(None, &[]);
        }
        let (kept, by_age, touched, unparsable, forecasts) = Default::default();
        let (tally, epoch) = (Tally::new(Question::default()), Self::NEVER + 1);
        Self { forecaster, tally, kept, by_age, touched, unparsable, epoch, forecasts }
    }

    pub fn len(&self) -> usize {
        self.kept.len()
    }

    pub fn objects(&self) -> &Objects<'a> {
        &self.forecaster.objects
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The tally has every change up to this epoch, on every Node.
    pub fn oldest_epoch(&self) -> u64 {
        self.by_age.first().map_or(self.epoch, |(epoch, _)| *epoch)
    }

    pub fn is_counting(&self) -> bool {
        self.oldest_epoch() < self.epoch || !self.touched.is_empty()
    }

    /// Leaves its forecast for later, so that a list ends before its version is too old to watch.
    pub fn keep(&mut self, name: Arc<str>, json: &str) {
        let kept = self.kept.entry(name.clone()).or_default();
        // A copy, because shrinking the compressor's buffer in place would leave a gap behind each.
        kept.deflated = compress_to_vec(json.as_bytes(), LEVEL).as_slice().into();
        self.by_age.insert((kept.epoch, name));
    }

    /// Returns whether the tally has changed.
    pub async fn put(&mut self, name: Arc<str>, json: &str) -> Result<bool> {
        self.keep(name.clone(), json);
        self.forecast(name, json).await
    }

    pub fn remove(&mut self, name: &str) {
        if let Some((name, kept)) = self.kept.remove_entry(name) {
            self.by_age.remove(&(kept.epoch, name));
        }
        self.touched.remove(name);
        self.unparsable.remove(name);
        self.tally.remove(name);
    }

    /// Without `json`, the object has gone.
    pub fn change_object(&mut self, list: &Query, meta: &Meta, json: Option<&str>) {
        self.forecaster.forget_answers();
        for handle in self.forecaster.objects.update(list, meta, json) {
            let Some(handle) = handle else {
                self.epoch += 1;
                continue;
            };
            let readers = self.kept.iter().filter(|(_, kept)| kept.handles.contains(&handle));
            self.touched.extend(readers.map(|(name, _)| name.clone()));
        }
    }

    /// Without `json`, the node's inventory has gone.
    pub fn change_inventory(&mut self, name: Arc<str>, json: Option<&str>) {
        if self.forecaster.objects.inventories.update(&name, json) && self.kept.contains_key(&name)
        {
            self.touched.insert(name);
        }
    }

    /// Renews a few of the forecasts that are out of date.
    pub async fn count_some(&mut self) -> Result<()> {
        let old = self.by_age.iter().take_while(|(epoch, _)| *epoch < self.epoch);
        let names = old.map(|(_, name)| name).take(BATCH).chain(self.touched.iter().take(BATCH));
        for name in BTreeSet::from_iter(names.cloned()) {
            let json = decompress_to_vec(&self.kept[&name].deflated);
            let json = json.map_err(|why| anyhow!("cannot unpack Node/{name}: {why}"))?;
            self.forecast(name, str::from_utf8(&json)?).await?;
        }
        Ok(())
    }

    async fn forecast(&mut self, name: Arc<str>, json: &str) -> Result<bool> {
        let is_news = match self.forecaster.forecast(&name, json).await {
            Ok(at) => {
                self.unparsable.remove(&name);
                self.tally.add(&at)
            }
            Err(_) if snapshot::read::<Node>(json).is_err() => {
                self.tally.remove(&name);
                self.unparsable.insert(name.clone())
            }
            Err(error) => return Err(error),
        };
        let handles = std::mem::take(&mut self.forecaster.objects.upkeep.handles);
        if let Some(kept) = self.kept.get_mut(&name) {
            self.by_age.remove(&(kept.epoch, name.clone()));
            (kept.epoch, kept.handles) = (self.epoch, handles.into_iter().collect());
        }
        self.touched.remove(&name);
        self.by_age.insert((self.epoch, name));
        self.forecasts += 1;
        if self.forecasts > self.len() {
            self.tally.prune();
            self.forecaster.forget_notes();
            self.forecasts = 0;
        }
        Ok(is_news)
    }

    /// A Node that cannot be parsed is among its unread ones.
    pub fn status(&self) -> Status {
        let mut status = self.tally.status(self.forecaster.objects.slots(), Vec::new());
        status.unread.extend(self.unparsable.iter().cloned());
        status
    }
}
