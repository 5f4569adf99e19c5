//! What the chart renders. These tests need Helm, and no cluster.

mod permissions;
mod pods;

use std::{fs, process::Command};

use serde_json::{Value, json};
use testbed::CHART;

use crate::support::*;

const STALE: &str = "is stale; run scripts/render-manifests";

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn install_yaml_is_what_the_chart_renders() {
    let shipped = objects(&fs::read_to_string(format!("{CHART}/install.yaml")).unwrap());
    assert!(shipped == render("systemd: {enrolledHosts: true}").unwrap(), "install.yaml {STALE}");
}

#[test]
fn the_charts_crd_and_version_are_the_binarys() {
    let printed = Command::new(NODEWARD).args(["crd", "--all"]).output().unwrap().stdout;
    let read = |name| yaml(&fs::read_to_string(format!("{CHART}/files/{name}.yaml")).unwrap());
    let files = ["crd", "inventory-crd"].map(read);
    assert!(objects(str::from_utf8(&printed).unwrap()) == files, "a CRD {STALE}");
    let objects = render("").unwrap();
    let crd = find(&objects, "CustomResourceDefinition", "nodepolicies.nodeward.dev").unwrap();
    assert_eq!(crd["metadata"]["labels"]["app.kubernetes.io/version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn helm_finds_no_fault() {
    let everything =
        "{openshift: {scc: true}, lvms: {deviceAccess: true}, config: {inventory: true, sources: {
        lvms: {mode: enforce}, clusterApi: {mode: enforce, namespace: a, clusterName: b}}}}";
    for values in ["", everything, "policies: {a: {allNodes: true}}", "daemonSet: {enabled: false}"]
    {
        let args = ["lint", "--strict", "--kube-version", "1.32.0", CHART, "-f", "-"];
        testbed::helm(&args, values).expect(values);
    }
}

#[test]
fn values_that_the_templates_would_misread_are_refused() {
    for (values, named) in [
        ("confg: {}", "confg"),
        ("daemonSet: {nodeselector: {}}", "nodeselector"),
        // The agent would take these three, and the permissions would not follow.
        ("config: {sources: {cluster_api: {mode: enforce}}}", "cluster_api"),
        ("config: {sources: {bootc: {mode: Enforce}}}", "mode"),
        ("daemonSet: {env: [{name: NODEWARD_GUARD__ALLOW, value: '*'}]}", "env"),
        ("config: {guard: {allowNoExecute: 'false'}}", "allowNoExecute"),
        ("config: {guard: {deny: [\"a') || ('\"]}}", "deny"),
        ("config: {guard: {deny: [example.com/]}}", "deny"),
        ("config: {nodeName: a}", "nodeName"),
        ("config: {stateDir: /}", "stateDir"),
        ("config: {sources: {clusterApi: {mode: observe}}}", "clusterName"),
        ("enabled: 'false'", "enabled"),
        ("policies: [{name: a}]", "policies"),
        ("policies: {Fast: {allNodes: true}}", "Fast"),
        ("apiServer: {host: 'api.example.com:6443'}", "host"),
    ] {
        let error = render(values).expect_err(values).to_string();
        assert!(error.contains("schema") && error.contains(named), "{values}: {error}");
    }
}

/// The manual lists every setting, so this fails when the agent gains one that the schema lacks.
#[test]
fn every_setting_passes_through_to_the_agent() {
    fn drop_nulls(value: &mut Value) {
        if let Some(map) = value.as_object_mut() {
            map.retain(|_, member| !member.is_null());
            map.values_mut().for_each(drop_nulls);
        }
    }
    let manual = include_str!("../../../docs/reference/configuration.md");
    let mut config = yaml(&blocks_in(manual, "yaml")[0]);
    let sources = config["sources"].as_object_mut().unwrap();
    sources.values_mut().for_each(|source| source["mode"] = json!("observe"));
    sources["policy"]["checks"] = json!(true);
    sources["clusterApi"]["namespace"] = json!("a");
    sources["clusterApi"]["clusterName"] = json!("b");
    config["inventory"] = json!(true);
    config["nodeStatus"] = json!(true);
    config["slots"]["namespace"] = json!("c");
    for set_by_the_chart in ["hostRoot", "enrolled"] {
        config[set_by_the_chart] = Value::Null;
    }
    drop_nulls(&mut config);

    let objects = render(&json!({"config": config}).to_string()).unwrap();
    let file = &find(&objects, "ConfigMap", "nodeward").unwrap()["data"]["config.yaml"];
    config["hostRoot"] = json!("/host");
    config["listen"] = json!("127.0.0.1:9712");
    assert_eq!(yaml(file.as_str().unwrap()), config);
}

/// Argo CD renders with `helm template`, applies by rising wave, and deletes by falling wave.
#[test]
fn argo_cd_is_told_the_order_and_what_to_keep() {
    let objects = render("policies: {a: {allNodes: true}}").unwrap();
    let note = |object: &Value, key: &str| {
        object["metadata"]["annotations"][key].as_str().unwrap_or("").to_owned()
    };
    let wave = |object| note(object, "argocd.argoproj.io/sync-wave").parse().unwrap_or(0);
    let (guards, rest): (Vec<_>, Vec<_>) = objects
        .iter()
        .partition(|o| o["kind"].as_str().unwrap().starts_with("ValidatingAdmission"));
    assert_eq!(guards.len(), 10);
    assert!(guards.into_iter().map(wave).max() < rest.into_iter().map(wave).min());

    // It would run a hook only once every pod is healthy, and delete it at each sync.
    assert!(objects.iter().all(|object| note(object, "helm.sh/hook").is_empty()));
    let crd = find(&objects, "CustomResourceDefinition", "nodepolicies.nodeward.dev").unwrap();
    let slots = find(&objects, "Namespace", "nodeward-slots").unwrap();
    let options = [crd, slots, find(&objects, "NodePolicy", "a").unwrap()]
        .map(|object| note(object, "argocd.argoproj.io/sync-options"));
    assert_eq!(options, ["Delete=false,Prune=false", "Delete=false,Prune=false", "Delete=false"]);
    assert_eq!(note(crd, "kustomize.toolkit.fluxcd.io/prune"), "disabled");
}
