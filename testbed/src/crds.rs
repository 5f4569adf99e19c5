//! The CRDs of other projects: upstream's own where `UPSTREAM_DIR` names their folder, and
//! otherwise the least that serves the same kinds.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::{ControlPlane, upstream_texts};

const CAPI: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// A CRD that keeps any field and checks none.
pub fn minimal_crd(group: &str, version: &str, kind: &str, scope: &str) -> Value {
    let plural = crate::api::plural(kind);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

impl ControlPlane {
    /// Installs the CRDs of `bootc`, `tas`, `nvidia`, `lvms` or `nfd`.
    pub fn install(&self, project: &str) -> Result<()> {
        let crd = |group, kind, scope| minimal_crd(group, "v1alpha1", kind, scope);
        let minimal = match project {
            "bootc" => vec![
                crd("node.bootc.dev", "BootcNodePool", "Cluster"),
                crd("node.bootc.dev", "BootcNode", "Cluster"),
            ],
            "tas" => vec![crd("telemetry.intel.com", "TASPolicy", "Namespaced")],
            "nvidia" => vec![
                minimal_crd("nvidia.com", "v1", "ClusterPolicy", "Cluster"),
                crd("nvidia.com", "GPUCluster", "Cluster"),
            ],
            "lvms" => vec![crd("lvm.topolvm.io", "LVMVolumeGroup", "Namespaced")],
            "nfd" => vec![
                crd("nfd.k8s-sigs.io", "NodeFeatureRule", "Cluster"),
                crd("nfd.k8s-sigs.io", "NodeFeature", "Namespaced"),
            ],
            _ => bail!("no such project: {project}"),
        };
        self.install_crds(project, minimal.into_iter(), None)
    }

    /// Installs Cluster API at one version, because there is no conversion webhook. Its Dev
    /// provider has no `interruptible`, so TestMachine and TestMachinePool are always there too.
    pub fn install_cluster_api(&self, version: &str) -> Result<()> {
        let core = ["Machine", "MachinePool", "Cluster"]
            .map(|kind| minimal_crd(CAPI, version, kind, "Namespaced"));
        let infrastructure =
            |version, kind| minimal_crd(INFRASTRUCTURE, version, kind, "Namespaced");
        let dev =
            [infrastructure(version, "DevMachine"), infrastructure("v1beta2", "DevMachinePool")];
        self.install_crds("cluster-api", core.into_iter().chain(dev), Some(version))?;
        let ours = ["TestMachine", "TestMachinePool"].map(|kind| infrastructure("v1alpha1", kind));
        ours.iter().try_for_each(|crd| self.api.apply_object(crd).map(drop))
    }

    /// A CRD that has the version `only` is installed with no other.
    fn install_crds(
        &self,
        project: &str,
        minimal: impl Iterator<Item = Value>,
        only: Option<&str>,
    ) -> Result<()> {
        let real = upstream_texts(&format!("{project}/crds"))?;
        let mut crds = real
            .iter()
            .map(|text| Ok(serde_saphyr::from_str(text)?))
            .collect::<Result<Vec<Value>>>()?;
        if crds.is_empty() {
            crds.extend(minimal);
        }
        for mut crd in crds {
            let versions = crd["spec"]["versions"].as_array_mut().context("a CRD has versions")?;
            if let Some(place) =
                versions.iter().position(|version| version["name"].as_str() == only)
            {
                *versions = vec![versions.swap_remove(place)];
                versions[0]["storage"] = json!(true);
            }
            self.api.apply_object(&crd)?;
        }
        Ok(())
    }
}
