use serde_json::Value;

use super::{labels::deploy, *};
use crate::sources::fixture::{Fixture, object, reasons, terminating, with, younger};

const GPU: &str = "feature.node.kubernetes.io/pci-10de.present: 'true'";
const CONTAINER: &str = "client container-toolkit dcgm dcgm-exporter device-plugin driver gpu-feature-discovery \
    node-status-exporter operator-validator";
const DRA: &str = "dcgm-dra dcgm-exporter-dra dra-driver dra-validator driver";
const MIG: &str = "{migManager: {config: {default: all-disabled}}}";

/// `labels` are under `nvidia.com/`, written `name=value`.
fn node(gpu: bool, labels: &str) -> Fixture<Nvidia> {
    let mut fixture = Fixture::new(
        Nvidia::default(),
        &format!("metadata: {{labels: {{{}}}}}", if gpu { GPU } else { "" }),
    );
    for (name, value) in labels.split_whitespace().filter_map(|label| label.split_once('=')) {
        fixture.write(key(name), Some(value));
    }
    fixture
}

fn policy(spec: &str) -> Value {
    object("ClusterPolicy", "policy", spec)
}

fn gpu_cluster() -> Value {
    object("GPUCluster", "gpu-cluster", "{}")
}

fn pod(phase: &str, claims: &str) -> Value {
    with(
        object("Pod", "job", &format!("{{nodeName: 'n', resourceClaims: {claims}}}")),
        "status/phase",
        phase,
    )
}

/// The operands whose label is `true`.
fn deployed(fixture: &Fixture<Nvidia>) -> String {
    let on =
        labels::known().into_iter().filter(|name| fixture.node.get(&deploy(name)) == Some("true"));
    on.collect::<Vec<_>>().join(" ")
}

#[test]
fn each_workload_has_its_set_and_the_rest_go() {
    let sandbox = |rest| policy(&format!("{{sandboxWorkloads: {{enabled: true, {rest}}}}}"));
    let passthrough =
        "cc-manager client kata-manager sandbox-device-plugin sandbox-validator vfio-manager";
    let kata =
        "cc-manager client kata-manager kata-sandbox-device-plugin sandbox-validator vfio-manager";
    let vgpu = "cc-manager client sandbox-device-plugin sandbox-validator vgpu-device-manager vgpu-manager";
    for (singleton, labels, expected) in [
        (policy("{}"), "gpu.deploy.vfio-manager=true", CONTAINER),
        (terminating(policy("{}")), "", CONTAINER),
        (
            policy("{sandboxWorkloads: {defaultWorkload: vm-vgpu}}"),
            "gpu.workload.config=vm-vgpu",
            CONTAINER,
        ),
        (sandbox(""), "gpu.workload.config=bogus", CONTAINER),
        (
            sandbox(""),
            "gpu.workload.config=vm-passthrough gpu.deploy.mig-manager=true",
            passthrough,
        ),
        (sandbox("mode: kata"), "gpu.workload.config=vm-passthrough", kata),
        (sandbox("mode: kata, defaultWorkload: vm-vgpu"), "gpu.workload.config=bogus", vgpu),
        (sandbox("defaultWorkload: vm-vgpu"), "gpu.workload.config=container", CONTAINER),
        (policy("{}"), "gpu.deploy.operands=false gpu.deploy.driver=true", ""),
        (gpu_cluster(), "gpu.deploy.operands=false gpu.deploy.dcgm=true", DRA),
        (gpu_cluster(), "gpu.deploy.vgpu-manager=true", &format!("{DRA} vgpu-manager")),
    ] {
        let mut fixture = node(true, labels);
        let objects = [singleton];
        fixture.pass(&objects);
        assert_eq!(
            (&*deployed(&fixture), fixture.label("nvidia.com/gpu.present")),
            (expected, Some("true")),
            "{labels}"
        );
        assert!(fixture.pass(&objects).edits.is_empty());
    }
}

#[test]
fn deleting_the_singleton_takes_our_values_and_leaves_the_users() {
    let theirs = "gpu.deploy.dcgm=false gpu.deploy.nvsm=true mig.capable=true";
    let mut fixture = node(
        true,
        &format!("{theirs} gpu.present=false gpu.deploy.client=true gpu.deploy.device-plugin="),
    );
    fixture.pass(&[policy(MIG)]);
    assert_eq!(fixture.node.get(&deploy("device-plugin")), Some("true"));
    fixture.write(deploy("driver"), Some("paused-for-driver-upgrade"));
    assert_eq!(fixture.pass(&[policy(MIG)]).changes, []);
    fixture.pass(&[]);
    let expected = node(
        true,
        &format!("{theirs} gpu.deploy.driver=paused-for-driver-upgrade mig.config=all-disabled"),
    );
    assert_eq!(fixture.node.keys, expected.node.keys);
}

