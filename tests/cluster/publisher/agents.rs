//! A status write reaches every agent, and costs it no pass.

use testbed::sample;

use super::*;

#[test]
fn a_status_write_makes_no_pass_and_delays_no_lift_and_no_finalizer() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let boot = "[{key: boot, effect: NoSchedule}]";
    let policy = cluster
        .policy("p", &format!("{{allNodes: true, labels: {{k: v}}, startupTaints: {boot}}}"));
    let _agent = cluster.run("a", &config);
    let passes = || sample(port, "passes_total").unwrap().unwrap();
    let before = passes();
    (0..30).for_each(|n| cluster.set_status(&policy, json!({"observedGeneration": n})));
    // The lift waits until the snapshot has the last of those versions.
    cluster.patch_node("a", json!({"spec": {"taints": yaml(boot)}}));
    cluster.await_taints("a", &[]);
    assert!(passes() - before < 10.0, "{} passes", passes() - before);
    let lists = cluster.requests("a").unwrap().into_iter().filter(|it| it.verb == "list");
    assert_eq!(lists.filter(|it| it.resource == "nodes").count(), 1);

    // The agent waits at least 100 ms before it removes a finalizer, and by then the version is old.
    cluster.patch(&policy, json!({"metadata": {"finalizers": ["nodeward.dev/cleanup"]}}));
    cluster
        .api
        .await_node("a", "has the owner label", |node| {
            node.to_string().contains("owner.nodeward.dev/")
        })
        .unwrap();
    cluster.delete(&policy);
    cluster.await_label("a", STATE, None);
    let path = format!("{POLICIES}/p");
    let _ = cluster
        .api
        .patch(&format!("{path}/status"), &json!({"status": {"observedGeneration": 99}}));
    until("the policy has gone", || cluster.api.find(&path).unwrap().is_none());
}
