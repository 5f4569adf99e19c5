//! Who gets the Node's 256 KiB of annotations, and what needs none of them.

use proptest::{collection::vec, prelude::*};

use super::{histories::config, *};

const LIMIT: usize = 256 * 1024;
const BOOT: &str = "boot:NoSchedule";

impl World {
    /// Another writer takes all but `free` bytes, or as many as it can.
    fn fill(&mut self, free: usize) {
        self.write("@filler", None);
        let length = self.free().checked_sub(free + "filler".len());
        self.write("@filler", length.map(|length| "x".repeat(length)).as_deref());
    }

    #[track_caller]
    fn free(&self) -> usize {
        LIMIT.checked_sub(annotation_bytes(&self.node.keys)).expect("the server would refuse it")
    }

    fn has(&self, name: &str) -> bool {
        self.node.get(&key(name)).is_some()
    }

    /// The names of the owners that have all their keys.
    fn served(&self) -> Vec<&str> {
        let is_served = |owner: &&Model| {
            owner.claim.keys.iter().all(|(key, wish)| self.node.get(key) == wish.value())
        };
        self.owners.iter().filter(is_served).map(|owner| &*owner.name).collect()
    }
}

fn with_free(text: &str, free: usize) -> World {
    let mut world = world(text);
    world.fill(free);
    world
}

/// It takes about 80 bytes for each label.
fn large(name: &str, labels: usize) -> Model {
    (0..labels).fold(owner(name), |it, n| it.keeps(&format!("{name}{n}={}", "v".repeat(63))))
}

#[test]
fn new_owners_get_room_in_rank_order_and_a_smaller_one_may_take_the_rest() {
    for (priorities, served) in [([0, 0, 0], ["a", "b"]), ([0, 1, 2], ["b", "c"])] {
        let mut world = with_free("", 4000);
        let owners = ["a", "b", "c"].into_iter().zip(priorities);
        world.apply(owners.map(|(name, priority)| large(name, 14).priority(priority)));
        assert_eq!(world.served(), served);
        world.apply([large("small", 1).priority(-1)]);
        assert!(world.has("small0"));
        assert_eq!((world.problems(), world.state()), (vec!["- NoRoom".into()], Some("problem")));
    }
}

#[test]
fn an_owner_that_has_keys_keeps_them_and_its_room_passes_on_in_the_patch_that_frees_it() {
    let mut world = with_free("", 4000);
    world.apply([large("old", 25)]);
    world.apply([large("new", 25).priority(9)]);
    world.restart();
    assert_eq!(world.settle().edits, Edits::new());
    assert_eq!(world.served(), ["old"]);
    world.delete("old");
    assert_eq!((world.served(), world.state()), (vec!["new"], Some("ok")));
}

#[test]
fn an_edit_that_does_not_fit_keeps_what_the_owner_has_and_releases_what_it_drops() {
    let mut world = with_free("", 2000);
    world.apply([large("p", 2).keeps("dropped")]);
    world.apply([large("p", 50)]);
    assert_eq!(["p1", "p2", "dropped"].map(|name| world.has(name)), [true, false, false]);
    assert_eq!(world.problems(), ["- NoRoom"]);
}

#[test]
fn a_repair_a_release_and_a_lift_need_no_room() {
    for free in [0, 10, 100] {
        let mut world = world("");
        world.apply([owner("p").keeps("k=v t:NoSchedule"), owner("q").keeps("q")]);
        world.apply([owner("gate").lifts(BOOT)]);
        world.fill(free);
        world.apply([large("left-out", 256), owner("late").lifts("late:NoSchedule")]);
        for (name, value) in [("k", Some("other")), ("t:NoSchedule", None), (BOOT, Some(""))] {
            let before = world.visible();
            world.write(name, value);
            world.settle();
            assert!(world.visible() == before, "{name} with {free} bytes free");
        }
        world.write("late:NoSchedule", Some(""));
        world.delete("q");
        assert!(!world.has("q") && !world.has("late:NoSchedule") && !world.has("left-out0"));
        assert_eq!(world.state(), Some("problem"));
        world.free();
    }
}

#[test]
fn a_removed_annotation_gets_its_room_back_unless_another_writer_has_taken_it() {
    let mut world = with_free("", 8000);
    world.apply([owner("p").keeps(&format!("@note={}", "v".repeat(5000)))]);
    world.apply([large("rival", 50).priority(9)]);
    world.write("@note", None);
    world.settle();
    assert_eq!(world.served(), ["p"]);

    world.delete("rival");
    world.write("@note", None);
    world.fill(1000);
    world.settle();
    assert_eq!(world.problems(), ["p KeyRefused"]);
    world.free();
}

#[test]
fn an_owner_without_room_keeps_only_its_own_start_up_taint_on() {
    let mut world = with_free("a:NoSchedule b:NoSchedule", 1000);
    world.apply([large("p", 50).lifts("a:NoSchedule"), large("q", 1).lifts("b:NoSchedule")]);
    assert_eq!((world.has("a:NoSchedule"), world.has("b:NoSchedule")), (true, false));
}

#[test]
fn those_left_out_share_one_problem_of_a_bounded_size() {
    let mut world = with_free("", 10_000);
    let plan = world.apply((0..300).map(|n| large(&format!("p{n:03}-"), 1)));
    assert_eq!((world.problems(), plan.problems.len()), (vec!["- NoRoom".into()], 1));
    let (message, left_out) = (&plan.problems[0].message, 300 - world.served().len());
    assert!(message.len() < 400 && message.contains(&format!("so {left_out} of")), "{message}");
    assert!((2000..2800).contains(&world.free()), "{}", world.free());
}

