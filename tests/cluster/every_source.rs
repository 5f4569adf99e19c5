//! All sources on one node, each with its example.

use serde_json::json;

use crate::support::*;

#[test]
fn five_sources_and_the_chains_between_them_share_one_write() {
    let cluster = Cluster::with_bootc();
    ["tas", "nvidia"].iter().for_each(|project| cluster.install(project).unwrap());
    cluster.install_cluster_api("v1beta2").unwrap();
    for example in [
        include_str!("../../examples/fast-storage.yaml"),
        include_str!("../../examples/bootc-pool.yaml"),
        include_str!("../../examples/tas-policy.yaml"),
        include_str!("../../examples/cluster-api-machine.yaml"),
        include_str!("../../examples/nvidia-cluster-policy.yaml"),
    ] {
        cluster.kubectl(&["apply", "-f", "-"], example).unwrap();
    }
    // A source that reads the real Node follows a policy in the same write too.
    cluster.policy("gpu", "{allNodes: true, labels: {nvidia.com/mig.capable: 'true'}}");
    let exporter = cluster.node_exporter().unwrap();
    exporter.export("node_load1 9").unwrap();
    cluster.register(
        "worker-1",
        "{example.com/pool: storage, feature.node.kubernetes.io/pci-10de.present: 'true'}",
        "[{key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule}, {key: example.com/not-ready, effect: NoSchedule}]",
    );
    cluster.patch_node("worker-1", json!({"spec": {"providerID": "docker:////worker-1"}}));
    let config = format!(
        "{{metrics: {{url: '{}', prefix: node_}},
          sources: {{bootc: {{mode: enforce}}, tas: {{mode: enforce}}, nvidia: {{mode: enforce}},
            clusterApi: {{mode: enforce, namespace: default, clusterName: production}}}}}}",
        exporter.url
    );

    for _ in 0..2 {
        cluster.run("worker-1", &config).stop();
        let node = cluster.node("worker-1");
        for (key, value) in [
            ("example.com/storage", "fast"),
            ("node-role.kubernetes.io/worker", ""),
            // The pool selects on the Machine's label.
            (MANAGED, ""),
            ("overloaded", "violating"),
            ("nvidia.com/gpu.deploy.mig-manager", "true"),
            (STATE, "ok"),
        ] {
            assert_eq!(label(&node, key), Some(value), "{key}");
        }
        assert_eq!((taints(&node), cluster.writes("worker-1")), (vec!["example.com/storage"], 1));
    }

    // With the defaults, the other four make no request and keep their keys.
    let earlier = cluster.requests("worker-1").unwrap().len();
    cluster.run("worker-1", "").stop();
    for request in cluster.requests("worker-1").unwrap().split_off(earlier) {
        assert!(
            matches!(&*request.resource, "nodes" | "nodepolicies" | "leases")
                && !request.is_write(),
            "{request:?}"
        );
    }
}
