//! The conditional policies of `docs/guides/recipes.md`, each in its scene.

use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

const BOOTC_STATUS: &str = include_str!("../../src/host/facts/tests/bootc-status.json");

/// Applies a recipe with this time in `field`. The server must also accept the recipe as it stands.
fn apply_with_time(cluster: &Cluster, name: &str, field: &str, time: &str) {
    let mut policy = recipe(name);
    // Under another name, as the policy may be there already.
    let mut copy = policy.clone();
    copy["metadata"]["name"] = json!("copy");
    cluster.api.try_create(&copy).unwrap();
    policy["spec"][field] = json!(time);
    cluster.apply(&policy);
}

#[test]
fn a_taint_is_lifted_when_both_daemons_are_ready_and_put_back_when_one_is_not() {
    const TAINT: &str = "readiness.k8s.io/daemons";
    let cluster = Cluster::new();
    cluster.register("a", "{}", &format!("[{{key: {TAINT}, effect: NoSchedule}}]"));
    cluster.kubectl(&["create", "serviceaccount", "default", "-n", "kube-system"], "").unwrap();
    let pod = |set: &str, node: &str, ready: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set, "uid": set, "controller": true});
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": format!("{set}-{node}"), "namespace": "kube-system", "ownerReferences": [owner]},
            "spec": {"nodeName": node, "containers": [{"name": "c", "image": "none"}]},
        });
        cluster.apply(&pod);
        cluster.set_status(&pod, json!({"conditions": [{"type": "Ready", "status": ready}]}));
    };
    pod("cilium", "a", "True");
    pod("ebs-csi-node", "b", "True");
    let pod_requests = || {
        Vec::from_iter(cluster.requests("a").unwrap().into_iter().filter(|r| r.resource == "pods"))
    };
    let _agent = cluster.run("a", "sources: {policy: {pods: true}}");
    assert!(pod_requests().is_empty());

    apply_with_time(&cluster, "daemons-ready", "clearAfter", "200ms");
    assert_eq!(taints(&cluster.await_label("a", STATE, Some("waiting"))), [TAINT]);
    for (ready, expected) in [("True", &[][..]), ("False", &[TAINT]), ("True", &[])] {
        pod("ebs-csi-node", "a", ready);
        cluster.await_taints("a", expected);
    }
    assert_eq!((cluster.writes("a"), pod_requests().len()), (4, 2));
    assert!(pod_requests().iter().all(|request| request.uri.contains("spec.nodeName%3Da")));
    cluster.nodeward("status").ok().says("NodePolicy/daemons-ready 1 0 0 0");
}

#[test]
fn a_taint_follows_a_condition_that_lasts_and_a_restart_causes_no_flap() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
    let report = |status: &str, heartbeat: u8| {
        let time = format!("2026-01-01T00:00:0{heartbeat}Z");
        let condition =
            json!({"type": "KernelDeadlock", "status": status, "lastHeartbeatTime": time});
        cluster.set_status(&node, json!({"conditions": [condition]}));
    };
    apply_with_time(&cluster, "kernel-deadlock", "setAfter", "1s");
    let mut agent = cluster.run("a", "");
    let reported = Instant::now();
    report("True", 0);
    cluster.await_taints("a", &["example.com/kernel-deadlock"]);
    assert!(reported.elapsed().as_secs() >= 1);

    report("True", 1);
    report("False", 2);
    agent.says("waits until `when` has been false for 30s");
    agent.stop();
    let mut agent = cluster.run("a", "");
    agent.says("waits until `when` has been false for 30s");
    assert_eq!((taints(&cluster.node("a")).len(), cluster.writes("a")), (1, 2));

    agent.stop();
    apply_with_time(&cluster, "kernel-deadlock", "clearAfter", "1s");
    cluster.run_once("a", "");
    assert_eq!(taints(&cluster.node("a")), [""; 0]);
}

