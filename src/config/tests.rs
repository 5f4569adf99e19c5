use std::{fs, time::Duration};

use super::*;
use crate::{model::settings::SourceMode, sources::lvms::DeviceGlob, tests::Corpus};

/// Loads from a scratch root with these files, and returns an error without that root.
fn load_from(
    files: &[(&str, &[u8])],
    variables: &[(&str, &str)],
    node_flag: Option<&str>,
) -> Result<Config, String> {
    let root = tempfile::tempdir().unwrap();
    for (path, contents) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    let explicit = root.path().join("explicit.yaml");
    load(&Origins {
        root: root.path(),
        file: explicit.exists().then_some(&explicit),
        takes_chart: true,
        variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        flags: node_flag.map(|name| ("--node-name", "nodeName", name.into())).into_iter().collect(),
    })
    .map_err(|error| format!("{error:#}").replace(&format!("{}/", root.path().display()), ""))
}

fn file(contents: impl AsRef<[u8]>) -> Result<Config, String> {
    load_from(&[("explicit.yaml", contents.as_ref())], &[], None)
}

fn variable(name: &str, value: &str) -> Result<Config, String> {
    load_from(&[], &[(name, value)], None)
}

#[test]
fn the_documented_defaults_are_the_defaults() {
    let page = include_str!("../../docs/reference/configuration.md");
    let (defaults, _) = page.split_once("```yaml").unwrap().1.split_once("```").unwrap();
    let documented: serde_json::Value = serde_saphyr::from_str(defaults).unwrap();
    assert_eq!(documented, serde_json::json!(Config::default()));
    assert_eq!(file(defaults), Ok(Config::default()));
}

#[test]
fn later_layers_win() {
    let files: [(&str, &[u8]); 7] = [
        ("etc/nodeward/config.d/.hidden.yaml", b"bad"),
        ("etc/nodeward/config.d/30-old.yaml.rpmsave", b"bad"),
        ("usr/lib/nodeward/config.yaml", b"{nodeName: vendor, guard: {deny: [a, b], allow: [c]}}"),
        ("etc/nodeward/config.yaml", b"{nodeName: host, guard: {deny: [d]}}"),
        ("etc/nodeward/config.d/10-a.yaml", b"nodeName: ten"),
        ("etc/nodeward/config.d/20-b.YML", b"nodeName: twenty"),
        ("explicit.yaml", b"nodeName: explicit"),
    ];
    let name =
        |config: Result<Config, String>| config.unwrap().node_name.unwrap().as_str().to_owned();
    for (count, expected) in
        [(3, "vendor"), (4, "host"), (5, "ten"), (6, "twenty"), (7, "explicit")]
    {
        assert_eq!(name(load_from(&files[..count], &[], None)), expected);
    }
    let variables = [("NODEWARD_NODE_NAME", "007")];
    assert_eq!(name(load_from(&files, &variables, None)), "007");
    assert_eq!(name(load_from(&files, &variables, Some("Flag"))), "flag");

    let guard = |count| load_from(&files[..count], &[], None).unwrap().guard;
    assert_eq!(guard(6), file("guard: {deny: [d], allow: [c]}").unwrap().guard);
    assert_eq!(guard(7), Guard::default());
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "sources:\n  bootc:\n    mode: enforce\n    holdDeletion: false\n    cleanupTimeout: 5m30s\n";
    let expected = file(clean).unwrap();
    assert_eq!(expected.sources.bootc.mode, SourceMode::Enforce);
    assert_eq!(expected.sources.bootc.cleanup_timeout.0, Duration::from_secs(330));
    assert!(!expected.sources.bootc.hold_deletion);

    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(file(utf16).as_ref(), Ok(&expected));
    for variant in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "  # why\n\n"),
        format!("---\n# nothing\n---\n{clean}---\n"),
        format!("{clean}guard:\n  # deny: []\nnodeName:\n"),
        clean.to_uppercase(),
        clean.replace("holdDeletion: false", "hold_deletion: no"),
        clean.trim_end().to_owned(),
    ] {
        assert_eq!(file(&variant).as_ref(), Ok(&expected), "{variant}");
    }
    for empty in ["", "\n", "# all defaults\n", "---\n", "{}", "\u{feff}"] {
        assert_eq!(file(empty), Ok(Config::default()), "{empty:?}");
    }
}

