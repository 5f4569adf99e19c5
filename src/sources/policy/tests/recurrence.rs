//! Start-up taints that come back: `continuous`, `everyBoot` and `value`.

use super::*;
use crate::sources::fixture::{reasons, with, yaml};

const OPEN: &str = "metadata: {}";
const PENDING: &str =
    "{metadata: {}, spec: {taints: [{key: boot, value: pending, effect: NoSchedule}]}}";

/// It waits for a label of its own name. `flags` are those of the taint.
fn gate(name: &str, flags: &str, more: &str) -> Value {
    let taints = format!("[{{key: boot, effect: NoSchedule, {flags}}}]");
    let when = format!("has(node.metadata.labels.{name})");
    policy(name, &format!("{{allNodes: true, when: {when}, startupTaints: {taints}, {more}}}"))
}

fn booted(node: &str) -> Fixture<Policies> {
    let mut fixture = Fixture::new(Policies { pods: true, ..Policies::default() }, node);
    fixture.boot.id = Some("first".into());
    fixture
}

fn reboot(fixture: &mut Fixture<Policies>) {
    fixture.boot.id.as_mut().unwrap().push('+');
}

fn set(fixture: &mut Fixture<Policies>, label: &str, is_there: bool) {
    fixture.write(Key::label(label), is_there.then_some(""));
}

#[test]
fn each_kind_of_taint_comes_back_at_its_own_times() {
    // What happens, the condition, and whether the taint is then on if it is plain, `everyBoot`,
    // `continuous`, or both.
    let steps = [
        ("restart", true, "----"),
        ("restart", false, "----"),
        ("an hour", false, "--xx"),
        ("nothing", true, "----"),
        ("reboot", false, "-xxx"),
        ("restart", false, "-xxx"),
        ("reboot", false, "-xxx"),
        ("nothing", true, "----"),
        ("restart", false, "----"),
        ("nothing", true, "----"),
        ("reboot", true, "----"),
        ("restart", false, "----"),
    ];
    let kinds = ["", "everyBoot: true", "continuous: true", "everyBoot: true, continuous: true"];
    for (column, flags) in kinds.into_iter().enumerate() {
        let (mut fixture, objects) = (booted(NODE), [gate("up", flags, "clearAfter: 1h")]);
        for (step, (event, is_up, expected)) in steps.into_iter().enumerate() {
            set(&mut fixture, "up", is_up);
            if event == "reboot" {
                reboot(&mut fixture);
            }
            match event {
                "nothing" => fixture.carry_on(&objects),
                "an hour" => fixture.after(SECOND * 3600, &objects),
                _ => fixture.pass(&objects),
            };
            assert_eq!(is_closed(&fixture), &expected[column..=column] == "x", "{flags} {step}");
            assert!(fixture.carry_on(&objects).edits.is_empty(), "{flags} {step}");
        }
    }
}

#[test]
fn after_a_reboot_the_taint_waits_for_set_after_and_for_the_other_gates() {
    for (more, is_other_open, left) in [("setAfter: 1m", true, false), ("", false, true)] {
        let objects = [gate("up", "everyBoot: true", more), gate("other", "", "clearAfter: 0s")];
        let mut fixture = booted("metadata: {labels: {up: '', other: ''}}");
        fixture.pass(&objects);
        fixture.after(SECOND * 60, &objects);
        reboot(&mut fixture);
        set(&mut fixture, "other", is_other_open);
        fixture.pass(&objects);
        assert!(is_closed(&fixture), "{more}");
        fixture.after(SECOND * 60, &objects);
        assert_eq!(is_closed(&fixture), left, "{more}");
    }
}

#[test]
fn a_taint_that_cannot_be_put_back_at_the_boot_stays_due() {
    let (mut fixture, objects) =
        (booted("metadata: {labels: {up: ''}}"), [gate("up", "everyBoot: true", "")]);
    fixture.pass(&objects);
    reboot(&mut fixture);
    set(&mut fixture, "up", false);
    fixture.config.guard = serde_json::from_value(yaml("{deny: [boot]}")).unwrap();
    fixture.pass(&objects);
    assert!(!is_closed(&fixture));
    fixture.config.guard = Default::default();
    fixture.pass(&objects);
    assert!(is_closed(&fixture));
}

