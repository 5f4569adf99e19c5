//! What a release has stored or printed, as kept in `tests/fixtures`. Those files never change:
//! a later release must read them whole, and print at least what they have.

use std::fs;

use serde_json::{Value, json};

use crate::{inventory::inventory_of, support::*};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()
}

/// The policies, and a Node that an agent has brought up to date with them.
fn scene() -> Cluster {
    let cluster = Cluster::new();
    let mut node = fixture("node-ledger-1.json");
    for policy in crate::release::objects(&fixture("nodepolicy-v1alpha1.yaml")) {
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
    crate::commands::offline("plan -f p.json --nodes nodes --facts facts", &files)
        .exits(2)
        .says("+ label k=centos");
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
