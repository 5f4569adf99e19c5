//! The recipes for health of `docs/guides/recipes.md` and `docs/reference/checks.md`, each in its scene.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use testbed::{Reply, Server, free_port, sample};

use crate::support::*;

const PAGES: &str = concat!(
    include_str!("../../docs/guides/recipes.md"),
    include_str!("../../docs/reference/checks.md")
);

/// Applies a recipe with no waiting, and with the test's own server in place of the first address.
fn apply(cluster: &Cluster, name: &str, addresses: Option<(&str, u16)>) {
    let mut blocks = blocks_in(PAGES, "yaml").into_iter();
    let mut text = blocks.find(|it| objects(it)[0]["metadata"]["name"] == name).unwrap();
    let checked = cluster.nodeward_with("validate p.yaml", &[("p.yaml", &text)]).ok();
    assert!(!format!("{}{}", checked.out, checked.errors).contains("warning:"), "{}", checked.out);
    cluster.api.try_create(&yaml(&text)).unwrap();
    if let Some((address, port)) = addresses {
        assert!(text.contains(address));
        text = text.replace(address, &format!("127.0.0.1:{port}"));
    }
    let mut policy = yaml(&text);
    (policy["spec"]["setAfter"], policy["spec"]["clearAfter"]) = (json!("0s"), json!("0s"));
    let checks = policy["spec"].get_mut("checks").and_then(Value::as_object_mut);
    for check in checks.into_iter().flat_map(|all| all.values_mut()) {
        (check["interval"], check["timeout"]) = (json!("1s"), json!("1m"));
    }
    cluster.apply(&policy);
}

/// Waits for taints of these names, with any prefix and in any order.
#[track_caller]
fn await_taint_names(cluster: &Cluster, expected: &[&str]) -> Value {
    let has = |node: &Value| {
        let mut keys =
            Vec::from_iter(taints(node).iter().map(|key| key.rsplit('/').next().unwrap()));
        keys.sort_unstable();
        keys == expected
    };
    cluster.api.await_node("a", &format!("has {expected:?}"), has).unwrap()
}

