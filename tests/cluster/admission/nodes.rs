//! What an agent may change on its own Node.

use serde_json::Map;

use super::*;

fn with_taints(taints: Value) -> Value {
    json!({"spec": {"taints": taints}})
}

#[test]
fn on_its_node_an_agent_changes_nothing_but_keys() {
    let owner = json!([{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]);
    for (patch, field) in [
        (json!({"spec": {"unschedulable": true}}), "spec.unschedulable"),
        (json!({"spec": {"providerID": "a://b"}}), "spec.providerID"),
        (
            json!({"spec": {"podCIDRs": ["192.0.2.0/24"], "podCIDR": "192.0.2.0/24"}}),
            "spec.podCIDR",
        ),
        (meta("finalizers", json!(["nodeward.dev/cleanup"])), "metadata.finalizers"),
        (meta("ownerReferences", owner), "metadata.ownerReferences"),
    ] {
        SHARED.refuses(OWN, patch, &format!("may not change {field}"));
    }
    SHARED.refuses(
        &format!("{OWN}/status"),
        json!({"status": {"phase": "Terminated"}}),
        "forbidden",
    );
}

#[test]
fn a_guarded_key_is_refused_with_its_name_and_the_cure() {
    for (key, value, cure) in [
        ("kubernetes.io/hostname", json!("other"), "which Kubernetes reserves"),
        ("kubernetes.io/hostname", Value::Null, "which Kubernetes reserves"),
        ("node-role.kubernetes.io/control-plane", json!(""), "which Kubernetes reserves"),
        ("secure.example.com/pci", json!("true"), "which config.guard.deny"),
        // The chart cuts this word from the rules, to make their match condition.
        ("a.io/variables-1", json!("true"), "which config.guard.deny"),
    ] {
        SHARED.refuses(OWN, meta("labels", json!({key: value})), &format!("{key}, {cure}"));
    }
}

#[test]
fn bookkeeping_is_written_whatever_deny_says_but_a_pause_is_not_lifted() {
    SHARED.allows(OWN, meta("labels", json!({STATE: "ok", "owner.nodeward.dev/1": ""})));
    SHARED.allows(OWN, meta("annotations", json!({LEDGER: "{}"})));
    for patch in [
        meta("annotations", json!({PAUSED: null})),
        meta("annotations", json!({PAUSED: "false"})),
        meta("annotations", json!({STATE: "ok"})),
        meta("annotations", json!({"owner.nodeward.dev/1": ""})),
        meta("labels", json!({LEDGER: ""})),
        with_taints(json!([unreachable(), {"key": STATE, "effect": "NoSchedule"}])),
    ] {
        SHARED.refuses(OWN, patch, "which nodeward keeps for itself");
    }
}

#[test]
fn an_agent_cannot_pause_its_node_even_where_every_key_is_allowed() {
    let cluster = Cluster::bare();
    cluster.release("{systemd: {enrolledHosts: true}, config: {guard: {allow: ['*']}}}");
    let shared = Shared::on(cluster);
    shared.allows(OWN, meta("labels", json!({"kubernetes.io/hostname": "other"})));
    shared.refuses(OWN, meta("annotations", json!({PAUSED: ""})), "keeps for itself");
    shared.cluster.set_annotation("own", PAUSED, Some(""));
    shared.refuses(OWN, meta("annotations", Value::Null), "keeps for itself");
}

#[test]
fn other_writers_taints_pass_through_and_no_execute_is_only_lifted() {
    let ours = json!({"key": "example.com/a", "effect": "NoSchedule"});
    SHARED.allows(OWN, with_taints(json!([unreachable(), evicting("1"), ours])));
    SHARED.allows(OWN, with_taints(json!([unreachable()])));
    SHARED.refuses(
        OWN,
        with_taints(json!([unreachable(), evicting("2")])),
        "example.com/evict:NoExecute",
    );
    let mut later = unreachable();
    later["timeAdded"] = json!("2036-01-01T00:00:00Z");
    for taints in [json!([later, evicting("1")]), json!([evicting("1")]), Value::Null] {
        SHARED.refuses(OWN, with_taints(taints), "node.kubernetes.io/unreachable, which");
    }
}

#[test]
fn a_large_change_to_a_full_node_is_within_the_cost_limit() {
    let keys = |count, value: &str| -> Map<_, _> {
        (0..count)
            .map(|n| (format!("feature.example.com/some-long-name-{n:04}"), json!(value)))
            .collect()
    };
    let patch = |value: &str| {
        let taint = |key| json!({"key": key, "value": value, "effect": "NoSchedule"});
        let taints: Vec<_> = keys(256, "").into_iter().map(|(key, _)| taint(key)).collect();
        let metadata =
            json!({"labels": keys(600, value), "annotations": keys(1000, &value.repeat(220))});
        json!({"metadata": metadata, "spec": {"taints": taints}})
    };
    SHARED.cluster.register("full", "{}", "[]");
    SHARED.cluster.patch_node("full", patch("a"));
    let agent = SHARED.cluster.connect(Identity::Pod, "full");
    assert_eq!(denial(&agent, &node_path("full"), patch("b")), None);
}

/// Only a refusal or a very large Node should pay for the validations. A copy of the policy that
/// refuses whatever it matches shows which requests get that far.
#[test]
fn an_update_that_passes_the_rules_is_not_matched_and_a_larger_node_has_the_same_rules() {
    let cluster = Cluster::bare();
    cluster.release(
        "{systemd: {enrolledHosts: true}, config: {nodeStatus: true, guard: {deny: [secure.example.com/*]}}}",
    );
    let (version, name) = ("admissionregistration.k8s.io/v1", "matched");
    let path = format!("/apis/{version}/validatingadmissionpolicies/nodeward-nodes");
    let mut copy = cluster.api.get(&path).unwrap()["spec"].take();
    let last = json!({"expression": "false", "message": "passed the validations"});
    copy["validations"].as_array_mut().unwrap().push(last);
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let shared = Shared::on(cluster);
    for (kind, spec) in [("Policy", copy), ("PolicyBinding", binding)] {
        let kind = format!("ValidatingAdmission{kind}");
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        shared.cluster.api.create(&object).unwrap();
    }
    shared.cluster.await_admission().unwrap();

    let status = &format!("{OWN}/status");
    let resource = |name: &str| json!({"status": {"capacity": {name: "1"}}});
    let condition = |kind| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
    let allowed = [
        (OWN, meta("labels", json!({"example.com/a": "b", STATE: "ok"}))),
        (OWN, meta("annotations", json!({"example.com/a": "b", LEDGER: "{}"}))),
        (OWN, with_taints(json!([{"key": "example.com/a", "effect": "NoSchedule"}]))),
        (status, resource("example.com/a")),
        (status, condition("Hot")),
    ];
    let refused = [
        (OWN, meta("labels", json!({"secure.example.com/a": ""})), "config.guard.deny"),
        (OWN, meta("annotations", json!({PAUSED: ""})), "keeps for itself"),
        (OWN, with_taints(json!([evicting("1")])), "would evict pods"),
        (OWN, json!({"spec": {"unschedulable": true}}), "spec.unschedulable"),
        (status, resource("cpu"), "status.capacity.cpu"),
        (status, condition("Ready"), "status.conditions.Ready"),
    ];
    let check_refusals = || {
        refused.iter().for_each(|(path, patch, words)| shared.refuses(path, patch.clone(), words));
    };
    for agent in &shared.agents {
        until("it may patch its status", || denial(agent, status, json!({})).is_none());
    }
    allowed.iter().for_each(|(path, patch)| shared.allows(path, patch.clone()));
    check_refusals();

    let labels = (0..1001).map(|n| (format!("example.com/{n}"), json!("")));
    shared.cluster.patch_node("own", meta("labels", labels.collect()));
    for (path, patch) in allowed {
        shared.refuses(path, patch, "passed the validations");
    }
    check_refusals();
}
