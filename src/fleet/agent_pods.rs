//! Tells from the chart's DaemonSet which agents are down. An idle agent makes no request and
//! writes nothing, so its pod is all that there is to look at. A systemd unit leaves no such sign.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{progress::State, tally::Status};
use crate::{
    cluster::{Cluster, Detail, Failure, Selection},
    snapshot::{Meta, Resource},
};

const DAEMON_SETS: Resource =
    Resource { group: "apps", versions: &["v1"], kind: "DaemonSet", plural: "daemonsets" };
const PODS: Resource = Resource { group: "", versions: &["v1"], kind: "Pod", plural: "pods" };
/// The chart's DaemonSet has this label, and selects its pods by it.
const LABEL: &str = "app.kubernetes.io/name=nodeward";

/// By node, why its agent seems not to run. It is empty for a caller that may not read the pods.
pub async fn down(cluster: &Cluster, status: &Status) -> BTreeMap<Arc<str>, String> {
    let stragglers = status.owners.iter().flat_map(|owner| &owner.stragglers);
    let pending =
        Vec::from_iter(stragglers.filter(|it| it.state == State::Pending).map(|it| &it.node));
    let pods = agent_pods(cluster, !pending.is_empty()).await.ok().flatten();
    let Some(mut pods) = pods else { return BTreeMap::new() };
    for node in pending {
        let why = || Some("it has no agent's pod, and no other agent has acted".into());
        pods.entry(node.clone()).or_insert_with(why);
    }
    pods.into_iter().filter_map(|(node, why)| Some((node, why?))).collect()
}

/// For each node with an agent's pod, what is wrong with that pod, if anything. The whole is None
/// if there is no DaemonSet, or if all its pods are Ready and no node is pending.
async fn agent_pods(
    cluster: &Cluster,
    is_any_pending: bool,
) -> Result<Option<BTreeMap<Arc<str>, Option<String>>>, Failure> {
    let labelled = |resource| Selection {
        labels: Some(LABEL.into()),
        ..cluster.select(resource, Detail::Whole)
    };
    let mut found = None;
    labelled(DAEMON_SETS)
        .list(|meta, json| found = meta.namespace.zip(json.parse::<Value>().ok()))
        .await?;
    let is_whole =
        |set: &Value| set["status"]["numberReady"] == set["status"]["desiredNumberScheduled"];
    let Some((namespace, _)) = found.filter(|(_, set)| is_any_pending || !is_whole(set)) else {
        return Ok(None);
    };

    let mut pods = BTreeMap::new();
    let selection = labelled(PODS).within(PODS, &namespace);
    let keep = |meta: Meta, json: &str| {
        let pod: Value = json.parse().unwrap_or_default();
        let is_an_agent = pod["metadata"]["ownerReferences"][0]["kind"] == DAEMON_SETS.kind;
        let Some(node) = pod["spec"]["nodeName"].as_str().filter(|_| is_an_agent) else { return };
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
        let why = || Some(format!("its pod {namespace}/{} is not Ready", meta.name));
        // During an update a node can have two pods, and one that is Ready is enough.
        pods.entry(node.into()).or_insert_with(why).take_if(|_| is_ready);
    };
    selection.list(keep).await?;
    Ok(Some(pods))
}
