//! What `when` and `labelsFrom` see, and what becomes of a policy whose input is unknown.

use super::*;
use crate::{
    model::Problem,
    snapshot::{
        facts::{Fact, Part},
        metrics::Reading,
    },
    sources::fixture::{reasons, with},
};

const RICH: &str = "{
    metadata: {name: n1, resourceVersion: '7', labels: {pool: a}, annotations: {note: x},
      managedFields: [{manager: kubelet}]},
    spec: {unschedulable: true, taints: [{key: boot, effect: NoSchedule}]},
    status: {capacity: {memory: 64Gi},
      conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '2026-01-01T00:00:00Z'}]}}";

fn when(expression: &str) -> Value {
    let spec =
        json!({"allNodes": true, "when": expression, "clearAfter": "0s", "labels": {"k": "v"}});
    policy("p", &spec.to_string())
}

fn pod(name: &str, kind: &str, ready: &str) -> Value {
    let pod = with(object("Pod", name, "{nodeName: 'n'}"), "metadata/namespace", "ns");
    let owner = format!("[{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]");
    let pod = with(pod, "metadata/ownerReferences", &owner);
    with(pod, "status/conditions", &format!("[{{type: Ready, status: '{ready}'}}]"))
}

fn fixture() -> Fixture<Policies> {
    let mut fixture = Fixture::new(Policies { pods: true, ..Policies::default() }, RICH);
    fixture.host.insert(Part::Local, json!({"rack": "r1"}).into());
    fixture.metrics.insert("load".into(), Reading::Value("1500m".parse().unwrap()));
    fixture.metrics.insert("none".into(), Reading::Missing);
    fixture.metrics.insert("many".into(), Reading::Ambiguous);
    fixture
}

#[test]
fn expressions_see_each_input() {
    for truth in [
        "node.metadata.name == 'n1' && node.spec.unschedulable",
        "node.metadata.labels == {'pool': 'a', 'other': 'o'}",
        "node.metadata.labels.other == 'o' && !('k' in node.metadata.labels)",
        "node.metadata.annotations == {'note': 'x'}",
        "node.spec.taints == [{'key': 'boot', 'value': '', 'effect': 'NoSchedule'}]",
        "quantity(node.status.capacity.memory).isGreaterThan(quantity('32Gi'))",
        "node.metadata.map(k, k) == ['annotations', 'labels', 'name']",
        "node.map(k, k) == ['metadata', 'spec', 'status'] && node['meta' + 'data'].name == 'n1'",
        "node.status.conditions == [{'type': 'Ready', 'status': 'True'}]",
        "conditions == {'Ready': 'True'}",
        "readyDaemonSets == ['ns/cni']",
        "metrics.load == 1.5 && metrics.load > 1 && !has(metrics.none)",
        "host.local.rack == 'r1' && !has(host.local.room)",
    ] {
        let (mut fixture, other) = (fixture(), policy("q", "{allNodes: true, labels: {other: o}}"));
        let pods = [
            pod("cni", "DaemonSet", "True"),
            pod("csi", "DaemonSet", "False"),
            pod("web", "ReplicaSet", "True"),
            terminating(pod("old", "DaemonSet", "True")),
        ];
        let objects = [&[when(truth), other][..], &pods].concat();
        assert_eq!(fixture.pass(&objects).problems, [], "{truth}");
        assert_eq!(fixture.label("k"), Some("v"), "{truth}");
        assert!(fixture.pass(&objects).edits.is_empty(), "{truth}");
    }
}

#[test]
fn an_input_is_gathered_only_while_a_policy_mentions_it() {
    let mut fixture = fixture();
    for (expression, feeds) in [
        ("host.local.rack == '' || host.bootId == ''", &["host.bootId", "host.local"][..]),
        ("size(readyDaemonSets) > 0", &["Pod objects"]),
        ("metrics.load > 1", &["this node's metrics"]),
        ("conditions.Ready == 'host.cpu'", &[]),
    ] {
        fixture.carry_on(&[when(expression)]);
        let mut running: Vec<_> = fixture.inputs.iter().map(ToString::to_string).collect();
        running.retain(|feed| feed != "NodePolicy objects");
        assert_eq!(running, feeds, "{expression}");
    }
}

