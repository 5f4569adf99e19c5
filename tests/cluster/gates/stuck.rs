//! A node that stays closed says so.

use testbed::{free_port, sample};

use super::*;

/// The reasons of the Events, once there is one.
fn events(cluster: &Cluster) -> Vec<String> {
    let mut reasons = Vec::new();
    until("there is an Event", || {
        let mut list = cluster.api.get("/api/v1/namespaces/default/events").unwrap();
        let events = list["items"].as_array_mut().unwrap().iter();
        let ours = events.filter(|event| event["source"]["component"] == "nodeward");
        reasons = ours.map(|event| event["reason"].as_str().unwrap().to_owned()).collect();
        !reasons.is_empty()
    });
    reasons
}

/// It shows in the state label, the wait metric and one Event, also after a restart.
fn assert_stuck(cluster: &Cluster, problem: &str) {
    let host = Host::new();
    for _restart in 0..2 {
        let (port, mut config) = (free_port(), yaml(&host.config()));
        config["listen"] = json!(format!("127.0.0.1:{port}"));
        let mut agent = cluster.spawn("a", &config.to_string(), &[]);
        let reason = problem.split(' ').next().unwrap();
        agent.says("Starting nodeward");
        let node = cluster.await_problems("a", &[problem]);
        assert_eq!((taints(&node), label(&node, STATE)), (vec!["boot"], Some("problem")));
        until("the wait shows", || sample(port, "startup_taint_wait_seconds").unwrap() > Some(0.0));
        assert_eq!(events(cluster), [reason]);
        agent.stop();
    }
    assert_eq!((events(cluster).len(), cluster.writes("a")), (1, 1));
}

#[test]
fn a_gate_on_a_fact_that_cannot_be_read_is_a_problem_of_the_node() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", BOOT);
    cluster.gate("p", "allNodes: true, when: size(host.pci) > 0");
    assert_stuck(&cluster, "HostUnreadable");
}

#[test]
fn a_taint_with_another_effect_than_the_policy_names_is_a_problem() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[{key: boot, effect: NoExecute}]");
    cluster.gate("p", "allNodes: true");
    assert_stuck(&cluster, "EffectMismatch taint:boot:NoExecute");

    let _agent = cluster.run("a", "");
    cluster.policy("p", "{allNodes: true, startupTaints: [{key: boot, effect: NoExecute}]}");
    assert_eq!(label(&cluster.await_taints("a", &[]), STATE), Some("ok"));
}

#[test]
fn a_taint_whose_last_gate_goes_stays_on_and_says_so_once() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{}", BOOT);
    let mut agent = cluster.run("a", "");
    let leaves: [&dyn Fn(); 2] =
        [&|| cluster.set_label("a", "pool", None), &|| cluster.delete_policy("p")];
    for (n, leave) in leaves.into_iter().enumerate() {
        cluster.set_label("a", "pool", Some("gpu"));
        let gate = cluster.gate("p", "nodeSelector: {matchLabels: {pool: gpu}}, when: 'false'");
        cluster.await_wait_for(&gate);
        leave();
        assert_eq!(taints(&cluster.await_label("a", STATE, None)), ["boot"]);
        until("it has its Event", || events(&cluster).len() > n);
    }
    agent.says("stays on with no owner to lift it");
    cluster.set_label("a", "pool", None);
    cluster.await_keys("a", &before);
    assert_eq!(events(&cluster), ["TaintLeftOn"; 2]);
    assert_eq!(agent.times_said("stays on with no owner to lift it"), 2);
}
