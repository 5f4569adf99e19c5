//! The chart, installed by Helm on real kubelets that have no network plugin.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, net::UnixDatagram},
    path::Path,
};

use serde_json::{Value, json};
use testbed::{Kubelet, isolated};

use crate::support::*;

const NODES: [&str; 2] = ["node-a", "node-b"];
const DONGLE: &str = "example.com/dongle";
const POLICY: &str = "/apis/nodeward.dev/v1alpha1/nodepolicies/fast-storage";

impl Cluster {
    fn keys(&self, node: &str) -> ([Value; 5], Vec<String>) {
        let node = self.api.node(node).unwrap();
        let metadata = &node["metadata"];
        let [capacity, allocatable] = ["capacity", "allocatable"].map(|it| &node["status"][it]);
        let keys =
            [&metadata["labels"], &metadata["annotations"], capacity, allocatable, &node["spec"]];
        (keys.map(Value::clone), condition_types(&node).into_iter().map(str::to_owned).collect())
    }

    fn facts(&self, pod: &str) -> Value {
        self.run_kubectl(&format!("exec {pod} -- nodeward facts")).parse().unwrap()
    }

    fn writes(&self) -> [usize; 2] {
        NODES.map(|node| self.node_writes(node).unwrap())
    }
}

fn condition_types(node: &Value) -> Vec<&str> {
    let all = node["status"]["conditions"].as_array().into_iter().flatten();
    all.filter_map(|condition| condition["type"].as_str()).collect()
}

fn workload() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "workload", "namespace": "default"},
        "spec": {
            "hostNetwork": true,
            "containers": [{"name": "pause", "image": "localhost/pause:1", "imagePullPolicy": "Never",
                "resources": {"limits": {DONGLE: "2"}}}],
        },
    })
}

