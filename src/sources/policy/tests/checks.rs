//! The inputs `checks` and `series`.

use super::*;
use crate::{
    model::settings::Url,
    plan::Guard,
    snapshot::{
        Input,
        checks::{Impact, Reading, Room, Target},
        series::{Page, Samples},
    },
    sources::{
        fixture::{reasons, yaml, younger},
        policy::{checks::Checks, expressions::compile, validate::validate},
    },
    tests::Corpus,
};

const DAEMON: &str = "http://127.0.0.1:81/";

fn checking() -> Fixture<Policies> {
    Fixture::new(Policies { checks: true, ..Policies::default() }, NODE)
}

fn running(fixture: &Fixture<Policies>) -> usize {
    fixture.asked.iter().filter(|input| matches!(input, Input::Check(..))).count()
}

#[test]
fn a_gate_opens_only_on_a_result_and_a_missing_one_changes_nothing() {
    let gate = [policy(
        "p",
        "{allNodes: true, checks: {d: {http: 'http://127.0.0.1:81'}}, when: checks.d.ok, clearAfter: 0s,
          labelsFrom: {k: checks.d.status}, startupTaints: [{key: boot, effect: NoSchedule}]}",
    )];
    let (mut fixture, unknown) = (checking(), || Some(Reading::Unknown("no".into())));
    // The one write that records a taint which waits.
    fixture.pass(&gate);
    for (reading, closed, label, problems) in [
        (None, true, None, &[][..]),
        (unknown(), true, None, &["CheckUnknown"]),
        (Some(Reading::Http(Err("refused".into()))), true, None, &[]),
        (Some(Reading::Http(Ok(204))), false, Some("204"), &[]),
        (None, false, Some("204"), &[]),
        (unknown(), false, Some("204"), &["CheckUnknown"]),
        (Some(Reading::Http(Ok(500))), false, None, &[]),
    ] {
        fixture.checks = reading.iter().map(|it| (DAEMON.into(), it.clone())).collect();
        let plan = fixture.pass(&gate);
        assert_eq!((is_closed(&fixture), fixture.label("k")), (closed, label), "{reading:?}");
        assert_eq!(reasons(&plan), problems);
        assert!(reading.is_some() || plan.edits.is_empty());
    }
}

#[test]
fn only_the_checks_that_a_selecting_policy_reads_run_and_equal_ones_once() {
    let policies = [
        policy(
            "p",
            "{allNodes: true, checks: {a: {file: /a}, unread: {file: /b}}, when: checks.a.ok}",
        ),
        policy("q", "{allNodes: true, checks: {b: {file: //a, interval: 15s}}, when: checks.b.ok}"),
        policy(
            "r",
            "{nodeSelector: {matchLabels: {pool: b}}, checks: {a: {file: /c}}, when: checks.a.ok}",
        ),
    ];
    let (mut on, mut off) = (checking(), Fixture::new(Policies::default(), NODE));
    on.pass(&policies);
    assert_eq!(reasons(&off.pass(&policies)), ["InputDisabled"; 2]);
    assert_eq!((running(&on), running(&off)), (1, 0));
}

#[test]
fn past_the_nodes_limit_the_newcomer_runs_no_check() {
    let many = |name: &str, count: usize| {
        let checks = (0..count).map(|n| (format!("c{n}"), json!({"file": format!("/{name}/{n}")})));
        let spec = json!({"allNodes": true, "checks": Value::from_iter(checks), "when": "checks.all(c, checks[c].ok)"});
        policy(name, &spec.to_string())
    };
    let mut fixture = checking();
    let plan = fixture.pass(&[younger(many("a", 2)), many("b", 32), many("c", 31)]);
    assert_eq!((reasons(&plan), running(&fixture)), (vec!["TooManyChecks"], 63));
    assert!(plan.problems[0].message.starts_with("NodePolicy/a "));
}

