//! The real readers on made-up hosts, and the features and default labels that come of them.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{build_host, nfd_recordings};

use super::*;
use crate::{
    host::facts,
    snapshot::{
        Answer, Snapshot,
        facts::{FEATURES_DIR, Fact},
        metrics,
    },
    sources::nfd::default_labels::Options,
};

const PREFIX: &str = "feature.node.kubernetes.io/";

fn everything() -> Wanted {
    let mut wanted = Wanted::default();
    FEATURES.iter().for_each(|row| wanted.add(row.0));
    wanted
}

fn for_labels(options: &Options) -> Wanted {
    let mut wanted = Wanted::default();
    options.want_for_labels(&mut wanted);
    options.restrict(&mut wanted);
    wanted
}

fn input(part: Part) -> Input {
    Input::Host("/".into(), part)
}

/// The processor is a fixed one, so that no result depends on the machine that runs the test.
fn read(root: &Path, wanted: &Wanted) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for part in wanted.parts() {
        let fact = facts::read(part, root, FEATURES_DIR.as_ref()).map(|fact| {
            let mut value = fact.to_json();
            match part {
                Part::Cpuid => {
                    value = json!({"vendor": "Intel", "family": 6, "model": 173, "hypervisor": "",
                        "avx10Version": 1, "flags": ["AVX10", "AVX512F", "SSE2"]});
                }
                Part::CpuSecurity => {
                    (value["sgxEpcBytes"], value["tdxGuest"]) = (json!(0), json!(false))
                }
                _ => return fact,
            }
            value.into()
        });
        snapshot.set(input(part), Some(fact.map_or(Answer::Failure, Answer::Host)));
    }
    snapshot
}

fn found(snapshot: &Snapshot, node_name: &str, wanted: Wanted) -> Discovery {
    let (host_root, metrics) = (Path::new("/"), &metrics::Settings::default());
    discover(&Context { node_name, host_root, metrics, snapshot }, &wanted)
}

/// Null if there are none.
fn attributes(features: &Features, feature: &str) -> Value {
    features.attributes_of(feature).map_or(Value::Null, |it| it.iter().collect())
}

/// Only what the default labels ask for is read.
fn labels(root: &Path, options: Value) -> BTreeMap<String, String> {
    let options: Options = serde_json::from_value(options).unwrap();
    let wanted = for_labels(&options);
    let discovery = found(&read(root, &wanted), "n", wanted);
    assert_eq!(discovery.unknown, [].into());
    let labels = options.labels(&discovery.features);
    assert!(
        labels
            .iter()
            .all(|(name, label)| options.possible(label.feature).any(|it| it.contains(name)))
    );
    labels.into_iter().map(|(name, label)| (name, label.value)).collect()
}

#[test]
fn every_recorded_host_has_its_features_and_default_labels() {
    let cases = nfd_recordings("cases.jsonl").unwrap();
    for host in nfd_recordings("hosts.jsonl").unwrap() {
        let (name, root) = (host["name"].as_str().unwrap(), build_host(&host).unwrap());
        let case = cases.iter().find(|case| case["host"] == name).unwrap();
        let mut wanted = everything();
        wanted.retain(|it| !["cpu.cpuid", "cpu.model", "cpu.rdt", "cpu.sst"].contains(&it));
        let ours = found(&read(root.path(), &wanted), name, wanted);
        assert_eq!(ours.unknown, [].into(), "{name}");
        let theirs: Features = serde_json::from_value(case["features"].clone()).unwrap();
        for (feature, ..) in FEATURES {
            let of = |it: &Features| {
                json!([it.flags.get(*feature), attributes(it, feature), it.instances.get(*feature)])
            };
            assert_eq!(of(&ours.features), of(&theirs), "{name}: {feature}");
        }

        let mut ours = labels(root.path(), json!({}));
        // The source refuses the first two, and the recordings leave out what depends on the CPU.
        let others = ["kubernetes.io/", "node-role.", "cpu-cpuid.", "cpu-model.", "cpu-power."];
        ours.retain(|it, _| {
            !others.iter().any(|start| it.trim_start_matches(PREFIX).starts_with(start))
        });
        assert_eq!(json!(ours), case["defaultLabels"], "{name}");
    }
}

const GPU: &str = "sys/bus/pci/devices/0000:01:00.0";

