//! A real kubelet under containerd, for a test that is [`crate::isolated`].

use std::{
    env,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    ControlPlane, assets,
    isolation::{is_inside, require, script},
    sandbox::{Process, free_port},
    until,
};

/// With no network plugin, so only pods on the host's network start.
const CONTAINERD: &str = r#"
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.conf_dir = "/run/cni/net.d"
"#;

/// It has its own `/run`, `/var/lib` and `/var/log`. Its pods end with the isolation.
pub struct Kubelet(Process);

impl ControlPlane {
    /// Starts a node that has these image archives, and waits until it has registered.
    pub fn kubelet(&self, name: &str, taints: Value, images: &[PathBuf]) -> Result<Kubelet> {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        ensure!(is_inside(), "a kubelet would change this machine; call testbed::isolated");
        require(&["containerd", "ctr", "runc"])?;
        // A kubelet refuses a loopback address. This range is set aside for examples.
        let address = format!("192.0.2.{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": address,
            "port": free_port(),
            "healthzPort": 0,
            "authentication": {"x509": {"clientCAFile": self.authority.certificate}},
            "authorization": {"mode": "AlwaysAllow"},
            "registerWithTaints": taints,
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": format!("/{name}"),
            "evictionHard": {"memory.available": "10Mi"},
            "failSwapOn": false,
            "imageGCHighThresholdPercent": 100,
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        });

        let mut command = self.sandbox.command(which::which("unshare")?);
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        command.args(["--mount", "--uts"]).arg(script("node")).args([name, &address]);
        command.arg(self.sandbox.write("containerd.toml", CONTAINERD)?).args(images);
        command.arg("--").arg(assets::kubelet()?).args(["--node-ip", &address]);
        command.arg("--config").arg(self.sandbox.write("kubelet.json", &config.to_string())?);
        command.arg("--kubeconfig").arg(self.kubelet_kubeconfig(name)?);
        let mut kubelet = Kubelet(self.sandbox.spawn(name, &mut command)?);
        until(&format!("{name} has registered"), || {
            kubelet.0.ensure_running()?;
            Ok(self.api.find(&format!("/api/v1/nodes/{name}"))?.is_some())
        })?;
        Ok(kubelet)
    }
}

impl Kubelet {
    /// Where the test finds this absolute path of the node's.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.0.id()).into()
    }

    /// A program that runs on the node.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--uts", "--target", &self.0.id().to_string(), program]);
        command
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.0.log();
            // It complains of the missing network plugin every few seconds.
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("cni plugin")).collect();
            println!("A node's log ends:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}
