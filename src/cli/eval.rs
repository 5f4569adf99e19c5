//! `nodeward eval`

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde::Serialize;

use super::{
    Common, DIFFERENT, node_name,
    output::{self, BAD, NOTABLE, Output, PLAIN, Page},
};
use crate::{
    expr::Term,
    fleet::{
        count, first_few,
        forecast::{Forecast, Forecaster},
        objects::Proposal,
    },
    manifests::{
        dump::{self, Dump},
        facts,
    },
    model::{Node, settings::DnsName},
    snapshot::Watched,
    sources::policy::trial::{Outcome, Trial},
};

/// Stands for the Node of an expression that reads none.
const NO_NODE: (&str, &str) = ("-", r#"{"metadata": {}}"#);

/// Try an expression on one Node, on all of them, or on saved files
#[derive(Args)]
#[command(after_help = "Exit status: 0 if it has a value on every node, 2 if not, 1 on an error.

Examples:
  nodeward eval 'node.status.nodeInfo.kubeletVersion'      # how many nodes have each
  nodeward eval \"host.cpu.cores > 8 && 'avx2' in host.cpu.flags\" worker-1
  nodeward eval 'labelValue(host.dmi.productName)' --facts worker-1.json
  kubectl get nodes -o yaml >nodes.yaml; nodeward eval 'conditions.Ready' --nodes nodes.yaml")]
pub struct Eval {
    /// As in a policy's `when` or `labelsFrom`, but with a result of any type
    #[arg(value_name = "EXPR")]
    source: String,
    /// Only this Node. For a test, also show the terms that decide it
    #[arg(value_parser = node_name)]
    node: Option<DnsName>,
    /// Only the Nodes that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with_all = ["node", "nodes"])]
    selector: Option<String>,
    /// Take the Nodes from this output of `kubectl get`, and use no cluster
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Take every node to have this output of `nodeward facts`. It is enough by itself for an
    /// expression that reads only `host`
    #[arg(long, value_name = "FILE")]
    facts: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    /// The most common first.
    results: Vec<Group>,
    /// On a single node, those that decided a test.
    terms: Vec<Term>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Group {
    #[serde(flatten)]
    outcome: Outcome,
    nodes: Vec<String>,
}

impl Eval {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let mut trial = Trial::compile(&self.source).map_err(|why| anyhow!(why))?;
        let findings = trial.check();
        findings.warnings.iter().for_each(|warning| output::warning(&warning.to_string()));
        findings.errors.iter().for_each(|error| output::error(&error.to_string()));
        if !findings.errors.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        let names_nodes = self.node.is_some() || self.selector.is_some() || self.nodes.is_some();
        let needs_no_node = !names_nodes
            && trial.reads_only_the_host()
            && (self.facts.is_some() || trial.parts().is_empty());
        trial.wants_terms = needs_no_node || self.node.is_some();
        let mut report = self.try_out(common, &trial, needs_no_node).await?;
        if needs_no_node {
            report.results.iter_mut().for_each(|group| group.nodes.clear());
        }
        self.output.print(&report, if trial.wants_terms { one } else { many })?;
        let has_values = report.results.iter().all(|it| matches!(it.outcome, Outcome::Value(_)));
        Ok(if has_values { ExitCode::SUCCESS } else { DIFFERENT.into() })
    }

    async fn try_out(&self, common: &Common, trial: &Trial, needs_no_node: bool) -> Result<Report> {
        let (mut config, only) = (common.load(None)?, self.node.as_ref().map(DnsName::as_str));
        let (mut dump, mut cluster) = (Dump::default(), None);
        if let Some(path) = &self.nodes {
            dump = dump::read(path)?;
            dump.nodes.retain(|name, _| only.is_none_or(|only| only == name));
        } else if needs_no_node {
            dump.nodes.insert(NO_NODE.0.into(), NO_NODE.1.into());
        } else {
            let cluster = cluster.insert(common.cluster(&config).await?);
            config = super::agents_config(config, cluster).await;
            if let Some(name) = only {
                let json = cluster.read_json(Node::RESOURCE, None, name).await;
                dump.nodes
                    .extend(json.context("cannot read the Node")?.map(|it| (name.into(), it)));
            }
        }
        if let Some(name) = only {
            ensure!(!dump.nodes.is_empty(), "there is no Node/{name}");
        }
        let facts = self.facts.as_deref().map(facts::read).transpose()?.unwrap_or_default();
        let Dump { nodes, inventories, others: saved } = dump;
        let proposal = Proposal { saved, inventories, facts, ..Proposal::default() };
        let mut forecaster = Forecaster::new(&config, cluster.as_ref(), &proposal, only.is_some());
        (forecaster.trial, forecaster.node_selector) = (Some(trial), self.selector.as_deref());

        let (mut alike, mut terms) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut add = |Forecast { name, tried, .. }| {
            let Some((outcome, deciding)) = tried else { return };
            alike.entry(outcome).or_default().push(name);
            terms = deciding;
        };
        for (name, json) in nodes {
            add(forecaster.forecast(&name, &json).await?);
        }
        if let (Some(cluster), None) = (&cluster, only) {
            forecaster.each_node(cluster, add).await?;
        }
        let group = |(outcome, nodes)| Group { outcome, nodes };
        let mut results = Vec::from_iter(alike.into_iter().map(group));
        results.sort_by_key(|group| Reverse(group.nodes.len()));
        let mut notes = Vec::new();
        if results.iter().any(|group| matches!(group.outcome, Outcome::Unknown(_))) {
            let facts = "Facts come from the inventories, or from --facts.";
            notes.extend((!trial.parts().is_empty()).then(|| facts.into()));
            notes.extend(forecaster.objects.gaps.iter().map(|gap| format!("Unread: {gap}.")));
        }
        Ok(Report { results, terms, notes })
    }
}

fn words(outcome: &Outcome) -> (anstyle::Style, String) {
    match outcome {
        Outcome::Value(text) => (PLAIN, text.clone()),
        Outcome::Error(why) => (BAD, format!("error: {why}")),
        Outcome::Unknown(why) => (NOTABLE, format!("unknown: {why}")),
    }
}

fn one(report: &Report) -> Page {
    let mut page = Page::default();
    for (style, text) in report.results.iter().map(|group| words(&group.outcome)) {
        page.line(style, &text);
    }
    page.lines(PLAIN, "  ", &report.terms);
    page.lines(PLAIN, "Note: ", &report.notes);
    page
}

fn many(report: &Report) -> Page {
    let mut page = Page::default();
    let row = |Group { outcome, nodes }: &Group| {
        let (style, text) = words(outcome);
        (style, [nodes.len().to_string(), first_few(nodes), text])
    };
    page.table(["COUNT", "NODES", "RESULT"], report.results.iter().map(row));
    page.gap();
    page.lines(PLAIN, "Note: ", &report.notes);
    let nodes = report.results.iter().map(|group| group.nodes.len()).sum();
    let total = format!("{} on {}.", count(report.results.len(), "result"), count(nodes, "node"));
    page.line(output::STRONG, &total);
    page
}