fn server() -> TempDir {
    let mut files = json!({
        "proc/sys/kernel/osrelease": "6.8-rc1+\n",
        "proc/cmdline": "ro\n",
        "proc/modules": "ib_uverbs 1 0 - Live 0x0\nrdma_ucm 1 0 - Loading 0x0\n",
        "proc/swaps": "Filename\n/swap file\n",
        "boot/config-6.8-rc1+": "CONFIG_NO_HZ=y\n# CONFIG_PREEMPT is not set\nCONFIG_HZ=250\nCONFIG_LSM=\"a,b\"\n",
        "lib/modules/6.8-rc1+/modules.builtin": "kernel/drivers/rng-core.ko\n",
        "etc/os-release": "ID=rhel\nVERSION_ID=\"9.4.x\"\nVARIANT=\n",
        "etc/kubernetes/node-feature-discovery/features.d/site":
            "rack=r1\nmemory-swap=no\nfeature.node.kubernetes.io/memory-numa=forced\nbad=a b\n",
        "sys/fs/selinux/enforce": "1",
        "sys/fs/cgroup/misc.capacity": "sev_es 9\nsev 500\n",
        "sys/module/kvm_amd/parameters/sev": "Y\n",
        "sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages": "2\n",
        "sys/kernel/mm/hugepages/hugepages-64kB/nr_hugepages": "0\n",
        "sys/bus/cpu/devices/cpu0/topology/thread_siblings_list": "0,8\n",
        "sys/bus/cpu/devices/cpu0/topology/physical_package_id": "0\n",
        "sys/bus/nd/devices/dax0.0/devtype": "nd_dax\n",
        "sys/block/loop0/queue/rotational": "0\n",
        "sys/class/net/eth0/device/sriov_totalvfs": "8\n",
        "sys/class/net/eth0/device/sriov_numvfs": "0\n",
        "sys/class/net/lo/mtu": "65536\n",
        "sys/bus/usb/devices/1-1/idVendor": "046d\n",
        "sys/bus/usb/devices/1-1/idProduct": "085e\n",
        "sys/bus/usb/devices/1-1/serial": "A1\n",
        "sys/bus/usb/devices/1-1/bDeviceClass": "00\n",
        "sys/bus/usb/devices/1-1/1-1:1.0/bInterfaceClass": "0e\n",
        "sys/bus/usb/devices/1-1/1-1:1.1/bInterfaceClass": "01\n",
    });
    for (device, class, vendor) in
        [(GPU, "0x030200", "0x10de"), ("sys/bus/pci/devices/0000:02:00.0", "0x020700", "0x15b3")]
    {
        let ids = [("class", class), ("vendor", vendor), ("device", "0x2330")];
        for (file, id) in
            ids.into_iter().chain([("subsystem_vendor", vendor), ("subsystem_device", "0x0001")])
        {
            files[format!("{device}/{file}")] = id.into();
        }
    }
    files[format!("{GPU}/sriov_totalvfs")] = "0".into();
    let dirs = ["sys/bus/node/devices/node0", "sys/bus/node/devices/node1"];
    build_host(&json!({"files": files, "dirs": dirs})).unwrap()
}

/// Without the prefix, and without the value if that is "true".
fn shown(labels: BTreeMap<String, String>) -> String {
    let words = labels.iter().map(|(name, value)| format!("{name}={value}"));
    Vec::from_iter(words).join(" ").replace(PREFIX, "").replace("=true", "")
}

#[test]
fn the_options_choose_the_default_labels() {
    let host = server();
    for (options, expected) in [
        (
            json!({}),
            "cpu-cpuid.AVX10_VERSION=1 cpu-cpuid.AVX512F cpu-hardware_multithreading \
             cpu-model.family=6 cpu-model.hypervisor=none cpu-model.id=173 cpu-model.vendor_id=Intel \
             cpu-security.sev.enabled kernel-config.NO_HZ kernel-selinux.enabled \
             kernel-version.full=6.8-rc1 kernel-version.major=6 kernel-version.minor=8 \
             kernel-version.revision= memory-numa=forced memory-nv.dax memory-nv.present memory-swap \
             network-sriov.capable pci-0302_10de.present pci-0302_10de.sriov.capable rack=r1 \
             rdma.available rdma.capable storage-nonrotationaldisk system-os_release.ID=rhel \
             system-os_release.VERSION_ID=9.4.x system-os_release.VERSION_ID.major=9 \
             system-os_release.VERSION_ID.minor=4 usb-0e_046d_085e.present",
        ),
        (
            json!({"labelSources": ["pci"], "pci": {"deviceClassWhitelist": ["02", "0302"], "deviceLabelFields": ["vendor"]}}),
            "pci-10de.present pci-10de.sriov.capable pci-15b3.present",
        ),
        (
            json!({"labelSources": ["usb"], "usb": {"deviceClassWhitelist": ["0E"], "deviceLabelFields": ["device", "vendor"]}}),
            "usb-046d_085e.present",
        ),
        (json!({"labelSources": ["pci"], "pci": {"deviceClassWhitelist": []}}), ""),
        (
            json!({"labelWhiteList": "^kernel-c", "kernel": {"configOpts": ["HZ", "LSM", "PREEMPT"]}}),
            "kernel-config.HZ=250",
        ),
        (
            json!({"labelWhiteList": "cpuid.[^A]", "cpu": {"cpuid": {"attributeWhitelist": ["SSE2"]}}}),
            "cpu-cpuid.SSE2",
        ),
        (
            json!({"labelWhiteList": "cpuid.*[^N]$", "cpu": {"cpuid": {"attributeBlacklist": ["SSE2"]}}}),
            "cpu-cpuid.AVX10 cpu-cpuid.AVX512F",
        ),
        (
            json!({"labelSources": ["all", "-memory"], "labelWhiteList": "^memory"}),
            "memory-numa=forced memory-swap=no",
        ),
        (json!({"featureSources": ["kernel"], "labelSources": ["custom"]}), "rdma.available"),
    ] {
        assert_eq!(shown(labels(host.path(), options.clone())), expected, "{options}");
    }
    for options in
        [json!({"labelSources": ["pcie"]}), json!({"pci": {"deviceLabelFields": ["id"]}})]
    {
        assert!(serde_json::from_value::<Options>(options).is_err());
    }
}

