//! `nodeward enroll`

use serde_json::json;
use testbed::Api;

use crate::support::*;

/// The nodes that have a role, and those that have a binding.
fn granted(cluster: &Cluster) -> [Vec<String>; 2] {
    ["clusterroles", "clusterrolebindings"].map(|kind| {
        let names = cluster.kubectl(&["get", kind, "-o=name"], "").unwrap();
        names.lines().filter_map(|line| Some(line.split_once("nodeward:node:")?.1.into())).collect()
    })
}

#[test]
fn every_form_grants_or_revokes_just_what_it_names() {
    let cluster = Cluster::bare();
    for (node, labels) in [("a", "{unit: 'yes'}"), ("b", "{unit: 'yes'}"), ("c", "{}")] {
        cluster.register(node, labels, "[]");
    }
    let manifests = cluster.nodeward("enroll Later -o yaml").ok().out;
    cluster.nodeward("enroll c --dry-run").ok().says("c would be enrolled");
    assert_eq!(granted(&cluster), [[""; 0]; 2]);
    cluster.kubectl(&["apply", "-f", "-"], &manifests).unwrap();
    cluster.nodeward("enroll -l unit=yes").ok().says("a enrolled").says("enrolledHosts=true");
    assert_eq!(granted(&cluster), [["a", "b", "later"]; 2]);

    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/nodeward:node:a";
    let made = cluster.api.get(role).unwrap();
    let report = cluster.nodeward("enroll a -o json").ok().json();
    assert_eq!(report, json!({"dryRun": false, "nodes": [{"name": "a", "result": "unchanged"}]}));
    assert_eq!(cluster.api.get(role).unwrap(), made);

    cluster.nodeward("enroll --prune --dry-run").ok().says("later would be revoked");
    cluster.nodeward("enroll --prune").ok().says("later revoked");
    cluster.nodeward("enroll b c --remove").ok().says("b revoked").says("c was not enrolled");
    cluster.nodeward("enroll --selector=").exits(1).says("the selector is empty");
    cluster.nodeward("enroll -l a=(&b").exits(1).says("cannot list the Nodes");
    cluster.nodeward("enroll ../a").exits(1).says("is no Kubernetes name");
    assert_eq!(granted(&cluster), [["a"]; 2]);
}

#[test]
fn a_grant_reaches_one_node_even_without_the_admission_policy() {
    let cluster = Cluster::bare();
    ["a", "b"].iter().for_each(|node| drop(cluster.register(node, "{}", "[]")));
    cluster.nodeward("enroll a b").ok();
    let taint = json!({"spec": {"taints": [{"key": "t", "effect": "NoSchedule"}]}});
    let refusal = |kubeconfig: std::path::PathBuf, node| {
        denial(&Api::connect(&kubeconfig).unwrap(), &node_path(node), taint.clone())
    };
    let acting = |user| cluster.enrolled_kubeconfig("a", user).unwrap();
    until("the grant is in force", || refusal(acting("a"), "a").is_none());
    for (kubeconfig, node, words) in [
        (acting("a"), "b", "cannot patch"),
        (acting("b"), "b", "cannot impersonate"),
        (cluster.kubelet_kubeconfig("a").unwrap(), "a", "not allowed to modify taints"),
    ] {
        assert!(refusal(kubeconfig, node).unwrap().contains(words), "{words}");
    }
}
