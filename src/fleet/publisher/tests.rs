//! From saved Nodes and a policy to its summary.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::summary::{Phase::*, Subject, Summary};
use crate::{
    fleet::{
        tally::{Question, Tally},
        tests::{HAS_A, HAS_T, LIFTS_T, SETS_A, SavedNode, node, policy},
    },
    sources::policy::status::Status,
};

const NOT_READY: &str = "status: {conditions: [{type: Ready, status: Unknown}]}";
const NOON: &str = "2026-01-01T12:00:00Z";

fn summary(policies: &[Value], nodes: &[SavedNode], stored: &Status) -> Summary {
    let mut tally = Tally::new(Question::default());
    for (n, node) in nodes.iter().enumerate() {
        tally.add(&node.forecast(&format!("n{n}"), policies));
    }
    let status = tally.status(None, Vec::new());
    let owner =
        status.owners.iter().find(|it| it.owner == "NodePolicy/p").cloned().unwrap_or_default();
    let subject = Subject {
        generation: policies[0]["metadata"]["generation"].as_i64().unwrap(),
        is_terminating: !policies[0]["metadata"]["deletionTimestamp"].is_null(),
        is_dry_run: owner.dry_run,
        is_enforced: true,
        why_unreadable: None,
        mistake: None,
        warning: None,
    };
    Summary::of(&subject, &owner, &status.unread, stored)
}

fn ledger(text: &str) -> SavedNode {
    node(&format!("metadata: {{annotations: {{nodeward.dev/ledger: '{text}'}}}}"))
}

#[test]
fn each_case_has_its_condition_and_a_message_that_names_the_nodes() {
    let p = |spec: &str| vec![policy("p", spec)];
    let (sets, dry_run) = (p(SETS_A), p(&format!("{SETS_A}, dryRun: true")));
    let gate = p(&format!("{LIFTS_T}, when: 'false'"));
    let unread_input = p(&format!("{LIFTS_T}, when: size(csiDrivers) > 0"));
    let mut deleted = sets.clone();
    deleted[0]["metadata"]["deletionTimestamp"] = json!(NOON);
    let (done, taken) = (|| node("").after(&sets), || node(HAS_A).after(&sets));
    for (policies, nodes, phase, reason, words) in [
        (
            &sets,
            vec![done(), done().paused()],
            Ready,
            "Followed",
            "current on 2 of 2 selected nodes.",
        ),
        (&sets, vec![], Ready, "NoNodes", "It selects no node."),
        (&dry_run, vec![node(HAS_A)], Ready, "DryRun", "changes nothing on 1 selected node."),
        (&sets, vec![done(), node("")], Reconciling, "Pending", "On n1: its agent has not acted"),
        (
            &sets,
            vec![done(), node("").paused()],
            Reconciling,
            "Pending",
            "On n1: the Node is paused.",
        ),
        (&sets, vec![node(""); 7], Reconciling, "Pending", "On n0, n1, n2, n3, n4 and 2 more: "),
        (&sets, vec![done(), node(NOT_READY)], Ready, "Followed", "NotReady, and behind: n1."),
        (&sets, vec![node(NOT_READY)], Reconciling, "Pending", "On n0: "),
        (
            &sets,
            vec![node(""), taken()],
            Stalled,
            "KeyTaken",
            "On n1: KeyTaken with label a. NodePolicy/p wants",
        ),
        (
            &sets,
            vec![done(), taken().edited(NOT_READY)],
            Ready,
            "Followed",
            "NotReady, and behind: n1.",
        ),
        (&sets, vec![taken().edited(NOT_READY)], Stalled, "KeyTaken", "On n0: "),
        (
            &gate,
            vec![node(HAS_T).after(&gate)],
            Ready,
            "Followed",
            "Waiting on a start-up taint: n0.",
        ),
        (
            &unread_input,
            vec![node(HAS_T).after(&unread_input)],
            Reconciling,
            "Pending",
            "is still on",
        ),
        (&deleted, vec![done(), node("")], Reconciling, "Deleting", "Yet to release its keys: n0."),
        (
            &sets,
            vec![done(), ledger(r#"{"version":99}"#)],
            Reconciling,
            "NodesUnreadable",
            "of n1.",
        ),
    ] {
        let found = summary(policies, &nodes, &Status::default());
        assert_eq!((found.phase, &*found.reason), (phase, reason), "{words}: {found:?}");
        assert!(found.message.contains(words), "{words}: {found:?}");
    }
}

#[test]
fn a_newcomer_or_a_start_up_taint_does_not_end_ready() {
    let gated = [policy(
        "p",
        &format!("{LIFTS_T}, labels: {{a: ours}}, when: '\"go\" in node.metadata.labels'"),
    )];
    let go = "metadata: {labels: {go: now}}";
    let done = || node(go).after(&gated);
    let stored = summary(&gated, &[done()], &Status::default())
        .status(&Status::default(), NOON.parse().unwrap());
    let at = |time: &str| format!("metadata: {{creationTimestamp: '2026-01-01T{time}Z'}}");
    for (n, (other, phase)) in [
        (node(&at("12:00:01")), Ready),
        (node(&at("11:59:30")), Ready),
        (node(&at("11:00:00")), Reconciling),
        (done().edited(HAS_A).edited(&at("11:59:30")), Reconciling),
        (node(HAS_T).after(&gated).edited(go).edited(&at("11:00:00")), Ready),
        (node(HAS_A).edited(go).after(&gated).edited(&at("12:00:01")), Stalled),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(summary(&gated, &[done(), other], &stored).phase, phase, "row {n}");
    }

    // The next generation has to reach the newcomer too, and is Ready from a time of its own.
    let mut edited = gated.clone();
    edited[0]["metadata"]["generation"] = json!(2);
    let nodes = [done().after(&edited), node(&at("12:00:01"))];
    assert_eq!(summary(&edited, &nodes, &stored).phase, Reconciling);
    let time = |policies: &[Value], node| {
        let status = summary(policies, &[node], &stored).status(&stored, Timestamp::UNIX_EPOCH);
        status.conditions[0].last_transition_time
    };
    assert_eq!(time(&gated, done()), NOON.parse().unwrap());
    assert_eq!(time(&edited, done().after(&edited)), Timestamp::UNIX_EPOCH);
}

#[test]
fn a_forged_ledger_makes_no_long_message_and_no_odd_reason() {
    let sets = [policy("p", SETS_A)];
    let entry = json!({"uid": "p", "generation": 1});
    let note = json!({"owner": "NodePolicy.nodeward.dev/p", "reason": "a\"b".repeat(5000)});
    let forged =
        json!({"version": 1, "owners": {"NodePolicy.nodeward.dev/p": entry}, "problems": [note]});
    let found = summary(&sets, &[ledger(&forged.to_string())], &Status::default());
    assert_eq!((found.phase, &*found.reason), (Stalled, "Problem"));
    assert!(found.message.len() < 2100, "{}", found.message.len());
}
