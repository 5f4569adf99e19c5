//! `csiDrivers`, and who may read it.

use testbed::Api;

use super::*;

const DISKS: &str = "allNodes: true, when: \"'disks.example.com' in csiDrivers\"";
const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";

#[test]
fn a_gate_waits_for_a_driver_to_register_on_this_very_node() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", BOOT);
    cluster.register("b", "{}", "[]");
    cluster.register_drivers("b", &["disks.example.com"]);
    let requests = || {
        let all = cluster.requests("a").unwrap().into_iter();
        Vec::from_iter(all.filter(|request| request.resource == "csinodes"))
    };
    let _agent = cluster.run("a", "");
    assert!(requests().is_empty());

    let gate = cluster.gate("p", DISKS);
    cluster.policy("count", "{allNodes: true, labelsFrom: {drivers: size(csiDrivers)}}");
    cluster.await_wait_for(&gate);
    cluster.register_drivers("a", &["files.example.com"]);
    assert_eq!(taints(&cluster.await_label("a", "drivers", Some("1"))), ["boot"]);
    cluster.register_drivers("a", &["files.example.com", "disks.example.com"]);
    cluster.await_taints("a", &[]);

    cluster.register_again(BOOT);
    assert_eq!(taints(&cluster.await_label("a", "drivers", Some("0"))), ["boot"]);
    cluster.register_drivers("a", &["disks.example.com"]);
    cluster.await_taints("a", &[]);
    assert!(requests().iter().all(|request| request.name == "a"));
}

#[test]
fn the_chart_shows_csi_nodes_to_pods_and_enrolled_hosts_once_it_shows_them_pods() {
    let cluster = Cluster::bare();
    let hosts = "systemd: {enrolledHosts: true, unenrolledHosts: true}";
    let config = cluster.release(&format!("{{{hosts}}}"));
    cluster.gate("p", DISKS);
    let nodes = [("a", Identity::Pod), ("b", Identity::Enrolled)];
    let _agents = nodes.map(|(node, identity)| {
        cluster.register(node, "{}", BOOT);
        cluster.register_drivers(node, &["disks.example.com"]);
        cluster.connect(identity, node);
        let credentials = cluster.credentials(identity, node);
        let mut agent = cluster.spawn_as(&credentials, node, &config, &[]);
        agent.says("Cannot watch CSINode").says("Grant the agent that permission");
        assert_eq!(taints(&cluster.await_label(node, STATE, Some("waiting"))), ["boot"]);
        agent
    });
    cluster.release(&format!("{{{hosts}, config: {{sources: {{policy: {{pods: true}}}}}}}}"));
    for (node, _) in nodes {
        assert_eq!(taints(&cluster.await_label(node, STATE, Some("ok"))), [""; 0]);
    }

    let kubelet = Api::connect(&cluster.kubelet_kubeconfig("a").unwrap()).unwrap();
    kubelet.get("/api/v1/pods?fieldSelector=spec.nodeName%3Da").unwrap();
    kubelet.get(&format!("{CSI_NODES}/a")).unwrap();
    let list = kubelet.get(&format!("{CSI_NODES}?fieldSelector=metadata.name%3Da"));
    assert_eq!(Api::code(&list.unwrap_err()), Some(403));
}
