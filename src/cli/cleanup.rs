//! `nodeward cleanup`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use super::{
    Common, node_name,
    output::{self, BAD, NOTABLE, Output, PLAIN, Page, STRONG},
};
use crate::{
    cluster::Cluster,
    config::Config,
    fleet::{
        cleanup::{self, Freed, Report},
        count, first_few, lvms_departures,
    },
    model::settings::DnsName,
};

/// Take back keys, bookkeeping, slots and finalizers once the agents have stopped
#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true), after_help = "Examples:
  nodeward cleanup --all --dry-run
  nodeward cleanup --all
  nodeward cleanup worker-1 --orphan
  nodeward cleanup worker-1 --slots
  nodeward cleanup --departed")]
pub struct Cleanup {
    /// The Nodes to clean
    #[arg(value_name = "NODE", group = "what", value_parser = node_name)]
    nodes: Vec<DnsName>,
    /// Clean every Node, and take nodeward's finalizer off every owner
    #[arg(long, group = "what")]
    all: bool,
    /// Remove only the LVMS markers and finalizers of Nodes that stay absent for departedGrace
    #[arg(long, group = "what")]
    departed: bool,
    /// Leave the keys on the Nodes, unowned
    #[arg(long, conflicts_with = "departed")]
    orphan: bool,
    /// Only free the slots, as of a node that is dead. Its Node is not touched
    #[arg(long, conflicts_with_all = ["departed", "orphan"])]
    slots: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

impl Cleanup {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let config = common.load(None)?;
        let cluster = common.cluster(&config).await?;
        let mut report = Report { dry_run: self.dry_run, ..Report::default() };
        let result = self.work(&cluster, &config, &mut report).await;
        // What was done before an error is still worth telling.
        if result.is_ok()
            || !report.nodes.is_empty()
            || !report.departed.is_empty()
            || !report.slots.is_empty()
        {
            self.output.print(&report, text)?;
        }
        result?;
        let left = report.nodes.iter().filter(|node| node.error.is_some()).count();
        ensure!(left == 0, "{} could not be cleaned", count(left, "node"));
        ensure!(report.errors.is_empty(), "not every finalizer is known to be off");
        Ok(ExitCode::SUCCESS)
    }

    async fn work(&self, cluster: &Cluster, config: &Config, report: &mut Report) -> Result<()> {
        let Self { orphan, dry_run, .. } = *self;
        if self.departed {
            let settings = &config.sources.lvms;
            let waits = |absent| {
                let (absent, grace) = (count(absent, "absent node"), settings.departed_grace);
                output::progress(&format!("Waiting {grace} in case any of {absent} returns."));
            };
            return lvms_departures::sweep(cluster, settings, dry_run, &mut report.departed, waits)
                .await;
        }
        let nodes = (!self.all).then_some(&*self.nodes);
        let cleanup = cleanup::Cleanup { cluster, config, nodes, orphan, dry_run };
        if self.slots {
            return cleanup.free_slots(report).await;
        }
        let (targets, unparsable) = cleanup.targets().await?;
        if !dry_run && !targets.is_empty() {
            output::progress(&format!("Checking {} for agents.", count(targets.len(), "node")));
            let running = cleanup.running_agents(&targets).await?;
            ensure!(
                running.is_empty(),
                "agents are still running on {}, so no key was touched; stop them first",
                first_few(&running)
            );
        }
        report.nodes = cleanup.release(&targets).await;
        let left = targets.into_iter().zip(&report.nodes).filter(|(_, node)| node.error.is_some());
        let left = left.map(|((_, node), _)| Some(node)).chain(unparsable.iter().map(|_| None));
        cleanup.remove_finalizers(&Vec::from_iter(left), report).await;
        report.nodes.extend(unparsable);
        // Whoever has never used slots need not be allowed to see them.
        if let Err(error) = cleanup.free_slots(report).await {
            report.warnings.push(format!("Slots may be left: {error:#}."));
        }
        Ok(())
    }
}

fn text(report: &Report) -> Page {
    let (mut page, dry_run) = (Page::default(), report.dry_run);
    let removed = if dry_run { "Would remove" } else { "Removed" };
    let rows = report.nodes.iter().flat_map(|node| {
        let told = node.changes.iter().map(|c| if dry_run { c.foreseen() } else { c.done() });
        let outcome = match &node.error {
            Some(why) => (BAD, format!("Not cleaned: {why}.")),
            None => (PLAIN, format!("{removed} the bookkeeping.")),
        };
        let warnings = node.warnings.iter().map(|warning| (NOTABLE, warning.clone()));
        let lines = warnings.chain(told.map(|line| (PLAIN, line))).chain([outcome]);
        lines.map(|(style, line)| (style, [node.name.clone(), line]))
    });
    page.table(["NODE", "CHANGE"], rows);
    page.gap();
    for owner in &report.finalizers {
        page.line(PLAIN, &format!("{removed} nodeward's finalizer from {owner}."));
    }
    for Freed { lease, node } in &report.slots {
        let whose = node.as_ref().map(|node| format!(" of {node}")).unwrap_or_default();
        page.line(PLAIN, &format!("{removed} slot {lease}{whose}."));
    }
    page.lines(NOTABLE, "", &report.warnings);
    page.lines(BAD, "", &report.errors);
    for lvms_departures::Swept { owner, nodes } in &report.departed {
        let (number, names) = (count(nodes.len(), "departed node"), first_few(nodes));
        page.line(PLAIN, &format!("{removed} {number} from {owner}: {names}."));
    }
    let cleaned = report.nodes.iter().filter(|node| node.error.is_none()).count();
    let keys = count(report.nodes.iter().map(|node| node.changes.len()).sum(), "key");
    if !report.nodes.is_empty() {
        let verb = if dry_run { "Would clean" } else { "Cleaned" };
        page.line(STRONG, &format!("{verb} {}, with {keys} taken back.", count(cleaned, "node")));
    } else if report.finalizers.is_empty() && report.departed.is_empty() && report.slots.is_empty()
    {
        page.line(STRONG, "Nothing to clean.");
    }
    page
}
