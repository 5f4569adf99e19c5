//! An API server that fails or refuses. What cannot be read is never taken for a deletion.

use serde_json::json;
use testbed::{EveryFeature, Fault};

use crate::support::{fault_scene::*, *};

/// It belongs in `recovery`, but that module starts late, and this test waits for most of a minute.
#[test]
fn a_connection_that_goes_silent_is_given_up() {
    let mut scene = Scene::new();
    scene.proxy.silence();
    scene.want(1);
    // Nothing but a ping can tell it, which takes 45 s.
    scene.agent.says("Check the API server");
    scene.await_value(1);
    scene.end_after(CHANGE);
}

#[test]
fn errors_on_reads_and_on_writes_delay_a_change_and_cost_no_other_write() {
    let mut scene = Scene::new();
    let faults = [401, 403, 404, 410, 429, 500].map(|code| ("GET", "", Fault::Status(code)));
    let faults = Vec::from_iter(faults.into_iter().chain([
        ("GET", "watch=true", Fault::Expired),
        ("PATCH", "", Fault::Status(429)),
        ("PATCH", "/a?", Fault::Status(500)),
        ("PATCH", "", Fault::LoseAnswer),
        ("POST", "/leases", Fault::Status(500)),
        ("POST", "/leases", Fault::LoseAnswer),
    ]));
    for (n, &(method, part, fault)) in faults.iter().enumerate() {
        // A new agent, or each fault would inherit the back-off of the last.
        scene.restart();
        let served = scene.proxy.faults();
        scene.proxy.inject(move |own, uri| (own == method && uri.contains(part)).then_some(fault));
        if method == "GET" {
            scene.proxy.cut();
        }
        scene.want(n + 1);
        until("the agent has met the fault", || {
            scene.proxy.faults() > served + usize::from(method == "GET")
        });
        scene.proxy.heal();
        scene.await_value(n + 1);
    }
    scene.end_after(faults.len() * CHANGE);
}

#[test]
fn an_outage_costs_no_write_and_an_agent_can_start_during_one() {
    let mut scene = Scene::new();
    let (cluster, config) = (&scene.cluster, scene.features.config().to_string());
    cluster.register("b", "{}", "[]");
    // Without the proxy, as the server's own end of a connection is what fails here.
    scene.agent = cluster.run("a", &config);
    let early = &mut scene.agent;

    cluster.kill_apiserver();
    let mut late = cluster.spawn("b", &config, &[]);
    early.says("Check the API server");
    late.says("Connection refused");
    cluster.start_apiserver().unwrap();
    EveryFeature::await_on(&cluster.api, "b").unwrap();
    early.says(" again.");

    assert_eq!(early.times_said("Check the API server and"), 1);
    scene.want(1);
    scene.await_value(1);
    // A watch that broke is not resumed: the next request that succeeds is a list.
    let requests = cluster.requests("a").unwrap();
    let reads =
        requests.iter().filter(|request| request.resource == "nodepolicies" && request.code == 200);
    let verbs: String = reads.map(|request| &request.verb[..1]).collect();
    assert!(verbs.ends_with("lw") && !verbs.contains("ww"), "{verbs}");
    scene.end_after(CHANGE);
}

#[test]
fn a_403_holds_the_keys_while_other_sources_go_on() {
    let mut scene = Scene::new();
    for verb in ["list", "watch"] {
        scene.kill();
        let cluster = &scene.cluster;
        cluster.revoke(verb, "nodeward.dev", "nodepolicies");
        cluster.delete_policy("p");
        let refusals = || cluster.requests("a").unwrap().iter().filter(|r| r.code == 403).count();
        let earlier = refusals();

        scene.agent = scene.spawn();
        scene.agent.says("Grant the agent that permission");
        cluster.apply(&json!({
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
            "kind": "NodeFeatureRule",
            "metadata": {"name": "other"},
            "spec": {"rules": [{"name": "other", "labels": {"example.com/verb": verb}}]},
        }));
        let node = cluster.await_label("a", "example.com/verb", Some(verb));
        assert_eq!((label(&node, "k"), label(&node, STATE)), (Some("0"), Some("ok")));
        assert!(EveryFeature::are_on(&node));

        until("it has tried again", || refusals() > earlier + 2);
        cluster.grant_agents().unwrap();
        cluster.await_label("a", "k", Some("theirs"));
        assert_eq!(scene.agent.times_said("Cannot watch"), 1);
        scene.want(0);
        scene.await_value(0);
    }
    scene.cluster.kubectl(&["delete", "nodefeaturerule", "other"], "").unwrap();
    scene.cluster.await_label("a", "example.com/verb", None);
    scene.end_after(2 * (1 + 2 * CHANGE) + 1);
}

#[test]
fn a_404_means_no_owners_only_once_the_crd_is_confirmed_absent() {
    const CRD: &str =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodepolicies.nodeward.dev";
    let mut scene = Scene::new();
    scene.kill();
    let cluster = &scene.cluster;

    let mut versions = cluster.api.get(CRD).unwrap()["spec"]["versions"].take();
    versions[0]["served"] = json!(false);
    cluster.api.patch(CRD, &json!({"spec": {"versions": versions}})).unwrap();
    until("the version is not served", || cluster.api.find(POLICIES).unwrap().is_none());
    scene.spawn().says("Install a CRD that serves this version");

    cluster.install_policies();
    cluster.revoke("list", "apiextensions.k8s.io", "customresourcedefinitions");
    cluster.kubectl(&["delete", "crd", "nodepolicies.nodeward.dev"], "").unwrap();
    scene.agent = scene.spawn();
    scene.agent.says("cannot list resource \"customresourcedefinitions\"");
    assert_eq!(scene.writes(), 0);

    cluster.grant_agents().unwrap();
    scene.features.delete_owners(&cluster.api).unwrap();
    scene.await_release();
    scene.agent.says("The cluster has no CRD for NodePolicy");
    for request in
        cluster.requests("a").unwrap().iter().filter(|r| r.resource == "customresourcedefinitions")
    {
        assert_eq!(request.name, "nodepolicies.nodeward.dev");
    }
    cluster.install_policies();
    scene.want(1);
    cluster.await_label("a", "k", Some("1"));
    scene.end();
}

#[test]
fn a_policy_that_cannot_be_read_is_held_and_stops_nothing_else() {
    let cluster = Cluster::without_crds();
    // As some other release might define it.
    cluster.apply(&testbed::minimal_crd("nodeward.dev", "v1alpha1", "NodePolicy", "Cluster"));
    let mut scene = Scene::on(cluster);
    let cluster = &scene.cluster;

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
            (Some("0"), vec!["InvalidOwner".to_owned()]),
            "{n}"
        );
    }

    cluster.policy("q", r#"{allNodes: true, labels: {"\e[2J\nforged": v, good: v}}"#);
    cluster.await_label("a", "good", Some("v"));
    scene.agent.says(r"NodePolicy/q wants label \u{1b}[2J\nforged=v, but that is no valid key");
    scene.await_value(0);
    scene.end();
}
