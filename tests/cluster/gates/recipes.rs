//! The recipes of `docs/guides/recipes.md` for a node's start, each in its scene.

use super::*;

const NONE: [&str; 0] = [];

#[test]
fn a_gpu_node_opens_when_its_network_its_storage_and_its_gpus_are_there_in_each_boot() {
    const TAINT: &str = "readiness.k8s.io/gpu-node";
    let (cluster, mut host) = (Cluster::new(), Host::new());
    let registered = format!("[{{key: {TAINT}, value: pending, effect: NoSchedule}}]");
    cluster.register("a", "{example.com/pool: gpu}", &registered);
    cluster.apply(&recipe("gpu-node-ready"));
    let daemons = ["cilium", "nvidia-device-plugin-daemonset", "ebs-csi-node"];
    assert_eq!(cluster.settle(&host), [TAINT]);
    assert_eq!(label(&cluster.node("a"), STATE), Some("waiting"));
    daemons.iter().for_each(|set| cluster.daemon(set, Some(host.now)));
    host.report(&cluster, "{nvidia.com/gpu: '8'}");
    assert_eq!(cluster.settle(&host), [TAINT]);
    cluster.register_drivers("a", &["ebs.csi.aws.com"]);
    assert_eq!(cluster.settle(&host), NONE);

    // Every report is still as it was, and says that all is well.
    host.reboot();
    assert_eq!(cluster.settle(&host), [TAINT]);
    assert_eq!(cluster.node("a")["spec"]["taints"], yaml(&registered));
    host.report(&cluster, "{nvidia.com/gpu: '8'}");
    daemons[..2].iter().for_each(|set| cluster.daemon(set, Some(host.now)));
    assert_eq!(cluster.settle(&host), [TAINT]);
    host.report(&cluster, "{nvidia.com/gpu: '0'}");
    cluster.daemon(daemons[2], Some(host.now));
    let _agent = cluster.run("a", &host.config());
    assert_eq!(taints(&cluster.node("a")), [TAINT]);
    host.report(&cluster, "{nvidia.com/gpu: '8'}");
    assert_eq!(label(&cluster.await_taints("a", &[]), STATE), Some("ok"));
}

#[test]
fn a_node_opens_in_the_write_that_follows_its_provisioners_label() {
    let cluster = Cluster::new();
    let gate = cluster.api.apply_object(&recipe("provisioned")).unwrap();
    cluster.apply(&recipe("batch-pool"));
    for (node, pool, expected) in [("a", "batch", &["example.com/batch"][..]), ("b", "web", &[])] {
        cluster.api.register(node, json!({}), gate["spec"]["startupTaints"].clone()).unwrap();
        let _agent = cluster.run(node, "");
        assert_eq!(taints(&cluster.node(node)), ["example.com/unprovisioned"]);
        cluster.set_label(node, "example.com/pool", Some(pool));
        assert_eq!(taints(&cluster.await_label(node, STATE, Some("ok"))), expected);
        assert_eq!(cluster.writes(node), 2);
    }
}

#[test]
fn karpenters_start_up_taint_goes_once_karpenter_has_registered_the_node() {
    let (cluster, host) = (Cluster::new(), Host::new());
    let startup = recipe("default")["spec"]["template"]["spec"]["startupTaints"][0].take();
    let unregistered = json!({"key": "karpenter.sh/unregistered", "effect": "NoExecute"});
    let labels = json!({"karpenter.sh/nodepool": "default"});
    cluster.api.register("a", labels, json!([startup, unregistered])).unwrap();
    cluster.apply(&recipe("karpenter-ready"));
    cluster.daemon("cilium", Some(host.now));
    let _agent = cluster.run("a", &host.config());
    assert_eq!(taints(&cluster.node("a")).len(), 2);

    let metadata = json!({"labels": {"karpenter.sh/registered": "true"}});
    cluster.patch_node("a", json!({"metadata": metadata, "spec": {"taints": [startup]}}));
    assert_eq!(label(&cluster.await_taints("a", &[]), STATE), Some("ok"));
}

#[test]
fn the_autoscalers_taints_need_no_change_of_the_guard() {
    const STARTING: &str = "startup-taint.cluster-autoscaler.kubernetes.io/network";
    const AILING: &str = "status-taint.cluster-autoscaler.kubernetes.io/read-only";
    let (cluster, host) = (Cluster::new(), Host::new());
    cluster.register("a", "{}", &format!("[{{key: {STARTING}, effect: NoSchedule}}]"));
    ["network-ready", "read-only"].iter().for_each(|name| cluster.apply(&recipe(name)));
    let _agent = cluster.run("a", &host.config());
    assert_eq!(taints(&cluster.node("a")), [STARTING]);
    cluster.daemon("cilium", Some(host.now));
    cluster.await_taints("a", &[]);
    let status = json!({"conditions": [{"type": "ReadonlyFilesystem", "status": "True"}]});
    cluster.api.patch("/api/v1/nodes/a/status", &json!({"status": status})).unwrap();
    assert_eq!(label(&cluster.await_taints("a", &[AILING]), STATE), Some("ok"));
}
