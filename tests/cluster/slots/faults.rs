//! The table "When something goes wrong" in `docs/reference/rollouts.md`.

use super::*;

fn start(cluster: &Cluster, node: &str, labels: &str) -> Running {
    cluster.register(node, labels, "[]");
    cluster.run(node, "")
}

#[test]
fn with_neither_field_an_agent_lists_its_slots_once_and_only_a_node_that_waits_watches() {
    let cluster = Cluster::new();
    let _agents = [start(&cluster, "cold", "{}"), start(&cluster, "hot", "{hot: ''}")];
    cluster.policy("plain", "{allNodes: true, labels: {j: v}, rollout: {percent: 100}}");
    cluster.await_label("hot", "j", Some("v"));
    until("each has listed", || {
        ["cold", "hot"].iter().all(|it| cluster.lease_requests(it) == ["list"])
    });

    cluster.policy("p", &limited("{nodes: 1}"));
    cluster.await_holders(has_k, 1, 0);
    assert_eq!(cluster.lease_requests("hot"), ["list", "list", "watch", "create", "list"]);
    assert_eq!(cluster.lease_requests("cold"), ["list"]);
}

#[test]
fn a_new_limit_a_change_of_group_and_a_policy_made_again_take_no_key_away() {
    let cluster = Cluster::new();
    cluster.policy("p", &limited("none").replace(", limit: none", ""));
    let mut agents = Vec::from(["a", "b"].map(|node| start(&cluster, node, "{hot: '', zone: x}")));
    let history = cluster.api.history().unwrap();
    cluster.policy("p", &limited("{nodes: 1, per: zone}"));
    cluster.await_holders(has_k, 2, 0);
    agents.push(start(&cluster, "c", "{hot: '', zone: x}"));
    cluster.await_holders(has_k, 2, 1);
    cluster.nodeward("status").exits(2).says("by a, b. That is 1 node too many. Waiting: c.");

    agents.clear();
    cluster.delete_policy("p");
    cluster.policy("p", &limited("{nodes: 1, per: zone}"));
    let slots = cluster.leases();
    agents.extend(["a", "b", "c"].map(|node| cluster.run(node, "")));
    assert_eq!(cluster.leases(), slots);

    ["a", "b"].iter().for_each(|node| cluster.set_label(node, "zone", None));
    cluster.await_holders(has_k, 3, 0);
    cluster
        .nodeward("status")
        .ok()
        .says("for nodes without zone has 2 of 1 slot taken, by a, b. That is 1 node");
    assert!(["a", "b"].iter().all(|node| history.of(node).unwrap().iter().all(has_k)));
}

#[test]
fn a_refusal_and_a_forged_lease_let_no_node_in_and_delay_no_release() {
    let cluster = Cluster::new();
    cluster.policy("p", &limited("{nodes: 1}"));
    let _first = start(&cluster, "a", "{hot: ''}");
    cluster.await_holders(has_k, 1, 0);
    let lease = cluster.leases().remove(0);

    let path = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{SLOTS}/roles/nodeward");
    let rules = cluster.api.get(&path).unwrap()["rules"].take();
    cluster.api.patch(&path, &json!({"rules": []})).unwrap();
    let agents = testbed::Api::connect(&cluster.agent_kubeconfig("probe").unwrap()).unwrap();
    until("the permission is gone", || agents.get(LEASES).is_err());
    let mut second = start(&cluster, "b", "{hot: ''}");
    cluster.await_problems("b", &["SlotRefused"]);
    second.says("cannot list resource \"leases\"");
    cluster.nodeward("status").exits(2).says("problem b SlotRefused");
    cluster.set_label("a", "hot", None);
    cluster.await_label("a", "k", None);

    let mut forged = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"});
    forged["metadata"] =
        json!({"name": "forged", "namespace": SLOTS, "labels": lease["metadata"]["labels"]});
    cluster.apply(&forged);
    cluster.api.patch(&path, &json!({"rules": rules})).unwrap();
    cluster.await_label("b", STATE, Some("waiting"));
    until("the first has given its slot back", || cluster.holders() == [""]);
    cluster.nodeward("status").exits(2).says("by Lease forged (no node's). Waiting: b.");
    cluster.delete(&forged);
    assert_eq!(cluster.await_holders(has_k, 1, 0), ["b"]);
}

#[test]
fn after_etcd_is_restored_a_slot_counts_as_it_did_in_the_backup() {
    let cluster = Cluster::new();
    cluster.policy("p", &limited("{nodes: 1}"));
    let _first = start(&cluster, "a", "{hot: ''}");
    cluster.await_holders(has_k, 1, 0);
    let _second = start(&cluster, "b", "{hot: ''}");
    cluster.await_holders(has_k, 1, 1);
    let backup = cluster.back_up_etcd().unwrap();
    cluster.set_label("a", "hot", None);
    until("the second has taken over", || cluster.nodes_that(has_k) == ["b"]);

    cluster.restore_etcd(&backup).unwrap();
    cluster.policy("witness", "{allNodes: true, labels: {j: v}}");
    ["a", "b"].iter().for_each(|node| drop(cluster.await_label(node, "j", Some("v"))));
    assert_eq!(cluster.await_holders(has_k, 1, 1), ["a"]);
    cluster.set_label("a", "hot", None);
    until("the second has taken over again", || cluster.holders() == ["b"]);
}
