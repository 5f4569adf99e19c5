//! The terms that decide a test, and results as text.

use super::*;

fn terms(source: &str) -> String {
    let terms = compile(source).unwrap().deciding_terms(HOST_MEMBERS, &inputs_of(&sample()));
    Vec::from_iter(terms.iter().map(ToString::to_string)).join(" | ")
}

#[test]
fn the_terms_that_agree_with_the_result_are_shown_with_what_they_saw() {
    for (source, expected) in [
        (
            "conditions.Ready == 'True' && 'avx2' in host.cpu.flags && host.cpu.cores > 8",
            "`host.cpu.cores > 8` is false (host.cpu.cores: 8)",
        ),
        ("(1 > 2 || (2 > 3 && true)) && ((true))", "`1 > 2` is false | `2 > 3` is false"),
        ("1 > 2 || 2 < 3", "`2 < 3` is true"),
        ("1 / 0 == 1 && false", "`false` is false"),
        ("1 / 0 == 1 && true", ""),
        ("1 + 1", ""),
        ("(1) > (2)", "`(1) > (2)` is false"),
        ("true && false ? true : false", "`true && false ? true : false` is false"),
        ("!(true || false)", "`!(true || false)` is false"),
        ("'&&' == // why\n  '||'", "`'&&' == '||'` is false"),
        (
            "'sve' in host.cpu.flags",
            "`'sve' in host.cpu.flags` is false (host.cpu.flags: ['avx2', 'sse'])",
        ),
        (
            "conditions.?Warm.orValue('') == 'True'",
            "`conditions.?Warm.orValue('') == 'True'` is false (conditions.Warm: absent)",
        ),
        (
            "['sse', 'sve', 'avx2'].all(f, f in host.cpu.flags)",
            "`['sse', 'sve', 'avx2'].all(f, f in host.cpu.flags)` is false \
             (f: 'sse', 'sve'; host.cpu.flags: ['avx2', 'sse'])",
        ),
        (
            "size(host.disks.filter(d, d.rotational)) > 1",
            "`size(host.disks.filter(d, d.rotational)) > 1` is false \
             (d.rotational: true, false; host.disks: a list of 2; left side: 1)",
        ),
        ("has(node.metadata.labels.gpu)", "`has(node.metadata.labels.gpu)` is false"),
        (
            "node.metadata.labels['example.com/rack'] == '8'",
            "`node.metadata.labels['example.com/rack'] == '8'` is false \
             (node.metadata.labels['example.com/rack']: '7')",
        ),
        (
            "host.disks.exists(d, d.name == 'vda')",
            "`host.disks.exists(d, d.name == 'vda')` is false \
             (d.name: 'sda', 'nvme0n1'; host.disks: a list of 2)",
        ),
        (
            "[1, 2, 3, 4, 5, 6, 7].map(n, [n]).exists(l, l[0] > 9)",
            "`[1, 2, 3, 4, 5, 6, 7].map(n, [n]).exists(l, l[0] > 9)` is false \
             (l[0]: 1, 2, 3, 4, ..., 7; n: 1, 2, 3, 4, ..., 7)",
        ),
    ] {
        assert_eq!(terms(source), expected, "{source}");
    }
}

#[test]
fn a_result_is_shown_as_the_text_that_gives_it() {
    for source in [
        "[null, true, -1, 2u, 0.5, 1e300, double('-inf')]",
        r"{'a': {1: 'it\'s \\ \u001b é'}, 'b': []}",
        "[optional.none(), optional.of(quantity('-1.5')), quantity('1000'), semver('1.2.3-rc')]",
        "[ip('::1'), cidr('10.0.0.1/8')]",
    ] {
        let shown = compile(source).unwrap().show(&Inputs::default(), &mut Budget::default());
        assert_eq!(shown.as_deref(), Ok(source));
    }
}
