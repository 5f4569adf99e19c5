//! What a release has stored or printed, as kept in `tests/fixtures`. Those files never change:
//! a later release must read them whole, and print at least what they have.

use std::fs;

use serde_json::{Value, json};
use testbed::EveryFeature;

use crate::{inventory::inventory_of, support::*};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()
}

/// The policies, and a Node that an agent has brought up to date with them.
fn scene() -> Cluster {
    let cluster = Cluster::new();
    let mut node = fixture("node-ledger-1.json");
    for policy in objects(&fixture("nodepolicy-v1alpha1.yaml")) {
        let stored = cluster.api.create(&policy).unwrap()["metadata"].take();
        let [name, uid] = ["name", "uid"].map(|field| stored[field].as_str().unwrap());
        node = node.replace(&format!("uid-of-{name}"), uid);
    }
    cluster.api.create(&node.parse().unwrap()).unwrap();
    cluster
}

#[test]
fn a_stored_ledger_needs_no_write_and_gives_everything_back() {
    let cluster = scene();
    let config = fixture("config.yaml");
    cluster.run("worker-1", &config).stop();
    assert_eq!(cluster.writes("worker-1"), 0);
    cluster.nodeward("cleanup --all").ok();
    let node = cluster.node("worker-1");
    let left = "{example.com/pool: storage, example.com/storage: slow, example.com/tier: silver, example.com/kept: 'yes'}";
    assert_eq!((labels(&node), taints(&node)), (yaml(left), vec!["example.com/not-ready"]));
    assert_eq!(node["metadata"]["annotations"], Value::Null);
}

/// Fields may be added, and sentences may be reworded.
fn assert_has(report: &Value, sample: &Value, path: &str) {
    match (report, sample) {
        (Value::Object(_), Value::Object(members)) => {
            for (name, member) in members {
                let own = report.get(name).unwrap_or_else(|| panic!("{path}.{name} is missing"));
                assert_has(own, member, &format!("{path}.{name}"));
            }
        }
        (Value::Array(own), Value::Array(items)) if own.len() == items.len() => {
            own.iter()
                .zip(items)
                .for_each(|(own, item)| assert_has(own, item, &format!("{path}[]")));
        }
        (Value::String(_), Value::String(text)) if text.matches(' ').count() > 2 => {}
        _ => assert_eq!(report, sample, "{path}"),
    }
}

#[test]
fn saved_facts_are_read() {
    let (policy, node) = (
        policy("p", yaml("{allNodes: true, labelsFrom: {k: host.os.id}}")),
        "{kind: Node, metadata: {name: a}}",
    );
    let files = [
        ("p.json", &*policy.to_string()),
        ("nodes", node),
        ("facts", &*fixture("reports/facts.json")),
    ];
    offline("plan -f p.json --nodes nodes --facts facts", &files).exits(2).says("+ label k=centos");
}

#[test]
fn every_report_has_what_it_had() {
    let cluster = scene();
    cluster.register("worker-2", "{example.com/pool: storage, example.com/tier: bronze}", "[]");
    let bad = policy("bad", json!({"allNodes": true, "labels": {"a": 1, "kubernetes.io/b": ""}}));
    let files = [("bad.json", &*bad.to_string()), ("other.yaml", "kind: Pod")];
    for (name, words) in [
        ("status", "status"),
        ("plan", "plan --delete every-field"),
        ("explain", "explain worker-1"),
        ("validate", "validate bad.json other.yaml"),
        ("cleanup", "cleanup --all --dry-run"),
        ("facts-all", "facts --all"),
        ("enroll", "enroll worker-1"),
    ] {
        if name == "facts-all" {
            cluster.install_inventories();
            cluster.api.create(&inventory_of(&cluster.node("worker-1"))).unwrap();
        }
        let report = cluster.nodeward_with(&format!("{words} -o json"), &files);
        assert_has(
            &report.json(),
            &fixture(&format!("reports/{name}.json")).parse().unwrap(),
            name,
        );
    }
}

/// The second release's owners, and what an agent stored for them after a reboot.
/// Returns the agent's configuration too.
fn second_scene(host: &Host) -> (Cluster, String) {
    let cluster = Cluster::new();
    cluster.install("nfd").unwrap();
    cluster.install_inventories();
    // The server chooses each UID, so the files have a mark in its place.
    let mut uids = Vec::new();
    let files = ["owners.yaml", "node.json", "slots.json", "inventory.json"];
    for object in files.iter().flat_map(|file| objects(&fixture(&format!("release-2/{file}")))) {
        let object = with_uids(&object.to_string(), &uids);
        cluster.api.try_create(&object).unwrap();
        uids.push(cluster.api.create(&object).unwrap()["metadata"].take());
    }
    // The ledger names a slot, which had to be made after the Node.
    let node = with_uids(&fixture("release-2/node.json"), &uids);
    cluster.set_annotation("worker-1", LEDGER, node["metadata"]["annotations"][LEDGER].as_str());
    let config = format!("{}hostRoot: {}", fixture("release-2/config.yaml"), host.root().display());
    (cluster, config)
}

fn with_uids(json: &str, stored: &[Value]) -> Value {
    let fill = |json: String, metadata: &Value| {
        let [name, uid] = ["name", "uid"].map(|field| metadata[field].as_str().unwrap());
        json.replace(&format!("<uid of {name}>"), uid)
    };
    stored.iter().fold(json.to_owned(), fill).parse().unwrap()
}

#[test]
fn what_the_second_release_stored_is_reported_as_it_was_needs_no_write_and_is_given_back() {
    let mut host = Host::new();
    host.reboot();
    let (cluster, config) = second_scene(&host);
    let files = [("config.yaml", &*config)];
    for (name, words) in [
        ("status", "status"),
        ("plan", "plan --delete dongles --delete quarantine"),
        ("explain", "explain worker-1"),
        ("cleanup", "cleanup --all --dry-run"),
        ("facts", "facts worker-1"),
    ] {
        let report =
            cluster.nodeward_with(&format!("{words} -o json --config config.yaml"), &files);
        let sample = fixture(&format!("release-2/reports/{name}.json")).parse().unwrap();
        assert_has(&report.json(), &sample, name);
    }
    let publisher = cluster.publish(&config);
    let status = cluster.await_condition("kept-out", "Stalled", "LimitReached");
    assert_has(
        &status,
        &fixture("release-2/reports/policy-status.json").parse().unwrap(),
        "status",
    );
    drop(publisher);

    let (stored, slots) =
        (keys(&cluster.node("worker-1")), EveryFeature::slots(&cluster.api).unwrap());
    let mut agent = cluster.run("worker-1", &config);
    agent.says("/run/healthy");
    cluster.policy("witness", "{allNodes: true, labels: {witness: v}}");
    cluster.await_label("worker-1", "witness", Some("v"));
    cluster.delete_policy("witness");
    cluster.await_keys("worker-1", &stored);
    agent.stop();
    assert_eq!(
        (cluster.writes("worker-1"), EveryFeature::slots(&cluster.api).unwrap()),
        (2, slots)
    );

    cluster.nodeward_with("cleanup --all --config config.yaml", &files).ok();
    let node = cluster.node("worker-1");
    assert_eq!(node["metadata"]["labels"], json!({"example.com/zone": "a"}));
    assert_eq!(node["metadata"]["annotations"], Value::Null);
    assert_eq!(node["status"]["capacity"], json!({"example.com/dongle": "1"}));
    assert_eq!(node["status"]["conditions"].as_array().map(Vec::len), Some(1));
    assert_eq!(EveryFeature::slots(&cluster.api).unwrap(), [Value::Null; 0]);
}
