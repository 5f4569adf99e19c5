//! Takes back what agents left, once they have stopped. A Node's keys and ledger go in one patch,
//! so a run that is interrupted leaves each Node either done or with all that the next one needs.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{
    in_parallel,
    probe::{ANSWER_TIME, PROBE, running_agents},
};
use crate::{
    chores::finalizer::Requests,
    cluster::{Cluster, Detail},
    config::Config,
    model::{Node, Reason, bookkeeping, settings::DnsName},
    plan,
    plan::{Change, Guard, Plan, Standstill},
    snapshot,
    snapshot::{
        Meta, Watched,
        finalizer::{self, Finalizer},
    },
};

const MOST_CONFLICTS: usize = 10;

pub struct Cleanup<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    /// None for all.
    pub nodes: Option<&'a [DnsName]>,
    pub orphan: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Cleaned {
    pub name: String,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Why the Node was left as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Cleanup<'_> {
    /// The chosen Nodes that have any bookkeeping.
    pub async fn targets(&self) -> Result<Vec<(Meta, Node)>> {
        let mut nodes = Vec::new();
        let mut keep = |meta, node: Node| {
            let ours = |key| bookkeeping::contains(key) && *key != bookkeeping::paused();
            if node.keys.keys().any(ours) {
                nodes.push((meta, node));
            }
        };
        if let Some(names) = self.nodes {
            for name in BTreeSet::from_iter(names.iter().map(DnsName::as_str)) {
                let (meta, node) = self.read(name).await?.context(format!("no Node/{name}"))?;
                keep(meta, node);
            }
        } else {
            let all = self.cluster.select(Node::RESOURCE, Detail::Whole);
            let each = |meta, json: &str| drop(snapshot::read(json).map(|node| keep(meta, node)));
            all.list(each).await.context("cannot list the Nodes")?;
        }
        Ok(nodes)
    }

    /// Some of `targets` whose agents still run.
    pub async fn running_agents(&self, targets: &[(Meta, Node)]) -> Result<Vec<String>> {
        let fit = targets.iter().filter(|(_, node)| self.plan(node).is_ok());
        running_agents(self.cluster, &fit.map(|(meta, _)| meta).collect::<Vec<_>>()).await
    }

    pub async fn release(&self, targets: &[(Meta, Node)]) -> Vec<Cleaned> {
        let clean = async |(meta, node): &(Meta, Node)| {
            let name = meta.name.to_string();
            match self.clean(&name, node).await {
                Ok(Plan { changes, problems, .. }) => {
                    let warnings = problems.into_iter().map(|problem| problem.message).collect();
                    Cleaned { name, changes, warnings, error: None }
                }
                Err(error) => {
                    let error = Some(format!("{error:#}"));
                    Cleaned { name, changes: Vec::new(), warnings: Vec::new(), error }
                }
            }
        };
        in_parallel(targets.iter().map(clean)).await
    }

    async fn clean(&self, name: &str, listed: &Node) -> Result<Plan> {
        if self.dry_run {
            return self.plan(listed);
        }
        for _ in 0..MOST_CONFLICTS {
            let (meta, node) = self.read(name).await?.context("it no longer exists")?;
            let plan = self.plan(&node)?;
            // Without the probe's label, nothing says that its agent has stopped.
            let probed = node.keys.keys().any(|key| key.name().starts_with(PROBE));
            ensure!(probed, "it refused the check for a running agent, or an agent has started");
            let patch = node.patch(&plan.edits);
            match self.cluster.patch(&Node::RESOURCE, &meta, &patch, false).await {
                Err(failure) if failure.is_stale() => {}
                result => return Ok(result.map(|_| plan)?),
            }
        }
        bail!("it keeps changing")
    }

    fn plan(&self, node: &Node) -> Result<Plan> {
        release(node, &self.config.guard, self.orphan)
    }

    async fn read(&self, name: &str) -> Result<Option<(Meta, Node)>> {
        self.cluster.read(None, name).await.with_context(|| format!("cannot read Node/{name}"))
    }

    /// Removes the finalizers that no node needs. While only some nodes are cleaned, the others' agents
    /// still want their finalizers on live owners. `left` are the Nodes that were not cleaned.
    pub async fn remove_finalizers(&self, left: &[Node]) -> Finalizers {
        let mut finalizers = Finalizers::default();
        for finalizer in &self.finalizers(&mut finalizers.errors).await {
            let (owner, label) = (finalizer.owner(), bookkeeping::owner_label(&finalizer.owner()));
            let requests = Requests { cluster: self.cluster, finalizer, since: None };
            let kept = if self.dry_run {
                let is_needed =
                    self.nodes.is_some() || left.iter().any(|n| n.get(&label).is_some());
                Ok(is_needed.then(|| "a node that is not cleaned".to_owned()))
            } else {
                requests.remove_if_clean().await
            };
            match kept {
                Ok(None) => finalizers.removed.push(owner.to_string()),
                Ok(Some(_)) if self.nodes.is_some() => {}
                Ok(Some(nodes)) => {
                    finalizers.errors.push(format!("{owner} keeps its finalizer for {nodes}."))
                }
                Err(failure) => finalizers.errors.push(requests.failed(&failure).message),
            }
        }
        if !self.dry_run && self.nodes.is_none() && !finalizers.removed.is_empty() {
            tokio::time::sleep(ANSWER_TIME).await;
            for owner in
                self.finalizers(&mut Vec::new()).await.iter().map(|h| h.owner().to_string())
            {
                if finalizers.removed.contains(&owner) {
                    finalizers.errors.push(format!(
                        "An agent still runs, and has put the finalizer back on {owner}."
                    ));
                }
            }
        }
        finalizers
    }

    async fn finalizers(&self, errors: &mut Vec<String>) -> Vec<Finalizer> {
        let mut finalizers = Vec::new();
        for resource in self.config.sources.finalized_kinds() {
            let owners = match self.cluster.select(resource, Detail::Metadata).metadata().await {
                Ok(owners) => owners,
                // A 403 also comes for a kind that is not installed.
                Err(failure) => {
                    let served = self.cluster.versions(resource.group).await;
                    if !served.is_err_and(|failure| failure.code() == Some(404))
                        && failure.code() != Some(404)
                    {
                        errors.push(format!("Cannot list {}: {failure}.", resource.plural));
                    }
                    continue;
                }
            };
            let due = owners.into_iter().filter(|m| self.nodes.is_none() || m.is_terminating());
            let at_once = |meta| Finalizer { resource, meta, timeout: Duration::ZERO };
            finalizers.extend(due.filter(finalizer::is_on).map(at_once));
        }
        finalizers
    }
}

