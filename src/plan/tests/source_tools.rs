//! Properties of what only sources use: leftovers, pins, delayed lifts, and keys that an owner
//! gives at first or disowns.

use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{histories::*, *};

/// No owner claims this one. It is only ever given at first.
const FIRST: &str = "first:NoSchedule";

/// A Node that has followed some owners. They have no selectors, so all of them claim their keys.
fn settled_nodes() -> impl Strategy<Value = World> {
    (nodes(), vec(models(ALL_MODES, 0), 1..5)).prop_map(|(mut world, owners)| {
        world.apply(owners);
        world
    })
}

impl World {
    fn is_claimed(&self, key: &Key) -> bool {
        self.owners.iter().any(|owner| owner.claim.keys.contains_key(key))
    }

    /// Whether the ledger says that this owner has selected the node, and has not quite left it.
    /// A pin can keep a record there after its owner has gone.
    fn has_come(&self, owner: &Model) -> bool {
        let entry = &self.ledger()["owners"][owner.id().as_str()];
        let has_records = ["set", "wanted", "absent"].iter().any(|field| !entry[field].is_null());
        // One that only waits can have a key too, if that has passed to it from another.
        !entry["uid"].is_null() || has_records && entry["due"].is_null()
    }
}

#[test]
fn an_owner_that_could_not_be_read_at_first_still_gives_its_initial_keys() {
    let (mut world, mut machine) = (world(BOOT), owner("machine").lifts(BOOT));
    machine.claim.initial.insert(key(FIRST), seed());
    world.apply([Model { broken: true, ..machine.clone() }, owner("gate").lifts(BOOT)]);
    world.assert(BOOT, &["machine InvalidOwner"]);
    world.apply([machine]);
    world.assert(&format!("{FIRST}=seed"), &[]);
}

