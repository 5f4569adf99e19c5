//! The CRDs of other projects: upstream's own where `UPSTREAM_DIR` names their folder, and
//! otherwise the least that serves the same kinds.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::ControlPlane;

const CAPI: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

pub fn upstream() -> Option<PathBuf> {
    env::var_os("UPSTREAM_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// The files of a folder, which must have some, in order.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    ensure!(!files.is_empty(), "{} is empty", folder.display());
    files.sort();
    Ok(files)
}

/// The texts in one of upstream's folders, such as `tas/samples`. None without `UPSTREAM_DIR`.
pub fn upstream_texts(folder: &str) -> Result<Vec<String>> {
    let paths = upstream().map_or(Ok(Vec::new()), |root| files(&root.join(folder)))?;
    paths.iter().map(|path| Ok(fs::read_to_string(path)?)).collect()
}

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
        if project == "nfd" {
            let kinds = [("NodeFeatureRule", "Cluster"), ("NodeFeature", "Namespaced")];
            let crds =
                kinds.map(|(kind, scope)| minimal_crd("nfd.k8s-sigs.io", "v1alpha1", kind, scope));
            return self.install_crds(project, crds.into_iter(), None);
        }
        let (group, scope, kinds): (_, _, &[_]) = match project {
            "bootc" => (
                "node.bootc.dev",
                "Cluster",
                &[("v1alpha1", "BootcNodePool"), ("v1alpha1", "BootcNode")],
            ),
            "tas" => ("telemetry.intel.com", "Namespaced", &[("v1alpha1", "TASPolicy")]),
            "lvms" => ("lvm.topolvm.io", "Namespaced", &[("v1alpha1", "LVMVolumeGroup")]),
            "nvidia" => {
                ("nvidia.com", "Cluster", &[("v1", "ClusterPolicy"), ("v1alpha1", "GPUCluster")])
            }
            _ => bail!("no such project: {project}"),
        };
        self.install_crds(
            project,
            kinds.iter().map(|(version, kind)| minimal_crd(group, version, kind, scope)),
            None,
        )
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

/// The NodeFeatureRules in these folders of `nfd`, by file and then by name. None without
/// `UPSTREAM_DIR`. The recordings were made without the rules that depend on the processor, and
/// `as_recorded` leaves those out.
pub fn nfd_rule_files(folders: &[&str], as_recorded: bool) -> Result<BTreeMap<String, Vec<Value>>> {
    let mut found = BTreeMap::new();
    let Some(root) = upstream().map(|root| root.join("nfd")) else { return Ok(found) };
    let left_out: Value = fs::read_to_string(root.join("cpu-dependent.json"))?.parse()?;
    for folder in folders {
        for path in files(&root.join(folder))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !name.ends_with(".yaml") {
                continue;
            }
            let mut objects: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(&path)?)?;
            objects.retain(|object| object["kind"] == "NodeFeatureRule");
            objects.sort_by_key(|object| object["metadata"]["name"].as_str().map(str::to_owned));
            let names = left_out["rules"][&name].as_array().filter(|_| as_recorded);
            for rules in objects.iter_mut().filter_map(|it| it["spec"]["rules"].as_array_mut()) {
                rules.retain(|rule| names.is_none_or(|names| !names.contains(&rule["name"])));
            }
            found.insert(name, objects);
        }
    }
    Ok(found)
}
