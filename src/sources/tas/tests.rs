use serde_json::Value;

use super::*;
use crate::{
    sources::fixture::{Fixture, object, reasons, terminating, with, younger},
    tests::Corpus,
};

/// A node whose metrics are written `name=value`.
fn node(labels: &str, metrics: &str) -> Fixture<Tas> {
    let mut fixture = Fixture::new(Tas::default(), &format!("metadata: {{labels: {{{labels}}}}}"));
    measure(&mut fixture, metrics);
    fixture
}

fn measure(fixture: &mut Fixture<Tas>, metrics: &str) {
    let reading = |value: &str| match value {
        "missing" => Reading::Missing,
        "several" => Reading::Ambiguous,
        value => Reading::Value(value.parse().unwrap()),
    };
    let metrics = metrics.split_whitespace().filter_map(|metric| metric.split_once('='));
    fixture.metrics = metrics.map(|(name, value)| (name.to_owned(), reading(value))).collect();
}

/// Rules are written `metric > target label…`, with a comma between them.
fn strategy(logic: &str, rules: &str) -> String {
    let rules = rules.split(',').filter(|rule| !rule.is_empty()).map(|rule| {
        let words: Vec<_> = rule.split_whitespace().collect();
        let operator = ["Equals", "LessThan", "GreaterThan"]["=<>".find(words[1]).unwrap()];
        format!(
            "{{metricname: {:?}, operator: {operator}, target: {}, labels: {:?}}}",
            words[0],
            words[2],
            &words[3..]
        )
    });
    format!("{{{logic} rules: [{}]}}", rules.collect::<Vec<_>>().join(", "))
}

fn policy(strategies: &str) -> Value {
    with(
        object("TASPolicy", "p", &format!("{{strategies: {{{strategies}}}}}")),
        "metadata/namespace",
        "one",
    )
}

fn deschedule(rules: &str) -> Value {
    policy(&format!("deschedule: {}", strategy("", rules)))
}

fn elsewhere(policy: Value) -> Value {
    with(policy, "metadata/namespace", "two")
}

const ALL_OF: &str = "logicalOperator: allOf,";

#[test]
fn rules_are_compared_exactly_and_joined_by_their_logical_operator() {
    for (logic, rules, metrics, violated) in [
        ("", "a > 1", "a=1500m", true),
        ("", "a > 1", "a=1", false),
        ("", "a = 1", "a=1500m", false),
        ("", "a = 1024", "a=1Ki", true),
        ("", "a < 1", "a=1", false),
        ("", "a < 1", "a=999m", true),
        ("", "a < 1", "a=missing", false),
        ("", "a > 1, b > 1", "a=missing b=2", true),
        ("", "", "", false),
        (ALL_OF, "a > 1, b > 1", "a=2 b=2", true),
        (ALL_OF, "a > 1, b > 1", "a=2 b=0", false),
        (ALL_OF, "a > 1, b > 1", "a=2 b=missing", false),
        (ALL_OF, "", "", false),
    ] {
        let mut fixture = node("", metrics);
        let plan = fixture.pass(&[policy(&format!("deschedule: {}", strategy(logic, rules)))]);
        assert_eq!(fixture.label("p"), violated.then_some("violating"), "{rules} with {metrics}");
        assert_eq!(plan.edits.is_empty(), !violated);
    }
    let mut fixture = node("", "a=0");
    fixture.pass(&[policy("deschedule: {rules: [{metricname: a, operator: Equals}]}")]);
    assert_eq!(fixture.label("p"), Some("violating"), "an absent target is 0");
}

#[test]
fn the_label_goes_on_recovery_and_on_deletion_and_comes_back_with_the_policy() {
    let mut fixture = node("", "");
    let live = deschedule("a > 1");
    for (metrics, policy, expected) in [
        ("a=2", Some(live.clone()), Some("violating")),
        ("a=0", Some(live.clone()), None),
        ("a=2", Some(live.clone()), Some("violating")),
        ("a=2", None, None),
        ("a=2", Some(live.clone()), Some("violating")),
        ("a=2", Some(terminating(live.clone())), None),
    ] {
        measure(&mut fixture, metrics);
        fixture.pass(policy.as_slice());
        assert_eq!(
            (fixture.label("p"), fixture.node.keys.is_empty()),
            (expected, expected.is_none())
        );
    }
}

