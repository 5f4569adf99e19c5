//! The source with the planner: taking over, holding keys, lifts, and the commands' reasons.

use std::path::Path;

use super::*;
use crate::{
    host::facts,
    model::{Effect, Key, settings::SourceMode},
    plan::Plan,
    snapshot::{
        TextMap,
        facts::{FEATURES_DIR, Part},
    },
    sources::{
        Source,
        fixture::{Fixture, object, reasons, terminating, with},
        nfd::{Nfd, api::NODE_NAME, explain::why_unclaimed},
        nvidia::Nvidia,
        policy::Policies,
    },
};

const GPU: &str = "sys/bus/pci/devices/0000:01:00.0";
const EXAMPLE: &str = include_str!("../../../../examples/nfd-rule.yaml");
const PRESENT: &str = "feature.node.kubernetes.io/pci-0302_10de.present";

/// An agent on a host with one GPU, whose only default label is for that.
fn agent(metadata: &str) -> Fixture<Nfd> {
    let settings = yaml("{mode: enforce, taints: true, worker: {labelSources: [pci]}}");
    let mut agent = Fixture::new(
        serde_json::from_value(settings).unwrap(),
        &format!("{{metadata: {metadata}}}"),
    );
    agent.config.sources.nfd.mode = SourceMode::Enforce;
    let ids = [
        ("class", "030200"),
        ("vendor", "10de"),
        ("device", "2331"),
        ("subsystem_vendor", "10de"),
        ("subsystem_device", "0001"),
    ];
    let mut files =
        Value::from_iter(ids.map(|(name, id)| (format!("{GPU}/{name}"), format!("0x{id}\n"))));
    files["proc/sys/kernel/osrelease"] = json!("6.8.0\n");
    (files["proc/cmdline"], files["proc/modules"]) = (json!(""), json!(""));
    read_host(&mut agent, testbed::build_host(&json!({"files": files})).unwrap().path());
    agent
}

fn read_host(agent: &mut Fixture<Nfd>, root: &Path) {
    let read = |part| Some((part, facts::read(part, root, FEATURES_DIR.as_ref()).ok()?));
    agent.host = Part::ALL.into_iter().filter_map(read).collect();
}

fn rules(name: &str, rules: &str) -> Value {
    object("NodeFeatureRule", name, &format!("{{rules: {rules}}}"))
}

fn node_feature(namespace: &str, name: &str, spec: &str) -> Value {
    let mut object = with(object("NodeFeature", name, spec), "metadata/namespace", namespace);
    object["metadata"]["labels"][NODE_NAME] = json!("n");
    object
}

fn keys(agent: &Fixture<Nfd>) -> String {
    let ours =
        agent.keys().into_iter().filter(|key| !key.contains("nfd.node.") && !key.contains(PRESENT));
    Vec::from_iter(ours).join(", ").replace("label ", "").replace(DEFAULT_PREFIX, "")
}

fn changes(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(|it| format!("{} {}", it.action.name(), it.key.name())).collect()
}

#[test]
fn keys_follow_the_rules_and_go_with_them() {
    let (mut agent, example) = (agent("{}"), yaml(EXAMPLE));
    agent.pass(std::slice::from_ref(&example));
    assert_eq!(keys(&agent), "example.com/gpu-family=hopper, example.com/gpus=1");
    assert_eq!(agent.label(PRESENT), Some("true"));
    assert!(agent.pass(std::slice::from_ref(&example)).edits.is_empty());
    assert!(!agent.asked.iter().any(|input| input.to_string() == Part::Kernel.to_string()));

    // Only the evaluation can tell which fact this value needs.
    let dynamic = rules(
        "d",
        "[{labelsTemplate: 'k=@kernel.version.minor', matchFeatures: [{feature: system.name}]}]",
    );
    agent.pass(&[terminating(example), dynamic]);
    assert_eq!(keys(&agent), "k=8");
    agent.source.default_labels = false;
    agent.pass(&[]);
    assert_eq!((agent.node.keys.len(), agent.inputs.len()), (0, 2));
}

