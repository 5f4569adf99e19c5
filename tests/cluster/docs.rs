//! Every example in the README, the docs and `examples/` works.

use std::{fs, path::Path};

use serde_json::{Value, json};

use testbed::files;

use crate::{release::render, support::*};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Its commands install and uninstall everything, so they get a cluster of their own.
const DAEMONSET_PAGE: &str = include_str!("../../docs/guides/daemonset.md");
/// The first line of a block that has the chart's values.
const VALUES: &str = "# values.yaml\n";

/// The code blocks in one language, README first.
fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(ROOT);
    let manual = walkdir::WalkDir::new(root.join("docs")).sort_by_file_name().into_iter();
    let manual = manual.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    let pages = [root.join("README.md")].into_iter().chain(manual);
    blocks_in(&pages.map(|page| fs::read_to_string(page).unwrap()).collect::<String>(), language)
}

pub fn blocks_in(text: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// Labels that the first object selects. Later ones may select on what it sets.
fn selected_labels(objects: &[Value]) -> Value {
    let mut labels = json!({});
    let selector = &objects[0]["spec"]["nodeSelector"];
    for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        labels[key] = value.clone();
    }
    for requirement in selector["matchExpressions"].as_array().into_iter().flatten() {
        if requirement["operator"] == "In" {
            labels[requirement["key"].as_str().unwrap()] = requirement["values"][0].clone();
        }
    }
    labels
}

fn assert_applied(owner: &Value, node: &Value) {
    let (spec, name) = (&owner["spec"], &owner["metadata"]["name"]);
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    for map in ["labels", "annotations"] {
        for (key, value) in spec[map].as_object().into_iter().flatten() {
            assert_eq!(&node["metadata"][map][key], value, "{name}");
        }
        for key in list(&spec["remove"][map]) {
            assert!(node["metadata"][map][key.as_str().unwrap()].is_null(), "{name}");
        }
    }
    let on = list(&node["spec"]["taints"]);
    assert!(list(&spec["taints"]).iter().all(|taint| on.contains(taint)), "{name}");
    assert!(!list(&spec["startupTaints"]).iter().any(|taint| on.contains(taint)), "{name}");
    assert_eq!(label(node, MANAGED).is_some(), owner["kind"] == "BootcNodePool", "{name}");
}

#[test]
fn every_manifest_and_configuration_works() {
    let cluster = Cluster::with_bootc();
    ["tas", "nvidia", "lvms"].iter().for_each(|project| cluster.install(project).unwrap());
    cluster.install_cluster_api("v1beta2").unwrap();
    let examples = files(&Path::new(ROOT).join("examples")).unwrap();
    let examples = examples.iter().filter(|path| path.extension().is_some_and(|end| end == "yaml"));
    let texts =
        blocks("yaml").into_iter().chain(examples.map(|path| fs::read_to_string(path).unwrap()));
    let mut counts = [0; 3];
    for (n, text) in texts.filter(|text| !text.starts_with(VALUES)).enumerate() {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let node = format!("n{n}");
        if objects[0]["kind"].is_null() {
            cluster.register(&node, "{}", "[]");
            assert_eq!(cluster.spawn(&node, &text, &["--once"]).exit_code(), Some(0), "{text}");
            counts[0] += 1;
        } else if ["when", "labelsFrom", "percent"].iter().any(|f| !objects[0]["spec"][f].is_null())
        {
            // Each of these needs a scene of its own, and has one among the tests of conditions.
            let name = objects[0]["metadata"]["name"].as_str().unwrap();
            assert!(include_str!("conditions.rs").contains(&format!("{name:?}")), "{name}");
        } else if !matches!(objects[0]["kind"].as_str(), Some("NodePolicy" | "BootcNodePool")) {
            // What the other sources' examples do is shown where all sources run together.
            cluster.kubectl(&["apply", "-f", "-"], &text).unwrap();
            counts[1] += 1;
        } else {
            let startup_taints = objects[0]["spec"]["startupTaints"].clone();
            cluster.api.register(&node, selected_labels(&objects), startup_taints).unwrap();
            cluster.kubectl(&["apply", "-f", "-"], &text).unwrap();
            let _agent = cluster.run(&node, BOOTC);
            let result = cluster.node(&node);
            assert_eq!(label(&result, STATE), Some("ok"), "{text}");
            objects.iter().for_each(|owner| assert_applied(owner, &result));
            cluster.kubectl(&["delete", "-f", "-", "--timeout=60s"], &text).unwrap();
            cluster.await_label(&node, STATE, None);
            counts[2] += 1;
        }
    }
    assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
}

#[test]
fn every_command_works() {
    let cluster = Cluster::without_crds();
    cluster.register("worker-1", "{example.com/pool: storage}", "[]");
    let mut blocks = blocks("sh");
    // The others build the project, and `.ci/run` runs those.
    blocks.retain(|block| block.starts_with("kubectl") || block.starts_with("nodeward"));
    blocks.retain(|block| !blocks_in(DAEMONSET_PAGE, "sh").contains(block));
    let output: String =
        blocks.iter().map(|block| cluster.shell(Path::new(ROOT), block).expect(block)).collect();
    assert!(
        output.contains(r#"{"version":1,"owners":{"NodePolicy.nodeward.dev/fast-storage""#),
        "{output}"
    );
}

#[test]
fn every_example_of_values_renders() {
    let mut blocks = blocks("yaml");
    blocks.retain(|block| block.starts_with(VALUES));
    assert!(!blocks.is_empty());
    blocks.iter().for_each(|values| drop(render(values).expect(values)));
}

#[test]
fn the_commands_to_install_and_uninstall_work_and_leave_nothing() {
    let cluster = Cluster::bare();
    let _controllers = cluster.controllers().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    std::os::unix::fs::symlink(Path::new(ROOT).join("daemonset"), at("daemonset")).unwrap();
    fs::write(at("values.yaml"), &blocks_in(DAEMONSET_PAGE, "yaml")[0]).unwrap();
    let mut blocks = blocks_in(DAEMONSET_PAGE, "sh");
    blocks.retain(|block| !block.starts_with("docker"));
    let kinds = "namespaces,crds,clusterroles,validatingadmissionpolicies";
    let ours = ["get", kinds, "-l", "app.kubernetes.io/name=nodeward", "-o", "name"];
    let ways: (Vec<_>, _) = blocks.iter().partition(|block| block.starts_with("helm"));
    for way in <[_; 2]>::from(ways) {
        let [install, uninstall] = way[..] else { panic!("{way:?}") };
        cluster.shell(folder.path(), install).expect(install);
        assert!(cluster.kubectl(&ours, "").unwrap().contains("namespace/nodeward"), "{install}");
        // Its last command fails if an earlier one has deleted the CRD.
        cluster.shell(folder.path(), uninstall).expect(uninstall);
        assert_eq!(cluster.kubectl(&ours, "").unwrap(), "", "{uninstall}");
    }
}
