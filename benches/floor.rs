//! The least that any agent must do, for the benchmark to measure nodeward against: watch its Node
//! and the policies, and send one patch. It keeps no ledger, so it owns a prefix. It survives no
//! fault and checks nothing.

use std::{collections::BTreeMap, env};

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, Stream, StreamExt, stream};
use http::Request;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};

const PREFIX: &str = "bench.example.com/";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Labels = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Object,
}

/// A Node or a policy.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_selector: BTreeMap<String, Labels>,
    labels: Labels,
    taints: Vec<Value>,
    startup_taints: Vec<Value>,
}

/// What there is, and what follows. The stream has None if the server ends it.
async fn watch(
    client: &Client,
    path: &str,
) -> Result<(Vec<Object>, impl Stream<Item = Option<Event>> + use<>)> {
    #[derive(Deserialize)]
    struct List {
        metadata: Metadata,
        items: Vec<Object>,
    }
    let List { metadata, items } = client.request(Request::get(path).body(Vec::new())?).await?;
    let path = format!("{path}&watch=true&resourceVersion={}", metadata.resource_version);
    let lines = client.request_stream(Request::get(path).body(Vec::new())?).await?.lines();
    Ok((
        items,
        lines.map(|line| serde_json::from_str(&line.ok()?).ok()).chain(stream::iter([None])),
    ))
}

fn patch(node: &Object, policies: &BTreeMap<String, Spec>) -> Option<Value> {
    let has = |(key, value): (&String, &String)| node.metadata.labels.get(key) == Some(value);
    let selecting =
        || policies.values().filter(|spec| spec.node_selector.values().flatten().all(has));
    let ours = node.metadata.labels.keys().filter(|key| key.starts_with(PREFIX));
    let mut labels: BTreeMap<_, _> = ours.map(|key| (key, None)).collect();
    labels.extend(selecting().flat_map(|spec| &spec.labels).map(|(key, value)| (key, Some(value))));
    labels.retain(|key, value| node.metadata.labels.get(*key) != *value);
    let stays = |taint: &&Value| !selecting().any(|spec| spec.startup_taints.contains(taint));
    let taints: Vec<_> = node.spec.taints.iter().filter(stays).collect();

    let metadata = json!({"resourceVersion": node.metadata.resource_version, "labels": labels});
    match taints.len() == node.spec.taints.len() {
        true => (!labels.is_empty()).then(|| json!({"metadata": metadata})),
        false => Some(json!({"metadata": metadata, "spec": {"taints": taints}})),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (name, client) = (env::args().nth(1).context("no node")?, Client::try_default().await?);
    let (policies, of_policies) =
        watch(&client, "/apis/nodeward.dev/v1alpha1/nodepolicies?").await?;
    let own = format!("/api/v1/nodes?fieldSelector=metadata.name%3D{name}");
    let (mut nodes, of_node) = watch(&client, &own).await?;
    let mut policies =
        policies.into_iter().map(|policy| (policy.metadata.name, policy.spec)).collect();
    let (mut node, mut events) =
        (nodes.pop(), std::pin::pin!(stream::select(of_policies, of_node)));
    println!("Watching its Node and its owners.");
    loop {
        if let Some(patch) = node.as_ref().and_then(|node| patch(node, &policies)) {
            let request = Request::patch(format!("/api/v1/nodes/{name}?fieldManager=floor"))
                .header("content-type", "application/merge-patch+json")
                .header("accept", METADATA);
            client.request_text(request.body(patch.to_string().into())?).await?;
            node = None;
        }
        let Event { r#type, object } =
            events.next().await.flatten().context("a watch has ended")?;
        match (object.kind == "Node", r#type == "DELETED") {
            (true, is_gone) => node = (!is_gone).then_some(object),
            (false, true) => drop(policies.remove(&object.metadata.name)),
            (false, false) => drop(policies.insert(object.metadata.name, object.spec)),
        }
    }
}
