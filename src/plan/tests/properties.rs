//! Promises that hold for any owners on any Node, whatever has happened to it.

use proptest::{collection::vec, prelude::*};

use super::{Mode::*, histories::*, *};

proptest! {
    #![proptest_config(config())]

    #[test]
    fn planning_twice_changes_nothing(mut world in nodes(), history in histories(all_events())) {
        for events in &history {
            world.undergo(events);
            world.pass();
            prop_assert_eq!(world.plan(Purpose::Write).edits, Edits::new());
            let restarted = World { memory: Memory::default(), ..world.clone() };
            prop_assert_eq!(restarted.plan(Purpose::Write).edits, Edits::new());
        }
    }

    #[test]
    fn the_order_in_which_owners_are_listed_is_irrelevant(
        mut world in nodes(),
        history in histories(all_events()),
        seed: u64,
    ) {
        let mut rng = fastrand::Rng::with_seed(seed);
        for events in &history {
            world.undergo(events);
            let mut shuffled = world.clone();
            rng.shuffle(&mut shuffled.owners);
            prop_assert_eq!(shuffled.pass().edits, world.pass().edits);
        }
    }

    #[test]
    fn the_order_in_which_owners_arrive_is_irrelevant(
        world in nodes(),
        mut owners in vec(models(&[Some(Keep), Some(Replace), Some(Adopt)], 0), 1..6),
        seed: u64,
    ) {
        owners.iter_mut().enumerate().for_each(|(n, owner)| owner.name = format!("p{n}"));
        let (mut at_once, mut one_by_one) = (world.clone(), world);
        at_once.apply(owners.clone());
        fastrand::Rng::with_seed(seed).shuffle(&mut owners);
        for owner in owners {
            one_by_one.apply([owner]);
        }
        prop_assert_eq!(one_by_one.node.keys, at_once.node.keys);
    }

    #[test]
    fn releasing_every_keep_and_replace_key_restores_the_node(
        mut world in nodes(),
        history in histories(owner_events(GENTLE_MODES)),
    ) {
        let before = world.node.keys.clone();
        world.live_through(&history);
        world.release_everything();
        prop_assert_eq!(world.node.keys, before);
    }

    #[test]
    fn no_bookkeeping_outlives_the_last_owner(mut world in nodes(), history in histories(all_events())) {
        world.live_through(&history);
        world.release_everything();
        prop_assert_eq!(world.visible(), world.node.keys);
    }

    #[test]
    fn losing_sight_of_every_source_writes_nothing(mut world in nodes(), history in histories(all_events())) {
        world.live_through(&history);
        world.listed = [false; 2];
        prop_assert_eq!(world.pass().edits, Edits::new());
    }

    #[test]
    fn losing_sight_of_one_source_changes_no_key(
        mut world in nodes(),
        owners in vec(models(ALL_MODES, 0), 1..6),
        source in 0..2_usize,
    ) {
        world.apply(owners);
        world.listed[source] = false;
        prop_assert_eq!(world.pass().edits, Edits::new());
    }

    #[test]
    fn a_guarded_key_is_never_changed_and_every_other_change_has_an_owner_or_is_a_sweep(
        mut world in nodes(),
        history in histories(all_events()),
    ) {
        for events in &history {
            world.undergo(events);
            let plan = world.pass();
            prop_assert!(!plan.edits.contains_key(&key(GUARDED)));
            let leftovers = world.listed_extras(|extras| &extras.leftovers);
            let is_sweep = |change: &Change| {
                matches!(change.action, Action::Sweep(_)) && change.to.is_none() && leftovers.contains(&change.key)
            };
            let told = plan.changes.iter().filter(|change| change.owner.is_some() || is_sweep(change)).count();
            prop_assert_eq!(told, plan.edits.keys().filter(|key| !bookkeeping::contains(key)).count());
        }
    }

    #[test]
    fn a_start_up_taint_goes_exactly_when_the_keys_of_those_who_name_it_are_on(
        mut world in nodes(),
        owners in vec(models(&[Some(Keep), Some(Replace), None], 0), 1..5),
    ) {
        world.write(BOOT, Some(""));
        world.apply(owners);
        let naming: Vec<_> = world.owners.iter().filter(|owner| !owner.claim.startup_taints.is_empty()).collect();
        let met = |owner: &&Model| owner.claim.keys.iter().all(|(key, wish)| world.node.get(key) == wish.value());
        let troubled = |owner: &&Model| world.problems().iter().any(|problem| problem.starts_with(&owner.name));
        let lifted = world.node.get(&key(BOOT)).is_none();
        prop_assert_eq!(lifted, !naming.is_empty() && naming.iter().all(met) && !naming.iter().any(troubled));
    }
}