#[test]
fn what_an_owner_sees_of_its_own_initial_key_does_not_depend_on_who_looked_first() {
    let mut seeder = owner("seeder").selects("!k");
    seeder.claim.initial.insert(key("k"), seed());
    let other = owner("other").selects("!k");
    for owners in [[seeder.clone(), other.clone()], [other, seeder]] {
        let mut world = world("");
        world.apply(owners);
        world.assert("k=seed", &[]);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_leftover_goes_exactly_when_no_one_claims_holds_pins_or_guards_it(
        mut world in settled_nodes(),
        leftovers in key_sets(),
        pins in key_sets(),
        b_is_listed: bool,
    ) {
        (world.extras[0].leftovers, world.extras[0].pins) = (leftovers.clone(), pins.clone());
        world.listed[1] = b_is_listed;
        // A source that is out of sight holds what the ledger records, which a seed never is.
        let ledger = Ledger::of(&world.node);
        let is_recorded = |key: &Key| ledger.owners.values().flat_map(|e| e.records()).any(|(k, _)| k == key);
        let is_heard = |owner: &&Model| world.listed[owner.source];
        let is_claimed = |key: &Key| world.owners.iter().filter(is_heard).any(|o| o.claim.keys.contains_key(key));
        let mut expected = world.visible();
        expected.retain(|key, _| {
            !leftovers.contains(key) || is_claimed(key) || is_recorded(key) || pins.contains(key) || key.name() == GUARDED
        });
        world.settle();
        prop_assert_eq!(world.visible(), expected);
    }

    #[test]
    fn no_pinned_key_and_no_delayed_start_up_taint_is_ever_removed(
        mut world in nodes(),
        pins in key_sets(),
        history in histories(all_events()),
    ) {
        world.extras[0] = Extras { pins, delayed_lifts: [key(BOOT)].into(), ..Extras::default() };
        world.write(BOOT, Some(""));
        for events in &history {
            world.undergo(events);
            let kept = &world.listed_extras(|e| &e.pins) | &world.listed_extras(|e| &e.delayed_lifts);
            let edits = world.pass().edits;
            prop_assert!(kept.iter().all(|key| edits.get(key) != Some(&None)), "{:?}", edits);
        }
    }

    #[test]
    fn a_pin_only_puts_a_release_off(mut world in settled_nodes(), pins in key_sets()) {
        let mut unpinned = world.clone();
        unpinned.release_everything();
        world.extras[0].pins = pins.clone();
        world.owners.clear();
        let mut expected = world.visible();
        expected.retain(|key, _| pins.contains(key));
        expected.extend(unpinned.visible());
        world.settle();
        prop_assert_eq!(world.visible(), expected);
        world.restart();
        world.release_everything();
        prop_assert_eq!(world.node.keys, unpinned.node.keys);
    }

    #[test]
    fn a_delay_puts_off_the_lift_and_nothing_else(
        mut world in nodes(),
        // A seed could deselect its own owner, after which no one names the taint.
        owners in vec(models(&[Some(Mode::Keep), Some(Mode::Adopt), Some(Mode::Fill), None], 2), 1..5),
        source in 0..2_usize,
    ) {
        world.write(BOOT, Some(""));
        let mut undelayed = world.clone();
        undelayed.apply(owners.clone());
        world.extras[source].delayed_lifts.insert(key(BOOT));
        world.apply(owners);
        prop_assert_eq!(world.visible(), Keys::from_iter(undelayed.visible().into_iter().chain(keys(BOOT))));
        world.extras[source].delayed_lifts.clear();
        world.settle();
        prop_assert_eq!(world.node.keys, undelayed.node.keys);
    }

    #[test]
    fn an_initial_key_is_given_exactly_when_its_owner_comes_to_the_node(
        mut world in nodes(),
        history in histories(all_events()),
    ) {
        // While a start-up taint waits, the ledger also names owners that cannot be read yet.
        world.write(BOOT, Some(""));
        world.apply([owner("gate").keeps(&format!("{GUARDED}=never")).lifts(BOOT)]);
        for events in &history {
            world.undergo(events);
            world.write(FIRST, None);
            for owner in &mut world.owners {
                owner.claim.initial.insert(key(FIRST), seed());
                // Like a Machine, it has neither a condition nor a selector. Seeds are no one's,
                // so its own could deselect it in the very patch in which it comes.
                (owner.idle, owner.selector) = (false, Vec::new());
            }
            let before = world.clone();
            world.pass();
            let comes = |owner: &Model| world.has_come(owner) && !before.has_come(owner);
            prop_assert_eq!(world.node.get(&key(FIRST)).is_some(), world.owners.iter().any(comes));
        }
    }

    #[test]
    fn an_initial_key_that_was_refused_is_given_later_once_and_is_never_owned(
        mut world in settled_nodes(),
        found in option::of(select(VALUES)),
        restarts: bool,
    ) {
        let mut newcomer = owner("newcomer");
        newcomer.claim.initial.insert(key(FIRST), seed());
        world.write(FIRST, found);
        world.memory.refusals.add(key(FIRST), Some("seed".into()), String::new(), world.now);
        world.apply([newcomer]);
        prop_assert_eq!(world.node.get(&key(FIRST)), found);

        world.undergo(&Vec::from_iter(restarts.then_some(Event::Restart)));
        world.settle();
        prop_assert_eq!(world.node.get(&key(FIRST)), found.or(Some("seed")));
        let mut released = world.clone();
        released.release_everything();
        prop_assert_eq!(released.node.get(&key(FIRST)), found.or(Some("seed")));
        world.write(FIRST, None);
        prop_assert_eq!(world.pass().edits, Edits::new());
    }

    #[test]
    fn a_dropped_key_stays_exactly_when_it_is_disowned_and_is_then_no_one_s(
        mut world in settled_nodes(),
        disowned in key_sets(),
    ) {
        let before = world.clone();
        world.owners[0].claim.keys.clear();
        let mut dropped = world.clone();
        dropped.settle();
        world.owners[0].claim.disowned = disowned.clone();
        world.settle();
        let mut released = world.clone();
        released.release_everything();
        for key in KEYS.iter().copied().map(key) {
            if !disowned.contains(&key) {
                prop_assert_eq!(world.node.get(&key), dropped.node.get(&key));
            } else if !world.is_claimed(&key) {
                prop_assert_eq!(world.node.get(&key), before.node.get(&key));
                prop_assert_eq!(released.node.get(&key), before.node.get(&key));
            }
        }
    }
}
