use super::*;
use crate::{
    fleet::preview::{Collector, Hazard::*, Preview},
    sources::policy::outline,
};

/// The Nodes are called 0, 1 and so on.
fn preview(nodes: &[SavedNode], policies: &[Value]) -> Preview {
    let mut collector = Collector::default();
    for (number, node) in nodes.iter().enumerate() {
        collector.add(node.forecast(&number.to_string(), policies));
    }
    let changed = policies.iter().filter_map(outline).map(|(id, _)| id).collect();
    collector.finish(policies, &changed, Vec::new())
}

#[test]
fn nodes_that_change_alike_are_one_group_with_removals_and_then_the_larger_first() {
    let policies = [policy("p", &format!("{SETS_A}, existing: Replace"))];
    let old = [policy("old", "allNodes: true, labels: {z: old}")];
    let nodes = [node(HAS_A), node(""), node("").after(&policies), node(""), node("").after(&old)];
    let Preview { groups, summary, .. } = preview(&nodes, &policies);
    let groups = groups.iter().map(|group| {
        let keys = Vec::from_iter(group.changes.iter().map(|change| change.key.name()));
        format!("{}: {}", group.nodes.join(" "), keys.join(" "))
    });
    assert_eq!(Vec::from_iter(groups), ["4: z a", "1 3: a", "0: a"]);
    assert_eq!(
        json!(summary),
        map("nodes: 5, changedNodes: 4, uncertainNodes: 0, remove: 1, change: 1, add: 3")
    );
}

#[test]
fn a_limit_and_a_rollout_bound_how_many_nodes_a_change_reaches() {
    let taints = |more: &str| {
        [policy("p", &format!("allNodes: true, taints: [{{key: t, effect: NoSchedule}}], {more}"))]
    };
    let in_zone = |zone| node(&format!("metadata: {{labels: {{zone: {zone}}}}}"));
    let nodes =
        [in_zone("a").after(&taints("")), in_zone("a"), in_zone("a"), in_zone("b"), node("")];
    for (terms, changed, sentence) in [
        ("limit: {nodes: 2}", 1, "reach 1 node, and 3 would wait. Which ones"),
        ("limit: {nodes: 0}", 0, "reach 0 nodes, and 4 would wait."),
        ("limit: {nodes: 1, per: zone}", 2, "reach 2 nodes, and 2 would wait."),
        ("rollout: {percent: 0}", 0, "reach 0 nodes, and 4 would wait."),
        ("rollout: {atOnce: 2}", 4, "reach 4 nodes, 2 at a time, and 0 would wait."),
    ] {
        let mut edited = taints(terms);
        edited[0]["metadata"]["generation"] = json!(2);
        let Preview { bounds, summary, hazards, .. } = preview(&nodes, &edited);
        assert!(bounds[0].sentence().contains(sentence), "{}", bounds[0].sentence());
        assert_eq!(
            (summary.changed_nodes, hazards.contains(&TaintEverywhere)),
            (changed, changed == 4),
            "{terms}"
        );
    }
}

#[test]
fn a_percent_that_would_take_keys_away_is_warned_of() {
    let nodes = [node("").after(&[policy("p", SETS_A)]), node("")];
    let warnings = |terms| preview(&nodes, &[policy("p", terms)]).warnings.concat();
    assert!(
        warnings("allNodes: true, labels: {a: new}, percent: 0").contains("from 1 node. To try")
    );
    assert_eq!(
        warnings("nodeSelector: {matchLabels: {x: y1}}, labels: {a: new}, percent: 100"),
        ""
    );
}

#[test]
fn a_problem_is_foreseen_only_where_it_is_new() {
    let policies = [policy("p", SETS_A)];
    let nodes = [node(HAS_A), node(HAS_A).after(&policies), node(""), node(HAS_A)];
    let problems = preview(&nodes, &policies).problems;
    let problems = Vec::from_iter(problems.iter().map(|it| (it.reason, it.nodes.join(" "))));
    assert_eq!(problems, [("KeyTaken", "0 3".into())]);
}

