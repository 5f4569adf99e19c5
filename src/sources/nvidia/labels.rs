//! Which `nvidia.com/gpu.deploy.*` labels a node with a GPU is due.

use std::collections::BTreeSet;

use super::api::Spec;
use crate::model::{Key, Node};

pub const DRA_DRIVER: &str = "dra-driver";
const MIG_MANAGER: &str = "mig-manager";
const VGPU_MANAGER: &str = "vgpu-manager";
const SANDBOX_PLUGIN: &str = "sandbox-device-plugin";
const KATA_PLUGIN: &str = "kata-sandbox-device-plugin";

const CONTAINER: &[&str] = &[
    "driver",
    "gpu-feature-discovery",
    "container-toolkit",
    "device-plugin",
    "dcgm",
    "dcgm-exporter",
    "node-status-exporter",
    "operator-validator",
    "client",
];
/// With one of the two device plugins.
const PASSTHROUGH: &[&str] =
    &["sandbox-validator", "vfio-manager", "kata-manager", "cc-manager", "client"];
const VGPU: &[&str] = &[
    SANDBOX_PLUGIN,
    VGPU_MANAGER,
    "vgpu-device-manager",
    "sandbox-validator",
    "cc-manager",
    "client",
];
const DRA: &[&str] = &["driver", DRA_DRIVER, "dra-validator", "dcgm-dra", "dcgm-exporter-dra"];

pub fn key(name: &str) -> Key {
    Key::label(&format!("nvidia.com/{name}"))
}

pub fn deploy(name: &str) -> Key {
    key(&format!("gpu.deploy.{name}"))
}

/// The operands whose labels the operator manages. Any other `gpu.deploy` label is left alone.
pub fn known() -> BTreeSet<&'static str> {
    [CONTAINER, PASSTHROUGH, VGPU, DRA, &[MIG_MANAGER, KATA_PLUGIN]].concat().into_iter().collect()
}

/// The labels on which it depends which operands are due.
pub fn read() -> [Key; 5] {
    let names = [
        "gpu.deploy.operands",
        "gpu.workload.config",
        "vgpu.host-driver-version",
        "gpu.product",
        "mig.capable",
    ];
    names.map(key)
}

#[derive(Default)]
pub struct Operands {
    pub due: Vec<&'static str>,
    /// Not added, but left if it is there.
    pub tolerated: Option<&'static str>,
}

pub fn of_gpu_cluster() -> Operands {
    Operands { due: DRA.to_vec(), tolerated: Some(VGPU_MANAGER) }
}

pub fn of_cluster_policy(spec: &Spec, node: &Node) -> Operands {
    if node.get(&deploy("operands")) == Some("false") {
        return Operands::default();
    }
    let sandbox = &spec.sandbox_workloads;
    let asked = node.get(&key("gpu.workload.config"));
    let asked = asked.filter(|name| matches!(*name, "container" | "vm-passthrough" | "vm-vgpu"));
    match asked.unwrap_or(&sandbox.default_workload) {
        "vm-passthrough" if sandbox.enabled => {
            let plugin = if sandbox.mode == "kata" { KATA_PLUGIN } else { SANDBOX_PLUGIN };
            Operands { due: [PASSTHROUGH, &[plugin]].concat(), tolerated: None }
        }
        "vm-vgpu" if sandbox.enabled => Operands { due: VGPU.to_vec(), tolerated: None },
        _ if is_mig_capable(node) && node.get(&deploy(MIG_MANAGER)).is_none() => {
            Operands { due: [CONTAINER, &[MIG_MANAGER]].concat(), tolerated: None }
        }
        _ => Operands { due: CONTAINER.to_vec(), tolerated: Some(MIG_MANAGER) },
    }
}

pub fn is_mig_capable(node: &Node) -> bool {
    if node.get(&key("vgpu.host-driver-version")).is_some_and(|version| !version.is_empty()) {
        return false;
    }
    let product = node.get(&key("gpu.product")).unwrap_or_default().to_ascii_lowercase();
    let by_product = ["h100", "a100", "a30"].iter().any(|model| product.contains(model));
    node.get(&key("mig.capable")).map_or(by_product, |capable| capable == "true")
}
