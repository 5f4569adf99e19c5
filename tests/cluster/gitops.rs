//! The GitOps guide, with the chart's CRD and permissions, and Argo CD's health check.

use std::{fs, path::Path};

use serde_json::json;
use testbed::{Api, PUBLISHER, argo_cd_health};

use crate::{docs::walk_through, support::*};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const CHECK: &str = "resource.customizations.health.nodeward.dev_NodePolicy";

#[test]
fn the_guide_prints_what_it_shows_and_turning_the_publisher_off_leaves_no_status() {
    let cluster = Cluster::bare();
    let config = cluster.release("publisher: {enabled: true}");
    let _agents = ["node-a", "node-b"].map(|node| {
        cluster.register(node, "{example.com/pool: web}", "[]");
        let credentials = cluster.credentials(Identity::Pod, node);
        cluster.spawn_as(&credentials, node, &config, &[])
    });
    let early = cluster.policy("early", "{allNodes: true}");
    assert_eq!(early["status"], json!({"observedGeneration": -1}));
    let (path, forged) =
        (format!("{POLICIES}/early"), json!({"status": {"observedGeneration": 1}}));
    let agent = cluster.connect(Identity::Pod, "node-a");
    assert!(denial(&agent, &format!("{path}/status"), forged).unwrap().contains("forbidden"));
    cluster.delete(&early);

    // Its pod would be admitted where Pod Security is strictest.
    let deployment = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/nodeward-publisher");
    let mut spec = cluster.api.get(&deployment).unwrap()["spec"]["template"]["spec"].take();
    cluster.apply(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: argocd, labels: {pod-security.kubernetes.io/enforce: restricted}}}"));
    cluster.apply(&yaml(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: any, namespace: argocd}}",
    ));
    cluster.apply(&yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd}}",
    ));
    (spec["serviceAccountName"], spec["serviceAccount"]) = (json!("any"), json!("any"));
    let metadata = json!({"name": "publisher", "namespace": "argocd"});
    cluster
        .api
        .try_create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .unwrap();

    let kubeconfig = cluster.kubeconfig_as(PUBLISHER).unwrap();
    let publisher = Running(cluster.spawn_publisher(&kubeconfig, &config).unwrap());
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("policies")).unwrap();
    std::os::unix::fs::symlink(Path::new(ROOT).join("examples"), folder.path().join("examples"))
        .unwrap();
    let guide = fs::read_to_string(Path::new(ROOT).join("docs/guides/gitops.md")).unwrap();
    walk_through(&cluster, folder.path(), &guide);
    until("the Event is there", || {
        cluster.kubectl(&["describe", "nodepol", "tier"], "").unwrap().contains("Warning  KeyTaken")
    });
    assert!(cluster.requests(PUBLISHER).unwrap().iter().all(|request| request.code != 403));
    let its_own = Api::connect(&kubeconfig).unwrap();
    for path in [node_path("node-a"), format!("{POLICIES}/web")] {
        assert!(
            denial(&its_own, &path, json!({"metadata": {"labels": {"a": "b"}}}))
                .unwrap()
                .contains("forbidden")
        );
    }

    let map = cluster.api.get("/api/v1/namespaces/argocd/configmaps/argocd-cm").unwrap();
    let health = |policy| argo_cd_health(map["data"][CHECK].as_str().unwrap(), &policy).unwrap();
    assert_eq!(health(early).0, "Progressing");
    assert_eq!(health(cluster.stored_policy("web")).0, "Healthy");
    let (status, message) = health(cluster.stored_policy("tier"));
    assert!(status == "Degraded" && message.contains("node-b"), "{status}: {message}");
    cluster.register("no-agent", "{}", "[]");
    cluster.policy("slow", "{allNodes: true}");
    cluster.await_condition("slow", "Reconciling", "Pending");
    let (status, message) = health(cluster.stored_policy("slow"));
    assert!(status == "Progressing" && message.contains("no-agent"), "{status}: {message}");

    // A Ready of the generation before satisfies neither tool.
    publisher.stop();
    assert_eq!(health(cluster.policy("web", "{priority: 1}")).0, "Progressing");
    let wait = ["wait", "nodepol/web", "--for=condition=Ready", "--timeout=0"];
    assert!(cluster.kubectl(&wait, "").unwrap_err().to_string().contains("condition"));

    cluster.release("");
    until("the status is gone", || cluster.stored_policy("web")["status"].is_null());
    assert_eq!(health(cluster.stored_policy("tier")).0, "Healthy");
    assert!(!cluster.kubectl(&["get", "nodepol"], "").unwrap().contains("READY"));
}
