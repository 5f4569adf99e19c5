//! The chart, and Helm with none of the user's settings.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{ControlPlane, assets, command::output, sandbox::Sandbox, until};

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

    /// Helm 3 or Helm 4, which differ in how they order and patch objects.
    pub fn helm_of(&self, major: u8) -> Result<Helm<'_>> {
        let version = if major == 3 { assets::HELM_3 } else { assets::HELM_4 };
        Ok(Helm { plane: self, major, program: assets::helm_like(version)?, flags: Vec::new() })
    }

    fn helm(&self, args: &[&str], input: &str) -> Result<String> {
        run(&self.sandbox, &self.kubeconfig, args, input)
    }
}

/// One major version of Helm, acting on the release `nodeward` in `kube-system`.
pub struct Helm<'a> {
    plane: &'a ControlPlane,
    pub major: u8,
    program: PathBuf,
    /// For each install and upgrade.
    flags: Vec<String>,
}

impl Helm<'_> {
    /// Sends each release through Kustomize, as Flux's helm-controller does.
    pub fn post_rendered(mut self) -> Result<Self> {
        let folder = self.plane.sandbox.path("kustomize");
        fs::create_dir(&folder)?;
        let script = folder.join("render");
        let (at, kubectl) = (folder.display(), self.plane.kubectl_path().display());
        fs::write(
            &script,
            format!("#!/bin/sh\n/bin/cat >'{at}/all.yaml'\n'{kubectl}' kustomize '{at}'"),
        )?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
        let kustomization = "resources: [all.yaml]\nsortOptions: {order: fifo}";
        fs::write(folder.join("kustomization.yaml"), kustomization)?;
        if self.major == 3 {
            self.flags.push(format!("--post-renderer={}", script.display()));
        } else {
            // Helm 4 takes a post-renderer only as a plugin.
            let plugin = "apiVersion: v1\nname: kustomize\nversion: 1.0.0\ntype: postrenderer/v1\n\
                runtime: subprocess\n\
                runtimeConfig: {platformCommand: [{command: '${HELM_PLUGIN_DIR}/render'}]}";
            fs::write(folder.join("plugin.yaml"), plugin)?;
            self.run(&["plugin", "install", &at.to_string()], "")?;
            self.flags.push("--post-renderer=kustomize".into());
        }
        Ok(self)
    }

    /// Installs or upgrades `chart`.
    pub fn release(&self, chart: &str, flags: &[&str], values: &str) -> Result<()> {
        let mut args = vec!["upgrade", "--install", "nodeward", chart, "--values=-"];
        args.extend(flags.iter().copied().chain(self.flags.iter().map(String::as_str)));
        self.run(&args, values).map(drop)
    }

    pub fn run(&self, args: &[&str], input: &str) -> Result<String> {
        let mut command = self.plane.sandbox.command(&self.program);
        command.env("KUBECONFIG", &self.plane.kubeconfig).env("HELM_NAMESPACE", "kube-system");
        output(command.args(args), input)
    }
}

fn run(sandbox: &Sandbox, kubeconfig: &Path, args: &[&str], input: &str) -> Result<String> {
    output(sandbox.command(assets::helm()?).env("KUBECONFIG", kubeconfig).args(args), input)
}
