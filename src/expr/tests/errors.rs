//! Where an error points, and what it suggests.

use super::*;

#[test]
fn a_slip_is_refused_with_its_place_and_a_hint() {
    for (source, wanted) in [
        ("hots.cpu", "1:1: unknown name 'hots'; did you mean 'host'?"),
        ("true &&\n  condition.Ready", "2:3: unknown name 'condition'; did you mean 'conditions'?"),
        ("'é' in readydaemonsets", "1:8: unknown name 'readydaemonsets'; did you mean 'readyD"),
        ("self.a", "1:1: unknown name 'self'; use one of node, conditions, readyDaemonSets, "),
        ("disks.size()", "1:1: unknown name 'disks'; did you mean 'host.disks'?"),
        ("[1].all(disk, dsik)", "1:15: unknown name 'dsik'; did you mean 'disk'?"),
        ("[1].all(x, true) && x", "1:21: unknown name 'x'"),
        ("host.kernal.release", "1:6: unknown member of host 'kernal'; did you mean 'kernel'?"),
        ("has(host.disk)", "1:10: unknown member of host 'disk'; did you mean 'disks'?"),
        ("host.?bootid", "1:7: unknown member of host 'bootid'; did you mean 'bootId'?"),
        ("host['nic']", "1:6: unknown member of host 'nic'; did you mean 'nics'?"),
        ("'zzz' in host", "1:1: unknown member of host 'zzz'; use one of kernel, os, "),
        ("'a'.startswith('a')", "1:5: unknown function 'startswith'; did you mean 'startsWith'?"),
        ("host.disks.exist(d, d)", "1:12: unknown function 'exist'; did you mean 'exists'?"),
        ("sets.contain([], [])", "1:6: unknown function 'sets.contain'; did you mean 'sets.con"),
        ("1 + zzz()", "1:5: unknown function 'zzz'"),
        ("'a'.split()", "1:5: 'split' is written a.split(b[, c])"),
        ("'1'.int()", "1:5: 'int' is written int(a)"),
        ("[1].exists(true)", "1:5: 'exists' is written a.exists(x, test)"),
        ("[1].all(x, x, true)", "1:12: the two variables need different names"),
        ("'a'.matches('(')", "1:13: bad regular expression '('"),
        ("1 == b'a'", "1:6: bytes are not supported"),
        ("", "1:1: syntax error"),
        ("1 +", "1:4: syntax error"),
        ("node.a = 1", "1:8: syntax error"),
        ("true &&\n 'éé' == )", "2:10: syntax error"),
        ("1 == 'a", "1:6: syntax error"),
    ] {
        let error = compile(source).expect_err(source).to_string();
        assert!(error.starts_with(wanted), "{source}: {error}");
    }
}

#[test]
fn a_failure_points_at_what_failed() {
    for (source, wanted) in [
        ("node.metadata.nmae == ''", "1:15: no such key 'nmae'"),
        ("node.spec.podCIDR.a", "1:19: no key 'a' in a value of type null"),
        ("host.disks[2].rotational", "1:11: no index 2 in a list of 2"),
        ("metrics.load > 1", "1:1: metrics is not known"),
        ("4 / 2 == 2 && // a / b\n4 / 0 == 2", "2:3: division by zero"),
        ("-1 - -2 - 'a' == 0", "1:9: '-' does not apply to (int, string)"),
        ("host.cpu.cores > '4'", "1:16: cannot order int and string"),
        ("host.disks.all(d, d.name)", "1:21: expected bool, found string"),
        ("host.disks.map(d, d.rotational, d.size) == []", "1:35: no such key 'size'"),
        ("host.disks.filter(d, true).all(d, d.d)", "1:37: no such key 'd'"),
        ("has(node.spec) ? node.status : true", "1:23: no such key 'status'"),
        ("conditions.Ready", "1:12: the result must be bool, not string"),
        ("conditions['a\\nb']", "1:11: no such key 'a b'"),
    ] {
        assert_eq!(failure(source), wanted, "{source}");
    }
}

#[test]
fn a_message_quotes_only_the_start_of_a_long_text() {
    let error = failure(&format!("conditions['{}']", "é".repeat(900)));
    assert!(error.ends_with("é...'") && error.len() < 120, "{error}");
}
