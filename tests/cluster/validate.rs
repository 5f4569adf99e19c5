//! `nodeward validate`, and the files that it and `plan` read.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const CLEAN: &str = "apiVersion: nodeward.dev/v1alpha1\nkind: NodePolicy\nmetadata:\n  name: p\n\
                     spec:\n  allNodes: true\n  labels:\n    k: v\n";

/// Each field with good values, and then values that are bad or lie at a limit. Expressions are
/// all good, because the server cannot check them.
fn fields() -> Vec<(&'static str, usize, Vec<Value>)> {
    let all = |list: &str| yaml(list).as_array().unwrap().clone();
    let many = |count| Value::from_iter((0..count).map(|n| (format!("k{n}"), "")));
    let labels = all(
        "[{a: b}, {example.com/a: ''}, {A_b.c: X}, {'a b': c}, {a: 'b c'}, {a: 1}, {a: true}, {a: null},
          {/a: b}, {Example.com/a: b}, {nodeward.dev/state: ok}, {owner.nodeward.dev/a: ''}, {a: -b}, [a]]",
    );
    let sized = [
        many(256),
        many(257),
        json!({"a": "b".repeat(63)}),
        json!({"a": "b".repeat(64)}),
        json!({"a".repeat(64): ""}),
    ];
    let notes = [16_383, 16_384]
        .map(|length| json!({"a": "é".repeat(length / 2) + &"x".repeat(length % 2)}));
    let times = all(
        "[0s, 90s, 1h30m, 500ms, 24h, 24h1s, 1d, '', '5', 5, 1.5h, -1s, 1m1h, 5M, ' 5m', 99999h]",
    );
    vec![
        ("labels", 3, [labels, sized.into()].concat()),
        ("annotations", 2, [all("[{a: 'b c'}, {Example.com/a: b}, {'a b': c}, {a: null}, {nodeward.dev/paused: x}]"), notes.into()].concat()),
        ("labelsFrom", 2, all("[{c: '1'}, {d: node.metadata.name}, {a: '1'}, {'c d': '1'}, {c: 1}, {c: null}]")),
        ("annotationsFrom", 2, all("[{c: '1'}, {Example.com/d: node.metadata.name}, {a: '1'}, {'c d': '1'}, {c: null}]")),
        ("labelSets", 2, all(
            "[[{prefix: a/, from: '[]'}], [{prefix: a.b/c-, from: '[1]'}, {prefix: a.b/c-, from: '[2]'}], [{prefix: a, from: '[]'}],
              [{prefix: A/, from: '[]'}], [{prefix: a/b/, from: '[]'}], [{prefix: a/}], [{from: '[]'}], {prefix: a/}]",
        )),
        ("resources", 3, all(
            "[{a/r: '2'}, {a/r: 2}, {a/r: 1.5Gi}, {a/r: -1}, {a/r: 1.5}, {a/r: '1.5'}, {a/r: 500m}, {a/r: 1K}, {a/r: ''}, {a/r: null},
              {a/r: true}, {cpu: '1'}, {requests.a/r: '1'}, {A/r: '1'}, {owner.nodeward.dev/a: '1'}]",
        )),
        ("resourcesFrom", 1, all("[{a/s: '1'}, {a/r: '1'}, {memory: '1'}, {a/s: 1}]")),
        ("taints", 2, all(
            "[[{key: t, effect: NoSchedule}], [{key: u, value: v, effect: NoExecute}], [{key: t}], [{effect: NoSchedule}],
              [{key: t, effect: noschedule}], [{key: t, value: 'a b', effect: NoSchedule}], [{key: '', effect: NoSchedule}],
              [{key: t, effect: NoSchedule}, {key: t, value: v, effect: NoSchedule}], [{key: t, effect: NoSchedule, x: 1}], [null]]",
        )),
        ("startupTaints", 2, all(
            "[[{key: s, effect: NoSchedule}], [{key: s, effect: NoSchedule, continuous: true}], [{key: t, effect: NoSchedule}],
              [{key: s, effect: NoSchedule, value: v}], [{key: s, effect: NoSchedule, continuous: 'true'}], [],
              [{key: s, effect: NoSchedule, everyBoot: true, value: ''}], [{key: s, effect: NoSchedule, everyBoot: 1}],
              [{key: s, effect: NoSchedule, everyBoot: true, value: 'a b'}]]",
        )),
        ("remove", 2, all(
            "[{labels: [x]}, {taints: [{key: r, effect: NoSchedule}]}, {labels: [a]}, {labels: [c]}, {labels: [x, x]},
              {annotations: [a]}, {taints: [{key: s, effect: NoSchedule}]}, {label: [x]}, {labels: ['a b']}, {labels: x}]",
        )),
        ("existing", 2, all("[Keep, Adopt, keep, Fill, null]")),
        ("priority", 2, all("[1, -5, 2147483647, 2147483648, 1.5, '1']")),
        ("percent", 1, all("[100, 0, 10, 101, -1, '10%', 0.5]")),
        ("when", 1, all("['true', true, null]")),
        ("dryRun", 1, all("[true, 'true', 1]")),
        ("setAfter", 5, times.clone()),
        ("spread", 5, times),
        ("conditions", 2, all("[[{type: Hot}], [{type: a.b/C, reason: TooHot, messageFrom: '1'}], [{}], [{type: 'a b'}], [{type: A}, {type: A}], [{type: A, reason: 'too hot'}], [{type: A, messageFrom: ''}]]")),
        ("limit", 2, all("[{nodes: 1}, {nodes: 0, per: a/b}, {}, {nodes: -1}, {nodes: 10001}, {nodes: 1, per: 'a b'}, {nodes: 1, per: nodeward.dev/state}]")),
        ("rollout", 3, all("[{percent: 0}, {atOnce: 1, healthy: 'true', soak: 1m}, {atOnce: 0, percent: 100}, {}, {percent: 101}, {percent: 5, soak: 1s}, {atOnce: 1, soak: 25h}, {atOnce: -1}]")),
        ("allNodes", 1, all("[true, false, null]")),
        ("nodeSelector", 0, all(
            "[{}, {matchLabels: {a: b}}, {matchLabel: {a: b}}, {matchLabels: {a: null}}, {matchLabels: {'a b': c}},
              {matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: a, operator: In}]},
              {matchExpressions: [{key: a, operator: Exists, values: [b]}]}, {matchExpressions: [{key: a, operator: Gt, values: ['1']}]},
              {matchExpressions: [{key: a, operator: In, values: ['b c']}]}, {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}]",
        )),
    ]
}

