//! A team's week with nodeward: three real kubelets, and the chart with everything on.

mod team;

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{
    Reply, Server, isolated, nfd_rule_files,
    node::{STATE, condition, has_taint, label},
};

use self::team::*;
use crate::support::*;

const GATE: &str = "example.com/starting";
const RUNTIME: &str = "example.com/runtime";
const QUARANTINE: &str = "example.com/quarantine";
const DONGLE: &str = "example.com/dongle";
const NONE: [&str; 0] = [];

#[test]
fn from_the_first_node_to_the_uninstall() {
    let images = images();
    isolated(|| {
        let gate = json!([{"key": GATE, "value": "cold", "effect": "NoSchedule"}]);
        let mut team = Team::new(&images, gate);
        monday_nodes_join_behind_a_gate(&team);
        tuesday_vendors_rules_label_them(&team);
        wednesday_a_bad_rollout_halts_and_is_rolled_back(&mut team);
        let _cache = thursday_a_failing_check_quarantines_up_to_its_limit(&team);
        friday_a_node_reboots(&mut team);
        saturday_the_publisher_is_killed_and_no_node_notices(&team);
        sunday_the_uninstall_leaves_nothing(&team);
    })
    .unwrap();
}

fn monday_nodes_join_behind_a_gate(team: &Team) {
    team.release();
    team.await_nodes("wait", NODES, |node| label(node, STATE) == Some("waiting"));
    NODES.iter().for_each(|node| team.kubelet(node).start_network().unwrap());
    team.write(A, "/run/cache-is-warm", "");
    team.await_nodes("are Ready", NODES, |node| condition(node, "Ready")["status"] == "True");
    team.await_nodes("are closed", [B, C], |node| has_taint(node, GATE));

    [B, C].iter().for_each(|node| team.write(node, "/run/cache-is-warm", ""));
    team.await_nodes("are open", NODES, |node| {
        !has_taint(node, GATE) && label(node, STATE) == Some("ok")
    });
    team.await_status("gate", "Ready", "Followed");
}

fn tuesday_vendors_rules_label_them(team: &Team) {
    let mut rules = nfd_rule_files(&["rules"], true).unwrap();
    // Those are samples, which no vendor ships.
    rules.retain(|file, _| !file.starts_with("nfd-"));
    rules.values().flatten().for_each(|rule| drop(team.api.apply_object(rule).unwrap()));
    team.api.apply(include_str!("vendors.yaml")).unwrap();
    team.write(A, "/var/lib/features/dongles", "dongles=2\n");

    team.await_nodes("offer dongles", [A], |node| node["status"]["allocatable"][DONGLE] == "2");
    team.await_nodes("get a driver", [B], |node| {
        label(node, "nvidia.com/gpu.deploy.driver") == Some("true")
    });
    if !rules.is_empty() {
        team.await_nodes("can do RDMA", [B], |node| {
            label(node, "nvidia.com/peermem.capable") == Some("true")
        });
    }
    let kernel = "feature.node.kubernetes.io/kernel-version.major";
    team.await_nodes("have the default labels", NODES, |node| label(node, kernel).is_some());
    team.sh("nodeward status --wait --timeout 1m");
    let with_dongles = "nodeward facts -o name --where 'has(host.featureFiles.labels.dongles)'";
    until("the inventories tell", || team.sh(with_dongles).trim() == format!("node/{A}"));
}

fn wednesday_a_bad_rollout_halts_and_is_rolled_back(team: &mut Team) {
    let runtime = |version, soak| {
        let rollout = json!({"atOnce": 1, "healthy": "conditions.Ready == 'True'", "soak": soak});
        json!({"allNodes": true, "labels": {RUNTIME: version}, "rollout": rollout})
    };
    team.release_policy("runtime", runtime("v1", "100ms"));
    team.await_nodes("have v1", NODES, |node| label(node, RUNTIME) == Some("v1"));
    team.await_holders(NONE);

    team.release_policy("runtime", runtime("v2", "1h"));
    let [canary] = team.await_some("have v2", |node| label(node, RUNTIME) == Some("v2"));
    // It hangs. The test plays the node controller, and says that this was five minutes ago.
    team.kubelet(canary).freeze().unwrap();
    let since = Timestamp::now() - SignedDuration::from_mins(5);
    team.set_condition(
        canary,
        json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": since}),
    );
    assert!(team.await_status("runtime", "Stalled", "RolloutHalted").contains(canary));

    team.sh("helm rollback nodeward --namespace kube-system");
    team.await_nodes("have v1 again", NODES, |node| label(node, RUNTIME) == Some("v1"));
    team.kubelet(canary).thaw().unwrap();
    team.await_holders(NONE);
    team.await_status("runtime", "Ready", "Followed");
    assert_eq!(team.nodes_that_ever(|node| label(node, RUNTIME) == Some("v2")), [canary]);
}

