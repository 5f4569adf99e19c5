//! Limits and rollouts on one node, for each standing that its slots can have.

use std::sync::Arc;

use super::*;
use crate::{
    model::{Bound, Need, Queue, Standing},
    plan::{Ledger, Plan},
    snapshot::{checks::Reading, slots::Standings},
    sources::fixture::{reasons, with},
};

const LIMITED: &str = "when: '\"hot\" in node.metadata.labels', labels: {k: v}, limit: {nodes: 2}";
const PAUSED: &str = "rollout: {percent: 0}";
const ONE_AT_ONCE: &str =
    "rollout: {atOnce: 1, healthy: '\"well\" in node.metadata.labels', soak: 1m}";
const MINUTE: Duration = Duration::from_mins(1);

fn node(labels: &str) -> Fixture<Policies> {
    Fixture::new(Policies::default(), &format!("{{metadata: {{labels: {{{labels}}}}}}}"))
}

/// The policy `p` at a generation. It selects every node unless it has a selector.
fn p(generation: u32, spec: &str) -> [Value; 1] {
    let all = if spec.contains("nodeSelector") { "" } else { "allNodes: true," };
    [with(
        policy("p", &format!("{{{all} {spec}}}")),
        "metadata/generation",
        &generation.to_string(),
    )]
}

fn stand(fixture: &mut Fixture<Policies>, standing: Standing) {
    fixture.chore_results =
        vec![Arc::new(Standings { otherwise: standing, ..Standings::default() })];
}

fn admitted(size: u32) -> Standing {
    Standing::Admitted { slot: "lease".into(), size }
}

fn state(fixture: &Fixture<Policies>) -> Option<&str> {
    fixture.label("nodeward.dev/state")
}

fn queue(plan: &Plan) -> Option<Queue> {
    plan.owners.queues().next().map(|(_, queue)| queue)
}

fn needs(plan: &Plan) -> Vec<Need> {
    plan.needs().values().cloned().collect()
}

#[test]
fn only_a_slot_that_was_counted_within_the_limit_brings_the_keys() {
    for (standing, label, expected_state, problems) in [
        (Standing::Unknown, None, None, &[][..]),
        (Standing::Outside, None, None, &[]),
        (Standing::Holds, None, None, &[]),
        (admitted(3), None, None, &[]),
        (Standing::Full, None, Some("waiting"), &[]),
        (Standing::Refused("no".into()), None, Some("problem"), &["SlotRefused"]),
        (admitted(2), Some("v"), Some("ok"), &[]),
    ] {
        let mut fixture = node("hot: ''");
        stand(&mut fixture, standing.clone());
        let plan = fixture.pass(&p(1, LIMITED));
        assert_eq!((fixture.label("k"), state(&fixture)), (label, expected_state), "{standing:?}");
        assert_eq!(
            (reasons(&plan), needs(&plan)),
            (problems.to_vec(), vec![Need::Join { size: 2, used: None }])
        );

        stand(&mut fixture, Standing::Unknown);
        assert_eq!(fixture.pass(&p(1, LIMITED)).edits, [].into(), "a restart at {standing:?}");
    }
}

#[test]
fn a_limit_takes_no_key_away_and_delays_no_repair_or_release() {
    let mut fixture = node("hot: ''");
    fixture.pass(&p(1, &LIMITED.replace(", limit: {nodes: 2}", "")));
    stand(&mut fixture, Standing::Refused("no".into()));
    let zero = p(2, &LIMITED.replace("nodes: 2", "nodes: 0"));
    fixture.write(Key::label("k"), None);
    let plan = fixture.pass(&zero);
    assert_eq!(
        (fixture.label("k"), state(&fixture), needs(&plan)),
        (Some("v"), Some("ok"), vec![Need::Occupy])
    );

    let semaphore = plan.needs().keys().next().unwrap();
    for (objects, is_spare) in [(&p(3, "added: 1"), false), (&p(3, "labels: {k: v}"), true)] {
        assert_eq!(fixture.pass(objects).spares(semaphore), is_spare);
    }
    fixture.write(Key::label("hot"), None);
    assert!(!fixture.pass(&zero).spares(semaphore));
    fixture.after(MINUTE, &zero);
    assert!(fixture.label("k").is_none() && fixture.carry_on(&zero).spares(semaphore));
}

#[test]
fn a_condition_that_flaps_while_the_limit_is_reached_costs_no_write() {
    let mut fixture = node("hot: ''");
    stand(&mut fixture, Standing::Full);
    fixture.pass(&p(1, LIMITED));
    for hot in [None, Some(""), None] {
        fixture.write(Key::label("hot"), hot);
        assert_eq!(fixture.after(SECOND, &p(1, LIMITED)).edits, [].into());
    }
    fixture.after(MINUTE, &p(1, LIMITED));
    assert_eq!(state(&fixture), Some("ok"));
}

