//! What `kubectl apply` accepts and refuses.

use serde_json::{Map, Value, json};

use crate::support::*;

fn apply(cluster: &Cluster, spec: Value) -> Result<String, String> {
    let object = policy("p", spec).to_string();
    cluster
        .kubectl(&["apply", "--dry-run=server", "-f", "-"], &object)
        .map_err(|error| error.to_string())
}

/// Keys of the greatest length.
fn long_keys(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|n| format!("{}/{n:063}", "a".repeat(253)))
}

fn map(keys: impl Iterator<Item = String>) -> Map<String, Value> {
    keys.map(|key| (key, json!("v"))).collect()
}

#[test]
fn a_bad_policy_is_refused_with_its_cause() {
    let cluster = Cluster::new();
    let all = |rest: &str| yaml(&format!("{{allNodes: true, {rest}}}"));
    let selector = |selector: &str| json!({"nodeSelector": yaml(selector)});
    for (spec, cause) in [
        (json!({}), "exactly one of nodeSelector and allNodes"),
        (json!({"allNodes": false}), "exactly one of"),
        (all("nodeSelector: {matchLabels: {a: b}}"), "exactly one of"),
        (selector("{}"), "the selector is empty"),
        (selector("{matchLabels: {}, matchExpressions: []}"), "the selector is empty"),
        (selector("{matchLabel: {a: b}}"), "unknown field \"spec.nodeSelector.matchLabel\""),
        (selector("{matchLabels: {'a b': c}}"), "a b is no valid key"),
        (selector("{matchLabels: {a: 'b c'}}"), "spec.nodeSelector.matchLabels.a"),
        (selector("{matchLabels: {nodeward.dev/state: ok}}"), "keeps for itself"),
        (
            selector("{matchExpressions: [{key: a, operator: Gt, values: ['1']}]}"),
            "Unsupported value: \"Gt\"",
        ),
        (selector("{matchExpressions: [{key: a, operator: NotIn}]}"), "In and NotIn need values"),
        (selector("{matchExpressions: [{key: a, operator: Exists, values: [b]}]}"), "take none"),
        (
            selector("{matchExpressions: [{key: a/b/c, operator: Exists}]}"),
            "matchExpressions[0].key",
        ),
        (selector("{matchExpressions: [{key: a, operator: In, values: [-b]}]}"), "values[0]"),
        (all("labels: {good: v, Example.com/a: v}"), "Example.com/a is no valid key"),
        (all("labels: {'': v}"), "is no valid key"),
        (all("checks: {a: {interval: 1s}}"), "exactly one of http"),
        (all("checks: {a: {file: /a, filesystem: /a}}"), "exactly one of http"),
        (all("checks: {a: {http: 'http://example.com/'}}"), "spec.checks.a.http"),
        (all("checks: {a: {tcp: '127.0.0.1:65536'}}"), "spec.checks.a.tcp"),
        (all("checks: {a: {file: a}}"), "spec.checks.a.file"),
        (all("checks: {a: {file: /a, interval: 999ms}}"), "an interval is from 1s"),
        (all("checks: {'a b': {file: /a}}"), "a check's name starts"),
        (all(&format!("labels: {{{}: v}}", "k".repeat(64))), "is no valid key"),
        (all(&format!("labels: {{a: {}}}", "v".repeat(64))), "spec.labels.a"),
        (all("labels: {a: true}"), "spec.labels.a"),
        (
            all("labels: {owner.nodeward.dev/a: v}"),
            "owner.nodeward.dev/a is a key that nodeward keeps for itself",
        ),
        (all("annotations: {nodeward.dev/ledger: v}"), "keeps for itself"),
        (all("annotations: {'a b': v}"), "a b is no valid key"),
        (all(&format!("annotations: {{a: {}}}", "é".repeat(8192))), "at most 16 KiB"),
        (all("taints: [{key: a, effect: Never}]"), "Unsupported value: \"Never\""),
        (all("taints: [{key: a}]"), "spec.taints[0].effect: Required"),
        (all("taints: [{key: a, value: 'b c', effect: NoSchedule}]"), "spec.taints[0].value"),
        (
            all("taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]"),
            "Duplicate value",
        ),
        (all("startupTaints: [{key: a_, effect: NoSchedule}]"), "spec.startupTaints[0].key"),
        (all("remove: {annotations: [nodeward.dev/paused]}"), "keeps this key for itself"),
        (all("remove: {labels: ['a b']}"), "spec.remove.labels[0]"),
        (all("labels: {a: b}, remove: {labels: [a]}"), "in both labels and remove.labels"),
        (
            all("taints: &t [{key: a, effect: NoSchedule}], startupTaints: *t"),
            "in both taints and startupTaints",
        ),
        (
            all("taints: &t [{key: a, effect: NoSchedule}], remove: {taints: *t}"),
            "in both taints and remove.taints",
        ),
        (all("existing: Fill"), "Unsupported value: \"Fill\""),
        (all("priority: 2147483648"), "spec.priority"),
        (all("unless: 'true'"), "unknown field \"spec.unless\""),
        (
            json!({"allNodes": true, "labels": map(long_keys(256)), "annotations": {"a": "v"}}),
            "at most 256 keys",
        ),
    ] {
        let error = apply(&cluster, spec).expect_err(cause);
        assert!(error.contains(cause), "{cause}: {error}");
    }

    // Without strict validation the misspelt field is dropped, and the rule still catches it.
    let error = cluster.api.create(&policy("p", selector("{matchLabel: {a: b}}"))).unwrap_err();
    assert!(format!("{error:#}").contains("the selector is empty"), "{error:#}");
}