#[test]
fn a_node_without_a_gpu_loses_its_operands_and_is_otherwise_never_written() {
    let mut fixture = node(
        false,
        "gpu.present=true gpu.deploy.driver=false gpu.deploy.dra-driver=true gpu.deploy.nvsm=true",
    );
    for _ in 0..2 {
        fixture.pass(&[policy(MIG)]);
        assert_eq!(
            fixture.keys(),
            ["label nvidia.com/gpu.deploy.nvsm=true", "label nvidia.com/gpu.present=false"]
        );
    }
    for labels in ["", "gpu.present=false mig.capable=true"] {
        assert!(node(false, labels).pass(&[policy(MIG)]).edits.is_empty());
    }
}

#[test]
fn a_mig_capable_gpu_gets_the_manager_and_a_first_configuration() {
    // The policy and the labels, then the mig-manager label and mig.config.
    for (spec, labels, manager, config) in [
        (MIG, "gpu.product=NVIDIA-H100-PCIe", Some("true"), Some("all-disabled")),
        (MIG, "gpu.product=nvidia-a30", Some("true"), Some("all-disabled")),
        (MIG, "gpu.product=Tesla-T4", None, None),
        (MIG, "gpu.product=Tesla-T4 mig.capable=true", Some("true"), Some("all-disabled")),
        (MIG, "gpu.product=A100 mig.capable=false", None, None),
        (MIG, "mig.capable=true vgpu.host-driver-version=550", None, None),
        (MIG, "mig.capable=true vgpu.host-driver-version=", Some("true"), Some("all-disabled")),
        (
            MIG,
            "mig.capable=true mig.config=all-1g.5gb gpu.deploy.mig-manager=",
            Some(""),
            Some("all-1g.5gb"),
        ),
        (MIG, "gpu.deploy.mig-manager=true", Some("true"), None),
        (MIG, "mig.capable=true gpu.deploy.operands=false", None, Some("all-disabled")),
        ("{}", "mig.capable=true", Some("true"), None),
        (
            "{migManager: {enabled: false, config: {default: all-disabled}}}",
            "mig.capable=true",
            Some("true"),
            None,
        ),
    ] {
        let mut fixture = node(true, labels);
        fixture.pass(&[policy(spec)]);
        assert_eq!(
            (fixture.node.get(&deploy("mig-manager")), fixture.label("nvidia.com/mig.config")),
            (manager, config),
            "{labels}"
        );
    }
    let mut fixture = node(true, "mig.capable=true");
    fixture.pass(&[gpu_cluster()]);
    assert_eq!(fixture.label("nvidia.com/mig.config"), None);
}

#[test]
fn the_oldest_cluster_policy_counts_and_a_handover_drops_nothing() {
    let vgpu = object(
        "ClusterPolicy",
        "a",
        "{sandboxWorkloads: {enabled: true, defaultWorkload: vm-vgpu}}",
    );
    let mut fixture = node(true, "");
    fixture.pass(&[
        younger(vgpu),
        policy("{}"),
        object("ClusterPolicy", "z", "{sandboxWorkloads: 1}"),
    ]);
    assert_eq!(deployed(&fixture), CONTAINER);
    assert_eq!(fixture.pass(&[object("ClusterPolicy", "next", "{}")]).changes, []);
}

#[test]
fn an_unknown_singleton_holds_every_label_even_its_predecessors() {
    let next = |spec| object("ClusterPolicy", "next", spec);
    for (objects, reason) in [
        (vec![next("{}"), gpu_cluster()], "TwoSingletons"),
        (vec![next("{sandboxWorkloads: 1}")], "InvalidOwner"),
    ] {
        let mut fixture = node(true, "");
        fixture.pass(&[policy("{}")]);
        let plan = fixture.pass(&objects);
        assert_eq!(
            (plan.changes.len(), reasons(&plan)[0], fixture.label("nodeward.dev/state")),
            (0, reason, Some("problem"))
        );
        assert!(node(false, "").pass(&objects).edits.is_empty());
    }
}

#[test]
fn the_dra_driver_stays_while_a_pod_with_claims_may_need_it() {
    let claims = "[{name: gpu}]";
    for successor in [None, Some(policy("{}"))] {
        for (pods, stays) in [
            (Some(pod("Running", claims)), true),
            (Some(pod("Pending", claims)), true),
            (Some(terminating(pod("Succeeded", claims))), true),
            (None, true),
            (Some(pod("Failed", claims)), false),
            (Some(pod("Running", "[]")), false),
            (Some(with(pod("Running", claims), "spec/nodeName", "other")), false),
        ] {
            let watches_pods = |fixture: &Fixture<Nvidia>| {
                fixture.asked.iter().any(|input| input.to_string() == "Pod objects")
            };
            let mut fixture = node(true, "");
            fixture.pass(&[gpu_cluster()]);
            fixture.pass(&[gpu_cluster()]);
            assert!(!watches_pods(&fixture));

            fixture.unreadable.extend(pods.is_none().then_some("Pod"));
            let plan = fixture.pass(&Vec::from_iter(successor.clone().into_iter().chain(pods)));
            assert_eq!(deployed(&fixture).contains("dra-driver"), stays);
            let reason = if fixture.unreadable.is_empty() { "DevicesInUse" } else { "PodsUnknown" };
            assert_eq!(reasons(&plan), Vec::from_iter(stays.then_some(reason)));
            assert!(!deployed(&fixture).contains("dra-validator"));

            fixture.unreadable.clear();
            for _ in 0..2 {
                fixture.pass(successor.as_slice());
            }
            assert!(!deployed(&fixture).contains("dra-driver") && !watches_pods(&fixture));
        }
    }
}

