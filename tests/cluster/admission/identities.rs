//! Whom the server takes for an agent, and for which node's.

use super::*;

#[test]
fn an_agent_changes_its_own_node_and_no_other() {
    let patch = meta("labels", json!({"example.com/a": "b"}));
    SHARED.allows(OWN, patch.clone());
    let [pod, enrolled] = SHARED
        .agents
        .each_ref()
        .map(|agent| denial(agent, &node_path("other"), patch.clone()).unwrap());
    assert!(pod.contains("The agent of own may not change Node other"), "{pod}");
    assert!(enrolled.contains("cannot patch"), "{enrolled}");

    let usurper = Api::connect(&SHARED.cluster.enrolled_kubeconfig("own", "other").unwrap());
    let why = denial(&usurper.unwrap(), &node_path("other"), patch).unwrap();
    assert!(why.contains("cannot impersonate"), "{why}");
}

#[test]
fn the_policy_holds_where_someone_grants_too_much() {
    let cluster = &SHARED.cluster;
    let grant = ["create", "clusterrolebinding", "lax", "--clusterrole=cluster-admin"];
    cluster.kubectl(&[&grant[..], &["--user=nodeward:node:lax"]].concat(), "").unwrap();
    cluster.register("lax", "{}", "[]");
    let agent = cluster.connect(Identity::Enrolled, "lax");
    let status = json!({"status": {"phase": "Terminated"}});
    for (why, words) in [
        (denial(&agent, OWN, meta("labels", json!({"a": "b"}))), "may not change Node own"),
        (denial(&agent, "/api/v1/nodes/lax/status", status), "write its status"),
        (agent.delete("/api/v1/nodes/lax").err().map(|e| format!("{e:#}")), "create or delete"),
        (
            agent.create(&policy("new", yaml("allNodes: true"))).err().map(|e| format!("{e:#}")),
            "create or delete",
        ),
    ] {
        assert_refused(why, words);
    }
}

#[test]
fn a_credential_bound_to_no_node_is_refused_outright() {
    let cluster = &SHARED.cluster;
    let owner = Api::path(&cluster.policy("unbound", "allNodes: true")).unwrap();
    let group = SHARED.volume_group("lvms", "unbound", &["other"]);
    let token = Api::connect(&cluster.pod_kubeconfig(NAMESPACE, None).unwrap()).unwrap();
    let member = Api::connect(&cluster.agent_kubeconfig("own").unwrap()).unwrap();
    let hold = meta("finalizers", json!(["nodeward.dev/cleanup"]));
    for (api, path, patch) in [
        (&token, OWN, meta("labels", json!({"a": "b"}))),
        (&token, &owner, hold.clone()),
        (&token, &group, leaving(&[], &["other"])),
        (&member, &owner, hold),
    ] {
        let why = denial(api, path, patch).expect(path);
        assert!(why.contains("bound to no node"), "{why}");
    }
}

#[test]
fn both_identities_are_in_the_agents_priority_level() {
    let path = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/nodeward";
    let level = SHARED.cluster.api.get(path).unwrap()["metadata"]["uid"].take();
    for agent in &SHARED.agents {
        for path in ["/api/v1/nodes", POLICIES, "/apis"] {
            until("the request is in that level", || {
                level == agent.header(path, "X-Kubernetes-PF-PriorityLevel-UID").unwrap()
            });
        }
    }
}
