//! Every example and every link in the README, the docs and `examples/` works.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;
use serde_json::{Value, json};
use testbed::files;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Its commands install and uninstall everything, so they get a cluster of their own.
const DAEMONSET_PAGE: &str = include_str!("../../docs/guides/daemonset.md");
/// The first line of a block that has the chart's values.
const VALUES: &str = "# values.yaml\n";
/// Its steps build on one another, so they get a test of their own.
const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

/// The same goes for the page with this title.
const GITOPS: &str = "# GitOps\n";

/// The README, and then the manual.
fn pages() -> impl Iterator<Item = PathBuf> {
    let root = Path::new(ROOT);
    let manual = walkdir::WalkDir::new(root.join("docs")).sort_by_file_name().into_iter();
    let manual = manual.map(|entry| entry.unwrap().into_path());
    let manual = manual.filter(|path| path.extension().is_some_and(|end| end == "md"));
    [root.join("README.md")].into_iter().chain(manual)
}

/// The code blocks in one language, README first, other than the walk-throughs'.
fn blocks(language: &str) -> Vec<String> {
    let texts = pages().map(|page| fs::read_to_string(page).unwrap());
    blocks_in(
        &texts.filter(|text| text != TUTORIAL && !text.starts_with(GITOPS)).collect::<String>(),
        language,
    )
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
    ["tas", "nvidia", "lvms", "nfd"].iter().for_each(|project| cluster.install(project).unwrap());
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
        } else if ["when", "labelsFrom", "labelSets", "resources", "percent", "rollout"]
            .iter()
            .any(|f| !objects[0]["spec"][f].is_null())
        {
            // Each of these needs a scene of its own, and has one among the tests of the recipes.
            let name = objects[0]["metadata"]["name"].as_str().unwrap();
            let scenes = concat!(
                include_str!("conditional_policies.rs"),
                include_str!("gates/recipes.rs"),
                include_str!("health.rs"),
                include_str!("resources.rs"),
                include_str!("node_conditions.rs"),
                include_str!("slots/recipes.rs")
            );
            assert!(scenes.contains(&format!("{name:?}")), "{name}");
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
    cluster.register("worker-1", "{}", "[]");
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

/// The words of a command's output. Left out are a Node's age, and the note that asks for
/// `--config`, because the testbed always gives that flag.
fn words(output: &str) -> Vec<&str> {
    let age = Regex::new(r"^(\d+[smh])+$").unwrap();
    let lines = output.lines().filter(|line| !line.ends_with("with --config."));
    lines.flat_map(str::split_whitespace).filter(|word| !age.is_match(word)).collect()
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    // The scene that `scripts/demo --keep` leaves.
    let cluster = Cluster::new();
    let _agents = [("node-a", "storage"), ("node-b", "storage"), ("node-c", "compute")].map(
        |(node, pool)| {
            cluster.register(node, &format!("{{example.com/pool: {pool}}}"), "[]");
            cluster.run(node, "")
        },
    );
    cluster.shell(Path::new(ROOT), "kubectl apply -f examples/fast-storage.yaml").unwrap();

    walk_through(&cluster, tempfile::tempdir().unwrap().path(), TUTORIAL);
}

/// Writes a page's files into `folder`, runs its commands there, and compares what they print.
pub fn walk_through(cluster: &Cluster, folder: &Path, page: &str) {
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(file) = block.strip_prefix("yaml\n# ") {
            let (name, text) = file.split_once('\n').unwrap();
            fs::write(folder.join(name), text).unwrap();
        }
        for step in block.strip_prefix("console").unwrap_or_default().split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap();
            // A reader is slower than the agents. This test is not, so it looks again.
            let only_looks = command.starts_with("kubectl get") || command.starts_with("nodeward");
            // Status 2 is how `plan` and `status` say that something has yet to change.
            let script = format!("{command} || [ $? = 2 ]");
            let mut printed = String::new();
            let result = testbed::until(command, || {
                printed = cluster.shell(folder, &script)?;
                Ok(!only_looks || words(&printed) == words(shown))
            });
            assert_eq!(words(&printed), words(shown), "{command}: {result:?}");
            commands += 1;
        }
    }
    assert_eq!(commands, page.matches("\n$ ").count());
}

#[test]
fn the_walk_through_the_planner_ends_in_the_patch_and_the_ledger_that_it_shows() {
    let page = include_str!("../../docs/internals/planner.md");
    let shown = Vec::from_iter(blocks_in(page, "json").iter().map(|block| yaml(block)));
    let cluster = Cluster::new();
    cluster.register("n", "{disk: nvme}", "[{key: example.com/storage, effect: NoSchedule}]");
    cluster.kubectl(&["apply", "-f", "-"], &blocks_in(page, "yaml")[0]).unwrap();
    cluster.run_once("n", "");
    assert_eq!(cluster.writes("n"), 1);

    let node = cluster.node("n");
    let mut labels = shown[0]["metadata"]["labels"].clone();
    labels["disk"] = json!("nvme");
    assert_eq!(node["metadata"]["labels"], labels);
    assert_eq!(node["spec"]["taints"], shown[0]["spec"]["taints"]);
    let mut ledger = ledger(&node);
    ledger["owners"].as_object_mut().unwrap().values_mut().for_each(|it| it["uid"] = json!("…"));
    assert_eq!(ledger, shown[1]);
}

/// A page without its code blocks, in which `#` starts a comment and not a heading.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// The targets of a page's relative links, each a file and perhaps an anchor in it.
fn links(page: &Path) -> Vec<(PathBuf, Option<String>)> {
    let (link, text) = (Regex::new(r"\]\(([^):]+)\)").unwrap(), prose(page));
    let target = |link: &str| {
        let (path, anchor) = link.split_once('#').map_or((link, None), |(p, a)| (p, Some(a)));
        let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
        (file, anchor.map(str::to_owned))
    };
    link.captures_iter(&text).map(|found| target(&found[1])).collect()
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for (file, anchor) in links(&page) {
            if !file.exists() || anchor.as_ref().is_some_and(|a| !anchors(&file).contains(a)) {
                broken.push(format!("{}: {} {anchor:?}", page.display(), file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_readme_links_to_every_page() {
    let linked = links(&Path::new(ROOT).join("README.md"));
    for page in pages().skip(1) {
        assert!(linked.iter().any(|(file, _)| *file == page), "{}", page.display());
    }
}
