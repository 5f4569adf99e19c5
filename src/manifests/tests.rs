//! Manifests, dumps of Nodes and files of facts, from text.

use serde_json::json;

use super::*;
use crate::{
    config::yaml::DEEPEST, snapshot::facts::Part, sources::schema::check::Flaw, tests::Corpus,
};

fn yaml(text: &str) -> YamlFile {
    YamlFile::buffer(text.as_bytes(), MANIFEST).unwrap()
}

fn parse(text: &str) -> (Vec<Document>, Vec<Finding>) {
    let mut errors = Vec::new();
    (Document::parse("f", yaml(text), &mut Allowance::default(), &mut errors), errors)
}

#[track_caller]
fn only(text: &str) -> Document {
    let (mut documents, errors) = parse(text);
    assert_eq!((documents.len(), errors), (1, vec![]), "{text}");
    documents.remove(0)
}

fn kinds(documents: &[Document]) -> String {
    Vec::from_iter(documents.iter().map(|it| it.text("kind"))).join(" ")
}

#[test]
fn a_file_gives_each_object_once_however_it_is_wrapped() {
    for (text, expected) in [
        ("", ""),
        ("# nothing\n---\n---\nnull\n", ""),
        ("kind: A", "A"),
        ("---\nkind: A\n---\n# empty\n---\nkind: B\n...\n", "A B"),
        ("\u{feff}kind: A\r\n---\r\nkind: B\r\n", "A B"),
        ("\u{feff}{\"kind\": \"A\"}", "A"),
        ("[{kind: A}, null, [{kind: B}]]", "A B"),
        ("{kind: List, items: [{kind: A}, {kind: BList, items: [{kind: B}]}]}", "A B"),
        ("{kind: List, items: []}", ""),
        ("{kind: List, items: null}", ""),
        ("{kind: AllowList}", "AllowList"),
        ("{kind: A, items: [{kind: B}]}", "A"),
    ] {
        let (documents, errors) = parse(text);
        assert_eq!((kinds(&documents).as_str(), errors), (expected, vec![]), "{text:?}");
    }
}

#[test]
fn values_are_read_as_kubectl_reads_them() {
    for (text, expected) in [
        ("on", json!(true)),
        ("'on'", json!("on")),
        ("010", json!(8)),
        ("-1", json!(-1)),
        ("1.10", json!(1.1)),
        ("1e999", json!(f64::MAX)),
        ("~", json!(null)),
        ("[&x 1, *x]", json!([1, 1])),
        ("{<<: {b: 1}, c: 2}", json!({"b": 1, "c": 2})),
        ("|\r\n  b\r\n  c\r\n", json!("b\nc\n")),
    ] {
        assert_eq!(only(&format!("a: {text}")).value["a"], expected, "{text:?}");
    }
}

#[test]
fn a_key_that_is_not_text_is_noted() {
    for (key, expected) in
        [("on", "a.true"), ("1.10", "a.1.1"), ("7", "a.7"), ("'on'", ""), ("b", "")]
    {
        let document = only(&format!("a:\n  {key}: x"));
        let fields = String::from_iter(document.unquoted.iter().map(|flaw| &*flaw.field));
        assert_eq!(fields, expected, "{key}");
    }
}

#[test]
fn a_finding_has_the_line_of_its_field_or_of_the_nearest_around_it() {
    let text = "\
# A comment
---
kind: List
items:
  - kind: A
    spec:
      labels:
        example.com/a: b

      taints:
        - key: a
        - key: b
          effect: c
";
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let document = only(&text);
        for (field, expected) in [
            ("", "f:5: wrong"),
            ("metadata.name", "f:5: metadata.name: wrong"),
            ("spec", "f:6: spec: wrong"),
            ("spec.labels.example.com/a", "f:8: spec.labels.example.com/a: wrong"),
            ("spec.taints[0].effect", "f:11: spec.taints[0].effect: wrong"),
            ("spec.taints[1].effect", "f:13: spec.taints[1].effect: wrong"),
            ("spec.taints[2]", "f:10: spec.taints[2]: wrong"),
        ] {
            assert_eq!(document.finding(Flaw::new(field, "wrong")).to_string(), expected);
        }
    }
}

