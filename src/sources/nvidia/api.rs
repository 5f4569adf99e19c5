//! The few fields that are read of gpu-operator's objects, and of this node's pods.

use serde::{Deserialize, de::IgnoredAny};

use crate::snapshot::{Resource, Watched};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterPolicy {
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub sandbox_workloads: Sandbox,
    mig_manager: MigManager,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sandbox {
    pub enabled: bool,
    pub default_workload: String,
    pub mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MigManager {
    enabled: Option<bool>,
    config: MigConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MigConfig {
    default: String,
}

impl Spec {
    /// Whether a MIG-capable node starts out with MIG disabled.
    pub fn disables_mig(&self) -> bool {
        self.mig_manager.enabled != Some(false)
            && self.mig_manager.config.default == super::ALL_DISABLED
    }
}

impl Watched for ClusterPolicy {
    const RESOURCE: Resource = Resource {
        group: "nvidia.com",
        versions: &["v1"],
        kind: "ClusterPolicy",
        plural: "clusterpolicies",
    };
}

/// Nothing in it bears on the labels.
#[derive(Deserialize)]
pub struct GpuCluster {}

impl Watched for GpuCluster {
    const RESOURCE: Resource = Resource {
        group: "nvidia.com",
        versions: &["v1alpha1"],
        kind: "GPUCluster",
        plural: "gpuclusters",
    };
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
}

impl Pod {
    /// Whether the kubelet may still need the DRA driver to release this pod's devices.
    pub fn needs_dra(&self, terminating: bool) -> bool {
        !self.spec.resource_claims.is_empty()
            && (terminating || !matches!(&*self.status.phase, "Succeeded" | "Failed"))
    }
}

impl Watched for Pod {
    const RESOURCE: Resource =
        Resource { group: "", versions: &["v1"], kind: "Pod", plural: "pods" };
}
