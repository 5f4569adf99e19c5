//! What rules mean: operators, regular expressions, templates, references and filters.

use super::*;
use crate::{
    expr::Budget,
    plan::Guard,
    sources::nfd::{go_regexp, names::Names, template::Template, validate::validate},
};

#[test]
fn a_term_matches_misses_or_fails() {
    for (feature, expressions, expected) in [
        ("Kernel.Version", "{major: {op: In, value: ['5', '6']}}", Ok(true)),
        ("kernel.version", "{major: {op: NotIn, value: ['6']}}", Ok(false)),
        ("kernel.version", "{absent: {op: NotIn, value: ['6']}}", Ok(false)),
        ("kernel.version", "{absent: {op: DoesNotExist}, major: {op: Exists}}", Ok(true)),
        ("no.such", "{absent: {op: DoesNotExist}}", Ok(false)),
        ("kernel.version", "{major: {op: Gt, value: ['+005']}}", Ok(true)),
        ("kernel.version", "{major: {op: Lt, value: ['6']}}", Ok(false)),
        ("kernel.version", "{major: {op: Le, value: ['6']}}", Ok(true)),
        ("kernel.version", "{major: {op: GtLt, value: ['6', '8']}}", Ok(false)),
        ("kernel.version", "{major: {op: GeLe, value: ['6', '8']}}", Ok(true)),
        ("kernel.version", "{major: {op: GeLe, value: ['6', '6']}}", Err("must be less")),
        ("kernel.version", "{major: {op: Gt}}", Err("kernel.version: major: Gt takes one value")),
        ("kernel.version", "{absent: {op: Gt}}", Ok(false)),
        ("kernel.version", "{absent: {op: Exists, value: [a]}}", Err("takes no value")),
        ("kernel.version", "{full: {op: Ge, value: ['6']}}", Err("is no whole number")),
        ("kernel.version", "{full: {op: Ge, value: ['6']}, major: {op: IsTrue}}", Ok(false)),
        ("kernel.version", "{full: {op: Ge, value: [v6.8], type: version}}", Ok(true)),
        ("kernel.version", "{full: {op: Gt, value: ['6.10'], type: version}}", Ok(false)),
        ("kernel.version", "{full: {op: GeLe, value: ['7', '5'], type: version}}", Ok(false)),
        ("kernel.version", "{odd: {op: Gt, value: ['5'], type: version}}", Err("is no version")),
        ("kernel.kvm", "{enabled: {op: IsTrue}}", Ok(true)),
        ("kernel.kvm", "{enabled: {op: IsFalse}}", Ok(false)),
        ("kernel.loadedmodule", "{vfio: {op: NotIn, value: [a]}}", Ok(false)),
        ("cpu.cpuid", "{AVX: {op: Exists}, AVX10_VERSION: {op: Ge, value: ['1']}}", Ok(true)),
        ("cpu.cpuid", "{AVX: {op: DoesNotExist}}", Ok(false)),
        (
            "pci.device",
            "{vendor: {op: In, value: [10de]}, class: {op: InRegexp, value: ['^03']}}",
            Ok(true),
        ),
        (
            "pci.device",
            "{vendor: {op: In, value: [10de]}, class: {op: InRegexp, value: ['^02']}}",
            Ok(false),
        ),
        ("pci.device", "{vendor: {op: Gt, value: ['0']}}", Err("'10de' is no whole number")),
        ("usb.device", "{}", Ok(false)),
        ("usb.device", "null", Ok(true)),
    ] {
        let term = format!("{{feature: {feature}, matchExpressions: {expressions}}}");
        let result = apply(&format!("[{{name: r, labels: {{a: b}}, matchFeatures: [{term}]}}]"));
        match expected {
            Ok(matches) => assert_eq!(result.map(|keys| !keys.is_empty()), Ok(matches), "{term}"),
            Err(words) => assert_fails(result, words),
        }
    }
}

