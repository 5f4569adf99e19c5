use serde_json::{Value, json};

use super::{Bootc, MANAGED};
use crate::sources::fixture::{Fixture, object, terminating, younger};

const BARE: &str = "metadata: {labels: {role: worker}}";
const LABELLED: &str = "metadata: {labels: {role: worker, bootc.dev/managed: ''}}";

fn pool(name: &str, selector: &str) -> Value {
    object(
        "BootcNodePool",
        name,
        &format!("{{nodeSelector: {selector}, rollout: {{paused: true}}}}"),
    )
}

fn ours(name: &str) -> Value {
    pool(name, "{matchLabels: {role: worker}}")
}

fn other(name: &str) -> Value {
    pool(name, "{matchLabels: {role: other}}")
}

fn invalid(name: &str) -> Value {
    pool(name, "{matchExpressions: [{key: role, operator: Gt}]}")
}

fn bootc_node(uid: &str, controller: bool) -> Value {
    let references = json!([{"name": "a", "uid": uid, "controller": controller}]);
    json!({"kind": "BootcNode", "metadata": {"name": "n", "ownerReferences": references}})
}

/// The pools that the ledger gives the label to.
fn holders(fixture: &Fixture<Bootc>) -> Vec<String> {
    let ledger = fixture.node.get(&crate::model::bookkeeping::ledger()).unwrap_or("{}");
    let ledger: Value = serde_json::from_str(ledger).unwrap();
    let owners = ledger["owners"].as_object().into_iter().flatten();
    owners
        .map(|(id, _)| id.trim_start_matches("BootcNodePool.node.bootc.dev/").to_owned())
        .collect()
}

#[test]
fn a_node_has_the_label_while_a_pool_selects_it_or_may_be_draining_it() {
    let edited = "metadata: {labels: {role: worker, bootc.dev/managed: 'true'}}";
    /// The Node and the objects, then the label, its holder and the problems.
    type Case<'a> = (&'a str, &'a [Value], Option<&'a str>, &'a str, &'a str);
    let cases: &[Case<'_>] = &[
        (BARE, &[ours("a")], Some(""), "a", ""),
        (BARE, &[pool("a", "{}")], Some(""), "a", ""),
        (edited, &[ours("a")], Some(""), "a", ""),
        (BARE, &[other("a")], None, "", ""),
        (BARE, &[terminating(ours("a"))], None, "", ""),
        // Two pools.
        (BARE, &[younger(ours("a")), ours("b")], Some(""), "b", "BootcNodePool/a PoolOverlap"),
        (
            BARE,
            &[younger(ours("a")), ours("b"), bootc_node("a", true)],
            Some(""),
            "a",
            "BootcNodePool/b PoolOverlap",
        ),
        (
            BARE,
            &[younger(ours("a")), ours("b"), bootc_node("old-a", true)],
            Some(""),
            "b",
            "BootcNodePool/a PoolOverlap",
        ),
        (BARE, &[ours("a"), other("b"), bootc_node("b", true)], Some(""), "a", ""),
        (LABELLED, &[pool("a", "{matchLabels: {bootc.dev/managed: ''}}")], Some(""), "a", ""),
        // A leak from before the agent.
        (LABELLED, &[], None, "", ""),
        (LABELLED, &[other("a")], None, "", ""),
        (LABELLED, &[other("a"), bootc_node("a", false)], None, "", ""),
        (LABELLED, &[other("a"), bootc_node("deleted", true)], None, "", ""),
        (LABELLED, &[terminating(ours("a")), other("b"), bootc_node("a", true)], None, "", ""),
        // Upstream may be draining: kept, but never restored.
        (LABELLED, &[other("a"), bootc_node("a", true)], Some(""), "a", ""),
        (BARE, &[other("a"), bootc_node("a", true)], None, "", ""),
        // An invalid selector.
        (LABELLED, &[invalid("a")], Some(""), "a", "BootcNodePool/a InvalidOwner"),
        (BARE, &[invalid("a")], None, "", "BootcNodePool/a InvalidOwner"),
        (BARE, &[invalid("a"), ours("b")], Some(""), "b", "BootcNodePool/a InvalidOwner"),
        (
            LABELLED,
            &[invalid("a"), bootc_node("a", true)],
            Some(""),
            "a",
            "BootcNodePool/a InvalidOwner",
        ),
        (LABELLED, &[terminating(invalid("a"))], None, "", ""),
    ];
    for (case, &(node, objects, label, holder, problems)) in cases.iter().enumerate() {
        let mut fixture = Fixture::new(Bootc::default(), node);
        let plan = fixture.pass(objects);
        let ids = plan.problems.iter().map(|problem| &problem.id);
        let found: String =
            ids.map(|id| format!("{} {}", id.owner.as_ref().unwrap(), id.reason.name)).collect();
        assert_eq!(
            (fixture.label(MANAGED), &*holders(&fixture).concat(), &*found),
            (label, holder, problems),
            "case {case}"
        );
        assert!(fixture.pass(objects).edits.is_empty(), "case {case}");
    }
}

#[test]
fn a_move_between_pools_never_drops_the_label() {
    let mut fixture = Fixture::new(Bootc::default(), BARE);
    fixture.pass(&[ours("a"), other("b")]);
    for (objects, holder) in [
        (vec![other("a"), other("b"), bootc_node("a", true)], "a"),
        (vec![other("a"), ours("b"), bootc_node("a", true)], "b"),
        (vec![ours("a"), terminating(ours("b")), bootc_node("b", true)], "a"),
        (vec![other("b"), bootc_node("b", true)], "b"),
        (vec![invalid("c")], "c"),
    ] {
        assert_eq!(fixture.pass(&objects).changes, []);
        assert_eq!(holders(&fixture), [holder]);
    }
}

#[test]
fn an_edit_of_a_pool_that_keeps_its_members_writes_no_node() {
    let mut fixture = Fixture::new(Bootc::default(), BARE);
    fixture.pass(&[ours("a")]);
    let mut edited = ours("a");
    edited["metadata"]["generation"] = json!(2);
    assert!(fixture.pass(&[edited]).edits.is_empty());
}

#[test]
fn an_unreadable_bootc_node_holds_the_label_but_delays_no_plain_member() {
    let mut fixture = Fixture::new(Bootc::default(), BARE);
    fixture.unreadable.push("BootcNode");
    fixture.pass(&[ours("a")]);
    assert_eq!(fixture.label(MANAGED), Some(""));
    assert!(fixture.pass(&[other("a")]).edits.is_empty());
    fixture.pass(&[terminating(other("a"))]);
    assert_eq!(fixture.label(MANAGED), None);
}
