//! Keys that come to a policy from another controller, or from another policy.

use super::*;

const KEYS: &str =
    "allNodes: true, labels: {k: v}, taints: [{key: t, value: v, effect: NoSchedule}]";
const LEFT: &str = "{metadata: {labels: {k: v}}, spec: {taints: [{key: t, effect: NoSchedule}]}}";

#[test]
fn a_policy_that_adopts_with_a_false_condition_takes_off_what_it_would_have_set() {
    let idle = |more: &str| policy("p", &format!("{{{KEYS}, when: 'false', {more}}}"));
    let adopts = idle("existing: Adopt");
    let claims_k = policy("q", "{allNodes: true, labels: {k: v}}");
    let will_claim_k = policy("q", "{allNodes: true, labels: {k: v}, when: 'true', setAfter: 1m}");
    let computes = "{allNodes: true, when: 'false', existing: Adopt, labelsFrom: {k: '1'}}";
    // The label's value, the policies, and whether the label and the taint stay.
    for (case, value, objects, expected) in [
        ("equal", "v", vec![adopts.clone()], (false, false)),
        ("another value", "theirs", vec![adopts.clone()], (true, false)),
        ("computed", "theirs", vec![policy("p", computes)], (false, true)),
        ("claimed", "v", vec![adopts.clone(), claims_k], (true, false)),
        ("soon claimed", "v", vec![adopts, will_claim_k], (true, false)),
        ("Keep", "v", vec![idle("existing: Keep")], (true, true)),
        ("Replace", "v", vec![idle("existing: Replace")], (true, true)),
        ("dry run", "v", vec![idle("existing: Adopt, dryRun: true")], (true, true)),
    ] {
        let mut fixture = Fixture::new(Policies::default(), LEFT);
        fixture.write(Key::label("k"), Some(value));
        fixture.pass(&objects);
        let taint = fixture.node.get(&Key::taint("t", Effect::NoSchedule));
        assert_eq!((fixture.label("k").is_some(), taint.is_some()), expected, "{case}");

        fixture.write(Key::label("k"), Some(value));
        assert!(fixture.pass(&objects).edits.is_empty(), "{case}: a second time");
    }
}

#[test]
fn a_sweep_never_takes_a_start_up_taint() {
    let taints = "[{key: boot, effect: NoSchedule}]";
    let adopts = format!("{{allNodes: true, when: 'false', existing: Adopt, taints: {taints}}}");
    for gate in [
        "allNodes: true, when: 'false'",
        "allNodes: true, when: metrics.load > 1",
        "allNodes: true, when: 'true', setAfter: 1m",
        "nodeSelector: {matchLabels: {late: ''}}",
    ] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        let gate = format!("{{{gate}, startupTaints: {taints}}}");
        fixture.pass(&[policy("p", &adopts), policy("gate", &gate)]);
        assert!(is_closed(&fixture), "{gate}");
    }
}

#[test]
fn a_sweep_leaves_the_value_that_another_policy_gives_back() {
    let mut fixture = Fixture::new(Policies::default(), "metadata: {labels: {k: first}}");
    fixture.pass(&[policy("old", "{allNodes: true, labels: {k: v}, existing: Replace}")]);
    fixture.carry_on(&[policy("p", &format!("{{{KEYS}, when: 'false', existing: Adopt}}"))]);
    assert_eq!(fixture.label("k"), Some("first"));
}

#[test]
fn a_sweep_waits_for_an_unknown_owner_that_may_claim_the_key() {
    let adopts = policy("p", &format!("{{{KEYS}, when: 'false', existing: Adopt}}"));
    // The other policy's label, what its `when` turns out to be, and `k` before and after.
    for (label, when, expected) in [
        ("k", "true", [Some("v"), Some("v")]),
        ("k", "false", [Some("v"), None]),
        ("other", "true", [None, None]),
    ] {
        let other = |when| format!("{{allNodes: true, labels: {{{label}: v}}, when: '{when}'}}");
        let mut fixture = Fixture::new(Policies::default(), LEFT);
        for (when, expected) in ["metrics.load > 1", when].into_iter().zip(expected) {
            fixture.pass(&[adopts.clone(), policy("q", &other(when))]);
            assert_eq!(fixture.label("k"), expected, "{label} {when}");
        }
    }
}

#[test]
fn keys_pass_to_a_copy_with_set_after_with_no_gap() {
    let spec = format!("{{{KEYS}, when: has(node.metadata.labels.sick), setAfter: 1m}}");
    let (old, copy) = ([policy("old", &spec)], [policy("copy", &spec)]);
    let both = [old[0].clone(), copy[0].clone()];
    for (overlaps, restarts, stays_sick) in
        (0..8).map(|bits| (bits & 1 != 0, bits & 2 != 0, bits & 4 != 0))
    {
        let mut fixture = Fixture::new(Policies::default(), "metadata: {labels: {sick: ''}}");
        fixture.pass(&old);
        fixture.after(SECOND * 60, &old);
        let (keys, case) = (fixture.keys(), format!("{overlaps} {restarts} {stays_sick}"));
        assert_eq!(keys.len(), 3);
        if overlaps {
            fixture.after(SECOND, &both);
        }
        fixture.after(SECOND, &copy);
        if restarts {
            fixture.pass(&copy);
        }
        assert_eq!(fixture.keys(), keys, "{case}");

        fixture.write(Key::label("sick"), stays_sick.then_some(""));
        fixture.carry_on(&copy);
        assert_eq!(fixture.label("k"), Some("v"), "{case}");
        fixture.after(SECOND * 60, &copy);
        assert_eq!(fixture.label("k").is_some(), stays_sick, "{case}");
        fixture.carry_on(&[]);
        assert_eq!((fixture.label("k"), fixture.label("nodeward.dev/state")), (None, None));
    }
}

#[test]
fn a_copy_with_set_after_gets_no_new_key_and_no_new_value_early() {
    let mut fixture = Fixture::new(Policies::default(), "metadata: {}");
    fixture.pass(&[policy("old", "{allNodes: true, labels: {same: v, changed: v}}")]);
    let labels = "labels: {same: v, changed: w, added: v}";
    let copy =
        [policy("copy", &format!("{{allNodes: true, when: 'true', setAfter: 1m, {labels}}}"))];
    fixture.carry_on(&copy);
    assert_eq!(fixture.keys(), ["label same=v"]);
    fixture.after(SECOND * 60, &copy);
    assert_eq!(fixture.keys(), ["label added=v", "label changed=w", "label same=v"]);
}
