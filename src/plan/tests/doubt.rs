//! What a lift waits for, besides the owners that name its taint now.

use super::*;

const BOOT: &str = "boot:NoSchedule";
const SECOND: Duration = Duration::from_secs(1);

fn shut_gate() -> Model {
    Model { idle: true, ..owner("gate").lifts(BOOT) }
}

#[test]
fn a_lift_that_only_a_deletion_allows_waits_ten_seconds_and_again_after_a_restart() {
    for (restarts, left) in [(false, 1), (true, 10)] {
        let mut world = world(BOOT);
        world.apply([owner("base").lifts(BOOT), shut_gate()]);
        world.owners.pop();
        world.settle();
        world.now += SECOND * 9;
        if restarts {
            world.restart();
        }
        assert_eq!(world.settle().deadline, Some(world.now + SECOND * left));
        world.assert(BOOT, &[]);
        world.now += SECOND * left;
        world.settle();
        world.assert("", &[]);
    }
}

#[test]
fn a_deletion_delays_a_lift_only_if_a_gate_depends_on_the_owner() {
    for (deleted, left) in [("gpu", BOOT), ("other", "")] {
        let mut world = world("");
        world.apply([owner("p").keeps(deleted), shut_gate().selects("gpu")]);
        world.owners.remove(0);
        world.write(BOOT, Some(""));
        world.apply([owner("base").lifts(BOOT)]);
        world.assert(left, &[]);
    }
}

#[test]
fn a_refused_label_that_would_bring_in_a_gate_delays_the_lift() {
    for (refused, left) in [("gpu", BOOT), ("other", "")] {
        let mut world = world(BOOT);
        world.memory.refusals.add(key(refused), Some(String::new()), String::new(), world.now);
        world.apply([
            owner("base").lifts(BOOT),
            owner("p").keeps(refused),
            shut_gate().selects("gpu"),
        ]);
        world.assert(left, &["p KeyRefused"]);
    }
}

#[test]
fn only_a_lift_asks_for_a_fresh_read_and_only_of_the_sources_that_bear_on_it() {
    for (node, selector, sources) in [("", "k", &[][..]), (BOOT, "", &[0]), (BOOT, "k", &[0, 1])] {
        let owners =
            [owner("p").selects(selector).lifts(BOOT), owner("q").keeps("k").of_source_b()];
        let plan = world(node).apply(owners);
        assert_eq!(Vec::from_iter(plan.lift_rests_on), sources, "{node} {selector}");
    }
}