#[test]
fn features_that_no_default_label_shows_are_there_for_rules() {
    let ours = found(&read(server().path(), &everything()), "n1", everything());
    let Features { flags, instances, .. } = &ours.features;
    assert_eq!(json!(flags["kernel.enabledmodule"]), json!(["ib_uverbs", "rdma_ucm", "rng-core"]));
    for (feature, expected) in [
        ("cpu.security", json!({"sev.enabled": "true", "sev.asids": "500"})),
        ("kernel.config", json!({"NO_HZ": "y", "HZ": "250", "LSM": "a,b"})),
        (
            "memory.hugepages",
            json!({"enabled": "true", "hugepages-1Gi": "2", "hugepages-64Ki": "0"}),
        ),
        ("system.name", json!({"nodename": "n1"})),
        ("system.dmiid", Value::Null),
    ] {
        assert_eq!(attributes(&ours.features, feature), expected, "{feature}");
    }
    assert_eq!(json!(instances["network.virtual"]), json!([{"name": "lo", "mtu": "65536"}]));
    let usb = |class| json!({"class": class, "vendor": "046d", "device": "085e", "serial": "A1"});
    assert_eq!(json!(instances["usb.device"]), json!([usb("0e"), usb("01")]));
}

#[test]
fn a_file_that_cannot_be_read_makes_only_its_own_features_unknown() {
    for (file, unknown) in [
        (&*format!("{GPU}/vendor"), "pci.device"),
        (&format!("{GPU}/numa_node"), ""),
        ("boot/config-6.8-rc1+", "kernel.config"),
        ("proc/modules", "kernel.enabledmodule kernel.loadedmodule kernel.version"),
        ("etc/kubernetes/node-feature-discovery/features.d/site", "local.feature local.label"),
        ("sys/class/net/eth0/speed", "network.device"),
        ("sys/bus/usb/devices/1-1/1-1:1.0/bInterfaceClass", "usb.device"),
        ("sys/fs/selinux/enforce", "kernel.selinux"),
    ] {
        let host = server();
        // Not even root can read a link to itself.
        let path = host.path().join(file);
        let _ = fs::remove_file(&path);
        symlink(path.file_name().unwrap(), &path).unwrap();
        let ours = found(&read(host.path(), &everything()), "n", everything());
        assert_eq!(Vec::from_iter(ours.unknown.keys().copied()).join(" "), unknown, "{file}");
        assert!(ours.unknown.values().all(|why| matches!(why, Unknown::Unreadable(_))), "{file}");
    }
}

#[test]
fn a_copy_without_serial_numbers_serves_all_that_does_not_read_them() {
    let (mut snapshot, mut wanted) = (Snapshot::default(), Wanted::default());
    let usb = json!([{"class": "ff", "vendor": "18d1", "device": "9302"}]);
    snapshot.set(input(Part::Usb), Some(Answer::Host(Fact::of_copy(Part::Usb, usb))));
    wanted.add_elements("usb.device", ["vendor"]);
    assert_eq!(found(&snapshot, "n", wanted.clone()).features.instances["usb.device"].len(), 1);
    wanted.add_elements("usb.device", ["serial"]);
    assert_eq!(found(&snapshot, "n", wanted).unknown["usb.device"], Unknown::Unanswered(Part::Usb));
}

#[test]
fn only_the_parts_that_are_wanted_are_read_and_one_without_an_answer_is_unknown() {
    let mut wanted = Wanted::default();
    wanted.add("kernel.config");
    wanted.add("vendor.card");
    assert_eq!(wanted.parts(), [Part::KernelConfig].into());
    let unknown = found(&Snapshot::default(), "n", wanted).unknown;
    assert_eq!(unknown, [("kernel.config", Unknown::Unanswered(Part::KernelConfig))].into());
}
