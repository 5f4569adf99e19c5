//! The nfd source. Its unit tests have what rules mean, and most of NFD's recordings.

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{build_host, nfd_recordings, nfd_rule_files, recorded_host};

use crate::support::*;

const RULES: &str = include_str!("../../examples/nfd-rule.yaml");
const PRESENT: &str = "feature.node.kubernetes.io/pci-0302_10de.present";
const LISTED: &str = "nfd.node.kubernetes.io/feature-labels";
/// These depend on no real processor.
const WORKER: &str = "{labelSources: [kernel, local, pci]}";
const FEATURE_FILE: &str = "etc/kubernetes/node-feature-discovery/features.d/site";

/// A host with one display controller of this vendor.
fn host(vendor: &str) -> TempDir {
    let ids = [
        ("class", "030200"),
        ("vendor", vendor),
        ("device", "2331"),
        ("subsystem_vendor", vendor),
        ("subsystem_device", "0001"),
    ];
    let file =
        |(name, id)| (format!("sys/bus/pci/devices/0000:01:00.0/{name}"), format!("0x{id}\n"));
    let mut files = Value::from_iter(ids.map(file));
    files["proc/sys/kernel/osrelease"] = json!("6.8.0\n");
    files["boot/config-6.8.0"] = json!("CONFIG_NO_HZ=y\n");
    files[FEATURE_FILE] = json!("rack=r1\n");
    (files["proc/cmdline"], files["proc/modules"]) = (json!(""), json!(""));
    build_host(&json!({"files": files, "dirs": ["sys/class"]})).unwrap()
}

fn node_feature(node: &str, labels: Value) -> Value {
    json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeature",
        "metadata": {"name": format!("for-{node}"), "namespace": "default", "labels": {"nfd.node.kubernetes.io/node-name": node}},
        "spec": {"labels": labels},
    })
}

