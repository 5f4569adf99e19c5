//! Whose a key is, and what becomes of it.

use super::{Mode::*, *};

#[test]
fn a_key_that_was_there_first_follows_the_mode() {
    // The mode, then the Node before, during and after the claim of k=ours.
    for (mode, before, during, after) in [
        (Keep, "", "k=ours", ""),
        (Keep, "k=ours", "k=ours", "k=ours"),
        (Keep, "k=theirs", "k=theirs", "k=theirs"),
        (Keep, "k", "k", "k"),
        (Replace, "", "k=ours", ""),
        (Replace, "k=ours", "k=ours", "k=ours"),
        (Replace, "k=theirs", "k=ours", "k=theirs"),
        (Replace, "k", "k=ours", "k"),
        (Adopt, "", "k=ours", ""),
        (Adopt, "k=ours", "k=ours", ""),
        (Adopt, "k=theirs", "k=ours", ""),
        (Fill, "", "k=ours", ""),
        (Fill, "k=ours", "k=ours", ""),
        (Fill, "k=theirs", "k=theirs", "k=theirs"),
        (Fill, "k", "k=ours", ""),
        (Seed, "", "k=ours", "k=ours"),
        (Seed, "k=theirs", "k=theirs", "k=theirs"),
        (Seed, "k", "k=ours", "k=ours"),
    ] {
        let mut world = world(before);
        world.apply([owner("p").sets("k=ours", mode)]);
        assert_eq!(world.visible(), keys(during), "{mode:?} over {before:?}");
        let taken = mode == Keep && during != "k=ours";
        assert_eq!(
            world.problems(),
            Vec::from_iter(taken.then_some("p KeyTaken")),
            "{mode:?} over {before:?}"
        );
        world.restart();
        world.delete("p");
        assert_eq!(world.node.keys, keys(after), "{mode:?} over {before:?}");
    }
}

#[test]
fn an_edit_is_undone_only_where_the_key_is_ours_to_keep() {
    for (mode, before, expected) in [
        (Keep, "", "k=ours"),
        (Keep, "k=ours", "k=edited"),
        (Replace, "k=ours", "k=ours"),
        (Adopt, "k=ours", "k=ours"),
        (Fill, "", "k=edited"),
        (Seed, "", "k=edited"),
    ] {
        let mut world = world(before);
        world.apply([owner("p").sets("k=ours", mode)]);
        world.write("k", Some("edited"));
        world.settle();
        assert_eq!(world.visible(), keys(expected), "{mode:?} over {before:?}");
        world.write("k", None);
        world.settle();
        assert_eq!(world.visible(), keys("k=ours"), "{mode:?} over {before:?}");
    }
}

#[test]
fn a_release_leaves_what_someone_has_written_since() {
    for (edit, expected) in [(Some("mine"), "k=mine"), (None, "")] {
        let mut world = world("k=first");
        world.apply([owner("p").sets("k=ours", Replace)]);
        world.write("k", edit);
        world.delete("p");
        assert_eq!(world.node.keys, keys(expected));
    }
}

#[test]
fn a_dropped_key_goes_and_so_do_all_when_the_selector_stops_matching() {
    let mut world = world("pool=a");
    world.apply([owner("p").selects("pool=a").keeps("k=1 @n=2 t:NoSchedule=3")]);
    world.apply([owner("p").selects("pool=a").keeps("k=4 t:PreferNoSchedule=3")]);
    world.assert("pool=a k=4 t:PreferNoSchedule=3", &[]);
    world.write("pool", Some("b"));
    world.settle();
    assert_eq!(world.node.keys, keys("pool=b"));
}

#[test]
fn a_shared_key_stays_until_its_last_owner_goes() {
    let mut world = world("k=first");
    world.apply([owner("p").sets("k=1", Replace), owner("q").keeps("k=1")]);
    assert_eq!(world.delete("p").changes, []);
    world.assert("k=1", &[]);
    world.delete("q");
    assert_eq!(world.node.keys, keys("k=first"));
}

