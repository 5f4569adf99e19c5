//! No fault makes the publisher write a false Ready.

use testbed::{Fault, Proxy, http_get};

use super::*;

fn behind_proxy(cluster: &Cluster) -> Proxy {
    cluster.grant_publisher();
    cluster.proxy(USER).unwrap()
}

#[test]
fn a_list_that_fails_or_a_watch_that_is_silent_does_not_pass_for_no_nodes() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    cluster.policy("first", SETS_K);
    let proxy = behind_proxy(&cluster);
    proxy.inject(|_, uri| uri.contains("/nodes").then_some(Fault::Status(500)));
    let mut publisher = Running(cluster.spawn_publisher(&proxy.kubeconfig, &config).unwrap());
    publisher.says("No status is written for now: cannot list the Nodes");
    until("it has tried again", || proxy.faults() > 1);
    assert_eq!(http_get(port, "/readyz").unwrap().0, 503);
    assert_eq!(cluster.publishers_requests(Request::is_write), 0);
    cluster.delete_policy("first");

    let mut mute = Some(Fault::Mute);
    proxy.inject(move |_, uri| {
        mute.take_if(|_| uri.contains("/nodes") && uri.contains("watch=true"))
    });
    publisher.says("Publishing each");
    cluster.set_label("a", "pool", Some("new"));
    cluster.policy("p", "{nodeSelector: {matchLabels: {pool: new}}, labels: {k: v}}");
    assert_eq!(verdict(&cluster.await_status("p", |_| true)), [("Reconciling", "Pending")]);
}

#[test]
fn a_status_is_not_written_onto_a_later_generation() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let old = cluster.policy("p", "{nodeSelector: {matchLabels: {no: where}}}");
    let (proxy, api) = (behind_proxy(&cluster), cluster.api.clone());
    let mut edit = Some(json!({"spec": {"nodeSelector": null, "allNodes": true}}));
    proxy.inject(move |method, _| {
        let edit = edit.take_if(|_| method == "PATCH")?;
        let patch = || api.patch(&testbed::Api::path(&old).unwrap(), &edit).unwrap();
        tokio::task::block_in_place(patch);
        None
    });
    let _publisher = cluster.spawn_publisher(&proxy.kubeconfig, "").unwrap();
    cluster.await_condition("p", "Reconciling", "Pending");
    let writes = cluster.requests(USER).unwrap().into_iter().filter(Request::is_write);
    assert_eq!(Vec::from_iter(writes.map(|it| it.code)), [409, 200]);
}
