//! A real kubelet under containerd, for a test that is [`crate::isolated`].

use std::{
    env, fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use anyhow::{Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    ControlPlane, assets,
    command::output,
    isolation::{is_inside, require, script},
    sandbox::{Process, free_port},
    until,
};

/// Debian's containernetworking-plugins.
const NETWORK_PLUGINS: &str = "/usr/lib/cni";
const NETWORKS: &str = "/run/cni/net.d";

/// It has its own `/run`, `/var/lib`, `/var/log` and boot ID. Its pods end with the isolation.
///
/// Until [`Self::start_network`] it is NotReady, and only pods on the host's network start.
pub struct Kubelet {
    name: String,
    /// It tells this node's addresses from the others'.
    number: u8,
    /// What boots it.
    boot: Command,
    process: Process,
}

impl ControlPlane {
    /// Starts a node that has these image archives, and waits until it has registered.
    pub fn kubelet(&self, name: &str, taints: Value, images: &[PathBuf]) -> Result<Kubelet> {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        ensure!(is_inside(), "a kubelet would change this machine; call testbed::isolated");
        require(&["containerd", "ctr", "runc"])?;
        // A kubelet refuses a loopback address. This range is set aside for examples.
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let address = format!("192.0.2.{number}");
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
            // How soon it notices a change. It still writes its Node only when there is one.
            "nodeStatusUpdateFrequency": "2s",
            "oomScoreAdj": 0,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        });

        let disk = self.sandbox.path("disk");
        fs::create_dir(&disk)?;
        let mut command = self.sandbox.command(which::which("unshare")?);
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        command.args(["--mount", "--uts"]).arg(script("node")).args([name, &address]);
        command.arg(disk).arg(self.containerd_config()?).args(images);
        command.arg("--").arg(assets::kubelet()?).args(["--node-ip", &address]);
        command.arg("--config").arg(self.sandbox.write("kubelet.json", &config.to_string())?);
        command.arg("--kubeconfig").arg(self.kubelet_kubeconfig(name)?);
        let process = self.sandbox.spawn(name, &mut command)?;
        let mut kubelet = Kubelet { name: name.to_owned(), number, boot: command, process };
        self.await_report(&mut kubelet)?;
        Ok(kubelet)
    }

    /// Ends all of the node's processes as a power cut would, and waits until it is back.
    pub fn reboot(&self, kubelet: &mut Kubelet) -> Result<()> {
        kubelet.cut_power()?;
        kubelet.process = self.sandbox.spawn(&kubelet.name, &mut kubelet.boot)?;
        self.await_report(kubelet)
    }

    fn await_report(&self, kubelet: &mut Kubelet) -> Result<()> {
        let path = format!("/api/v1/nodes/{}", kubelet.name);
        until(&format!("{} has reported in this boot", kubelet.name), || {
            kubelet.process.ensure_running()?;
            let boot = fs::read_to_string(kubelet.path("/run/boot/id")).unwrap_or_default();
            let node = self.api.find(&path)?.unwrap_or_default();
            Ok(node["status"]["nodeInfo"]["bootID"] == boot.trim())
        })
    }

    fn containerd_config(&self) -> Result<PathBuf> {
        let mut spec: Value = output(Command::new("ctr").args(["oci", "spec"]), "")?.parse()?;
        spec["hooks"] = json!({"createContainer": [{"path": script("show-boot")}]});
        let spec = self.sandbox.write("container.json", &spec.to_string())?;
        let config = format!(
            r#"
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "{NETWORK_PLUGINS}"
cni.conf_dir = "{NETWORKS}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{}"
"#,
            spec.display()
        );
        self.sandbox.write("containerd.toml", &config)
    }
}

impl Kubelet {
    /// Does what a network plugin's pod does in each boot. Pods can then reach the API server.
    pub fn start_network(&self) -> Result<()> {
        require(&[&format!("{NETWORK_PLUGINS}/ptp")])?;
        // This range is set aside for examples too.
        let subnet = format!("198.51.100.{}/28", self.number * 16);
        let ipam =
            json!({"type": "host-local", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]});
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "type": "ptp", "ipam": ipam});
        Ok(fs::write(self.path(&format!("{NETWORKS}/pods.conf")), network.to_string())?)
    }

    /// The kubelet hangs until [`Self::thaw`]. Its pods go on.
    pub fn freeze(&self) -> Result<()> {
        self.process.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.process.signal(Signal::SIGCONT)
    }

    /// `/proc` has only the isolation's processes. The node's are in its mount namespace, or in a
    /// pod's cgroup.
    fn cut_power(&mut self) -> Result<()> {
        let mounts = fs::read_link(format!("/proc/{}/ns/mnt", self.process.id()))?;
        let pods = format!(":/{}/", self.name);
        let is_ours = |id: &i32| {
            // One that has ended has no namespace.
            fs::read_link(format!("/proc/{id}/ns/mnt")).is_ok_and(|own| {
                own == mounts
                    || fs::read_to_string(format!("/proc/{id}/cgroup"))
                        .is_ok_and(|it| it.contains(&pods))
            })
        };
        self.process.kill();
        until("the node's processes have ended", || {
            let entries = fs::read_dir("/proc")?.flatten();
            let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            let killed = ids.filter(is_ours).map(|id| kill(Pid::from_raw(id), Signal::SIGKILL));
            Ok(Vec::from_iter(killed).is_empty())
        })
    }

    /// Where the test finds this absolute path of the node's.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.process.id()).into()
    }

    /// A program that runs on the node.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--uts", "--target", &self.process.id().to_string(), program]);
        command
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            // It complains of the missing network plugin every few seconds.
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("cni plugin")).collect();
            println!(
                "The log of {} ends:\n{}",
                self.name,
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
