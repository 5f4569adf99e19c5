//! The table that pins down our CEL is right about the API server's too.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::support::*;

const TABLE: &str = include_str!("../../src/expr/tests/language.txt");

struct Case {
    /// The field whose rule it is, by which the server's complaints name it.
    field: String,
    rule: &'static str,
    verdict: &'static str,
}

fn cases() -> Vec<Case> {
    let lines = (1..).zip(TABLE.lines());
    (lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')))
        .map(|(number, line)| {
            let (verdicts, rule) = line.split_once(' ').unwrap();
            let verdict = verdicts.split_once('/').map_or(verdicts, |(_, theirs)| theirs);
            Case { field: format!("line{number:04}"), rule: rule.trim(), verdict }
        })
        .collect()
}

fn crd(cases: &[&Case]) -> Value {
    // The reason tells a rule that is false from one that fails.
    let field = |case: &&Case| {
        let rule = json!({"rule": case.rule, "reason": "FieldValueForbidden"});
        let schema = json!({"type": "integer", "x-kubernetes-validations": [rule]});
        (case.field.clone(), schema)
    };
    let fields: Map<_, _> = cases.iter().map(field).collect();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "tables.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"kind": "Table", "plural": "tables"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[test]
fn the_api_server_gives_what_the_table_says() {
    let (cluster, cases) = (Cluster::bare(), cases());
    let all: Vec<_> = cases.iter().collect();
    let refusals = format!("{:#}", cluster.api.create(&crd(&all)).unwrap_err());
    let refused = |case: &Case| refusals.contains(&format!("properties[{}]", case.field));

    let accepted: Vec<_> = cases.iter().filter(|case| !refused(case)).collect();
    cluster.api.apply_object(&crd(&accepted)).unwrap();
    let mut object = json!({"apiVersion": "example.com/v1", "kind": "Table"});
    object["metadata"] = json!({"name": "all"});
    for case in accepted {
        object[&case.field] = json!(0);
    }
    let failures = format!("{:#}", cluster.api.create(&object).unwrap_err());

    let verdict = |case: &Case| match &case.field {
        _ if refused(case) => "refused",
        field if failures.contains(&format!("{field}: Forbidden")) => "false",
        field if failures.contains(field) => "error",
        _ => "true",
    };
    let wrong: BTreeMap<_, _> = (cases.iter().filter(|case| verdict(case) != case.verdict))
        .map(|case| (&case.field, format!("{} {}", verdict(case), case.rule)))
        .collect();
    assert!(wrong.is_empty(), "the server gives {wrong:#?}");
}
