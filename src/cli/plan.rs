//! `nodeward plan`

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};

use super::{
    Common, DIFFERENT,
    output::{self, BAD, GOOD, NOTABLE, Output, PLAIN, Page, STRONG},
    validate::{Checked, skip},
};
use crate::{
    config::Config,
    fleet::{
        count, first_few,
        forecast::Forecaster,
        objects::Proposal,
        owner_name::OwnerName,
        preview::{Collector, Hazard, Preview, Summary},
    },
    manifests::{
        Document,
        dump::{self, Dump},
        facts,
    },
    plan::Change,
};

/// The exit status for a plan that has a hazard named in `--fail-on`.
const HAZARDOUS: u8 = 3;
const NO_OWNER: &str = "the files have no owner that this configuration enforces";

/// Show what would change on which nodes, and write nothing
#[derive(Args)]
#[command(
    group = ArgGroup::new("owners").multiple(true),
    after_help = "Exit status: 0 if nothing would change, 2 if something would, 1 on an error.
With --fail-on: 3 if the plan has one of those hazards, 0 if not, 1 on an error.

Examples:
  nodeward plan -f policies/
  nodeward plan policies/ --fail-on removals,evictions,taint-everywhere,problems,uncertainty
  nodeward plan -f nvme.yaml --facts worker-1.json
  nodeward plan --ignore-dry-run         # what policies with dryRun would do
  nodeward plan --delete fast-storage
  kubectl get nodes -o yaml >nodes.yaml; nodeward plan -f policies/ --nodes nodes.yaml --prune
  nodeward plan                          # what agents have yet to do"
)]
pub struct Plan {
    /// Owners to create or edit: a file, a folder, or - for standard input
    #[arg(value_name = "PATH", group = "owners")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl takes them
    #[arg(short, long = "filename", value_name = "PATH", group = "owners")]
    files: Vec<PathBuf>,
    /// An owner to delete: a NodePolicy's name, or Kind/NAME
    #[arg(long, value_name = "OWNER")]
    delete: Vec<OwnerName>,
    /// Also delete the owners that the files lack, of the kinds that they have
    #[arg(long, requires = "owners")]
    prune: bool,
    /// Take every policy to have no dryRun
    #[arg(long)]
    ignore_dry_run: bool,
    /// Take the Nodes from this output of `kubectl get`, and use no cluster
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Only the Nodes that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "nodes")]
    selector: Option<String>,
    /// Fail only if the plan has one of these
    #[arg(long, value_name = "HAZARD", value_delimiter = ',', ignore_case = true)]
    fail_on: Vec<Hazard>,
    /// Take every node to have this output of `nodeward facts`, whatever its inventory says
    #[arg(long, value_name = "FILE")]
    facts: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Plan {
    pub(super) async fn run(mut self, common: &Common) -> Result<ExitCode> {
        self.files.append(&mut self.paths);
        let config = common.load(None)?;
        let paths = self.files.iter().chain(&self.nodes).chain(&self.facts);
        let from_stdin = paths.filter(|path| *path == Path::new("-"));
        ensure!(from_stdin.count() <= 1, "standard input can be read only once");
        let (mut proposal, others) = self.proposal(&config)?;
        let mut collector = Collector::default();
        let (dump, cluster) = match &self.nodes {
            Some(path) => (dump::read(path)?, None),
            None => (Dump::default(), Some(common.cluster(&config).await?)),
        };
        let config = match &cluster {
            Some(cluster) => super::agents_config(config, cluster).await,
            None => config,
        };
        (proposal.saved, proposal.inventories) = (dump.others, dump.inventories);
        let mut forecaster = Forecaster::new(&config, cluster.as_ref(), &proposal, false);
        forecaster.node_selector = self.selector.as_deref();
        forecaster.assumes_slots = true;
        let dump_path = self.nodes.clone().unwrap_or_default();
        for (name, json) in dump.nodes {
            let context = || format!("{} is not as kubectl prints it", dump_path.display());
            collector.add(forecaster.forecast(&name, &json).await.with_context(context)?);
        }
        if let Some(cluster) = &cluster {
            forecaster.each_node(cluster, |at| collector.add(at)).await?;
        }
        let assumption = common.assumption(&config).filter(|_| forecaster.settings.uses_common());
        let mut notes = Vec::from_iter(assumption);
        notes.extend(
            self.facts.as_ref().map(|_| "Every node is taken to have the given facts.".into()),
        );
        notes.extend(self.skipped(&others, &forecaster)?);
        notes.extend(forecaster.notes());
        for name in &self.delete {
            let mut met = collector.owners.iter().chain(&forecaster.objects.deleted);
            if !met.any(|id| name.names(id)) {
                bail!("{}", super::absence(name, &config));
            }
        }
        let preview = collector.finish(&proposal.objects, &forecaster.objects.changed, notes);
        self.output.print(&preview, text)?;
        Ok(self.exit_code(&preview))
    }

    fn exit_code(&self, preview: &Preview) -> ExitCode {
        let found = preview.hazards.iter().filter(|hazard| self.fail_on.contains(hazard));
        let found = Vec::from_iter(found.map(|hazard| hazard.words()));
        if !found.is_empty() {
            output::error(&format!("--fail-on: {}", found.join(", and ")));
            return HAZARDOUS.into();
        }
        let is_quiet = preview.groups.is_empty() && preview.problems.is_empty();
        if is_quiet || !self.fail_on.is_empty() { ExitCode::SUCCESS } else { DIFFERENT.into() }
    }

    /// The change that the flags propose, and the files' documents that are not policies.
    fn proposal(&self, config: &Config) -> Result<(Proposal, Vec<Document>)> {
        let (mut objects, others) = Checked::read_or_fail(&self.files, config)?;
        let (owners, rest): (Vec<_>, Vec<_>) =
            others.iter().partition(|document| source_of(document, config).is_some());
        objects.extend(owners.iter().map(|document| document.value.clone()));
        ensure!(self.files.is_empty() || !objects.is_empty(), NO_OWNER);
        let custom = rest.iter().filter(|document| document.text("apiVersion").contains('/'));
        let proposal = Proposal {
            objects,
            companions: custom.map(|document| document.value.clone()).collect(),
            deleted: self.delete.clone(),
            prune: self.prune,
            ends_dry_runs: self.ignore_dry_run,
            facts: self.facts.as_deref().map(facts::read).transpose()?.unwrap_or_default(),
            ..Proposal::default()
        };
        Ok((proposal, others))
    }

    /// A note for each of these documents that has counted on no node.
    fn skipped(&self, others: &[Document], forecaster: &Forecaster<'_>) -> Result<Vec<String>> {
        let Forecaster { settings, objects, .. } = forecaster;
        let (mut notes, mut owners) = (Vec::new(), objects.proposal.objects.len());
        for document in others {
            let why = match source_of(document, &settings.common) {
                Some(source) if !settings.is_enforced(source) => {
                    owners -= 1;
                    format!(", because this configuration does not enforce sources.{source}")
                }
                None if !objects.reads(&document.value) => String::new(),
                _ => continue,
            };
            notes.push(format!("{}.", skip(document, &why)));
        }
        ensure!(self.files.is_empty() || owners > 0, NO_OWNER);
        Ok(notes)
    }
}

