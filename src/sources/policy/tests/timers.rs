//! `setAfter`, `clearAfter`, `spread` and `percent`.

use super::*;
use crate::{
    model::bookkeeping,
    plan::Plan,
    sources::{fixture::with, policy::Place},
};

fn sick() -> [Value; 1] {
    let when = "\"'sick' in node.metadata.labels\"";
    [policy("p", &format!("{{allNodes: true, when: {when}, setAfter: 1m, labels: {{k: v}}}}"))]
}

#[test]
fn a_condition_counts_once_it_has_lasted_and_a_flap_costs_no_write() {
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&sick());
    // Seconds later, the condition, whether that is a write, the label, and the next deadline.
    for (step, (seconds, is_sick, writes, label, deadline)) in [
        (0, true, false, None, Some(60)),
        (59, false, false, None, None),
        (0, true, false, None, Some(60)),
        (59, true, false, None, Some(1)),
        (1, true, true, Some("v"), None),
        (500, false, false, Some("v"), Some(30)),
        (29, true, false, Some("v"), None),
        (5, false, false, Some("v"), Some(30)),
        (30, false, true, None, None),
    ]
    .into_iter()
    .enumerate()
    {
        fixture.write(Key::label("sick"), is_sick.then_some(""));
        let plan = fixture.after(SECOND * seconds, &sick());
        let left = plan.deadline.map(|at| (at - fixture.now).as_secs());
        assert_eq!(
            (!plan.edits.is_empty(), fixture.label("k"), left),
            (writes, label, deadline),
            "{step}"
        );
    }
}

#[test]
fn a_restart_a_pause_or_an_outage_starts_a_timer_again_and_changes_nothing() {
    type Break = fn(&mut Fixture<Policies>) -> Plan;
    let breaks: [Break; 3] = [
        |fixture| fixture.pass(&sick()),
        |fixture| {
            fixture.write(bookkeeping::paused(), Some(""));
            let plan = fixture.carry_on(&sick());
            fixture.write(bookkeeping::paused(), None);
            plan
        },
        |fixture| {
            fixture.unreadable.push("NodePolicy");
            let plan = fixture.carry_on(&sick());
            fixture.unreadable.clear();
            plan
        },
    ];
    for interrupt in breaks {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        for (is_sick, length) in [(true, 60), (false, 30)] {
            fixture.write(Key::label("sick"), is_sick.then_some(""));
            fixture.carry_on(&sick());
            fixture.now += SECOND * (length - 1);
            assert!(interrupt(&mut fixture).edits.is_empty());
            for seconds in [0, length - 1] {
                assert!(fixture.after(SECOND * seconds, &sick()).edits.is_empty());
            }
            fixture.after(SECOND, &sick());
            assert_eq!(fixture.label("k").is_some(), is_sick);
        }
    }
}

#[test]
fn a_creation_an_edit_and_a_deletion_each_wait_for_the_nodes_turn() {
    let turn = Place::new("p", "n").turn(SECOND * 600);
    let version = |generation: &str, spec: &str| {
        let policy = with(policy("p", spec), "spec/spread", "10m");
        vec![with(policy, "metadata/generation", generation)]
    };
    let two = version("4", "{allNodes: true, labels: {k: two}}");
    let mut fixture = Fixture::new(Policies::default(), NODE);
    for (objects, label) in [
        (version("1", "{allNodes: true, labels: {k: one}}"), Some("one")),
        (version("2", "{allNodes: true, labels: {k: two}}"), Some("two")),
        (version("3", "{allNodes: true, percent: 0, labels: {k: two}}"), None),
        (two.clone(), Some("two")),
        (vec![terminating(two[0].clone())], None),
        (two, Some("two")),
        (Vec::new(), None),
    ] {
        // With a restart, after which only the ledger knows of a policy that is gone.
        assert_eq!(fixture.pass(&objects).deadline, Some(fixture.now + turn));
        assert!(fixture.after(turn - SECOND, &objects).edits.is_empty());
        assert_eq!(fixture.after(SECOND, &objects).deadline, None);
        assert_eq!(fixture.label("k"), label);
    }
    assert_eq!(fixture.label("nodeward.dev/state"), None);
}

#[test]
fn spread_delays_neither_a_node_that_is_starting_nor_a_change_of_the_node() {
    let spec = "{nodeSelector: {matchLabels: {pool: a}}, spread: 10m, labels: {k: v}}";
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&[with(
        policy("p", spec),
        "spec/startupTaints",
        "[{key: boot, effect: NoSchedule}]",
    )]);
    assert_eq!(fixture.keys(), ["label k=v", "label pool=a"]);

    for (pool, label) in [("b", None), ("a", Some("v"))] {
        fixture.write(Key::label("pool"), Some(pool));
        fixture.after(SECOND * 600, &[policy("p", spec)]);
        assert_eq!(fixture.label("k"), label);
    }
}

