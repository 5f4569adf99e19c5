//! What the commands tell a person or a pipeline, and the flags by which a pipeline chooses.

use serde_json::json;

use crate::support::*;

fn set_ready(cluster: &Cluster, node: &str, status: &str) {
    cluster.set_status(
        &cluster.node(node),
        json!({"conditions": [{"type": "Ready", "status": status}]}),
    );
}

fn manifest(name: &str, spec: &str) -> String {
    policy(name, yaml(spec)).to_string()
}

#[test]
fn status_counts_matches_and_a_pipeline_chooses_what_is_enough() {
    let cluster = Cluster::new();
    for (node, labels) in [("a", "{zone: x, hot: ''}"), ("b", "{zone: x}"), ("dead", "{zone: z}")] {
        cluster.register(node, labels, "[]");
    }
    set_ready(&cluster, "a", "True");
    set_ready(&cluster, "dead", "Unknown");
    let hot = "{allNodes: true, when: \"'hot' in node.metadata.labels\", labels: {k: v}}";
    cluster.policy("hot", hot);
    cluster.policy("never", "{allNodes: true, when: 'false', labels: {j: v}}");
    cluster.policy("nowhere", "{nodeSelector: {matchLabels: {zone: typo}}, labels: {i: v}}");
    ["a", "b"].iter().for_each(|node| cluster.run(node, "").stop());

    cluster
        .nodeward("status hot never --wait --timeout 1s")
        .exits(2)
        .says("The `when` of NodePolicy/hot is true on 1 of 3 selected nodes.")
        .says("The `when` of NodePolicy/never is true on 0 of 3 selected nodes.")
        .says("dead its agent has not acted on generation 1, and the Node is NotReady")
        .says("--ignore-not-ready passes over them");
    let report = cluster.nodeward("status nodepolicies/hot --ignore-not-ready -o json").ok().json();
    let counts = ["selected", "matched", "current", "pending", "notReady"]
        .map(|it| &report["owners"][0][it]);
    assert_eq!((json!(counts), &report["notReady"]), (json!([3, 1, 2, 1, 1]), &json!(["dead"])));

    cluster.nodeward("status -l zone=x").ok().says("NodePolicy/hot 2 0 0 0");
    cluster.nodeward("status -l zone=none").ok().says("No Node matches the selector zone=none.");
    cluster.nodeward("status nowhere --wait").ok().says("none is selected by NodePolicy/nowhere");
    for name in ["nowhere", "never"] {
        let ran = cluster.nodeward(&format!("status {name} -l zone=x --require-match"));
        ran.exits(2).says(&format!("No node matches NodePolicy/{name}."));
    }
    cluster.nodeward("status hot absent").exits(1).says("found no NodePolicy/absent");
    let words = "status -f hot.yaml --wait --require-match --ignore-not-ready -o yaml";
    let report =
        yaml(&cluster.nodeward_with(words, &[("hot.yaml", &manifest("hot", hot))]).ok().out);
    assert_eq!(report["owners"].as_array().map(Vec::len), Some(1));
}

#[test]
fn status_and_explain_give_the_cause_and_speak_only_of_what_was_asked() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[{key: example.com/starting, effect: NoSchedule}]");
    for (name, terms) in [
        ("syntax", "when: '1 +'"),
        ("egg", "when: \"!('hen' in node.metadata.labels)\", labels: {egg: v}"),
        ("hen", "when: \"'egg' in node.metadata.labels\", labels: {hen: v}"),
        ("slow", "when: host.memoryBytes > 0, setAfter: 1h, labels: {slow: v}"),
        ("fails", "when: host.kernel.release.size() / 0 == 1, labels: {fails: v}"),
        (
            "plain",
            "labels: {plain: v}, startupTaints: [{key: example.com/startng, effect: NoSchedule}]",
        ),
    ] {
        cluster.policy(name, &format!("{{allNodes: true, {terms}}}"));
    }
    let _agent = cluster.run("a", "");
    cluster.nodeward("status syntax").exits(2).says("InvalidOwner").says("when: 1:4");
    cluster.nodeward("status hen").exits(2).says("problem a SelectorCycle").says("never settle");
    cluster.nodeward("status slow").exits(2).says("generation 1 waits 1h (setAfter)");
    for words in ["status plain", "explain a plain"] {
        assert_eq!(cluster.nodeward(&format!("{words} -o json")).ok().json()["notes"], json!([]));
    }
    let explanation = cluster.nodeward("explain a fails").ok().out;
    assert!(explanation.lines().nth(1).unwrap().contains("ExpressionFailed"), "{explanation}");
    cluster
        .nodeward("explain a")
        .says("No owner sets or lifts taint example.com/starting")
        .says("An owner lifts taint example.com/startng:NoSchedule: is one misspelt?");
}