#[test]
fn a_host_labels_itself_from_its_hardware_its_image_and_its_own_files() {
    let (cluster, root) = (Cluster::new(), tempfile::tempdir().unwrap());
    let root = root.path();
    let gpu = "sys/bus/pci/devices/0000:3b:00.0";
    for (path, text) in [
        ("proc/sys/kernel/osrelease", "6.12.9+bpo-amd64\n"),
        ("proc/cmdline", "ostree=/ostree/boot.1\n"),
        ("proc/modules", ""),
        ("proc/cpuinfo", "processor\t: 0\nvendor_id\t: AuthenticAMD\nflags\t\t: sse avx512f\n"),
        ("sys/devices/system/cpu/online", "0\n"),
        ("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0\n"),
        ("sys/devices/system/cpu/cpu0/topology/core_siblings_list", "0\n"),
        (&format!("{gpu}/vendor"), "0x10de\n"),
        (&format!("{gpu}/device"), "0x2331\n"),
        (&format!("{gpu}/class"), "0x030200\n"),
        ("sys/block/nvme0n1/size", "2048\n"),
        ("sys/devices/pci0/nvme/nvme0/model", "Fast\n"),
        ("run/nodeward/bootc.json", BOOTC_STATUS),
        ("etc/nodeward/facts.d/site", "rack=r1\n"),
    ] {
        write(root, path, text);
    }
    let device = root.join("sys/block/nvme0n1/device");
    std::os::unix::fs::symlink("../../devices/pci0/nvme/nvme0", device).unwrap();
    ["hardware", "os-version", "update-staged", "rack"]
        .iter()
        .for_each(|name| cluster.apply(&recipe(name)));
    let before = cluster.register("a", "{}", "[]");
    let mut agent = cluster.run("a", &format!("hostRoot: {}", root.display()));
    let expected = "{example.com/nvme-disks: '1', example.com/avx512: 'true', example.com/gpu-vendor: nvidia,
        example.com/kernel: 6.12.9_bpo-amd64, example.com/os-version: '10.1', example.com/rack: r1}";
    assert_eq!((labels(&cluster.node("a")), cluster.writes("a")), (yaml(expected), 1));
    cluster.await_taints("a", &["example.com/update-staged"]);

    let mut status: Value = BOOTC_STATUS.parse().unwrap();
    status["status"]["staged"] = Value::Null;
    write(root, "run/nodeward/bootc.json", &status.to_string());
    cluster.await_taints("a", &[]);

    let site = |text| write(root, "etc/nodeward/facts.d/site", text);
    site("rack=r2\n");
    cluster.await_label("a", "example.com/rack", Some("r2"));
    site("rack r3\n");
    agent.says("facts.d/site");
    cluster.await_problems("a", &["HostUnreadable"]);
    site("rack=Row 3\n");
    let node = cluster.await_problems("a", &["InvalidKey label:example.com/rack"]);
    assert_eq!((label(&node, "example.com/rack"), cluster.writes("a")), (Some("r2"), 5));
    site("");
    cluster.await_label("a", "example.com/rack", None);

    cluster.kubectl(&["delete", "nodepolicies", "--all"], "").unwrap();
    cluster.await_keys("a", &before);
}

#[test]
fn a_change_goes_to_a_tenth_and_then_to_all_in_the_order_of_their_places() {
    let cluster = Cluster::new();
    let place = |node: &String| {
        let hash = ring::digest::digest(&ring::digest::SHA256, format!("canary/{node}").as_bytes());
        u64::from_be_bytes(hash.as_ref()[..8].try_into().unwrap())
    };
    let nodes = Vec::from_iter((0..12).map(|n| format!("worker-{n}")));
    nodes.iter().for_each(|node| drop(cluster.register(node, "{}", "[]")));
    let _agents = Vec::from_iter(nodes.iter().map(|node| cluster.run(node, "")));
    let has_it = |node: &String| label(&cluster.node(node), "example.com/sandbox").is_some();
    let canaries = Vec::from_iter(nodes.iter().filter(|node| place(node) % 100 < 10));
    assert!(!canaries.is_empty());

    cluster.apply(&recipe("canary"));
    cluster.nodeward("status canary --wait --timeout 1m").ok();
    assert_eq!(Vec::from_iter(nodes.iter().filter(|node| has_it(node))), canaries);

    let (edited, spread) = (Instant::now(), 3.0);
    cluster.patch(
        &recipe("canary"),
        json!({"spec": {"percent": 100, "spread": format!("{spread}s")}}),
    );
    let mut rest = Vec::from_iter(nodes.iter().filter(|node| !canaries.contains(node)));
    rest.sort_by_key(|node| place(node));
    for node in rest {
        until("its turn has come", || has_it(node));
        assert!(
            edited.elapsed().as_secs_f64() + 0.001 >= spread * place(node) as f64 / 2_f64.powi(64)
        );
    }
    cluster.nodeward("status canary --wait --timeout 1m").ok();
    assert!(
        nodes.iter().all(|node| cluster.writes(node) == 1 + usize::from(canaries.contains(&node)))
    );
}

#[test]
fn a_policy_follows_a_metric_and_hostile_ones_beside_it_cost_it_nothing() {
    let cluster = Cluster::new();
    let exporter = cluster.node_exporter().unwrap();
    exporter.export("node_load1 9").unwrap();
    cluster.register("a", "{}", "[]");
    for (n, expression) in testbed::hostile::expressions(7, 20).iter().enumerate() {
        cluster
            .apply(&policy(&format!("hostile-{n}"), json!({"allNodes": true, "when": expression})));
    }
    cluster.policy(
        "busy",
        "{allNodes: true, when: metrics.load1 > 8, clearAfter: 0s, labels: {busy: ''}}",
    );
    let agent = cluster
        .run("a", &format!("metrics: {{url: '{}', prefix: node_, interval: 1s}}", exporter.url));
    let node = cluster.await_label("a", "busy", Some(""));
    assert!(problems(&node).contains(&"ExpressionFailed".into()));
    exporter.export("node_load1 1").unwrap();
    cluster.await_label("a", "busy", None);
    agent.stop();
}