#[test]
fn a_file_systems_room_makes_a_pass_only_when_an_expression_could_tell() {
    let checks = Checks::of(&yaml("{checks: {d: {filesystem: /}}}"));
    let room = |percent: i64| {
        let (free_bytes, free_percent) = (percent << 30, percent);
        Room { free_bytes, free_percent, free_inodes_percent: 50, read_only: false }
    };
    for (source, old, new, expected) in [
        ("checks.d.freePercent < 10", 90, 10, Impact::None),
        ("checks.d.freePercent < 10", 10, 9, Impact::PassAndLog),
        ("checks.d.freePercent <= 10", 10, 9, Impact::None),
        ("10.0 >= checks.d.freePercent", 10, 11, Impact::PassAndLog),
        ("10 > checks.d.freePercent", 10, 11, Impact::None),
        ("checks.d.freePercent != 10", 11, 10, Impact::PassAndLog),
        ("checks.d.freeBytes > 5 * 1024 * 1024 * 1024", 90, 6, Impact::None),
        ("checks.d.freeBytes > quantity('5Gi').asInteger()", 6, 5, Impact::PassAndLog),
        ("checks.d.readOnly || checks.d.freeInodesPercent * 2 < 9", 90, 1, Impact::None),
        ("checks.d.freeBytes / 2 < 9", 90, 89, Impact::Pass),
        ("[1, 2].exists(n, checks.d.freeBytes < n)", 90, 89, Impact::Pass),
        ("checks.all(c, checks[c].freePercent < 9)", 90, 89, Impact::Pass),
    ] {
        let expression = compile(source, &mut Default::default()).unwrap();
        let interest = checks.used_by([(String::new(), &expression)]).unwrap().remove(0).interest;
        let impact =
            |new| interest.impact(&Reading::Filesystem(room(old)), &Reading::Filesystem(new));
        assert_eq!(impact(room(new)), expected, "{source}");
        assert_eq!(impact(Room { read_only: true, ..room(old) }), Impact::PassAndLog);
    }
}

#[test]
fn a_bad_check_or_a_bad_use_of_one_is_refused_with_its_cause() {
    let found = |checks: &str, rest: &str| {
        let spec = yaml(&format!("{{allNodes: true, checks: {checks}, {rest}}}"));
        let object = json!({"apiVersion": "nodeward.dev/v1alpha1", "kind": "NodePolicy", "metadata": {"name": "p"}, "spec": spec});
        let found = validate(&object, &Guard::default());
        let texts = [found.errors, found.warnings]
            .map(|it| String::from_iter(it.into_iter().map(|it| it.message)));
        (texts, reasons(&checking().pass(&[policy("p", &spec.to_string())])) == ["InvalidOwner"])
    };
    let (file, when) = ("{daemon: {file: /a}}", "when: checks.daemon.ok");
    for (checks, rest, cause) in [
        ("{daemon: {}}", when, "exactly one of"),
        ("{daemon: {file: /a, tcp: 'localhost:1'}}", when, "exactly one of"),
        ("{daemon: {exec: ls}}", when, "no such field"),
        ("{daemon: {file: a}}", when, "absolute path"),
        ("{daemon: {tcp: 'example.com:1'}}", when, "the host is 127"),
        ("{daemon: {file: /a, interval: 999ms}}", when, "an interval is from 1s"),
        ("{daemon: {file: /a, timeout: 0s}}", when, "a timeout is from 100ms"),
        ("{'a b': {file: /a}}", "", "starts with a letter"),
        ("{}", when, "there are no checks"),
        (file, "when: has(checks.demon)", "unknown check 'demon'; did you mean 'daemon'?"),
        (file, "when: checks.daemon.status == 200", "unknown field of checks.daemon 'status'"),
        (file, "rollout: {atOnce: 1, healthy: checks.other.ok}", "unknown check 'other'"),
        (file, "when: size(series) > 0", "name each metric in full"),
    ] {
        let ([errors, _], is_held) = found(checks, rest);
        assert!(errors.contains(cause) && is_held, "{checks} {rest}: {errors}");
    }
    for (checks, rest, level, cause) in [
        (file, "when: checks.daemon", 0, "must be bool"),
        (file, "when: 'series.a.exists(s, s.valu > 1)'", 0, "did you mean 'value'"),
        (file, "", 1, "it never runs"),
        (
            "{}",
            "labelSets: [{prefix: a/, from: 'series.a.map(s, string(s.value))'}]",
            1,
            "keeps changing",
        ),
        ("{d: {filesystem: /}}", "labelsFrom: {a: checks.d.freeBytes}", 1, "keeps changing"),
    ] {
        assert!(found(checks, rest).0[level].contains(cause), "{rest}");
    }
    assert_eq!(found(file, when), Default::default());
    let hot =
        "labelSets: [{prefix: a/, from: 'series.a.filter(s, s.value > 1).map(s, s.labels.gpu)'}]";
    assert_eq!(found("{}", hot), Default::default());
}

