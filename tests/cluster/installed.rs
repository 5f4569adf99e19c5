//! The chart on a real API server: what its permissions are enough for.

use serde_json::json;
use testbed::{Api, VolumeGroup};

use crate::support::*;

#[test]
fn every_source_works_on_what_the_chart_grants() {
    let cluster = Cluster::bare();
    let exporter = cluster.node_exporter().unwrap();
    exporter.export("node_load1 9").unwrap();
    let state = tempfile::tempdir().unwrap();
    let config = cluster.release(&format!(
        "{{systemd: {{enrolledHosts: true, unenrolledHosts: true}},
           config: {{metrics: {{url: '{}', prefix: node_}}, sources: {{
             policy: {{holdDeletion: true}}, bootc: {{mode: enforce}}, tas: {{mode: enforce}}, nvidia: {{mode: enforce}},
             lvms: {{mode: enforce, namespace: default, sweepInterval: 1s, departedGrace: 1s}},
             clusterApi: {{mode: enforce, namespace: default, clusterName: production}}}}}}}}",
        exporter.url
    ));
    let taints_at_first = "[{key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule},
        {key: example.com/not-ready, effect: NoSchedule},
        {key: nodeward.dev/storage-not-ready, effect: NoSchedule},
        {key: node.kubernetes.io/not-ready, effect: NoExecute, timeAdded: '2026-01-01T00:00:00Z'}]";
    let nodes = ["worker-1", "worker-2"];
    // Before the other CRDs exist, so that the agents have to confirm their absence.
    let agents = [0, 1].map(|n| {
        let (node, identity) = (nodes[n], Identity::BOTH[n]);
        let labels =
            "{example.com/pool: storage, feature.node.kubernetes.io/pci-10de.present: 'true'}";
        cluster.register(node, labels, taints_at_first);
        cluster.patch_node(node, json!({"spec": {"providerID": format!("docker:////{node}")}}));
        cluster.connect(identity, node);
        let credentials = cluster.credentials(identity, node);
        let mut config = yaml(&config);
        config["stateDir"] = json!(state.path().join(node));
        let config = config.to_string();
        let mut agent = cluster.spawn_as(&credentials, node, &config, &[]);
        agent.says("and its owners.");
        agent
    });

    for project in ["bootc", "tas", "nvidia", "lvms"] {
        cluster.install(project).unwrap();
    }
    let group = VolumeGroup::create(&cluster.api, "default", "vg1", json!({})).unwrap();
    group.arrive([nodes[0], nodes[1], "departed"]).unwrap();
    cluster.install_cluster_api("v1beta2").unwrap();
    let machine = include_str!("../../examples/cluster-api-machine.yaml");
    let held = [
        include_str!("../../examples/fast-storage.yaml"),
        include_str!("../../examples/bootc-pool.yaml"),
    ];
    let others = [
        include_str!("../../examples/tas-policy.yaml"),
        include_str!("../../examples/nvidia-cluster-policy.yaml"),
        machine,
        &machine.replace("worker-1", "worker-2"),
    ];
    held.iter().chain(&others).for_each(|example| cluster.api.apply(example).unwrap());
    for node in nodes {
        for (key, value) in [
            ("example.com/storage", "fast"),
            ("node-role.kubernetes.io/worker", ""),
            (MANAGED, ""),
            ("overloaded", "violating"),
            ("nvidia.com/gpu.deploy.driver", "true"),
            (STATE, "ok"),
        ] {
            cluster.await_label(node, key, Some(value));
        }
        let left = ["node.kubernetes.io/not-ready", "example.com/storage"];
        cluster.await_taints(node, &left);
        let record = state.path().join(node).join("lvms").join(&group.uid).join("record.json");
        until("the marker is recorded", || record.exists());
        group.unmark(node).unwrap();
    }
    until("the markers are back, and the departed node is swept", || {
        group.markers().unwrap() == nodes && group.finalizers().unwrap() == nodes
    });
    for owner in held.map(yaml) {
        let stored = || cluster.api.find(&Api::path(&owner).unwrap()).unwrap();
        until("the owner is held", || stored().unwrap()["metadata"]["finalizers"].is_array());
        cluster.delete(&owner);
        until("the hold has ended", || stored().is_none());
    }
    for (node, agent) in nodes.into_iter().zip(agents) {
        agent.stop();
        let requests = cluster.requests(node).unwrap();
        // The dry runs are this test's own.
        let refused = requests.iter().filter(|r| r.code == 403 && !r.uri.contains("dryRun"));
        assert_eq!(refused.map(|request| &request.uri).collect::<Vec<_>>(), [""; 0]);
        assert!(requests.iter().any(|request| request.resource == "customresourcedefinitions"));
    }

    // A host that is not enrolled has only its kubelet's own rights on the Node.
    cluster.register("plain", "{}", "[]");
    cluster.policy("plain", "{allNodes: true, labels: {example.com/a: b}}");
    let kubelet = cluster.kubelet_kubeconfig("plain").unwrap();
    let _agent = cluster.spawn_as(&kubelet, "plain", "", &[]);
    cluster.await_label("plain", "example.com/a", Some("b"));
}
