//! Taints that come back, and reports that are older than the boot or the Node.

use super::*;

const NONE: [&str; 0] = [];

#[test]
fn an_every_boot_taint_returns_once_for_each_boot_and_not_for_a_restart() {
    let (cluster, mut host) = (Cluster::new(), Host::new());
    cluster.register("a", "{}", BOOT);
    let gated = "[{key: boot, effect: NoSchedule, everyBoot: true}]";
    cluster
        .policy("p", &format!("{{allNodes: true, {CNI}, clearAfter: 0s, startupTaints: {gated}}}"));
    for _boot in 0..2 {
        host.report(&cluster, "{}");
        let agent = cluster.run("a", &host.config());
        assert_eq!(taints(&cluster.await_label("a", STATE, Some("waiting"))), ["boot"]);
        cluster.daemon("cni", Some(host.now));
        cluster.await_taints("a", &[]);
        agent.stop();
        let writes = cluster.writes("a");
        assert_eq!((cluster.settle(&host).len(), cluster.writes("a")), (0, writes));

        cluster.daemon("cni", None);
        assert_eq!(cluster.settle(&host), NONE);
        // The pod still says Ready when the host is back.
        cluster.daemon("cni", Some(host.now));
        assert_eq!(cluster.settle(&host), NONE);
        host.reboot();
    }
}

#[test]
fn a_continuous_taint_returns_at_a_boot_without_waiting_for_clear_after() {
    let (cluster, mut host) = (Cluster::new(), Host::new());
    cluster.register("a", "{}", BOOT);
    let gated = "[{key: boot, effect: NoSchedule, continuous: true}]";
    cluster
        .policy("p", &format!("{{allNodes: true, {CNI}, clearAfter: 1h, startupTaints: {gated}}}"));
    cluster.daemon("cni", Some(host.now));
    assert_eq!(cluster.settle(&host), NONE);
    cluster.daemon("cni", None);
    assert_eq!(cluster.settle(&host), NONE);

    host.reboot();
    let _agent = cluster.run("a", &host.config());
    assert_eq!(taints(&cluster.node("a")), ["boot"]);
    cluster.daemon("cni", Some(host.now));
    cluster.await_taints("a", &[]);
    assert_eq!(cluster.writes("a"), 3);
}

#[test]
fn a_status_from_before_the_boot_lifts_nothing() {
    let (cluster, mut host) = (Cluster::new(), Host::new());
    cluster.register("a", "{}", "[]");
    cluster.policy(
        "p",
        "{allNodes: true, when: conditions.Ready == 'True',
          startupTaints: [{key: boot, effect: NoSchedule, everyBoot: true}]}",
    );
    host.report(&cluster, "{}");
    assert_eq!(cluster.settle(&host), NONE);
    host.reboot();
    let _agent = cluster.run("a", &host.config());
    assert_eq!(taints(&cluster.node("a")), ["boot"]);
    host.report(&cluster, "{}");
    cluster.await_taints("a", &[]);
}

#[test]
fn a_pod_that_was_ready_on_an_earlier_node_of_this_name_lifts_nothing() {
    let (cluster, host) = (Cluster::new(), Host::new());
    cluster.register("a", "{}", BOOT);
    let gate = cluster.gate("p", &format!("allNodes: true, {CNI}"));
    let _agent = cluster.run("a", &host.config());
    let ready = Timestamp::now();
    cluster.daemon("cni", Some(ready));
    cluster.await_taints("a", &[]);

    until("the cluster's clock has moved on", || Timestamp::now().as_second() > ready.as_second());
    cluster.register_again(BOOT);
    assert_eq!(taints(&cluster.await_wait_for(&gate)), ["boot"]);
    cluster.daemon("cni", Some(host.now));
    cluster.await_taints("a", &[]);
}

#[test]
fn a_taint_returns_with_its_value_so_that_its_daemon_still_tolerates_it() {
    let (cluster, host) = (Cluster::new(), Host::new());
    cluster.register("a", "{}", "[{key: had, value: pending, effect: NoSchedule}]");
    let gated = "[{key: had, effect: NoSchedule, continuous: true},
        {key: given, value: starting, effect: NoSchedule, continuous: true}]";
    cluster
        .policy("p", &format!("{{allNodes: true, {CNI}, clearAfter: 0s, startupTaints: {gated}}}"));
    cluster.daemon("cni", Some(host.now));
    assert_eq!(cluster.settle(&host), NONE);

    let _agent = cluster.run("a", &host.config());
    cluster.api.delete("/api/v1/namespaces/kube-system/pods/cni").unwrap();
    let expected = "[{key: given, value: starting, effect: NoSchedule},
        {key: had, value: pending, effect: NoSchedule}]";
    assert_eq!(cluster.await_taints("a", &["given", "had"])["spec"]["taints"], yaml(expected));
}