/// A socket where journald has its own, and as open.
fn journal(node: &Kubelet) -> UnixDatagram {
    let path = node.path("/run/systemd/journal/socket");
    let socket = UnixDatagram::bind(&path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
    socket.set_nonblocking(true).unwrap();
    socket
}

#[test]
fn the_chart_opens_tainted_nodes_upgrades_in_silence_and_uninstalls_cleanly() {
    let images = images();
    isolated(|| {
        let cluster = Cluster::new();
        let api = &cluster.api;
        let taint = json!([{"key": "example.com/not-ready", "effect": "NoSchedule"}]);
        let archives = ["pause", "agent"].map(|name| images.archive(name));
        let kubelets = NODES.map(|node| cluster.kubelet(node, taint.clone(), &archives).unwrap());
        let history = api.history().unwrap();
        let mut registered = NODES.map(|node| cluster.keys(node));

        assert!(kubelets.iter().all(|node| !node.path("/run/systemd").exists()));
        let held = json!({"policy": {"holdDeletion": true}});
        let pods = cluster.release(json!({"sources": held, "nodeStatus": true}));
        assert_eq!(pods.len(), 2);
        let service = api.get("/api/v1/namespaces/default/services/kubernetes").unwrap();
        let address = format!("https://{}", service["spec"]["clusterIP"].as_str().unwrap());
        pods.iter().for_each(|pod| cluster.await_log(pod, &address));
        let facts = cluster.facts(&pods[0]);
        // Some kernels show their configuration in /proc.
        let known = facts.as_object().unwrap().keys().filter(|part| *part != "kernelConfig");
        let known = Vec::from_iter(known);
        assert_eq!(known, ["bootId", "bootc", "cpuid", "kernel", "memoryBytes", "modules", "swap"]);
        api.create(&workload()).unwrap();
        let pod = || api.get("/api/v1/namespaces/default/pods/workload").unwrap();
        until("the workload is found unschedulable", || {
            let message = &pod()["status"]["conditions"][0]["message"];
            message.as_str().is_some_and(|text| text.contains("2 node(s) had untolerated taint"))
        });
        assert_eq!((&pod()["status"]["phase"], cluster.writes()), (&json!("Pending"), [0, 0]));

        // It comes after the pod, as after a restart of journald.
        let journal = journal(&kubelets[0]);
        let policy =
            "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: fast-storage},
            spec: {allNodes: true, labels: {example.com/storage: fast}, resources: {example.com/dongle: 2},
                   conditions: [{type: StorageIsFast}],
                   startupTaints: [{key: example.com/not-ready, effect: NoSchedule}]}}";
        api.apply(policy).unwrap();
        until("the workload runs", || pod()["status"]["phase"] == "Running");
        let labelled = |node: &Value| node["metadata"]["labels"]["example.com/storage"] == "fast";
        for node in NODES {
            api.await_node(node, "has its label", labelled).unwrap();
            let offers = |node: &Value| node["status"]["allocatable"][DONGLE] == "2";
            api.await_node(node, "has its resource allocatable", offers).unwrap();
            // The kubelet has reported since the agent wrote, and neither has undone the other.
            for version in history.of(node).unwrap() {
                let types = condition_types(&version);
                assert!(types.contains(&"Ready"), "{version}");
                assert!(types.contains(&"StorageIsFast") || !labelled(&version), "{version}");
                assert_eq!(labelled(&version), version["spec"]["taints"].is_null(), "{version}");
            }
        }
        let lifted = "Lifted taint example.com/not-ready:NoSchedule for NodePolicy/fast-storage.";
        pods.iter().for_each(|pod| cluster.await_log(pod, lifted));
        until("the node's journal has the lift", move || {
            let mut entry = [0; 4096];
            let length = journal.recv(&mut entry).unwrap_or(0);
            String::from_utf8_lossy(&entry[..length]).contains(lifted)
        });
        until("the policy is held", || {
            api.get(POLICY).unwrap()["metadata"]["finalizers"].is_array()
        });
        let policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
        for policy in api.get(policies).unwrap()["items"].as_array().unwrap() {
            assert_eq!(
                policy["status"]["typeChecking"],
                json!({}),
                "{}",
                policy["metadata"]["name"]
            );
        }

        let before = (NODES.map(|node| cluster.keys(node)), cluster.writes());
        assert!(before.1.iter().all(|&writes| writes > 0));
        // These nodes' /etc is read-only.
        let facts = json!({"enabled": true, "extended": true, "hostDir": "/var/lib/site"});
        // A name shows that the image, which has no C library, can resolve one.
        let by_name = json!({"host": "localhost", "port": 443});
        let config =
            json!({"sources": held, "nodeStatus": true, "log": {"level": "debug"}, "featuresDir": "/var/lib/features"});
        let rolled = cluster.release_with(config, facts, by_name);
        cluster.await_log(&rolled[0], "https://localhost");
        assert!(rolled.len() == 2 && rolled.iter().all(|pod| !pods.contains(pod)), "{rolled:?}");
        assert!(cluster.log(&rolled[0]).contains("The configuration is"));
        assert_eq!((NODES.map(|node| cluster.keys(node)), cluster.writes()), before);

        for node in &kubelets {
            fs::create_dir(node.path("/var/lib/site/facts.d")).unwrap();
            fs::write(node.path("/var/lib/site/facts.d/site"), "rack=r1\n").unwrap();
            fs::write(node.path("/run/nodeward/bootc.json"), BOOTC_STATUS).unwrap();
        }
        assert_knows_every_part(&cluster.facts(&rolled[0]));

        cluster.uninstall_chart().unwrap();
        assert_eq!((NODES.map(|node| cluster.keys(node)), cluster.writes()), before);
        let kinds = "clusterroles,clusterrolebindings,validatingadmissionpolicies,\
            validatingadmissionpolicybindings,flowschemas,prioritylevelconfigurations,crds";
        assert_eq!(
            cluster.run_kubectl(&format!("get {kinds} -l app.kubernetes.io/name=nodeward -o name")).trim(),
            "customresourcedefinition.apiextensions.k8s.io/nodepolicies.nodeward.dev"
        );
        assert!(api.get(POLICY).unwrap()["metadata"]["deletionTimestamp"].is_null());

        // The policy's finalizer would keep the CRD, if the cleanup left it.
        cluster.shell(Path::new(ROOT), "nodeward cleanup --all").unwrap();
        cluster.run_kubectl("delete crd nodepolicies.nodeward.dev --timeout=60s");
        registered.iter_mut().for_each(|([.., spec], _)| *spec = json!({}));
        assert_eq!(NODES.map(|node| cluster.keys(node)), registered);
    })
    .unwrap();
}
