//! The team's cluster, and short forms for what the team does and sees.

use std::{collections::BTreeSet, fmt::Debug, fs, ops::Deref, path::Path};

use serde_json::{Value, json};
use testbed::{History, Images, Kubelet};

use crate::support::*;

pub const A: &str = "node-a";
pub const B: &str = "node-b";
pub const C: &str = "node-c";
pub const NODES: [&str; 3] = [A, B, C];

pub struct Team {
    /// Each Node's [`keys`] before nodeward was installed.
    pub registered: [BTreeSet<String>; 3],
    values: Value,
    history: History,
    kubelets: [Kubelet; 3],
    cluster: Cluster,
}

impl Deref for Team {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Team {
    /// Its nodes have registered with these taints, and its vendors have installed their CRDs.
    pub fn new(images: &Images, taints: Value) -> Self {
        let cluster = Cluster::new();
        ["nfd", "nvidia"].iter().for_each(|project| cluster.install(project).unwrap());
        cluster.api.apply(include_str!("../../../examples/nvidia-cluster-policy.yaml")).unwrap();
        let history = cluster.api.history().unwrap();
        let archives = ["pause", "agent"].map(|name| images.archive(name));
        let kubelets = NODES.map(|node| cluster.kubelet(node, taints.clone(), &archives).unwrap());
        let registered = NODES.map(|node| keys(&cluster.api.node(node).unwrap()));
        let values = serde_saphyr::from_str(include_str!("values.yaml")).unwrap();
        Self { registered, values, history, kubelets, cluster }
    }

    pub fn release(&self) {
        self.install_chart(&self.values.to_string()).unwrap();
    }

    pub fn release_policy(&mut self, name: &str, spec: Value) {
        self.values["policies"][name] = spec;
        self.release();
    }

    /// Runs a script on the administrator's machine, in the folder with `values.yaml`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.shell(&Path::new(ROOT).join("tests/privileged/week"), script).unwrap()
    }

    pub fn kubelet(&self, node: &str) -> &Kubelet {
        &self.kubelets[place(node)]
    }

    pub fn reboot(&mut self, node: &str) {
        self.cluster.reboot(&mut self.kubelets[place(node)]).unwrap();
    }

    /// Writes a file on a node.
    pub fn write(&self, node: &str, path: &str, text: &str) {
        fs::write(self.kubelet(node).path(path), text).unwrap();
    }

    pub fn node(&self, name: &str) -> Value {
        self.api.node(name).unwrap()
    }

    /// How many writes of its Node by the node's agent took effect.
    pub fn writes(&self, node: &str) -> usize {
        self.accepted_node_writes(node).unwrap()
    }

    pub fn set_condition(&self, node: &str, condition: Value) {
        let patch = json!({"status": {"conditions": [condition]}}).to_string();
        self.kubectl(&["patch", "node", node, "--subresource=status", "-p", &patch], "").unwrap();
    }