#[test]
fn broken_yaml_has_its_line_and_costs_no_earlier_document() {
    for (broken, line) in [("a: b: c", 3), ("a: 1\na: 2", 4), ("a: 1\nb: *nowhere", 4)] {
        let (documents, errors) = parse(&format!("kind: A\n---\n{broken}\n"));
        assert_eq!((kinds(&documents).as_str(), errors[0].line), ("A", Some(line)), "{broken}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused_with_the_limits() {
    let limits = Limits { mebibytes: 1, values: 1000, ..MANIFEST };
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let list = |length| format!("[{}]", "1,".repeat(length));
    let read = |text: &str| -> Result<Vec<serde_json::Value>, _> {
        let mut yaml =
            YamlFile::buffer(text.as_bytes(), limits).map_err(|e| (None, e.to_string()))?;
        yaml.documents(as_kubectl(), &mut Allowance::default()).collect()
    };
    let lists = |count| format!("---\n{}\n", list(99)).repeat(count);
    for (within, past) in
        [(nested(DEEPEST), nested(DEEPEST + 1)), (list(999), list(1000)), (lists(10), lists(11))]
    {
        read(&within).unwrap();
        let (_, message) = read(&past).unwrap_err();
        assert!(message.contains("at most 1 MiB and 1000 values, nested at most 48"), "{message}");
    }
    assert!(read(&format!("a: {}", "x".repeat(1 << 20))).is_err());

    let aliases = format!("a: &a {}\nb: [{}]", list(1000), "*a,".repeat(101));
    let message = &parse(&aliases).1[0].message;
    assert!(message.ends_with("its aliases repeat at most 100000"), "{message}");
}

#[test]
fn aliases_expand_only_in_step_with_the_size_of_the_files() {
    let values = format!("---\na: &a [{}]\nb: [{}]\n", "1,".repeat(200), "*a,".repeat(200));
    let text = format!("---\na: &a {}\nb: [{}]\n", "x".repeat(60_000), "*a,".repeat(100));
    for document in [values, text] {
        let (documents, errors) = parse(&document.repeat(10));
        assert_eq!((documents.len(), errors.len()), (2, 1));

        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("a", &*document), ("b", &document), ("c", &document), ("d", "k: v")] {
            std::fs::write(folder.path().join(format!("{name}.yaml")), text).unwrap();
        }
        let mut errors = Vec::new();
        assert_eq!((read(&[folder.path().into()], &mut errors).len(), errors.len()), (3, 1));
    }
}

#[test]
fn each_of_many_documents_may_use_its_anchors() {
    let labels = String::from_iter((0..10).map(|n| format!("example.com/k{n}: v, ")));
    let document = format!("---\na: &a {{{labels}}}\nb: [*a, *a, *a, {{<<: *a, k: v}}]\n");
    let (documents, errors) = parse(&document.repeat(1500));
    assert_eq!((documents.len(), errors), (1500, vec![]));
}

#[test]
fn a_folder_gives_its_manifests_in_order_and_a_bad_path_costs_no_other() {
    let root = tempfile::tempdir().unwrap();
    for (file, kind) in [
        ("all/b.YML", "B"),
        ("all/a/deep.json", "A"),
        ("all/c.yaml", "C"),
        ("all/.hidden/d.yaml", "Hidden"),
        ("all/notes.txt", "Notes"),
        ("none/notes.txt", "Named"),
    ] {
        let path = root.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("kind: {kind}")).unwrap();
    }
    File::create(root.path().join("huge")).unwrap().set_len((16 << 20) + 1).unwrap();
    let paths = ["missing", "none", "huge", "all", "none/notes.txt"].map(|it| root.path().join(it));
    let mut errors = Vec::new();
    assert_eq!(kinds(&read(&paths, &mut errors)), "A B C Named");
    let errors = Vec::from_iter(errors.iter().map(|it| it.message.split(':').next().unwrap()));
    assert_eq!(
        errors,
        ["cannot read it", "it has no YAML or JSON file", "such a file has at most 16 MiB"]
    );
}