#[test]
fn a_kernel_option_is_found_by_its_name_in_a_list_or_by_a_pattern() {
    for names in
        ["{op: In, value: [B, X]}", "{op: InRegexp, value: [B]}", "{op: NotIn, value: [A, C]}"]
    {
        let mut agent = agent("{}");
        let options = TextMap::new(vec![("A", "y"), ("B", "y"), ("C", "y")]);
        agent.host.insert(Part::KernelConfig, options.into());
        let rule = format!(
            "[{{name: r, labelsTemplate: '{{{{range .kernel.config}}}}has-{{{{.Name}}}}=1{{{{end}}}}',
                matchFeatures: [{{feature: kernel.config, matchName: {names}}}]}}]"
        );
        agent.pass(&[rules("a", &rule)]);
        assert_eq!(keys(&agent), "has-B=1", "{names}");
    }
}

#[test]
fn a_long_list_of_names_is_within_the_budget_however_many_options_the_kernel_has() {
    let names = Vec::from_iter((0..10_000).map(|n| format!("AN_OPTION_OF_THE_KERNEL_{n}")));
    let mut agent = agent("{}");
    let options = TextMap::new(names.iter().map(|name| (&**name, "y")).collect());
    agent.host.insert(Part::KernelConfig, options.into());
    let rule = format!(
        "[{{labels: {{found: a}}, matchFeatures: [
            {{feature: kernel.config, matchName: {{op: In, value: [{}]}}}}]}}]",
        names[..300].join(", ")
    );
    agent.pass(&[rules("a", &rule)]);
    assert_eq!(keys(&agent), "found=a");
}

#[test]
fn a_search_of_the_kernels_options_copies_none_of_them() {
    let rule = "[{labels: {found: a}, matchFeatures: [
        {feature: kernel.config, matchName: {op: InRegexp, value: ['^OPTION_7$']}}]}]";
    let peak_bytes = |count: usize| {
        let (mut agent, objects) = (agent("{}"), [rules("a", rule)]);
        let names = Vec::from_iter((0..count).map(|n| format!("OPTION_{n}")));
        let options = TextMap::new(names.iter().map(|name| (&**name, "y")).collect());
        agent.host.insert(Part::KernelConfig, options.into());
        let peak = allocation_counter::measure(|| drop(agent.pass(&objects))).bytes_max;
        assert_eq!(keys(&agent), "found=a");
        peak
    };
    let (few, many) = (peak_bytes(10), peak_bytes(10_000));
    assert!(many < few + 10_000, "{few} and {many}");
}

#[test]
fn third_parties_count_in_nfds_order_and_its_workers_object_does_not() {
    let mut agent = agent("{}");
    let label =
        |value: &str| format!("{{labels: {{who: {value}, pci-0302_10de.present: {value}}}}}");
    let mut objects = vec![node_feature("node-feature-discovery", "a", &label("before"))];
    agent.pass(&objects);
    assert_eq!((agent.label(PRESENT), &*keys(&agent)), (Some("true"), "who=before"));
    for (namespace, name) in [("node-feature-discovery", "z"), ("z", "a"), ("a", "b"), ("b", "b")] {
        objects.push(node_feature(namespace, name, &label(&format!("{namespace}.{name}"))));
        agent.pass(&objects);
        assert_eq!(agent.label(PRESENT), Some(&*format!("{namespace}.{name}")));
    }
    let stale = node_feature("elsewhere", "n", &label("stale"));
    objects.push(with(
        stale,
        "metadata/annotations",
        "{nfd.node.kubernetes.io/worker.version: v1}",
    ));
    objects.push(with(
        node_feature("z", "z", &label("other")),
        "metadata/labels",
        &format!("{{{NODE_NAME}: m}}"),
    ));
    assert!(agent.pass(&objects).edits.is_empty());
}