/// The changes of each patch that an agent sends after its start.
fn patches(fixture: &mut Fixture<Policies>, objects: &[Value]) -> Vec<String> {
    (fixture.one_patch, fixture.memory) = (true, Default::default());
    let plans = (0..5).map(|_| fixture.carry_on(objects)).filter(|plan| !plan.edits.is_empty());
    let words = |it: &crate::plan::Change| format!("{} {}", it.action.name(), it.key.name());
    plans.map(|plan| Vec::from_iter(plan.changes.iter().map(words)).join(", ")).collect()
}

#[test]
fn a_taint_comes_back_before_the_status_is_patched_and_goes_after_it() {
    // The condition after the reboot, whether the label `k` is still there, and the patches.
    for (is_up, has_label, expected) in [
        (false, true, &["release k, set boot", "release a.io/r"][..]),
        (true, false, &["repair k, set boot", "repair a.io/r", "lift boot"]),
        (true, true, &["repair a.io/r"]),
    ] {
        let keys = "clearAfter: 0s, labels: {k: ''}, resources: {a.io/r: '1'}";
        let objects = [gate("up", "everyBoot: true", keys)];
        let mut fixture = booted("metadata: {labels: {up: ''}}");
        fixture.config.node_status = true;
        fixture.pass(&objects);
        reboot(&mut fixture);
        fixture.write(Key::resource("a.io/r"), Some("0"));
        set(&mut fixture, "up", is_up);
        set(&mut fixture, "k", has_label);
        assert_eq!(patches(&mut fixture, &objects), expected);
    }
}

#[test]
fn a_policy_that_closes_the_node_as_it_comes_still_sweeps_a_resource() {
    let mut fixture = booted(OPEN);
    fixture.config.node_status = true;
    fixture.write(Key::resource("a.io/r"), Some("1"));
    let objects = [gate("up", "continuous: true", "existing: Adopt, resources: {a.io/r: '1'}")];
    assert_eq!(patches(&mut fixture, &objects), ["set boot", "sweep a.io/r"]);
}

#[test]
fn a_sweep_outlasts_a_first_patch_of_the_status_also_in_a_pass_that_builds_again() {
    let mut fixture = booted("metadata: {labels: {k: '', old: ''}}");
    fixture.config.node_status = true;
    let spec = "{nodeSelector: {matchLabels: {old: ''}}, existing: Adopt, labels: {KEY: ours}}";
    fixture.pass(&[policy("q", &spec.replace("KEY", "old"))]);
    // It lets go of the label that it selects on, which only the second build sees.
    let edited = policy("q", &spec.replace("KEY", "new"));
    let adopter = "{allNodes: true, when: has(node.metadata.labels.up), existing: Adopt,
        labels: {k: ''}, conditions: [{type: Up, reason: Up}]}";
    let patches = patches(&mut fixture, &[policy("p", adopter), edited]);
    assert_eq!(patches, ["set Up", "sweep k, release old"]);
}

#[test]
fn a_policy_that_is_made_again_does_not_close_a_node_that_has_opened_without_it() {
    let objects =
        [gate("up", "everyBoot: true", ""), gate("slow", "everyBoot: true", "spread: 1h")];
    let mut fixture = booted("metadata: {labels: {up: '', slow: ''}}");
    fixture.pass(&objects);
    fixture.after(SECOND * 3600, &objects);
    reboot(&mut fixture);
    fixture.pass(&objects[..1]);
    assert!(!is_closed(&fixture));
    assert_eq!(crate::plan::Ledger::of(&fixture.node).owners.len(), 2, "it waits for its turn");

    set(&mut fixture, "slow", false);
    let objects = [objects[0].clone(), with(objects[1].clone(), "metadata/uid", "again")];
    fixture.carry_on(&objects);
    assert!(!is_closed(&fixture));
    reboot(&mut fixture);
    fixture.pass(&objects);
    assert!(is_closed(&fixture));
}

#[test]
fn a_new_every_boot_policy_closes_no_running_node() {
    let mut fixture = booted(OPEN);
    fixture.pass(&[gate("up", "everyBoot: true", "")]);
    assert!(!is_closed(&fixture));
}