#[test]
fn each_value_of_the_label_is_a_group_and_so_is_its_absence() {
    for (labels, group) in [("zone: a", "zone=a"), ("zone: ''", "zone="), ("", "!zone")] {
        let plan = node(labels).pass(&p(1, "labels: {k: v}, limit: {nodes: 1, per: zone}"));
        assert_eq!(plan.needs().keys().next().unwrap().group.as_deref(), Some(group));
    }
}

#[test]
fn a_rollout_paces_each_edit_that_changes_a_key_and_no_other() {
    let before = "labels: {k: v}, taints: [{key: t, effect: NoSchedule}]".to_owned();
    let and = |more: &str| format!("{before}, {more}");
    for (edit, waits) in [
        (before.replace("k: v", "k: w"), true),
        (before.replace("k: v", "k: v, j: v"), true),
        ("labels: {k: v}".into(), true),
        (and("remove: {labels: [pool]}"), true),
        (and("when: 'false', clearAfter: 0s"), true),
        (and("nodeSelector: {matchLabels: {pool: b}}"), true),
        (and("percent: 0"), true),
        (before.clone(), false),
        (before.replace("k: v", "k: v, pool: a"), false),
        (and("remove: {labels: [absent]}"), false),
        (and("when: 'true'"), false),
    ] {
        let mut fixture = node("pool: a");
        fixture.pass(&p(1, &before));
        let keys = fixture.keys();
        let plan = fixture.pass(&p(2, &format!("{edit}, {PAUSED}")));
        assert_eq!(
            (queue(&plan), plan.edits.is_empty()),
            (waits.then_some(Queue::Pause), waits),
            "{edit}"
        );
        assert_eq!(fixture.keys(), keys, "{edit}");
        fixture.pass(&[]);
        assert_eq!(fixture.keys(), ["label pool=a"], "a deletion is not paced");
    }
}

#[test]
fn a_node_that_waits_repairs_what_the_ledger_has_in_full_and_still_restores_it() {
    let long = "x".repeat(64);
    let spec = |value| {
        format!(
            "labels: {{k: {value}}}, annotations: {{a: {long}}}, remove: {{labels: [old]}}, existing: Replace"
        )
    };
    let mut fixture = node("k: theirs");
    fixture.pass(&p(1, &spec("one")));
    for (key, value) in
        [(Key::label("k"), None), (Key::label("old"), Some("")), (Key::annotation("a"), None)]
    {
        fixture.write(key, value);
    }
    fixture.pass(&p(2, &format!("{}, {PAUSED}", spec("two"))));
    assert_eq!(fixture.keys(), ["label k=one"]);
    fixture.pass(&[]);
    assert_eq!(fixture.keys(), ["label k=theirs"]);
}

#[test]
fn a_release_for_a_reason_of_the_nodes_own_does_not_wait_for_the_rollout() {
    let spec = |value: &str, rollout: &str| {
        format!(
            "when: '\"hot\" in node.metadata.labels', clearAfter: 0s, labels: {{k: {value}}}, {rollout}"
        )
    };
    // The ledger tells if the last generation had a rollout too. Otherwise only the memory can.
    for (first_rollout, restarts, is_released) in
        [("rollout: {percent: 100}", true, true), ("", false, true), ("", true, false)]
    {
        let mut fixture = node("hot: ''");
        fixture.pass(&p(1, &spec("one", first_rollout)));
        let edited = p(2, &spec("two", PAUSED));
        fixture.carry_on(&edited);
        fixture.write(Key::label("hot"), None);
        let _ = if restarts { fixture.pass(&edited) } else { fixture.carry_on(&edited) };
        assert_eq!(
            fixture.label("k"),
            (!is_released).then_some("one"),
            "{first_rollout} {restarts}"
        );
    }
}

#[test]
fn a_last_release_whose_answer_is_lost_is_not_undone_as_a_repair() {
    let mut fixture = node("");
    fixture.memory = fixture.pass(&p(1, "labels: {k: v}")).memory;
    fixture.carry_on(&[]);
    fixture.carry_on(&p(2, &format!("labels: {{k: w}}, {PAUSED}")));
    assert_eq!(fixture.label("k"), None);
}

