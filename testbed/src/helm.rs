//! The chart, and Helm with none of the user's settings.

use std::path::Path;

use anyhow::Result;

use crate::{ControlPlane, assets, control_plane::output, sandbox::Sandbox, until};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../daemonset");
/// As in `install.yaml`, with the values on standard input.
const RELEASE: [&str; 5] =
    ["nodeward", CHART, "--namespace=kube-system", "--set=namespace.name=nodeward", "--values=-"];

/// Runs helm with no cluster. An error has what it wrote to stderr.
pub fn helm(args: &[&str], input: &str) -> Result<String> {
    run(&Sandbox::new()?, Path::new("/dev/null"), args, input)
}

/// The chart's manifests for these values.
pub fn render_chart(values: &str) -> Result<String> {
    helm(&[&["template", "--kube-version=1.32.0"][..], &RELEASE].concat(), values)
}

impl ControlPlane {
    /// Installs or upgrades the chart, with its pods in the namespace `nodeward`.
    pub fn install_chart(&self, values: &str) -> Result<()> {
        self.helm(&[&["upgrade", "--install"][..], &RELEASE].concat(), values)?;
        let policies = "/apis/nodeward.dev/v1alpha1/nodepolicies";
        until("NodePolicies are served", || Ok(self.api.find(policies)?.is_some()))
    }

    /// It waits for the namespace to go, which takes [`Self::controllers`].
    pub fn uninstall_chart(&self) -> Result<()> {
        self.helm(&["uninstall", "nodeward", "--namespace=kube-system"], "")?;
        let namespace = "/api/v1/namespaces/nodeward";
        until("the namespace is gone", || Ok(self.api.find(namespace)?.is_none()))
    }

    fn helm(&self, args: &[&str], input: &str) -> Result<String> {
        run(&self.sandbox, &self.kubeconfig, args, input)
    }
}

fn run(sandbox: &Sandbox, kubeconfig: &Path, args: &[&str], input: &str) -> Result<String> {
    output(sandbox.command(assets::helm()?).env("KUBECONFIG", kubeconfig).args(args), input)
}