#[test]
fn it_agrees_with_the_api_server() {
    let (cluster, fields, mut random) = (Cluster::new(), fields(), fastrand::Rng::with_seed(6));
    let mut policies = Vec::new();
    for (field, _, values) in &fields {
        for (value, others) in
            values.iter().flat_map(|value| [0, 2, 5].map(|others| (value, others)))
        {
            let mut spec = json!({"allNodes": *field != "nodeSelector" || others == 5});
            for (other, good, values) in
                random.choose_multiple(fields.iter().filter(|f| f.1 > 0), others)
            {
                spec[other] = values[random.usize(..good)].clone();
            }
            spec[field] = value.clone();
            policies.push(policy(&format!("p{}", policies.len()), spec));
        }
    }
    // One to a line, so that a line names a policy.
    let file: String = policies.iter().map(|policy| format!("--- {policy}\n")).collect();
    let files = [
        ("all.yaml", &*file),
        ("agents.yaml", "{guard: {allowNoExecute: true}, nodeStatus: true}"),
    ];
    let report = offline("validate all.yaml -o json --config agents.yaml", &files).exits(1).json();
    let errors = report["errors"].as_array().unwrap().iter();
    let bad: BTreeSet<_> =
        errors.map(|error| error["line"].as_u64().unwrap() as usize - 1).collect();
    let differs =
        |(n, policy): &(usize, &Value)| cluster.api.try_create(policy).is_err() != bad.contains(n);
    let disputed = policies.iter().enumerate().filter(differs);
    let disputed = disputed
        .map(|(n, policy)| format!("{} {:.300}", bad.contains(&n), policy["spec"].to_string()));
    assert_eq!(Vec::from_iter(disputed), [""; 0]);
    assert!((100..policies.len() - 100).contains(&bad.len()), "{}", bad.len());
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let plan = |path: &str, name: &str, text: &str| {
        let files = [(name, text), ("nodes", "{kind: Node, metadata: {name: a}}")];
        offline(&format!("plan --nodes nodes -o json -f {path}"), &files).exits(2).json()["groups"]
            .take()
    };
    let (expected, object) = (plan("p.yaml", "p.yaml", CLEAN), yaml(CLEAN));
    assert_eq!(expected[0]["changes"][0]["key"], "label:k");
    let served = "  name: p\n  uid: '1'\n  generation: 2\n  resourceVersion: '3'\n  creationTimestamp: '2026-01-01T00:00:00Z'\n";
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("---\n# none\n---\n\n{CLEAN}# end\n---\n...\n"),
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}}}\n---\n{CLEAN}"),
        CLEAN
            .replace("  name: p\n", "  name: p\n  labels: &same {k: v}\n")
            .replace("    k: v", "    <<: *same"),
        CLEAN.replace("  name: p\n", served),
        CLEAN.trim_end().to_owned(),
        serde_json::to_string_pretty(&object).unwrap().replace("  ", "\t"),
        json!({"apiVersion": "v1", "kind": "List", "items": [object]}).to_string(),
    ] {
        for (path, name) in [("-", "stdin"), ("folder", "folder/deeper/P.YML")] {
            assert_eq!(plan(path, name, &text), expected, "{text}");
        }
    }
}