#[test]
fn a_gpu_is_found_by_its_label_or_by_its_pci_device() {
    for (device, gpu) in [
        ("10de", true),
        ("0300_10de", true),
        ("0302_10de", true),
        ("0200_10de", false),
        ("0300_1002", false),
    ] {
        let mut fixture = node(false, "");
        fixture.write(
            Key::label(&format!("feature.node.kubernetes.io/pci-{device}.present")),
            Some("true"),
        );
        fixture.pass(&[policy("{}")]);
        assert_eq!(fixture.label("nvidia.com/gpu.present").is_some(), gpu, "{device}");
    }

    // sysfs decides instead of the labels, and holds them while it cannot be read.
    let mut fixture = node(true, "");
    fixture.source.detect = Detect::Pci;
    for (device, expected) in [
        (Some(("10de", "0403")), None),
        (Some(("10de", "0302")), Some("true")),
        (None, Some("true")),
        (Some(("1002", "0300")), Some("false")),
        (Some(("10de", "0300")), Some("true")),
    ] {
        let pci =
            device.map(|(vendor, class)| serde_json::json!([{"vendor": vendor, "class": class}]));
        fixture.host = pci.map(|pci| (Part::Pci, pci.into())).into_iter().collect();
        fixture.pass(&[policy("{}")]);
        assert_eq!(fixture.label("nvidia.com/gpu.present"), expected, "{device:?}");
    }
}

#[test]
fn explain_names_the_evidence_by_which_there_is_no_gpu() {
    for (detect, words) in [(Detect::Labels, "No label of"), (Detect::Pci, "PCI devices")] {
        let (mut fixture, objects) = (node(false, ""), [policy("{}")]);
        fixture.source.detect = detect;
        fixture.host.insert(Part::Pci, serde_json::json!([]).into());
        fixture.pass(&objects);
        let why = fixture.why_unclaimed(&objects, "nvidia.com/gpu.present").concat();
        assert!(why.contains(words), "{why}");
    }
}

#[test]
fn a_device_that_cannot_be_read_holds_the_labels_only_if_it_could_be_the_one_gpu() {
    let gpu = "{vendor: 10de, class: '0302'}";
    // Nothing is expected where the labels must stay as they were.
    for (devices, expected) in [
        ("{vendor: 10de}".to_owned(), None),
        ("{class: '0300'}".to_owned(), None),
        ("{vendor: '8086'}, {}".to_owned(), None),
        ("{vendor: '8086'}, {class: '0200'}".to_owned(), Some(false)),
        (format!("{{}}, {gpu}"), Some(true)),
    ] {
        for had_gpu in [false, true] {
            let mut fixture = node(false, "");
            fixture.source.detect = Detect::Pci;
            for devices in [if had_gpu { gpu } else { "" }, &devices] {
                let pci = crate::sources::fixture::yaml(&format!("[{devices}]"));
                fixture.host.insert(Part::Pci, pci.into());
                fixture.pass(&[policy("{}")]);
            }
            let has_gpu = fixture.label("nvidia.com/gpu.present") == Some("true");
            assert_eq!(has_gpu, expected.unwrap_or(had_gpu), "{devices}");
        }
    }
}

#[test]
fn the_labels_of_a_gpu_outlast_five_minutes_without_the_label_that_shows_it() {
    let (objects, found) = ([policy("{}")], gpu_labels()[0].clone());
    let mut fixture = node(true, "gpu.deploy.dcgm=false");
    fixture.pass(&objects);
    // Seconds later, whether the label is there, and whether that is a write.
    for (seconds, is_found, writes) in [
        (600, false, false),
        (299, false, false),
        (0, true, false),
        (600, false, false),
        (299, false, false),
        (1, false, true),
    ] {
        assert_eq!(fixture.node.get(&deploy("dcgm")), Some("false"));
        fixture.write(found.clone(), is_found.then_some("true"));
        let plan = fixture.after(Duration::from_secs(seconds), &objects);
        assert_eq!(!plan.edits.is_empty(), writes, "{seconds} {is_found}");
    }
    assert_eq!(deployed(&fixture), "");
}

#[test]
fn neither_a_label_that_denies_the_gpu_nor_a_deletion_waits_for_the_grace() {
    for (label, objects) in [(Some("false"), vec![policy("{}")]), (None, Vec::new())] {
        let mut fixture = node(true, "");
        fixture.pass(&[policy("{}")]);
        fixture.write(gpu_labels()[0].clone(), label);
        fixture.carry_on(&objects);
        assert_eq!(deployed(&fixture), "", "{label:?}");
    }
}
