//! Finds the agents' configuration in what a pipeline has: the chart's values, or its ConfigMap.

use anyhow::{Context, Result};
use serde_json::Value;

use super::layers::{documents_in, is_setting};

/// The file in the chart's ConfigMap.
const FILE: &str = "config.yaml";
/// Keys of the chart's values. Those named after a source are not among them, because alone they
/// are more likely a configuration that lacks `sources`.
const KEYS: [&str; 13] = [
    "apiServer",
    "config",
    "daemonSet",
    "facts",
    "flowControl",
    "image",
    "imagePullSecrets",
    "journal",
    "monitoring",
    "namespace",
    "openshift",
    "policies",
    "systemd",
];

/// The layers that a document stands for. One that is not the chart's stands for itself.
pub fn layers(mut document: Value) -> Result<Vec<Value>> {
    if document["kind"] == "ConfigMap" {
        let file = document["data"][FILE].as_str();
        let file = file.with_context(|| format!("this ConfigMap has no {FILE}"))?;
        return documents_in(file).with_context(|| format!("in its {FILE}"));
    }
    let keys = || document.as_object().into_iter().flat_map(|members| members.keys());
    let is_values =
        keys().any(|key| KEYS.contains(&key.as_str())) && !keys().any(|key| is_setting(key));
    Ok(vec![if is_values { document["config"].take() } else { document }])
}