#[test]
fn a_joiner_waits_for_neither_a_rollout_nor_a_spread() {
    for (node_created, policy_created, is_joiner) in
        [("11:55", "11:00", true), ("11:45", "11:00", false), ("11:55", "11:56", false)]
    {
        for pace in [PAUSED, "spread: 24h"] {
            let time = |time| format!("2026-06-01T{time}:00Z");
            let node = format!("{{metadata: {{creationTimestamp: '{}'}}}}", time(node_created));
            let mut fixture = Fixture::new(Policies::default(), &node);
            let version = |n| {
                p(n, &format!("labels: {{k: v{n}}}, {pace}"))
                    .map(|it| with(it, "metadata/creationTimestamp", &time(policy_created)))
            };
            fixture.pass(&version(1));
            fixture.pass(&version(2));
            assert_eq!(
                fixture.label("k"),
                is_joiner.then_some("v1"),
                "{node_created} {policy_created} {pace}"
            );
        }
    }
}

#[test]
fn only_nodes_within_the_rollouts_percent_ask_for_a_slot_but_a_holder_always_follows() {
    // The place of p/n is in from this percent.
    let place = super::super::place::Place::new("p", "n").percent();
    for (percent, standing, expected) in [
        (place - 1, Standing::Outside, Some(Queue::Percent)),
        (place, Standing::Outside, Some(Queue::Slot(Bound::Rollout))),
        (place, admitted(1), None),
        (0, admitted(1), None),
    ] {
        let mut fixture = node("");
        stand(&mut fixture, standing);
        let plan = fixture
            .pass(&p(1, &format!("labels: {{k: v}}, rollout: {{percent: {percent}, atOnce: 1}}")));
        assert_eq!(
            (queue(&plan), plan.needs().is_empty()),
            (expected, expected == Some(Queue::Percent))
        );
        assert_eq!(fixture.label("k").is_some(), expected.is_none());
    }
}

#[test]
fn a_holder_makes_way_once_it_has_been_healthy_for_the_whole_soak() {
    let (mut fixture, policy) =
        (node("well: ''"), p(1, &format!("labels: {{k: v}}, {ONE_AT_ONCE}")));
    stand(&mut fixture, admitted(1));
    fixture.pass(&policy);
    for (seconds, well, keeps) in
        [(0, true, true), (59, false, true), (1, true, true), (59, true, true), (1, true, false)]
    {
        fixture.write(Key::label("well"), well.then_some(""));
        let plan = fixture.after(SECOND * seconds, &policy);
        assert_eq!(
            needs(&plan),
            Vec::from_iter(keeps.then(|| Need::Stay { used: Some("lease".into()) }))
        );
        assert_eq!(plan.edits, [].into());
    }
}

#[test]
fn a_holder_makes_way_only_on_a_check_that_passes() {
    let policy = p(
        1,
        "labels: {k: v}, checks: {d: {tcp: 'localhost:1'}}, rollout: {atOnce: 1, healthy: checks.d.ok}",
    );
    let mut fixture = node("");
    fixture.source.checks = true;
    stand(&mut fixture, admitted(1));
    fixture.pass(&policy);
    for (reading, keeps) in [
        (None, true),
        (Some(Reading::Unknown("no".into())), true),
        (Some(Reading::Tcp(Err("refused".into()))), true),
        (Some(Reading::Tcp(Ok(()))), false),
    ] {
        fixture.checks = reading.into_iter().map(|it| ("tcp localhost:1".into(), it)).collect();
        assert_eq!(needs(&fixture.after(SECOND, &policy)).len(), usize::from(keeps));
        assert_eq!(fixture.label("k"), Some("v"));
    }
}

#[test]
fn five_unhealthy_minutes_are_a_problem_that_outlasts_a_restart_and_ends_with_a_rollback() {
    for (healthy, term) in [
        ("size(conditions) > 0", "`size(conditions) > 0` is false"),
        ("conditions.Absent == \"\"", "`healthy` fails"),
    ] {
        let version =
            |n| p(n, &format!("labels: {{k: v{n}}}, rollout: {{atOnce: 1, healthy: '{healthy}'}}"));
        let mut fixture = node("");
        stand(&mut fixture, admitted(1));
        fixture.pass(&version(1));
        assert_eq!(fixture.carry_on(&version(1)).deadline, Some(fixture.now + 5 * MINUTE));
        assert_eq!(reasons(&fixture.after(5 * MINUTE - SECOND, &version(1))), [""; 0]);
        assert_eq!(reasons(&fixture.after(SECOND, &version(1))), ["RolloutUnhealthy"]);
        assert_eq!(Ledger::of(&fixture.node).problems[0].term.as_deref(), Some(term));

        for (standing, generation) in
            [(Standing::Unknown, 1), (Standing::Holds, 1), (Standing::Holds, 2)]
        {
            stand(&mut fixture, standing);
            assert_eq!(fixture.pass(&version(generation)).edits, [].into());
        }
        stand(&mut fixture, admitted(1));
        fixture.carry_on(&version(2));
        assert_eq!((fixture.label("k"), state(&fixture)), (Some("v2"), Some("ok")));
    }
}

