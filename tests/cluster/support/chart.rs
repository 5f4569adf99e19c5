//! The chart, rendered or installed, and the two identities that it knows.

use std::path::PathBuf;

use serde_json::{Value, json};
use testbed::Api;

use super::*;

pub const NAMESPACE: &str = "nodeward";

/// The objects for these values, in Helm's order. An error has Helm's words.
pub fn render(values: &str) -> anyhow::Result<Vec<Value>> {
    Ok(objects(&testbed::render_chart(values)?))
}

/// Each document, with a List's items in its place.
pub fn objects(manifests: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
    let items = |object: Value| object["items"].as_array().cloned().unwrap_or(vec![object]);
    documents.into_iter().filter(|document| !document.is_null()).flat_map(items).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Identity {
    Pod,
    Enrolled,
}

impl Identity {
    pub const BOTH: [Self; 2] = [Self::Pod, Self::Enrolled];
}

impl Cluster {
    /// Installs or upgrades the chart, and returns the configuration that its pods would have.
    /// All its admission policies are in force by then.
    pub fn release(&self, values: &str) -> String {
        self.install_chart(values).unwrap();
        self.await_admission().unwrap();
        let map = self.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/nodeward"));
        // The agents of all tests share this machine's ports.
        map.unwrap()["data"]["config.yaml"].as_str().unwrap().replace("127.0.0.1:9712", "")
    }

    /// A kubeconfig for the agent of a Node that exists.
    pub fn credentials(&self, identity: Identity, node: &str) -> PathBuf {
        match identity {
            Identity::Pod => self.pod_kubeconfig(NAMESPACE, Some(node)).unwrap(),
            Identity::Enrolled => {
                self.nodeward(&format!("enroll {node}")).ok();
                self.enrolled_kubeconfig(node, node).unwrap()
            }
        }
    }

    /// Returns once the server has this agent's grants, and holds it to the policy for Nodes.
    pub fn connect(&self, identity: Identity, node: &str) -> Api {
        let api = Api::connect(&self.credentials(identity, node)).unwrap();
        until("the admission policy is in force", || {
            let cordon = json!({"spec": {"unschedulable": true}});
            denial(&api, &node_path(node), cordon).is_some_and(|why| why.contains("nodeward-nodes"))
        });
        api
    }
}

pub fn node_path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

/// The server's words if it would refuse this patch.
pub fn denial(api: &Api, path: &str, patch: Value) -> Option<String> {
    api.try_patch(path, &patch).err().map(|error| error.root_cause().to_string())
}

/// `why` is the server's refusal, which must be there and have these words.
#[track_caller]
pub fn assert_refused(why: Option<String>, words: &str) {
    assert!(why.as_ref().is_some_and(|why| why.contains(words)), "{words}: {why:?}");
}