#[test]
fn series_taint_for_a_unit_a_disk_and_one_gpu_and_each_endpoint_fails_alone() {
    let cluster = Cluster::new();
    cluster.register("a", "{nvidia.com/gpu.present: 'true'}", "[]");
    let exporter = cluster.node_exporter().unwrap();
    let export = |state: &str, free: &str| {
        let mut lines = Vec::new();
        let units = (0..300).map(|n| (format!("other-{n}"), "failed"));
        for (unit, now) in units.chain([("containerd".into(), state)]) {
            for state in ["activating", "active", "deactivating", "failed", "inactive"] {
                let labels = format!(r#"name="{unit}.service",state="{state}",type="notify""#);
                lines.push(format!(
                    "node_systemd_unit_state{{{labels}}} {}",
                    u8::from(state == now)
                ));
            }
        }
        for (point, free) in [("/boot", "1e8"), ("/var", free)] {
            let labels = format!(r#"device="/dev/sda",fstype="xfs",mountpoint="{point}""#);
            lines.push(format!("node_filesystem_avail_bytes{{{labels}}} {free}"));
        }
        exporter.export(&lines.join("\n")).unwrap();
    };
    // The temperature of the sixth GPU, or None while its exporter is broken.
    let heat = Arc::new(Mutex::new(Some(60)));
    let seen = heat.clone();
    let gpus = Server::start(false, move |_, _| {
        let Some(heat) = *seen.lock().unwrap() else { return Reply::Whole(503, String::new()) };
        let line =
            |n| format!("DCGM_FI_DEV_GPU_TEMP{{gpu=\"{n}\"}} {}\n", if n == 5 { heat } else { 60 });
        Reply::Whole(200, (0..8).map(line).collect())
    });
    let gpus = gpus.unwrap();
    export("active", "9e10");
    ["failed-unit", "full-disk", "hot-gpu"].iter().for_each(|name| apply(&cluster, name, None));
    let config = format!(
        "metrics: {{url: '{}', urls: ['http://127.0.0.1:{}/'], interval: 1s, maxAge: 1s}}",
        exporter.url, gpus.port
    );
    let mut agent = cluster.run("a", &config);
    await_taint_names(&cluster, &[]);

    export("failed", "4e9");
    *heat.lock().unwrap() = Some(91);
    let node = await_taint_names(&cluster, &["failed-unit", "full-disk", "hot-gpu"]);
    assert_eq!(node["metadata"]["annotations"]["example.com/hot-gpus"], "5");
    cluster.nodeward("status").ok();

    *heat.lock().unwrap() = None;
    agent.says(&format!("Cannot read this node's metrics from http://127.0.0.1:{}/", gpus.port));
    export("active", "4e9");
    await_taint_names(&cluster, &["full-disk", "hot-gpu"]);
    // A new agent cannot know which names the broken endpoint has.
    agent.stop();
    let _agent = cluster.spawn("a", &config, &[]);
    export("active", "9e10");
    await_taint_names(&cluster, &["hot-gpu"]);
    *heat.lock().unwrap() = Some(60);
    await_taint_names(&cluster, &[]);
}

#[test]
fn checks_open_a_gate_and_follow_a_file_and_steady_ones_cost_nothing() {
    let (cluster, host) = (Cluster::new(), tempfile::tempdir().unwrap());
    cluster.register("a", "{}", "[{key: readiness.k8s.io/proxy, effect: NoSchedule}]");
    let (status, runs) = (Arc::new(AtomicU16::new(503)), Arc::new(AtomicUsize::new(0)));
    let shared = (status.clone(), runs.clone());
    let proxy = Server::start(false, move |path, _| {
        shared.1.fetch_add(1, Relaxed);
        Reply::Whole(if path == "/healthz" { shared.0.load(Relaxed) } else { 404 }, "secret".into())
    });
    let (proxy, cache) = (proxy.unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    write(host.path(), "var/cache/entry", "");
    apply(&cluster, "proxy-ready", Some(("127.0.0.1:10256", proxy.port)));
    apply(&cluster, "reboot-required", None);
    apply(&cluster, "cache-ready", Some(("127.0.0.1:6379", cache.local_addr().unwrap().port())));
    // How full this machine's disk is must not matter.
    let when = "checks.cache.ok && checks.disk.freePercent >= 0 && !checks.disk.readOnly";
    cluster.patch(&policy("cache-ready", json!({})), json!({"spec": {"when": when}}));
    let (port, root) = (free_port(), host.path().display());
    let config = format!(
        "{{hostRoot: {root}, listen: '127.0.0.1:{port}', sources: {{policy: {{checks: true}}}}}}"
    );

    let mut agent = cluster.run("a", &config);
    agent.says("/healthz fails with status 503.");
    cluster.await_label("a", "example.com/cache", Some("ready"));
    await_taint_names(&cluster, &["proxy"]);
    let explain = |node_name: &str| -> Ran {
        let mut command = cluster.command("explain a");
        command
            .env("NODEWARD_SOURCES__POLICY__CHECKS", "true")
            .env("NODEWARD_HOST_ROOT", host.path());
        command.env("NODE_NAME", node_name).output().unwrap().into()
    };
    explain("a").ok().says("has just run here, and fails with status 503.").says("MiB free");
    explain("laptop")
        .ok()
        .says("/healthz) fails, going by the `when`")
        .says("(file /run/reboot-required) finds no such file, going by")
        .says("(filesystem /var/cache) has a result only on the node");

    status.store(200, Relaxed);
    write(host.path(), "run/reboot-required", "");
    let node = await_taint_names(&cluster, &["reboot-required"]);
    assert_eq!(node["spec"]["taints"][0]["effect"], "PreferNoSchedule");
    agent
        .says("/healthz passes with status 200.")
        .says("file /run/reboot-required finds the file.");
    assert_eq!(agent.times_said("secret"), 0);
    agent.stop();

    let writes = cluster.writes("a");
    let mut agent = cluster.run("a", &config);
    // A pass or a watch of the start may still be to come, so any quiet stretch will do.
    let cost =
        || (sample(port, "passes_total").unwrap().unwrap(), cluster.requests("a").unwrap().len());
    until("the disk fills at no cost", || {
        let (before, first) = (cost(), runs.load(Relaxed));
        until("the checks have run twice", || {
            let name = format!("var/cache/{}", runs.load(Relaxed));
            write(host.path(), &name, &"x".repeat(1 << 16));
            runs.load(Relaxed) >= first + 3
        });
        cost() == before
    });
    assert_eq!(cluster.writes("a"), writes);

    // As in a pod that has nothing mounted, where a missing file says nothing.
    symlink("/proc", host.path().join("proc")).unwrap();
    agent.says("cannot see the host's /run. Add it to the chart's checks.hostPaths");
    fs::remove_file(host.path().join("run/reboot-required")).unwrap();
    let node = cluster.await_problems("a", &["CheckUnknown", "CheckUnknown"]);
    assert_eq!(taints(&node), ["example.com/reboot-required"]);
    fs::remove_file(host.path().join("proc")).unwrap();
    await_taint_names(&cluster, &[]);
}

#[test]
fn a_scripts_fact_counts_until_its_lifetime_is_over() {
    let (cluster, host) = (Cluster::new(), tempfile::tempdir().unwrap());
    cluster.register("a", "{}", "[]");
    let root = host.path().display();
    let script = blocks_in(PAGES, "sh")[0].replace("/etc/", &format!("{root}/etc/"));
    let check = |answer: &str| {
        write(host.path(), "timedatectl", &format!("#!/bin/sh\necho {answer}\n"));
        fs::set_permissions(host.path().join("timedatectl"), PermissionsExt::from_mode(0o755))
            .unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.env("PATH", format!("{root}:/usr/bin:/bin")).args(["-c", &script]);
        // The stand-in is busy while a process that another test has forked still has it open.
        until("the script has run", || shell.status().unwrap().success());
    };
    check("no");
    apply(&cluster, "clock-adrift", None);
    let mut agent = cluster.run("a", &format!("hostRoot: {root}"));
    await_taint_names(&cluster, &["clock-adrift"]);

    let file = File::options().append(true).open(host.path().join("etc/nodeward/facts.d/clock"));
    file.unwrap().set_modified(SystemTime::now() - Duration::from_secs(299)).unwrap();
    agent.says("was not written within its lifetime of 5m");
    assert_eq!(taints(&cluster.await_problems("a", &["HostUnreadable"])).len(), 1);
    check("yes");
    assert_eq!(label(&await_taint_names(&cluster, &[]), STATE), Some("ok"));

    agent.stop();
    write(host.path(), "proc/stat", &format!("btime {}\n", jiff::Timestamp::now().as_second() + 1));
    cluster.spawn("a", &format!("hostRoot: {root}"), &[]).says("and in this boot");
}