#[test]
fn a_node_that_the_limit_keeps_out_takes_no_slot_of_the_rollout() {
    let mut fixture = node("hot: ''");
    stand(&mut fixture, Standing::Full);
    let plan = fixture.pass(&p(1, &format!("{LIMITED}, {ONE_AT_ONCE}")));
    assert_eq!(Vec::from_iter(plan.needs().keys().map(|it| it.bound)), [Bound::Limit]);
}

#[test]
fn a_rollout_lifts_no_taint_early_puts_none_back_and_strands_no_node() {
    let gate = |when: &str| {
        format!(
            "when: '{when}', clearAfter: 0s, startupTaints: [{{key: boot, effect: NoSchedule, continuous: true}}]"
        )
    };
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&p(1, &format!("{}, labels: {{k: v}}, {PAUSED}", gate("true"))));
    assert!(is_closed(&fixture));
    fixture.pass(&p(2, &gate("true")));
    fixture.pass(&p(3, &format!("{}, {PAUSED}", gate("false"))));
    assert!(!is_closed(&fixture));

    fixture.write(boot(), Some(""));
    fixture.pass(&p(4, &format!("{}, labels: {{k: w}}, {PAUSED}", gate("true"))));
    assert_eq!((is_closed(&fixture), fixture.label("k")), (false, Some("w")));
}

#[test]
fn a_node_with_no_room_for_the_keys_needs_no_slot() {
    for bound in ["limit: {nodes: 1}", "rollout: {atOnce: 1}"] {
        for standing in [Standing::Outside, admitted(1)] {
            let (mut fixture, objects) = (node(""), p(1, &format!("labels: {{k: v}}, {bound}")));
            fixture.write(Key::annotation("a"), Some(&"x".repeat(256 * 1024 - 150)));
            stand(&mut fixture, standing);
            let plan = fixture.pass(&objects);
            assert_eq!((reasons(&plan), needs(&plan)), (vec!["NoRoom"], vec![]), "{bound}");
            fixture.write(Key::annotation("a"), None);
            assert_eq!(needs(&fixture.pass(&objects)).len(), 1, "{bound}");
        }
    }
}

#[test]
fn a_dry_run_ends_the_wait_for_a_limit() {
    let mut fixture = node("hot: ''");
    stand(&mut fixture, Standing::Full);
    fixture.pass(&p(1, LIMITED));
    fixture.pass(&p(2, &format!("{LIMITED}, dryRun: true")));
    assert_ne!(state(&fixture), Some("waiting"));
}

#[test]
fn only_a_change_that_is_on_its_way_counts_as_awaited() {
    for (bound, standing, is_awaited) in [
        ("limit: {nodes: 1}", Standing::Unknown, true),
        ("limit: {nodes: 1}", Standing::Full, false),
        (ONE_AT_ONCE, Standing::Full, true),
        (PAUSED, Standing::Outside, false),
    ] {
        let mut fixture = node("");
        stand(&mut fixture, standing);
        let plan = fixture.pass(&p(1, &format!("labels: {{k: v}}, {bound}")));
        assert_eq!((queue(&plan).is_some(), plan.owners.awaits_a_slot()), (true, is_awaited));
    }
}

#[test]
fn an_edit_of_a_check_is_not_taken_for_the_nodes_own_recovery() {
    let selections = [1, 2].map(|port| {
        let mut fixture = node("");
        fixture.config.sources.policy.checks = true;
        let spec =
            format!("labels: {{k: v}}, checks: {{c: {{tcp: '127.0.0.1:{port}'}}}}, {PAUSED}");
        let plan = fixture.pass(&p(1, &spec));
        plan.owners.all().next().unwrap().rollout().unwrap().selection.clone()
    });
    assert_ne!(selections[0], selections[1]);
}

#[test]
fn a_policy_that_can_be_read_again_has_no_problem_while_it_waits() {
    let mut fixture = node("");
    stand(&mut fixture, Standing::Full);
    fixture.pass(&p(1, "labels: {k: v}, limit: {nodes: 1}, later: true"));
    assert_eq!(state(&fixture), Some("problem"));
    fixture.pass(&p(2, "labels: {k: v}, limit: {nodes: 1}"));
    assert_eq!(state(&fixture), Some("waiting"));
}