#[test]
fn a_boot_that_cannot_be_told_is_a_problem_only_for_every_boot() {
    for (flags, expected) in
        [("everyBoot: true", &["HostUnreadable"][..]), ("continuous: true", &[])]
    {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        assert_eq!(reasons(&fixture.pass(&[gate("up", flags, "")])), expected);
    }
}

#[test]
fn a_taint_comes_back_with_the_given_value_or_else_the_one_that_the_node_had() {
    for (node, value, expected) in [
        (PENDING, "", "pending"),
        (PENDING, ", value: given", "given"),
        (PENDING, ", value: ''", ""),
        (OPEN, ", value: given", "given"),
        (OPEN, "", ""),
    ] {
        for flag in ["continuous", "everyBoot"] {
            let objects = [gate("up", &format!("{flag}: true{value}"), "")];
            let mut fixture = booted(node);
            for _ in 0..2 {
                set(&mut fixture, "up", true);
                fixture.pass(&objects);
                assert!(!is_closed(&fixture));
                reboot(&mut fixture);
                set(&mut fixture, "up", false);
                fixture.pass(&objects);
                assert_eq!(fixture.node.get(&boot()), Some(expected), "{node} {flag}{value}");
            }
        }
    }
}

#[test]
fn two_gates_that_would_give_a_taint_different_values_come_to_rest() {
    for (first, second) in [("a", "b"), ("b", "a")] {
        let objects = [
            gate(first, "continuous: true", ""),
            gate(second, "continuous: true, value: given", ""),
        ];
        let mut fixture = booted(OPEN);
        (0..3).for_each(|_| drop(fixture.carry_on(&objects)));
        for _ in 0..2 {
            let plan = fixture.carry_on(&objects);
            assert_eq!((plan.edits.len(), reasons(&plan)), (0, vec![]), "{first}");
        }
        assert!(is_closed(&fixture));
    }
}

#[test]
fn a_taint_that_the_kubelet_registered_keeps_its_value() {
    let mut fixture = booted(PENDING);
    let plan = fixture.pass(&[gate("up", "continuous: true, value: given", "")]);
    assert_eq!((fixture.node.get(&boot()), reasons(&plan)), (Some("pending"), vec![]));
}

#[test]
fn a_pod_opens_a_node_if_it_became_ready_in_this_boot_and_on_this_node() {
    let day = |day: u8| format!("2026-01-0{day}T00:00:00Z");
    let objects = |ready| {
        let pod = with(object("Pod", "p", "{nodeName: 'n'}"), "metadata/namespace", "ns");
        let owner = "[{apiVersion: apps/v1, kind: DaemonSet, name: cni, controller: true}]";
        let ready =
            format!("[{{type: Ready, status: 'True', lastTransitionTime: '{}'}}]", day(ready));
        let pod = with(with(pod, "metadata/ownerReferences", owner), "status/conditions", &ready);
        let mut gate = gate("up", "", "labels: {k: v}");
        gate["spec"]["when"] = json!("'ns/cni' in readyDaemonSets");
        [gate, pod]
    };
    // The days of the boot, the registration and the pod's readiness.
    for (booted_on, registered, ready, kubelet_is_starting, opens) in [
        (1, 2, 3, true, true),
        (2, 2, 2, true, true),
        (1, 3, 2, true, false),
        (3, 1, 2, true, false),
        (3, 3, 2, false, true),
    ] {
        let mut node = yaml(NODE);
        node["metadata"]["creationTimestamp"] = json!(day(registered));
        let mut fixture = booted(&node.to_string());
        fixture.boot.time = day(booted_on).parse().ok();
        fixture.boot.kubelet_is_starting = kubelet_is_starting;
        fixture.pass(&objects(ready));
        let case = format!("{booted_on} {registered} {ready}");
        // Only a lift is this careful, so a reboot takes no label away.
        assert_eq!((!is_closed(&fixture), fixture.label("k")), (opens, Some("v")), "{case}");
    }
}

