//! No rule, and no number of them, can stop the agent.

use super::*;
use crate::{
    expr::{Budget, MOST_BYTES},
    model::Key,
    plan::Guard,
    sources::nfd::{go_regexp, takeover, template::Template, validate},
    tests::Corpus,
};

#[test]
fn a_rule_that_costs_too_much_fails() {
    let doubling = "{{ $a := \"x\" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}";
    for (template, words) in [
        ("{{ range 9999999 }}{{ range 9999999 }}{{ end }}{{ end }}", "more work"),
        (doubling, "more work"),
        (&doubling.replace("print $a $a", "replace \"\" $a $a"), "more work"),
        (&doubling.replace("print $a $a", "regexReplaceAll \"\" $a $a"), "more work"),
        ("{{ range 99999 }}a=b\n{{ end }}", "prints over 64 KiB"),
        ("{{ range 257 }}a{{ . }}=b\n{{ end }}", "more than 256 keys"),
        ("a={{ printf \"%999999999999999999999d\" 1 }}", "the format"),
        (&format!("a={{{{ {}1{} }}}}", "(".repeat(40), ")".repeat(40)), "32 levels"),
        (&format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(600)), "more than 64 times"),
        (&"{{if 1}}(".repeat(900), "depth"),
        (&"a=b\n".repeat(3000), "longer than 8 KiB"),
    ] {
        assert_fails(expand(template), words);
    }
}

#[test]
fn costly_rules_starve_no_ordinary_one() {
    let costly = yaml(
        "{labelsTemplate: '{{ range 99999999 }}{{ end }}', matchFeatures: [{feature: pci.device}]}",
    );
    let ordinary = yaml(
        "{labels: {a: b}, matchFeatures: [{feature: pci.device, matchExpressions: {class: {op: InRegexp, value: ['^03']}}}]}",
    );
    let rules = std::iter::repeat_n(costly, 100).chain([ordinary]);
    let evaluation = evaluate(host(), rules.collect());
    assert!(evaluation.keys.contains_key(&Key::label(&format!("{DEFAULT_PREFIX}a"))));
}

#[test]
fn all_rules_together_give_no_more_than_a_node_can_take() {
    let rule = |n| json!({"labelsTemplate": format!("{{{{ range 200 }}}}r{n}.{{{{ . }}}}=b\n{{{{ end }}}}"), "matchFeatures": [{"feature": "pci.device"}]});
    let evaluation = evaluate(host(), (0..200).map(rule).collect());
    assert!((2000..4000).contains(&evaluation.keys.len()), "{}", evaluation.keys.len());
    assert_eq!(evaluation.problems.len(), 64);
    assert_fails(outcome(&evaluate(host(), json!(vec![json!({}); 9000]))), "8192 opening braces");
    assert_fails(
        outcome(&evaluate(host(), json!([{"name": "x".repeat(300_000)}]))),
        "larger than 256 KiB",
    );
}

#[test]
fn a_regular_expression_can_search_all_of_a_kernels_options() {
    let mut host = host();
    let options = (0..12_000).map(|n| (format!("SOME_DRIVERS_OPTION_{n}"), "m".to_owned()));
    host.features.attributes.insert("kernel.config".into(), options.collect());
    let rules = "[{labels: {a: b}, matchFeatures: [{feature: kernel.config, matchName: {op: InRegexp, value: ['^PREEMPT|_9999$']}}]}]";
    assert_eq!(outcome(&evaluate(host, yaml(rules))).as_deref(), Ok("label a=b"));
}

