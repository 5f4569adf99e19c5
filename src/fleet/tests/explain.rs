use super::*;
use crate::{
    fleet::explain::{KeyStory, explain},
    model::Kind,
};

fn story(node: &SavedNode, policies: &[Value], key: &str) -> KeyStory {
    explain(&node.forecast("n", policies), Some(key), None, Vec::new()).keys.pop().unwrap()
}

#[test]
fn a_story_says_whose_a_key_is_and_what_comes_back() {
    for (had, existing, owned, before, restore) in [
        ("", "Keep", true, None, false),
        (HAS_A, "Keep", false, None, false),
        (HAS_A, "Replace", true, Some("theirs"), true),
        (HAS_A, "Adopt", true, Some("theirs"), false),
    ] {
        let policies = [policy("p", &format!("{SETS_A}, existing: {existing}"))];
        let story = story(&node(had).after(&policies), &policies, "a");
        assert_eq!(story.owners, owned.then_some("NodePolicy/p").as_slice(), "{existing}");
        assert_eq!((story.before.as_deref(), story.restore), (before, restore), "{existing}");
    }
}

#[test]
fn a_story_gives_the_one_reason_why_a_key_is_as_it_is() {
    let p = |spec: &str| [policy("p", spec)];
    let (sets, lifts) = (p(SETS_A), p(LIFTS_T));
    let removes = p("allNodes: true, remove: {labels: [a]}");
    let dry = p(&format!("{SETS_A}, dryRun: true"));
    let timed = p(&format!("{SETS_A}, when: 'true', setAfter: 1m"));
    let not_yet = p(&format!("{LIFTS_T}, when: 'false'"));
    let large = [large("p")];
    let equal = node("metadata: {labels: {a: ours}}");
    for (node, policies, key, expected) in [
        (node("").after(&sets), &sets, "a", None),
        (node(""), &sets, "a", Some("the node's agent has not made it")),
        (node("").paused(), &sets, "a", Some("but the Node is paused")),
        (node(""), &dry, "a", Some("NodePolicy/p names it, but has dryRun")),
        (node(""), &timed, "a", Some("NodePolicy/p waits until `when` has been true for 1m")),
        (equal.after(&sets), &sets, "a", Some("wants it too, but it was there first")),
        (node(HAS_A).after(&sets), &sets, "a", Some("NodePolicy/p wants label a=ours, but")),
        (node(HAS_A).after(&removes), &removes, "a", Some("NodePolicy/p keeps it off the node")),
        (node(HAS_T).after(&lifts), &lifts, "t", Some("a start-up taint that has been lifted")),
        (node(HAS_T).after(&not_yet), &not_yet, "t", Some("NodePolicy/p, whose `when` is false")),
        (nearly_full().after(&large), &large, "p-1", Some("has no room for all its keys")),
        (node("").after(&sets), &sets, bookkeeping::STATE, Some("nodeward's own bookkeeping")),
    ] {
        let reasons = story(&node, policies, key).reasons;
        assert_eq!(reasons.len(), expected.as_slice().len(), "{expected:?}: {reasons:?}");
        assert!(expected.is_none_or(|words| reasons[0].contains(words)), "{reasons:?}");
    }
}

#[test]
fn a_question_is_about_the_owners_keys_unless_it_names_another() {
    let policies = [policy("p", &format!("{SETS_A}, annotations: {{a: ours}}"))];
    let at = node("metadata: {labels: {b: theirs}}").after(&policies).forecast("n", &policies);
    for (name, kind, expected) in [
        (None, None, &["label a", "annotation a"][..]),
        (Some("a"), Some(Kind::Annotation), &["annotation a"]),
        (Some("b"), None, &["label b"]),
        (Some("c"), None, &[]),
    ] {
        let stories = explain(&at, name, kind, Vec::new()).keys;
        let keys = Vec::from_iter(stories.iter().map(|story| story.key.to_string()));
        assert_eq!(keys, expected, "{name:?}");
    }
}
