//! What cannot be read is never taken for a deletion.

use serde_json::json;

use crate::{
    recovery::{Scene, want},
    support::*,
};

const LABEL_ALL: &str = "{allNodes: true, labels: {k: v}}";

/// In `recovery` it would start so late that the whole run would wait for it.
#[test]
fn a_connection_that_goes_silent_is_given_up() {
    let mut scene = Scene::new();
    scene.proxy.silence();
    want(&scene.cluster, 1);
    // Nothing but a ping can tell it, which takes 45 s.
    scene.await_value(1);
    scene.agent.says("Check the API server");
    scene.end(3);
}

#[test]
fn an_outage_costs_no_write_and_an_agent_can_start_during_one() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    cluster.register("b", "{}", "[]");
    cluster.policy("p", LABEL_ALL);
    let mut early = cluster.run("a", "");

    cluster.kill_apiserver();
    let mut late = cluster.spawn("b", "", &[]);
    early.says("Check the API server");
    late.says("Connection refused");
    cluster.start_apiserver().unwrap();
    cluster.await_label("b", "k", Some("v"));
    early.says(" again.");

    assert_eq!(early.times_said("Check the API server and"), 1);
    cluster.delete_policy("p");
    cluster.await_keys("a", &before);
    assert_eq!(cluster.writes("a"), 2);
    // A watch that broke is not resumed: the next request that succeeds is a list.
    let requests = cluster.requests("a").unwrap();
    let reads =
        requests.iter().filter(|request| request.resource == "nodepolicies" && request.code == 200);
    let verbs: String = reads.map(|request| &request.verb[..1]).collect();
    assert!(verbs.ends_with("lw") && !verbs.contains("ww"), "{verbs}");
}

#[test]
fn a_403_holds_the_keys_while_other_sources_go_on() {
    let cluster = Cluster::with_bootc();
    for verb in ["list", "watch"] {
        cluster.register(verb, "{}", "[]");
        cluster.policy("p", LABEL_ALL);
        cluster.run(verb, BOOTC).stop();
        cluster.revoke(verb, "nodeward.dev", "nodepolicies");
        cluster.delete_policy("p");

        let mut agent = cluster.spawn(verb, BOOTC, &[]);
        agent.says("Grant the agent that permission");
        cluster.pool(verb, &format!("{{matchLabels: {{pool: {verb}}}}}"));
        cluster.set_label(verb, "pool", Some(verb));
        let node = cluster.await_label(verb, MANAGED, Some(""));
        assert_eq!((label(&node, "k"), label(&node, STATE)), (Some("v"), Some("ok")));

        until("it has tried again", || {
            cluster.requests(verb).unwrap().iter().filter(|r| r.code == 403).count() > 2
        });
        cluster.grant_agents().unwrap();
        cluster.await_label(verb, "k", None);
        assert_eq!(agent.times_said("Cannot watch"), 1);
    }
}

#[test]
fn a_404_means_no_owners_only_once_the_crd_is_confirmed_absent() {
    const CRD: &str =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodepolicies.nodeward.dev";
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", "[]");
    cluster.policy("p", LABEL_ALL);
    cluster.run("a", "").stop();

    let mut versions = cluster.api.get(CRD).unwrap()["spec"]["versions"].take();
    versions[0]["served"] = json!(false);
    cluster.api.patch(CRD, &json!({"spec": {"versions": versions}})).unwrap();
    until("the version is not served", || cluster.api.find(POLICIES).unwrap().is_none());
    cluster.spawn("a", "", &[]).says("Install a CRD that serves this version");

    cluster.install_policies();
    cluster.revoke("list", "apiextensions.k8s.io", "customresourcedefinitions");
    cluster.kubectl(&["delete", "crd", "nodepolicies.nodeward.dev"], "").unwrap();
    let mut agent = cluster.spawn("a", "", &[]);
    agent.says("cannot list resource \"customresourcedefinitions\"");
    assert_eq!(cluster.writes("a"), 1);

    cluster.grant_agents().unwrap();
    cluster.await_keys("a", &before);
    agent.says("The cluster has no CRD for NodePolicy");
    for request in
        cluster.requests("a").unwrap().iter().filter(|r| r.resource == "customresourcedefinitions")
    {
        assert_eq!(request.name, "nodepolicies.nodeward.dev");
    }
    cluster.install_policies();
    cluster.policy("p", LABEL_ALL);
    cluster.await_label("a", "k", Some("v"));
}

#[test]
fn a_policy_that_cannot_be_read_is_held_and_stops_nothing_else() {
    let cluster = Cluster::without_crds();
    // As some other release might define it.
    cluster.apply(&testbed::minimal_crd("nodeward.dev", "v1alpha1", "NodePolicy", "Cluster"));
    let before = cluster.register("a", "{}", "[]");
    cluster.policy("p", LABEL_ALL);
    let mut agent = cluster.run("a", "");

    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let specs = [
        json!({"allNodes": true, "unless": "false"}),
        json!({"allNodes": true, "labels": ["k"]}),
        json!({"allNodes": true, "priority": 1e30}),
        json!({"allNodes": true, "labels": deep}),
        json!({"allNodes": true, "annotations": {"a": "x".repeat(500_000)}}),
        json!({"allNodes": true, "\u{1b}[2J\nforged": 1}),
        json!("text"),
        json!(null),
    ];
    for (n, spec) in specs.into_iter().enumerate() {
        for spec in [json!(0), spec] {
            cluster.api.patch(&format!("{POLICIES}/p"), &json!({"spec": spec})).unwrap();
        }
        cluster.policy("q", &format!("{{allNodes: true, labels: {{step: s{n}}}}}"));
        let node = cluster.await_label("a", "step", Some(&format!("s{n}")));
        assert_eq!(
            (label(&node, "k"), problems(&node)),
            (Some("v"), vec!["InvalidOwner".to_owned()]),
            "{n}"
        );
    }

    cluster.policy("q", r#"{allNodes: true, labels: {"\e[2J\nforged": v, good: v}}"#);
    cluster.await_label("a", "good", Some("v"));
    agent.says(r"NodePolicy/q wants label \u{1b}[2J\nforged=v, but that is no valid key");
    ["p", "q"].iter().for_each(|name| cluster.delete_policy(name));
    cluster.await_keys("a", &before);
    agent.stop();
}