#[test]
fn status_names_the_agents_whose_pods_are_missing_or_not_ready() {
    let cluster = Cluster::new();
    let labels = json!({"app.kubernetes.io/name": "nodeward"});
    let spec =
        json!({"containers": [{"name": "c", "image": "i"}], "automountServiceAccountToken": false});
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"name": "nodeward", "namespace": "default", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}});
    cluster.apply(&yaml(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}",
    ));
    let uid = cluster.api.apply_object(&set).unwrap()["metadata"]["uid"].take();
    for (node, ready) in [("crashing", Some("False")), ("no-pod", None), ("well", Some("True"))] {
        cluster.register(node, "{}", "[]");
        let Some(ready) = ready else { continue };
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "nodeward", "uid": uid});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec,
            "metadata": {"name": node, "namespace": "default", "labels": labels, "ownerReferences": [owner]}});
        pod["spec"]["nodeName"] = json!(node);
        cluster.apply(&pod);
        cluster.set_status(&pod, json!({"conditions": [{"type": "Ready", "status": ready}]}));
    }
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let down = cluster.nodeward("status -o json").exits(2).json()["agentsDown"].take();
    assert_eq!(Vec::from_iter(down.as_object().unwrap().keys()), ["crashing", "no-pod"]);
    cluster.nodeward("status").says("crashing (its pod default/crashing is not Ready)");
}

#[test]
fn a_plan_fails_on_the_hazards_that_it_is_given_and_on_no_older_uncertainty() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let on_host = "{allNodes: true, when: host.memoryBytes > 0, labels: {big: v}}";
    cluster.policy("host", on_host);
    cluster.policy("old", "{allNodes: true, labels: {k: v}}");
    cluster.run("a", "").stop();
    let all = "--fail-on removals,evictions,taint-everywhere,problems,uncertainty";
    let plan = |words: &str, name: &str, spec: &str| {
        let files =
            [("p/host.yaml", &*manifest("host", on_host)), ("p/other.yaml", &manifest(name, spec))];
        cluster.nodeward_with(&format!("plan p {words}"), &files)
    };
    plan(all, "new", "{allNodes: true, labels: {j: v}}").ok().says("+ label j=v");
    plan("-l absent", "new", "{allNodes: true, labels: {j: v}}").ok().says("No changes on 0 nodes");
    plan(all, "old", "{allNodes: true}").exits(3).says("--fail-on: keys would be removed");
    plan("--fail-on problems", "old", "{allNodes: true}").ok();
    plan("--prune", "old", "{allNodes: true}").exits(2);
    plan(all, "new", on_host).exits(3).says("not all that would change can be known");
    plan("--fail-on nonsense", "new", on_host).exits(1).says("taint-everywhere");
}

#[test]
fn kubectls_habits_work() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "note", Some("\x1b[2J\u{9b}0m\r"));
    cluster.policy("p", "{allNodes: true, annotations: {note: calm}, existing: Replace}");
    cluster.nodeward("status --as nobody").exits(1).says("User \"nobody\" cannot list");
    cluster.nodeward("status nodepol p --as nobody --as-group system:masters").exits(2);
    for words in ["status", "plan", "explain a", "version"] {
        let text = cluster.nodeward(&format!("{words} -o yaml")).out;
        assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
        assert_eq!(yaml(&text), cluster.nodeward(&format!("{words} -o json")).json(), "{words}");
    }
    assert_eq!(offline("version", &[]).ok().out, offline("--version", &[]).ok().out);
    assert_eq!(offline("completion zsh", &[]).ok().out, offline("completions zsh", &[]).ok().out);
}
