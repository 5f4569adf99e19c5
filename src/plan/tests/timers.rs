//! Properties of `spread`, `setAfter` and `clearAfter`.

use proptest::{collection::vec, prelude::*, sample::select};

use super::{histories::*, *};

#[derive(Clone, Copy, Debug)]
enum Step {
    Wait,
    /// The condition changes.
    Flip,
    Edit,
    Restart,
}

/// Each with the seconds that pass before it. The sums often fall on a timer's very end.
fn steps() -> impl Strategy<Value = Vec<(u64, Step)>> {
    let step =
        select(&[Step::Wait, Step::Wait, Step::Flip, Step::Flip, Step::Edit, Step::Restart][..]);
    vec((select(&[0, 1, 29, 30, 70, 100][..]), step), 1..16)
}

#[test]
fn a_timer_does_not_decide_a_cycle_not_even_after_a_restart() {
    let pace = Pace { set_after: Duration::from_secs(30), ..Pace::default() };
    let mut world = world("");
    world.apply([
        Model { pace, ..owner("slow").selects("!b").keeps("a") },
        owner("quick").selects("!a").keeps("b"),
    ]);
    world.restart();
    world.settle();
    world.assert("", &["quick SelectorCycle", "slow SelectorCycle"]);
}

proptest! {
    #![proptest_config(config())]

    /// The expectations are those of `docs/reference/when.md` and `rollouts.md`, for one owner whose
    /// label has its generation.
    #[test]
    fn a_change_comes_exactly_when_its_timers_have_run_out(pace in paces(), steps in steps()) {
        let (mut world, mut policy) = (world(""), Model { pace, ..owner("p") });
        // The generation that the Node has followed, and whether its condition was false.
        let mut followed: Option<(i64, bool)> = None;
        let (mut edited, mut flipped) = (world.now, world.now);
        for (seconds, step) in [(0, Step::Wait)].into_iter().chain(steps) {
            world.now += Duration::from_secs(seconds);
            match step {
                Step::Wait => {}
                Step::Flip => (policy.idle, flipped) = (!policy.idle, world.now),
                Step::Edit => policy.generation += 1,
                Step::Restart => world.restart(),
            }
            if matches!(step, Step::Edit | Step::Restart) {
                (edited, flipped) = (world.now, world.now);
            }
            let wanted = Some((policy.generation, policy.idle));
            let is_edit = followed.is_none_or(|(generation, _)| generation != policy.generation);
            let has_keys = followed.is_some_and(|(_, idle)| !idle);
            let ends = [
                is_edit.then_some(edited + pace.turn),
                (!policy.idle && followed != wanted).then_some(flipped + pace.set_after),
                (policy.idle && has_keys).then_some(flipped + pace.clear_after),
            ];
            let deadline = ends.into_iter().flatten().max().filter(|&end| world.now < end);
            if deadline.is_none() {
                followed = wanted;
            }

            let plan = world.apply([policy.clone().keeps(&format!("k={}", policy.generation))]);
            let label = followed.filter(|(_, idle)| !idle).map(|(generation, _)| generation.to_string());
            prop_assert_eq!((world.node.get(&key("k")), plan.deadline), (label.as_deref(), deadline));
        }

        world.wait_for_timers();
        let before = world.node.keys.clone();
        let (deleted, plan) = (world.now, world.delete("p"));
        if !pace.turn.is_zero() {
            prop_assert_eq!((&world.node.keys, plan.deadline), (&before, Some(deleted + pace.turn)));
            world.now += pace.turn;
            world.settle();
        }
        prop_assert_eq!(world.node.keys, Keys::new());
    }

    #[test]
    fn nothing_is_written_for_an_owner_while_it_waits(mut world in nodes(), history in histories(all_events())) {
        for events in &history {
            world.undergo(events);
            let before = Ledger::of(&world.node);
            let plan = world.pass();
            for (owner, _) in plan.owners.waits() {
                let followed = |ledger: &Ledger| ledger.owners.get(owner).and_then(|e| Some((e.generation?, e.idle)));
                prop_assert_eq!(followed(plan.ledger()), followed(&before));
                prop_assert!(plan.changes.iter().all(|change| change.owner.as_ref() != Some(owner)));
            }
        }
    }

    #[test]
    fn timers_end_and_leave_nothing_undone(mut world in nodes(), history in histories(all_events())) {
        world.live_through(&history);
        world.wait_for_timers();
        world.restart();
        prop_assert_eq!(world.plan(Purpose::Forecast).edits, Edits::new());
    }
}
