//! Ledgers in which a later release has recorded kinds of key that this one lacks.

use serde_json::{Value, json};

use super::{ledger::Unreadable, *};

const LEDGER: &str = "@nodeward.dev/ledger";
const UNKNOWN: [&str; 2] = ["feature:GPUUnhealthy", "taint:example.com/t:NoAdmit"];
const P: &str = "A.test/p";

/// Each place where a key can stand: its JSON pointer, what is added there, and the state label
/// that a later release gives a Node with nothing else amiss.
fn places(key: &str) -> [(&'static str, Value, &'static str); 8] {
    [
        ("/owners/A.test~1p/set", json!({key: {"status": "True"}}), "ok"),
        ("/owners/A.test~1p/wanted", json!({key: "1"}), "ok"),
        ("/owners/A.test~1p/absent", json!([key]), "ok"),
        ("/owners/A.test~1p/due", json!([key]), "ok"),
        ("/owners/A.test~1p/waiting", json!([key]), "waiting"),
        ("/earlier", json!({key: {"value": "0", "restore": true}}), "ok"),
        ("/problems", json!([{"owner": P, "reason": "KeyTaken", "key": key}]), "problem"),
        ("/problems", json!([{"reason": "Fight", "key": key}]), "problem"),
    ]
}

fn add(ledger: &mut Value, place: &str, addition: &Value) {
    let (parent, field) = place.rsplit_once('/').unwrap();
    match (&mut ledger.pointer_mut(parent).unwrap()[field], addition.clone()) {
        (Value::Object(members), Value::Object(more)) => members.extend(more),
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (absent, addition) => *absent = addition,
    }
}

impl World {
    /// The later release's last write, and then this release's start.
    fn roll_back_from(&mut self, ledger: &Value, state: &str) {
        self.write(LEDGER, Some(&serde_json::to_string_pretty(ledger).unwrap()));
        self.write(bookkeeping::STATE, Some(state));
        self.restart();
    }
}

#[test]
fn an_unknown_key_costs_no_write_and_outlasts_an_edit_damage_and_its_owner() {
    for (place, addition, state) in UNKNOWN.into_iter().flat_map(places) {
        let mut world = world("k=first");
        world.apply([owner("p").sets("k=1", Mode::Replace).removes("gone")]);
        let mut later = world.ledger();
        add(&mut later, place, &addition);
        world.roll_back_from(&later, state);
        let plan = world.settle();
        assert_eq!((plan.edits, plan.problems), (Edits::new(), Vec::new()), "{later}");

        world.apply([owner("p").sets("k=2", Mode::Replace).removes("gone")]);
        later["owners"][P]["set"]["label:k"] = json!("2");
        assert_eq!((&world.ledger(), world.state()), (&later, Some(state)));

        world.write(LEDGER, Some("{"));
        world.settle();
        assert_eq!(world.ledger(), later);

        world.delete("p");
        let mut left = json!({"version": 1});
        if place.starts_with("/owners") {
            left["owners"] = json!({P: {}});
        }
        add(&mut left, place, &addition);
        assert_eq!((world.ledger(), world.state()), (left, Some(state)));
        assert_eq!(world.visible(), keys("k=first"));
        world.restart();
        assert_eq!(world.settle().edits, Edits::new(), "{place}");
    }
}

#[test]
fn an_owner_that_has_only_an_unknown_key_keeps_its_marker_and_its_wish_to_orphan() {
    let (mut world, policy) = (world(""), Model { marked: true, orphan: true, ..owner("p") });
    let marker = bookkeeping::owner_label(&policy.id());
    world.apply([policy]);
    let mut later = world.ledger();
    later["owners"][P]["set"] = json!({UNKNOWN[0]: "True"});
    world.roll_back_from(&later, "ok");
    world.write(marker.name(), Some(""));
    assert_eq!(world.settle().edits, Edits::new());

    world.delete("p");
    assert_eq!(world.node.get(&marker), Some(""));
    assert_eq!(world.ledger()["owners"][P], json!({"orphan": true, "set": {UNKNOWN[0]: "True"}}));
}

#[test]
fn problems_with_unknown_keys_keep_their_place_and_count_among_an_owner_s_eight() {
    let mut world = world("");
    let guarded = Vec::from_iter((0..9).map(|n| format!("kubernetes.io/k{n}")));
    world.apply([owner("p").keeps(&guarded.join(" ")), owner("q").keeps(&guarded[0])]);
    let mut later = world.ledger();
    let notes = later["problems"].as_array_mut().unwrap();
    notes.remove(7);
    notes.insert(0, json!({"owner": P, "reason": "Conflict", "key": UNKNOWN[0]}));
    world.roll_back_from(&later, "problem");
    assert_eq!(world.settle().edits, Edits::new());
    world.apply([owner("r").keeps("k")]);
    assert_eq!(world.ledger()["problems"], later["problems"]);
}

#[test]
fn text_that_is_no_key_is_damage_also_beside_an_unknown_key() {
    let texts = ["", "k", ":k", "feature:", "Label:k", "a b:k", "taint:t", "taint:t:", "taint:t:x"];
    for (place, addition, _) in texts.into_iter().flat_map(places) {
        for entry in [json!({}), json!({"set": {UNKNOWN[0]: ""}})] {
            let mut ledger = json!({"version": 1, "owners": {P: entry}});
            add(&mut ledger, place, &addition);
            let parsed = Ledger::parse(&ledger.to_string());
            assert!(matches!(parsed, Err(Unreadable::Damaged(_))), "{ledger}");
        }
    }
}
