//! What delays a lift that every owner which selects the node now would allow, and what does not.

use super::*;
use crate::sources::{
    Source, bootc::Bootc, cluster_api::ClusterApi, fixture::yaml, lvms::Lvms, nvidia::Nvidia,
    tas::Tas,
};

const NAMES: &str = "startupTaints: [{key: boot, effect: NoSchedule}]";
/// It is shut once it selects the node.
const GATE: &str = "nodeSelector: {matchLabels: {gpu: 'true'}}, when: 'false'";
const LATE: &str = "allNodes: true, when: 'true', setAfter: 1m";
const GPU: &str = "labels: {gpu: 'true'}";

/// A policy that lets the taint go, the gate, and the others.
fn policies(gate: &str, others: &[&str]) -> Vec<Value> {
    let base = policy("base", &format!("{{allNodes: true, labels: {{k: base}}, {NAMES}}}"));
    let others = others.iter().enumerate();
    let others = others.map(|(n, spec)| policy(&format!("other-{n}"), &format!("{{{spec}}}")));
    [base, policy("gate", &format!("{{{gate}, {NAMES}}}"))].into_iter().chain(others).collect()
}

fn is_lifted(gate: &str, others: &[&str]) -> bool {
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&policies(gate, others));
    !is_closed(&fixture)
}

#[test]
fn a_lift_waits_for_an_owner_that_may_yet_set_the_label_that_brings_in_a_gate() {
    for (state, waits) in [
        (LATE, true),
        ("allNodes: true, spread: 24h", true),
        ("allNodes: true, when: metrics.load > 1", true),
        ("allNodes: true, when: size(host.pci) > 0", true),
        ("allNodes: true, when: 1 / 0 == 1", true),
        ("allNodes: true, addedLater: true", true),
        ("allNodes: true, when: 'false', setAfter: 1m", false),
        ("allNodes: true, dryRun: true", false),
        ("allNodes: true, percent: 0, when: metrics.load > 1", false),
        ("nodeSelector: {matchLabels: {pool: b}}, when: metrics.load > 1", false),
    ] {
        assert_eq!(is_lifted(GATE, &[&format!("{state}, {GPU}")]), !waits, "{state}");
    }
}

#[test]
fn it_waits_only_for_keys_on_which_a_gate_depends() {
    let unpooled =
        "nodeSelector: {matchExpressions: [{key: pool, operator: DoesNotExist}]}, when: 'false'";
    let needs_vendor = "nodeSelector: {matchLabels: {pci/10de: 'true'}}, when: 'false'";
    let reads_a_resource =
        "allNodes: true, when: \"!node.?status.?allocatable[?'a/r'].hasValue()\"";
    let reads_gpu = "allNodes: true, when: '!has(node.metadata.labels.gpu)'";
    for (gate, late_keys, waits) in [
        (GATE, GPU, true),
        (GATE, "labelsFrom: {gpu: node.metadata.labels.pool}", true),
        (GATE, "labels: {gpu: 'false'}", false),
        (GATE, "annotationsFrom: {gpu: '1'}", false),
        (needs_vendor, "labelSets: [{prefix: pci/, from: '[]'}]", true),
        (needs_vendor, "labelSets: [{prefix: usb/, from: '[]'}]", false),
        (
            needs_vendor,
            "labelSets: [{prefix: pci/, from: '[]'}], remove: {labels: [pci/10de]}",
            false,
        ),
        (
            "allNodes: true, when: size(node.metadata.labels) < 9",
            "labelSets: [{prefix: a/, from: '[]'}]",
            true,
        ),
        (reads_a_resource, "resources: {a/r: 1}", true),
        (reads_a_resource, "resourcesFrom: {a/s: '1'}", false),
        (GATE, "labels: {other: 'true'}", false),
        (GATE, "annotations: {gpu: 'true'}", false),
        ("nodeSelector: {matchLabels: {gpu: 'true', pool: b}}, when: 'false'", GPU, false),
        (&format!("{GATE}, dryRun: true"), GPU, false),
        (unpooled, "remove: {labels: [pool]}", true),
        (unpooled, GPU, false),
        (reads_gpu, GPU, true),
        (reads_gpu, "labels: {other: 'true'}", false),
        ("allNodes: true, when: size(node.metadata.labels) < 9", "labels: {other: ''}", true),
        // It would set the taint, or take a key from an owner that names it.
        (GATE, "taints: [{key: boot, effect: NoSchedule}]", true),
        (GATE, "taints: [{key: other, effect: NoSchedule}]", false),
        (GATE, "priority: 1, labels: {k: other}", true),
        (GATE, "priority: 1, labels: {k: base}", false),
        (GATE, "priority: -1, labels: {k: other}", false),
    ] {
        let late = format!("{LATE}, {late_keys}");
        assert_eq!(is_lifted(gate, &[&late]), !waits, "{gate} beside {late_keys}");
    }
}

