//! The testbed's pool. Every other test relies on a reused control plane showing nothing of its past.

use std::{path::Path, thread};

use serde_json::json;
use testbed::{Api, ControlPlane, Pool};

use crate::support::*;

const KINDS: &str = "nodes,namespaces,crds,apiservices,clusterroles,clusterrolebindings,roles,\
    secrets,serviceaccounts,flowschemas,validatingadmissionpolicies";

/// As kubectl has them, which keeps a cache of its own.
fn kinds_and_objects(plane: &ControlPlane) -> [String; 2] {
    [&["api-resources", "-o=name"][..], &["get", KINDS, "--all-namespaces", "-o=name"]]
        .map(|args| plane.kubectl(args, "").unwrap())
}

#[test]
fn the_next_test_meets_no_object_rule_request_or_agent_of_the_last() {
    let pool = Pool::new(NODEWARD);
    let first = pool.borrow().unwrap();
    let (url, at_first) = (first.url().to_owned(), kinds_and_objects(&first));
    let label = |plane: &ControlPlane| {
        let agent = Api::connect(&plane.agent_kubeconfig("a").unwrap()).unwrap();
        denial(&agent, "/api/v1/nodes/a", json!({"metadata": {"labels": {"k": "v"}}}))
    };
    first.install_chart("").unwrap();
    first.grant_agents().unwrap();
    first.api.register("a", json!({}), json!([])).unwrap();
    let mut held = policy("held", yaml("nodeSelector: {matchLabels: {a: b}}"));
    held["metadata"]["finalizers"] = json!(["example.com/forever"]);
    first.api.apply_object(&held).unwrap();
    let mut agent = first.agent("a", "").unwrap();
    until("the chart's policy is in force", || {
        label(&first).is_some_and(|why| why.contains("bound to no node"))
    });
    assert_ne!(kinds_and_objects(&first), at_first);
    assert!(!first.requests("a").unwrap().is_empty());
    drop(first);

    let second = pool.borrow().unwrap();
    assert_eq!(second.url(), url, "the control plane was replaced");
    assert!(!second.agents_may("patch", "", "nodes").unwrap());
    assert_eq!(second.api.find(POLICIES).unwrap(), None);
    assert_eq!(second.requests("a").unwrap().len(), 0);
    assert_eq!(second.requests_since(&mut 0).unwrap().len(), 0);
    second.grant_agents().unwrap();
    second.api.register("a", json!({}), json!([])).unwrap();
    assert_eq!(label(&second), None);
    assert_eq!(agent.await_exit().unwrap().code(), None);
    second.api.apply(&second.crd().unwrap()).unwrap();
    assert_eq!(second.api.get(POLICIES).unwrap()["items"], json!([]));
    drop(second);
    assert_eq!(kinds_and_objects(&pool.borrow().unwrap()), at_first);
}

#[test]
fn a_control_plane_outlasts_a_restart_but_no_panic_or_change_that_cannot_be_undone() {
    let pool = Pool::new(NODEWARD);
    let is_running = |id: u32| Path::new(&format!("/proc/{id}")).exists();
    let plane = pool.borrow().unwrap();
    plane.kill_apiserver();
    plane.start_apiserver().unwrap();
    let edited = plane.apiserver_id().unwrap();
    drop(plane);

    let plane = pool.borrow().unwrap();
    assert_eq!(plane.apiserver_id().unwrap(), edited, "the control plane was replaced");
    let label = json!({"metadata": {"labels": {"k": "v"}}});
    plane.api.patch("/api/v1/namespaces/default", &label).unwrap();
    drop(plane);

    let plane = pool.borrow().unwrap();
    assert!(!is_running(edited));
    let failed = plane.apiserver_id().unwrap();
    let test = move || {
        let _plane = plane;
        panic!("this stands for a test that fails");
    };
    assert!(thread::scope(|scope| scope.spawn(test).join()).is_err());
    assert!(!is_running(failed));
}
