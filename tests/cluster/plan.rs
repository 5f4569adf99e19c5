//! `nodeward plan`

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

/// By node and key, the value before and after.
type Changes = BTreeMap<(String, String), [Value; 2]>;

fn predicted(report: &Value) -> Changes {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut changes = Changes::new();
    for group in list(&report["groups"]) {
        for node in list(&group["nodes"]) {
            let entry =
                |c: Value| ((text(&node), text(&c["key"])), [c["from"].clone(), c["to"].clone()]);
            changes.extend(list(&group["changes"]).into_iter().map(entry));
        }
    }
    changes
}

/// Every Node's keys but the bookkeeping, spelt as in reports.
fn fleet(cluster: &Cluster) -> BTreeMap<(String, String), Value> {
    let mut keys = BTreeMap::new();
    for node in cluster.api.get("/api/v1/nodes").unwrap()["items"].as_array().unwrap() {
        let name = || node["metadata"]["name"].as_str().unwrap().to_owned();
        for kind in ["label", "annotation"] {
            for (key, value) in
                node["metadata"][format!("{kind}s")].as_object().into_iter().flatten()
            {
                keys.insert((name(), format!("{kind}:{key}")), value.clone());
            }
        }
        for taint in node["spec"]["taints"].as_array().into_iter().flatten() {
            let [key, effect, value] =
                ["key", "effect", "value"].map(|f| taint[f].as_str().unwrap_or(""));
            keys.insert((name(), format!("taint:{key}:{effect}")), json!(value));
        }
    }
    keys.retain(|(_, key), _| !key.contains("nodeward.dev/"));
    keys
}

fn random_policy(random: &mut fastrand::Rng, name: &str) -> Value {
    let mut pick = |choices: &[&str]| yaml(choices[random.usize(..choices.len())]);
    let mut spec = pick(&[
        "{allNodes: true}",
        "{allNodes: true, percent: 50}",
        "{nodeSelector: {matchLabels: {example.com/pool: storage}}}",
        "{nodeSelector: {matchExpressions: [{key: a, operator: Exists}]}}",
        "{allNodes: true, startupTaints: [{key: example.com/not-ready, effect: NoSchedule, continuous: true}]}",
    ]);
    spec["labels"] = pick(&[
        "{}",
        "{a: one}",
        "{a: two, b: one}",
        "{b: two}",
        "{node-role.kubernetes.io/worker: ''}",
    ]);
    spec["taints"] =
        pick(&["[]", "[{key: t, effect: NoSchedule}]", "[{key: t, value: v, effect: NoSchedule}]"]);
    spec["remove"] = pick(&["{}", "{}", "{labels: [old]}"]);
    spec["labelsFrom"] = pick(&["{}", "{c: node.metadata.name}", "{c: 'node.metadata.labels.?b'}"]);
    spec["when"] = pick(&["'true'", "'true'", "\"!('old' in node.metadata.labels)\""]);
    spec["clearAfter"] = json!("0s");
    spec["existing"] = pick(&["Keep", "Replace", "Adopt"]);
    spec["priority"] = pick(&["0", "0", "1"]);
    policy(name, spec)
}

