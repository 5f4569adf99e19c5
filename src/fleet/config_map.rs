//! Finds the agents' guard and sources in the chart's ConfigMap.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    cluster::Cluster,
    config::{Config, Origin},
    snapshot::Resource,
};

const BINDINGS: Resource = Resource {
    group: "rbac.authorization.k8s.io",
    versions: &["v1"],
    kind: "ClusterRoleBinding",
    plural: "clusterrolebindings",
};
const CONFIG_MAPS: Resource =
    Resource { group: "", versions: &["v1"], kind: "ConfigMap", plural: "configmaps" };
/// It names the pods' ServiceAccount, and so their namespace. A search by label would also find a
/// ConfigMap that any tenant has made in a namespace of their own.
const BINDING: &str = "nodeward-read-nodes";
/// The ConfigMap's name, and its namespace in `install.yaml`.
const NAME: &str = "nodeward";

/// None if there is none, or the caller may not read it.
pub async fn find(cluster: &Cluster) -> Result<Option<Config>> {
    let binding = read(cluster, BINDINGS, None, BINDING).await?.unwrap_or_default();
    let mut subjects = binding["subjects"].as_array().into_iter().flatten();
    let account = subjects.find(|it| it["kind"] == "ServiceAccount" && it["name"] == NAME);
    let namespace = account.and_then(|it| it["namespace"].as_str()).unwrap_or(NAME);
    let Some(map) = read(cluster, CONFIG_MAPS, Some(namespace), NAME).await? else {
        return Ok(None);
    };
    let place = format!("ConfigMap/{namespace}/{NAME}");
    let config = Config::of_config_map(map).with_context(|| format!("cannot use {place}"))?;
    Ok(Some(Config { origin: Origin::Cluster(place), ..config }))
}

async fn read(
    cluster: &Cluster,
    resource: Resource,
    namespace: Option<&str>,
    name: &str,
) -> Result<Option<Value>> {
    match cluster.read_json(resource, namespace, name).await {
        Err(failure) if matches!(failure.code(), Some(403 | 404)) => Ok(None),
        json => {
            let json = json.with_context(|| format!("cannot read {}/{name}", resource.kind))?;
            Ok(json.map(|json| json.parse()).transpose()?)
        }
    }
}
