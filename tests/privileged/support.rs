//! Short forms for the privileged tests. Everything here panics on an error.

use std::{
    env,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
pub use testbed::must::until;
use testbed::{ControlPlane, Controllers, Images};

pub const NODEWARD: &str = env!("CARGO_BIN_EXE_nodeward");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const BOOTC_STATUS: &str = include_str!("../../src/host/facts/tests/bootc-status.json");

/// The binary of `scripts/dist`.
pub fn shipped() -> PathBuf {
    env::var_os("TESTBED_SHIPPED").expect("run these tests with scripts/test-privileged").into()
}

/// Tagged as the chart expects by default.
pub fn images() -> Images {
    let prebuilt = env::var_os("TESTBED_QUICK").map(|_| shipped());
    Images::build(Path::new(ROOT), env!("CARGO_PKG_VERSION"), prebuilt.as_deref()).unwrap()
}

/// What a command prints, which must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Of a host that has [`BOOTC_STATUS`] and a rack. Its hardware is what root sees of this machine.
#[track_caller]
pub fn assert_knows_every_part(facts: &Value) {
    assert_eq!(facts.as_object().unwrap().len(), 32, "{facts}");
    assert_eq!(facts["local"], json!({"rack": "r1"}));
    assert_eq!(facts["bootc"]["booted"]["version"], "10.1");
    assert_ne!(facts["os"]["id"], "");
    let root = tempfile::tempdir().unwrap();
    for name in ["sys", "proc"] {
        std::os::unix::fs::symlink(format!("/{name}"), root.path().join(name)).unwrap();
    }
    let mut command = Command::new(NODEWARD);
    let ours = output(
        command.env("NODEWARD_HOST_ROOT", root.path()).args(["facts", "--config=/dev/null"]),
    );
    let ours: Value = ours.parse().unwrap();
    for part in ["cpu", "dmi", "pci", "disks", "nics", "cpuid", "cpuTopology", "usb", "numaNodes"] {
        assert_eq!(facts[part], ours[part], "{part}");
    }
}

/// A control plane that can run the DaemonSet. Agents have only what the chart gives them.
pub struct Cluster {
    _controllers: Controllers,
    plane: ControlPlane,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Cluster {
    pub fn new() -> Self {
        let plane = ControlPlane::behind_service(Path::new(NODEWARD)).unwrap();
        Self { _controllers: plane.controllers().unwrap(), plane }
    }

    /// Runs kubectl with these words, in the agents' namespace.
    #[track_caller]
    pub fn run_kubectl(&self, words: &str) -> String {
        let args: Vec<_> = ["--namespace=nodeward"].into_iter().chain(words.split(' ')).collect();
        self.kubectl(&args, "").unwrap()
    }

    /// Installs or upgrades the chart, and returns its pods once each agent has made a pass.
    pub fn release(&self, config: Value) -> Vec<String> {
        self.release_with(config, json!({}), json!({}))
    }

    /// The same, with the chart's values `facts` and `apiServer`.
    pub fn release_with(&self, config: Value, facts: Value, api_server: Value) -> Vec<String> {
        let values = json!({
            "apiServer": api_server,
            "image": {"pullPolicy": "Never"},
            "daemonSet": {"minReadySeconds": 0},
            // The kubelets of one test share a network, where only one pod can have the port.
            "monitoring": {"port": if self.run_kubectl("get nodes -o name").lines().count() > 1 { 0 } else { 9712 }},
            "config": config,
            "facts": facts,
        });
        self.install_chart(&values.to_string()).unwrap();
        self.run_kubectl("rollout status daemonset/nodeward --timeout=90s");
        let pods: Vec<_> =
            self.run_kubectl("get pods -o name").lines().map(str::to_owned).collect();
        pods.iter().for_each(|pod| self.await_log(pod, "and its owners."));
        pods
    }

    /// As `kubectl logs` shows it.
    pub fn log(&self, pod: &str) -> String {
        let log = self.kubectl(&["--namespace=nodeward", "logs", pod], "");
        log.unwrap_or_else(|error| error.to_string())
    }

    #[track_caller]
    pub fn await_log(&self, pod: &str, text: &str) {
        let said = || Ok(self.log(pod).contains(text));
        if let Err(error) = testbed::until(&format!("{pod} logs {text:?}"), said) {
            panic!("{error}:\n{}", self.log(pod));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let describe =
                self.kubectl(&["--namespace=nodeward", "describe", "daemonsets,pods"], "");
            println!("{}", describe.unwrap_or_default());
        }
    }
}
