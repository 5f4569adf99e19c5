//! What the type checker finds, given the real inputs.

use super::*;
use crate::sources::policy::validate::check_expressions;

/// The errors and the warnings, each as one text.
fn found(spec: Value) -> [String; 2] {
    let found = check_expressions(&spec);
    [found.errors, found.warnings]
        .map(|flaws| Vec::from_iter(flaws.into_iter().map(|flaw| flaw.message)).join(" | "))
}

#[test]
fn what_can_never_work_is_an_error_with_its_place() {
    for (when, expected) in [
        (
            "host.pci.exists(d, d.vendr == '10de')",
            "1:22: unknown field 'vendr'; did you mean 'vendor'?",
        ),
        (
            "node.status.alocatable['x'] == '1'",
            "1:13: unknown field 'alocatable'; did you mean 'allocatable'?",
        ),
        (
            "conditions.Ready == true",
            "1:18: '==' does not apply to (string, bool); compare with a string",
        ),
        (
            "host.memoryBytes > '64Gi'",
            "1:18: '>' does not apply to (int, string); convert the string",
        ),
        ("true && host.cpu.cors > 1", "1:18: unknown member of host.cpu 'cors'"),
        ("has(host.local.name) && host.pci.exists(d, d.name == '')", "1:46: unknown field 'name'"),
        ("cidr('10.0.0.0/8').containsIP('10.0.0.256')", "'10.0.0.256' is not an IP address"),
        ("host.cpu.flags", "1:10: the result must be bool, not list"),
        ("node.status.allocatable.cpu > 4", "1:29: '>' does not apply to (string, int)"),
        ("node.spec.taints.exists(t, t.timeAdded != '')", "1:30: unknown field 'timeAdded'"),
        ("node.status.addresses.filter(a, true)[0].adress == ''", "did you mean 'address'?"),
        ("host.bootc.staged.imag == ''", "did you mean 'image'?"),
        ("cel.bind(c, host.cpu, c.core > 1)", "1:25: unknown field 'core'; did you mean 'cores'?"),
        ("host.disks.size > 1", "1:12: a list has only indexes"),
        ("host.cpu.flags.contains('avx2')", "write `x in list`"),
        (
            "'rt' in host.kernel.release",
            "1:6: 'in' does not apply to (string, string); use contains()",
        ),
        ("host.local.?rack.startsWith('r')", "give the optional a value with orValue()"),
        ("host.os.id.orValue('') == ''", "1:9: expected optional, found string"),
        ("host.os.id.name == ''", "1:12: a value of type string has no keys"),
        ("conditions.Ready && true", "1:12: expected bool, found string"),
        ("host.cpu.cores.all(c, true)", "expected list or map, found int"),
        ("host.memoryBytes > quantity('64Gi')", "a quantity's asInteger()"),
        ("quantity('64GB').asInteger() > 0", "1:1: '64GB' is not a quantity"),
        ("semver('6.1').major() > 0", "is not a semantic version"),
    ] {
        let [errors, warnings] = found(json!({"when": when}));
        assert!(errors.contains(expected) && !errors.contains(" | "), "{when}: {errors}");
        assert_eq!(warnings, "", "{when}");
    }
    for label in ["metrics.load1", "metrics.?load1", "host.os.idLike", "quantity('1')"] {
        let [errors, _] = found(json!({"labelsFrom": {"k": label}}));
        assert!(errors.contains("must be string, int or bool"), "{label}: {errors}");
    }
}

#[test]
fn what_works_but_can_never_match_is_a_warning() {
    for (when, expected) in [
        (
            "host.pci.exists(d, d.vendor == '10DE')",
            "1:32: '10DE' never matches, because PCI IDs are four lower-case hex digits; write '10de'",
        ),
        ("host.pci.exists(d, '0x030200' != d.class)", "write '0302'"),
        ("host.pci.exists(d, d.class in ['0300', '302'])", "write '0302'"),
        ("'NVIDIA' in host.pci.map(d, d.vendor)", "four lower-case hex digits"),
        ("'AVX512F' in host.cpu.flags", "write 'avx512f'"),
        ("sets.contains(host.cpu.flags, ['avx2', 'sse4.2'])", "write 'sse4_2'"),
        ("'vfio-pci' in host.kernel.modules", "write 'vfio_pci'"),
        ("'cilium' in readyDaemonSets", "write 'NAMESPACE/cilium'"),
        ("conditions.Ready == 'true'", "write 'True'"),
        ("conditions.?Warm.orValue('') == 'true'", "write 'True'"),
        ("['a/b', 'cilium'].all(d, d in readyDaemonSets)", "1:9: 'cilium' never matches"),
        ("cel.bind(ids, ['10DE'], host.pci.exists(d, d.vendor in ids))", "write '10de'"),
        ("node.status.addresses.exists(a, a.type == 'InternalIp')", "write 'InternalIP'"),
        ("node.status.allocatable.memory > '8Gi'", "1:32: '8Gi' is compared as text"),
        ("node.status.nodeInfo.kubeletVersion >= 'v1.9'", "compared as text"),
        ("host.disks.sum() > 0", "'sum' does not apply to items of type map"),
        ("conditions.Redy == 'True'", "write 'Ready'"),
        ("conditions.ready == 'True'", "write 'Ready'"),
        ("host.cpu.architecture == 'x86_64'", "write 'amd64'"),
        ("host.disks.exists(d, d.transport == 'NVMe')", "write 'nvme'"),
        ("node.spec.taints.exists(t, t.effect == 'noschedule')", "write 'NoSchedule'"),
        ("host.local.?rack == 'r1'", "never equal; give the optional a value"),
        ("host.os.idLike == 'rhel'", "values of type list and string are never equal"),
        ("1 in host.cpu.flags", "values of type string and int are never equal"),
        ("has(node.status.later)", "1:17: this is absent on every node: unknown field 'later'"),
        ("node.spec.?unschedulabel.orValue(false)", "did you mean 'unschedulable'?"),
        ("node.status.later == 'a' && has(node.status.later)", "unknown field 'later'"),
    ] {
        let [errors, warnings] = found(json!({"when": when}));
        assert!(warnings.contains(expected) && !warnings.contains(" | "), "{when}: {warnings}");
        assert_eq!(errors, "", "{when}");
    }
}

