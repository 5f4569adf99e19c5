//! When a start-up taint goes.

use super::*;

const BOOT: &str = "boot:NoSchedule";

#[test]
fn it_goes_with_the_keys_and_so_does_one_that_shows_up_late() {
    let mut world = world("boot:NoSchedule=any boot:NoExecute other:NoSchedule");
    world.apply([owner("p").keeps("k=1").lifts(BOOT).lifts("boot:NoExecute")]);
    world.assert("k=1 other:NoSchedule", &[]);
    world.write(BOOT, Some(""));
    world.settle();
    world.delete("p");
    assert_eq!(world.node.keys, keys("other:NoSchedule"));
}

#[test]
fn it_stays_if_no_selecting_owner_names_it() {
    let mut world = world(BOOT);
    world.apply([owner("p").selects("pool").lifts(BOOT), owner("q").keeps("k=1")]);
    world.assert("k=1 boot:NoSchedule", &[]);
}

#[test]
fn it_stays_until_every_owner_that_names_it_is_satisfied() {
    for (second, problem) in [
        (owner("q").keeps("taken=ours"), "q KeyTaken"),
        (owner("q").keeps("k=2"), "q Conflict"),
        (owner("q").keeps("kubernetes.io/a"), "q KeyGuarded"),
        (owner("q").lifts("node.kubernetes.io/not-ready:NoSchedule"), "q KeyGuarded"),
        (owner("q").keeps("refused"), "q KeyRefused"),
        (Model { broken: true, ..owner("q") }, "q InvalidOwner"),
    ] {
        let mut world = world("boot:NoSchedule taken=theirs");
        world.memory.refusals.add(key("refused"), Some(String::new()), String::new(), world.now);
        world.apply([owner("p").keeps("k=1").lifts(BOOT), second.lifts(BOOT)]);
        world.assert("boot:NoSchedule taken=theirs k=1", &[problem]);
        world.delete("q");
        world.assert("taken=theirs k=1", &[]);
    }
}

#[test]
fn a_problem_of_an_owner_that_does_not_name_it_does_not_delay_it() {
    let mut world = world(BOOT);
    world.apply([owner("p").lifts(BOOT), owner("q").keeps("kubernetes.io/a")]);
    world.assert("", &["q KeyGuarded"]);
}

#[test]
fn it_waits_only_for_enforcing_sources_that_could_name_it() {
    // The owner's source, and whether the other one, which has not listed, only observes.
    for (source, observe, lifted) in [(1, false, false), (1, true, true), (0, false, true)] {
        let mut world = world(BOOT);
        (world.listed[1 - source], world.observe[1 - source]) = (false, observe);
        world.apply([Model { source, ..owner("p").lifts(BOOT) }]);
        assert_eq!(world.node.get(&key(BOOT)).is_none(), lifted);
        assert_eq!(world.state(), Some(if lifted { "ok" } else { "waiting" }));
    }
}

#[test]
fn an_owner_that_was_waiting_still_counts_after_its_source_is_switched_off() {
    let mut world = world(BOOT);
    world.apply([
        owner("p").keeps("kubernetes.io/a").lifts(BOOT),
        owner("q").lifts(BOOT).of_source_b(),
    ]);
    world.observe[0] = true;
    assert_eq!(world.settle().edits, Edits::new());
}

#[test]
fn a_claim_to_set_it_beats_a_lift_of_any_priority() {
    let mut world = world(BOOT);
    world.apply([owner("p").lifts(BOOT).priority(9), owner("q").keeps(BOOT)]);
    world.assert(BOOT, &["p Conflict"]);
    world.delete("q");
    world.assert("", &[]);
}

#[test]
fn a_dry_run_does_not_delay_it() {
    let mut world = world(BOOT);
    world.apply([
        owner("p").lifts(BOOT),
        Model { dry_run: true, ..owner("q").keeps("k").lifts(BOOT) },
    ]);
    world.assert("", &[]);
}

#[test]
fn the_release_of_an_adopted_one_is_no_lift() {
    let mut world = world(BOOT);
    world.apply([
        owner("p").keeps("kubernetes.io/a").lifts(BOOT),
        owner("q").sets(BOOT, Mode::Adopt),
    ]);
    world.delete("q");
    world.assert(BOOT, &["p KeyGuarded"]);
}

#[test]
fn a_held_wish_that_it_be_absent_does_not_delay_it() {
    let mut world = world("");
    world.apply([owner("p").lifts(BOOT), owner("q").removes(BOOT)]);
    world.owners[1].dry_run = true;
    world.write(BOOT, Some(""));
    world.settle();
    world.assert("", &[]);
}