/// Returns the cache, which every node finds on its loopback.
fn thursday_a_failing_check_quarantines_up_to_its_limit(team: &Team) -> Server {
    let answer = Arc::new(AtomicU16::new(200));
    let shared = answer.clone();
    let reply = move |_: &str, _: &str| Reply::Whole(shared.load(Ordering::Relaxed), String::new());
    let cache = Server::start(false, reply).unwrap();
    team.api
        .apply(&include_str!("quarantine.yaml").replace("PORT", &cache.port.to_string()))
        .unwrap();
    let is_well =
        |node: &Value| condition(node, "Sick")["status"] == "False" && !has_taint(node, QUARANTINE);
    let is_sick =
        |node: &Value| condition(node, "Sick")["status"] == "True" && has_taint(node, QUARANTINE);
    team.await_nodes("are well", NODES, is_well);

    answer.store(503, Ordering::Relaxed);
    let sick: [_; 2] = team.await_some("are in quarantine", is_sick);
    team.await_status("quarantine", "Stalled", "LimitReached");
    team.await_holders(sick);
    assert_eq!(team.nodes_that_ever(|node| has_taint(node, QUARANTINE)), sick);

    answer.store(200, Ordering::Relaxed);
    team.await_nodes("are well again", NODES, is_well);
    // This one stays sick for the rest of the week.
    team.write(A, "/var/lib/disks/worn-out", "");
    team.await_nodes("are in quarantine", [A], is_sick);
    team.await_holders([A]);
    cache
}

fn friday_a_node_reboots(team: &mut Team) {
    let (before, slots) = (keys(&team.node(A)), team.slots());
    let others = [B, C].map(|node| team.writes(node));
    team.reboot(A);
    team.await_nodes("are closed", [A], |node| {
        has_taint(node, GATE) && label(node, STATE) == Some("waiting")
    });
    assert!(keys(&team.node(A)).contains(&format!("taint {GATE}=cold")));
    team.kubelet(A).start_network().unwrap();
    team.write(A, "/run/cache-is-warm", "");

    team.await_nodes("are as before", [A], |node| keys(node) == before);
    until("its inventory has the new boot", || {
        let facts: Value = team.sh(&format!("nodeward facts {A}")).parse().unwrap();
        facts["bootId"] == team.node(A)["status"]["nodeInfo"]["bootID"]
    });
    assert_eq!((team.slots(), [B, C].map(|node| team.writes(node))), (slots, others));
}

fn saturday_the_publisher_is_killed_and_no_node_notices(team: &Team) {
    let (host, container) = team.await_publisher();
    let writes = NODES.map(|node| team.writes(node));
    // Its kubelet would start it again at once.
    team.kubelet(host).freeze().unwrap();
    let kill = ["--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", &container];
    output(team.kubelet(host).command("ctr").args(kill));

    team.sh(
        r#"kubectl patch nodepolicy gate --type merge -p '{"spec": {"labels": {"weekend": ""}}}'"#,
    );
    team.await_nodes("follow an edit", NODES, |node| label(node, "weekend") == Some(""));
    assert_eq!(team.status("gate"), None);

    team.kubelet(host).thaw().unwrap();
    team.await_status("gate", "Ready", "Followed");
    assert_eq!(NODES.map(|node| team.writes(node)), writes.map(|count| count + 1));
}

fn sunday_the_uninstall_leaves_nothing(team: &Team) {
    let page = include_str!("../../../docs/guides/daemonset.md");
    let mut scripts = page.split("```sh\n").filter_map(|rest| rest.split("```").next());
    let script =
        scripts.find(|it| it.contains("helm uninstall") && it.contains("nodeward cleanup"));
    team.sh(script.unwrap());

    for (node, registered) in NODES.iter().zip(&team.registered) {
        let mut expected = registered.clone();
        expected.retain(|key| !key.contains(GATE));
        assert_eq!(keys(&team.node(node)), expected, "{node}");
    }
    let kinds = "crds,namespaces,clusterroles,clusterrolebindings,validatingadmissionpolicies,\
        validatingadmissionpolicybindings,flowschemas,prioritylevelconfigurations";
    let left = team.sh(&format!("kubectl get {kinds} -o name"));
    assert_eq!(Vec::from_iter(left.lines().filter(|name| name.contains("nodeward"))), NONE);
    team.await_holders(NONE);
}