#[test]
fn a_rule_that_fails_keeps_its_keys_and_those_that_rest_on_it() {
    let mut agent = agent("{}");
    let earlier =
        |value| rules("a", &format!("[{{labels: {{example.com/gpus: '0', other: {value}}}}}]"));
    agent.pass(&[earlier("old"), yaml(EXAMPLE)]);
    let broken = yaml(&EXAMPLE.replace(r#"InRegexp, value: ["^03"]"#, "Gt"));
    let plan = agent.pass(&[earlier("new"), broken.clone()]);
    assert_eq!(keys(&agent), "example.com/gpu-family=hopper, example.com/gpus=1, other=new");
    assert_eq!(reasons(&plan), ["InvalidOwner"]);

    agent.write(Key::label("example.com/gpus"), None);
    assert_eq!(
        changes(&agent.pass(&[earlier("new"), broken.clone()])),
        ["repair example.com/gpus"]
    );
    // A term that misses by itself is as certain as ever.
    let mut narrowed = broken;
    narrowed["spec"]["rules"][1]["matchFeatures"]
        .as_array_mut()
        .unwrap()
        .push(json!({"feature": "no.such"}));
    agent.pass(&[narrowed]);
    assert_eq!(keys(&agent), "example.com/gpus=1");

    let plan = agent.pass(&[rules("gpus", "[{newField: 1}]")]);
    assert_eq!((&*keys(&agent), reasons(&plan)), ("example.com/gpus=1", vec!["InvalidOwner"]));
    agent.unreadable.push("NodeFeature");
    assert!(agent.pass(&[]).edits.is_empty());
}

#[test]
fn a_feature_that_cannot_be_read_keeps_its_keys_and_gives_no_new_one() {
    let mut agent = agent("{}");
    let no_gpu = "[{taints: [{key: x/no-gpu, effect: NoSchedule}], matchFeatures: [
        {feature: rule.matched, matchExpressions: {device: {op: DoesNotExist}}}]}]";
    let mut objects = vec![
        yaml(EXAMPLE),
        rules("z", no_gpu),
        rules("k", "[{labels: {k: '@kernel.version.major'}}]"),
    ];
    agent.pass(&objects);
    let before = keys(&agent);
    assert_eq!(before, "example.com/gpu-family=hopper, example.com/gpus=1, k=6");

    // A fact that is still to come is no problem, and one that has failed is.
    agent.host.remove(&Part::Pci);
    let plan = agent.pass(&objects);
    assert!(plan.edits.is_empty() && !plan.owners.is_complete());
    agent.unreadable_facts = vec![Part::Pci, Part::Kernel];
    objects.push(rules("new", "[{labels: {new: 'true'}}]"));
    let plan = agent.pass(&objects);
    assert_eq!(
        (keys(&agent), reasons(&plan)),
        (format!("{before}, new=true"), vec!["HostUnreadable"])
    );
    assert_eq!(agent.label(PRESENT), Some("true"));

    let root = testbed::build_host(&json!({"dirs": ["sys/bus/pci/devices"]})).unwrap();
    read_host(&mut agent, root.path());
    agent.unreadable_facts = vec![Part::Kernel];
    agent.pass(&objects);
    assert_eq!(
        (&*keys(&agent), agent.label(PRESENT)),
        ("k=6, new=true, taint x/no-gpu=\"\":NoSchedule", None)
    );
}

