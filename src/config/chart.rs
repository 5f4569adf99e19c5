//! Finds the agents' configuration in what a pipeline has: the chart's values, or its ConfigMap.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::layers::{documents_in, is_setting};

/// The file in the chart's ConfigMap.
const FILE: &str = "config.yaml";
/// Keys of the chart's values. Those named after a source are not among them, because alone they
/// are more likely a configuration that lacks `sources`.
const KEYS: [&str; 16] = [
    "apiServer",
    "checks",
    "config",
    "daemonSet",
    "facts",
    "flowControl",
    "global",
    "image",
    "imagePullSecrets",
    "journal",
    "monitoring",
    "namespace",
    "openshift",
    "policies",
    "publisher",
    "systemd",
];

/// The layers that a document stands for. One that is not the chart's stands for itself.
pub fn layers(mut document: Value) -> Result<Vec<Value>> {
    let keys = || document.as_object().into_iter().flat_map(|members| members.keys());
    let is_values =
        keys().any(|key| KEYS.contains(&key.as_str())) && !keys().any(|key| is_setting(key));
    let is_set = |setting: &Value| setting.as_str().is_some_and(|text| !text.is_empty());
    let (mut layers, has_secret) = if document["kind"] == "ConfigMap" {
        let file = document["data"][FILE].as_str();
        let file = file.with_context(|| format!("this ConfigMap has no {FILE}"))?;
        let layers = documents_in(file).with_context(|| format!("in its {FILE}"))?;
        let has_secret = layers.iter().any(|it| is_set(&it["sources"]["clusterApi"]["kubeconfig"]));
        (layers, has_secret)
    } else if is_values {
        let has_secret = is_set(&document["clusterApi"]["kubeconfigSecret"]["name"]);
        (vec![document["config"].take()], has_secret)
    } else {
        return Ok(vec![document]);
    };
    // Only the pods have the management cluster's kubeconfig, so the ledgers speak for its Machines.
    layers.extend(has_secret.then(|| json!({"sources": {"clusterApi": {"mode": "disabled"}}})));
    Ok(layers)
}
