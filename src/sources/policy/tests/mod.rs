mod bounds;
mod checks;
mod computed;
mod doubt;
mod handover;
mod lifts;
mod mutations;
mod node_conditions;
mod recurrence;
mod timers;
mod types;
mod when;
mod workload;

use std::time::Duration;

use serde_json::{Value, json};

use super::Policies;
use crate::{
    model::{Effect, Key, Reason},
    sources::fixture::{Fixture, object, terminating},
};

const NODE: &str =
    "{metadata: {labels: {pool: a}}, spec: {taints: [{key: boot, effect: NoSchedule}]}}";

const SECOND: Duration = Duration::from_secs(1);
/// For which a start-up taint waits after a deletion.
const GAP: Duration = Duration::from_secs(10);

fn policy(name: &str, spec: &str) -> Value {
    object("NodePolicy", name, spec)
}

/// A policy for all nodes.
fn everywhere(name: &str, mut spec: Value) -> Value {
    spec["allNodes"] = json!(true);
    policy(name, &spec.to_string())
}

fn boot() -> Key {
    Key::taint("boot", Effect::NoSchedule)
}

fn is_closed(fixture: &Fixture<Policies>) -> bool {
    fixture.node.get(&boot()).is_some()
}

#[test]
fn a_policy_that_cannot_be_read_holds_its_keys_and_says_why() {
    let many: serde_json::Map<_, _> = (0..257).map(|n| (format!("k{n}"), json!(""))).collect();
    let too_many = format!("{{allNodes: true, labels: {}}}", json!(many));
    let too_large = format!("{{allNodes: true, annotations: {{a: {}}}}}", "x".repeat(16 * 1024));
    for (spec, why) in [
        ("{allNodes: true, unless: 'false'}", "unknown field `unless`"),
        (
            "{allNodes: true, when: 'hots.cpu'}",
            "when: 1:1: unknown name 'hots'; did you mean 'host'?",
        ),
        ("{allNodes: true, labelsFrom: {a: 'size(metrics)'}}", "labelsFrom.a: name each metric"),
        ("{allNodes: true, labels: {k: v}, labelsFrom: {k: '1'}}", "it names label k twice"),
        (
            "{allNodes: true, when: 'has(host.bootc.stagd)'}",
            "host.bootc 'stagd'; did you mean 'staged'",
        ),
        ("{allNodes: true, when: 'has(node.labels.a)'}", "use one of metadata, spec, status"),
        ("{allNodes: true, percent: 101}", "percent is above 100"),
        ("{allNodes: true, limit: {nodes: -1}}", "limit.nodes: invalid value"),
        ("{allNodes: true, limit: {nodes: 1, per: 'a b'}}", "limit.per is no key"),
        ("{allNodes: true, rollout: {}}", "needs percent or atOnce"),
        ("{allNodes: true, rollout: {percent: 5, soak: 1m}}", "need atOnce"),
        ("{allNodes: true, rollout: {atOnce: 1, healthy: 'hots'}}", "rollout.healthy: 1:1"),
        (
            "{allNodes: true, limit: {nodes: 1}, startupTaints: [{key: a, effect: NoSchedule}]}",
            "a limit would leave",
        ),
        ("{allNodes: true, spread: soon}", "is no time"),
        (
            "{allNodes: true, startupTaints: [{key: a, effect: NoSchedule, until: true}]}",
            "unknown field `until`",
        ),
        ("{allNodes: true, labels: {k: 1}}", "labels.k: invalid type"),
        ("{allNodes: true, existing: Fill}", "existing: unknown variant `Fill`"),
        ("{allNodes: true, labels: {k: v}, remove: {labels: [k]}}", "it names label k twice"),
        ("{}", "exactly one of nodeSelector and allNodes"),
        ("{allNodes: true, nodeSelector: {matchLabels: {pool: a}}}", "exactly one of"),
        ("{nodeSelector: {}}", "nodeSelector is empty"),
        ("{nodeSelector: {matchLabel: {pool: b}}}", "unknown field `matchLabel`"),
        ("{nodeSelector: {matchLabels: {pool: b}}, added: true}", "unknown field `added`"),
        ("[]", "invalid type"),
        (&too_many, "it has 257 keys, and the limit is 256"),
        (&too_large, "it has 16385 bytes of annotations"),
    ] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        fixture.pass(&[policy("p", "{allNodes: true, labels: {k: v}}")]);
        let plan =
            fixture.pass(&[policy("p", spec), policy("q", "{allNodes: true, labels: {j: v}}")]);
        assert_eq!((fixture.label("k"), fixture.label("j")), (Some("v"), Some("v")), "{spec}");
        assert_eq!(plan.problems[0].id.reason, Reason::INVALID_OWNER);
        assert!(plan.problems[0].message.contains(why), "{}", plan.problems[0].message);

        fixture.pass(&[terminating(policy("p", spec))]);
        assert_eq!(fixture.label("k"), None, "{spec}");
    }
}

#[test]
fn a_policy_that_cannot_be_read_delays_only_the_taints_that_it_may_name_here() {
    let boot = "startupTaints: [{key: boot, effect: NoSchedule}]";
    for (spec, lifted) in [
        (format!("{{added: 1, allNodes: true, {boot}}}"), false),
        (format!("{{nodeSelector: 1, {boot}}}"), false),
        ("{allNodes: true, startupTaints: 1}".into(), false),
        (format!("{{added: 1, nodeSelector: {{matchLabels: {{pool: b}}}}, {boot}}}"), true),
        ("{added: 1, allNodes: true}".into(), true),
    ] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        fixture.pass(&[policy("p", &spec), policy("q", &format!("{{allNodes: true, {boot}}}"))]);
        assert_eq!(
            fixture.node.get(&Key::taint("boot", Effect::NoSchedule)).is_none(),
            lifted,
            "{spec}"
        );
    }
}

#[test]
fn the_deletion_policy_of_a_terminating_policy_is_the_one_that_counts() {
    for (seen, at_the_end, expected) in
        [("Remove", "Orphan", Some("v")), ("Orphan", "Remove", None)]
    {
        let with = |mode| {
            policy("p", &format!("{{allNodes: true, labels: {{k: v}}, deletionPolicy: {mode}}}"))
        };
        let mut fixture = Fixture::new(Policies::default(), NODE);
        fixture.pass(&[with(seen)]);
        fixture.pass(&[terminating(with(at_the_end))]);
        assert_eq!((fixture.label("k"), fixture.label("nodeward.dev/state")), (expected, None));
    }
}

#[test]
fn every_field_of_the_crd_has_a_description() {
    fn check(schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{name}");
            check(field);
            check(&field["items"]);
        }
    }
    let crd = json!(super::crd());
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert!(root["properties"]["spec"]["properties"]["nodeSelector"].is_object());
    check(root);
}
