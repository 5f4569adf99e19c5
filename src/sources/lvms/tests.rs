use serde_json::{Value, json};

use super::{api::MARKER, chore::Wiped, *};
use crate::{
    sources::fixture::{Fixture, object, reasons, terminating, with, yaml},
    tests::Corpus,
};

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

fn examined(generation: i64, reasons: &[&'static str]) -> Phase {
    let problem = |&reason| Problem::new(None, Reason::local(reason), None, String::new());
    Phase::Examined { generation, problems: reasons.iter().map(problem).collect() }
}

fn fixture(phase: Phase) -> Fixture<Lvms> {
    let mut fixture = Fixture::new(Lvms::default(), TAINTED);
    let status = MarkerStatus { phase, ..MarkerStatus::default() };
    fixture.chore_results = vec![Arc::new(MarkerStatuses::from([("a".into(), status)]))];
    fixture
}

#[test]
fn the_taint_goes_once_each_selecting_group_has_its_marker_or_nothing_to_wipe() {
    let wipe = || group("a", WIPE);
    let unforced = group("a", "deviceSelector: {paths: [/dev/a]}");
    let pathless = group("a", "deviceSelector: {forceWipeDevicesAndDestroyAllData: true}");
    let broken = group("b", "deviceSelector: {paths: 1}");
    let elsewhere = |name| group(name, &format!("{WIPE}, {ELSEWHERE}"));
    for (case, groups, phase, lifted) in [
        ("no group", vec![], Phase::Pending, false),
        ("none selects", vec![elsewhere("a")], Phase::Pending, false),
        ("terminating", vec![terminating(marked(wipe()))], Phase::Marked, false),
        ("no flag", vec![unforced], Phase::Pending, true),
        ("no paths", vec![pathless], Phase::Pending, true),
        ("under way", vec![wipe()], Phase::Pending, false),
        ("marked", vec![marked(wipe())], Phase::Marked, true),
        ("marker just lost", vec![wipe()], Phase::Marked, false),
        ("only absent devices", vec![wipe()], examined(1, &[]), true),
        ("of an older spec", vec![wipe()], examined(0, &[]), false),
        ("refused", vec![wipe()], examined(1, &["DeviceBusy"]), false),
        ("another under way", vec![marked(wipe()), group("b", WIPE)], Phase::Marked, false),
        ("another unreadable", vec![marked(wipe()), broken], Phase::Marked, false),
        ("another elsewhere", vec![marked(wipe()), elsewhere("b")], Phase::Marked, true),
    ] {
        let mut fixture = fixture(phase);
        fixture.pass(&groups);
        assert_eq!(fixture.node.get(&not_ready()).is_none(), lifted, "{case}");
    }
}

#[test]
fn work_under_way_costs_no_write_and_a_refusal_is_a_problem() {
    assert_eq!(fixture(Phase::Pending).pass(&[group("a", WIPE)]).edits, [].into());
    let plan = fixture(examined(1, &["DeviceBusy"])).pass(&[group("a", WIPE)]);
    assert_eq!(reasons(&plan), ["DeviceBusy"]);
}

#[test]
fn one_annotation_shows_every_wipe_and_goes_with_the_last_group() {
    let mut fixture = fixture(Phase::Pending);
    let statuses = ["a", "b"].map(|name| {
        let wiped = Some(Wiped { devices: vec![format!("/dev/{name}")], time: Default::default() });
        (name.into(), MarkerStatus { phase: Phase::Marked, wiped, done: None })
    });
    fixture.chore_results = vec![Arc::new(MarkerStatuses::from(statuses))];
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
        let mut fixture = fixture(Phase::Pending);
        fixture.pass(std::slice::from_ref(&group));
        fixture.write(Key::label("nodeward.dev/state"), Some("ok"));
        let snapshot = fixture.answer(std::slice::from_ref(&group));
        let markers = fixture.source.markers(&fixture.config.context("n", &snapshot));
        assert_eq!(markers.unwrap().groups[0].1.request.is_some(), ordered, "{group}");
    }
}

#[test]
fn a_group_keeps_its_markers_whatever_its_spec_has() {
    Corpus::of([
        r#"{"deviceSelector":{"paths":[«"/dev/a№",»"/dev«/..»"],"optionalPaths":["b"],
            "forceWipeDevicesAndDestroyAllData":true}}"#,
        r#"{"nodeSelector":{"nodeSelectorTerms":[«{"matchFields":[]},»{"matchExpressions":[
            {"key":"a","operator":"In","values":[«"b№",»"1"]},{"key":"b","operator":"Gt","values":["0"]}]},
            {"matchFields":[{"key":"metadata.name","operator":"In","values":["n"]}]}]}}"#,
    ])
    .check(|spec| {
        let Ok(spec) = spec.parse::<Value>() else { return false };
        let group: api::VolumeGroup = crate::snapshot::read(&marked(json!({"spec": spec})).to_string()).unwrap();
        assert!(group.marked.contains("n"));
        group.spec.is_ok_and(|spec| spec.selects("n", |_| Some("1")).is_ok())
    });
}

#[test]
fn any_annotation_is_a_marker_or_not_and_no_glob_lets_a_wildcard_match_a_slash() {
    let annotations = format!(r#"{{"metadata":{{"annotations":{{«"{MARKER}n№":"",»"a":""}}}}}}"#);
    Corpus::of([&*annotations]).check(|json| {
        crate::snapshot::read(json).is_ok_and(|it: api::VolumeGroup| !it.marked.is_empty())
    });
    Corpus::of(["/dev/«[!a]»sd[b-d]?", "/dev/«a*»"]).with_pieces("[! [^ ?").check(|text| {
        let Ok(glob) = DeviceGlob::try_from(text.to_owned()) else { return false };
        assert!(
            text.contains("**")
                || text.matches('/').count() > 2
                || !glob.matches("/dev/a/b".as_ref())
        );
        true
    });
}