#[test]
fn what_cannot_be_evaluated_is_never_false() {
    for (expression, reason) in [
        ("1 / 0 == 1", Some("ExpressionFailed")),
        ("node.metadata.name", Some("ExpressionFailed")),
        ("host.local.room == 'a'", Some("ExpressionFailed")),
        ("conditions.Ready == true", Some("ExpressionFailed")),
        ("metrics.none > 1", Some("ExpressionFailed")),
        ("metrics.many > 1", Some("AmbiguousMetric")),
        ("size(readyDaemonSets) > 0", Some("InputDisabled")),
        // The feeds of these report them, and they cost no write.
        ("size(host.disks) > 0", None),
        ("metrics.down > 1", None),
    ] {
        let mut fixture = fixture();
        fixture.source.pods = false;
        fixture.pass(&[when("true")]);
        let plan = fixture.pass(&[when(expression)]);
        assert_eq!(reasons(&plan), Vec::from_iter(reason), "{expression}");
        assert_eq!((fixture.label("k"), plan.edits.is_empty()), (Some("v"), reason.is_none()));
    }
}

#[test]
fn beside_a_bad_file_a_missing_fact_is_unknown_and_the_others_stand() {
    for (expression, stays) in [
        ("has(host.local.room)", true),
        ("size(host.local) > 1", true),
        ("host.local.rack == 'r2'", false),
    ] {
        let mut fixture = fixture();
        fixture.pass(&[when("true")]);
        let problem = Problem::new(None, Reason::local("BadFacts"), None, String::new());
        fixture.host.insert(Part::Local, Fact::new(json!({"rack": "r1"}), vec![problem]));
        fixture.pass(&[when(expression)]);
        assert_eq!(fixture.label("k").is_some(), stays, "{expression}");
    }
}

#[test]
fn a_field_that_cannot_be_read_holds_only_the_policies_that_need_it() {
    for (expression, stays) in [
        ("host.pci.exists(d, d.?class.orValue('') == '0302')", true),
        ("host.cpu.cores > 64", true),
        ("host.pci.exists(d, d.class == '0302' && d.vendor == '1002')", false),
        ("host.cpu.cores > 64 && host.cpu.threads > 64", false),
    ] {
        let mut fixture = fixture();
        fixture.pass(&[when("true")]);
        for (part, value) in
            [(Part::Pci, json!([{"vendor": "10de"}])), (Part::Cpu, json!({"threads": 8}))]
        {
            let problem = Problem::new(None, Reason::local("HostUnreadable"), None, String::new());
            fixture.host.insert(part, Fact::incomplete(part, value, problem));
        }
        let plan = fixture.pass(&[when(expression)]);
        assert_eq!(fixture.label("k").is_some(), stays, "{expression}");
        assert_eq!(reasons(&plan), Vec::from_iter(stays.then_some("HostUnreadable")));
    }
}

#[test]
fn a_computed_label_is_set_left_out_or_reported_and_never_altered() {
    let computed = |source: &str| {
        policy("p", &json!({"allNodes": true, "labelsFrom": {"k": source}}).to_string())
    };
    let long = format!("'{}'", "a".repeat(300));
    for (source, value, problems) in [
        ("host.local.rack", Some("r1"), &[][..]),
        ("6 * 7", Some("42"), &[]),
        ("has(host.local.room)", Some("false"), &[]),
        ("''", Some(""), &[]),
        ("host.local.?room", None, &[]),
        ("'6.1.0+deb'", Some("old"), &["InvalidKey"]),
        (&long, Some("old"), &["InvalidKey"]),
        ("[1]", Some("old"), &["ExpressionFailed"]),
    ] {
        let mut fixture = fixture();
        fixture.pass(&[computed("'old'")]);
        let plan = fixture.pass(&[computed(source)]);
        assert_eq!((fixture.label("k"), &*reasons(&plan)), (value, problems), "{source}");
    }
}

#[test]
fn no_policy_sees_its_own_doing() {
    for spec in [
        "{when: \"!('k' in node.metadata.labels)\", labels: {k: v}}",
        "{labelsFrom: {k: \"node.metadata.labels.?k.orValue('') + 'v'\"}}",
        "{when: 'size(node.spec.taints) == 0', labels: {k: v},
          startupTaints: [{key: boot, effect: NoSchedule, continuous: true}]}",
    ] {
        let (mut fixture, policy) = (fixture(), [with(policy("p", spec), "spec/allNodes", "true")]);
        fixture.pass(&policy);
        assert_eq!(fixture.label("k"), Some("v"), "{spec}");
        let again = fixture.pass(&policy);
        assert_eq!((again.edits.len(), again.deadline), (0, None), "{spec}");
    }
}