/// Only text is parsed here, and nothing is connected to.
#[test]
fn the_schema_and_the_agent_accept_the_same_addresses_and_all_are_on_loopback() {
    let crd = json!(crate::sources::policy::crd());
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let fields = &spec["properties"]["checks"]["additionalProperties"]["properties"];
    for (kind, valid) in [
        ("http", "http://127.0.0.1:10248«/healthz»?a=b"),
        ("http", "http://[::1]/"),
        ("http", "http://localhost:65535"),
        ("tcp", "127.255.0.10:6379"),
        ("file", "«/run»/é"),
    ] {
        let pattern = regex_lite::Regex::new(fields[kind]["pattern"].as_str().unwrap()).unwrap();
        Corpus::of([valid]).with_pieces("0 1 6 9 @ ? + s").up_to(512).rounds(2000).check(|text| {
            let parsed = Target::parse(kind, text);
            assert_eq!(parsed.is_ok(), pattern.is_match(text));
            if let Ok(Target::Http(address, _) | Target::Tcp(address)) = parsed {
                assert!(address.addresses().iter().all(|it| it.ip().is_loopback()));
            }
            parsed.is_ok()
        });
    }
}

#[test]
fn an_endpoint_that_is_down_makes_only_its_own_names_unknown() {
    let counting = [policy("p", "{allNodes: true, labelsFrom: {k: size(series.m)}}")];
    let page = |samples| Some(Some(Page::from([("m".to_owned(), samples)])));
    let has = |count| page(Samples::list((0..count).map(|_| 1.0.into())));
    let (pending, always_down, gone_down) = (None, Some(None), page(Samples::Unknown));
    for (endpoints, expected, problems) in [
        ([has(2), has(1)], Some("3"), &[][..]),
        ([has(0), has(0)], Some("0"), &[]),
        ([has(2), always_down.clone()], Some("2"), &[]),
        ([has(0), always_down], None, &[]),
        ([has(2), pending], None, &[]),
        ([has(2), gone_down], None, &[]),
        ([has(2), page(Samples::TooMany)], None, &["TooManySeries"]),
        ([has(4000), has(100)], None, &["TooManySeries"]),
    ] {
        let mut fixture = checking();
        for (url, page) in ["http://localhost/a", "http://localhost/b"].into_iter().zip(endpoints) {
            fixture.config.metrics.urls.push(Url::try_from(url.to_owned()).unwrap());
            fixture.series.extend(page.map(|page| (url.to_owned(), page)));
        }
        let plan = fixture.pass(&counting);
        assert_eq!((fixture.label("k"), &reasons(&plan)[..]), (expected, problems));
        assert!(!fixture.config.published().to_string().contains("localhost"));
    }
    let mut fixture = checking();
    fixture.series.extend(has(0).map(|page| (String::new(), page)));
    assert_eq!(reasons(&fixture.pass(&counting)), ["InputDisabled"]);
}
