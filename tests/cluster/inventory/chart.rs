//! What the chart lets an agent do to inventories, and how the commands find the chart's settings.

use super::*;

#[test]
fn each_identity_publishes_its_own_inventory_and_no_other() {
    let cluster = Cluster::bare();
    let config = cluster.release("{systemd: {enrolledHosts: true}, config: {inventory: true}}");
    let nodes = ["pod", "enrolled"];
    let agents = [0, 1].map(|n| {
        cluster.register(nodes[n], "{}", "[]");
        let api = cluster.connect(Identity::BOTH[n], nodes[n]);
        let credentials = cluster.credentials(Identity::BOTH[n], nodes[n]);
        (api, cluster.spawn_as(&credentials, nodes[n], &config, &[]))
    });
    cluster.register("other", "{}", "[]");
    let other = inventory_of(&cluster.node("other"));
    for (n, (api, _)) in agents.iter().enumerate() {
        let (own, theirs) = (cluster.await_inventory(nodes[n], |_| true), nodes[1 - n]);
        // Agents have no `patch`, so each attempt is a whole object.
        let replace = |node: &str, metadata: Value| {
            let mut object = cluster.await_inventory(node, |_| true);
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .extend(metadata.as_object().cloned().unwrap());
            let file = cluster.credentials(Identity::BOTH[n], nodes[n]);
            let flag = format!("--kubeconfig={}", file.display());
            let args = ["replace", "--dry-run=server", "--validate=false", "-f", "-", &flag];
            cluster.kubectl(&args, &object.to_string()).err().map(|error| format!("{error:#}"))
        };
        let mut blocking = own["metadata"]["ownerReferences"].clone();
        blocking[0]["blockOwnerDeletion"] = json!(true);
        let owned_by = |owners: &Value| replace(nodes[n], json!({"ownerReferences": owners}));
        assert_eq!(replace(nodes[n], json!({})), None);
        for (why, words) in [
            (api.try_create(&other).err().map(|error| format!("{error:#}")), "only its own"),
            (replace(theirs, json!({})), "only its own"),
            (owned_by(&other["metadata"]["ownerReferences"]), "its one owner"),
            (owned_by(&json!([])), "its one owner"),
            (owned_by(&blocking), "its one owner"),
            (replace(nodes[n], json!({"finalizers": ["a.example/b"]})), "or finalizers"),
        ] {
            assert_refused(why, words);
        }
    }
    cluster.release("systemd: {enrolledHosts: true}");
    until("the inventories have gone", || matches!(cluster.api.find(INVENTORIES), Ok(None)));
}

#[test]
fn the_commands_find_the_charts_configuration_if_they_may_read_it() {
    let cluster = Cluster::bare();
    let values = "{image: {tag: a}, config: {guard: {allowNoExecute: true}}}";
    cluster.release(values);
    cluster.register("a", "{}", "[]");
    let evicts = cluster.policy("p", "{allNodes: true, taints: [{key: t, effect: NoExecute}]}");
    for words in ["plan", "status", "explain a"] {
        let ran = unconfigured(&cluster, words).says("are from ConfigMap/nodeward/nodeward.");
        assert!(
            !ran.out.contains("guard.allowNoExecute") && !ran.out.contains("assumes"),
            "{}",
            ran.out
        );
    }
    cluster.nodeward("plan").says("KeyGuarded");

    cluster.grant_viewer("nodes,nodepolicies");
    until("the viewer may plan", || unconfigured(&cluster, "plan --as viewer").code == Some(2));
    let ran = unconfigured(&cluster, "plan --as viewer").says("KeyGuarded").says("This assumes");
    assert!(
        ran.errors.is_empty() && !ran.out.contains("NodeInventory"),
        "{}{}",
        ran.out,
        ran.errors
    );

    let map = cluster.kubectl(&["get", "-n", NAMESPACE, "configmap/nodeward", "-o", "yaml"], "");
    let (map, policy) = (map.unwrap(), policy("p", evicts["spec"].clone()).to_string());
    for (config, code) in [(values, 0), (&map, 0), ("image: {tag: a}", 1)] {
        let files = [("agents", config), ("p.json", &*policy)];
        let report = offline("validate p.json --config agents -o json", &files).exits(code).json();
        assert!(report["errors"].as_array().unwrap().iter().all(|it| it["file"] == "p.json"));
    }
    offline("run --config values", &[("values", values)]).exits(1).says("unknown key config");
}