#[test]
fn doubt_passes_along_a_chain_and_ends_with_its_cause() {
    let chain = [
        &*format!("{LATE}, labels: {{first: ''}}"),
        "nodeSelector: {matchLabels: {first: ''}}, labels: {second: ''}",
        "nodeSelector: {matchLabels: {second: ''}}, labels: {gpu: 'true'}",
    ];
    assert!(is_lifted(GATE, &[chain[0], chain[2]]));
    for (gate, stays) in [(GATE, true), ("nodeSelector: {matchLabels: {gpu: 'true'}}", false)] {
        let (mut fixture, objects) =
            (Fixture::new(Policies::default(), NODE), policies(gate, &chain));
        let plan = fixture.pass(&objects);
        assert!(plan.waiting[&boot()].starts_with("NodePolicy/other-0"), "{:?}", plan.waiting);
        fixture.after(SECOND * 60, &objects);
        assert_eq!((fixture.label("gpu"), is_closed(&fixture)), (Some("true"), stays));
    }
}

#[test]
fn a_source_that_has_not_listed_delays_only_a_gate_that_depends_on_its_keys() {
    type Make = fn() -> Box<dyn Source>;
    let selects = |label| {
        let requirement = format!("{{key: {label}, operator: Exists}}");
        format!("nodeSelector: {{matchExpressions: [{requirement}]}}, when: 'false'")
    };
    let machines: Make = || {
        let settings = yaml("{namespace: ns, clusterName: c}");
        Box::new(serde_json::from_value::<ClusterApi>(settings).unwrap())
    };
    let unwiped =
        "allNodes: true, when: \"!('nodeward.dev/wiped-devices' in node.metadata.annotations)\"";
    let sources: [(Make, _, _); 6] = [
        (|| Box::<Bootc>::default(), "BootcNodePool", selects("bootc.dev/managed")),
        (|| Box::<Nvidia>::default(), "ClusterPolicy", selects("nvidia.com/gpu.present")),
        (|| Box::<Tas>::default(), "TASPolicy", selects("telemetry.aware.scheduling.p/hot")),
        (|| Box::<Tas>::default(), "TASPolicy", selects("name-of-a-policy")),
        (|| Box::<Lvms>::default(), "LVMVolumeGroup", unwiped.into()),
        (machines, "Machine", selects("node-role.kubernetes.io/worker")),
    ];
    for (source, kind, dependent) in sources {
        for (gate, waits) in [(selects("example.com/other"), false), (dependent, true)] {
            let (mut fixture, objects) =
                (Fixture::new(Policies::default(), NODE), policies(&gate, &[]));
            (fixture.beside, fixture.unreadable) = (Some(source()), vec![kind]);
            fixture.pass(&objects);
            assert_eq!(is_closed(&fixture), waits, "{gate}");
            fixture.unreadable.clear();
            fixture.pass(&objects);
            // A Machine that is not found may be about to get its node's provider ID.
            assert_eq!(is_closed(&fixture), waits && kind == "Machine", "{gate}");
        }
    }
}

#[test]
fn doubt_passes_through_the_selector_of_another_source() {
    let gate = "nodeSelector: {matchLabels: {bootc.dev/managed: ''}}, when: 'false'";
    for (selected, waits) in [("gpu", true), ("other", false)] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        fixture.beside = Some(Box::<Bootc>::default());
        let mut objects = policies(gate, &[&format!("{LATE}, {GPU}")]);
        let spec = format!("{{nodeSelector: {{matchLabels: {{{selected}: 'true'}}}}}}");
        objects.push(object("BootcNodePool", "pool", &spec));
        fixture.pass(&objects);
        assert_eq!(is_closed(&fixture), waits, "{selected}");
    }
}
