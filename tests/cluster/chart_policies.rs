//! The chart's `policies` value, and what each of Helm's commands does to the Nodes through it.

use serde_json::{Value, json};
use testbed::{CHART, Helm};

use crate::support::*;

const NODE: &str = "worker-1";
/// Helm or YAML would alter each part of this, if it were rendered carelessly.
const TEXT: &str = "{{ .Release.Name }} <no value> $(a) \"ü\" \\n\n---\n# last\n\n";

fn sets(labels: &str) -> Value {
    json!({"allNodes": true, "labels": yaml(labels)})
}

fn release(helm: &Helm, policies: &Value) -> anyhow::Result<()> {
    helm.release(CHART, &[], &json!({"policies": policies}).to_string())
}

#[track_caller]
fn assert_fails(helm: &Helm, policies: &Value, complaint: &str) -> String {
    let error = release(helm, policies).unwrap_err().to_string();
    assert!(error.contains(complaint), "{error}");
    error
}

/// Runs the one command in a message that starts with these words, as a user would paste it.
fn paste(cluster: &Cluster, message: &str, start: &str) {
    let command = message.lines().find(|line| line.trim().starts_with(start)).expect(message);
    cluster.shell(&std::env::temp_dir(), command).unwrap();
}

fn stored(cluster: &Cluster, name: &str) -> Option<Value> {
    cluster.api.find(&format!("{POLICIES}/{name}")).unwrap()
}

/// This changes when one of the policies is edited, deleted or created again.
fn versions(cluster: &Cluster, names: &[&str]) -> Vec<Value> {
    let version = |name: &&str| {
        let metadata = stored(cluster, name).expect(name)["metadata"].take();
        json!([metadata["uid"], metadata["generation"], metadata["deletionTimestamp"]])
    };
    names.iter().map(version).collect()
}

/// Installs the chart, edits one entry and removes another. Returns the last `policies`.
fn follows_the_values(cluster: &Cluster, helm: &Helm) -> Value {
    let await_labels = |expected: &str| {
        cluster.api.await_node(NODE, expected, |node| labels(node) == yaml(expected)).unwrap()
    };
    cluster.register(NODE, "{}", "[]");

    // The CRD comes in the same release.
    let mut first = sets("{stays: 'on', edited: '1.10', dropped: ''}");
    first["annotations"] = json!({"text": TEXT});
    release(helm, &json!({"main": first, "123": sets("{removed: a}")})).unwrap();
    let uid = stored(cluster, "main").unwrap()["metadata"]["uid"].take();
    let credentials = cluster.credentials(Identity::Enrolled, NODE);
    let _agent = cluster.spawn_as(&credentials, NODE, "", &[]);
    let node = await_labels("{stays: 'on', edited: '1.10', dropped: '', removed: a}");
    assert_eq!(node["metadata"]["annotations"]["text"], TEXT);

    // A copy has the annotations by which the chart knows its own, and is not for it to name.
    let mut copy = policy("copy", sets("{}"));
    copy["metadata"]["annotations"] =
        stored(cluster, "123").unwrap()["metadata"]["annotations"].take();
    cluster.apply(&copy);

    let untouched = versions(cluster, &["123"]);
    let mut edited = json!({"main": sets("{stays: 'on', edited: '2'}"), "123": null});
    edited["main"]["when"] = json!("'a' != 'b'");
    if helm.major == 3 {
        refuses_the_edits_that_helm_3_would_lose(cluster, helm, &first, &edited);
    }
    release(helm, &edited).unwrap();
    await_labels("{stays: 'on', edited: '2', removed: a}");
    let main = stored(cluster, "main").unwrap();
    assert_eq!((&main["metadata"]["uid"], &main["spec"]["annotations"]), (&uid, &Value::Null));

    // The removed entry's policy is left for the command in the notes.
    assert_eq!(versions(cluster, &["123"]), untouched);
    let notes = helm.run(&["get", "notes", "nodeward"], "").unwrap();
    assert!(notes.contains("  kubectl delete nodepolicy 123\n"), "{notes}");
    paste(cluster, &notes, "kubectl delete");
    await_labels("{stays: 'on', edited: '2'}");
    edited
}

/// Leaves `main` with a spec that Helm has deployed, which is not that of `edited`.
fn refuses_the_edits_that_helm_3_would_lose(
    cluster: &Cluster,
    helm: &Helm,
    first: &Value,
    edited: &Value,
) {
    // The server refuses an entry with no selector, once Helm has written what comes before it.
    let fail_with = |main: &Value| {
        assert_fails(helm, &json!({"main": main, "unselective": {}}), "exactly one of");
    };
    // A failed upgrade adopts nothing.
    fail_with(first);
    let refusal = assert_fails(helm, edited, "policies.main differs");
    paste(cluster, &refusal, "kubectl patch");
    release(helm, edited).unwrap();

    // Helm sees no difference between the revisions before and after a failed one.
    let mut interim = json!({"main": edited["main"]});
    interim["main"]["labels"]["edited"] = json!("interim");
    fail_with(&interim["main"]);
    assert_fails(helm, edited, "policies.main differs");
    release(helm, &interim).unwrap();
}

