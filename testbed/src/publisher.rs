//! A running `nodeward status --publish`.

use std::path::Path;

use anyhow::Result;

use crate::{Agent, ControlPlane};

/// The user that the chart's publisher is.
pub const PUBLISHER: &str = "system:serviceaccount:nodeward:nodeward-publisher";

impl ControlPlane {
    /// `config` is the agents' configuration file.
    pub fn spawn_publisher(&self, kubeconfig: &Path, config: &str) -> Result<Agent> {
        let mut command = self.sandbox.command(&self.nodeward);
        command.args(["status", "--publish", "--kubeconfig"]).arg(kubeconfig);
        self.launch(command.arg("--config").arg(self.sandbox.write("config.yaml", config)?))
    }
}
