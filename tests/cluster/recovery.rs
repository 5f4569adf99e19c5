//! Faults on the way to the API server, and in what it stores. `docs/internals/faults.md` lists them all.

use std::fs;

use serde_json::json;
use testbed::{EveryFeature, Fault};

use crate::support::{fault_scene::*, *};

#[test]
fn a_server_that_sheds_load_is_left_alone_for_as_long_as_it_asks() {
    let scene = Scene::new();
    let mut busy = Some(Fault::Busy(3));
    scene.proxy.inject(move |method, _| busy.take_if(|_| method == "PATCH"));
    let started = std::time::Instant::now();
    scene.want(1);
    scene.await_value(1);
    assert!(started.elapsed().as_secs() >= 3);
    scene.end_after(CHANGE);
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
    scene.want(1);
    scene.agent.says("has gone silent");
    scene.await_value(1);
    scene.end_after(CHANGE);
}

#[test]
fn a_kill_during_a_write_loses_nothing_whether_it_was_applied_or_not() {
    let mut scene = Scene::new();
    let faults = [("PATCH", Fault::Stall), ("PATCH", Fault::Status(503)), ("POST", Fault::Stall)];
    for (n, (method, fault)) in faults.into_iter().enumerate() {
        let served = scene.proxy.faults();
        scene.proxy.inject(move |own, _| (own == method).then_some(fault));
        scene.want(n + 1);
        until("the write is under way", || scene.proxy.faults() > served);
        scene.kill();
        scene.proxy.heal();
        scene.restart();
        scene.await_value(n + 1);
    }
    scene.end_after(3 * CHANGE);
}

#[test]
fn after_etcd_is_restored_the_node_converges_once() {
    let scene = Scene::new();
    let Scene { cluster, proxy, .. } = &scene;
    // The backup has a policy that the Node has not yet followed.
    proxy.inject(|_, _| Some(Fault::Status(503)));
    scene.want(1);
    let backup = cluster.back_up_etcd().unwrap();
    proxy.heal();
    for value in [1, 2] {
        scene.want(value);
        scene.await_value(value);
    }
    cluster.restore_etcd(&backup).unwrap();
    scene.await_value(1);
    scene.end_after(3 * CHANGE);
}

#[test]
fn a_rotated_token_is_used_at_once() {
    let cluster = Cluster::bare();
    cluster.release(&json!({"config": EveryFeature::settings()}).to_string());
    let features = EveryFeature::install(&cluster).unwrap();
    register(&cluster);
    let file = tempfile::NamedTempFile::new().unwrap();
    let rotate = || fs::write(&file, cluster.pod_token("nodeward", Some("a")).unwrap()).unwrap();
    rotate();
    let kubeconfig = cluster.kubeconfig_of(json!({"tokenFile": file.path()})).unwrap();
    let config = features.config().to_string();
    let agent = cluster.spawn_as(&kubeconfig, "a", &config, &[]);
    EveryFeature::await_on(&cluster.api, "a").unwrap();

    // That ends the old token, once the server's cache of it has expired.
    let old = testbed::Api::connect(&kubeconfig).unwrap();
    cluster.kubectl(&["delete", "pods", "--all", "--force", "-n", "nodeward"], "").unwrap();
    until("the old token is refused", || old.get(POLICIES).is_err());
    rotate();
    let (writes, warnings) = (cluster.writes("a"), agent.times_said("WARN"));
    cluster.policy("p", &wanting(1));
    cluster.await_label("a", "k", Some("1"));
    assert_eq!((cluster.writes("a"), agent.times_said("WARN")), (writes + CHANGE, warnings));
}

#[test]
fn a_crd_that_is_deleted_and_installed_again_releases_once() {
    let mut scene = Scene::new();
    let history = scene.cluster.api.history().unwrap();
    let crds = [
        "delete",
        "crd",
        "nodepolicies.nodeward.dev",
        "nodefeaturerules.nfd.k8s-sigs.io",
        "nodeinventories.nodeward.dev",
    ];
    scene.cluster.kubectl(&crds, "").unwrap();
    scene.await_release();
    scene.cluster.install_inventories();
    scene.cluster.install("nfd").unwrap();
    scene.features.apply_owners(&scene.cluster.api).unwrap();
    scene.want(0);
    scene.start_counting();
    for key in ["k", "example.com/checked", "example.com/rack"] {
        let versions = history.of("a").unwrap();
        let mut values = Vec::from_iter(versions.iter().map(|node| label(node, key)));
        values.dedup();
        // The first version that is seen may have the key still.
        assert!(values.len() <= 3, "{key} was {values:?}");
    }
    scene.end_after(0);
}

#[test]
fn keys_outlast_their_agent_and_a_reboot_and_return_to_a_node_that_registers_again() {
    let mut scene = Scene::new();
    scene.kill();
    scene.features.reboot().unwrap();
    scene.cluster.delete_policy("p");
    scene.await_value(0);
    scene.restart();
    let node = scene.cluster.await_label("a", "k", Some("theirs"));
    assert_eq!(label(&node, "example.com/checked"), Some("true"));
    let is_closed = |node: &_| taints(node).contains(&EveryFeature::GATE);
    scene.cluster.api.await_node("a", "is closed", is_closed).unwrap();
    fs::write(scene.features.host().join(EveryFeature::STARTED), "").unwrap();
    scene.want(0);
    scene.start_counting();

    scene.cluster.api.delete("/api/v1/nodes/a").unwrap();
    register(&scene.cluster);
    scene.start_counting();
    // No garbage collector runs here, so the agent has freed the earlier Node's slot itself.
    until("one slot is left", || EveryFeature::slots(&scene.cluster.api).unwrap().len() == 1);
    scene.end_after(0);
}