#[test]
fn a_dump_gives_its_nodes_by_name_and_keeps_other_kinds_apart() {
    let node = |name| format!("{{kind: Node, metadata: {{name: {name}}}}}");
    let (a, b) = (node("a"), node("b"));
    for (text, expected) in [
        (a.clone(), Ok(("a", 0))),
        (format!("\u{feff}{b}\r\n---\r\n---\r\n{a}\r\n"), Ok(("a b", 0))),
        (format!("{{kind: List, items: [{a}, {{kind: Pod}}]}}\n---\nkind: Pod"), Ok(("a", 2))),
        ("{kind: NodeList, items: [{metadata: {name: a}}]}".into(), Ok(("a", 0))),
        (format!("{a}\n---\n{a}"), Err("it has Node/a twice")),
        (node("7"), Err("a Node has no metadata.name as text")),
        ("{kind: List, items: []}".into(), Err("it has no Node; save")),
        (String::new(), Err("it has no Node; save")),
    ] {
        match (dump::parse(yaml(&text)), expected) {
            (Ok(dump), Ok(expected)) => {
                let names = Vec::from_iter(dump.nodes.into_keys()).join(" ");
                assert_eq!((names.as_str(), dump.others.len()), expected, "{text}");
            }
            (Err(error), Err(start)) => assert!(error.to_string().starts_with(start), "{error}"),
            (read, _) => panic!("{text}: {:?}", read.err()),
        }
    }
}

#[test]
fn a_file_of_facts_has_one_host_and_only_parts_that_exist() {
    for (text, expected) in [
        ("", "it must have one host's output of `nodeward facts`"),
        ("{bootId: a}\n---\n{bootId: b}", "it must have one host's output of `nodeward facts`"),
        ("{disk: []}", "host has no disk; did you mean disks?"),
    ] {
        assert_eq!(facts::parse(yaml(text)).unwrap_err().to_string(), expected);
    }
}

#[test]
fn what_an_incomplete_part_lacks_is_unknown() {
    // The 11 fields that the first release did not print are unknown in any file that lacks them.
    for (incomplete, is_sure_of_local, dmi_fields) in
        [("[]", true, 12), ("[local]", false, 12), ("[dmi, pci]", true, 17)]
    {
        let text = format!("{{local: {{a: b}}, dmi: {{boardName: c}}, incomplete: {incomplete}}}");
        let host = facts::parse(yaml(&text)).unwrap();
        assert_eq!(Vec::from_iter(host.keys().copied()), [Part::Dmi, Part::Local]);
        assert!(host[&Part::Local].is_sure_of(Some("a")));
        assert_eq!(host[&Part::Local].is_sure_of(Some("absent")), is_sure_of_local, "{text}");
        assert_eq!(host[&Part::Dmi].input().members().count(), dmi_fields, "{text}");
    }
}

#[test]
fn any_file_gives_objects_or_errors_and_each_field_has_a_line() {
    Corpus::of([
        "«---\nkind: A\n»",
        "kind: List\nitems:\n«- {kind: A, on: 1.10}\n»",
        "? «long»\n:\n«  №: [a]\n»",
        "a: &x [1, {b: c}]\nb: [«*x,»]\nc: |\n«  text\n»",
        "a: «[»«]»",
    ])
    .with_pieces("&x *x <<: !!str --- ? | >")
    .up_to(8 << 10)
    .check_bytes(|bytes| {
        let (file, mut errors) = (YamlFile::buffer(bytes, MANIFEST).unwrap(), Vec::new());
        for document in Document::parse("f", file, &mut Allowance::default(), &mut errors) {
            assert!(document.finding(Flaw::new("a[0].b", "")).line.is_some());
        }
        errors.is_empty()
    });
}

#[test]
fn any_dump_or_file_of_facts_is_refused_or_can_be_used() {
    Corpus::of([r#"{"kind":"List","items":[«{"kind":"Node","metadata":{"name":"n№"}},»
        {"kind":"NodeInventory"},{"kind":"Pod"}]}"#])
    .up_to(8 << 10)
    .rounds(150)
    .check(|text| dump::parse(yaml(text)).inspect(|it| assert!(!it.nodes.is_empty())).is_ok());
    Corpus::of([r#"{"local":{«"a№":"b",»"c":"d"},"dmi":{"boardName":"c"},"memoryBytes":1,
        "pci":[«{"vendor":"10de"},»{"uncertain":true}],"incomplete":["pci"]}"#])
    .up_to(8 << 10)
    .rounds(150)
    .check(|text| {
        let host = facts::parse(yaml(text));
        host.inspect(|host| host.values().for_each(|fact| _ = fact.input())).is_ok()
    });
}
