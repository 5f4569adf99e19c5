//! What a lift waits for after a deletion or a reboot.

use super::*;

const NAMES_IT: &str = "startupTaints: [{key: boot, effect: NoSchedule}]";

#[test]
fn a_lift_waits_out_the_deletion_of_a_link_or_a_gate_that_the_ledger_never_had() {
    let on_gpus = "nodeSelector: {matchLabels: {gpu: v}}";
    let all = [
        policy("base", &format!("{{allNodes: true, {NAMES_IT}}}")),
        policy("gate", &format!("{{{on_gpus}, when: 'false', {NAMES_IT}}}")),
        policy("link", "{allNodes: true, when: 'true', setAfter: 1h, labels: {gpu: v}}"),
    ];
    for place in [1, 2] {
        let (mut fixture, mut rest) = (Fixture::new(Policies::default(), NODE), all.to_vec());
        fixture.pass(&all);
        fixture.deleted.push((rest.remove(place), fixture.now));
        fixture.carry_on(&rest);
        fixture.after(GAP - SECOND, &rest);
        assert!(is_closed(&fixture), "{place}");
        fixture.after(SECOND, &rest);
        assert!(!is_closed(&fixture), "{place}");
    }
}

#[test]
fn the_deletion_of_a_policy_that_no_gate_depends_on_delays_nothing() {
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.deleted.push((policy("other", "{allNodes: true, labels: {k: v}}"), fixture.now));
    fixture.pass(&[policy("base", &format!("{{allNodes: true, {NAMES_IT}}}"))]);
    assert!(!is_closed(&fixture));
}

#[test]
fn to_leave_a_taint_off_after_a_reboot_takes_a_fresh_read_like_any_lift() {
    let spec =
        "{allNodes: true, startupTaints: [{key: boot, effect: NoSchedule, everyBoot: true}]}";
    let mut fixture = Fixture::new(Policies::default(), NODE);
    for (boot, needs_a_read) in [("first", true), ("first", false), ("second", true)] {
        fixture.boot.id = Some(boot.into());
        let plan = fixture.pass(&[policy("p", spec)]);
        assert!(!is_closed(&fixture));
        assert_eq!(!plan.lift_rests_on.is_empty(), needs_a_read, "{boot}");
    }
}
