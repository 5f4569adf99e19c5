//! A value that its owner keeps computing anew, without being edited.

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// Gives the owner a new value after each `interval`, and counts the writes.
fn writes(world: &mut World, changes: u32, interval: Duration, is_edited: bool) -> usize {
    let mut write = |n: u32| {
        world.now += interval;
        let generation = if is_edited { n.into() } else { 1 };
        world.owners = vec![Model { generation, ..owner("p").keeps(&format!("k={n}")) }];
        [world.pass(), world.pass()].iter().filter(|plan| !plan.edits.is_empty()).count()
    };
    (1..=changes).map(&mut write).sum()
}

#[test]
fn only_a_computed_value_that_keeps_changing_is_slowed_down() {
    for (interval, is_edited, is_slowed) in
        [(1, false, true), (15, false, true), (60, false, false), (1, true, false)]
    {
        let mut world = world("");
        let count = writes(&mut world, 100, interval * SECOND, is_edited);
        assert!(if is_slowed { count < 20 } else { count == 100 }, "{interval} s: {count}");
        assert_eq!(world.problems() == ["p UnstableValue"], is_slowed, "{interval} s");
    }
}

#[test]
fn a_slowed_key_is_still_repaired_and_gets_its_last_value_and_then_the_problem_ends() {
    let mut world = world("");
    writes(&mut world, 8, SECOND, false);
    world.assert("k=6", &["p UnstableValue"]);
    world.write("k", None);
    world.pass();
    assert!(world.node.get(&key("k")).is_some());
    while let Some(deadline) = world.pass().deadline {
        world.now = deadline;
    }
    world.assert("k=8", &[]);
}

#[test]
fn an_edit_of_the_owner_is_followed_at_once() {
    let mut world = world("");
    writes(&mut world, 8, SECOND, false);
    world.owners = vec![Model { generation: 2, ..owner("p").keeps("k=fixed") }];
    world.pass();
    world.pass();
    world.assert("k=fixed", &[]);
}
