//! An LVMVolumeGroup, and what upstream's vg-manager does to it.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::{Api, until};

pub const NOT_READY: &str = "nodeward.dev/storage-not-ready";
const MARKER: &str = "wiped.devices.lvms.openshift.io/";
const FINALIZER: &str = "cleanup.vgmanager.node.topolvm.io/";
/// Upstream's is a paragraph of about this length.
const VALUE_LENGTH: usize = 300;

#[derive(Clone)]
pub struct VolumeGroup {
    api: Api,
    pub path: String,
    pub uid: String,
}

impl VolumeGroup {
    pub fn create(api: &Api, namespace: &str, name: &str, spec: Value) -> Result<Self> {
        // In a CRD's first seconds the server holds each POST for two, but no apply.
        let object = api.apply_object(&json!({
            "apiVersion": "lvm.topolvm.io/v1alpha1",
            "kind": "LVMVolumeGroup",
            "metadata": {"namespace": namespace, "name": name},
            "spec": spec,
        }))?;
        let uid = object["metadata"]["uid"].as_str().context("it has no UID")?.to_owned();
        Ok(Self { api: api.clone(), path: Api::path(&object)?, uid })
    }

    pub fn get(&self) -> Result<Value> {
        self.api.get(&self.path)
    }

    pub fn patch(&self, patch: Value) -> Result<()> {
        self.api.patch(&self.path, &patch).map(drop)
    }

    pub fn mark<'a>(&self, nodes: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let marker = |node| (format!("{MARKER}{node}"), json!("x".repeat(VALUE_LENGTH)));
        let annotations = Map::from_iter(nodes.into_iter().map(marker));
        self.patch(json!({"metadata": {"annotations": annotations}}))
    }

    pub fn unmark(&self, node: &str) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {format!("{MARKER}{node}"): null}}}))
    }

    /// Gives each node its marker and its finalizer.
    pub fn arrive<'a>(&self, nodes: impl IntoIterator<Item = &'a str> + Clone) -> Result<()> {
        self.mark(nodes.clone())?;
        until("the finalizers are added", || {
            let metadata = self.get()?["metadata"].take();
            let mut all = metadata["finalizers"].as_array().cloned().unwrap_or_default();
            all.extend(nodes.clone().into_iter().map(|node| json!(format!("{FINALIZER}{node}"))));
            let version = &metadata["resourceVersion"];
            match self.patch(json!({"metadata": {"resourceVersion": version, "finalizers": all}})) {
                Err(error) if Api::code(&error) == Some(409) => Ok(false),
                result => result.map(|()| true),
            }
        })
    }

    /// The nodes that have a marker, in order.
    pub fn markers(&self) -> Result<Vec<String>> {
        let annotations = self.get()?["metadata"]["annotations"].take();
        let keys = annotations.as_object().into_iter().flat_map(Map::keys);
        Ok(keys.filter_map(|key| Some(key.strip_prefix(MARKER)?.to_owned())).collect())
    }

    /// The nodes that have a finalizer.
    pub fn finalizers(&self) -> Result<Vec<String>> {
        let all = self.get()?["metadata"]["finalizers"].take();
        let all = all.as_array().into_iter().flatten().filter_map(Value::as_str);
        Ok(all.filter_map(|name| Some(name.strip_prefix(FINALIZER)?.to_owned())).collect())
    }
}