    fn nodes_that(&self, test: impl Fn(&Value) -> bool) -> Vec<&'static str> {
        NODES.into_iter().filter(|node| test(&self.node(node))).collect()
    }

    /// Those of which some version since their registration passes the test.
    pub fn nodes_that_ever(&self, test: impl Fn(&Value) -> bool) -> Vec<&'static str> {
        NODES.into_iter().filter(|node| self.history.of(node).unwrap().iter().any(&test)).collect()
    }

    /// Waits until just these nodes pass the test.
    #[track_caller]
    pub fn await_nodes<const N: usize>(
        &self,
        what: &str,
        nodes: [&str; N],
        test: impl Fn(&Value) -> bool,
    ) {
        await_seen(
            &format!("just {nodes:?} {what}"),
            || self.nodes_that(&test),
            |seen| *seen == nodes,
        );
    }

    /// Waits until just `N` nodes pass the test, whichever they are.
    #[track_caller]
    pub fn await_some<const N: usize>(
        &self,
        what: &str,
        test: impl Fn(&Value) -> bool,
    ) -> [&'static str; N] {
        let what = format!("just {N} nodes {what}");
        await_seen(&what, || self.nodes_that(&test), |seen| seen.len() == N).try_into().unwrap()
    }

    /// Each slot's holder and UID, sorted.
    pub fn slots(&self) -> Vec<[String; 2]> {
        let leases =
            self.items("/apis/coordination.k8s.io/v1/leases?labelSelector=nodeward.dev/holder");
        let slot = |it: &Value| [&it["spec"]["holderIdentity"], &it["metadata"]["uid"]].map(text);
        BTreeSet::from_iter(leases.iter().map(slot)).into_iter().collect()
    }

    #[track_caller]
    pub fn await_holders<const N: usize>(&self, nodes: [&str; N]) {
        let are_theirs =
            |slots: &Vec<[String; 2]>| slots.iter().map(|[holder, _]| holder).eq(nodes);
        await_seen(&format!("just {nodes:?} hold slots"), || self.slots(), are_theirs);
    }

    /// The type, reason and message of the policy's true condition, unless its status is behind.
    pub fn status(&self, policy: &str) -> Option<[String; 3]> {
        let policy =
            self.api.get(&format!("/apis/nodeward.dev/v1alpha1/nodepolicies/{policy}")).unwrap();
        let status = &policy["status"];
        let verdict = status["conditions"].as_array()?.iter().find(|it| it["status"] == "True")?;
        (status["observedGeneration"] == policy["metadata"]["generation"])
            .then(|| ["type", "reason", "message"].map(|field| text(&verdict[field])))
    }

    /// Returns the message.
    #[track_caller]
    pub fn await_status(&self, policy: &str, kind: &str, reason: &str) -> String {
        let is_wanted =
            |seen: &Option<[String; 3]>| seen.as_ref().is_some_and(|it| it[..2] == [kind, reason]);
        let [.., message] =
            await_seen(&format!("{policy} is {kind}: {reason}"), || self.status(policy), is_wanted)
                .unwrap();
        message
    }

    /// Waits until the publisher is running, and returns its node and its container's ID.
    pub fn await_publisher(&self) -> (&'static str, String) {
        let pods = "/api/v1/namespaces/nodeward/pods?labelSelector=app.kubernetes.io/name%3Dnodeward-publisher";
        let container = |pod: &Value| pod["status"]["containerStatuses"][0].clone();
        let is_running = |pod: &Value| container(pod)["state"]["running"].is_object();
        let pod = await_seen("the publisher runs", || self.items(pods).remove(0), is_running);
        let id = text(&container(&pod)["containerID"]).replace("containerd://", "");
        (NODES[place(&text(&pod["spec"]["nodeName"]))], id)
    }

    fn items(&self, list: &str) -> Vec<Value> {
        serde_json::from_value(self.api.get(list).unwrap()["items"].take()).unwrap()
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if std::thread::panicking() {
            NODES.iter().for_each(|node| println!("{node} has {:#?}", keys(&self.node(node))));
            let logs = "kubectl logs --namespace nodeward --selector app.kubernetes.io/name --prefix --tail 40";
            println!("{}", self.shell(Path::new(ROOT), logs).unwrap_or_default());
        }
    }
}

/// Looks until what it sees is as wanted, and returns that.
#[track_caller]
fn await_seen<T: Debug>(what: &str, look: impl Fn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let mut seen = None;
    let result = testbed::until(what, || Ok(wanted(seen.insert(look()))));
    assert!(result.is_ok(), "timed out waiting until {what}, and last saw {seen:?}");
    seen.unwrap()
}

fn place(node: &str) -> usize {
    NODES.iter().position(|name| *name == node).unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// All of a Node that an agent could change. Annotations, resources and conditions go by their
/// names alone, because the ledger and the kubelet's own change with time.
pub fn keys(node: &Value) -> BTreeSet<String> {
    let entries = |path: &str| node.pointer(path).and_then(Value::as_object).into_iter().flatten();
    let mut keys = BTreeSet::new();
    keys.extend(
        entries("/metadata/labels").map(|(key, value)| format!("label {key}={}", text(value))),
    );
    for path in ["/metadata/annotations", "/status/capacity", "/status/allocatable"] {
        keys.extend(entries(path).map(|(name, _)| format!("{path} {name}")));
    }
    let taint = |it: &Value| format!("taint {}={}", text(&it["key"]), text(&it["value"]));
    keys.extend(list(&node["spec"]["taints"]).map(taint));
    keys.extend(
        list(&node["status"]["conditions"]).map(|it| format!("condition {}", text(&it["type"]))),
    );
    keys
}