#[test]
fn a_status_opens_a_node_if_the_kubelet_reported_it_in_this_boot() {
    // The kubelet's boot, its last heartbeat, and whether the taint goes. The host booted at noon.
    for (reported, hour, opens) in
        [("first", 11, true), ("earlier", 11, false), ("foreign", 13, true)]
    {
        let mut node = yaml(NODE);
        let heartbeat = format!("2026-01-01T{hour}:00:00Z");
        node["status"] = json!({
            "nodeInfo": {"bootID": reported},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": heartbeat}],
        });
        let mut fixture = booted(&node.to_string());
        fixture.boot.time = "2026-01-01T12:00:00Z".parse().ok();
        fixture.pass(&[with(gate("up", "", ""), "spec/when", "conditions.Ready == 'True'")]);
        assert_eq!(!is_closed(&fixture), opens, "{reported}");
    }
}

#[test]
fn a_condition_of_another_reporter_opens_a_node_if_it_is_of_this_boot_or_has_stood_for_a_while() {
    // What the gate reads, when `Disk` was last reported, and whether the kubelet has just
    // started. The host booted at noon.
    for (read, hour, kubelet_is_starting, opens) in [
        ("Disk", 13, true, true),
        ("Disk", 11, true, false),
        ("Disk", 11, false, true),
        ("Ready", 11, true, true),
    ] {
        let condition = |name, hour| {
            let time = format!("2026-01-01T{hour}:00:00Z");
            json!({"type": name, "status": "True", "lastHeartbeatTime": time})
        };
        let mut node = yaml(NODE);
        node["status"] = json!({"conditions": [condition("Ready", 13), condition("Disk", hour)]});
        let mut fixture = booted(&node.to_string());
        fixture.boot.time = "2026-01-01T12:00:00Z".parse().ok();
        fixture.boot.kubelet_is_starting = kubelet_is_starting;
        let when = format!("conditions.{read} == 'True'");
        fixture.pass(&[with(gate("up", "", ""), "spec/when", &when)]);
        assert_eq!(!is_closed(&fixture), opens, "{read} {hour} {kubelet_is_starting}");
    }
}

#[test]
fn a_pod_opens_no_node_before_the_kubelet_has_reported_in_this_boot() {
    let mut node = yaml(NODE);
    node["status"] = yaml(
        "{nodeInfo: {bootID: earlier}, conditions: [{type: Ready, status: 'True', \
         lastHeartbeatTime: '2026-01-01T11:00:00Z'}]}",
    );
    let mut fixture = booted(&node.to_string());
    fixture.boot.time = "2026-01-01T12:00:00Z".parse().ok();
    fixture.pass(&[with(gate("up", "", ""), "spec/when", "size(readyDaemonSets) == 0")]);
    assert!(is_closed(&fixture));
}

#[test]
fn a_condition_that_flaps_under_set_after_writes_nothing() {
    const CONTINUOUS: &str = "continuous: true";
    // The second gate's flags, and its condition while the first one's is true and false.
    let rhythms = [[true, false], [false, true], [true, true], [false, false]];
    let seconds =
        ["", CONTINUOUS].into_iter().flat_map(|flags| rhythms.map(|it| Some((flags, it))));
    for second in seconds.chain([None]) {
        for (first, node) in [("", NODE), (CONTINUOUS, NODE), ("", OPEN), (CONTINUOUS, OPEN)] {
            let (mut fixture, case) = (booted(node), format!("{first:?} {second:?} on {node}"));
            let mut objects = vec![gate("a", first, "setAfter: 1m")];
            objects.extend(second.map(|(flags, _)| gate("b", flags, "setAfter: 1m")));
            let rhythm = second.map(|(_, rhythm)| rhythm).unwrap_or_default();
            fixture.pass(&objects);
            let was_closed = is_closed(&fixture);
            assert_eq!(was_closed, node == NODE || case.contains(CONTINUOUS), "{case}");
            set(&mut fixture, "b", rhythm == [true, true]);
            fixture.carry_on(&objects);
            fixture.after(SECOND * 60, &objects);

            for step in 0..8 {
                set(&mut fixture, "a", step % 2 == 0);
                set(&mut fixture, "b", rhythm[step % 2]);
                let edits = fixture.after(SECOND * 40, &objects).edits;
                assert!(edits.is_empty(), "{case}, step {step}: {edits:?}");
            }
            assert_eq!(is_closed(&fixture), was_closed, "{case}");
            ["a", "b"].into_iter().for_each(|label| set(&mut fixture, label, true));
            fixture.carry_on(&objects);
            fixture.after(SECOND * 60, &objects);
            assert!(!is_closed(&fixture), "{case}");
        }
    }
}