#[test]
fn any_template_fails_or_gives_only_the_names_foreseen() {
    Corpus::of([
        "{{ range $i, $d := .pci.device }}a{{ printf \"%02d\" $i }}={{ $d.class | trunc 2 }}\n\
         {{ if eq $i 1 }}b=c\n{{ else }}d={{ 'x' }}\n{{ end }}{{ end }}",
        "«a={{ 1 }}\n»",
        "«{{ $a№ := 1 }}»a={{ 1« | print» }}",
        "{{ $a := printf \"«%%»%3s\" `a` }}{{/* «a» */}}a=b",
        "«{{ range 1 }}»a=b\n«{{ end }}»",
        "a={{ «(»1«)» }}",
    ])
    .with_pieces("{{ }} ` | $ 0x 1e99 % {{end}} {{else}} {{break}} {{.}} /*")
    .up_to(8 << 10)
    .rounds(800)
    .check(|template| {
        let Ok(keys) = expand(template) else { return false };
        let names = Template::names(template);
        for (name, _) in keys.split(", ").filter_map(|key| key.split_once('=')) {
            assert!(names.iter().any(|it| it.contains(name)), "{name}");
        }
        true
    });
}

#[test]
fn any_regular_expression_fails_or_can_be_searched_for() {
    Corpus::of([
        r"(?i)^(?P<n>[^]a-f[:digit:]\x41]{1,3}?|\Q.\E\101\x{e9})+\b$",
        "«{»",
        "[«[:a»]",
        r"\Q«.»\E«a|»",
        "«(»a«)»",
    ])
    .with_pieces(r"^ ? * \x \Q (? [: <")
    .up_to(MOST_BYTES)
    .rounds(2000)
    .check(|pattern| {
        let budget = &mut Budget::default();
        go_regexp::compile(pattern, budget).is_ok_and(|it| it.matches("aé.A", budget).is_ok())
    });
}

#[test]
fn any_rule_gives_keys_or_a_problem_and_can_be_validated() {
    Corpus::of([
        r#"{"name":"r","labels":{«"a№":"@kernel.version.major",»"b":"c"},"vars":{"v":"1"},
            "taints":[{"key":"a.com/b","effect":"NoSchedule"}],"extendedResources":{"r":"1Ki"}}"#,
        r#"{"name":"r","labels":{"a":"b"},"matchFeatures":[{"feature":"kernel.version",
            "matchExpressions":{"full":{"op":"GeLe","type":"version","value":["v6.1-«a.»1+b","7"]},
            "major":{"op":"In","value":[«"№",»"6"]}}}]}"#,
        r#"{"name":"«r»","matchAny":[«{"matchFeatures":[{"feature":"cpu.cpuid"}]},»
            {"matchFeatures":[{"feature":"pci.device","matchName":{"op":"InRegexp","value":["^c"]}}]}]}"#,
    ])
    .rounds(300)
    .check(|rule| {
        let Ok(rule) = rule.parse::<Value>() else { return false };
        let object =
            json!({"kind": "NodeFeatureRule", "metadata": {"name": "r"}, "spec": {"rules": [rule]}});
        validate::validate(&object, &Guard::default());
        outcome(&evaluate_objects(host(), &[object])).is_ok()
    });
}

#[test]
fn whatever_nfd_s_bookkeeping_lists_only_keys_on_the_node_are_taken_over() {
    Corpus::of(["«b№,»a", "«b=c:NoSchedule,»a"]).check(|list| {
        let node = json!({"metadata": {
            "labels": {format!("{DEFAULT_PREFIX}a"): "", "other": ""},
            "annotations": {"nfd.node.kubernetes.io/feature-labels": list, "nfd.node.kubernetes.io/taints": list},
        }});
        let listed = takeover::listed(&serde_json::from_value(node).unwrap());
        assert!(listed.iter().all(|key| key.name().starts_with(DEFAULT_PREFIX)));
        !listed.is_empty()
    });
}

#[test]
fn too_many_names_in_doubt_count_as_any_name() {
    let rule = |n| {
        let lines = String::from_iter((0..500).map(|line| format!("r{n}.{line}\n")));
        json!({"labelsTemplate": lines, "matchFeatures": [{"feature": "pci.device"}]})
    };
    let holds =
        |rules| evaluate(host(), (0..rules).map(rule).collect()).holds(&Key::label("x/other"));
    assert_eq!([1, 20].map(holds), [false, true]);
}