#[test]
fn a_taint_that_evicts_or_is_on_every_node_is_warned_of() {
    let (all, some) = ("allNodes: true", "nodeSelector: {matchLabels: {a: theirs}}");
    let on_host = "allNodes: true, when: 'host.cpu.cores > 0'";
    let evicts = "The taint t:NoExecute would evict pods that lack a toleration from 1 node.";
    for (terms, effect, expected) in [
        (some, "NoSchedule", None),
        (some, "NoExecute", Some(evicts)),
        (all, "NoSchedule", Some("The taint t:NoSchedule would be on every node.")),
        (on_host, "NoSchedule", Some("The taint t:NoSchedule may be on every node.")),
    ] {
        let policies = [policy("p", &format!("{terms}, taints: [{{key: t, effect: {effect}}}]"))];
        let warnings = preview(&[node(HAS_A), node("")], &policies).warnings;
        assert_eq!(warnings, expected.as_slice(), "{terms}");
    }
}

#[test]
fn what_the_groups_do_not_show_is_noted() {
    let newer = r#"metadata: {annotations: {nodeward.dev/ledger: '{"version": 2}'}}"#;
    for (node, terms, uncertain, expected) in [
        (node(""), "allNodes: true", 0, None),
        (node(""), "nodeSelector: {matchLabels: {b: c}}", 0, Some("NodePolicy/p selects no node.")),
        (node(""), "allNodes: true, dryRun: true", 0, Some("NodePolicy/p has dryRun")),
        (node("").paused(), "allNodes: true", 0, Some("A paused node changes only once")),
        (node(newer), "allNodes: true", 1, Some("A ledger is of a newer release")),
        (node(""), "allNodes: true, when: 'host.cpu.cores > 0'", 1, Some("wants is unknown here")),
        (node(""), "allNodes: true, when: 'true', setAfter: 1m", 0, Some("changes waits until")),
    ] {
        let policies = [policy("p", &format!("{terms}, labels: {{a: ours}}"))];
        let Preview { notes, summary, .. } = preview(&[node], &policies);
        assert_eq!(notes.len(), expected.as_slice().len(), "{terms}: {notes:?}");
        assert!(expected.is_none_or(|words| notes[0].contains(words)), "{terms}: {notes:?}");
        assert_eq!(summary.uncertain_nodes, uncertain, "{terms}");
    }
}

#[test]
fn a_start_up_taint_that_would_lose_its_last_owner_is_warned_of_with_its_nodes() {
    let gate = [policy("gate", &format!("{LIFTS_T}, when: 'false'"))];
    let nodes = [node(HAS_T).after(&gate), node("").after(&gate), node(HAS_T).after(&gate)];
    assert_eq!(preview(&nodes, &gate).warnings, [""; 0]);
    let warnings = preview(&nodes, &[]).warnings;
    let expected =
        "On 2 nodes, 0, 2: The start-up taint t:NoSchedule was waiting for NodePolicy/gate";
    assert!(matches!(&warnings[..], [only] if only.starts_with(expected)), "{warnings:?}");
}

#[test]
fn an_overflow_is_foreseen_and_so_is_each_later_policy_that_would_not_fit() {
    let Preview { problems, warnings, groups, .. } =
        preview(&[nearly_full(), node("")], &[large("p")]);
    assert_eq!((problems[0].reason, &*problems[0].nodes), ("NoRoom", &["0".to_owned()][..]));
    assert_eq!(groups[0].nodes, ["1"]);
    assert_eq!(warnings, ["NodePolicy/p would not fit on 1 node."]);

    let later = preview(&[nearly_full().after(&[large("p")])], &[large("q")]);
    assert_eq!(later.warnings, ["NodePolicy/q would not fit on 1 node."]);
}

#[test]
fn each_hazard_is_found_and_no_other() {
    let taint = |effect| format!("taints: [{{key: t, effect: {effect}}}]");
    let some = "nodeSelector: {matchLabels: {a: theirs}}";
    let on_host = "when: host.cpu.cores > 0";
    for (spec, expected) in [
        ("allNodes: true, labels: {b: c}".to_owned(), &[][..]),
        (LIFTS_T.into(), &[]),
        ("allNodes: true, remove: {labels: [a]}".into(), &[Removals]),
        (SETS_A.into(), &[Problems]),
        (format!("{some}, {}", taint("NoExecute")), &[Evictions]),
        (format!("allNodes: true, {}", taint("PreferNoSchedule")), &[TaintEverywhere]),
        (format!("{some}, {on_host}, {}", taint("NoExecute")), &[Evictions, Uncertainty]),
    ] {
        let hazards = preview(&[node(HAS_A), node(HAS_T)], &[policy("p", &spec)]).hazards;
        assert_eq!(Vec::from_iter(hazards), expected, "{spec}");
    }
}