#[test]
fn what_it_predicts_is_exactly_what_the_agents_do() {
    const CONFIG: &str =
        "sources: {bootc: {mode: enforce, holdDeletion: false}, nvidia: {mode: enforce},
        clusterApi: {mode: enforce, namespace: default, clusterName: production}}";
    const NODES: [&str; 3] = ["worker-1", "worker-2", "worker-3"];
    let cluster = Cluster::with_bootc();
    cluster.install("nvidia").unwrap();
    cluster.install_cluster_api("v1beta2").unwrap();
    let taints = "[{key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule}, {key: example.com/not-ready, effect: NoSchedule}]";
    cluster.register(NODES[0], "{example.com/pool: storage, a: theirs}", taints);
    cluster.patch_node(NODES[0], json!({"spec": {"providerID": "docker:////worker-1"}}));
    cluster.register(
        NODES[1],
        "{example.com/pool: storage, old: x}",
        "[{key: t, effect: NoSchedule}]",
    );
    cluster.register(NODES[2], "{feature.node.kubernetes.io/pci-10de.present: 'true'}", "[]");

    let mut steps = Vec::from(
        [
            include_str!("../../examples/bootc-pool.yaml"),
            include_str!("../../examples/cluster-api-machine.yaml"),
            include_str!("../../examples/nvidia-cluster-policy.yaml"),
        ]
        .map(|file| ("-f new.yaml".to_owned(), file.to_owned())),
    );
    let mut random = fastrand::Rng::with_seed(6);
    steps.extend((0..16).map(|n| {
        ("-f new.yaml".into(), random_policy(&mut random, &format!("p{}", n % 4)).to_string())
    }));
    let owners = ["p0", "p1", "p2", "p3", "BootcNodePool/workers"];
    steps.extend(owners.map(|owner| (format!("--delete {owner}"), String::new())));

    let mut total = 0;
    for (flags, file) in steps {
        let files = [("new.yaml", &*file), ("agents.yaml", CONFIG)];
        let plan = |flags: &str| {
            cluster
                .nodeward_with(format!("plan -o json --config agents.yaml {flags}").trim(), &files)
        };
        let (before, prediction) = (fleet(&cluster), predicted(&plan(&flags).json()));
        assert_eq!(fleet(&cluster), before);
        match flags.strip_prefix("--delete ") {
            Some(pool) if pool.contains('/') => cluster.kubectl(&["delete", pool], ""),
            Some(policy) => cluster.kubectl(&["delete", "nodepolicy", policy], ""),
            None => cluster.kubectl(&["apply", "-f", "-"], &file),
        }
        .unwrap();
        let agents = NODES.map(|node| cluster.spawn(node, CONFIG, &["--once"]));
        assert_eq!(agents.map(|mut agent| agent.exit_code()), [Some(0); 3]);

        let after = fleet(&cluster);
        let values = |place| [&before, &after].map(|keys| json!(keys.get(place)));
        let mut done = Changes::from_iter(
            before.keys().chain(after.keys()).map(|at| (at.clone(), values(at))),
        );
        done.retain(|_, [from, to]| from != to);
        assert_eq!(prediction, done, "{flags} {file}");
        assert_eq!(predicted(&plan("").json()), Changes::new());
        total += done.len();
    }
    assert!(total > 50, "{total}");
}

#[test]
fn it_reads_like_a_review_and_gives_the_same_from_a_dump() {
    let cluster = Cluster::new();
    let nodes = [("a", "{tier: old, gone: x}"), ("b", "{}"), ("c", "{}")];
    nodes.iter().for_each(|(name, labels)| drop(cluster.register(name, labels, "[]")));
    let spec = "{allNodes: true, existing: Replace, labels: {tier: new}, remove: {labels: [gone]},
        taints: [{key: t, effect: NoExecute}]}";
    let (file, dump) = (
        policy("p", yaml(spec)).to_string(),
        cluster.kubectl(&["get", "nodes", "-o", "yaml"], "").unwrap(),
    );
    let files =
        [("p.yaml", &*file), ("stdin", &*dump), ("agents.yaml", "guard: {allowNoExecute: true}")];
    let live = cluster.nodeward_with("plan -f p.yaml --config agents.yaml", &files).exits(2);
    assert_eq!(
        live.out,
        r#"1 node: a
  - label gone=x               remove for NodePolicy/p
  ~ label tier=new (was old)   set for NodePolicy/p
  + taint t="":NoExecute       set for NodePolicy/p

2 nodes: b, c
  + label tier=new         set for NodePolicy/p
  + taint t="":NoExecute   set for NodePolicy/p

Warning: The taint t:NoExecute would be on every node.
Warning: The taint t:NoExecute would evict pods that lack a toleration from 3 nodes.

Plan: 1 to remove, 1 to change, 5 to add, on 3 of 3 nodes.
"#
    );
    let saved = offline("plan -f p.yaml --config agents.yaml --nodes -", &files).exits(2);
    assert_eq!(
        Vec::from_iter(saved.out.lines().filter(|line| !line.starts_with("Note:"))),
        Vec::from_iter(live.out.lines())
    );
    offline("plan -f p.yaml --nodes -", &files).exits(2).says("Problem KeyGuarded on 3 nodes");
    cluster.nodeward("plan").ok().says("No changes on 3 nodes.");
}