#[test]
fn on_the_chart_a_bare_gpu_node_gets_all_labels_in_one_write_and_the_commands_know_the_rules() {
    let cluster = Cluster::bare();
    let values = format!(
        "config: {{inventory: true, sources: {{nvidia: {{mode: enforce}}, nfd: {{mode: enforce, worker: {WORKER}}}}}}}"
    );
    let mut config = yaml(&cluster.release(&values));
    ["nfd", "nvidia"].iter().for_each(|project| cluster.install(project).unwrap());
    cluster.api.apply(include_str!("../../examples/nvidia-cluster-policy.yaml")).unwrap();
    cluster.api.apply(RULES).unwrap();
    cluster.apply(&node_feature("gpu", json!({"nvidia.com/mig.capable": "true"})));
    let agents = [("gpu", "10de"), ("plain", "1a03")].map(|(node, vendor)| {
        let host = host(vendor);
        cluster.register(node, "{}", "[]");
        cluster.connect(Identity::Pod, node);
        config["hostRoot"] = json!(host.path());
        let (credentials, before) =
            (cluster.credentials(Identity::Pod, node), cluster.writes(node));
        let agent = cluster.spawn_as(&credentials, node, &config.to_string(), &[]);
        cluster.await_label(node, STATE, Some("ok"));
        cluster.await_inventory(node, |_| true);
        assert_eq!(cluster.writes(node) - before, 1);
        (agent, host)
    });
    let [gpu, plain] = ["gpu", "plain"].map(|node| cluster.node(node));
    for (key, value) in [
        (PRESENT, "true"),
        ("example.com/gpus", "1"),
        ("example.com/gpu-family", "hopper"),
        ("nvidia.com/gpu.deploy.driver", "true"),
        ("nvidia.com/gpu.deploy.mig-manager", "true"),
        ("nvidia.com/mig.capable", "true"),
    ] {
        assert_eq!([label(&gpu, key), label(&plain, key)], [Some(value), None], "{key}");
    }
    assert_eq!(label(&plain, "feature.node.kubernetes.io/kernel-config.NO_HZ"), Some("true"));
    let requests = cluster.requests("gpu").unwrap();
    let own: Vec<_> = requests.iter().filter(|it| it.resource == "nodefeatures").collect();
    assert!(!own.is_empty() && own.iter().all(|it| it.uri.contains("node-name%3Dgpu")), "{own:?}");

    let files = [("values.yaml", &*values), ("rules.yaml", &*RULES.replace("^23", "^29"))];
    let run = |words: &str| cluster.nodeward_with(&format!("{words} --config values.yaml"), &files);
    run("plan")
        .ok()
        .says("No changes on 2 nodes.")
        .says("only a node's agent can read host.kernelConfig");
    run("plan -f rules.yaml --fail-on uncertainty")
        .ok()
        .says("- label example.com/gpu-family=hopper")
        .says("1 to remove, 0 to change, 0 to add, on 1 of 2");
    run("plan --delete NodeFeatureRule/gpus").exits(2).says("2 to remove");
    run("status -f rules.yaml").ok().says("NodeFeatureRule/*");
    run("explain gpu example.com/gpus")
        .ok()
        .says(r#"It comes from the rule "count" of NodeFeatureRule/gpus."#);
    run("explain gpu").ok().says("NodeFeatureRule/* (object NodeFeature/default/for-gpu)");
    run("explain plain example.com/gpus")
        .ok()
        .says("does not match: no pci.device has vendor In [10de].");

    // Without the other rules and the NodeFeatures, no key can be said to go.
    let saved = cluster.kubectl(&["get", "nodes,nodeinventories", "-o", "yaml"], "").unwrap();
    let files = [files[0], files[1], ("nodes.yaml", &*saved)];
    offline("plan -f rules.yaml --nodes nodes.yaml --config values.yaml", &files).ok();

    // The agents follow objects and files, and a broken rule costs no label.
    let broken = RULES.replace(r#"InRegexp, value: ["^03"]"#, r#"Gt, value: ["x"]"#);
    cluster.api.apply(&broken).unwrap();
    let node = cluster.await_problems("gpu", &["InvalidOwner label:example.com/gpus"]);
    assert_eq!(labels(&node), labels(&gpu));
    run("status").exits(2).says("'x' is no whole number");
    cluster.delete(&yaml(RULES));
    cluster.await_label("gpu", "example.com/gpu-family", None);
    cluster.apply(&node_feature("plain", json!({"rack": "r2"})));
    cluster.await_label("plain", "feature.node.kubernetes.io/rack", Some("r2"));
    std::fs::write(agents[0].1.path().join(FEATURE_FILE), "rack=r3\n").unwrap();
    cluster.await_label("gpu", "feature.node.kubernetes.io/rack", Some("r3"));

    let files = [files[0], ("broken.yaml", &*broken)];
    let flaw = "broken.yaml:15: spec.rules[0].matchFeatures[0].matchExpressions.class: 'x' is no whole number";
    offline("validate broken.yaml", &files).ok().says(&format!("warning: {flaw}"));
    offline("validate broken.yaml --config values.yaml", &files)
        .exits(1)
        .says(&format!("error: {flaw}"));
}

#[test]
fn a_takeover_is_previewed_and_no_version_of_the_node_lacks_a_label() {
    let (cluster, host) = (Cluster::new(), host("10de"));
    cluster.install("nfd").unwrap();
    cluster.api.apply(RULES).unwrap();
    cluster.register(
        "n",
        &format!(
            "{{{PRESENT}: 'true', example.com/gpus: '1', example.com/old: a, example.com/other: a}}"
        ),
        "[]",
    );
    cluster.set_annotation(
        "n",
        LISTED,
        Some("example.com/gpus,example.com/old,pci-0302_10de.present"),
    );
    let history = cluster.api.history().unwrap();
    let config = |mode| {
        json!({"hostRoot": host.path(), "sources": {"nfd": {"mode": mode, "worker": yaml(WORKER)}}})
            .to_string()
    };

    let mut observer = cluster.spawn("n", &config("observe"), &[]);
    observer
        .says("Would sweep label example.com/old")
        .says("Would set label example.com/gpu-family");
    assert_eq!((observer.times_said("example.com/gpus"), cluster.writes("n")), (0, 0));
    observer.stop();
    for mode in ["enforce", "enforce", "disabled"] {
        cluster.run_once("n", &config(mode));
        assert_eq!((label(&cluster.node("n"), "example.com/old"), cluster.writes("n")), (None, 1));
    }
    for version in history.of("n").unwrap() {
        assert!([PRESENT, "example.com/gpus"].iter().all(|key| label(&version, key).is_some()));
    }

    cluster.nodeward_with("cleanup n --config c.yaml", &[("c.yaml", &config("enforce"))]).ok();
    assert_eq!(labels(&cluster.node("n")), json!({"example.com/other": "a"}));
}

/// A Node or a recording, without the bookkeeping of either side and what depends on the processor.
fn comparable(labels: &Value, annotations: &Value, taints: &Value, resources: &Value) -> Value {
    let others = [
        "nodeward.dev/",
        "nfd.node.",
        "/cpu-cpuid.",
        "/cpu-model.",
        "/cpu-power.sst_",
        "/cpu-security.sgx.",
        "/cpu-security.tdx.protected",
    ];
    let entries = |map: &Value| {
        let mut map = map.as_object().cloned().unwrap_or_default();
        map.retain(|key, _| !others.iter().any(|part| key.contains(part)));
        map
    };
    let mut taints = taints.as_array().cloned().unwrap_or_default();
    taints.sort_by_key(|taint| [&taint["key"], &taint["effect"]].map(Value::to_string));
    let amounts = entries(resources).into_iter().map(|(name, amount)| {
        let gibibytes = amount.as_str().and_then(|it| it.strip_suffix("Gi")?.parse::<u64>().ok());
        (name, gibibytes.map_or(amount, |count| json!((count << 30).to_string())))
    });
    json!([entries(labels), entries(annotations), taints, Value::from_iter(amounts)])
}

#[test]
fn each_recorded_node_gets_what_nfd_gave_it() {
    let (cluster, files) =
        (Cluster::new(), nfd_rule_files(&["rules", "generated-rules"], true).unwrap());
    cluster.install("nfd").unwrap();
    for case in nfd_recordings("nodes.jsonl").unwrap() {
        let (name, list) =
            (case["host"].as_str().unwrap(), |field: &str| case[field].as_array().unwrap());
        let rules = list("ruleFiles").iter().flat_map(|file| &files[file.as_str().unwrap()]);
        let objects = Vec::from_iter(rules.chain(list("nodeFeatures")));
        for object in &objects {
            object["metadata"]["namespace"]
                .as_str()
                .inspect(|it| cluster.api.namespace(it).unwrap());
            cluster.apply(object);
        }
        let host = recorded_host(name).unwrap();
        let config = json!({
            "hostRoot": host.path(),
            "nodeStatus": true,
            "guard": {"allow": ["*k8s.io/*"], "allowNoExecute": true},
            "sources": {"nfd": {"mode": "enforce", "taints": true, "worker": case["workerConfig"]["sources"]}},
        });
        cluster.register(name, "{}", "[]");
        cluster.run_once(name, &config.to_string());
        let (node, theirs) = (cluster.node(name), &case["node"]);
        let (metadata, capacity) = (&node["metadata"], &node["status"]["capacity"]);
        assert_eq!(
            comparable(
                &metadata["labels"],
                &metadata["annotations"],
                &node["spec"]["taints"],
                capacity
            ),
            comparable(
                &theirs["labels"],
                &theirs["annotations"],
                &theirs["taints"],
                &theirs["extendedResources"]
            ),
            "{name}"
        );
        objects.into_iter().for_each(|object| cluster.delete(object));
    }
}
