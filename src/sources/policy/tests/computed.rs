//! Computed annotations, label sets and extended resources.

use super::*;
use crate::plan::Plan;

fn fixture() -> Fixture<Policies> {
    let status = "{capacity: {cpu: '2', plugin/gpu: 8}, allocatable: {cpu: '1', plugin/gpu: '7'}}";
    let mut fixture =
        Fixture::new(Policies::default(), &format!("{{metadata: {{}}, status: {status}}}"));
    fixture.config.node_status = true;
    fixture
}

fn set(from: &str) -> Value {
    everywhere("p", json!({"labelSets": [{"prefix": "a/", "from": from}]}))
}

fn reasons(plan: &Plan) -> String {
    Vec::from_iter(plan.problems.iter().map(|it| it.id.reason.name)).join(" ")
}

fn labels(fixture: &Fixture<Policies>) -> String {
    Vec::from_iter(fixture.keys().iter().filter_map(|it| it.strip_prefix("label "))).join(" ")
}

/// An expression for a list of this many different names.
fn names(count: usize) -> String {
    format!("{:?}", Vec::from_iter(0..count))
}

#[test]
fn a_label_set_gives_its_names_under_its_prefix_and_takes_back_the_rest() {
    let long = "x".repeat(300);
    for (from, expected, problems) in [
        ("['x', 'y', 'x', 7]", "a/7=true a/x=true a/y=true", ""),
        ("{'old': 'v', 'n': 1, 'b': false}", "a/b=false a/n=1 a/old=v", ""),
        ("{'x': optional.of('v'), 'y': optional.none()}", "a/x=v", ""),
        ("[]", "", ""),
        ("optional.none()", "", ""),
        ("['x', 'kubernetes.io/x', '']", "a/x=true", "InvalidKey InvalidKey"),
        (&format!("['{long}']"), "", "InvalidKey"),
        (&format!("{{'old': '{long}'}}"), "a/old=true", "InvalidKey"),
        ("'x'", "a/old=true", "ExpressionFailed"),
        ("['x', true]", "a/old=true", "ExpressionFailed"),
        ("{'x': [1]}", "a/old=true", "ExpressionFailed"),
        (&names(257), "a/old=true", "ExpressionFailed"),
    ] {
        let mut fixture = fixture();
        fixture.pass(&[set("['old']")]);
        let plan = fixture.pass(&[set(from)]);
        assert_eq!((&*labels(&fixture), &*reasons(&plan)), (expected, problems), "{from}");
    }
}

#[test]
fn a_named_key_counts_before_a_set_and_all_share_the_limit() {
    let with = |from: &str| {
        let sets =
            json!([{"prefix": "a/", "from": from}, {"prefix": "a/", "from": "{'1': 'late'}"}]);
        everywhere(
            "p",
            json!({"labels": {"a/0": "named"}, "annotations": {"n": ""}, "labelSets": sets}),
        )
    };
    let mut fixture = fixture();
    assert_eq!(reasons(&fixture.pass(&[with(&names(255))])), "");
    assert_eq!((fixture.label("a/0"), fixture.label("a/1")), (Some("named"), Some("true")));
    let plan = fixture.pass(&[with(&names(256))]);
    let message = &plan.problems[0].message;
    assert!(message.contains("labelSets[0].from") && message.contains("256 keys"), "{message}");
    assert_eq!((fixture.label("a/254"), fixture.label("a/255")), (Some("true"), None));
}

#[test]
fn a_set_whose_names_keep_changing_is_slowed_down_and_ends_up_right() {
    let (mut fixture, policy) = (fixture(), [set("[node.metadata.annotations.n]")]);
    let mut change = |n: usize| {
        fixture.write(Key::annotation("n"), Some(&n.to_string()));
        let plan = fixture.after(SECOND, &policy);
        fixture.memory = plan.memory.clone();
        (labels(&fixture), reasons(&plan))
    };
    (0..=5).for_each(|n| assert_eq!(change(n), (format!("a/{n}=true"), String::new())));
    assert_eq!(change(6), ("a/5=true".into(), "UnstableValue".into()));
    fixture.after(SECOND * 10, &policy);
    assert_eq!(labels(&fixture), "a/6=true");
}