#[test]
fn what_nfd_lists_is_adopted_or_swept_once() {
    let mut agent = agent(
        "{labels: {feature.node.kubernetes.io/pci-0302_10de.present: 'true', feature.node.kubernetes.io/old: a,
            x/failing: a, x/unlisted: a, node-role.kubernetes.io/worker: ''},
          annotations: {nfd.node.kubernetes.io/taints: 'x/t=v:NoSchedule',
            nfd.node.kubernetes.io/feature-labels: 'pci-0302_10de.present,old,x/failing,x/gone,node-role.kubernetes.io/worker'}}",
    );
    agent.write(Key::taint("x/t", Effect::NoSchedule), Some("v"));
    let failing = "[{labels: {x/failing: a}, matchFeatures: [{feature: pci.device, matchName: {op: Gt, value: ['1']}}]}]";
    let plan = agent.pass(&[rules("f", failing)]);
    assert_eq!(changes(&plan), ["sweep feature.node.kubernetes.io/old", "sweep x/t"]);
    assert_eq!(reasons(&plan), ["RuleFailed"]);

    agent.write(Key::label("feature.node.kubernetes.io/old"), Some("by-hand"));
    assert_eq!(changes(&agent.pass(&[])), ["release x/failing"]);
}

#[test]
fn a_takeover_is_completed_after_a_first_write_of_the_status() {
    let mut agent = agent(
        "{labels: {x/old: a, x/failing: a}, annotations: {
            nfd.node.kubernetes.io/feature-labels: 'x/old,x/failing', nfd.node.kubernetes.io/extended-resources: gone}}",
    );
    agent.write(Key::resource("feature.node.kubernetes.io/gone"), Some("1"));
    (agent.config.node_status, agent.one_patch) = (true, true);
    let list = "[{extendedResources: {x/r: '2000'}},
        {labels: {x/failing: a}, matchFeatures: [{feature: pci.device, matchName: {op: In}}]}]";
    let objects = [rules("r", list)];
    assert_eq!(
        changes(&agent.pass(&objects)),
        ["sweep feature.node.kubernetes.io/gone", "set x/r"]
    );
    assert_eq!(changes(&agent.pass(&objects)), [&*format!("set {PRESENT}"), "sweep x/old"]);
    assert!(agent.pass(&objects).edits.is_empty());
    assert_eq!(
        changes(&agent.pass(&[rules("r", "[{extendedResources: {x/r: 2k}}]")])),
        ["release x/failing"]
    );
}

#[test]
fn taints_count_only_when_they_are_on() {
    let mut agent = agent("{annotations: {nfd.node.kubernetes.io/taints: 'x/old:NoSchedule'}}");
    agent.write(Key::taint("x/old", Effect::NoSchedule), Some(""));
    agent.source.taints = false;
    let plan = agent.pass(&[rules(
        "t",
        "[{taints: [{key: x/t, effect: NoSchedule}, {key: bare, effect: NoSchedule}]}]",
    )]);
    assert_eq!((&*keys(&agent), reasons(&plan)), ("taint x/old=\"\":NoSchedule", vec![]));
}

#[test]
fn a_lift_waits_only_for_the_keys_that_cannot_be_decided() {
    let gate = |name, selector: &str| {
        let spec = format!(
            "{{{selector}, startupTaints: [{{key: x/t, effect: NoSchedule}}], when: '{}'}}",
            name == "open"
        );
        object("NodePolicy", name, &spec)
    };
    let failing = rules(
        "f",
        "[{labels: {x/failing: a}, matchFeatures: [{feature: pci.device, matchName: {op: In}}]}]",
    );
    for (label, unlisted, stays) in [
        ("x/failing", false, true),
        ("x/other", false, false),
        ("x/other", true, true),
        ("bare", true, false),
    ] {
        let mut agent = agent("{}");
        let taint = Key::taint("x/t", Effect::NoSchedule);
        agent.write(taint.clone(), Some(""));
        agent.beside = Some(Box::new(Policies::default()));
        agent.source.taints = false;
        agent.unreadable.extend(unlisted.then_some("NodeFeatureRule"));
        let shut = gate("shut", &format!("nodeSelector: {{matchLabels: {{{label}: a}}}}"));
        agent.pass(&[failing.clone(), gate("open", "allNodes: true"), shut]);
        assert_eq!(agent.node.get(&taint).is_some(), stays, "{label} {unlisted}");
    }
}

