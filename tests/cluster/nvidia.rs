//! GPU labels. The source's own tests have every case; these show it on the real CRDs.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const NVIDIA: &str = "sources: {nvidia: {mode: enforce}}";
const NFD: &str = "feature.node.kubernetes.io/pci-10de.present";
const DRIVER: &str = "nvidia.com/gpu.deploy.driver";
const DRA_DRIVER: &str = "nvidia.com/gpu.deploy.dra-driver";

fn cluster_policy() -> Value {
    yaml(include_str!("../../examples/nvidia-cluster-policy.yaml"))
}

fn with_nvidia() -> Cluster {
    let cluster = Cluster::without_crds();
    cluster.install("nvidia").unwrap();
    cluster
}

#[test]
fn a_gpu_node_is_labelled_when_the_singleton_is_created_whatever_came_first() {
    let cluster = Cluster::without_crds();
    // The agent, the CRD, the singleton and the GPU.
    for order in ["AGCS", "ACSG", "CAGS", "GCSA", "CSAG"] {
        let node = order.to_lowercase();
        cluster.register(&node, "{}", "[]");
        let mut agent = None;
        for step in order.chars() {
            match step {
                'A' => agent = Some(cluster.run(&node, NVIDIA)),
                'G' => cluster.set_label(&node, NFD, Some("true")),
                'C' => cluster.install("nvidia").unwrap(),
                _ => cluster.apply(&cluster_policy()),
            }
        }
        assert_eq!(
            labels(&cluster.await_label(&node, DRIVER, Some("true"))).as_object().unwrap().len(),
            11
        );
        assert_eq!(cluster.writes(&node), 1, "{order}");
        drop(agent);
        cluster
            .kubectl(&["delete", "crd", "clusterpolicies.nvidia.com", "gpuclusters.nvidia.com"], "")
            .unwrap();
    }
}

#[test]
fn deleting_the_singleton_leaves_no_label_but_the_users_opt_out() {
    let cluster = with_nvidia();
    let before = cluster.register(
        "a",
        &format!("{{{NFD}: 'true', nvidia.com/gpu.deploy.dcgm: 'false'}}"),
        "[]",
    );
    cluster.register("no-gpu", "{}", "[]");
    let _agents = ["a", "no-gpu"].map(|node| cluster.run(node, NVIDIA));
    cluster.apply(&cluster_policy());
    assert_eq!(
        label(&cluster.await_label("a", DRIVER, Some("true")), "nvidia.com/gpu.deploy.dcgm"),
        Some("false")
    );
    cluster.delete(&cluster_policy());
    cluster.await_keys("a", &before);
    assert_eq!((cluster.writes("a"), cluster.writes("no-gpu")), (2, 0));
    assert!(cluster.requests("a").unwrap().iter().all(|request| request.resource != "pods"));
}

#[test]
fn the_dra_driver_outlives_its_gpu_cluster_until_the_last_pod_with_claims_is_done() {
    let cluster = with_nvidia();
    let before = cluster.register("a", &format!("{{{NFD}: 'true'}}"), "[]");
    let singleton = yaml(
        "{apiVersion: nvidia.com/v1alpha1, kind: GPUCluster, metadata: {name: gpu-cluster}, spec: {draDriver: {}}}",
    );
    let pod = yaml(
        "{apiVersion: v1, kind: Pod, metadata: {name: job, namespace: default},
          spec: {nodeName: a, containers: [{name: job, image: job}], resourceClaims: [{name: gpu, resourceClaimName: gpu}]}}",
    );
    let account = yaml(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}",
    );
    [&singleton, &account, &pod].into_iter().for_each(|object| cluster.apply(object));
    let stored = cluster.api.get("/api/v1/namespaces/default/pods/job").unwrap();
    assert!(
        stored["spec"]["resourceClaims"].is_array(),
        "this test needs Kubernetes 1.34, which has DRA on"
    );
    cluster.revoke("list", "", "pods");
    let mut agent = cluster.run("a", NVIDIA);

    cluster.delete(&singleton);
    assert_eq!(label(&cluster.await_label("a", DRIVER, None), DRA_DRIVER), Some("true"));
    agent.says("Let the agent list and watch pods");
    cluster.grant_agents().unwrap();
    agent.says("stays while Pod/default/job has resource claims");

    cluster.set_status(&pod, json!({"phase": "Succeeded"}));
    cluster.await_keys("a", &before);
    assert_eq!(cluster.writes("a"), 3);
    for request in
        cluster.requests("a").unwrap().iter().filter(|request| request.resource == "pods")
    {
        assert!(request.uri.contains("fieldSelector=spec.nodeName%3Da&"), "{request:?}");
    }
}