#[test]
fn a_computed_annotation_is_whole_or_its_policy_is_held() {
    let copies = json!({"annotations": {"f": "x"}, "annotationsFrom": {"c": "node.metadata.annotations.?n"}});
    let (mut fixture, policy, most) = (fixture(), [everywhere("p", copies)], 16 * 1024 - 3);
    for (given, copied, problems) in [
        (Some(most), Some(most), ""),
        (Some(most + 1), Some(most), "ExpressionFailed"),
        (None, None, ""),
    ] {
        fixture.write(Key::annotation("n"), given.map(|length| " ".repeat(length)).as_deref());
        let plan = fixture.pass(&policy);
        assert_eq!(
            (fixture.node.get(&Key::annotation("c")).map(str::len), &*reasons(&plan)),
            (copied, problems)
        );
    }
}

#[test]
fn many_large_sets_are_left_out_and_stop_no_ordinary_policy() {
    let large = |n| {
        everywhere(
            &format!("p{n:03}"),
            json!({"labelSets": [{"prefix": "a/", "from": names(256)}]}),
        )
    };
    let mut policies = Vec::from_iter((0..100).map(large));
    policies.push(everywhere(
        "z",
        json!({"labelSets": [{"prefix": "a/", "from": "['z']"}], "priority": 1}),
    ));
    let mut fixture = fixture();
    assert!(reasons(&fixture.pass(&policies)).contains("Overload"));
    assert_eq!(fixture.label("a/z"), Some("true"));
}

#[test]
fn an_amount_is_compared_as_a_quantity_and_never_altered() {
    let zeros = format!("'{}x'", "0".repeat(200));
    for (field, amount, expected, problems) in [
        ("resources", json!("2000"), Some("2k"), ""),
        ("resources", json!(3), Some("3"), ""),
        ("resources", json!("1.5Ki"), Some("1536"), ""),
        ("resources", json!("0.5"), Some("2k"), "InvalidKey"),
        ("resourcesFrom", json!("1000 * 2"), Some("2k"), ""),
        ("resourcesFrom", json!("quantity('1Ki').add(1)"), Some("1025"), ""),
        ("resourcesFrom", json!("node.status.capacity.cpu"), Some("2"), ""),
        ("resourcesFrom", json!("optional.none()"), None, ""),
        ("resourcesFrom", json!("-1"), Some("2k"), "InvalidKey"),
        ("resourcesFrom", json!(zeros), Some("2k"), "InvalidKey"),
        ("resourcesFrom", json!("true"), Some("2k"), "ExpressionFailed"),
    ] {
        let mut fixture = fixture();
        fixture.pass(&[everywhere("p", json!({"resources": {"a/r": "2k"}}))]);
        let plan = fixture.pass(&[everywhere("p", json!({field: {"a/r": amount}}))]);
        assert_eq!(
            (fixture.node.get(&Key::resource("a/r")), &*reasons(&plan)),
            (expected, problems),
            "{amount}"
        );
        assert_eq!(plan.changes.is_empty(), expected == Some("2k"));
    }
}

#[test]
fn a_policy_sees_the_resources_of_others_at_once_and_never_its_own() {
    for field in ["capacity", "allocatable"] {
        for reads in ["node.status.F[?'a/r'].hasValue()", "node.status.F.exists(k, k == 'a/r')"] {
            let reads = reads.replace('F', field);
            let gpu = format!("node.status.{field}['plugin/gpu']");
            let policies = [
                everywhere("p", json!({"when": format!("!{reads}"), "resources": {"a/r": 1}})),
                everywhere(
                    "q",
                    json!({"when": reads, "labelsFrom": {"gpus": format!("string({gpu})")}}),
                ),
            ];
            let mut fixture = fixture();
            fixture.pass(&policies);
            assert_eq!(fixture.label("gpus"), Some(if field == "capacity" { "8" } else { "7" }));
            // As the server and the kubelet then show it.
            let other = std::sync::Arc::make_mut(&mut fixture.node.other);
            other.status = other.status.replace("\"cpu\"", "\"a/r\":\"1\",\"cpu\"").into();
            let again = fixture.pass(&policies);
            assert_eq!((again.edits.len(), again.deadline), (0, None), "{reads}");
        }
    }
}
