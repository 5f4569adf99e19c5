//! Random Nodes, owners and events for the property tests. The pools of keys and values are small,
//! so that owners collide, chain and form cycles all the time.

use proptest::{
    collection::{btree_map, btree_set, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};

use super::{Mode::*, *};

const LABELS: &[&str] = &["a", "b", "c"];
pub const GUARDED: &str = "kubernetes.io/guarded";
pub const RESOURCE: &str = "#example.com/r";
pub const KEYS: &[&str] = &["a", "b", "c", "@n", "t:NoSchedule", RESOURCE, GUARDED];
pub const VALUES: &[&str] = &["", "1", "2"];
pub const BOOT: &str = "boot:NoSchedule";
pub const ALL_MODES: &[Option<Mode>] =
    &[Some(Keep), Some(Replace), Some(Adopt), Some(Fill), Some(Seed), None];
pub const GENTLE_MODES: &[Option<Mode>] = &[Some(Keep), Some(Replace)];
/// The time between two batches of events. It is long enough that no fight builds up.
const PAUSE: Duration = Duration::from_secs(61);

pub fn nodes() -> impl Strategy<Value = World> {
    btree_map(select(KEYS), select(VALUES), 0..5).prop_map(|keys| {
        let mut world = world("");
        // The API server takes no resource without an amount.
        let keys = keys.into_iter().filter(|it| *it != (RESOURCE, ""));
        keys.for_each(|(name, value)| world.write(name, Some(value)));
        world
    })
}

pub fn key_sets() -> impl Strategy<Value = BTreeSet<Key>> {
    btree_set(select(KEYS).prop_map(key), 0..4)
}

/// A mode of `None` wishes the key absent.
pub fn models(modes: &'static [Option<Mode>], selectors: usize) -> impl Strategy<Value = Model> {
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

/// Each timer is off, ends before the next batch of events, or outlasts it.
pub fn paces() -> impl Strategy<Value = Pace> {
    let length = || select(&[0, 30, 100][..]).prop_map(Duration::from_secs);
    [length(), length(), length()].prop_map(|[turn, set_after, clear_after]| Pace {
        grace: Duration::ZERO,
        turn,
        set_after,
        clear_after,
    })
}

fn paced_models(modes: &'static [Option<Mode>]) -> impl Strategy<Value = Model> {
    (models(modes, 2), option::weighted(0.3, paces()))
        .prop_map(|(model, pace)| Model { pace: pace.unwrap_or_default(), ..model })
}

/// Owners that also give keys at first and disown keys. As in a source, they claim neither.
fn seeding_models() -> impl Strategy<Value = Model> {
    (paced_models(ALL_MODES), key_sets(), key_sets()).prop_map(|(mut model, initial, disowned)| {
        let is_free = |key: &Key| !model.claim.keys.contains_key(key);
        model.claim.initial =
            initial.into_iter().filter(is_free).map(|key| (key, seed())).collect();
        model.claim.disowned = disowned.into_iter().filter(is_free).collect();
        model
    })
}

pub fn seed() -> Wish {
    Wish::Set { value: "seed".into(), mode: Seed }
}

/// A number stands for an owner or a source. An event without a value switches something over.
#[derive(Clone, Debug)]
pub enum Event {
    Apply(Box<Model>),
    Delete(usize),
    Write(&'static str, Option<&'static str>),
    Break(usize),
    DryRun(usize),
    Orphan(usize),
    Idle(usize),
    Outage(usize),
    Leftovers(usize, BTreeSet<Key>),
    Pins(usize, BTreeSet<Key>),
    DelayLift(usize),
    Restart,
}

/// Those after which a Node can still be restored, if the modes allow it.
pub fn owner_events(modes: &'static [Option<Mode>]) -> impl Strategy<Value = Event> {
    prop_oneof![
        8 => paced_models(modes).prop_map(|model| Event::Apply(model.into())),
        3 => (0..5_usize).prop_map(Event::Delete),
        1 => (0..5_usize).prop_map(Event::Break),
        1 => (0..5_usize).prop_map(Event::DryRun),
        1 => (0..5_usize).prop_map(Event::Idle),
        1 => (0..2_usize).prop_map(Event::Outage),
        1 => (0..2_usize, key_sets()).prop_map(|(source, keys)| Event::Pins(source, keys)),
        1 => Just(Event::Restart),
    ]
}

pub fn all_events() -> impl Strategy<Value = Event> {
    prop_oneof![
        20 => owner_events(ALL_MODES),
        4 => seeding_models().prop_map(|model| Event::Apply(model.into())),
        6 => (select(KEYS), option::of(select(VALUES))).prop_map(|(key, value)| Event::Write(key, value)),
        1 => Just(Event::Write(RESOURCE, Some(resource::ZEROED))),
        2 => Just(Event::Write(BOOT, Some(""))),
        2 => (0..5_usize).prop_map(Event::Orphan),
        2 => (0..2_usize, key_sets()).prop_map(|(source, keys)| Event::Leftovers(source, keys)),
        1 => (0..2_usize).prop_map(Event::DelayLift),
    ]
}

/// Batches of events. A pass follows each batch, so it meets several changes at once.
pub fn histories(events: impl Strategy<Value = Event>) -> impl Strategy<Value = Vec<Vec<Event>>> {
    vec(vec(events, 1..4), 1..10)
}

impl World {
    pub fn undergo(&mut self, events: &[Event]) {
        self.now += PAUSE;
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
                Event::Idle(n) => edit(n, |owner| owner.idle ^= true),
                Event::Apply(mut model) => {
                    let old = self.owners.extract_if(.., |owner| owner.name == model.name);
                    model.generation += old.map(|owner| owner.generation).sum::<i64>();
                    self.owners.push(*model);
                }
                Event::Delete(n) => self.owners.retain(|owner| owner.name != format!("p{n}")),
                Event::Write(name, value) => self.write(name, value),
                Event::Outage(source) => self.listed[source] ^= true,
                Event::Leftovers(source, keys) => self.extras[source].leftovers = keys,
                Event::Pins(source, keys) => self.extras[source].pins = keys,
                Event::DelayLift(source) => {
                    let delayed = &mut self.extras[source].delayed_lifts;
                    *delayed = &*delayed ^ &BTreeSet::from([key(BOOT)]);
                }
                Event::Restart => self.restart(),
            }
        }
    }

    pub fn live_through(&mut self, history: &[Vec<Event>]) {
        for events in history {
            self.undergo(events);
            self.pass();
        }
    }

    /// Makes a pass now and at each deadline, as the agent does, until no timer runs.
    pub fn wait_for_timers(&mut self) {
        // Each of five owners may wait for the one before it, when it comes and when it goes.
        for _ in 0..=2 * 5 {
            // A write can start a timer, which the agent learns in the pass that follows it.
            self.settle();
            let plan = self.plan(Purpose::Write);
            if plan.owners.waits().next().is_none() {
                return;
            }
            self.now = plan.deadline.expect("a timer needs a deadline");
        }
        panic!("the timers never end");
    }

    pub fn release_everything(&mut self) {
        (self.owners, self.listed, self.extras) = (Vec::new(), [true; 2], Default::default());
        self.wait_for_timers();
    }

    /// One part of the extras of the sources that have listed.
    pub fn listed_extras(&self, part: fn(&Extras) -> &BTreeSet<Key>) -> BTreeSet<Key> {
        let listed = self.extras.iter().zip(self.listed).filter(|(_, listed)| *listed);
        listed.flat_map(|(extras, _)| part(extras)).cloned().collect()
    }
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or another run.
pub fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..config }
}
