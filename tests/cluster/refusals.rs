//! A key that may not be written costs no other.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{Reply, Server};

use crate::support::{fault_scene::*, *};

/// Refuses two labels with words that name neither.
const ADMISSION: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: picky}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
  validations:
    - expression: \"!has(object.metadata.labels) || !object.metadata.labels.exists(k, k.startsWith('bad'))\"
      message: not today
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: picky}
spec: {policyName: picky, validationActions: [Deny]}
";

#[test]
fn a_key_that_the_server_refuses_is_found_and_the_rest_is_written_once() {
    let cluster = Cluster::new();
    cluster.register("probe", "{}", "[]");
    cluster.api.apply(ADMISSION).unwrap();
    until("admission is in force", || {
        cluster
            .api
            .patch("/api/v1/nodes/probe", &json!({"metadata": {"labels": {"bad": "v"}}}))
            .is_err()
    });
    cluster.register(
        "a",
        "{}",
        "[{key: boot-p, effect: NoSchedule}, {key: boot-q, effect: NoSchedule}]",
    );
    let boot = |name| format!("startupTaints: [{{key: boot-{name}, effect: NoSchedule}}]");
    cluster.policy(
        "p",
        &format!("{{allNodes: true, labels: {{a: v, bad1: v, z: v}}, {}}}", boot("p")),
    );
    cluster.policy("q", &format!("{{allNodes: true, labels: {{q: v}}, {}}}", boot("q")));
    // An offender that is only due because of an innocent key.
    cluster.policy("r", "{nodeSelector: {matchLabels: {z: v}}, labels: {bad2: v}}");
    let history = cluster.api.history().unwrap();

    let mut agent = cluster.run("a", "");
    let node = cluster.node("a");
    assert_eq!(labels(&node), json!({"a": "v", "q": "v", "z": "v"}));
    assert_eq!(problems(&node), ["KeyRefused label:bad1", "KeyRefused label:bad2"]);
    assert_eq!(taints(&node), ["boot-p"]);
    agent.says("NodePolicy/p wants label bad1=v, but the API server refuses").says("not today");

    until("it has tried again", || cluster.writes("a") > 2);
    assert_eq!(history.of("a").unwrap().len(), 1);
    cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "picky"], "").unwrap();
    assert_eq!(taints(&cluster.await_label("a", STATE, Some("ok"))), [""; 0]);
    assert_eq!(agent.times_said("refuses"), 2);
}

/// `respond` gets each Node that is about to be stored.
fn webhook(cluster: &Cluster, kind: &str, respond: fn(&Value) -> Value) -> Server {
    let server = Server::start(true, move |_, body| {
        let mut review: Value = serde_json::from_str(body).unwrap();
        review["response"] = respond(&review["request"]["object"]);
        review["response"]["uid"] = review["request"]["uid"].clone();
        Reply::Whole(200, review.to_string())
    })
    .unwrap();
    let mut configuration = yaml(
        "{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: picky},
          webhooks: [{name: picky.example.com, admissionReviewVersions: [v1], sideEffects: None,
            rules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]}]}",
    );
    configuration["kind"] = json!(format!("{kind}WebhookConfiguration"));
    let url = format!("https://127.0.0.1:{}/", server.port);
    configuration["webhooks"][0]["clientConfig"] =
        json!({"url": url, "caBundle": BASE64_STANDARD.encode(&server.certificate)});
    cluster.apply(&configuration);
    server
}

#[test]
fn a_webhook_that_rewrites_or_drops_a_key_ends_in_a_back_off() {
    let scene = Scene::new();
    let cluster = &scene.cluster;
    let _webhook = webhook(cluster, "Mutating", |node| {
        let rewrite =
            json!({"op": "replace", "path": "/metadata/labels/rewritten", "value": "theirs"});
        let drop = json!({"op": "remove", "path": "/metadata/labels/dropped"});
        let steps = [("rewritten", rewrite), ("dropped", drop)].into_iter();
        let patch =
            Value::from_iter(steps.filter_map(|(key, step)| label(node, key).map(|_| step)));
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
    });
    cluster.register("probe", "{}", "[]");
    until("the webhook is in force", || {
        cluster.set_label("probe", "dropped", Some("v"));
        label(&cluster.node("probe"), "dropped").is_none()
    });

    cluster.policy("r", "{allNodes: true, labels: {rewritten: ours, dropped: ours, good: one}}");
    cluster.await_problems("a", &["Fight label:dropped", "Fight label:rewritten"]);
    cluster.policy("q", "{allNodes: true, labels: {later: v}}");
    assert_eq!(label(&cluster.await_label("a", "later", Some("v")), "good"), Some("one"));
    assert!(scene.writes() < 12, "{}", scene.writes());
    scene.await_value(0);
}