#[test]
fn only_upstreams_values_are_ours_and_only_under_deschedule() {
    let scheduling =
        policy(&format!("dontschedule: {0}, scheduleonmetric: {0}", strategy("", "b > 1")));
    for (found, metric, policy, expected, problems) in [
        ("violating", "a=0", deschedule("a > 1"), None, &[][..]),
        ("null", "a=0", deschedule("a > 1"), None, &[]),
        ("null", "a=2", deschedule("a > 1"), Some("violating"), &[]),
        ("theirs", "a=0", deschedule("a > 1"), Some("theirs"), &[]),
        ("theirs", "a=2", deschedule("a > 1"), Some("theirs"), &["KeyTaken"]),
        ("violating", "", scheduling, Some("violating"), &[]),
    ] {
        let mut fixture = node(&format!("p: '{found}'"), metric);
        assert_eq!(reasons(&fixture.pass(&[policy])), problems);
        assert_eq!(fixture.label("p"), expected, "{found} with {metric}");
        assert_eq!(
            fixture.inputs.len(),
            1 + fixture.metrics.len(),
            "only metrics that can label are fetched"
        );
    }
}

#[test]
fn violated_rules_give_their_labels_and_the_most_extreme_metric_wins_a_shared_one() {
    for (logic, rules, metrics, expected, problems) in [
        ("", "a > 1 x=1 y=, b > 1 z=1", "a=2 b=0", "x=1 y=\"\"", &[][..]),
        ("", "a > 1 x=a, b > 1 x=b", "a=2 b=2500m", "x=b", &[]),
        ("", "a < 9 x=a, b < 9 x=b, c < 9 x=c", "a=2 b=1 c=3", "x=b", &[]),
        ("", "a > 1 x=a, b > 0 x=b", "a=2 b=2000m", "x=a", &[]),
        ("", "a = 1 x=a, b = 2 x=b", "a=1 b=2", "x=a", &[]),
        ("", "a > 1 x=a, b < 0 x=b", "a=2 b=2", "x=a", &[]),
        ("", "a > 1 x=a y=1, b < 9 x=b", "a=2 b=2", "", &["BadLabeling"]),
        ("", "a > 1 y=1 x", "a=2", "", &["BadLabeling"]),
        ("", "a > 1 x=1=2", "a=2", "", &["BadLabeling"]),
        ("", "a > 1 x=1 y/z=1", "a=2", "x=1", &["InvalidKey"]),
        (ALL_OF, "a > 1 x=1, b > 1 y=1", "a=2 b=0", "", &[]),
        (ALL_OF, "a > 1 x=1, b > 1 y=1", "a=2 b=2", "x=1 y=1", &[]),
    ] {
        let mut fixture =
            node(&format!("{PREFIX}p/stale: '1', {PREFIX}p/x: old, {PREFIX}pp/x: theirs"), metrics);
        let plan = fixture.pass(&[policy(&format!("labeling: {}", strategy(logic, rules)))]);
        let keys = fixture.keys();
        let ours: Vec<_> =
            keys.iter().filter_map(|key| key.strip_prefix(&format!("label {PREFIX}p/"))).collect();
        assert_eq!((&*ours.join(" "), &*reasons(&plan)), (expected, problems), "{rules}");
        assert_eq!(keys.len(), ours.len() + 1);
    }
}