#[test]
fn the_largest_policies_are_accepted_and_the_agent_agrees() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let _agent = cluster.run("a", "");
    let taints =
        |effect| Vec::from_iter(long_keys(128).map(|key| json!({"key": key, "effect": effect})));
    for (n, mut spec) in [
        json!({"labels": map(long_keys(256))}),
        json!({"remove": {"labels": Vec::from_iter(long_keys(256))}}),
        json!({"taints": taints("NoSchedule"), "startupTaints": taints("NoExecute")}),
        json!({"annotations": {"Example.com/a": "x".repeat(16 * 1024 - 13)}, "priority": i32::MIN}),
    ]
    .into_iter()
    .enumerate()
    {
        spec["allNodes"] = json!(true);
        cluster.api.apply_object(&policy("p", spec)).unwrap();
        let current = |node: &Value| {
            ledger(node)["owners"]["NodePolicy.nodeward.dev/p"]["generation"] == n + 1
        };
        assert_eq!(
            label(&cluster.api.await_node("a", "is current", current).unwrap(), STATE),
            Some("ok")
        );
    }
}

#[test]
fn a_label_with_no_value_is_refused_and_not_dropped() {
    let cluster = Cluster::new();
    for spec in
        ["{nodeSelector: {matchLabels: {a: b, role: }}}", "{allNodes: true, labels: {role: }}"]
    {
        let file = policy("p", yaml(spec)).to_string();
        // Client-side apply drops a null before the server can see it.
        for verb in [&["create"][..], &["apply", "--server-side"]] {
            let error = cluster.kubectl(&[verb, &["-f", "-"]].concat(), &file).unwrap_err();
            assert!(error.to_string().contains("role has no value"), "{verb:?}: {error}");
        }
    }
}

#[test]
fn kubectl_shows_the_columns() {
    let cluster = Cluster::new();
    cluster.api.apply(include_str!("../../examples/fast-storage.yaml")).unwrap();
    let table = cluster.kubectl(&["get", "nodepolicies"], "").unwrap();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        rows[0].join(" "),
        "NAME READY REASON SELECTED CURRENT PENDING PROBLEM \
         SELECTOR ALL-NODES PRIORITY EXISTING DRY-RUN PERCENT AGE"
    );
    assert_eq!(
        rows[1][..5],
        [
            "fast-storage",
            r#"{"matchLabels":{"example.com/pool":"storage"}}"#,
            "0",
            "Replace",
            "false"
        ]
    );
}