#[test]
fn the_earlier_value_survives_changes_of_owner() {
    let mut world = world("k=first");
    world.apply([owner("p").sets("k=1", Replace)]);
    world.apply([owner("q").sets("k=2", Adopt).priority(1)]);
    world.assert("k=2", &["p Conflict"]);
    world.delete("q");
    world.assert("k=1", &[]);
    world.delete("p");
    assert_eq!(world.node.keys, keys("k=first"));
}

#[test]
fn priority_decides_then_age_then_name() {
    let rival = |name, priority, created| Model {
        created,
        ..owner(name).keeps(&format!("k={name}")).priority(priority)
    };
    for (winner, loser) in [
        (rival("z", 1, 9), rival("a", 0, 0)),
        (rival("z", -1, 0), rival("a", -1, 9)),
        (rival("a", 0, 0).of_source_b(), rival("z", 0, 0)),
    ] {
        let mut world = world("");
        world.apply([loser.clone()]);
        world.apply([winner.clone()]);
        world.assert(&format!("k={}", winner.name), &[&format!("{} Conflict", loser.name)]);
    }
}

#[test]
fn a_removed_key_goes_whoever_wrote_it_and_never_comes_back() {
    let mut world = world("k=theirs @secret=value");
    world.apply([owner("low").keeps("j=1")]);
    world.apply([owner("p").removes("k").removes("j").removes("@secret").priority(1)]);
    world.assert("", &["low Conflict"]);
    assert!(!world.ledger().to_string().contains("\"annotation:secret\":"));
    world.write("k", Some("again"));
    world.settle();
    world.delete("low");
    world.delete("p");
    assert_eq!(world.node.keys, keys(""));
}

#[test]
fn orphaned_keys_stay_even_if_a_co_owner_goes_later() {
    let mut world = world("k=first pool=a");
    let orphan = Model { orphan: true, ..owner("p").sets("k=1 j=2", Replace) };
    world.apply([orphan, owner("q").keeps("j=2")]);
    world.restart();
    world.delete("p");
    world.delete("q");
    assert_eq!(world.node.keys, keys("k=1 j=2 pool=a"));
}

#[test]
fn orphan_applies_to_deletion_alone() {
    let mut world = world("pool=a");
    world.apply([Model { orphan: true, ..owner("p").selects("pool=a").keeps("k=1") }]);
    world.write("pool", None);
    world.settle();
    assert_eq!(world.node.keys, keys(""));
}

#[test]
fn held_keys_are_neither_released_nor_repaired_nor_taken() {
    let holds: [fn(&mut World); 4] = [
        |world| world.listed[0] = false,
        |world| world.observe[0] = true,
        |world| world.owners[0].broken = true,
        |world| world.owners[0].dry_run = true,
    ];
    for hold in holds {
        let mut world = world("theirs=1");
        let rival = owner("q").sets("k=2 theirs=2 gone=2", Replace).of_source_b().priority(-1);
        world.apply([owner("p").keeps("k=1 j=1 theirs=1").removes("gone"), rival]);
        hold(&mut world);
        world.owners[0].claim = Claim::default();
        world.write("j", Some("edited"));
        assert_eq!(world.settle().changes, []);
    }
}

#[test]
fn a_held_owner_whose_rank_is_known_can_be_outranked() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    world.owners[0].broken = true;
    world.apply([owner("q").keeps("k=2").priority(1)]);
    world.assert("k=2", &["p InvalidOwner"]);
}

#[test]
fn a_bad_owner_that_is_not_known_to_concern_the_node_costs_it_no_write() {
    let mut world = world("");
    let plan = world.apply([Model { broken: true, ..owner("p").selects("pool") }]);
    assert_eq!(plan.edits, Edits::new());
    assert_eq!(plan.problems[0].id.reason, Reason::INVALID_OWNER);
}

#[test]
fn a_dry_run_writes_nothing_and_shows_in_the_rehearsal() {
    let mut world = world("t:NoSchedule");
    let plan =
        world.apply([Model { dry_run: true, ..owner("p").keeps("k=1").lifts("t:NoSchedule") }]);
    assert_eq!(plan.edits, Edits::new());
    assert!(plan.owners.hold_reasons().any(|(_, reason)| *reason == HoldReason::DryRun));
    let foreseen: Vec<_> =
        world.plan(Purpose::Rehearse).changes.iter().map(Change::foreseen).collect();
    assert_eq!(
        foreseen,
        ["Would set label k=1 for A/p.", "Would lift taint t:NoSchedule for A/p."]
    );
}

