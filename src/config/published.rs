//! The settings that decide what an agent claims, as the commands learn them from the cluster.
//! Whoever wrote them there must not be able to make a command read a file or reach a server.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Config, chart, layers};
use crate::{
    model::settings::SourceMode, plan::Guard, snapshot::inventory::MOST_AGENT_BYTES,
    sources::Sources,
};

/// Stands in an inventory for a setting that may be secret.
const WITHHELD: &str = "(withheld)";
/// For one list of regular expressions, compiled. A few bytes of one can ask for megabytes.
const MOST_PATTERN_BYTES: usize = 1 << 20;

impl Config {
    /// `spec.agent` of this agent's NodeInventory. Settings that do not fit in it are null.
    pub fn published(&self) -> Value {
        let (version, mut sources) = (env!("CARGO_PKG_VERSION"), self.sources.clone());
        let kubeconfig = &mut sources.cluster_api.kubeconfig;
        *kubeconfig = kubeconfig.as_ref().map(|_| WITHHELD.into());
        let mut whole = json!({"version": version, "guard": self.guard, "sources": sources});
        // These are left out while they are off, so that an upgrade rewrites no inventory for them.
        if self.node_status {
            whole["nodeStatus"] = true.into();
        }
        if let Some(sources) =
            whole["sources"].as_object_mut().filter(|_| !self.sources.nfd.is_on())
        {
            sources.remove("nfd");
        }
        if let Some(policy) =
            whole["sources"]["policy"].as_object_mut().filter(|_| !self.sources.policy.checks)
        {
            policy.remove("checks");
        }
        match whole.to_string().len() <= MOST_AGENT_BYTES {
            true => whole,
            false => json!({"version": version, "guard": null, "sources": null}),
        }
    }

    /// Reads what [`Self::published`] wrote, or what a node has forged.
    pub fn of_inventory(agent: &str) -> Result<Self> {
        let agent: Value = agent.parse()?;
        let sections = agent["sources"].as_object().context("it has no sources")?;
        // serde would take a list for a section too, in which the patterns would go unchecked.
        ensure!(sections.values().all(Value::is_object), "a source's settings are no map");
        for list in ["labelPatterns", "annotationPatterns"] {
            let patterns = agent["sources"]["clusterApi"][list].as_array();
            let patterns = patterns.map_or(&[][..], Vec::as_slice);
            for pattern in patterns.iter().filter_map(Value::as_str) {
                let each = MOST_PATTERN_BYTES / patterns.len();
                regex_lite::RegexBuilder::new(pattern).size_limit(each).build()?;
            }
        }
        if let Some(pattern) = agent["sources"]["nfd"]["worker"]["labelWhiteList"].as_str() {
            regex_lite::RegexBuilder::new(pattern).size_limit(MOST_PATTERN_BYTES).build()?;
        }
        let (guard, node_status) =
            (Guard::deserialize(&agent["guard"])?, agent["nodeStatus"] == true);
        confined(guard, node_status, Sources::deserialize(&agent["sources"])?)
    }

    /// The guard, `nodeStatus`, the slots and the sources in the chart's ConfigMap.
    pub fn of_config_map(map: Value) -> Result<Self> {
        let relevant = |layer: Value| {
            let settings =
                ["guard", "nodeStatus", "slots", "sources"].map(|name| (name, layer[name].clone()));
            ("its file".to_owned(), Value::from_iter(settings))
        };
        let layers = chart::layers(map)?.into_iter().map(relevant).collect();
        let Self { guard, node_status, slots, sources, .. } = layers::merge(layers, Vec::new())?;
        Ok(Self { slots, ..confined(guard, node_status, sources)? })
    }
}

/// A source that reads another cluster is turned off, so that only the ledgers speak for its owners.
fn confined(guard: Guard, node_status: bool, mut sources: Sources) -> Result<Config> {
    if sources.cluster_api.kubeconfig.take().is_some() {
        sources.cluster_api.mode = SourceMode::Disabled;
    }
    let config = Config { guard, node_status, sources, ..Config::default() };
    config.check().map_err(|lack| anyhow!(lack))?;
    Ok(config)
}
