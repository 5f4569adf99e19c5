//! `nodeward facts` on this machine's kernel, held against the programs that people trust.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use crate::support::*;

/// How many members `host` has.
const PARTS: usize = 32;

/// With a `hostRoot` that has these folders of the machine's, and these files.
fn facts(links: &[&str], files: &[(&str, &str)], args: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    links.iter().for_each(|name| symlink(format!("/{name}"), at(name)).unwrap());
    files.iter().for_each(|(path, text)| write(folder.path(), path, text));
    fs::write(at("config.yaml"), json!({"hostRoot": folder.path()}).to_string()).unwrap();
    let mut command = Command::new(NODEWARD);
    command.env_clear().arg("facts").arg("--config").arg(at("config.yaml")).args(args);
    command.output().unwrap().into()
}

fn ask(words: &str) -> String {
    let output = Command::new("sh").env("LC_ALL", "C").args(["-c", words]).output();
    Ran::from(output.unwrap()).ok().out.trim().to_owned()
}

fn machine() -> Value {
    facts(&["sys", "proc"], &[], &[]).ok().json()
}

#[test]
fn the_kernel_and_the_processors_agree_with_uname_and_lscpu() {
    let host = machine();
    let cpu = &host["cpu"];
    assert_eq!(host["kernel"]["release"], ask("uname -r"));
    let architecture = ask("uname -m").replace("x86_64", "amd64").replace("aarch64", "arm64");
    assert_eq!(cpu["architecture"], architecture);
    for (count, column) in [("threads", "CPU"), ("cores", "CORE"), ("sockets", "SOCKET")] {
        let distinct = ask(&format!("lscpu --parse={column} | grep -v '#' | sort -u | wc -l"));
        assert_eq!(cpu[count].to_string(), distinct, "{count}");
    }
    let field = |name: &str| ask(&format!("lscpu | sed -n 's/^ *{name}: *//p' | head -n 1"));
    assert_eq!(cpu["flags"], json!(field("Flags").split(' ').collect::<BTreeSet<_>>()));
    // For Arm, lscpu has its own table of names for the numbers.
    if cfg!(target_arch = "x86_64") {
        assert_eq!([&cpu["vendor"], &cpu["model"]], [&field("Vendor ID"), &field("Model name")]);
    }
    assert!(host["memoryBytes"].as_u64().unwrap() > 1 << 28);
}

#[test]
fn the_disks_agree_with_lsblk() {
    let listed: Value =
        ask("lsblk --json --bytes --nodeps --sort NAME -o NAME,SIZE,ROTA,RM,TYPE,SUBSYSTEMS,TRAN")
            .parse()
            .unwrap();
    let expected = listed["blockdevices"].as_array().unwrap().iter().filter(|disk| {
        let is_remote = disk["tran"] == "iscsi" || disk["tran"] == "fc";
        disk["type"] == "disk" && disk["subsystems"] != "block" && disk["size"] != 0 && !is_remote
    });
    let row = |disk: &Value, fields: [&str; 4]| fields.map(|field| disk[field].clone());
    let host = machine();
    let disks = host["disks"].as_array().unwrap().iter();
    let disks: Vec<_> =
        disks.map(|disk| row(disk, ["name", "sizeBytes", "rotational", "removable"])).collect();
    assert_eq!(disks, expected.map(|d| row(d, ["name", "size", "rota", "rm"])).collect::<Vec<_>>());
}

#[test]
fn every_part_is_known_documented_and_the_same_at_the_next_reading() {
    let status = include_str!("../../src/host/facts/tests/bootc-status.json");
    let files =
        [("etc/os-release", "ID=debian"), ("run/nodeward/bootc.json", status), ("usr/lib/a", "")];
    let [first, second] = [&[][..], &["-o", "json"]].map(|args| {
        let ran = facts(&["sys", "proc"], &files, args).ok();
        assert_eq!(ran.errors, "");
        let mut host = ran.json();
        // A virtual machine's balloon moves it, which is why the agent does not poll it.
        host["memoryBytes"] = json!(0);
        // Other tests make loop devices and links, and on a hybrid processor the cores differ.
        for pointer in ["/blockDevices", "/virtualInterfaces", "/cpuid/flags"] {
            *host.pointer_mut(pointer).unwrap() = json!([]);
        }
        host
    });
    assert_eq!((first.as_object().unwrap().len(), &first), (PARTS, &second));
    let page = include_str!("../../docs/reference/facts.md");
    for (part, value) in first.as_object().unwrap() {
        let value =
            if ["kernelConfig", "osRelease"].contains(&&**part) { &Value::Null } else { value };
        let fields = value.get(0).unwrap_or(value).as_object().into_iter().flat_map(|o| o.keys());
        for name in fields.chain([part]) {
            assert!(page.contains(&format!("`{name}`")), "{part}: {name}");
        }
    }
}