#[test]
fn it_says_what_only_a_node_knows_unless_it_is_given_the_facts() {
    let node = "{kind: Node, metadata: {name: a}}";
    let file =
        policy("p", yaml("{allNodes: true, labelsFrom: {rack: host.local.rack}}")).to_string();
    let plan = |flags: &str, facts: &str| {
        let files = [("p.json", &*file), ("nodes.yaml", node), ("facts.json", facts)];
        offline(format!("plan -f p.json --nodes nodes.yaml {flags}").trim(), &files)
    };
    plan("", "")
        .ok()
        .says("only a node's agent can read host.local")
        .says("No changes that can be known");
    plan("--facts facts.json", "\u{feff}{\"local\": {\"rack\": \"r1\"}}\r\n")
        .exits(2)
        .says("+ label rack=r1");
    plan("--facts facts.json", r#"{"locl": {}}"#)
        .exits(1)
        .says("facts.json: host has no locl; did you mean local?");
    let incomplete = r#"{"local": {}, "incomplete": ["local"]}"#;
    plan("--facts facts.json", incomplete).ok().says("No changes that can be known");
    plan("--facts facts.json", "").exits(1).says("one host's output");
}

#[test]
fn offline_an_owner_that_no_file_has_goes_only_with_prune() {
    let ledger =
        json!({"version": 1, "owners": {"NodePolicy.nodeward.dev/q": {"set": {"label:k": "v"}}}});
    let metadata =
        json!({"name": "a", "labels": {"k": "v"}, "annotations": {LEDGER: ledger.to_string()}});
    let files = [
        (
            "nodes.json",
            &*json!({"kind": "NodeList", "items": [{"metadata": metadata}]}).to_string(),
        ),
        ("p.json", &*policy("p", json!({"allNodes": true})).to_string()),
    ];
    for (flags, uncertain) in [("", 1), (" -f p.json", 1), (" -f p.json --prune", 0)] {
        let report = offline(&format!("plan --nodes nodes.json -o json{flags}"), &files).json();
        assert_eq!(report["summary"]["uncertainNodes"], uncertain, "{flags}");
    }
    offline("plan -f p.json --nodes nodes.json", &files)
        .ok()
        .says("may have owners that no file has");
    for flag in ["--prune", "--delete q"] {
        offline(&format!("plan -f p.json --nodes nodes.json {flag}"), &files)
            .exits(2)
            .says("- label k=v");
    }
}

#[test]
fn it_allows_for_patches_pauses_and_typing_mistakes() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let file = |spec: &str| policy("p", yaml(spec)).to_string();
    let plan = |spec: &str| cluster.nodeward_with("plan -f p.json", &[("p.json", &file(spec))]);
    let long =
        |end: &str| format!("{{allNodes: true, annotations: {{url: {}{end}}}}}", "x".repeat(100));
    cluster.kubectl(&["apply", "-f", "-"], &file(&long("1"))).unwrap();
    // `kubectl apply` would leave this alone.
    cluster.api.patch(&format!("{POLICIES}/p"), &json!({"spec": {"labels": {"k": "v"}}})).unwrap();
    cluster.run("a", "").stop();
    plan(&long("1")).ok();
    cluster.set_annotation("a", "nodeward.dev/paused", Some(""));
    plan(&long("2")).exits(2).says("xx2 (was ...xx").says("xx1)").says("once its pause ends");

    let other = policy("q", yaml("{nodeSelector: {matchLabels: {typo: x}}}")).to_string();
    cluster
        .nodeward_with("plan -f q.json", &[("q.json", &other)])
        .ok()
        .says("NodePolicy/q selects no node.");
    cluster.nodeward("plan --delete typo").exits(1).says("found no NodePolicy/typo");
    plan("{allNodes: true, when: host.memoryBytes > 0, taints: [{key: t, effect: NoSchedule}]}")
        .says("Warning: The taint t:NoSchedule may be on every node.");
}
