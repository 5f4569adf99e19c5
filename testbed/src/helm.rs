//! Helm, with none of the user's settings.

use std::path::Path;

use anyhow::Result;

use crate::{ControlPlane, assets, control_plane::output, sandbox::Sandbox};

/// Runs helm with no cluster. An error has what it wrote to stderr.
pub fn helm(args: &[&str], input: &str) -> Result<String> {
    run(&Sandbox::new()?, Path::new("/dev/null"), args, input)
}

impl ControlPlane {
    /// Runs helm as the administrator.
    pub fn helm(&self, args: &[&str], input: &str) -> Result<String> {
        run(&self.sandbox, &self.kubeconfig, args, input)
    }
}

fn run(sandbox: &Sandbox, kubeconfig: &Path, args: &[&str], input: &str) -> Result<String> {
    output(sandbox.command(assets::helm()?).env("KUBECONFIG", kubeconfig).args(args), input)
}
