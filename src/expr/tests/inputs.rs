//! What goes into an expression, and what comes out.

use super::*;

#[test]
fn json_is_read_as_it_is() {
    for source in [
        "host.disks.exists(d, !d.rotational) && 'avx2' in host.cpu.flags",
        "node.metadata.labels['example.com/rack'] == '7' && node.spec.podCIDR == null",
        "'kube-system/cilium' in readyDaemonSets",
        "host.cpu.cores * host.cpu.load == 4 && host.memoryBytes == 18446744073709551615u",
        "conditions.map(k, k) == ['DiskPressure', 'Ready']",
        "[{'a': 1}].all(host, host.a == 1)",
        "metrics.load > 1 || true",
    ] {
        assert_eq!(test(source), Ok(true), "{source}");
    }
}

#[test]
fn an_unknown_input_is_never_taken_for_an_empty_one() {
    for source in ["has(metrics.a)", "metrics.?a.hasValue()", "'a' in metrics"] {
        assert!(failure(source).ends_with("metrics is not known"), "{source}");
    }
}

#[test]
fn paths_end_where_the_keys_stop_being_literal() {
    for (source, wanted) in [
        ("1 == 1", ""),
        ("size(host) > 0", "host"),
        ("node.b == node.a || node.b", "node/a node/b"),
        ("host.os.id == node.metadata.labels['a.b']", "node/metadata/labels/a.b host/os/id"),
        ("has(host.local.a) && host.?dmi[?'b'].hasValue()", "host/dmi/b host/local/a"),
        ("'sse' in host.cpu.flags", "host/cpu/flags/sse"),
        ("has(node.a).b", "node/a"),
        ("host.disks[0].name", "host/disks"),
        ("metrics[host.local.a].b", "metrics host/local/a"),
        ("host.disks.map(d, conditions.a, d.b + node.c)", "node/c conditions/a host/disks"),
        ("[1].all(node, node.a)", ""),
        ("(true ? node.a : {node.b: [node.c]}).d", "node/a node/b node/c"),
        ("node.?a.orValue(readyDaemonSets)", "node/a readyDaemonSets"),
    ] {
        let expression = compile(source).unwrap();
        let paths = expression.paths().iter().map(|path| {
            path.keys.iter().fold(path.input.name().to_owned(), |text, key| text + "/" + key)
        });
        assert_eq!(paths.collect::<Vec<_>>().join(" "), wanted, "{source}");
    }
}

#[test]
fn text_spells_out_only_what_has_one_spelling() {
    let text = |source| compile(source)?.text(&inputs_of(&sample()), &mut Budget::default());
    for (source, wanted) in [
        ("host.kernel.release", Some("6.12.0")),
        ("''", Some("")),
        ("-host.cpu.cores", Some("-8")),
        ("host.memoryBytes", Some("18446744073709551615")),
        ("host.disks[0].rotational", Some("true")),
        ("host.cpu.?cores", Some("8")),
        ("host.local.?rack", None),
    ] {
        assert_eq!(text(source), Ok(wanted.map(str::to_owned)), "{source}");
    }
    for (source, kind) in [
        ("host.cpu.load", "double"),
        ("host.cpu.?flags", "list"),
        ("host.local", "map"),
        ("node.spec.podCIDR", "null"),
        ("quantity('1')", "quantity"),
    ] {
        let error = text(source).unwrap_err().to_string();
        assert!(error.ends_with(&format!("must be string, int or bool, not {kind}")), "{error}");
    }
}

#[test]
fn a_default_shows_only_to_a_plain_selection_of_an_absent_member() {
    let value = |json: Json| crate::expr::Value::from(&json);
    let defaults =
        json!({"a": {"off": false, "on": false, "none": []}, "b": [{"t": ""}], "c": {}, "d": [{}]});
    let given = value(json!({"a": {"on": true}, "b": [{}, {"t": "x"}]}));
    let mut inputs = Inputs::default();
    inputs.set(Input::Node, given.with_defaults(&value(defaults)));
    let test = |source| compile(source)?.test(&inputs, &mut Budget::default());
    for source in [
        "node.a.on && !node.a.off && !node.a['off'] && !node.a['o' + 'ff']",
        "node.a.none == [] && node.b.map(b, b.t) == ['', 'x']",
        "[node.a].all(a, !a.off)",
        "!has(node.a.off) && !('off' in node.a) && !(null in node.a)",
        "!node.a.?off.hasValue() && !node.a[?'off'].hasValue() && !node.?a.off.hasValue()",
        "size(node.a) == 1 && node.a == {'on': true} && node.a.map(k, k) == ['on']",
        "!optional.ofNonZeroValue(node.b[0]).hasValue()",
    ] {
        assert_eq!(test(source), Ok(true), "{source}");
    }
    for source in ["node.a.other", "node.c", "node.d", "node.a[null]"] {
        assert!(test(source).unwrap_err().to_string().contains("no such key"), "{source}");
    }
}
