//! Faults on the way to the API server, and in what it stores. `docs/internals/faults.md` lists them all.

use std::fs;

use serde_json::{Value, json};
use testbed::{Fault, Proxy};

use crate::support::*;

pub struct Scene {
    pub agent: Running,
    pub proxy: Proxy,
    pub cluster: Cluster,
    before: Value,
}

impl Scene {
    /// One write has given the Node `k=0`.
    pub fn new() -> Self {
        let cluster = Cluster::new();
        let before = cluster.register("a", "{k: theirs}", "[{key: foreign, effect: NoSchedule}]");
        let proxy = cluster.proxy("a").unwrap();
        want(&cluster, 0);
        Self { agent: through(&cluster, &proxy), proxy, cluster, before }
    }

    pub fn await_value(&self, value: usize) {
        self.cluster.await_label("a", "k", Some(&value.to_string()));
    }

    /// The Node ends as it began, after this many writes that took effect.
    pub fn end(self, writes: usize) {
        self.cluster.delete_policy("p");
        self.cluster.await_keys("a", &self.before);
        let requests = self.cluster.requests("a").unwrap();
        assert_eq!(requests.iter().filter(|r| r.is_write() && r.code == 200).count(), writes);
        self.agent.stop();
    }
}

pub fn want(cluster: &Cluster, value: usize) {
    cluster
        .policy("p", &format!("{{allNodes: true, existing: Replace, labels: {{k: '{value}'}}}}"));
}

fn through(cluster: &Cluster, proxy: &Proxy) -> Running {
    let mut agent = Running(cluster.spawn_agent_as(&proxy.kubeconfig, "a", "", &[]).unwrap());
    agent.says("and its owners.");
    agent
}

#[test]
fn errors_on_reads_and_on_writes_delay_a_change_and_cost_no_other_write() {
    let mut scene = Scene::new();
    let faults = [401, 403, 404, 410, 429, 500].map(|code| ("GET", "", Fault::Status(code)));
    let faults = faults.into_iter().chain([
        ("GET", "watch=true", Fault::Expired),
        ("PATCH", "", Fault::Status(429)),
        ("PATCH", "", Fault::Status(500)),
        ("PATCH", "", Fault::LoseAnswer),
    ]);
    for (n, (method, part, fault)) in faults.enumerate() {
        // A new agent, or each fault would inherit the back-off of the last.
        scene.agent.stop();
        scene.agent = through(&scene.cluster, &scene.proxy);
        let served = scene.proxy.faults();
        scene.proxy.inject(move |own, uri| (own == method && uri.contains(part)).then_some(fault));
        if method == "GET" {
            scene.proxy.cut();
        }
        want(&scene.cluster, n + 1);
        until("the agent has met the fault", || {
            scene.proxy.faults() > served + usize::from(method == "GET")
        });
        scene.proxy.heal();
        scene.await_value(n + 1);
    }
    scene.end(12);
}

#[test]
fn a_server_that_sheds_load_is_left_alone_for_as_long_as_it_asks() {
    let scene = Scene::new();
    let mut busy = Some(Fault::Busy(3));
    scene.proxy.inject(move |method, _| busy.take_if(|_| method == "PATCH"));
    let started = std::time::Instant::now();
    want(&scene.cluster, 1);
    scene.await_value(1);
    assert!(started.elapsed().as_secs() >= 3);
    scene.end(3);
}

#[test]
fn a_watch_that_does_not_show_our_own_write_is_replaced() {
    let mut scene = Scene::new();
    scene.proxy.inject(|_, uri| {
        (uri.contains("/nodes?") && uri.contains("watch=true")).then_some(Fault::Mute)
    });
    scene.proxy.cut();
    until("the watch is mute", || scene.proxy.faults() == 1);
    scene.proxy.heal();
    want(&scene.cluster, 1);
    scene.agent.says("has gone silent");
    scene.end(3);
}

#[test]
fn a_kill_during_a_write_loses_nothing_whether_it_was_applied_or_not() {
    let mut scene = Scene::new();
    for (value, fault) in [(1, Fault::Stall), (2, Fault::Status(503))] {
        let served = scene.proxy.faults();
        scene.proxy.inject(move |method, _| (method == "PATCH").then_some(fault));
        want(&scene.cluster, value);
        until("the write is under way", || scene.proxy.faults() > served);
        drop(scene.agent);
        scene.proxy.heal();
        scene.agent = through(&scene.cluster, &scene.proxy);
        scene.await_value(value);
    }
    scene.end(4);
}

#[test]
fn after_etcd_is_restored_the_node_converges_once() {
    let scene = Scene::new();
    let Scene { cluster, proxy, .. } = &scene;
    // The backup has a policy that the Node has not yet followed.
    proxy.inject(|_, _| Some(Fault::Status(503)));
    want(cluster, 1);
    let backup = cluster.back_up_etcd().unwrap();
    proxy.heal();
    for value in [1, 2, 3] {
        want(cluster, value);
        scene.await_value(value);
    }
    cluster.restore_etcd(&backup).unwrap();
    scene.await_value(1);
    scene.end(6);
}

#[test]
fn a_rotated_token_is_used_at_once() {
    let cluster = Cluster::bare();
    cluster.release("");
    cluster.register("a", "{}", "[]");
    let file = tempfile::NamedTempFile::new().unwrap();
    let rotate = || fs::write(&file, cluster.pod_token("nodeward", Some("a")).unwrap()).unwrap();
    rotate();
    let kubeconfig = cluster.kubeconfig_of(json!({"tokenFile": file.path()})).unwrap();
    let mut agent = Running(cluster.spawn_agent_as(&kubeconfig, "a", "", &[]).unwrap());
    agent.says("and its owners.");

    // That ends the old token, once the server's cache of it has expired.
    let old = testbed::Api::connect(&kubeconfig).unwrap();
    cluster.kubectl(&["delete", "pods", "--all", "--force", "-n", "nodeward"], "").unwrap();
    until("the old token is refused", || old.get(POLICIES).is_err());
    rotate();
    want(&cluster, 1);
    cluster.await_label("a", "k", Some("1"));
    assert_eq!((cluster.writes("a"), agent.times_said("WARN")), (1, 0));
}

#[test]
fn a_crd_that_is_deleted_and_installed_again_releases_once() {
    let scene = Scene::new();
    let crd = ["delete", "crd", "nodepolicies.nodeward.dev"];
    scene.cluster.kubectl(&crd, "").unwrap();
    scene.cluster.await_keys("a", &scene.before);
    scene.cluster.install_policies();
    want(&scene.cluster, 1);
    scene.await_value(1);
    scene.end(4);
}
