use serde_json::{Value, json};

use super::{api::MARKER, *};
use crate::sources::fixture::{Fixture, object, reasons, terminating, with, yaml};

const TAINTED: &str = "{metadata: {labels: {disk: big}}, \
    spec: {taints: [{key: nodeward.dev/storage-not-ready, effect: NoSchedule}]}}";
const WIPE: &str = "deviceSelector: {paths: [/dev/a], forceWipeDevicesAndDestroyAllData: true}";
const ELSEWHERE: &str = "nodeSelector: {nodeSelectorTerms: []}";

fn group(name: &str, spec: &str) -> Value {
    let group = object("LVMVolumeGroup", name, &format!("{{{spec}}}"));
    with(group, "metadata/namespace", "openshift-lvm-storage")
}

fn marked(mut group: Value) -> Value {
    group["metadata"]["annotations"] = json!({format!("{MARKER}n"): ""});
    group
}

fn examined(generation: i64, reasons: &[&'static str]) -> Outcome {
    let problem = |&reason| Problem::new(None, Reason::local(reason), None, String::new());
    Outcome::Examined { generation, problems: reasons.iter().map(problem).collect() }
}

fn fixture(outcome: Outcome) -> Fixture<Lvms> {
    let mut fixture = Fixture::new(Lvms::default(), TAINTED);
    fixture.standings.insert("a".into(), Standing { outcome, ..Standing::default() });
    fixture
}

#[test]
fn the_taint_goes_once_each_selecting_group_has_its_marker_or_nothing_to_wipe() {
    let wipe = || group("a", WIPE);
    let unforced = group("a", "deviceSelector: {paths: [/dev/a]}");
    let pathless = group("a", "deviceSelector: {forceWipeDevicesAndDestroyAllData: true}");
    let broken = group("b", "deviceSelector: {paths: 1}");
    let elsewhere = |name| group(name, &format!("{WIPE}, {ELSEWHERE}"));
    for (case, groups, outcome, lifted) in [
        ("no group", vec![], Outcome::Pending, false),
        ("none selects", vec![elsewhere("a")], Outcome::Pending, false),
        ("terminating", vec![terminating(marked(wipe()))], Outcome::Marked, false),
        ("no flag", vec![unforced], Outcome::Pending, true),
        ("no paths", vec![pathless], Outcome::Pending, true),
        ("under way", vec![wipe()], Outcome::Pending, false),
        ("marked", vec![marked(wipe())], Outcome::Marked, true),
        ("marker just lost", vec![wipe()], Outcome::Marked, false),
        ("only absent devices", vec![wipe()], examined(1, &[]), true),
        ("of an older spec", vec![wipe()], examined(0, &[]), false),
        ("refused", vec![wipe()], examined(1, &["DeviceBusy"]), false),
        ("another under way", vec![marked(wipe()), group("b", WIPE)], Outcome::Marked, false),
        ("another unreadable", vec![marked(wipe()), broken], Outcome::Marked, false),
        ("another elsewhere", vec![marked(wipe()), elsewhere("b")], Outcome::Marked, true),
    ] {
        let mut fixture = fixture(outcome);
        fixture.pass(&groups);
        assert_eq!(fixture.node.get(&not_ready()).is_none(), lifted, "{case}");
    }
}

#[test]
fn work_under_way_costs_no_write_and_a_refusal_is_a_problem() {
    assert_eq!(fixture(Outcome::Pending).pass(&[group("a", WIPE)]).edits, [].into());
    let plan = fixture(examined(1, &["DeviceBusy"])).pass(&[group("a", WIPE)]);
    assert_eq!(reasons(&plan), ["DeviceBusy"]);
}

#[test]
fn one_annotation_shows_every_wipe_and_goes_with_the_last_group() {
    let mut fixture = fixture(Outcome::Pending);
    for name in ["a", "b"] {
        let wiped = Some(Wiped { devices: vec![format!("/dev/{name}")], time: Default::default() });
        let standing = Standing { outcome: Outcome::Marked, wiped, done: None };
        fixture.standings.insert(name.into(), standing);
    }
    let groups = ["a", "b"].map(|name| marked(group(name, WIPE)));
    let entry = |name| format!("{name}: {{devices: [/dev/{name}], time: '1970-01-01T00:00:00Z'}}");
    for (left, expected) in
        [(2, format!("{}\n{}", entry("a"), entry("b"))), (1, entry("a")), (0, "null".into())]
    {
        let plan = fixture.pass(&groups[..left]);
        let shown = fixture.node.get(&Key::annotation(WIPED_DEVICES)).unwrap_or("null");
        assert_eq!((yaml(shown), reasons(&plan)), (yaml(&expected), vec![]));
    }
}

#[test]
fn only_a_live_selecting_and_forced_group_orders_a_wipe() {
    let on = |label| {
        let term = format!("{{matchExpressions: [{{key: {label}, operator: Exists}}]}}");
        group("a", &format!("{WIPE}, nodeSelector: {{nodeSelectorTerms: [{term}]}}"))
    };
    let flag = "spec/deviceSelector/forceWipeDevicesAndDestroyAllData";
    let many = json!(vec!["/dev/a"; 257]).to_string();
    for (group, ordered) in [
        (group("a", WIPE), true),
        (on("disk"), true),
        (on("other"), false),
        (on("nodeward.dev/state"), false),
        (terminating(group("a", WIPE)), false),
        (with(group("a", WIPE), flag, "false"), false),
        (with(group("a", WIPE), flag, "'true'"), false),
        (with(group("a", WIPE), "spec/deviceSelector/paths", &many), false),
    ] {
        let mut fixture = fixture(Outcome::Pending);
        fixture.pass(std::slice::from_ref(&group));
        fixture.write(Key::label("nodeward.dev/state"), Some("ok"));
        let snapshot = fixture.answer(std::slice::from_ref(&group));
        let charge = fixture.source.volume_groups(&Context::new("n", &fixture.config, &snapshot));
        assert_eq!(charge.unwrap().groups[0].1.order.is_some(), ordered, "{group}");
    }
}