#[test]
fn a_node_is_in_from_its_place_on_and_costs_no_write_before() {
    let (mut fixture, place) =
        (Fixture::new(Policies::default(), NODE), Place::new("p", "n").percent());
    for percent in 0..=100 {
        let spec = format!("{{allNodes: true, percent: {percent}, labels: {{k: v}}}}");
        assert_eq!(fixture.pass(&[policy("p", &spec)]).edits.is_empty(), percent != place);
        assert_eq!(fixture.label("k").is_some(), percent >= place);
    }
}

#[test]
fn a_start_up_taint_waits_for_set_after() {
    let boot = "allNodes: true, startupTaints: [{key: boot, effect: NoSchedule}]";
    let policies = [
        policy("p", &format!("{{{boot}, when: 'true', setAfter: 5s}}")),
        policy("q", &format!("{{{boot}}}")),
    ];
    let mut fixture = Fixture::new(Policies::default(), NODE);
    for (seconds, keys) in [(0, 2), (4, 2), (1, 1)] {
        fixture.after(SECOND * seconds, &policies);
        assert_eq!(fixture.keys().len(), keys);
    }
}

#[test]
fn timers_do_not_turn_a_cycle_into_writes_without_end() {
    let reader = |name: &str, when: &str| {
        let when = format!("\"{when} in node.metadata.labels)\"");
        policy(
            name,
            &format!("{{allNodes: true, when: {when}, setAfter: 1s, labels: {{{name}: v}}}}"),
        )
    };
    let (mut fixture, cycle) =
        (Fixture::new(Policies::default(), NODE), [reader("a", "!('b'"), reader("b", "('a'")]);
    let plan = fixture.pass(&cycle);
    assert_eq!(crate::sources::fixture::reasons(&plan), ["SelectorCycle"; 2]);
    for _ in 0..3 {
        assert!(fixture.after(SECOND * 60, &cycle).edits.is_empty());
    }
}

#[test]
fn an_edit_waits_for_set_after_again() {
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.write(Key::label("sick"), Some(""));
    let edited = [with(with(sick()[0].clone(), "metadata/generation", "2"), "spec/labels/k", "w")];
    for (objects, before, after) in [(sick(), None, "v"), (edited, Some("v"), "w")] {
        fixture.carry_on(&objects);
        assert_eq!(fixture.label("k"), before);
        fixture.after(SECOND * 60, &objects);
        assert_eq!(fixture.label("k"), Some(after));
    }
}

#[test]
fn a_node_that_waits_on_a_start_up_taint_follows_a_deletion_with_no_spread() {
    let taints = "[{key: own, effect: NoSchedule, continuous: true}]";
    let objects = [policy(
        "p",
        &format!("{{allNodes: true, when: 'false', spread: 10m, startupTaints: {taints}}}"),
    )];
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&objects);
    fixture.after(SECOND * 600, &objects);
    assert_eq!(fixture.keys().len(), 3);
    fixture.carry_on(&[]);
    fixture.after(GAP, &[]);
    assert_eq!(fixture.keys().len(), 2);
}

#[test]
fn a_policy_that_is_held_keeps_the_priority_that_it_had_and_no_more() {
    let slow = policy("p", "{allNodes: true, spread: 10m, priority: 5, labels: {k: ours}}");
    let edited = with(slow.clone(), "metadata/generation", "2");
    for (changed, rival, winner) in [
        (Some(with(edited.clone(), "spec/priority", "0")), "1", "ours"),
        (Some(with(edited.clone(), "spec/priority", "20")), "9", "theirs"),
        (Some(with(edited.clone(), "spec/when", "size(host.disks) > 0")), "1", "ours"),
        (Some(with(edited, "spec/when", "size(host.disks) > 0")), "9", "theirs"),
        (None, "1", "ours"),
        (None, "9", "theirs"),
    ] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        for seconds in [0, 600] {
            fixture.after(SECOND * seconds, std::slice::from_ref(&slow));
        }
        let rival =
            policy("q", &format!("{{allNodes: true, priority: {rival}, labels: {{k: theirs}}}}"));
        fixture.carry_on(&Vec::from_iter(changed.into_iter().chain([rival])));
        assert_eq!(fixture.label("k"), Some(winner));
    }
}

#[test]
fn a_cycle_that_only_an_old_key_of_a_waiting_policy_closes_is_none() {
    let follows = |name, on, sets, clear_after| {
        let when = format!("when: has(node.metadata.labels.{on}), clearAfter: {clear_after}");
        policy(name, &format!("{{allNodes: true, {when}, labels: {{{sets}: v}}}}"))
    };
    let (mut fixture, second) =
        (Fixture::new(Policies::default(), NODE), follows("s", "c", "d", "0s"));
    fixture.pass(&[policy("p", "{allNodes: true, labels: {c: v}}"), second.clone()]);
    assert_eq!(fixture.label("d"), Some("v"));

    let mut edited = follows("p", "d", "a", "2s");
    edited["metadata"]["generation"] = json!(2);
    let objects = [edited, second];
    fixture.carry_on(&objects);
    let plan = fixture.after(SECOND * 2, &objects);
    assert_eq!(plan.problems.len(), 0);
    assert_eq!(["a", "c", "d"].map(|label| fixture.label(label)), [None; 3]);
}