#[test]
fn nvidia_sees_the_gpu_label_that_nfd_claims() {
    let mut agent = agent("{}");
    agent.beside = Some(Box::new(Nvidia::default()));
    let objects = [object("ClusterPolicy", "p", "{}")];
    agent.pass(&objects);
    assert_eq!(agent.label("nvidia.com/gpu.deploy.driver"), Some("true"));
    // Both are repaired at once, and no grace begins for the label that was gone.
    [PRESENT, "nvidia.com/gpu.deploy.driver"]
        .into_iter()
        .for_each(|it| agent.write(Key::label(it), None));
    let plan = agent.pass(&objects);
    assert_eq!((plan.changes.len(), plan.deadline), (2, None));
}

#[test]
fn explain_names_the_rule_behind_a_key_and_the_term_in_its_way() {
    let mut agent = agent("{}");
    let rule = |key: &str, term: &str| {
        format!("{{name: {key}, labels: {{x/{key}: a}}, matchFeatures: [{term}]}}")
    };
    let list = [
        rule("one", "{feature: pci.device, matchExpressions: {class: {op: Exists}, vendor: {op: In, value: ['1002']}}}"),
        rule("value", "{feature: kernel.version, matchExpressions: {major: {op: Gt, value: ['6']}}}"),
        rule("name", "{feature: kernel.version, matchName: {op: In, value: [patch]}}"),
        rule("absent", "{feature: vendor.card}"),
        "{name: first, labels: {x/both: a, x/dynamic: '@a.b.c'}}, {name: second, labels: {x/both: b}}".into(),
    ];
    let objects = [rules("r", &format!("[{}]", list.join(", ")))];
    agent.pass(&objects);
    let snapshot = agent.answer(&objects);
    let context = agent.config.context("n", &snapshot);
    for (name, words) in [
        (
            "x/one",
            r#"The rule "one" of NodeFeatureRule/r does not match: no pci.device has vendor In [1002]."#,
        ),
        ("x/value", "kernel.version needs major Gt [6], but it is 6"),
        ("x/name", "no name in kernel.version satisfies In [patch]"),
        ("x/absent", "the node has no feature vendor.card"),
        (
            "x/both",
            r#"gives label x/both=a, but the rule "second" of NodeFeatureRule/r comes later"#,
        ),
        ("x/dynamic", "no such attribute"),
    ] {
        let reasons = why_unclaimed(&agent.source, &context, name);
        assert!(reasons.len() == 1 && reasons[0].contains(words), "{reasons:?}");
    }
    assert_eq!(
        agent.source.origins(&context)[&Key::label(PRESENT)],
        "default labels of pci.device"
    );
}

#[test]
fn what_only_nodeward_cannot_apply_changes_no_value_and_brings_no_taint() {
    let earlier = rules("a", "[{labels: {x/tier: basic}}]");
    let later = rules(
        "z",
        "[{taints: [{key: x/no-tier, effect: NoSchedule}], matchFeatures: [
            {feature: rule.matched, matchExpressions: {x/gpu: {op: DoesNotExist}}}]}]",
    );
    let gold = "labelsTemplate: \"x/tier={{ `gold` }}\\nx/gpu=true\", matchFeatures: [{feature: pci.device}]";
    for broken in [format!("{gold}, newField: 1"), gold.replace("`gold`", "`gold` | kebabcase")] {
        let mut agent = agent("{}");
        let with =
            |rule: &str| [earlier.clone(), rules("m", &format!("[{{{rule}}}]")), later.clone()];
        agent.pass(&with(gold));
        let plan = agent.pass(&with(&broken));
        assert_eq!(
            (&*keys(&agent), reasons(&plan)),
            ("x/gpu=true, x/tier=gold", vec!["InvalidOwner"]),
            "{broken}"
        );
    }
}
