use super::*;
use crate::{
    fleet::{
        explain::explain,
        progress::{State::*, judge},
    },
    model::OwnerId,
};

#[test]
fn an_owner_is_current_on_a_node_only_once_its_agent_has_done_all() {
    let p = |spec: &str| vec![policy("p", spec)];
    let sets = p(SETS_A);
    let mut edited = sets.clone();
    edited[0]["metadata"]["generation"] = json!(2);
    let elsewhere = p("nodeSelector: {matchLabels: {b: c}}, labels: {a: ours}");
    let not_yet = p(&format!("{LIFTS_T}, when: 'false'"));
    let on_host = p(&format!("{SETS_A}, when: 'host.cpu.cores > 0'"));
    let (large, on_pods) = (vec![large("p")], p(&format!("{LIFTS_T}, when: size(csiDrivers) > 0")));
    let done = || node("").after(&sets);
    let unwanted = "it still has what the owner no longer wants there";
    for (node, policies, expected) in [
        (node(""), &elsewhere, None),
        (node(""), &sets, Some((Pending, "its agent has not acted on generation 1"))),
        (node("").paused(), &sets, Some((Pending, "the Node is paused"))),
        (done(), &sets, Some((Current, ""))),
        (done().paused(), &sets, Some((Current, ""))),
        (done(), &edited, Some((Pending, "its agent has not acted on generation 2"))),
        (done().edited(HAS_A), &sets, Some((Pending, "its agent has yet to repair label a"))),
        (done(), &elsewhere, Some((Pending, unwanted))),
        (done(), &Vec::new(), Some((Pending, unwanted))),
        (done().after(&[]), &Vec::new(), None),
        (node(HAS_A).after(&sets), &sets, Some((Problem, "KeyTaken with label a"))),
        (node(HAS_T).after(&not_yet), &not_yet, Some((Waiting, "taint t:NoSchedule is still on"))),
        (nearly_full(), &large, Some((Pending, "its agent has not acted on generation 1"))),
        (nearly_full().after(&large), &large, Some((Problem, "NoRoom"))),
        // Its agent lacks the input too, and has recorded only that the taint waits.
        (node(HAS_T).after(&on_pods), &on_pods, Some((Waiting, "taint t:NoSchedule is still on"))),
        // Only the agent can evaluate this one, so its ledger counts.
        (done(), &on_host, Some((Current, ""))),
        (done().edited(HAS_A), &on_host, Some((Pending, "its agent has yet to repair label a"))),
    ] {
        let id = OwnerId::new("nodeward.dev", "NodePolicy", None, "p");
        let judgement = judge(&node.forecast("n", policies), &id);
        let expected = expected.map(|(state, detail)| (state, detail.to_owned()));
        assert_eq!(judgement, expected, "{} with {policies:?}", node.0);
    }
}

#[test]
fn an_agent_that_cannot_read_a_policy_does_not_wait_for_its_rollout() {
    let id = OwnerId::new("nodeward.dev", "NodePolicy", None, "p");
    let paused = [policy("p", &format!("{SETS_A}, rollout: {{percent: 0}}"))];
    // To the first release, `rollout` is what `later` is to this one.
    let old = node("").after(&[policy("p", &format!("{SETS_A}, later: true"))]);
    let unread =
        "its agent has not acted on generation 1, and may be too old to read it (InvalidOwner)";
    for (node, policies, expected) in [
        (old.clone(), &paused, unread),
        (old.clone(), &[policy("p", SETS_A)], unread),
        (old.clone().after(&paused), &paused, "it waits until its rollout is resumed"),
    ] {
        assert_eq!(judge(&node.forecast("n", policies), &id), Some((Pending, expected.into())));
    }
    let explanation = explain(&old.forecast("n", &paused), None, None, Vec::new());
    let told = json!(explanation).to_string();
    assert!(told.contains("may be too old") && !told.contains("waits"), "{told}");
}
