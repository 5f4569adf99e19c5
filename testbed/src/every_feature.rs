//! One set-up that has an agent use nfd, slots, checks, conditions, resources, an inventory and a
//! taint for every boot, for tests and benchmarks that are about something else.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Api, ControlPlane, Reply, Server, build_host,
    node::{condition, has_taint},
    until,
};

const OWNERS: &str = include_str!("every_feature.yaml");
const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/nodeward-slots/leases";

/// A host, which any number of agents can share, and owners that select every node.
pub struct EveryFeature {
    host: TempDir,
    /// What the checks of a port reach.
    daemon: Server,
}

impl EveryFeature {
    /// The start-up taint. It waits for the host's file [`Self::STARTED`].
    pub const GATE: &str = "example.com/starting";
    pub const STARTED: &str = "run/started";

    /// The cluster must have the NodePolicy CRD. It gets the other CRDs, and the owners.
    pub fn install(plane: &ControlPlane) -> Result<Self> {
        let files = json!({
            BOOT_ID: "first",
            Self::STARTED: "",
            "etc/kubernetes/node-feature-discovery/features.d/site": "rack=r1",
        });
        let features = Self {
            host: build_host(&json!({"files": files, "dirs": ["etc/nodeward/facts.d"]}))?,
            daemon: Server::start(false, |_, _| Reply::Whole(200, String::new()))?,
        };
        plane.install("nfd")?;
        plane.api.apply(include_str!("../../daemonset/files/inventory-crd.yaml"))?;
        features.apply_owners(&plane.api)?;
        Ok(features)
    }

    pub fn apply_owners(&self, api: &Api) -> Result<()> {
        api.apply(&OWNERS.replace("PORT", &self.daemon.port.to_string()))
    }

    /// Deletes those of the owners that still exist.
    pub fn delete_owners(&self, api: &Api) -> Result<()> {
        for owner in serde_saphyr::from_multiple::<Value>(OWNERS)? {
            let path = Api::path(&owner)?;
            if api.find(&path)?.is_some() {
                api.delete(&path)?;
            }
        }
        Ok(())
    }

    /// What turns the features on, in an agent's configuration or the chart's.
    pub fn settings() -> Value {
        let nfd = json!({"mode": "enforce", "defaultLabels": false});
        let sources = json!({"policy": {"checks": true}, "nfd": nfd});
        json!({"inventory": true, "nodeStatus": true, "sources": sources})
    }

    /// An agent's configuration.
    pub fn config(&self) -> Value {
        let mut config = Self::settings();
        config["hostRoot"] = json!(self.host.path());
        config
    }

    pub fn host(&self) -> &Path {
        self.host.path()
    }

    /// Gives the host a new boot, in which it has not yet started. Its agents must have ended.
    pub fn reboot(&self) -> Result<()> {
        fs::remove_file(self.host().join(Self::STARTED))?;
        Ok(fs::write(self.host().join(BOOT_ID), fastrand::u64(..).to_string())?)
    }

    /// Whether the Node has all that the owners give, and is open.
    pub fn are_on(node: &Value) -> bool {
        let labels = &node["metadata"]["labels"];
        labels["example.com/rack"] == "r1"
            && labels["example.com/checked"] == "true"
            && node["status"]["capacity"]["example.com/dongle"] == "2"
            && condition(node, "Checked")["reason"] == "ChecksPass"
            && !has_taint(node, Self::GATE)
    }

    /// Waits until [`Self::are_on`] is true, and the node has its inventory and no slot but the
    /// limit's. Returns the resource versions of those two.
    pub fn await_on(api: &Api, node: &str) -> Result<Value> {
        let uid =
            api.await_node(node, "has every feature's keys", Self::are_on)?["metadata"]["uid"]
                .take();
        let is_own = |object: &Value| object["metadata"]["ownerReferences"][0]["uid"] == uid;
        let mut own = Vec::new();
        until(&format!("{node} has its inventory and one slot"), || {
            let inventory =
                api.find(&format!("/apis/nodeward.dev/v1alpha1/nodeinventories/{node}"))?;
            own = Self::slots(api)?.into_iter().chain(inventory).filter(is_own).collect();
            Ok(own.len() == 2 && own[1]["kind"] == "NodeInventory")
        })?;
        Ok(own.iter().map(|it| it["metadata"]["resourceVersion"].clone()).collect())
    }

    pub fn slots(api: &Api) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(api.get(LEASES)?["items"].take())?)
    }
}
