//! The agent's settings and their defaults.

mod chart;
mod layers;
mod published;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::{ffi::OsStr, path::PathBuf};

use serde::{Deserialize, Serialize};

pub use self::layers::{Flaws, Origins, check_document, load};
use crate::{
    model::settings::{Address, DnsName, LogFormat, LogLevel},
    plan::Guard,
    snapshot::{Snapshot, facts::FEATURES_DIR, metrics, series, slots},
    sources::{Context, Sources},
};

/// In place of a kubeconfig's path: that of this host's kubelet.
pub const KUBELET: &str = "kubelet";

/// The serialised defaults are also the list of keys that exist, so no setting may be skipped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub node_name: Option<DnsName>,
    /// A path, or [`KUBELET`].
    pub kubeconfig: Option<PathBuf>,
    pub enrolled: bool,
    pub host_root: PathBuf,
    /// The host's path, as it is without `host_root`.
    pub features_dir: PathBuf,
    pub state_dir: PathBuf,
    pub listen: Option<Address>,
    pub inventory: bool,
    pub node_status: bool,
    pub log: Log,
    pub guard: Guard,
    pub metrics: metrics::Settings,
    pub slots: slots::Settings,
    pub sources: Sources,
    #[serde(skip)]
    pub origin: Origin,
}

/// Where a command has the guard and the sources from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    /// This machine's files, or the defaults. They are a guess at what the agents have.
    #[default]
    Machine,
    /// This object in the cluster.
    Cluster(String),
    /// A person has said what the agents have, which counts before what the agents say.
    Given,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            node_name: None,
            kubeconfig: None,
            enrolled: false,
            host_root: "/".into(),
            features_dir: FEATURES_DIR.into(),
            state_dir: "/var/lib/nodeward".into(),
            listen: None,
            inventory: false,
            node_status: false,
            log: Log::default(),
            guard: Guard::default(),
            metrics: metrics::Settings::default(),
            slots: slots::Settings::default(),
            sources: Sources::default(),
            origin: Origin::default(),
        }
    }
}

impl Config {
    /// What no single layer can be blamed for.
    fn check(&self) -> Result<(), &'static str> {
        // A record that depends on the working directory would be lost by a restart elsewhere.
        if !self.state_dir.is_absolute() {
            return Err("stateDir must be an absolute path");
        }
        if !self.features_dir.is_absolute() {
            return Err("featuresDir must be an absolute path");
        }
        if self.metrics.urls.len() > series::MOST_URLS {
            return Err("metrics.urls may have at most 8 endpoints");
        }
        self.sources.enabled(false).iter().try_for_each(|enabled| enabled.source.check())
    }

    /// The section `guard`, with what other settings allow.
    pub fn full_guard(&self) -> Guard {
        let sources = self.sources.enabled(false);
        let free_domains = sources.iter().flat_map(|it| it.source.domains()).copied().collect();
        Guard { allow_status: self.node_status, free_domains, ..self.guard.clone() }
    }

    pub fn context<'a>(&'a self, node_name: &'a str, snapshot: &'a Snapshot) -> Context<'a> {
        Context { node_name, host_root: &self.host_root, metrics: &self.metrics, snapshot }
    }

    pub fn uses_kubelet(&self) -> bool {
        self.kubeconfig.as_ref().is_some_and(|path| path.as_os_str() == KUBELET)
    }

    /// From the setting, or else from the variable that a pod has.
    pub fn given_node_name(&self) -> anyhow::Result<Option<DnsName>> {
        match (&self.node_name, std::env::var_os("NODE_NAME").filter(|name| !name.is_empty())) {
            (None, Some(name)) => node_name("variable NODE_NAME", &name).map(Some),
            (setting, _) => Ok(setting.clone()),
        }
    }
}

/// `origin` says where a name that is not valid came from.
pub fn node_name(origin: &str, name: &OsStr) -> anyhow::Result<DnsName> {
    let name = name.to_string_lossy().into_owned();
    name.try_into().map_err(|why| anyhow::anyhow!("{origin}: {why}; set nodeName or --node-name"))
}