#[test]
fn every_mistake_is_named_with_its_place_and_its_cure() {
    for (from, to, message) in [
        ("labels", "lables", "p.yaml:7: spec.lables: there is no such field; did you mean labels?"),
        (
            "k: v",
            "k: true",
            "p.yaml:8: spec.labels.k: YAML reads this as the boolean true; put it in quotes",
        ),
        (
            "k: v",
            "k: on",
            "p.yaml:8: spec.labels.k: YAML reads this as the boolean true; put it in quotes",
        ),
        (
            "k: v",
            "k: 1.10",
            "p.yaml:8: spec.labels.k: YAML reads this as the number 1.1; put it in quotes",
        ),
        ("k: v", "k:", "p.yaml:8: spec.labels.k: it has no value"),
        ("k: v", "k: v\n    k: w", "p.yaml:9: duplicate"),
        (
            "NodePolicy",
            "Nodepolicy",
            "p.yaml:2: kind: \"Nodepolicy\" is no choice; did you mean NodePolicy?",
        ),
        ("nodeward.dev", "nodewrd.dev", "p.yaml:1: apiVersion: "),
        ("    k: v", "\tk: v", "p.yaml:8: "),
        (
            "k: v",
            "k: v\n  when: hots.cpu",
            "p.yaml:9: spec.when: 1:1: unknown name 'hots'; did you mean 'host'?",
        ),
        ("k: v", "k: v\n  labelsFrom: {a: 1 +}", "p.yaml:9: spec.labelsFrom.a: 1:4: "),
    ] {
        let files = [("p.yaml", &*CLEAN.replace(from, to))];
        offline("validate p.yaml", &files).exits(1).says(message).says(": 1 error.");
        offline("plan -f p.yaml", &files).exits(1).says(message);
    }
    offline("validate c.yaml", &[("c.yaml", "gaurd: {}")]).exits(1).says("unknown key gaurd");
    offline("validate .", &[("p.txt", CLEAN)]).exits(1).says("it has no YAML or JSON file");
    let bad = CLEAN.replace("k: v", "a: 1\n    b: 2");
    let files = [
        ("a.yaml", &*bad),
        ("b.yaml", CLEAN),
        ("c.yml", "{log: {levle: info}, listen: '80'}"),
        ("d.yaml", "kind: Pod"),
    ];
    offline("validate . absent.yaml", &files)
        .exits(1)
        .says("b.yaml:4: metadata.name: ./a.yaml:1 has a policy of this name too")
        .says("unknown key log.levle")
        .says("\"80\" is no address")
        .says("skipped Pod")
        .says("2 policies: 6 errors.");
}

#[test]
fn a_value_on_a_taint_that_never_comes_back_is_a_warning_even_with_the_agents_configuration() {
    let taints = "  startupTaints:
    - {key: a, effect: NoSchedule, value: v, continuous: true}
    - {key: b, effect: NoSchedule, value: v, everyBoot: true}
    - {key: c, effect: NoSchedule}
    - {key: d, effect: NoSchedule, value: v}
";
    let files = [("p.yaml", &*format!("{CLEAN}{taints}"))];
    let ran = offline("validate p.yaml", &files).ok();
    let ran = ran.says("warning: p.yaml:13").says("spec.startupTaints[3].value: it has no effect");
    assert_eq!(ran.out.matches("warning").count(), 1);
}

#[test]
fn a_timer_with_no_when_is_a_warning() {
    for (fields, warnings) in [
        ("  setAfter: 1m\n", 1),
        ("  setAfter: 1m\n  clearAfter: 1m\n", 2),
        ("  setAfter: 1m\n  clearAfter: 1m\n  when: 'true'\n", 0),
    ] {
        let out = offline("validate p.yaml", &[("p.yaml", &format!("{CLEAN}{fields}"))]).ok().out;
        assert_eq!(out.matches("no effect without `when`").count(), warnings, "{out}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for (text, message) in [
        (format!("a0: &a0 x\n{}", doubling.collect::<String>()), "aliases"),
        ("[".repeat(100_000), "48 deep"),
        ("#".repeat(17 << 20), "at most 16 MiB"),
    ] {
        offline("validate big.yaml", &[("big.yaml", &text)])
            .exits(1)
            .says("big.yaml")
            .says(message);
    }
}