#[test]
fn variables_are_typed_as_their_settings() {
    for (name, value, yaml) in [
        ("NODEWARD_SOURCES__BOOTC__MODE", "Observe", "sources: {bootc: {mode: observe}}"),
        (
            "NODEWARD_SOURCES__POLICY__HOLD_DELETION",
            "TRUE",
            "sources: {policy: {holdDeletion: true}}",
        ),
        ("NODEWARD_GUARD__DENY", "a/*, b", "guard: {deny: ['a/*', b]}"),
        (
            "NODEWARD_SOURCES__CLUSTER_API__STARTUP_TAINTS",
            "a:NoSchedule",
            "sources: {clusterApi: {startupTaints: [{Key: a, effect: noschedule}]}}",
        ),
        ("NODEWARD_LOG__LEVEL", "", ""),
        ("NODEWARD_SERVICE_HOST", "10.0.0.1", ""),
        ("NODEWARD_METRICS_PORT_9090_TCP_ADDR", "10.0.0.1", ""),
    ] {
        assert_eq!(variable(name, value), Ok(file(yaml).unwrap()), "{name}");
    }
}

#[test]
fn an_error_names_the_setting_and_where_it_came_from() {
    for (result, expected) in [
        (
            file("sources: {botc: }"),
            "explicit.yaml: unknown key sources.botc; sources has the keys bootc, ",
        ),
        (
            file("sources: {bootc: {mode: on}}"),
            "explicit.yaml: sources.bootc.mode: \"on\" is not one of enforce, observe, disabled",
        ),
        (
            file("sources: {bootc: enforce}"),
            "explicit.yaml: sources.bootc must be a map with the keys",
        ),
        (
            file("sources: {bootc: {cleanupTimeout: 300}}"),
            "explicit.yaml: sources.bootc.cleanupTimeout: 300 is no time",
        ),
        (
            file("sources: {bootc: {cleanupTimeout: -1s}}"),
            "explicit.yaml: sources.bootc.cleanupTimeout: \"-1s\" is no time",
        ),
        (
            file("sources: {bootc: {cleanupTimeout: 25h}}"),
            "explicit.yaml: sources.bootc.cleanupTimeout: \"25h\" is no time",
        ),
        (
            file("guard: {deny: [a, '^b$']}"),
            "explicit.yaml: guard.deny[1]: \"^b$\" can match no key",
        ),
        (
            file("guard: {deny: [example.com/]}"),
            "explicit.yaml: guard.deny[0]: \"example.com/\" can match no key",
        ),
        (
            file("nodeName: 1.10"),
            "explicit.yaml: nodeName: the value must be text; put it in quotes",
        ),
        (file("nodeName: a\nnode_name: b"), "explicit.yaml: nodeName is given twice"),
        (file("nodeName: a\nnodeName: b"), "explicit.yaml: duplicate mapping key `nodeName`"),
        (
            file("sources: {clusterApi: {labelPatterns: ['(']}}"),
            "explicit.yaml: sources.clusterApi.labelPatterns[0]: \"(\" is no regular expression",
        ),
        (
            file("sources: {clusterApi: {startupTaints: [a]}}"),
            "explicit.yaml: sources.clusterApi.startupTaints[0]: \"a\" is no taint",
        ),
        (
            file("sources: {clusterApi: {mode: observe, namespace: a}}"),
            "the configuration: sources.clusterApi is on, so it needs both namespace and clusterName",
        ),
        (
            file("sources: {tas: {namespace: a/b}}"),
            "explicit.yaml: sources.tas.namespace: \"a/b\" is no Kubernetes name",
        ),
        (
            file("metrics: {url: 'localhost:9100'}"),
            "explicit.yaml: metrics.url: write an address like",
        ),
        (
            file("metrics: {url: 'http://me:secret@localhost/'}"),
            "explicit.yaml: metrics.url: write an address like",
        ),
        (
            file("metrics: {interval: 0s}"),
            "explicit.yaml: metrics.interval: it must be at least 1s",
        ),
        (file("stateDir: state"), "the configuration: stateDir must be an absolute path"),
        (
            file("sources: {lvms: {mode: enforce, departedGrace: 0s}}"),
            "the configuration: sources.lvms needs a sweepInterval and a departedGrace of at least 1s",
        ),
        (file("- a"), "explicit.yaml: the top level must be a map"),
        (file("#".repeat(1 << 20) + "\n"), "explicit.yaml: a configuration file has at most 1 MiB"),
        (
            variable("NODEWARD_LOG__LEVL", "info"),
            "variable NODEWARD_LOG__LEVL: unknown key log.LEVL",
        ),
        (
            variable("NODEWARD_LOG_LEVEL", "info"),
            "variable NODEWARD_LOG_LEVEL: unknown key LOG_LEVEL",
        ),
        (
            variable("NODEWARD_GUARD__ALLOW_NO_EXECUTE", "maybe"),
            "variable NODEWARD_GUARD__ALLOW_NO_EXECUTE: guard.allowNoExecute: invalid type",
        ),
        (
            load_from(&[], &[], Some("a,metadata.name=b")),
            "flag --node-name: nodeName: \"a,metadata.name=b\" is no Kubernetes name",
        ),
    ] {
        let error = result.unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_device_pattern_allows_no_more_than_it_seems_to() {
    let glob = |text: &str| DeviceGlob::try_from(text.to_owned());
    for (pattern, path, expected) in [
        ("/dev/sdb", "/dev/sdb", true),
        ("/dev/sdb", "/dev/sdb1", false),
        ("/dev/sd[!a]", "/dev/sda", false),
        ("/dev/sd[b-d]", "/dev/sdc", true),
        ("/dev/*", "/dev/mapper/root", false),
        ("/dev/SDB", "/dev/sdb", false),
    ] {
        assert_eq!(glob(pattern).unwrap().matches(path.as_ref()), expected, "{pattern} {path}");
    }
    for unclear in ["", "sdb", "*", "/dev/sd[^a]", "/dev/sd{b,c}", "/dev/sdb /dev/sdc", "/dev/sd[b"]
    {
        assert!(glob(unclear).is_err(), "{unclear}");
    }
}

#[test]
fn each_of_the_charts_values_passes_by_itself_unless_a_source_has_its_name() {
    let values = include_str!("../../daemonset/values.yaml");
    let values: serde_json::Map<_, _> = serde_saphyr::from_str(values).unwrap();
    let refused = values.keys().filter(|key| file(format!("{key}: {{}}")).is_err());
    assert_eq!(
        std::collections::BTreeSet::from_iter(refused.map(String::as_str)),
        ["clusterApi", "lvms", "nvidia", "policy"].into()
    );
}

#[test]
fn a_management_cluster_that_only_the_pods_can_reach_is_not_read() {
    let source = "mode: enforce, namespace: ns, clusterName: c";
    let values = |more| format!("{{config: {{sources: {{clusterApi: {{{source}}}}}}}, {more}}}");
    let data = format!("{{config.yaml: 'sources: {{clusterApi: {{{source}, kubeconfig: /k}}}}'}}");
    for (text, is_read) in [
        (values(""), true),
        (values("clusterApi: {kubeconfigSecret: {name: s}}"), false),
        (format!("{{kind: ConfigMap, data: {data}}}"), false),
    ] {
        let config = file(&text).unwrap();
        let sources = config.sources.enforcing();
        assert_eq!(sources.iter().any(|source| source.name == "clusterApi"), is_read, "{text}");
    }
}

#[test]
fn the_charts_values_and_its_config_map_stand_for_the_configuration_in_them() {
    let map = |data: &str| format!("{{kind: ConfigMap, metadata: {{name: a}}, data: {data}}}");
    for (text, expected) in [
        ("{config: {enrolled: true}, nvidia: {readPods: true}, anything: 1}".into(), Ok(true)),
        ("{config: , image: {tag: a}}".into(), Ok(false)),
        ("facts: {enabled: true}".into(), Ok(false)),
        ("publisher: {enabled: true}".into(), Ok(false)),
        (map("{config.yaml: 'enrolled: true'}"), Ok(true)),
        (map("{other: ''}"), Err("this ConfigMap has no config.yaml")),
        (map("{config.yaml: 'enroled: true'}"), Err("unknown key enroled")),
        ("config: {enroled: true}".into(), Err("unknown key enroled")),
        // These are configurations with a mistake, which must not pass for values.
        ("nvidia: {mode: enforce}".into(), Err("unknown key nvidia")),
        ("{guard: {}, namespace: a}".into(), Err("unknown key namespace")),
    ] {
        match (file(&text), expected) {
            (Ok(config), Ok(enrolled)) => assert_eq!(config.enrolled, enrolled, "{text}"),
            (Err(why), Err(words)) => assert!(why.contains(words), "{text}: {why}"),
            (found, _) => panic!("{text}: {found:?}"),
        }
    }
}

#[test]
fn published_settings_read_back_less_a_source_that_needs_a_kubeconfig() {
    let settings = "{guard: {deny: [a/*], allowNoExecute: true}, sources: {
        lvms: {mode: observe, wipe: {allow: [/dev/sd?]}}, nvidia: {mode: enforce, detect: pci},
        clusterApi: {mode: enforce, namespace: a, clusterName: b, labelPatterns: ['^a.{1,63}/'],
          startupTaints: ['a:NoSchedule']}}}";
    let mut config = file(settings).unwrap();
    let read_back = |config: &Config| Config::of_inventory(&config.published().to_string());
    assert_eq!(read_back(&config).unwrap(), config);

    config.sources.cluster_api.kubeconfig = Some("/a".into());
    let machines = read_back(&config).unwrap().sources.cluster_api;
    assert_eq!((machines.mode, machines.kubeconfig), (SourceMode::Disabled, None));

    config.guard.deny = vec![config.guard.deny[0].clone(); 10_000];
    assert!(config.published().to_string().len() < 100 && read_back(&config).is_err());
}

#[test]
fn any_file_or_variable_gives_a_configuration_or_says_what_is_wrong() {
    Corpus::of([
        r#"{"nodeName":"n","guard":{"deny":[«"a№/*",»"b"]},"sources":{"policy":{"checks":true}}}"#,
        "«---\nnode-name: a\n»",
        "kind: ConfigMap\ndata:\n  config.yaml: |\n«    # a\n»    nodeName: a\n",
    ])
    .up_to(4 << 10)
    .rounds(100)
    .check_bytes(|bytes| file(bytes).inspect_err(|why| assert!(!why.is_empty())).is_ok());

    Corpus::of(["GUARD__DENY=«a№/*, »b", "«SOURCES__»POLICY__CHECKS=true", "NODE«_»NAME=a"])
        .with_pieces("_ __")
        .rounds(100)
        .check(|assignment| {
            let (name, value) = assignment.split_once('=').unwrap_or((assignment, "a"));
            let loaded = variable(&format!("NODEWARD_{name}"), value);
            loaded.inspect_err(|why| assert!(!why.is_empty())).is_ok()
        });
}