#[test]
fn a_webhooks_denial_is_a_refusal_whatever_code_it_picks() {
    let scene = Scene::new();
    let cluster = &scene.cluster;
    // It denies the label `code`, with that label's value as the status.
    let _webhook = webhook(cluster, "Validating", |node| {
        let code: Option<u16> = label(node, "code").map(|code| code.parse().unwrap());
        json!({"allowed": code.is_none(), "status": {"code": code, "message": "not today"}})
    });
    cluster.register("probe", "{}", "[]");
    until("the webhook is in force", || {
        cluster
            .api
            .patch("/api/v1/nodes/probe", &json!({"metadata": {"labels": {"code": "400"}}}))
            .is_err()
    });

    for code in ["401", "404", "409", "500"] {
        cluster.policy(
            "q",
            &format!("{{allNodes: true, labels: {{code: '{code}', good: '{code}'}}}}"),
        );
        assert_eq!(
            problems(&cluster.await_label("a", "good", Some(code))),
            ["KeyRefused label:code"]
        );
    }
    scene.want(1);
    scene.await_value(1);
    scene.end();
}

#[test]
fn a_full_annotation_budget_costs_only_the_annotation_that_does_not_fit() {
    let scene = Scene::new();
    let cluster = &scene.cluster;
    cluster.set_annotation("a", "theirs", Some(&"x".repeat(250 * 1024)));
    let large = "y".repeat(10 * 1024);
    cluster.policy(
        "q",
        &format!("{{allNodes: true, labels: {{j: v}}, annotations: {{small: v, large: {large}}}}}"),
    );
    let node = cluster.await_label("a", "j", Some("v"));
    assert_eq!(node["metadata"]["annotations"]["small"], "v");
    assert_eq!(problems(&node), ["KeyRefused annotation:large"]);
    scene.want(1);
    scene.await_value(1);
}

#[test]
fn a_ledger_that_would_not_fit_blocks_no_other_owner() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "theirs", Some(&"x".repeat(235 * 1024)));
    let absent: Vec<_> = (0..128).map(|n| format!("{}/k{n}", "a".repeat(253))).collect();
    let remove = json!({"allNodes": true, "remove": {"labels": absent}});
    cluster.api.apply_object(&policy("large", remove)).unwrap();
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let _agent = cluster.run("a", "");
    cluster.policy("q", "{allNodes: true, labels: {j: v}}");
    let node = cluster.await_label("a", "j", Some("v"));
    assert_eq!((label(&node, "k"), label(&node, STATE)), (Some("v"), Some("problem")));
}

#[test]
fn without_the_right_to_patch_it_says_so_once_and_goes_on_when_granted() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    cluster.revoke("patch", "", "nodes");
    let mut agent = cluster.spawn("a", "", &[]);
    agent.says("Grant the agent that permission");
    until("it has tried again", || cluster.writes("a") > 2);
    cluster.set_annotation("a", "nodeward.dev/paused", Some(""));
    assert_eq!(agent.says("Paused").times_said("up to date"), 0);
    cluster.set_annotation("a", "nodeward.dev/paused", None);
    cluster.grant_agents().unwrap();
    assert_eq!(label(&cluster.await_label("a", "k", Some("v")), STATE), Some("ok"));
    assert_eq!(agent.times_said("Cannot write Node/a"), 1);
}

#[test]
fn the_guard_follows_the_configuration() {
    let cluster = Cluster::new();
    cluster.register("a", "{kubernetes.io/os: linux}", "[]");
    cluster.policy(
        "p",
        "{allNodes: true, labels: {topology.kubernetes.io/zone: z, tenant: t, node-role.kubernetes.io/worker: ''},
          taints: [{key: evict, effect: NoExecute}], remove: {labels: [kubernetes.io/os]}}",
    );
    cluster.run("a", "guard: {deny: [tenant]}").stop();
    let node = cluster.node("a");
    assert_eq!(
        labels(&node),
        json!({"kubernetes.io/os": "linux", "node-role.kubernetes.io/worker": ""})
    );
    assert_eq!((problems(&node).len(), taints(&node).len()), (4, 0));

    cluster.run("a", "guard: {allow: [topology.kubernetes.io/*], allowNoExecute: true}").stop();
    let node = cluster.node("a");
    assert_eq!(problems(&node), ["KeyGuarded label:kubernetes.io/os"]);
    assert_eq!(
        (label(&node, "topology.kubernetes.io/zone"), taints(&node)),
        (Some("z"), vec!["evict"])
    );
}
