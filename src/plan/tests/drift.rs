//! Other writers, the server's refusals, and a person's pause.

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// Makes the same foreign change `times` times, a second apart, and counts how often it was undone.
fn pester(world: &mut World, name: &str, value: Option<&str>, times: usize) -> usize {
    let undone = |_: &usize| {
        world.now += SECOND;
        world.write(name, value);
        world.settle().edits.contains_key(&key(name))
    };
    (0..times).filter(undone).count()
}

#[test]
fn the_fifth_undo_in_a_minute_starts_a_back_off_on_that_key_alone() {
    for (name, value, problem) in [
        ("k", Some("edited"), "p Fight"),
        ("k", None, "p Fight"),
        ("gone", Some("back"), "p Fight"),
        ("boot:NoSchedule", Some(""), "p Fight"),
        ("nodeward.dev/state", None, "- Fight"),
        ("@nodeward.dev/ledger", None, ""),
    ] {
        let mut world = world("");
        world.apply([owner("p").keeps("k=1 j=1").removes("gone").lifts("boot:NoSchedule")]);
        assert_eq!(pester(&mut world, name, value, 4), 4, "{name}");
        assert_eq!(world.state(), Some("ok"), "{name}");
        assert_eq!(pester(&mut world, name, value, 4), 1, "{name}");
        assert_eq!(world.problems().join(""), problem, "{name}");
        assert_eq!(pester(&mut world, "j", None, 1), 1, "{name}");
    }
}

#[test]
fn slow_drift_is_no_fight() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    for _ in 0..20 {
        world.now += 15 * SECOND;
        assert_eq!(pester(&mut world, "k", None, 1), 1);
    }
    world.assert("k=1", &[]);
}

#[test]
fn the_back_off_doubles_to_five_minutes_and_the_problem_ends_after_the_fight() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    pester(&mut world, "k", None, 5);
    for seconds in [10, 20, 40, 80, 160, 300, 300] {
        world.write("k", None);
        let plan = world.settle();
        assert_eq!((plan.edits.len(), plan.deadline), (0, Some(world.now + seconds * SECOND)));
        world.now += seconds * SECOND;
        world.settle();
        world.assert("k=1", &["p Fight"]);
    }
    while let Some(deadline) = world.settle().deadline {
        world.now = deadline;
    }
    world.assert("k=1", &[]);
}

#[test]
fn a_back_off_does_not_delay_a_release() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    pester(&mut world, "k", None, 5);
    world.delete("p");
    assert_eq!(world.node.keys, keys(""));
}

#[test]
fn no_key_changes_owner_while_the_ledger_is_fought_over() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    pester(&mut world, "@nodeward.dev/ledger", None, 6);
    let deadline = world.apply([owner("q").keeps("j=1")]).deadline;
    assert_eq!(world.visible(), keys("k=1"));
    world.now = deadline.unwrap();
    world.settle();
    world.assert("k=1 j=1", &["- Fight"]);
}

#[test]
fn a_second_agent_that_is_ahead_is_not_contradicted() {
    let mut behind = world("");
    behind.settle();
    let mut ahead = behind.clone();
    ahead.apply([owner("p").keeps("k=1")]);
    behind.node = ahead.node.clone();
    let plan = behind.plan(Purpose::Write);
    assert_eq!((plan.edits.len(), plan.standstill), (0, Some(Standstill::Yielding)));
    assert_eq!(behind.apply(ahead.owners).edits, Edits::new());
}

#[test]
fn a_refused_value_is_retried_later_and_another_value_at_once() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    for seconds in [5, 10, 20] {
        world.memory.refusals.add(key("k"), Some("2".into()), "no".into(), world.now);
        let plan = world.apply([owner("p").keeps("k=2 j=1")]);
        world.assert("k=1 j=1", &["p KeyRefused"]);
        assert_eq!(plan.deadline, Some(world.now + seconds * SECOND));
        world.now += seconds * SECOND;
        assert_eq!(world.plan(Purpose::Write).changes.len(), 1);
    }
    world.memory.refusals.add(key("k"), Some("2".into()), "no".into(), world.now);
    world.apply([owner("p").keeps("k=3")]);
    world.assert("k=3", &[]);
}

#[test]
fn a_refused_release_keeps_its_record_and_its_marker() {
    let mut world = world("");
    world.apply([Model { marked: true, ..owner("p").keeps("k=1 j=1") }]);
    world.memory.refusals.add(key("k"), None, "no".into(), world.now);
    world.delete("p");
    world.assert("k=1", &["p KeyRefused"]);
    assert!(world.node.get(&bookkeeping::owner_label(&owner("p").id())).is_some());
    world.restart();
    world.settle();
    assert_eq!(world.node.keys, keys(""));
}

#[test]
fn a_paused_node_is_not_written() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    world.write("@nodeward.dev/paused", Some(""));
    let plan = world.delete("p");
    assert_eq!((plan.edits.len(), plan.standstill), (0, Some(Standstill::Paused)));
    world.write("@nodeward.dev/paused", None);
    world.settle();
    assert_eq!(world.node.keys, keys(""));
}