#[test]
fn a_continuous_taint_comes_back_and_goes_only_when_all_who_name_it_are_satisfied() {
    let gate = |name: &str, continuous| {
        let taints = format!("[{{key: boot, effect: NoSchedule, continuous: {continuous}}}]");
        let when = format!("\"'{name}' in node.metadata.labels\"");
        policy(
            name,
            &format!("{{allNodes: true, when: {when}, clearAfter: 0s, startupTaints: {taints}}}"),
        )
    };
    let (mut fixture, both) =
        (Fixture::new(Policies::default(), NODE), [gate("a", true), gate("b", false)]);
    for (a, b, on) in [
        (false, false, true),
        (true, false, true),
        (true, true, false),
        (true, false, false),
        (false, false, true),
        (true, false, true),
        (false, true, true),
        (true, true, false),
        (false, true, true),
    ] {
        fixture.write(Key::label("a"), a.then_some(""));
        fixture.write(Key::label("b"), b.then_some(""));
        assert_eq!(fixture.pass(&both).problems, []);
        let state = if on { "waiting" } else { "ok" };
        assert_eq!(
            (is_closed(&fixture), fixture.label("nodeward.dev/state")),
            (on, Some(state)),
            "{a} {b}"
        );
        assert!(fixture.pass(&both).edits.is_empty());
    }
    // This one is ours, unlike the kubelet's, so it goes with the policy.
    fixture.pass(&[]);
    fixture.after(GAP, &[]);
    assert_eq!(fixture.keys(), ["label b=\"\"", "label pool=a"]);
}

#[test]
fn a_policy_that_lacks_an_input_keeps_its_start_up_taint_on() {
    let boot = "allNodes: true, startupTaints: [{key: boot, effect: NoSchedule}]";
    let policies = [
        policy("p", &format!("{{{boot}, when: 'size(host.disks) == 0'}}")),
        policy("q", &format!("{{{boot}}}")),
    ];
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&policies);
    assert_eq!(fixture.keys(), ["label pool=a", "taint boot=\"\":NoSchedule"]);
    fixture.host.insert(Part::Disks, json!([]).into());
    fixture.pass(&policies);
    assert_eq!(fixture.keys(), ["label pool=a"]);
}

#[test]
fn costly_policies_in_a_cycle_share_one_budget_over_its_rounds() {
    let list = json!(Vec::from_iter(1..=120));
    let reader = |name: &str, test: &str| {
        let when =
            format!("{list}.all(x, {list}.all(y, x + y > 0)) && {test} in node.metadata.labels)");
        policy(name, &json!({"allNodes": true, "when": when, "labels": {name: "v"}}).to_string())
    };
    let (mut fixture, cycle) = (fixture(), [reader("a", "!('b'"), reader("b", "('a'")]);
    assert_eq!(fixture.pass(&cycle[..1]).problems, []);
    let plan = fixture.pass(&cycle);
    assert!(plan.problems[0].message.contains("costs too much"), "{:?}", plan.problems);
    assert!(fixture.pass(&cycle).edits.is_empty());
}

#[test]
fn a_taint_that_was_put_back_outlives_its_policy_while_another_waits_to_lift_it() {
    let gate = |name: &str, rest: &str| {
        let taints = "[{key: own, effect: NoSchedule, continuous: CONTINUOUS}]"
            .replace("CONTINUOUS", &(name == "p").to_string());
        policy(name, &format!("{{allNodes: true, startupTaints: {taints}, {rest}}}"))
    };
    for rest in [
        "when: 'false'",
        "when: 1 / 0 == 1",
        "when: size(host.disks) > 0",
        "when: 'true', setAfter: 1m",
    ] {
        let mut fixture = Fixture::new(Policies::default(), "{metadata: {}}");
        fixture.pass(&[gate("p", "when: 'false'")]);
        fixture.pass(&[gate("q", rest)]);
        assert_eq!(fixture.keys(), ["taint own=\"\":NoSchedule"], "{rest}");
        assert!(fixture.pass(&[gate("q", rest)]).edits.is_empty(), "{rest}");
        fixture.pass(&[]);
        fixture.after(GAP, &[]);
        assert!(fixture.node.keys.is_empty(), "{rest}");
    }
}
