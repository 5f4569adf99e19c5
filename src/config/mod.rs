//! The agent's settings and their defaults.

mod layers;
#[cfg(test)]
mod tests;
mod values;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::{
    layers::{Origins, load},
    values::{LogFormat, LogLevel, NodeName, SourceMode, Timeout},
};
use crate::{plan::Guard, sources::Sources};

/// The serialised defaults are also the list of keys that exist, so no field may be skipped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub node_name: Option<NodeName>,
    pub kubeconfig: Option<PathBuf>,
    pub log: Log,
    pub guard: Guard,
    pub sources: Sources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

impl Config {
    pub fn node_name(&self) -> anyhow::Result<NodeName> {
        if let Some(name) = &self.node_name {
            return Ok(name.clone());
        }
        let (origin, name) = match std::env::var_os("NODE_NAME").filter(|name| !name.is_empty()) {
            Some(name) => ("variable NODE_NAME", name),
            None => ("the host name", nix::unistd::gethostname()?),
        };
        let name = name.to_string_lossy().into_owned();
        name.try_into()
            .map_err(|why| anyhow::anyhow!("{origin}: {why}; set nodeName or --node-name"))
    }
}
