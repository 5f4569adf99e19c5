//! The checker, `eval` and the terms of a false `when`, as `docs/reference/cel.md` shows them.

use serde_json::{Value, json};

use crate::{inventory::inventory_of, support::*};

const GUIDE: &str = include_str!("../../docs/reference/cel.md");
const FACTS: &str = include_str!("../fixtures/reports/facts.json");

fn with_when(name: &str, when: &str) -> Value {
    policy(name, json!({"allNodes": true, "when": when, "labels": {"k": "v"}}))
}

fn eval(cluster: &Cluster, arguments: &[&str]) -> Ran {
    cluster.command("eval").args(arguments).output().unwrap().into()
}

#[test]
fn validate_and_plan_find_what_the_guide_says() {
    let (errors, warnings) = GUIDE.split_once("A **warning**").unwrap();
    let warnings = warnings.split_once("## Try it").unwrap().0;
    for (table, label, validate, plan) in [(errors, "error", 1, 1), (warnings, "warning", 0, 0)] {
        let rows = Vec::from_iter(table.lines().filter_map(|row| row.strip_prefix("| `")));
        assert!(rows.len() >= 4);
        for (when, words) in rows.iter().map(|row| row.split_once("` | ").unwrap()) {
            let file = with_when("p", when).to_string();
            let files = [("p.json", &*file), ("nodes", "{kind: Node, metadata: {name: a}}")];
            for (command, code) in [
                ("validate p.json", validate),
                ("plan p.json --nodes nodes --fail-on evictions", plan),
            ] {
                let ran = offline(command, &files).exits(code).says(words.trim_end_matches(" |"));
                ran.says(&format!("{label}: p.json:1: spec.when: "));
            }
        }
    }
}

/// A test of each field under `path`, against a constant of its type.
fn tests_of_fields(all: &Value, schema: &Value, path: &str) -> Vec<String> {
    if let Some(name) = schema["allOf"][0]["$ref"].as_str().or(schema["$ref"].as_str()) {
        return tests_of_fields(all, &all[name.rsplit('/').next().unwrap()], path);
    }
    let under = |schema, step: &str| tests_of_fields(all, schema, &format!("{path}{step}"));
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (_, Some(fields)) => {
            fields.iter().flat_map(|(name, it)| under(it, &format!("['{name}']"))).collect()
        }
        (Some("array"), _) => under(&schema["items"], "[0]"),
        (Some("object"), _) => under(&schema["additionalProperties"], "['k']"),
        (Some("boolean"), _) => vec![path.into()],
        (Some("integer"), _) => vec![format!("{path} > 0")],
        _ => vec![format!("{path} > ''")],
    }
}

