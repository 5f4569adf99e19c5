//! `nodeward enroll`

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, ValueEnum};
use serde_json::json;

use super::{
    Common, node_name,
    output::{self, BAD, GOOD, PLAIN, Page},
};
use crate::{
    cluster::AGENTS,
    fleet::{
        enrolment::{self, Enrolment, GrantChange},
        node_names,
    },
    model::settings::DnsName,
};

/// Grant or revoke the identity of hosts that run the systemd unit
#[derive(Args)]
#[command(group = ArgGroup::new("hosts").required(true), after_help = "Examples:
  nodeward enroll worker-1 worker-2           # also before they register
  nodeward enroll -l nodeward.dev/agent=systemd
  nodeward enroll worker-1 -o yaml            # print the objects, and write nothing
  nodeward enroll worker-1 --remove
  nodeward enroll --prune --dry-run")]
pub struct Enroll {
    /// The Nodes' names
    #[arg(value_name = "NODE", group = "hosts", value_parser = node_name)]
    nodes: Vec<DnsName>,
    /// The Nodes that have these labels
    #[arg(short = 'l', long, group = "hosts")]
    selector: Option<String>,
    /// Revoke every grant whose Node does not exist
    #[arg(long, group = "hosts")]
    prune: bool,
    /// Let them patch their Node's status, as is done anyway where the chart has config.nodeStatus
    #[arg(long)]
    node_status: bool,
    /// Revoke instead
    #[arg(long)]
    remove: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The form of the report; yaml prints the objects instead, and writes nothing
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

impl Enroll {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let named: BTreeSet<_> = self.nodes.iter().map(|name| name.as_str().to_owned()).collect();
        if self.output == Format::Yaml && !named.is_empty() {
            return print_objects(&named, self.node_status);
        }
        let cluster = common.cluster(&common.load(None)?).await?;
        let node_status = self.node_status || enrolment::chart_grants_status(&cluster).await?;
        let enrolment = Enrolment::read(&cluster, node_status).await?;
        let nodes = match &self.selector {
            // An unset shell variable must not select the whole cluster.
            Some(selector) if selector.trim().is_empty() => bail!("the selector is empty"),
            Some(selector) => node_names(&cluster, Some(selector)).await?,
            None if self.prune => enrolment.departed().await?,
            None => named,
        };
        if self.output == Format::Yaml {
            return print_objects(&nodes, node_status);
        }

        let revoke = self.remove || self.prune;
        let outcomes = enrolment.change(nodes, revoke, self.dry_run).await;
        if self.output == Format::Json {
            let nodes = Vec::from_iter(outcomes.iter().map(|(name, outcome)| match outcome {
                Ok(outcome) => json!({"name": name, "result": outcome}),
                Err(why) => json!({"name": name, "result": "failed", "error": why.to_string()}),
            }));
            Page::json(&json!({"dryRun": self.dry_run, "nodes": nodes}))?.print()?;
        } else {
            let mut page = Page::default();
            let rows = outcomes.iter().map(|(name, outcome)| {
                let (style, result) = match (outcome, self.dry_run) {
                    (Ok(GrantChange::Enrolled), false) => (GOOD, "enrolled".into()),
                    (Ok(GrantChange::Enrolled), true) => (GOOD, "would be enrolled".into()),
                    (Ok(GrantChange::Revoked), false) => (GOOD, "revoked".into()),
                    (Ok(GrantChange::Revoked), true) => (GOOD, "would be revoked".into()),
                    (Ok(GrantChange::Unchanged), _) if revoke => (PLAIN, "was not enrolled".into()),
                    (Ok(GrantChange::Unchanged), _) => (PLAIN, "already enrolled".into()),
                    (Err(why), _) => (BAD, format!("failed: {why}")),
                };
                (style, [name.clone(), result])
            });
            page.table(["NODE", "RESULT"], rows);
            if outcomes.is_empty() {
                page.line(PLAIN, if self.prune { "Nothing to prune." } else { "No Node matches." });
            } else if node_status && !revoke {
                page.line(PLAIN, "The grant includes each Node's status, for nodeStatus.");
            }
            page.print()?;
        }
        if !revoke && enrolment.group_may_read().await == Some(false) {
            output::warning(&format!(
                "the group {AGENTS} may not read Nodes; install the chart with systemd.enrolledHosts=true"
            ));
        }
        let failed = outcomes.values().any(Result::is_err);
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn print_objects(nodes: &BTreeSet<String>, node_status: bool) -> Result<ExitCode> {
    output::yaml(
        nodes
            .iter()
            .flat_map(|node| enrolment::objects(node, node_status))
            .map(|(_, object)| object),
    )
}
