//! The conditions that a policy sets on its Node.

use std::sync::Arc;

use super::*;
use crate::{
    model::{Need, Standing},
    snapshot::slots::Standings,
    sources::fixture::reasons,
};

const HOT: &str = "allNodes: true, when: \"node.metadata.labels.heat != '0'\", clearAfter: 10s,
    conditions: [{type: Hot, reason: TooHot, messageFrom: \"'at ' + node.metadata.labels.heat\"}]";
const IS_FALSE: Option<&str> = Some("False (WhenIsFalse)");

fn node(conditions: &str) -> Fixture<Policies> {
    let node =
        format!("{{metadata: {{labels: {{heat: '0'}}}}, status: {{conditions: [{conditions}]}}}}");
    let mut fixture = Fixture::new(Policies::default(), &node);
    fixture.config.node_status = true;
    fixture
}

fn p(name: &str, members: &str) -> Value {
    policy(name, &format!("{{{members}}}"))
}

fn hot(fixture: &Fixture<Policies>) -> Option<&str> {
    fixture.node.get(&Key::condition("Hot"))
}

#[test]
fn it_follows_when_and_its_timers_is_held_while_that_is_unknown_and_goes_with_its_policy() {
    let (mut fixture, policies) = (node(""), [p("p", &format!("{HOT}, setAfter: 5s"))]);
    let is_true = Some("True (TooHot): at 9");
    for (heat, seconds, expected) in [
        (Some("0"), 0, IS_FALSE),
        (Some("9"), 0, IS_FALSE),
        (Some("9"), 5, is_true),
        (None, 0, is_true),
        (None, 60, is_true),
        (Some("0"), 0, is_true),
        (Some("0"), 10, IS_FALSE),
    ] {
        fixture.write(Key::label("heat"), heat);
        fixture.after(SECOND * seconds, &policies);
        assert_eq!(hot(&fixture), expected, "{heat:?} {seconds}");
    }
    fixture.write(Key::condition("Hot"), Some("Unknown"));
    fixture.pass(&policies);
    assert_eq!(hot(&fixture), IS_FALSE);
    fixture.pass(&[]);
    assert_eq!((hot(&fixture), fixture.label("nodeward.dev/state")), (None, None));
}

#[test]
fn a_message_that_keeps_changing_is_slowed_down_and_never_delays_the_status() {
    let (mut fixture, policies) = (node(""), [p("p", &HOT.replace("10s", "0s"))]);
    let pass = |fixture: &mut Fixture<Policies>, heat: u32| {
        fixture.write(Key::label("heat"), Some(&heat.to_string()));
        let plan = fixture.after(SECOND, &policies);
        assert_eq!(reasons(&plan), [""; 0]);
        fixture.memory = plan.memory;
        !plan.edits.is_empty()
    };
    assert!((5..15).contains(&(1..=600).filter(|&heat| pass(&mut fixture, heat)).count()));
    assert!(pass(&mut fixture, 0) && hot(&fixture) == IS_FALSE);
    assert!(pass(&mut fixture, 7) && hot(&fixture) == Some("True (TooHot): at 7"));
}

#[test]
fn only_true_needs_a_slot() {
    let (mut fixture, policies) =
        (node(""), [p("p", &format!("{}, limit: {{nodes: 1}}", HOT.replace("10s", "0s")))]);
    let admitted = Standing::Admitted { slot: "lease".into(), size: 1 };
    for (heat, standing, expected, needs) in [
        ("0", Standing::Full, IS_FALSE, None),
        ("9", Standing::Full, IS_FALSE, Some(Need::Join { size: 1, used: None })),
        ("9", admitted, Some("True (TooHot): at 9"), Some(Need::Occupy)),
        ("0", Standing::Holds, IS_FALSE, None),
    ] {
        fixture.chore_results =
            vec![Arc::new(Standings { otherwise: standing, ..Standings::default() })];
        fixture.write(Key::label("heat"), Some(heat));
        fixture.pass(&policies);
        let plan = fixture.pass(&policies);
        assert_eq!((hot(&fixture), plan.needs().values().next()), (expected, needs.as_ref()));
    }
}

#[test]
fn a_policy_sees_anothers_condition_in_the_same_patch_and_never_its_own() {
    for sees_it in [
        "conditions.?Hot.orValue('') == 'True'",
        "conditions.exists(c, c == 'Hot')",
        "node.status.conditions.exists(c, c.type == 'Hot' && c.reason == 'WhenIsTrue' && c.message == '')",
    ] {
        let blind = format!("allNodes: true, when: \"!({sees_it})\", conditions: [{{type: Hot}}]");
        let policies = [
            p("p", &blind),
            p("q", &format!("allNodes: true, when: \"{sees_it}\", labels: {{k: v}}")),
        ];
        let mut fixture = node("{type: Ready, status: 'True'}");
        fixture.pass(&policies);
        assert_eq!(
            (hot(&fixture), fixture.label("k")),
            (Some("True (WhenIsTrue)"), Some("v")),
            "{sees_it}"
        );

        // As the Node comes back from the API server.
        let keys = fixture.node.keys.clone();
        fixture =
            node("{type: Ready, status: 'True'}, {type: Hot, status: 'True', reason: WhenIsTrue}");
        fixture.node.keys = keys;
        let plan = fixture.pass(&policies);
        assert_eq!((plan.edits, plan.deadline), ([].into(), None), "{sees_it}");
    }
}

#[test]
fn one_that_was_there_first_follows_existing_and_those_of_kubernetes_are_guarded() {
    let theirs = Some("True (Theirs): they say");
    for (existing, during, after) in
        [("Keep", theirs, theirs), ("Replace", IS_FALSE, theirs), ("Adopt", IS_FALSE, None)]
    {
        let mut fixture = node("{type: Hot, status: 'True', reason: Theirs, message: they say}");
        fixture.pass(&[p("p", &format!("{HOT}, existing: {existing}"))]);
        assert_eq!(hot(&fixture), during, "{existing}");
        fixture.pass(&[]);
        assert_eq!(hot(&fixture), after, "{existing}");
    }
    for kind in ["Ready", "ready", "DiskPressure", "NetworkUnavailable"] {
        let mut fixture = node("");
        fixture.config.guard.allow = vec!["*".to_owned().try_into().unwrap()];
        let plan =
            fixture.pass(&[p("p", &format!("allNodes: true, conditions: [{{type: {kind}}}]"))]);
        assert_eq!((reasons(&plan), plan.changes), (vec!["KeyGuarded"], vec![]));
    }
}

#[test]
fn a_message_that_is_too_long_is_cut_and_its_condition_is_set() {
    let mut fixture = node("");
    fixture.write(Key::annotation("a"), Some(&"é".repeat(2000)));
    fixture.pass(&[p(
        "p",
        "allNodes: true, conditions: [{type: Hot, messageFrom: node.metadata.annotations.a}]",
    )]);
    assert_eq!(hot(&fixture), Some(&*format!("True (WhenIsTrue): {}...", "é".repeat(510))));
}

#[test]
fn a_message_that_changes_once_a_minute_is_slowed_down_too() {
    let (mut fixture, policies) = (node(""), [p("p", HOT)]);
    let is_written = |heat: &u32| {
        fixture.write(Key::label("heat"), Some(&heat.to_string()));
        let plan = fixture.after(SECOND * 60, &policies);
        fixture.memory = plan.memory;
        !plan.edits.is_empty()
    };
    assert!((20..40).contains(&(1..=120).filter(is_written).count()));
}

#[test]
fn a_message_that_fails_says_so_and_its_condition_is_set() {
    let mut fixture = node("");
    fixture.pass(&[p(
        "p",
        "allNodes: true, conditions: [{type: Hot, messageFrom: node.metadata.labels.absent}]",
    )]);
    assert!(hot(&fixture).unwrap().starts_with("True (WhenIsTrue): messageFrom fails: "));
}