#[test]
fn a_regular_expression_is_read_as_go_reads_it() {
    let matches = |pattern, text| {
        let budget = &mut Budget::default();
        go_regexp::compile(pattern, budget).map(|it| it.matches(text, budget).unwrap()).ok()
    };
    for (pattern, yes, no) in [
        (r"^a{2,3}?$", "aaa", "a"),
        (r"^a{,2}$", "a{,2}", "aa"),
        (r"^{x}$", "{x}", "x"),
        (r"^[a&&b]$", "&", "c"),
        (r"^[[a]]$", "[]", "a"),
        (r"^[]a-c-]+$", "]b-", "d"),
        (r"^[^]]$", "a", "]"),
        (r"^[+--]$", ",", "."),
        (r"\<a\>", "<a>", "a"),
        (r"^\Qa.*\E+$", "a.**", "ab"),
        (r"^\101\x42\x{43}\0$", "ABC\0", "101"),
        (r"^[[:upper:]\d]\s\S$", "7 a", "7\x0ba"),
        (r"(?i)^(?P<a>X)(?-i:y)\b", "xy z", "xY"),
        (r"\A# é\z", "# é", "#é"),
    ] {
        assert_eq!(
            [matches(pattern, yes), matches(pattern, no)],
            [Some(true), Some(false)],
            "{pattern}"
        );
    }
    for bad in [
        "[a", "a**", "a{1001}", "a{3,2}", "(?x)a", "(?=a)", r"\1", r"\u0041", r"\pL", "\\", "(",
        "*", "[[:a:]]", "[z-a]",
    ] {
        assert_eq!(matches(bad, ""), None, "{bad}");
    }
}

#[test]
fn a_template_gives_what_go_would_print() {
    for (template, expected) in [
        (
            "{{ range .pci.device }}d.{{ .vendor }}={{ .class }}\n{{ end }}",
            "d.10de=0302, d.8086=0200",
        ),
        (
            "{{ range .kernel.version }} {{ .Name }}={{ .Value }} \r\n\n{{ end }}",
            "full=6.8.0-1, major=6",
        ),
        ("a={{ (index .pci.device 1).device }}-{{ len .pci.device }}", "a=1593-2"),
        ("a={{ index .pci.device 0 \"absent\" | default \"x\" }}", "a=x"),
        (
            "{{ if gt (len .pci.device) 2 }}a=1{{ else if not true }}a=2{{ else }}a=3{{ end }}",
            "a=3",
        ),
        (
            "{{ with index .pci.device 0 -}}\n a={{ .class }}{{/* c */}}{{ len $.pci }}{{ end }}",
            "a=03021",
        ),
        (
            "{{ $n := 0 }}{{ range $i, $d := .pci.device }}{{ $n = add $n $i 5 }}{{ end }}a={{ $n }}",
            "a=11",
        ),
        (
            "a={{ range 5 }}{{ if eq . 1 2 }}{{ continue }}{{ end }}{{ . }}{{ if ge . 3 }}{{ break }}{{ end }}{{ end }}",
            "a=03",
        ),
        (
            "a={{ range 0 }}x{{ else }}y{{ end }}{{ or 0 \"b\" .absent }}{{ and 1 0 .absent }}",
            "a=yb0",
        ),
        ("a={{ printf \"%03d%s%x\" 7 \"b\" 255 }}{{ print 1 \"c\" }}", "a=007bff1c"),
        (
            "a={{ \" A b \" | trim | lower | replace \" \" \"--\" | trunc 3 | trimSuffix \"--\" }}",
            "a=a",
        ),
        (
            "a={{ regexReplaceAll \"([a-z])[0-9]\" \"a1b2\" \"${1}\" | upper }}{{ regexFind \"[0-9]+\" \"x42\" }}",
            "a=AB42",
        ),
        ("a={{ div (mul (atoi \"010\") (int \"010\")) (sub 5 1) }}{{ trunc -1 \"xy\" }}", "a=20y"),
    ] {
        assert_eq!(expand(template).as_deref(), Ok(expected), "{template}");
    }
    for (template, words) in [
        ("lonely", "labelsTemplate: the line 'lonely' has no ="),
        ("a={{ .usb.device }}", "no field 'usb'"),
        ("a={{ index .pci.device 2 }}", "out of range"),
        ("a={{ gt \"1\" 0 }}", "gt does not take"),
        ("a={{ div 1 0 }}", "divides by zero"),
        ("{{ if false }}{{ env \"HOME\" }}{{ end }}", "do not have the function 'env'"),
        ("{{ define \"a\" }}{{ end }}", "do not have define"),
        ("a={{ printf \"%q\" 1 }}", "do not have the format"),
        ("{{ range .pci.device }}a=b", "end }} is missing"),
        ("{{ if true }}a=b{{ else if true }}c=d", ""),
        ("a=b{{ end }}", ""),
        ("a={{ $b }}", "no variable '$b'"),
    ] {
        assert_fails(expand(template), words);
    }
}