#[test]
fn an_unknown_part_is_left_out_with_a_warning_that_says_what_to_enable() {
    let ran = facts(&[], &[("etc/nodeward/facts.d/site", "rack=r1\nrow\n")], &[]).ok();
    let mut host = ran.json();
    let asked_directly = host.as_object_mut().unwrap().remove("cpuid").iter().count();
    assert_eq!(host, json!({"incomplete": ["local"], "local": {"rack": "r1"}, "osRelease": {}}));
    let warnings = ran.errors.lines().filter(|line| line.starts_with("warning: ")).count();
    assert_eq!(warnings, PARTS - 1 - asked_directly);
    ran.says("host.disks is unknown: ")
        .says("Make hostRoot show the host's /sys: in the chart, set facts.enabled.")
        .says("/etc/nodeward/facts.d/site, line 2: it has no `=`.");
}

#[test]
fn plan_takes_a_field_that_facts_could_not_read_as_unknown() {
    let files = [
        ("sys/bus/pci/devices/0000:3b:00.0/vendor", "0x10de"),
        ("sys/bus/pci/devices/0000:3b:00.0/device", "0x2331"),
        ("etc/nodeward/facts.d/site", "row"),
    ];
    let saved = facts(&[], &files, &[]).ok().says("Cannot read all of host.pci").says("00.0/class");
    assert_eq!(saved.json()["incomplete"], json!(["pci", "local"]));
    let plan = |expression: &str| {
        let policy = json!({"apiVersion": "nodeward.dev/v1alpha1", "kind": "NodePolicy",
            "metadata": {"name": "p"}, "spec": {"allNodes": true, "labelsFrom": {"k": expression}}});
        let node = "{kind: Node, metadata: {name: a}}";
        let files = [("p.json", &*policy.to_string()), ("nodes", node), ("facts", &saved.out)];
        offline("plan -f p.json --nodes nodes --facts facts", &files)
    };
    plan("host.pci[0].vendor").says("+ label k=10de");
    let held = plan("host.pci[0].?class.orValue('none')");
    assert!(!held.says("`class` of 0000:3b:00.0 in host.pci is not known").out.contains("+ label"));
}

#[test]
fn a_policy_reads_what_node_feature_discovery_sees_and_the_inventory_keeps_its_secrets() {
    let usb = |file: &str| format!("sys/bus/usb/devices/1-1/{file}");
    let host = testbed::build_host(&json!({
        "files": {
            "proc/sys/kernel/osrelease": "6.12.0", "sys/class/net/lo/mtu": "65536",
            usb("idVendor"): "0403", usb("idProduct"): "6001", usb("bDeviceClass"): "ff",
            usb("serial"): "hunter2",
        },
        "gzip": {"proc/config.gz": "CONFIG_HZ=1000\n"},
    }))
    .unwrap();
    let cluster = Cluster::new();
    cluster.install_inventories();
    cluster.register("a", "{}", "[]");
    cluster.policy(
        "p",
        r#"{allNodes: true, when: "host.usb.exists(d, d.serial == 'hunter2')", labelsFrom: {
            hz: host.kernelConfig.HZ, rack: "host.featureFiles.labels.?rack.orValue('none')"}}"#,
    );
    let config =
        json!({"hostRoot": host.path(), "featuresDir": "/var/features", "inventory": true});
    let _agent = cluster.run("a", &config.to_string());
    cluster.await_label("a", "hz", Some("1000"));
    write(host.path(), "var/features/site", "rack=r1\n");
    cluster.await_label("a", "rack", Some("r1"));

    let inventory = cluster.await_inventory("a", |_| true);
    let published = &inventory["spec"]["host"];
    assert_eq!(published["usb"][0]["vendor"], "0403");
    assert!(!inventory.to_string().contains("hunter2"), "{inventory}");
    for part in ["kernelConfig", "virtualInterfaces", "interfaces"] {
        assert_eq!(published.get(part), None, "{part}");
    }
    // A preview must not take the serial number for empty, and foresee that the labels go.
    let plan = cluster.nodeward("plan");
    assert!(!plan.out.contains("- label"), "{}", plan.out);
    let listed = cluster.nodeward("facts -o name --where host.usb[0].?serial.orValue('')==''");
    assert_eq!(listed.ok().says("Unknown on a").out, "");
}
