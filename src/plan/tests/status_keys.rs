//! Extended resources, the patch of the status that they take, and their place in the ledger.

use proptest::prelude::*;
use serde_json::json;

use super::{Mode::*, histories::*, *};

impl World {
    /// A pass as the agent makes it, whose edits fit in one request.
    fn send(&mut self) -> Plan {
        self.one_patch = true;
        let plan = self.pass();
        self.one_patch = false;
        let has = |kind: fn(Kind) -> bool| plan.edits.keys().any(|key| kind(key.kind()));
        assert!(!has(Kind::is_of_status) || !has(|kind| matches!(kind, Kind::Taint(_))));
        plan
    }
}

fn changed(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(|it| format!("{} {}", it.action.name(), it.key.name())).collect()
}

#[test]
fn the_status_goes_first_with_its_record_and_the_start_up_taint_last() {
    let mut world = world(BOOT);
    world.owners.push(Model { marked: true, ..owner("p").keeps("k=1 #a/r=2").lifts(BOOT) });
    let first = world.send();
    assert_eq!((changed(&first), first.lift_rests_on.len()), (vec!["set a/r".into()], 0));
    let resources = json!({"owners": {"A.test/p": {"set": {"resource:a/r": "2"}}}});
    assert_eq!(
        world.ledger(),
        json!({"version": 1, "owners": {"A.test/p": {}}, "resources": resources})
    );
    assert_eq!(world.state(), Some("waiting"));
    assert!(world.node.get(&bookkeeping::owner_label(&world.owners[0].id())).is_some());

    assert_eq!(changed(&world.send()), ["set k", "lift boot"]);
    assert_eq!(world.state(), Some("ok"));
    assert_eq!(world.send().edits, Edits::new());
}

#[test]
fn a_change_of_status_keys_alone_is_one_write() {
    let mut world = world("");
    for owners in [vec![owner("p").keeps("#a/r=2")], Vec::new()] {
        world.owners = owners;
        assert!(!world.send().is_partial);
        assert_eq!(world.send().edits, Edits::new());
    }
    assert_eq!(world.node.keys, Keys::new());
}

#[test]
fn a_status_key_takes_the_room_that_an_annotation_gives_up_in_the_same_patch() {
    let mut world = world(BOOT);
    let large = format!("@large={}", "x".repeat(200_000));
    world.apply([owner("p").keeps(&large)]);
    let filler = "x".repeat(256 * 1024 - annotation_bytes(&world.node.keys) - "filler".len());
    world.write("@filler", Some(&filler));
    world.owners = vec![owner("p").keeps("#a/r=2").lifts(BOOT)];
    assert_eq!(changed(&world.send()), ["release large", "set a/r"]);
    assert_eq!(Ledger::of(&world.node).owners_of(&key("#a/r")).len(), 1);
    assert_eq!(changed(&world.send()), ["lift boot"]);
}

#[test]
fn a_resource_that_the_kubelet_zeroes_is_repaired_and_still_taken_back() {
    for mode in [Keep, Replace, Adopt, Fill] {
        let mut world = world("");
        world.apply([owner("p").sets("#a/r=2", mode)]);
        world.write("#a/r", Some("0"));
        assert_eq!(changed(&world.settle()), ["repair a/r"]);
        world.write("#a/r", Some("0"));
        world.restart();
        world.delete("p");
        assert_eq!(world.node.keys, Keys::new());
    }
}

#[test]
fn a_resource_that_was_there_first_follows_the_mode() {
    for (mode, meanwhile, problems, after) in [
        (Keep, "#a/r=8", &["p KeyTaken"][..], "#a/r=8"),
        (Replace, "#a/r=2", &[], "#a/r=8"),
        (Adopt, "#a/r=2", &[], ""),
    ] {
        let mut world = world("#a/r=8");
        world.apply([owner("p").sets("#a/r=2", mode)]);
        world.assert(meanwhile, problems);
        world.restart();
        world.delete("p");
        assert_eq!(world.node.keys, keys(after));
    }
}

#[test]
fn a_resource_that_may_not_be_written_is_a_problem_and_the_rest_is_applied() {
    for (wish, allow_status, problem) in [
        ("#a/r=2", false, "p KeyGuarded"),
        ("#kubernetes.io/r=2", true, "p KeyGuarded"),
        ("#cpu=2", true, "p InvalidKey"),
        ("#requests.a/r=2", true, "p InvalidKey"),
        ("#a/r=1500m", true, "p InvalidKey"),
        ("#a/r=-1", true, "p InvalidKey"),
        // The Node would show 2k, and it would be written for ever.
        ("#a/r=2000", true, "p InvalidKey"),
    ] {
        let mut world = world(BOOT);
        world.guard.allow_status = allow_status;
        world.apply([owner("p").keeps(wish).keeps("k").lifts(BOOT)]);
        world.assert(&format!("k {BOOT}"), &[problem]);
    }
}

#[test]
fn a_resource_outlasts_a_release_that_dropped_the_entry_of_its_deleted_owner() {
    for (orphan, left) in [(false, "k"), (true, "k #a/r=2")] {
        let mut world = world("");
        world.apply([Model { orphan, ..owner("p").keeps("#a/r=2") }, owner("q").keeps("k")]);
        let mut ledger = world.ledger();
        ledger["owners"].as_object_mut().unwrap().remove("A.test/p");
        world.write("@nodeward.dev/ledger", Some(&ledger.to_string()));
        world.restart();
        world.delete("p");
        world.assert(left, &[]);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn two_patches_end_where_one_plan_does(mut world in nodes(), history in histories(all_events())) {
        for events in &history {
            world.undergo(events);
            let mut at_once = world.clone();
            at_once.pass();
            if world.send().is_partial {
                prop_assert!(!world.send().is_partial);
            }
            prop_assert_eq!(&world.node.keys, &at_once.node.keys);
        }
    }

    #[test]
    fn a_crash_between_two_patches_loses_no_key(
        mut world in nodes(),
        history in histories(owner_events(GENTLE_MODES)),
    ) {
        let before = world.node.keys.clone();
        for events in &history {
            world.undergo(events);
            world.send();
            world.restart();
        }
        world.release_everything();
        prop_assert_eq!(world.node.keys, before);
    }

    #[test]
    fn no_status_key_stands_where_the_first_release_reads_keys(mut world in nodes(), history in histories(all_events())) {
        world.live_through(&history);
        let mut ledger = world.ledger();
        ledger.as_object_mut().map(|it| it.remove("resources"));
        prop_assert!(!ledger.to_string().contains("resource:"), "{ledger}");
    }
}