#[test]
fn the_checker_knows_each_field_in_the_servers_schema_of_a_node() {
    let document = Cluster::bare().api.get("/openapi/v3/api/v1").unwrap();
    let all = &document["components"]["schemas"];
    let node = &all["io.k8s.api.core.v1.Node"]["properties"];
    let fields = |part| tests_of_fields(all, &node[part], &format!("node.{part}"));
    let tests = ["metadata", "spec", "status"].map(fields).concat();
    assert!(tests.len() > 70, "{tests:?}");
    let named = tests.iter().enumerate().map(|(n, when)| with_when(&format!("p{n}"), when));
    let file = Vec::from_iter(named.map(|policy| policy.to_string())).join("\n---\n");
    let report = offline("validate p.yaml -o json", &[("p.yaml", &file)]).json();

    let hidden = ["resourceVersion", "managedFields", "timeAdded", "lastHeartbeatTime"];
    let is_hidden = |text: &str| hidden.iter().any(|name| text.contains(&format!("'{name}'")));
    let errors = report["errors"].as_array().unwrap();
    assert!(errors.iter().all(|it| is_hidden(it["message"].as_str().unwrap())), "{errors:#?}");
    assert_eq!(
        errors.len(),
        tests.iter().filter(|it| is_hidden(it) && !it.contains("configMap")).count()
    );
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn eval_counts_each_result_and_explains_one_node_also_from_a_dump() {
    let cluster = Cluster::new();
    cluster.install_inventories();
    for (name, version) in
        [("worker-1", "v1.34.1"), ("worker-2", "v1.34.1"), ("worker-3", "v1.33.5")]
    {
        cluster.register(name, &format!("{{name: {name}}}"), "[]");
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"nodeInfo": {"kubeletVersion": version}, "conditions": ready});
        cluster.set_status(&cluster.node(name), status);
    }
    cluster.api.create(&inventory_of(&cluster.node("worker-1"))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let dump = cluster.kubectl(&["get", "nodes,nodeinventories", "-o", "yaml"], "");
    write(folder.path(), "dump", &dump.unwrap());
    let saved = format!("--nodes={}/dump", folder.path().display());

    for source in [&[][..], &[&*saved]] {
        let eval = |arguments: &[&str]| eval(&cluster, &[arguments, source].concat());
        let sessions = Vec::from_iter(GUIDE.split("$ nodeward eval ").skip(1));
        assert_eq!(sessions.len(), 2);
        for (command, rest) in sessions.iter().map(|text| text.split_once('\n').unwrap()) {
            let words = shlex::split(command).unwrap();
            let ran = eval(&Vec::from_iter(words.iter().map(String::as_str))).ok();
            assert_eq!(ran.out, rest.split_once("```").unwrap().0);
        }
        assert_eq!(
            eval(&["host.local.rack", "-o", "json"]).exits(2).json()["results"],
            json!([
                {"unknown": "it needs host.local", "nodes": ["worker-2", "worker-3"]},
                {"value": "'r12'", "nodes": ["worker-1"]},
            ])
        );
        eval(&["node.metadata.labels.rack"]).exits(2).says("error: 1:22: no such key 'rack'");
        eval(&["metrics.load1", "worker-1"]).exits(2).says("unknown: it needs the metric load1");
        eval(&["true", "absent"]).exits(1).says("there is no Node/absent");
    }
    let selected = eval(&cluster, &["size(readyDaemonSets+csiDrivers)", "-l", "name=worker-3"]);
    selected.ok().says("1 worker-3 0\n").says("1 result on 1 node.");
}

#[test]
fn eval_needs_no_cluster_for_constants_or_saved_facts() {
    let eval = |words: &str| offline(&format!("eval {words}"), &[("facts", FACTS)]);
    assert_eq!(eval("[2,1].sort()").ok().out, "[1, 2]\n");
    assert_eq!(eval("labelValue(host.os.id+'!') --facts facts").ok().out, "'centos'\n");
    assert_eq!(
        eval("host.os.id=='rhel' --facts facts -o json").ok().json(),
        json!({
            "results": [{"value": "false", "nodes": []}],
            "terms": [{"text": "host.os.id=='rhel'", "result": false, "saw": {"host.os.id": ["'centos'"]}}],
            "notes": [],
        })
    );
    eval("host.os.id>1 --facts facts").exits(1).says("error: 1:11: '>' does not apply");
    eval("1+").exits(1).says("1:3: syntax error");
}

#[test]
fn the_log_and_explain_name_the_false_term_and_the_log_does_so_once() {
    let (cluster, host) = (Cluster::new(), tempfile::tempdir().unwrap());
    write(host.path(), "proc/cmdline", "token=hunter2");
    write(host.path(), "proc/sys/kernel/osrelease", "6.12.0");
    cluster.register("a", "{pool: web, step: one}", "[{key: boot, effect: NoSchedule}]");
    let gate = |name, when: &str| {
        let taints = yaml("[{key: boot, effect: NoSchedule}]");
        cluster
            .apply(&policy(name, json!({"allNodes": true, "when": when, "startupTaints": taints})));
    };
    let padding =
        "node.metadata.labels.pool == 'web' && node.metadata.name.startsWith('a') && true";
    gate("steps", &format!("{padding} && node.metadata.labels.step == 'done'"));
    gate("secret", "'iommu=pt' in host.kernel.cmdline");
    let mut agent = cluster.run("a", &json!({"hostRoot": host.path()}).to_string());
    let term =
        "here: `node.metadata.labels.step == 'done'` is false (node.metadata.labels.step: 'one').";
    agent.says(term).says("`'iommu=pt' in host.kernel.cmdline` is false.");
    cluster.nodeward("explain a boot").ok().says(term);

    cluster.set_label("a", "step", Some("two"));
    cluster.policy("later", "{allNodes: true, labels: {later: ''}}");
    agent.says("NodePolicy/later");
    assert_eq!((agent.times_said("is false here"), agent.times_said("hunter2")), (2, 0));
}
