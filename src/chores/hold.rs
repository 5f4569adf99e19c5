//! A deletion hold: one finalizer, shared by all agents, that makes `kubectl delete` return
//! only once no node has the owner's keys.

use std::time::Duration;

use kube::api::{ListParams, VersionMatch};
use serde_json::json;

use crate::{
    cluster::{Cluster, Failure},
    model::{Node, OwnerId, Problem, Reason, bookkeeping, settings::Timeout},
    snapshot::{Meta, Resource, Snapshot, Watched},
    telemetry::log,
};

pub const CLEANUP_TIMEOUT: Timeout = Timeout(Duration::from_secs(300));
const FINALIZER: &str = "nodeward.dev/cleanup";
const STRAGGLERS_NAMED: u32 = 20;

/// An owner whose finalizer is to be added or, if it is terminating, removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    resource: Resource,
    pub meta: Meta,
    pub timeout: Duration,
}

impl Hold {
    /// A hold that exists is ended even where none is `wanted`.
    pub fn due<T: Watched>(
        snapshot: &Snapshot,
        wanted: bool,
        timeout: Timeout,
    ) -> Option<Vec<Self>> {
        let due = snapshot.all::<T>()?.into_iter().map(|owner| owner.meta).filter(|meta| {
            if meta.is_terminating() { is_held(meta) } else { wanted && !is_held(meta) }
        });
        Some(
            due.map(|meta| Self { resource: T::RESOURCE, meta: meta.clone(), timeout: timeout.0 })
                .collect(),
        )
    }

    /// The hold that `meta` has, for someone who ends it at once or not at all.
    pub fn existing(resource: Resource, meta: Meta) -> Option<Self> {
        is_held(&meta).then_some(Self { resource, meta, timeout: Duration::ZERO })
    }

    /// Whether nodes carry the owner's marker. An existing hold would end early without them.
    pub fn marks(owner: &Meta, wanted: bool) -> bool {
        wanted || is_held(owner)
    }

    pub fn owner(&self) -> OwnerId {
        self.resource.owner(&self.meta)
    }

    pub async fn begin(&self, cluster: &Cluster) -> Result<(), Failure> {
        let finalizers = self.meta.finalizers.iter().map(String::as_str).chain([FINALIZER]);
        let owner = self.owner();
        let report =
            move || log::chore(&owner, "hold", &format!("Added finalizer {FINALIZER} to {owner}."));
        self.set_finalizers(cluster, finalizers.collect(), report).await
    }

    /// Ends the hold unless a node carries the marker as of Node version `since`, and names that one.
    pub async fn end_if_clean(
        &self,
        cluster: &Cluster,
        since: Option<String>,
    ) -> Result<Option<String>, Failure> {
        match self.marked_nodes(cluster, 1, since).await? {
            None => self.end_clean(cluster).await.map(|()| None),
            left => Ok(left),
        }
    }

    async fn end_clean(&self, cluster: &Cluster) -> Result<(), Failure> {
        let owner = self.owner();
        let message = format!("Removed finalizer {FINALIZER} from {owner}: no node has its keys.");
        self.remove_finalizer(cluster, move || log::chore(&owner, "unhold", &message)).await
    }

    pub async fn end_overdue(
        &self,
        cluster: &Cluster,
        since: Option<String>,
    ) -> Result<(), Failure> {
        let left = match self.marked_nodes(cluster, STRAGGLERS_NAMED, since).await {
            Ok(None) => return self.end_clean(cluster).await,
            Ok(Some(names)) => names,
            Err(failure) => format!("unknown ({failure})"),
        };
        let owner = self.owner();
        let message = format!(
            "Removed finalizer {FINALIZER} from {owner} after {}. Nodes that still have its keys: {left}. \
             They clean up when their agents return.",
            Timeout(self.timeout),
        );
        let problem = Problem::new(Some(&owner), Reason::local("CleanupTimedOut"), None, message);
        self.remove_finalizer(cluster, move || log::problem(&problem)).await
    }

    pub fn failed(&self, failure: &Failure) -> Problem {
        let (owner, (reason, cure)) = (self.owner(), failure.diagnosis());
        let verb = if is_held(&self.meta) { "end" } else { "begin" };
        let message =
            format!("Cannot {verb} the deletion hold ({FINALIZER}) on {owner}: {failure}. {cure}");
        Problem::new(Some(&owner), reason, None, message)
    }

    /// The names of some nodes with the owner's marker, if there are any.
    async fn marked_nodes(
        &self,
        cluster: &Cluster,
        limit: u32,
        since: Option<String>,
    ) -> Result<Option<String>, Failure> {
        let mut params =
            ListParams::default().labels(bookkeeping::marker(&self.owner()).name()).limit(limit);
        if let Some(version) = since {
            // The watch cache can answer this, at a fraction of the cost of reading every Node.
            params = params.at(&version).matching(VersionMatch::NotOlderThan);
        }
        let mut names = Vec::new();
        loop {
            let page = cluster.list_metadata(Node::RESOURCE, &params).await?;
            for item in page.items() {
                names.push(item?.0.name);
            }
            // An empty page proves nothing while another follows.
            params.continue_token = page.next();
            if !names.is_empty() || params.continue_token.is_none() {
                let more = if params.continue_token.is_some() { " and perhaps more" } else { "" };
                return Ok((!names.is_empty()).then(|| names.join(", ") + more));
            }
        }
    }

    async fn remove_finalizer(
        &self,
        cluster: &Cluster,
        report: impl FnOnce() + Send + 'static,
    ) -> Result<(), Failure> {
        let others =
            self.meta.finalizers.iter().map(String::as_str).filter(|&name| name != FINALIZER);
        self.set_finalizers(cluster, others.collect(), report).await
    }

    /// Calls `report` if the write is applied.
    async fn set_finalizers(
        &self,
        cluster: &Cluster,
        finalizers: Vec<&str>,
        report: impl FnOnce() + Send + 'static,
    ) -> Result<(), Failure> {
        // A merge patch replaces the list, so the version protects the other finalizers.
        let metadata =
            json!({"resourceVersion": self.meta.resource_version, "finalizers": finalizers});
        let (cluster, Self { resource, meta, .. }) = (cluster.clone(), self.clone());
        // The watch may show this write before its answer comes, and that stops the caller.
        let write = tokio::spawn(async move {
            cluster
                .patch(&resource, &meta, &json!({"metadata": metadata}), false)
                .await
                .map(|_| report())
        });
        write.await?
    }
}

fn is_held(owner: &Meta) -> bool {
    owner.finalizers.iter().any(|name| name == FINALIZER)
}
