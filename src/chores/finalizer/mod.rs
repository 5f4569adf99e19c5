//! The requests that add and remove the cleanup finalizer. [`worker`] says when an agent makes them.

mod worker;

use kube::api::{ListParams, VersionMatch};
use serde_json::json;

pub(super) use self::worker::FinalizerWorker;
use crate::{
    cluster::{Cluster, Failure},
    model::{Node, Problem, Reason, bookkeeping, settings::Timeout},
    snapshot::{
        Watched,
        finalizer::{Finalizer, NAME, is_on},
    },
    telemetry::log,
};

const STRAGGLERS_NAMED: u32 = 20;

pub struct Requests<'a> {
    pub cluster: &'a Cluster,
    pub finalizer: &'a Finalizer,
    /// A version of the Nodes that a list must not be older than. Without one it is the newest.
    pub since: Option<&'a str>,
}

impl Requests<'_> {
    pub async fn add(&self) -> Result<(), Failure> {
        let owner = self.finalizer.owner();
        let message = format!("Added finalizer {NAME} to {owner}.");
        self.write(true, move || log::chore(&owner, "hold", &message)).await
    }

    /// Removes the finalizer unless a node has the owner label, and names that node.
    pub async fn remove_if_clean(&self) -> Result<Option<String>, Failure> {
        match self.labelled_nodes(1).await? {
            None => self.remove_as_clean().await.map(|()| None),
            left => Ok(left),
        }
    }

    async fn remove_as_clean(&self) -> Result<(), Failure> {
        let owner = self.finalizer.owner();
        let message = format!("Removed finalizer {NAME} from {owner}: no node has its keys.");
        self.write(false, move || log::chore(&owner, "unhold", &message)).await
    }

    pub async fn remove_as_overdue(&self) -> Result<(), Failure> {
        let left = match self.labelled_nodes(STRAGGLERS_NAMED).await {
            Ok(None) => return self.remove_as_clean().await,
            Ok(Some(names)) => names,
            Err(failure) => format!("unknown ({failure})"),
        };
        let owner = self.finalizer.owner();
        let message = format!(
            "Removed finalizer {NAME} from {owner} after {}. Nodes that still have its keys: {left}. \
             They clean up when their agents return.",
            Timeout(self.finalizer.timeout),
        );
        let problem = Problem::new(Some(&owner), Reason::local("CleanupTimedOut"), None, message);
        self.write(false, move || log::problem(&problem)).await
    }

    pub fn failed(&self, failure: &Failure) -> Problem {
        let (owner, (reason, cure)) = (self.finalizer.owner(), failure.diagnosis());
        let verb = if is_on(&self.finalizer.meta) { "end" } else { "begin" };
        let message =
            format!("Cannot {verb} the deletion hold ({NAME}) on {owner}: {failure}. {cure}");
        Problem::new(Some(&owner), reason, None, message)
    }

    /// The names of some nodes with the owner label, if there are any.
    async fn labelled_nodes(&self, limit: u32) -> Result<Option<String>, Failure> {
        let mut params = ListParams::default()
            .labels(bookkeeping::owner_label(&self.finalizer.owner()).name())
            .limit(limit);
        if let Some(version) = self.since {
            // The watch cache can answer this, at a fraction of the cost of reading every Node.
            params = params.at(version).matching(VersionMatch::NotOlderThan);
        }
        let mut names = Vec::new();
        loop {
            let page = self.cluster.list_metadata(Node::RESOURCE, &params).await?;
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

    /// Adds the finalizer or removes it, and calls `log` if the write is applied.
    async fn write(&self, add: bool, log: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
        let Finalizer { resource, meta, .. } = self.finalizer.clone();
        let others = meta.finalizers.iter().map(String::as_str).filter(|&name| name != NAME);
        let finalizers: Vec<_> = others.chain(add.then_some(NAME)).collect();
        // A merge patch replaces the list, so the version protects the other finalizers.
        let metadata = json!({"resourceVersion": meta.resource_version, "finalizers": finalizers});
        let (cluster, patch) = (self.cluster.clone(), json!({"metadata": metadata}));
        // The watch may show this write before its answer comes, and that stops the caller.
        let write =
            async move { cluster.patch(&resource, &meta, &patch, false).await.map(|_| log()) };
        tokio::spawn(write).await?
    }
}