#[derive(Default)]
pub struct Finalizers {
    /// The owners that lost our finalizer.
    pub removed: Vec<String>,
    pub errors: Vec<String>,
}

/// What an agent would do if every owner were deleted.
fn release(node: &Node, guard: &Guard, orphan: bool) -> Result<Plan> {
    let plan = plan::cleanup(node, guard, orphan, Instant::now());
    match plan.standstill {
        Some(Standstill::Paused) => bail!("it is paused; remove its {}", bookkeeping::paused()),
        Some(_) => bail!("its ledger is of a newer release; run that release's cleanup"),
        None => {}
    }
    let damaged = plan.problems.iter().any(|problem| problem.id.reason == Reason::LEDGER_DAMAGED);
    ensure!(orphan || !damaged, "its ledger cannot be read; repair that, or use --orphan");
    if let Some((key, _)) = plan.ledger().unknown_keys().next().filter(|_| !orphan) {
        bail!(
            "its ledger has {key}, which only a newer release can take back; \
             run that release's cleanup, or use --orphan"
        );
    }
    // The ledger would go, and with it all that says whose the key is.
    let guarded = plan.problems.iter().filter(|problem| problem.id.reason == Reason::KEY_GUARDED);
    if let Some(key) = guarded.filter_map(|problem| problem.id.key.as_ref()).next() {
        bail!("the guard forbids taking back {key}; give the agents' --config, or use --orphan");
    }
    Ok(plan)
}
