//! An upgrade that has reached only some nodes, and then a rollback as the manual prepares it.

use super::*;

const NODES: [&str; 3] = ["old", "new-1", "new-2"];

/// Each policy here gives the one label that has its name.
fn give(cluster: &Cluster, name: &str, value: &str, fields: &str) {
    cluster.policy(name, &format!("{{allNodes: true, labels: {{{name}: {value}}}, {fields}}}"));
}

fn values_of(cluster: &Cluster, name: &str) -> [String; 3] {
    NODES.map(|node| label(&cluster.node(node), name).unwrap_or("-").to_owned())
}

#[track_caller]
fn await_values(cluster: &Cluster, name: &str, values: [&str; 3]) {
    let result = testbed::until("they match", || Ok(values_of(cluster, name) == values));
    assert!(result.is_ok(), "{name} is {:?}, not {values:?}", values_of(cluster, name));
}

/// A policy with no new field reaches every node. Each agent has then seen all earlier edits too.
#[track_caller]
fn catch_up(cluster: &Cluster, stage: &str) {
    give(cluster, "plain", stage, "");
    await_values(cluster, "plain", [stage; 3]);
}

#[test]
fn each_agent_follows_what_it_knows_and_only_dry_run_keeps_a_bound_through_a_rollback() {
    let Some(first) = FirstRelease::find().unwrap() else { return };
    let (first_binary, cluster, host) = (first.binary().unwrap(), &Cluster::bare(), Host::new());
    let (helm, mut values) =
        (cluster.helm_of(4).unwrap(), json!({"namespace": {"name": NAMESPACE}}));
    helm.release(&first.chart, &[], &values.to_string()).unwrap();
    until("NodePolicies are served", || cluster.api.find(POLICIES).unwrap().is_some());
    let credentials = NODES.map(|node| {
        cluster.register(node, "{}", "[]");
        cluster.connect(Identity::Pod, node);
        cluster.credentials(Identity::Pod, node)
    });
    let start = |n: usize, binary: &Path| {
        Installed::new(cluster, binary, host.root()).spawn(cluster, &credentials[n], NODES[n], &[])
    };
    let mut agents = [0, 1, 2].map(|n| start(n, &first_binary));
    give(cluster, "paced", "v1", "");
    catch_up(cluster, "installed");

    // The pod on `old` is not replaced.
    values["config"] = json!({"nodeStatus": true, "inventory": true});
    let upgrade = || {
        helm.release(CHART, &[], &values.to_string()).unwrap();
        let probe = policy("probe", yaml("{allNodes: true, limit: {nodes: 1}}"));
        until("the CRD has the new fields", || cluster.api.try_create(&probe).is_ok());
    };
    let writes = NODES.map(|node| cluster.writes(node));
    upgrade();
    for n in [1, 2] {
        agents[n] = start(n, Path::new(NODEWARD));
    }
    catch_up(cluster, "upgraded");
    assert_eq!(NODES.map(|node| cluster.writes(node)), writes.map(|count| count + 1));

    // The first release holds a policy with a field that it does not know, and takes no slot.
    give(cluster, "paced", "v2", "rollout: {atOnce: 1}");
    await_values(cluster, "paced", ["v1", "v2", "v2"]);
    give(cluster, "paced", "v3", "rollout: {percent: 0}");
    give(cluster, "limited", "v1", "limit: {nodes: 1}");
    give(cluster, "forgotten", "v1", "limit: {nodes: 0}");
    give(cluster, "dongles", "v1", "resources: {example.com/dongle: 1}");
    await_values(cluster, "dongles", ["-", "v1", "v1"]);
    until("one node has the slot", || values_of(cluster, "limited").contains(&"v1".into()));
    catch_up(cluster, "mixed");
    let bounded = || ["paced", "limited"].map(|name| values_of(cluster, name));
    let before = bounded();
    assert!(before[1] == ["-", "v1", "-"] || before[1] == ["-", "-", "v1"], "{before:?}");
    assert_eq!([&before[0], &values_of(cluster, "forgotten")], [&["v1", "v2", "v2"], &["-"; 3]]);
    cluster.nodeward("status plain").ok();
    cluster.nodeward("status dongles").exits(2).says("pending old its agent has not acted");
    agents[0].says("NodePolicy/paced cannot be read, so its keys stay");

    // The manual's steps, which miss one policy.
    let set_dry_run = |on: bool| {
        for name in ["paced", "limited"] {
            let patch = json!({"spec": {"dryRun": on}});
            cluster.api.patch(&format!("{POLICIES}/{name}"), &patch).unwrap();
        }
    };
    set_dry_run(true);
    cluster.delete_policy("dongles");
    await_values(cluster, "dongles", ["-"; 3]);
    helm.run(&["rollback", "nodeward"], "").unwrap();
    until("the bounds are hidden", || {
        let spec = |name| cluster.stored_policy(name)["spec"].take();
        spec("limited")["limit"].is_null() && spec("paced")["rollout"].is_null()
    });
    // One node still has today's agent. It too goes by the hidden fields' absence, once it lists again.
    agents[2] = start(2, Path::new(NODEWARD));
    for n in [0, 1] {
        agents[n] = start(n, &first_binary);
    }
    await_values(cluster, "forgotten", ["v1"; 3]);
    agents[2] = start(2, &first_binary);
    catch_up(cluster, "rolled-back");
    assert_eq!(bounded(), before);

    // The fields were only hidden, so they bound the policies again.
    upgrade();
    agents = [0, 1, 2].map(|n| start(n, Path::new(NODEWARD)));
    set_dry_run(false);
    catch_up(cluster, "upgraded-again");
    until("the limit keeps two waiting", || {
        NODES.iter().all(|node| {
            let node = cluster.node(node);
            label(&node, "limited").is_some() || label(&node, STATE) == Some("waiting")
        })
    });
    assert_eq!(bounded(), before);
    agents.into_iter().for_each(Running::stop);
}