fn source_of(document: &Document, config: &Config) -> Option<&'static str> {
    config.sources.of_kind(document.text("apiVersion"), document.text("kind"))
}

fn text(preview: &Preview) -> Page {
    let mut page = Page::default();
    for group in &preview.groups {
        page.line(
            STRONG,
            &format!("{}: {}", count(group.nodes.len(), "node"), first_few(&group.nodes)),
        );
        page.columns(group.changes.iter().map(row));
        page.gap();
    }
    for problem in &preview.problems {
        let (nodes, names) = (count(problem.nodes.len(), "node"), first_few(&problem.nodes));
        page.line(BAD, &format!("Problem {} on {nodes}: {names}", problem.reason));
        page.line(PLAIN, &format!("  {}", problem.message));
        page.gap();
    }
    page.lines(PLAIN, "", preview.bounds.iter().map(|reach| reach.sentence()));
    page.lines(NOTABLE, "Warning: ", &preview.warnings);
    page.lines(PLAIN, "Note: ", &preview.notes);
    page.gap();
    let Summary { nodes, changed_nodes, uncertain_nodes, remove, change, add } = preview.summary;
    let nodes = count(nodes, "node");
    let keys = format!("{remove} to remove, {change} to change, {add} to add");
    let plan = format!("Plan: {keys}, on {changed_nodes} of {nodes}");
    let total = match (changed_nodes, preview.problems.len()) {
        (0, 0) if uncertain_nodes > 0 => format!("No changes that can be known here, on {nodes}."),
        (0, 0) => format!("No changes on {nodes}."),
        (_, 0) => format!("{plan}."),
        (_, problems) => format!("{plan}, and {}.", count(problems, "new problem")),
    };
    page.line(STRONG, &total);
    page
}

fn row(change: &Change) -> (anstyle::Style, [String; 2]) {
    let Change { key, from, to, action, owner } = change;
    let (style, what) = match (from, to) {
        (from, None) => (BAD, format!("  - {}", key.with_value(from.as_deref().unwrap_or("")))),
        (Some(from), Some(to)) => (NOTABLE, format!("  ~ {}", key.as_changed(from, to))),
        (None, Some(to)) => (GOOD, format!("  + {}", key.with_value(to))),
    };
    let whom = owner.as_ref().map(|owner| format!(" for {owner}")).unwrap_or_default();
    (style, [what, format!("{}{whom}", action.name())])
}