#[test]
fn a_node_policy_keeps_the_say_over_labels_that_the_singleton_does_not_need() {
    let cluster = with_nvidia();
    cluster.install_policies();
    cluster.register("a", &format!("{{{NFD}: 'true', {DRA_DRIVER}: 'true'}}"), "[]");
    let manager = "nvidia.com/gpu.deploy.mig-manager";
    cluster.policy(
        "p",
        &format!(
            "{{allNodes: true, labels: {{{manager}: 'true'}}, remove: {{labels: [{DRA_DRIVER}]}}}}"
        ),
    );
    let _agent = cluster.run("a", NVIDIA);
    assert_eq!(labels(&cluster.node("a")), json!({NFD: "true", manager: "true"}));
    cluster.apply(&cluster_policy());
    cluster.await_label("a", DRIVER, Some("true"));
    cluster.delete_policy("p");
    cluster.await_label("a", manager, None);
}

#[test]
fn pci_detection_needs_no_labels_and_holds_while_sysfs_is_out_of_sight() {
    let cluster = with_nvidia();
    cluster.register("a", "{}", "[]");
    cluster.apply(&cluster_policy());
    let host = tempfile::tempdir().unwrap();
    let device = host.path().join("sys/bus/pci/devices/0000:3b:00.0");
    fs::create_dir_all(&device).unwrap();
    fs::write(device.join("vendor"), "0x10de\n").unwrap();
    fs::write(device.join("device"), "0x2331\n").unwrap();
    fs::write(device.join("class"), "0x030200\n").unwrap();
    let config = |root: &str| {
        format!(
            "{{hostRoot: '{}/{root}', sources: {{nvidia: {{mode: enforce, detect: pci}}}}}}",
            host.path().display()
        )
    };

    cluster.run("a", &config("")).stop();
    cluster.spawn("a", &config("unmounted"), &[]).says("Make hostRoot show the host's /sys");
    assert_eq!((label(&cluster.node("a"), DRIVER), cluster.writes("a")), (Some("true"), 1));
    fs::remove_dir_all(device).unwrap();
    cluster.run("a", &config("")).stop();
    assert_eq!(labels(&cluster.node("a")), json!({"nvidia.com/gpu.present": "false"}));
}

#[test]
fn every_recording_of_the_real_operator_agrees() {
    let Some(upstream) = testbed::upstream() else {
        return testbed::note("NVIDIA's recordings are run only with UPSTREAM_DIR");
    };
    let cluster = with_nvidia();
    let samples: Vec<_> =
        testbed::upstream_texts("nvidia/samples").unwrap().iter().map(|text| yaml(text)).collect();
    let cases = fs::read_to_string(upstream.join("nvidia/cases.jsonl")).unwrap();
    let cases: Vec<(usize, Value)> =
        cases.lines().map(|line| serde_json::from_str(line).unwrap()).enumerate().collect();
    assert_eq!(cases.len(), 240);

    for group in
        cases.chunk_by(|(_, a), (_, b)| (&a["kind"], &a["spec"]) == (&b["kind"], &b["spec"]))
    {
        let singleton = samples.iter().find(|sample| sample["kind"] == group[0].1["kind"]).unwrap();
        cluster.api.create(singleton).unwrap();
        cluster.patch(singleton, json!({"spec": group[0].1["spec"]}));
        for batch in group.chunks(10) {
            let run = |(n, case): &(usize, Value)| {
                cluster.api.register(&format!("n{n}"), case["before"].clone(), json!([])).unwrap();
                cluster.spawn(&format!("n{n}"), NVIDIA, &["--once"])
            };
            for (mut agent, (n, case)) in
                batch.iter().map(run).collect::<Vec<_>>().into_iter().zip(batch)
            {
                assert_eq!(agent.exit_code(), Some(0));
                assert_eq!(
                    labels(&cluster.node(&format!("n{n}"))),
                    case["after"],
                    "line {}: {case}",
                    n + 1
                );
            }
        }
        cluster.delete(singleton);
    }
}