fn outlasts_the_release(cluster: &Cluster, helm: &Helm, policies: &Value) {
    let before = versions(cluster, &["main", "copy"]);
    let status = yaml(&helm.run(&["status", "nodeward", "--output=json"], "").unwrap());

    // The first revision has no policy in its manifest, only among its hooks.
    helm.run(&["rollback", "nodeward", "1"], "").unwrap();
    helm.release(CHART, &["--reset-values", "--kube-as-user=installer"], "").unwrap();
    let forward = helm.run(&["rollback", "nodeward", &status["version"].to_string()], "");
    if helm.major == 3 {
        // The manual has this limit, and an upgrade as its cure.
        assert!(forward.unwrap_err().to_string().contains("no NodePolicy with the name"));
        release(helm, policies).unwrap();
    } else {
        forward.unwrap();
    }
    helm.run(&["uninstall", "nodeward"], "").unwrap();
    release(helm, policies).unwrap();
    // The values file is forgotten.
    helm.release(CHART, &["--reset-values"], "").unwrap();
    assert_eq!(versions(cluster, &["main", "copy"]), before);
    let notes = helm.run(&["get", "notes", "nodeward"], "").unwrap();
    assert!(notes.contains("still applies until"), "{notes}");

    let main = stored(cluster, "main").unwrap();
    cluster.patch(&main, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    cluster.delete(&main);
    assert_fails(helm, policies, "policies.main names a NodePolicy that is being deleted");
    cluster.patch(&main, json!({"metadata": {"finalizers": null}}));
}

/// The user `installer` gets the kinds that the chart makes without `policies`, and Helm's Secrets.
fn grant_installer(cluster: &Cluster) {
    let resources = "--resource=namespaces,secrets,configmaps,serviceaccounts,resourcequotas,daemonsets,\
        customresourcedefinitions,clusterroles,clusterrolebindings,roles,rolebindings,flowschemas,\
        prioritylevelconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings";
    for args in [
        ["create", "clusterrole", "installer", "--verb=*", resources],
        [
            "create",
            "clusterrolebinding",
            "installer",
            "--clusterrole=installer",
            "--user=installer",
        ],
    ] {
        cluster.kubectl(&args, "").unwrap();
    }
}

#[test]
fn policies_follow_the_values_and_helm_never_deletes_one() {
    let cluster = Cluster::without_crds();
    grant_installer(&cluster);
    // The agents' grants have made it, and Helm installs only over what is its own.
    cluster.patch(
        &yaml("{apiVersion: v1, kind: Namespace, metadata: {name: nodeward-slots}}"),
        yaml("{metadata: {labels: {app.kubernetes.io/managed-by: Helm},
            annotations: {meta.helm.sh/release-name: nodeward, meta.helm.sh/release-namespace: kube-system}}}"),
    );
    let helm = |major| cluster.helm_of(major).unwrap();
    // A post-renderer bears on what is installed, and not on a rollback or an uninstall.
    for (helm, whole_life) in
        [(helm(4), true), (helm(4).post_rendered().unwrap(), false), (helm(3), true)]
    {
        let policies = follows_the_values(&cluster, &helm);
        if whole_life {
            outlasts_the_release(&cluster, &helm, &policies);
        }
        helm.run(&["uninstall", "nodeward"], "").unwrap();
        cluster
            .kubectl(&["delete", "crd/nodepolicies.nodeward.dev", &format!("node/{NODE}")], "")
            .unwrap();
    }
}

#[test]
fn an_entry_that_the_server_might_misread_is_refused_before_anything_is_installed() {
    for (spec, complaint) in [
        ("{allNodes: true, wen: 'false'}", "policies.a.wen is no field"),
        ("{spec: {allNodes: true}}", "policies.a.spec is no field"),
        ("{taints: [{key: a, efect: NoSchedule}]}", "policies.a.taints[0].efect is no field"),
        ("{nodeSelector: {matchLabels: {a: b, c: null}}}", "matchLabels.c has no value"),
        ("{labels: {version: 1.10}}", "reads as 1.1. Quote it"),
        ("{labels: {gpu: yes}}", "reads as true. Quote it"),
        ("{allNodes: 'false'}", "must be of type boolean"),
    ] {
        let error = render(&format!("policies: {{a: {spec}}}")).unwrap_err().to_string();
        assert!(error.contains(complaint), "{spec}: {error}");
    }
}

#[test]
fn an_entry_can_have_every_field_of_a_policy() {
    for policy in objects(include_str!("../fixtures/nodepolicy-v1alpha1.yaml")) {
        let rendered = render(&json!({"policies": {"a": policy["spec"]}}).to_string()).unwrap();
        let entry = rendered.iter().find(|object| object["kind"] == "NodePolicy").unwrap();
        assert_eq!(entry["spec"], policy["spec"]);
    }
}
