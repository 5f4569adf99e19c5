//! The stored format, and ledgers that are damaged, foreign or from another release.

use serde_json::json;

use super::*;

const LEDGER: &str = "@nodeward.dev/ledger";

#[test]
fn the_documented_ledger_is_read_whole() {
    let page = include_str!("../../../docs/internals/ledger.md");
    let (example, _) = page.split_once("```json").unwrap().1.split_once("```").unwrap();
    let rendered = Ledger::parse(example).unwrap().render().unwrap();
    let as_value = |text| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(as_value(&rendered), as_value(example));
}

#[test]
fn format_1() {
    let mut world = world("r=old a=old gone=old taken=theirs boot:NoSchedule");
    let long = "x".repeat(64);
    let policy = owner("p")
        .keeps(&format!("t:NoSchedule=1 taken=ours @long={long}"))
        .sets("r=new", Mode::Replace)
        .sets("a=new", Mode::Adopt)
        .removes("gone")
        .lifts("boot:NoSchedule");
    world.apply([Model { orphan: true, marked: true, ..policy }]);
    let sha256 = "7ce100971f64e7001e8fe5a51973ecdfe1ced42befe7ee8d5fd6219506b5393c";
    assert_eq!(
        world.ledger(),
        json!({
            "version": 1,
            "owners": {"A.test/p": {
                "uid": "p0",
                "generation": 1,
                "orphan": true,
                "set": {"label:a": "new", "label:r": "new", "annotation:long": {"sha256": sha256}, "taint:t:NoSchedule": "1"},
                "wanted": {"label:taken": "ours"},
                "absent": ["label:gone"],
                "waiting": ["taint:boot:NoSchedule"],
            }},
            "earlier": {
                "label:a": {"value": "old"},
                "label:gone": {"value": "old", "removed": true},
                "label:r": {"value": "old", "restore": true},
            },
            "problems": [{"owner": "A.test/p", "reason": "KeyTaken", "key": "label:taken"}],
        })
    );
    assert_eq!(
        world.node.get(&key("owner.nodeward.dev/42c6e4480f0188c54fcbb772814b6221")),
        Some("")
    );
}

#[test]
fn a_damaged_or_removed_ledger_comes_back_from_memory() {
    for damage in
        [None, Some(""), Some("{"), Some("[]"), Some("{}"), Some(r#"{"version":1,"owners":3}"#)]
    {
        let mut world = world("k=first");
        world.apply([owner("p").sets("k=1", Mode::Replace)]);
        let sound = world.node.keys.clone();
        world.write(LEDGER, damage);
        world.settle();
        assert_eq!(world.node.keys, sound, "{damage:?}");
    }
}

#[test]
fn without_a_ledger_or_a_copy_the_keys_were_there_first() {
    let forgetting: [fn(&mut World); 2] =
        [World::restart, |world| world.node.uid = "registered again".into()];
    for forget in forgetting {
        let mut world = world("");
        world.apply([owner("p").keeps("k=1")]);
        world.write(LEDGER, Some("{"));
        forget(&mut world);
        world.delete("p");
        assert_eq!(world.node.keys, keys("k=1"));
    }
}

#[test]
fn a_newer_format_stops_every_write() {
    let mut world = world("");
    world.write(LEDGER, Some(r#"{"version":2,"owners":"anything"}"#));
    let plan = world.apply([owner("p").keeps("k=1")]);
    assert_eq!((plan.edits.len(), plan.problems[0].id.reason), (0, Reason::LEDGER_TOO_NEW));
}

#[test]
fn what_a_later_release_added_costs_no_write_and_survives_one() {
    let mut world = world("k=first taken=theirs theirs=1");
    world.apply([owner("p").sets("k=1", Mode::Replace).keeps("taken=ours")]);
    let mut later = world.ledger();
    for place in ["", "/owners/A.test~1p", "/earlier/label:k", "/problems/0"] {
        later.pointer_mut(place).unwrap()["added"] = json!([1]);
    }
    later["owners"]["Future.example.com/ns/x"] = json!({"set": {"label:theirs": "1"}});
    world.write(LEDGER, Some(&serde_json::to_string_pretty(&later).unwrap()));
    world.restart();
    assert_eq!(world.settle().edits, Edits::new());

    world.owners[0].generation = 2;
    world.settle();
    later["owners"]["A.test/p"]["generation"] = json!(2);
    assert_eq!(world.ledger(), later);
}

#[test]
fn a_forged_ledger_cannot_touch_a_guarded_key() {
    let before = "kubernetes.io/os=linux t:NoExecute=ours";
    let mut world = world(before);
    let forged = json!({
        "version": 1,
        "owners": {"A.test/p": {"set": {"label:kubernetes.io/os": "linux", "taint:t:NoExecute": "ours"}}},
        "earlier": {"taint:t:NoExecute": {"value": "evict", "restore": true}},
    });
    world.write(LEDGER, Some(&forged.to_string()));
    world.settle();
    assert_eq!(world.node.keys, keys(before));
}

#[test]
fn the_ledger_has_room_for_eight_problems_of_an_owner_and_the_log_for_all() {
    let mut world = world("");
    let guarded: Vec<_> = (0..20).map(|n| format!("kubernetes.io/k{n}")).collect();
    let plan = world.apply([owner("p").keeps(&guarded.join(" "))]);
    assert_eq!((world.problems().len(), plan.problems.len()), (8, 20));
}
