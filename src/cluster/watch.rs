//! One list and the watch that continues it, resumed for as long as it ends cleanly.
//!
//! kube's own event stream ends in the same way whether the server finished or the connection
//! broke, so the lines are read here.

use std::{pin::Pin, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use kube::{
    api::{ListParams, WatchParams},
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    Cluster, DEADLINE, Detail, Endpoint, Failure, Page, between, collection, download::reader,
    in_time,
};
use crate::snapshot::{Meta, Query, Resource};

const PAGE_SIZE: u32 = 250;
/// Several times what etcd stores of one object.
const LONGEST_EVENT: u64 = 16 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// The objects of one collection that a list or a watch asks for.
pub struct Selection<'a> {
    pub cluster: &'a Cluster,
    pub collection: Request,
    pub fields: Option<String>,
    pub labels: Option<String>,
    pub detail: Detail,
}

pub enum Event {
    Put(Meta, Box<RawValue>),
    Gone(Meta),
}

pub struct Watch<'a> {
    selection: &'a Selection<'a>,
    version: String,
    lines: Pin<Box<dyn AsyncBufRead + Send>>,
    opened: Instant,
    /// The server ends the watch before this. If it has not, the connection is dead.
    overdue: Instant,
}

impl Cluster {
    pub fn selection(&self, query: &Query, endpoint: &Endpoint) -> Selection<'_> {
        let selector = |pair: &Option<(&str, String)>| {
            pair.as_ref().map(|(key, value)| format!("{key}={value}"))
        };
        Selection {
            cluster: self,
            collection: endpoint.collection(query.namespace.as_deref()),
            fields: selector(&query.field),
            labels: selector(&query.label),
            detail: Detail::Whole,
        }
    }

    /// Every object of a kind, in every namespace.
    pub fn select(&self, resource: Resource, detail: Detail) -> Selection<'_> {
        let collection = collection(resource, None);
        Selection { cluster: self, collection, fields: None, labels: None, detail }
    }
}

impl<'a> Selection<'a> {
    pub fn within(self, resource: Resource, namespace: &str) -> Self {
        Self { collection: collection(resource, Some(namespace)), ..self }
    }

    pub async fn metadata(&self) -> Result<Vec<Meta>, Failure> {
        let mut all = Vec::new();
        self.list(|meta, _| all.push(meta)).await.map(|_| all)
    }

    /// Hands every object to `keep`, and returns the version to watch from.
    pub async fn list(&self, mut keep: impl FnMut(Meta, &str)) -> Result<String, Failure> {
        let mut token = None;
        loop {
            let page = self.page(token).await?;
            for item in page.items() {
                let (meta, json) = item?;
                keep(meta, json);
            }
            token = page.next();
            if token.is_none() {
                return Ok(page.version());
            }
        }
    }

    /// The request has no `resourceVersion`, because with one the answer may be stale.
    pub async fn page(&self, continue_token: Option<String>) -> Result<Page, Failure> {
        let params = ListParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            limit: Some(PAGE_SIZE),
            continue_token,
            ..ListParams::default()
        };
        let request = match self.detail {
            Detail::Whole => self.collection.list(&params)?,
            Detail::Metadata => self.collection.list_metadata(&params)?,
        };
        self.cluster.page(request).await
    }

    pub async fn watch(&'a self, version: String) -> Result<Watch<'a>, Failure> {
        let seconds = fastrand::u32(240..290);
        let params = WatchParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            ..WatchParams::default()
        }
        .timeout(seconds);
        let request = match self.detail {
            Detail::Whole => self.collection.watch(&params, &version)?,
            Detail::Metadata => self.collection.watch_metadata(&params, &version)?,
        };
        let response = in_time(self.cluster.send(request)).await?;
        let lines = Box::pin(reader(response, usize::MAX));
        let opened = Instant::now();
        Ok(Watch {
            selection: self,
            version,
            lines,
            opened,
            overdue: opened + SECOND * seconds + DEADLINE,
        })
    }
}

impl Watch<'_> {
    pub async fn next(&mut self) -> Result<Event, Failure> {
        #[derive(Deserialize)]
        struct Line {
            r#type: String,
            object: Box<RawValue>,
        }
        loop {
            let mut text = String::new();
            timeout_at(self.overdue, (&mut self.lines).take(LONGEST_EVENT).read_line(&mut text))
                .await??;
            if text.is_empty() {
                self.resume().await?;
                continue;
            }
            let Line { r#type, object } = serde_json::from_str(&text)?;
            if r#type == "ERROR" {
                return Err(serde_json::from_str::<Status>(object.get())?.into());
            }
            let meta = Meta::parse(object.get())?;
            self.version.clone_from(&meta.resource_version);
            match r#type.as_str() {
                "ADDED" | "MODIFIED" => return Ok(Event::Put(meta, object)),
                "DELETED" => return Ok(Event::Gone(meta)),
                "BOOKMARK" => {}
                other => {
                    return Err(Failure::Transport(format!(
                        "the watch sent an event of type {other}"
                    )));
                }
            }
        }
    }

    /// That of the last event or bookmark.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Goes on in a new request. That is safe also after a call of [`Self::next`] was dropped.
    pub async fn resume(&mut self) -> Result<(), Failure> {
        if self.opened.elapsed() < SECOND {
            // Something closes every watch at once. Do not spin.
            sleep(between(SECOND / 2, SECOND)).await;
        }
        *self = self.selection.watch(self.version.clone()).await?;
        Ok(())
    }
}