#[test]
fn one_name_in_two_namespaces_sets_what_either_wants() {
    let both = |rules| policy(&format!("deschedule: {0}, labeling: {0}", strategy("", rules)));
    let policies = [both("a > 1 x=1"), elsewhere(both("b > 1 y=1"))];
    let mut fixture = node("", "");
    // The number of labels, and of changes on the way there.
    for (metrics, labels, changes) in [
        ("a=2 b=0", 2, 2),
        ("a=2 b=2", 3, 1),
        ("a=0 b=2", 2, 1),
        ("a=2 b=0", 2, 2),
        ("a=0", 2, 0),
        ("a=0 b=0", 0, 2),
    ] {
        measure(&mut fixture, metrics);
        assert_eq!(
            (fixture.pass(&policies).changes.len(), fixture.keys().len()),
            (changes, labels),
            "{metrics}"
        );
    }

    fixture.source.namespace = Some("two".to_owned().try_into().unwrap());
    measure(&mut fixture, "a=2 b=0");
    assert!(fixture.pass(&policies).edits.is_empty());
}

#[test]
fn an_edit_drops_no_label_that_is_still_due() {
    let mut fixture = node("", "a=2");
    fixture.pass(&[deschedule("a > 1")]);
    for metrics in ["a=2", "b=2"] {
        measure(&mut fixture, metrics);
        assert!(fixture.pass(&[deschedule("b > 1")]).edits.is_empty(), "{metrics}");
    }
}

#[test]
fn an_unknown_policy_holds_its_label_and_writes_only_what_is_particular_to_the_node() {
    let many: Vec<_> = (0..=MOST_NAMES).map(|n| format!("m{n} > 1")).collect();
    for (policy, metrics, problems, writes_others) in [
        (deschedule("a > 1"), "", &[][..], false),
        (deschedule("a > 1"), "a=several", &["AmbiguousMetric"], true),
        (deschedule("../../../api > 1"), "", &["InvalidOwner"], false),
        (deschedule("a%2Fb?c > 1"), "", &["InvalidOwner"], false),
        (deschedule(".. > 1"), "", &["InvalidOwner"], false),
        (deschedule(&many.join(",")), "", &["InvalidOwner"], false),
        (
            policy("deschedule: {rules: [{metricname: a, operator: Above}]}"),
            "a=0",
            &["InvalidOwner"],
            false,
        ),
    ] {
        let mut fixture = node("", "a=2");
        fixture.pass(&[deschedule("a > 1")]);
        measure(&mut fixture, metrics);
        let policy = [policy];
        let plan = fixture.pass(&policy);
        assert_eq!(
            (fixture.label("p"), &*reasons(&plan), plan.edits.is_empty()),
            (Some("violating"), problems, problems.is_empty())
        );
        assert_eq!(
            fixture.inputs.len() == 1,
            problems == ["InvalidOwner"],
            "a bad name is never asked for"
        );
        assert_eq!(node("", metrics).pass(&policy).edits.is_empty(), !writes_others);
    }
}

#[test]
fn a_policy_past_the_limit_of_metrics_costs_an_older_one_nothing() {
    let many: Vec<_> = (0..MOST_NAMES).map(|n| format!("m{n} > 1")).collect();
    let mut fixture = node("", "a=2");
    let greedy = younger(with(deschedule(&many.join(",")), "metadata/name", "greedy"));
    assert_eq!(reasons(&fixture.pass(&[greedy, deschedule("a > 1")])), ["InvalidOwner"]);
    assert_eq!(fixture.label("p"), Some("violating"));
}

#[test]
fn a_name_that_makes_no_key_is_a_problem() {
    let policy = with(deschedule("a > 1"), "metadata/name", &"p".repeat(64));
    assert_eq!(reasons(&node("", "a=2").pass(&[policy])), ["InvalidKey"]);
}

#[test]
fn any_strategy_gives_only_labels_of_its_own_policy() {
    Corpus::of([r#"{"labeling":{"logicalOperator":"anyOf","rules":[
        «{"metricname":"a","operator":"Equals","target":1,"labels":["k№=v"]},»
        {"metricname":"a","operator":"GreaterThan","target":0,"labels":["k=v"]}]}}"#])
    .rounds(200)
    .check(|strategies| {
        let (mut fixture, mut policy) = (node("", "a=1"), policy(""));
        policy["spec"]["strategies"] = strategies.parse().unwrap_or_default();
        fixture.pass(&[policy]);
        let keys = fixture.keys();
        assert!(keys.iter().all(|key| key.contains("scheduling.p/")), "{keys:?}");
        !keys.is_empty()
    });
}