#[test]
fn a_bad_key_costs_its_owner_no_other() {
    let mut world = world("kubernetes.io/os=linux");
    world.apply([owner("p").keeps("k=1 j=1")]);
    world.apply([owner("p").keeps("k=2 j=-bad -bad=1 t:NoExecute").removes("kubernetes.io/os")]);
    world.assert(
        "kubernetes.io/os=linux k=2 j=1",
        &["p InvalidKey", "p InvalidKey", "p KeyGuarded", "p KeyGuarded"],
    );
    world.delete("p");
    assert_eq!(world.node.keys, keys("kubernetes.io/os=linux"));
}

#[test]
fn a_key_that_became_guarded_is_not_released() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1 j=1")]);
    world.guard.deny.push("k".to_owned().try_into().unwrap());
    assert_eq!(world.delete("p").problems[0].id.reason, Reason::KEY_GUARDED);
    assert_eq!(world.node.keys, keys("k=1"));
}

#[test]
fn a_marker_comes_and_goes_with_the_keys() {
    let mut world = world("theirs=1");
    let marked = |text| Model { marked: true, ..owner("p").keeps(text) };
    let marker = bookkeeping::owner_label(&marked("").id());
    for (claimed, expected) in [("theirs=1", None), ("k=1", Some("")), ("", None)] {
        world.apply([marked(claimed)]);
        assert_eq!(world.node.get(&marker), expected, "{claimed}");
    }
}

#[test]
fn a_new_generation_costs_one_write_of_the_ledger() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1")]);
    let plan = world.apply([Model { generation: 2, ..owner("p").keeps("k=1") }]);
    assert_eq!(Vec::from_iter(plan.edits.into_keys()), [bookkeeping::ledger()]);
}

#[test]
fn a_removed_value_stays_gone_when_the_key_is_set_later() {
    for mode in [Keep, Replace] {
        let mut world = world("k=old");
        world.apply([owner("p").selects("k=old").removes("k")]);
        world.apply([owner("p").selects("k=old").sets("k=new", mode)]);
        world.assert("k=new", &[]);
        world.delete("p");
        assert_eq!(world.node.keys, keys(""));
    }
}

#[test]
fn a_value_that_was_adopted_is_not_in_the_way_of_the_next_owner() {
    let mut world = world("k=first");
    world.apply([owner("p").sets("k=1", Adopt)]);
    world.owners.clear();
    world.apply([owner("q").keeps("k=2")]);
    world.assert("k=2", &[]);
}

#[test]
fn an_orphaning_owner_that_was_created_again_unseen_leaves_its_old_keys() {
    let mut world = world("");
    world.apply([Model { orphan: true, ..owner("p").keeps("a=1 b=1") }]);
    world.apply([Model { created: 1, ..owner("p").keeps("b=1 c=1") }]);
    world.delete("p");
    assert_eq!(world.node.keys, keys("a=1 b=1"));
}

#[test]
fn a_dry_run_of_a_lower_priority_loses_no_key() {
    let mut world = world("");
    world.apply([owner("p").keeps("k=1").priority(10), owner("q").keeps("k=2").priority(5)]);
    let plan = world.apply([Model { dry_run: true, ..owner("p").keeps("k=1") }]);
    assert_eq!(plan.edits, Edits::new());
}

#[test]
fn a_value_that_a_held_owner_keeps_comes_back_though_another_adopts_it() {
    for is_held in [false, true] {
        let mut world = world("k=theirs");
        world.apply([owner("p").keeps("k=1")]);
        world.owners[0].broken = is_held;
        world.apply([owner("q").sets("k=1", Adopt)]);
        assert_eq!(world.visible(), keys("k=1"));
        world.owners.clear();
        world.settle();
        assert_eq!(world.node.keys, keys("k=theirs"), "{is_held}");
    }
}
