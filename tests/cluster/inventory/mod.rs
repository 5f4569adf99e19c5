//! NodeInventories: the agent that keeps one, the chart that confines it, and the commands.

mod agent;
mod chart;
mod commands;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub const INVENTORIES: &str = "/apis/nodeward.dev/v1alpha1/nodeinventories";
const FIXTURE: &str = include_str!("../../fixtures/nodeinventory-v1alpha1.yaml");
const SITE: &str = "etc/nodeward/facts.d/site";

fn path(node: &str) -> String {
    format!("{INVENTORIES}/{node}")
}

/// The fixture, as that of this Node.
pub fn inventory_of(node: &Value) -> Value {
    let [name, uid] = ["name", "uid"].map(|field| node["metadata"][field].as_str().unwrap());
    yaml(&FIXTURE.replace("uid-of-worker-1", uid).replace("worker-1", name))
}

/// The host of the fixture, and a configuration with its settings.
fn host() -> (TempDir, Value) {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("proc/cmdline", "root=/dev/sda1 token=hunter2"),
        ("proc/modules", "kvm 1 0 - Live 0x0"),
        ("proc/meminfo", "MemTotal: 67108864 kB"),
        ("proc/sys/kernel/osrelease", "6.12.0"),
        ("proc/sys/kernel/random/boot_id", "boot-0"),
        (
            "etc/os-release",
            "ID=centos\nID_LIKE=rhel\nVERSION_ID=10\nPRETTY_NAME='CentOS Stream 10'",
        ),
        ("sys/bus/pci/devices/0000:3b:00.0/vendor", "0x10de"),
        ("sys/bus/pci/devices/0000:3b:00.0/device", "0x2331"),
        (SITE, "rack=r12"),
    ] {
        write(folder.path(), path, text);
    }
    let guard = &yaml(FIXTURE)["spec"]["agent"]["guard"];
    let config = json!({"inventory": true, "hostRoot": folder.path(), "guard": guard});
    (folder, config)
}

impl Cluster {
    pub fn install_inventories(&self) {
        self.api.apply(&self.nodeward("crd --all").ok().out).unwrap();
    }

    #[track_caller]
    pub fn await_inventory(&self, node: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        until("the inventory is as it should be", || {
            found = self.api.find(&path(node)).unwrap();
            found.as_ref().is_some_and(&wanted)
        });
        found.unwrap()
    }

    /// Lets the user `viewer` list these resources, and no others. That takes effect with a delay.
    fn grant_viewer(&self, resources: &str) {
        let resources = format!("--resource={resources}");
        self.kubectl(&["create", "clusterrole", "viewer", "--verb=list", &resources], "").unwrap();
        let binding =
            ["create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--user=viewer"];
        self.kubectl(&binding, "").unwrap();
    }

    fn inventory_writes(&self, node: &str) -> usize {
        let requests = self.requests(node).unwrap();
        requests.iter().filter(|it| it.is_write() && it.resource == "nodeinventories").count()
    }
}