#[test]
fn what_is_right_has_no_finding() {
    for when in [
        "host.bootc.staged != null && host.bootc.staged.version != ''",
        "conditions.?Warm.orValue('none') != 'none'",
        "'xt_MASQUERADE' in host.kernel.modules && 'kube-system/cilium' in readyDaemonSets",
        "host.cpu.cores * 0.8 > metrics.load1 && metrics.load1 != 1",
        "node.spec.unschedulable || node.metadata.creationTimestamp < '2026-01-01'",
        "quantity(node.status.allocatable['nvidia.com/gpu']).asInteger() > 0",
        "node.status.daemonEndpoints.kubeletEndpoint.Port > 0",
        "node.spec.podCIDRs.exists(c, cidr('10.0.0.0/8').containsCIDR(c))",
        "'x' in node.status.declaredFeatures",
        "host.disks.sortBy(d, d.sizeBytes).last().optMap(d, d.rotational).orValue(false)",
        "dyn(host.cpu.cores).anything",
    ] {
        assert_eq!(found(json!({"when": when})), ["", ""], "{when}");
    }
}

#[test]
fn a_label_from_a_value_that_keeps_changing_is_a_warning_unless_a_test_bounds_it() {
    for (label, warns) in [
        ("int(metrics.load1 * 100.0)", true),
        ("cel.bind(l, metrics.load1, string(l))", true),
        ("metrics.?load1.optMap(l, int(l))", true),
        ("size(node.status.images)", true),
        ("metrics.load1 > 8 ? 'high' : 'low'", false),
        ("cel.bind(l, metrics.load1, l > 8 ? 'high' : 'low')", false),
        ("metrics.?load1.optMap(l, l > 8 ? 'high' : 'low')", false),
        ("'a/b' in readyDaemonSets", false),
        ("node.status.nodeInfo.kubeletVersion", false),
    ] {
        let [errors, warnings] = found(json!({"labelsFrom": {"k": label}}));
        assert_eq!((&*errors, warnings.contains("keeps changing")), ("", warns), "{label}");
    }
}

#[test]
fn each_computed_field_takes_its_own_types() {
    let set = |from: &str| json!({"labelSets": [{"prefix": "a/", "from": from}]});
    let amount = |from: &str| json!({"resourcesFrom": {"a/r": from}});
    for (spec, error, warning) in [
        (set("host.pci.map(d, d.vendor)"), "", ""),
        (set("host.local"), "", ""),
        (set("{'a': host.local.?a}"), "", ""),
        (set("host.os.id"), "the result must be list or map, not string", ""),
        (set("host.pci"), "each name must be string or int, not map", ""),
        (set("{'a': 1.5}"), "each value must be string, int or bool, not double", ""),
        (set("[int(metrics.load1)]"), "", "keeps changing"),
        (amount("size(host.pci)"), "", ""),
        (amount("quantity('1Gi')"), "", ""),
        (amount("has(host.local.a)"), "must be int, string or quantity, not bool", ""),
        (amount("int(metrics.load1)"), "", "keeps changing"),
        (json!({"annotationsFrom": {"a": "host.cpu.flags"}}), "must be string, int or bool", ""),
    ] {
        for (found, expected) in found(spec.clone()).iter().zip([error, warning]) {
            assert!(
                found.contains(expected) && found.is_empty() == expected.is_empty(),
                "{spec}: {found}"
            );
        }
    }
}

#[test]
fn an_agent_runs_a_policy_that_only_the_checker_refuses() {
    let when = "true || conditions.Ready == true";
    assert_ne!(found(json!({"when": when}))[0], "");
    let mut fixture = Fixture::new(Policies::default(), NODE);
    fixture.pass(&[policy("p", &format!("{{allNodes: true, labels: {{k: v}}, when: {when:?}}}"))]);
    assert_eq!(fixture.label("k"), Some("v"));
}