#[test]
fn owners_that_overflow_the_node_take_no_more_rounds_than_a_few_that_fit() {
    let listings = |owners: usize| {
        let mut world = with_free("", 50_000);
        world.apply((0..owners).map(|n| owner(&format!("p{n:04}")).keeps(&format!("k{n:04}=v"))));
        (world.listings.get(), world.served().len() < owners)
    };
    let (few, _) = listings(3);
    assert_eq!(listings(1000), (few, true));
}

#[test]
fn owners_of_which_no_annotation_fits_share_that_problem_too() {
    let mut world = with_free("", 10_000);
    world.apply(
        (0..50).map(|n| owner(&format!("p{n}")).keeps(&format!("@a{n}={}", "v".repeat(3000)))),
    );
    assert_eq!((world.served().len(), world.problems()), (2, vec!["- NoRoom".into()]));
}

#[test]
fn problems_give_way_to_keys() {
    let mut world = with_free("", 3000);
    let broken = |n| Model { broken: true, ..owner(&format!("broken{n}")) };
    let plan = world.apply((0..100).map(broken));
    assert!(plan.problems.len() == 101 && world.problems().len() < 100);
    world.apply([large("p", 10)]);
    assert!(world.has("p9") && world.problems()[0] == "- NoRoom" && world.free() > 0);
}

#[test]
fn a_ledger_that_an_earlier_release_wrote_up_to_the_limit_is_not_rewritten() {
    for free in [0, 50, 3000] {
        let mut world = world("taken=theirs boot:NoSchedule");
        let troubled = owner("troubled").keeps("taken=ours").lifts(BOOT);
        world.apply([large("p", 200), owner("q").keeps("@note=v"), troubled]);
        world.fill(free);
        world.restart();
        assert_eq!(world.pass().edits, Edits::new(), "{free}");
    }
}

#[derive(Clone, Debug)]
enum Event {
    /// The owner, its priority, its count of labels, the length of its annotation, and its mode.
    Apply(usize, i32, usize, usize, Mode),
    Delete(usize),
    Fill(usize),
    /// Another writer removes the owner's first label and its annotation.
    Remove(usize),
}

fn events() -> impl Strategy<Value = Event> {
    let (name, mode) = (0..6_usize, prop_oneof![Just(Mode::Keep), Just(Mode::Replace)]);
    let length = prop_oneof![Just(0), 1..1500_usize];
    prop_oneof![
        5 => (name.clone(), 0..3, 1..8_usize, length, mode)
            .prop_map(|(n, priority, labels, length, mode)| Event::Apply(n, priority, labels, length, mode)),
        1 => name.clone().prop_map(Event::Delete),
        2 => prop_oneof![0..200_usize, 0..3000_usize].prop_map(Event::Fill),
        2 => name.prop_map(Event::Remove),
    ]
}

proptest! {
    // Each pass copies a full Node.
    #![proptest_config(ProptestConfig { cases: config().cases / 4, ..config() })]

    #[test]
    fn every_patch_fits_and_is_the_last_and_costs_no_other_owner_a_key(
        free in 0..4000_usize,
        history in vec(events(), 1..12),
    ) {
        let mut world = with_free(&format!("p0-0=theirs @p1=theirs @p2={}", "t".repeat(300)), free);
        for event in history {
            let (mut edited, mut before) = (None, world.visible());
            match event {
                Event::Apply(n, priority, labels, length, mode) => {
                    let name = format!("p{n}");
                    let labels = (0..labels).map(|k| format!("{name}-{k}={} ", "v".repeat(40)));
                    let note = (length > 0).then(|| format!("@{name}={}", "v".repeat(length)));
                    let keys = String::from_iter(labels.chain(note));
                    world.owners.retain(|other| other.name != name);
                    world.owners.push(owner(&name).sets(&keys, mode).priority(priority));
                    edited = Some(name);
                }
                Event::Delete(n) => {
                    world.owners.retain(|other| other.name != format!("p{n}"));
                    edited = Some(format!("p{n}"));
                }
                Event::Fill(free) => world.fill(free),
                Event::Remove(n) => {
                    let names = [format!("p{n}-0"), format!("@p{n}")];
                    names.iter().for_each(|name| world.write(name, None));
                    world.restart();
                }
            }
            let owned = Ledger::of(&world.node);
            before.retain(|key, value| {
                let is_edited = edited.as_ref().is_some_and(|name| key.name().starts_with(name));
                let is_wished = |it: &Model| it.claim.keys.get(key).and_then(Wish::value) == Some(value);
                !is_edited && !owned.owners_of(key).is_empty() && world.owners.iter().any(is_wished)
            });
            world.pass();
            world.free();
            prop_assert!(before.iter().all(|(key, value)| world.node.get(key) == Some(value)));
            prop_assert_eq!(world.plan(Purpose::Write).edits, Edits::new());
            let restarted = World { memory: Memory::default(), ..world.clone() };
            prop_assert_eq!(restarted.plan(Purpose::Write).edits, Edits::new());
            let is_done = world.served().len() == world.owners.len();
            prop_assert!(is_done || world.state() == Some("problem"));
        }
        world.owners.clear();
        world.settle();
        prop_assert!(world.node.keys.values().all(|value| !value.starts_with('v')), "a key had no record");
    }
}
