//! `nodeward facts`

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use serde_json::Value;

use super::{
    Common, node_name,
    output::{self, PLAIN, Page, STRONG},
    own_facts,
};
use crate::{
    fleet::{
        self, count,
        facts::{Filter, NodeFacts, Report, report},
        first_few,
        inventories::Inventories,
    },
    manifests::dump::{self, Dump},
    model::{excerpt, settings::DnsName},
    snapshot::{Meta, facts::Part, inventory},
};

/// The parts that the table shows.
const SHOWN: [Part; 5] = [Part::Os, Part::Kernel, Part::Cpu, Part::MemoryBytes, Part::Dmi];

/// Print this host's `host` input, or that of nodes which have a NodeInventory
///
/// With no argument it reads this host, which must be Linux, and needs no cluster. A part or a
/// field that cannot be read is left out, with a warning.
#[derive(Args)]
#[command(
    group = ArgGroup::new("fleet").multiple(true),
    after_help = "Examples:
  nodeward facts > facts.json
  nodeward facts worker-1
  nodeward facts --all -l topology.kubernetes.io/zone=a
  nodeward facts --where \"host.pci.exists(d, d.vendor == '10de')\" -o name
  kubectl get nodes,nodeinventories -o yaml >fleet.yaml; nodeward facts --all --nodes fleet.yaml"
)]
pub struct Facts {
    /// Print this node's facts
    #[arg(value_parser = node_name, group = "fleet", conflicts_with_all = ["all", "filter", "selector"])]
    node: Option<DnsName>,
    /// List every node
    #[arg(long, group = "fleet")]
    all: bool,
    /// List the nodes on which this expression over `host` is true
    #[arg(long = "where", value_name = "EXPR", group = "fleet")]
    filter: Option<String>,
    /// List only the Nodes that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", group = "fleet", conflicts_with = "nodes")]
    selector: Option<String>,
    /// Take the Nodes and their inventories from this output of `kubectl get`, and use no cluster
    #[arg(long, value_name = "FILE", requires = "fleet")]
    nodes: Option<PathBuf>,
    /// The form of the report [default: json for one host, text for a list]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Name,
}

impl Facts {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let is_a_list = self.all || self.filter.is_some() || self.selector.is_some();
        let format = self.output.unwrap_or(if is_a_list { Format::Text } else { Format::Json });
        let page = match (&self.node, format) {
            _ if is_a_list => list(&self.gather(common, format).await?, format)?,
            (None, Format::Json) => own_facts::read(common)?,
            (None, _) => bail!("this host's facts are printed only as json"),
            (Some(_), Format::Text | Format::Name) => {
                bail!("one node's facts are printed only as json or yaml")
            }
            (Some(node), _) => one(&self.gather(common, format).await?, node.as_str(), format)?,
        };
        page.print()?;
        Ok(ExitCode::SUCCESS)
    }

    async fn gather(&self, common: &Common, format: Format) -> Result<Report> {
        let filter = self.filter.as_deref().map(Filter::compile).transpose().context("--where")?;
        let only = self.node.as_ref().map(DnsName::as_str);
        let (dump, cluster) = match &self.nodes {
            Some(path) => (dump::read(path)?, None),
            None => (Dump::default(), Some(common.cluster(&common.load(None)?).await?)),
        };
        let mut nodes = match &cluster {
            Some(cluster) => fleet::node_uids(cluster, self.selector.as_deref(), only).await?,
            None => BTreeMap::new(),
        };
        for (name, json) in dump.nodes.iter().filter(|(it, _)| only.is_none_or(|own| own == *it)) {
            let meta = Meta::parse(json).with_context(|| format!("cannot read Node/{name}"))?;
            nodes.insert(name.clone(), meta.uid);
        }
        let printed: &[Part] = match format {
            Format::Json | Format::Yaml => &Part::ALL,
            Format::Text => &SHOWN,
            Format::Name => &[],
        };
        let mut inventories = Inventories::new(cluster.as_ref(), &dump.inventories);
        inventories.only = only.map(str::to_owned);
        let parts = filter.iter().flat_map(Filter::parts).chain(printed.iter().copied());
        inventories.load(parts).await?;
        // An empty list would read as "no node has that".
        let lacks = nodes.iter().map(|(name, uid)| inventories.of(name, uid).err());
        if let Some(lack) = lacks.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max())
        {
            let cure = match self.nodes {
                Some(_) => "Save `kubectl get nodes,nodeinventories -o yaml`",
                None => "Agents publish them with the setting `inventory: true`",
            };
            bail!(
                "the facts of {} are unknown: {lack}. {cure}",
                first_few(&Vec::from_iter(nodes.keys()))
            );
        }
        Ok(report(nodes, &inventories, filter.as_ref()))
    }
}

fn one(report: &Report, name: &str, format: Format) -> Result<Page> {
    ensure!(report.total > 0, "there is no Node/{name}");
    let host = report.nodes.first().map(|node| node.host.to_json()).unwrap_or_default();
    for part in inventory::parts(false).filter(|part| host.get(part.name()).is_none()) {
        output::warning(&format!("{part} is unknown: the NodeInventory lacks it."));
    }
    if format == Format::Yaml { Page::yaml(&host) } else { Page::json(&host) }
}

fn list(report: &Report, format: Format) -> Result<Page> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    report.unknown.iter().for_each(|(node, why)| alike.entry(why).or_default().push(node));
    for (why, nodes) in alike {
        output::warning(&format!("Unknown on {}: {why}.", first_few(&nodes)));
    }
    let mut page = Page::default();
    match format {
        Format::Json => return Page::json(report),
        Format::Yaml => return Page::yaml(report),
        Format::Name => page.lines(PLAIN, "node/", report.nodes.iter().map(|node| &node.name)),
        Format::Text => {
            let heading = ["NODE", "AGENT", "OS", "KERNEL", "ARCH", "THREADS", "MEMORY", "PRODUCT"];
            page.table(heading, report.nodes.iter().map(|node| (PLAIN, row(node))));
            page.gap();
            let unknown = match report.unknown.len() {
                0 => String::new(),
                nodes => format!(", and {nodes} unknown"),
            };
            let (listed, total) = (report.nodes.len(), count(report.total, "node"));
            page.line(STRONG, &format!("{listed} of {total}{unknown}."));
        }
    }
    Ok(page)
}

fn row(NodeFacts { name, version, host }: &NodeFacts) -> [String; 8] {
    let host = host.to_json();
    let cell = |pointer| match host.pointer(pointer) {
        Some(Value::String(text)) if text.is_empty() => "-".to_owned(),
        Some(Value::String(text)) => excerpt(text),
        Some(Value::Number(number)) => number.to_string(),
        _ => "?".to_owned(),
    };
    let gibibytes = |bytes: f64| format!("{:.1}Gi", bytes / f64::from(1 << 30));
    [
        name.clone(),
        excerpt(version),
        cell("/os/prettyName"),
        cell("/kernel/release"),
        cell("/cpu/architecture"),
        cell("/cpu/threads"),
        host["memoryBytes"].as_u64().map_or("?".into(), |bytes| gibibytes(bytes as f64)),
        cell("/dmi/productName"),
    ]
}
