//! Promises that hold for any owners on any Node. The pools of keys and values are small, so
//! that owners collide, chain and form cycles all the time.

use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};

use super::{Mode::*, *};

const LABELS: &[&str] = &["a", "b", "c"];
const KEYS: &[&str] = &["a", "b", "c", "@n", "t:NoSchedule", "kubernetes.io/guarded"];
const VALUES: &[&str] = &["", "1", "2"];
const BOOT: &str = "boot:NoSchedule";
const ALL_MODES: &[Option<Mode>] =
    &[Some(Keep), Some(Replace), Some(Adopt), Some(Fill), Some(Seed), None];
const GENTLE_MODES: &[Option<Mode>] = &[Some(Keep), Some(Replace)];

fn nodes() -> impl Strategy<Value = World> {
    btree_map(select(KEYS), select(VALUES), 0..5).prop_map(|keys| {
        let mut world = world("");
        keys.into_iter().for_each(|(name, value)| world.write(name, Some(value)));
        world
    })
}

/// A mode of `None` wishes the key absent.
fn models(modes: &'static [Option<Mode>], selectors: usize) -> impl Strategy<Value = Model> {
    let selector = vec(
        (select(LABELS).prop_map(key), any::<bool>(), select(VALUES).prop_map(String::from)),
        0..=selectors,
    );
    let wish = (select(modes), select(VALUES)).prop_map(|(mode, value)| {
        mode.map_or(Wish::Absent, |mode| Wish::Set { value: value.into(), mode })
    });
    let wishes = btree_map(select(KEYS).prop_map(key), wish, 0..4);
    (0..5_usize, 0..2, 0..2_i64, selector, wishes, any::<[bool; 2]>()).prop_map(
        |(n, priority, created, selector, keys, [marked, lifts])| {
            let startup_taints = lifts.then(|| key(BOOT)).into_iter().collect();
            let claim = Claim { keys, startup_taints, ..Claim::default() };
            Model {
                source: n % 2,
                priority,
                created,
                selector,
                claim,
                marked,
                ..owner(&format!("p{n}"))
            }
        },
    )
}

#[derive(Clone, Debug)]
enum Event {
    Apply(Model),
    Delete(usize),
    Write(&'static str, Option<&'static str>),
    Break(usize),
    DryRun(usize),
    Orphan(usize),
    Outage(usize),
    Restart,
}

fn owner_events(modes: &'static [Option<Mode>]) -> impl Strategy<Value = Event> {
    prop_oneof![
        8 => models(modes, 2).prop_map(Event::Apply),
        3 => (0..5_usize).prop_map(Event::Delete),
        1 => (0..5_usize).prop_map(Event::Break),
        1 => (0..5_usize).prop_map(Event::DryRun),
        1 => (0..2_usize).prop_map(Event::Outage),
        1 => Just(Event::Restart),
    ]
}

fn all_events() -> impl Strategy<Value = Event> {
    prop_oneof![
        10 => owner_events(ALL_MODES),
        3 => (select(KEYS), option::of(select(VALUES))).prop_map(|(key, value)| Event::Write(key, value)),
        1 => Just(Event::Write(BOOT, Some(""))),
        1 => (0..5_usize).prop_map(Event::Orphan),
    ]
}

/// Batches of events. A pass follows each batch, so it meets several changes at once.
fn histories(events: impl Strategy<Value = Event>) -> impl Strategy<Value = Vec<Vec<Event>>> {
    vec(vec(events, 1..4), 1..8)
}

impl World {
    fn undergo(&mut self, events: &[Event]) {
        // Long enough that no fight builds up.
        self.now += Duration::from_secs(61);
        for event in events.iter().cloned() {
            let mut edit = |n: usize, change: fn(&mut Model)| {
                self.owners
                    .iter_mut()
                    .filter(|owner| owner.name == format!("p{n}"))
                    .for_each(change);
            };
            match event {
                Event::Break(n) => edit(n, |owner| owner.broken ^= true),
                Event::DryRun(n) => edit(n, |owner| owner.dry_run ^= true),
                Event::Orphan(n) => edit(n, |owner| owner.orphan ^= true),
                Event::Apply(model) => {
                    self.owners.retain(|owner| owner.name != model.name);
                    self.owners.push(model);
                }
                Event::Delete(n) => self.owners.retain(|owner| owner.name != format!("p{n}")),
                Event::Write(name, value) => self.write(name, value),
                Event::Outage(source) => self.listed[source] ^= true,
                Event::Restart => self.restart(),
            }
        }
    }

    fn live_through(&mut self, history: &[Vec<Event>]) {
        for events in history {
            self.undergo(events);
            self.pass();
        }
    }

    fn release_everything(&mut self) {
        (self.owners, self.listed) = (Vec::new(), [true; 2]);
        self.pass();
    }
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or another run.
fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..config }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn planning_twice_changes_nothing(mut world in nodes(), history in histories(all_events())) {
        for events in &history {
            world.undergo(events);
            world.pass();
            prop_assert_eq!(world.plan(false).edits, Edits::new());
            let restarted = World { memory: Memory::default(), ..world.clone() };
            prop_assert_eq!(restarted.plan(false).edits, Edits::new());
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
    fn a_guarded_key_is_never_changed_and_every_other_change_has_an_owner(
        mut world in nodes(),
        history in histories(all_events()),
    ) {
        for events in &history {
            world.undergo(events);
            let plan = world.pass();
            prop_assert!(!plan.edits.contains_key(&key("kubernetes.io/guarded")));
            let told = plan.changes.iter().filter(|change| change.owner.is_some()).count();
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