#[test]
fn the_names_that_a_template_could_give_are_told_from_its_text() {
    let [exactly, start] =
        [Names::Exactly, Names::StartingWith].map(|make| move |it: &str| make(it.into()));
    for (template, expected) in [
        ("", vec![]),
        ("a={{ len . }}\n b.{{ .x }}=c", vec![exactly("a"), start("b.")]),
        ("{{ range . }}\n  a.{{ .x }}={{ .y }}\n{{ end }}", vec![start("a.")]),
        ("{{ if . }}a=1{{ else }}b=2{{ end }}", vec![exactly("a"), exactly("b")]),
        ("{{ .x }}=1", vec![Names::ALL, exactly("")]),
        ("{{ end", vec![Names::ALL]),
    ] {
        assert_eq!(Template::names(template), expected, "{template}");
    }
}

#[test]
fn later_rules_see_and_override_earlier_ones_and_filters_come_last() {
    for (rules, expected) in [
        ("[{labels: {a: '1'}}, {labels: {feature.node.kubernetes.io/a: '2'}}]", "label a=2"),
        ("[{labels: {z: bare, feature.node.kubernetes.io/z: prefixed}}]", "label z=prefixed"),
        (
            "[{vars: {v: '4'}}, {labels: {a: '@rule.matched.v'}, extendedResources: {b: '@kernel.version.major'},
              annotations: {c: '@kernel.version.major'},
              matchFeatures: [{feature: rule.matched, matchExpressions: {v: {op: Gt, value: ['3']}}}]}]",
            "label a=4, annotation c=@kernel.version.major, resource b=6",
        ),
        ("[{labels: {a: good}}, {labels: {a: '@kernel.version.absent', b: '@short'}}]", ""),
        ("[{taints: [{key: x/t, value: a, effect: NoSchedule}, {key: x/t, value: b, effect: NoSchedule}]}]", "taint x/t=b:NoSchedule"),
        (
            "[{labelsTemplate: '{{ range .kernel.loadedmodule }}{{ .Name }}=t{{ end }}', labels: {vfio: fixed}, matchAny: [
              {matchFeatures: [{feature: kernel.loadedmodule, matchExpressions: {vfio: {op: Exists}}}]},
              {matchFeatures: [{feature: no.such}]},
              {matchFeatures: [{feature: kernel.loadedmodule, matchName: {op: InRegexp, value: [^o]}}]}]}]",
            "label overlay=t, label vfio=fixed",
        ),
        ("[{labels: {a.profile.node.kubernetes.io/b: c}, labelsTemplate: '{{ never parsed'}]", "label a.profile.node.kubernetes.io/b=c"),
    ] {
        assert_eq!(apply(rules).as_deref(), Ok(expected), "{rules}");
    }
    for (rule, words) in [
        ("labels: {node-role.kubernetes.io/a: b}", "may not write such a key"),
        ("annotations: {profile.node.kubernetes.io/a: b}", "may not write such a key"),
        ("labels: {a: 'b c'}", "no valid value"),
        ("extendedResources: {a: 1GB}", "no valid value"),
        ("taints: [{key: a, effect: NoSchedule}]", "needs a prefix"),
    ] {
        assert_fails(apply(&format!("[{{{rule}}}]")), words);
    }
}

#[test]
fn validate_names_the_field_of_each_flaw() {
    let fields = |rules: &str| {
        let object = json!({"kind": "NodeFeatureRule", "spec": {"rules": yaml(rules)}});
        let found = validate(&object, &Guard::default());
        [found.errors, found.guarded, found.warnings].map(|flaws| {
            Vec::from_iter(flaws.into_iter().map(|it| it.field.replace("spec.rules[0].", "")))
                .join(" ")
        })
    };
    let term = "matchFeatures: [{feature: a.b, matchExpressions: {c: {op: Gt}}, matchName: {op: InRegexp, value: ['[']}}]";
    assert_eq!(
        fields(&format!("[{{matchAny: [{{{term}}}], varsTemplate: '{{{{ env }}}}'}}]"))[0],
        "matchAny[0].matchFeatures[0].matchExpressions.c matchAny[0].matchFeatures[0].matchName varsTemplate"
    );
    assert_eq!(
        fields(
            "[{labels: {x/a: '@a.b', k8s.io/b: c, x/d: '@a.b.c'}, labelsTemplate: a=b, taints: [{key: x/t, effect: Never}]}]"
        ),
        ["taints[0].effect labels", "labels", "labelsTemplate"]
    );
    assert_eq!(fields("[{labels: {a: true}}]")[0], "labels.a");
    assert_eq!(fields("[{matchAll: []}]")[0], "matchAll");
}
