//! Selectors that see other owners' keys, but never their own.

use super::*;
use crate::plan::settle::LONGEST_CHAIN;

#[test]
fn the_longest_chain_comes_and_goes_in_one_patch() {
    let mut world = world("k0");
    let link = |n| owner(&format!("p{n}")).selects(&format!("k{n}")).keeps(&format!("k{}", n + 1));
    world.apply((0..LONGEST_CHAIN).map(link));
    assert_eq!(world.visible().len(), LONGEST_CHAIN + 1);
    assert_eq!(world.state(), Some("ok"));
    world.write("k0", None);
    world.settle();
    assert_eq!(world.node.keys, keys(""));
}

#[test]
fn an_owner_cannot_deselect_itself() {
    for (before, policy, after) in [
        ("", owner("p").selects("!k").keeps("k=1"), "k=1"),
        ("k=old", owner("p").selects("k=old").sets("k=new", Mode::Replace), "k=new"),
        ("k=old", owner("p").selects("k=old").sets("k=new", Mode::Adopt), "k=new"),
        ("old=1", owner("p").selects("old=1").removes("old").keeps("new=1"), "new=1"),
    ] {
        let mut world = world(before);
        world.apply([policy]);
        world.restart();
        world.settle();
        world.assert(after, &[]);
    }
}

#[test]
fn owners_cannot_keep_one_another_selected() {
    let mut world = world("");
    world.apply([owner("root").keeps("a")]);
    world.apply([owner("p").selects("a").keeps("b"), owner("q").selects("b").keeps("a")]);
    world.assert("a b", &[]);
    world.delete("root");
    assert_eq!(world.node.keys, keys(""));
}

#[test]
fn owners_that_never_settle_hold_their_keys_and_the_rest_go_on() {
    let mut world = world("");
    world.apply([owner("p").selects("!b").keeps("a")]);
    let plan = world.apply([owner("q").selects("a").keeps("b"), owner("r").keeps("c")]);
    world.assert("a c", &["p SelectorCycle", "q SelectorCycle"]);
    assert!(plan.problems[0].message.contains("never settle: A/p, A/q."));
    world.delete("q");
    world.assert("a c", &[]);
}

#[test]
fn a_cycle_among_many_owners_is_found_before_it_costs_too_much() {
    let mut world = world("");
    world.owners.extend((0..600).map(|n| owner(&format!("elsewhere{n}")).selects("other")));
    world.owners.extend([owner("p").selects("!b").keeps("a"), owner("q").selects("a").keeps("b")]);
    world.owners.extend([owner("r").keeps("c"), owner("s").selects("c").keeps("d")]);
    world.pass();
    world.assert("c d", &["p SelectorCycle", "q SelectorCycle"]);
}

#[test]
fn selectors_see_held_keys() {
    let mut world = world("");
    world.apply([owner("p").keeps("a").of_source_b(), owner("q").selects("a").keeps("b")]);
    world.listed[1] = false;
    world.restart();
    assert_eq!(world.settle().edits, Edits::new());
}

#[test]
fn selectors_see_no_bookkeeping_and_no_claim_that_fails() {
    let mut world = world("taken=theirs");
    world.memory.refusals.add(key("refused"), Some(String::new()), String::new(), world.now);
    world.apply([
        owner("p").keeps("taken=ours kubernetes.io/guarded refused"),
        owner("q").selects("taken=ours").keeps("wrong"),
        owner("r").selects("kubernetes.io/guarded").keeps("wrong"),
        owner("s").selects("refused").keeps("wrong"),
        owner("t").selects("nodeward.dev/state").keeps("wrong"),
    ]);
    assert_eq!(world.visible(), keys("taken=theirs"));
}

#[test]
fn selectors_see_the_value_that_was_written_last() {
    let renames = |value| {
        owner(value).selects(&format!("old={value}")).removes("old").keeps(&format!("new={value}"))
    };
    let adopts = |value| {
        owner(value)
            .selects(&format!("old={value}"))
            .sets(&format!("old=x new={value}"), Mode::Adopt)
    };
    for (owners, expected) in
        [(["a", "b"].map(renames), "new=b"), (["a", "b"].map(adopts), "old=x new=b")]
    {
        let mut world = world("old=a");
        world.apply(owners);
        world.write("old", Some("b"));
        world.settle();
        world.assert(expected, &[]);
    }
}

#[test]
fn two_owners_can_rename_one_label_in_whichever_order_they_come() {
    let hides = |name| owner(name).selects("old").removes("old").keeps(name);
    let (mut together, mut in_turn) = (world("old"), world("old"));
    together.apply([hides("p"), hides("q")]);
    in_turn.apply([hides("p")]);
    in_turn.apply([hides("q")]);
    for world in [together, in_turn] {
        world.assert("p q", &[]);
    }
}

#[test]
fn chains_that_cost_too_much_are_held_and_owners_that_follow_no_other_go_on() {
    let mut world = world("k0");
    let link = |n| owner(&format!("p{n}")).selects(&format!("k{n}")).keeps(&format!("k{}", n + 1));
    world.apply([link(0), link(1), owner("plain").keeps("t:NoSchedule")]);
    // Each round asks it too.
    let mut costly = owner("costly");
    costly.selector = vec![(key("k0"), true, String::new()); 180_000];
    world.write("t:NoSchedule", None);
    world.owners.extend((2..8).map(link).chain([costly]));
    world.pass();
    world.assert("k0 k1 k2 t:NoSchedule", &["- Overload"]);
    world.delete("costly");
    assert_eq!((world.visible().len(), world.state()), (10, Some("ok")));
}
