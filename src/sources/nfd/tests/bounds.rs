//! No rule, and no number of them, can stop the agent.

use super::*;
use crate::{
    expr::Budget,
    model::Key,
    sources::nfd::{go_regexp, template::Template},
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

fn mutated(text: &str, pieces: &str, random: &mut fastrand::Rng) -> String {
    let (mut text, pieces) = (Vec::from_iter(text.chars()), Vec::from_iter(pieces.split(' ')));
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=text.len());
        let end = text.len().min(start + random.usize(..3));
        text.splice(start..end, random.choice(&pieces).unwrap().chars());
    }
    String::from_iter(text)
}

#[test]
fn mutated_templates_and_patterns_never_panic_and_give_only_the_names_foreseen() {
    let (random, mut expanded) = (&mut fastrand::Rng::with_seed(18), 0);
    let template = "{{ range $i, $d := .pci.device }}a{{ printf \"%02d\" $i }}={{ $d.class | trunc 2 }}\n{{ if eq $i 1 }}b=c\n{{ else }}d={{ 'x' }}\n{{ end }}{{ end }}";
    let pattern = r"(?i)^(?P<n>[^]a-f[:digit:]\x41]{1,3}?|\Q.\E\101\x{e9})+\b$";
    for _ in 0..3000 {
        let template = mutated(
            template,
            "{{ }} é \n - \" ` ' ( ) | $ . 0x 1e99 % \\ = {{end}} {{else}} {{break}} {{.}} /* ",
            random,
        );
        if let Ok(keys) = expand(&template) {
            expanded += 1;
            let names = Template::names(&template);
            for (name, _) in keys.split(", ").filter_map(|key| key.split_once('=')) {
                assert!(names.iter().any(|it| it.contains(name)), "{name} of {template:?}");
            }
        }
        let pattern = mutated(pattern, r"[ ] ( ) { } \ é - : ^ ? * , 9 \x \Q (? [: < ", random);
        let budget = &mut Budget::default();
        drop(go_regexp::compile(&pattern, budget).map(|it| it.matches("aé.A", budget)));
    }
    assert!(expanded > 20, "{expanded}");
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
