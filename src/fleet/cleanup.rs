//! Takes back what agents left, once they have stopped. Keys go in one patch with their records,
//! so a run that is interrupted leaves each Node either done or with all that the next one needs.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;

use super::{
    in_parallel,
    lvms_departures::Swept,
    probe::{ANSWER_TIME, PROBE, running_agents},
};
use crate::{
    chores::{finalizer::Requests, slots::Leases},
    cluster::{Cluster, Detail, Failure},
    config::Config,
    model::{Node, OwnerId, Reason, bookkeeping, settings::DnsName},
    plan::{self, Change, Ledger, Plan, Standstill},
    snapshot::{
        self, Meta, Watched,
        finalizer::{self, Finalizer},
        slots::{SEMAPHORE_LABEL, Slot},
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

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub dry_run: bool,
    pub nodes: Vec<Cleaned>,
    /// The owners that lost our finalizer.
    pub finalizers: Vec<String>,
    pub departed: Vec<Swept>,
    pub slots: Vec<Freed>,
    /// Why some slots may be left.
    pub warnings: Vec<String>,
    /// About finalizers that are still on.
    pub errors: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Cleaned {
    pub name: String,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Why the Node was left as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Freed {
    pub lease: String,
    pub node: Option<String>,
}

impl Cleaned {
    fn failed(name: String, error: String) -> Self {
        Self { name, changes: Vec::new(), warnings: Vec::new(), error: Some(error) }
    }
}

impl Cleanup<'_> {
    /// The chosen Nodes that have any bookkeeping, and those that cannot be parsed, which may.
    pub async fn targets(&self) -> Result<(Vec<(Meta, Node)>, Vec<Cleaned>)> {
        let (mut nodes, mut unparsable) = (Vec::new(), Vec::new());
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
            let each = |meta: Meta, json: &str| match snapshot::read(json) {
                Ok(node) => keep(meta, node),
                Err(why) => {
                    let error = format!("it cannot be parsed: {why}");
                    unparsable.push(Cleaned::failed(meta.name.to_string(), error));
                }
            };
            all.list(each).await.context("cannot list the Nodes")?;
        }
        Ok((nodes, unparsable))
    }

    /// Some of `targets` whose agents still run.
    pub async fn running_agents(&self, targets: &[(Meta, Node)]) -> Result<Vec<String>> {
        let fit = targets.iter().filter(|(_, node)| self.plan(node, false).is_ok());
        running_agents(self.cluster, &fit.map(|(meta, _)| meta).collect::<Vec<_>>()).await
    }

    pub async fn release(&self, targets: &[(Meta, Node)]) -> Vec<Cleaned> {
        let clean = async |(meta, node): &(Meta, Node)| {
            let name = meta.name.to_string();
            match self.clean(&name, node).await {
                Ok(Plan { changes, problems, warnings, .. }) => {
                    let warnings =
                        problems.into_iter().chain(warnings).map(|it| it.message).collect();
                    Cleaned { name, changes, warnings, error: None }
                }
                Err(error) => Cleaned::failed(name, format!("{error:#}")),
            }
        };
        in_parallel(targets.iter().map(clean)).await
    }

    async fn clean(&self, name: &str, listed: &Node) -> Result<Plan> {
        if self.dry_run {
            return self.plan(listed, false);
        }
        let mut done = Vec::new();
        for _ in 0..MOST_CONFLICTS {
            let (meta, node) = self.read(name).await?.context("it no longer exists")?;
            let mut plan = self.plan(&node, true)?;
            // Without the probe's label, nothing says that its agent has stopped.
            let probed = node.keys.keys().any(|key| key.name().starts_with(PROBE));
            ensure!(probed, "it refused the check for a running agent, or an agent has started");
            let patch = node.patch(&plan.edits);
            match self.cluster.patch_node(&meta, &patch, false).await {
                Err(failure) if failure.is_stale() => {}
                Err(failure) => return Err(failure.into()),
                Ok(_) if plan.is_partial => done.append(&mut plan.changes),
                Ok(_) => {
                    plan.changes.append(&mut done);
                    return Ok(plan);
                }
            }
        }
        bail!("it keeps changing")
    }

    fn plan(&self, node: &Node, one_patch: bool) -> Result<Plan> {
        plan_for(node, self.config, self.orphan, one_patch)
    }

    async fn read(&self, name: &str) -> Result<Option<(Meta, Node)>> {
        let json = self.cluster.read_json(Node::RESOURCE, None, name).await;
        let Some(json) = json.with_context(|| format!("cannot read Node/{name}"))? else {
            return Ok(None);
        };
        let node = snapshot::read(&json).map_err(|why| anyhow!(Node::unparsable(name, &why)))?;
        Ok(Some((Meta::parse(&json)?, node)))
    }

    /// Deletes the chosen nodes' slots, but not those of a Node that keeps its keys.
    pub async fn free_slots(&self, report: &mut Report) -> Result<()> {
        let leases = Leases { cluster: self.cluster.clone(), settings: self.config.slots.clone() };
        let (mut slots, _) =
            leases.list(SEMAPHORE_LABEL.into()).await.context("cannot list the slots")?;
        let left = BTreeSet::from_iter(
            report.nodes.iter().filter(|it| it.error.is_some()).map(|it| &it.name),
        );
        slots.retain(|slot| {
            let holder = slot.holder.as_ref().map(|holder| &holder.name);
            let is_named = |name: &DnsName| holder.is_some_and(|it| it == name.as_str());
            self.nodes.is_none_or(|names| names.iter().any(is_named))
                && !holder.is_some_and(|it| left.contains(it))
        });
        let free = async |slot: &Slot| {
            if !self.dry_run {
                leases
                    .delete(slot)
                    .await
                    .with_context(|| format!("cannot delete Lease {}", slot.name))?;
            }
            Ok(Freed {
                lease: slot.name.clone(),
                node: slot.holder.clone().map(|holder| holder.name),
            })
        };
        let mut result = Ok(());
        for freed in in_parallel(slots.iter().map(free)).await {
            result = result.and(freed.map(|freed| report.slots.push(freed)));
        }
        result
    }

    /// Removes the finalizers that no node needs. While only some nodes are cleaned, the others' agents
    /// still want their finalizers on live owners. `left` are the Nodes that were not cleaned,
    /// with None for one that cannot be parsed.
    pub async fn remove_finalizers(&self, left: &[Option<Node>], report: &mut Report) {
        let Report { finalizers: removed, errors, .. } = report;
        for finalizer in &self.finalizers(errors).await {
            let (owner, label) = (finalizer.owner(), bookkeeping::owner_label(&finalizer.owner()));
            let requests = Requests { cluster: self.cluster, finalizer, since: None };
            let kept = if self.dry_run {
                let may_need = |node: Option<&Node>| node.is_none_or(|it| it.get(&label).is_some());
                let is_needed =
                    self.nodes.is_some() || left.iter().map(Option::as_ref).any(may_need);
                Ok(is_needed.then(|| "a node that is not cleaned".to_owned()))
            } else {
                requests.remove_if_clean().await
            };
            match kept {
                Ok(None) => removed.push(owner.to_string()),
                Ok(Some(_)) if self.nodes.is_some() => {}
                Ok(Some(nodes)) => errors.push(format!("{owner} keeps its finalizer for {nodes}.")),
                Err(failure) => errors.push(requests.failed(&failure).message),
            }
        }
        if !self.dry_run && self.nodes.is_none() && !removed.is_empty() {
            tokio::time::sleep(ANSWER_TIME).await;
            let present = self.finalizers(&mut Vec::new()).await;
            let owners = present.iter().map(|finalizer| finalizer.owner().to_string());
            errors.extend(owners.filter(|owner| removed.contains(owner)).map(|owner| {
                format!("An agent still runs, and has put the finalizer back on {owner}.")
            }));
        }
    }

    async fn finalizers(&self, errors: &mut Vec<String>) -> Vec<Finalizer> {
        let mut finalizers = Vec::new();
        for resource in self.config.sources.finalized_kinds() {
            let owners = match self.cluster.select(resource, Detail::Metadata).metadata().await {
                Ok(owners) => owners,
                // A 403 also comes for a kind that is not installed.
                Err(failure) => {
                    let served = self.cluster.versions(resource.group).await;
                    let is_not_found = |failure: &Failure| failure.code() == Some(404);
                    if !is_not_found(&failure) && !served.as_ref().is_err_and(is_not_found) {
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

/// What an agent would do if every owner were deleted. An error says why the Node must stay as it is.
pub(super) fn plan_for(
    node: &Node,
    config: &Config,
    orphan: bool,
    one_patch: bool,
) -> Result<Plan> {
    let plan = plan::cleanup(node, &config.full_guard(), orphan, one_patch, Instant::now());
    match plan.standstill {
        Some(Standstill::Paused) => bail!("it is paused; remove its {}", bookkeeping::paused()),
        Some(_) => bail!("its ledger is of a newer release; run that release's cleanup"),
        None => {}
    }
    let problems =
        |reason| plan.problems.iter().map(|it| &it.id).filter(move |it| it.reason == reason);
    let is_sound = problems(Reason::LEDGER_DAMAGED).next().is_none();
    ensure!(orphan || is_sound, "its ledger cannot be read; repair that, or use --orphan");
    if let Some((key, _)) = plan.ledger().unknown_keys().next().filter(|_| !orphan) {
        bail!(
            "its ledger has {key}, which only a newer release can take back; \
             run that release's cleanup, or use --orphan"
        );
    }
    // Cleaning the rest would remove the ledger, which is all that says whose the key is.
    if let Some(key) = problems(Reason::KEY_GUARDED).find_map(|it| it.key.as_ref()) {
        // A source that is on frees its own keys from the guard.
        let source =
            Ledger::of(node).owners_of(key).into_iter().find_map(|it| disabled_source(config, it));
        let cause = source.map(|name| format!(", and sources.{name} is off in this configuration"));
        bail!(
            "the guard forbids taking back {key}{}; give the agents' configuration or the \
             chart's values with --config, or use --orphan",
            cause.unwrap_or_default()
        );
    }
    Ok(plan)
}

/// The name of the source that reads `owner`, if `config` has it off.
fn disabled_source(config: &Config, owner: &OwnerId) -> Option<&'static str> {
    let (kind, group) = owner.kind().split_once('.')?;
    let name = config.sources.of_kind(group, kind)?;
    config.sources.enabled(false).iter().all(|it| it.name != name).then_some(name)
}
