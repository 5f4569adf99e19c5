//! One agent with the nfd source and every vendor's rules, on a GPU server.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;
use testbed::{build_host, free_port, nfd_recordings, nfd_rule_files, sample};

use crate::{
    figures::{Samples, mebibytes},
    planner::status_changes,
    scene,
};

/// Long enough for each polled fact to be read again.
const IDLE: Duration = Duration::from_secs(120);

pub fn run() -> Result<()> {
    let (host, plane, port) = (gpu_server()?, scene::control_plane()?, free_port());
    plane.install("nfd")?;
    let objects = Vec::from_iter(nfd_rule_files(&["rules"], false)?.into_values().flatten());
    let mut rules = 0;
    // Some vendors use one name for two releases of their rules.
    for (n, mut object) in objects.into_iter().enumerate() {
        object["metadata"] = json!({"name": format!("vendor-{n:02}")});
        rules += object["spec"]["rules"].as_array().map_or(0, Vec::len);
        plane.api.create(&object)?;
    }
    plane.api.create(&scene::node("n", "selected"))?;
    let config = json!({
        "listen": format!("127.0.0.1:{port}"),
        "hostRoot": host.path(),
        "nodeStatus": true,
        "sources": {"nfd": {"mode": "enforce", "taints": true}},
    });
    let started = Instant::now();
    let agent = plane.agent("n", &config.to_string())?;
    let (took, node) = (started.elapsed(), plane.api.node("n")?);
    let labels = node["metadata"]["labels"].as_object().context("no labels")?;
    println!(
        "{rules} rules: {} labels in state {} after {took:.1?} and {} writes",
        labels.len(),
        labels["nodeward.dev/state"],
        plane.node_writes("n")?,
    );

    for problem in agent.log().lines().filter(|line| line.contains("WARN")) {
        println!("{problem}");
    }

    let (requests, passes) = (plane.requests("n")?.len(), status_changes(&plane, port)?);
    sleep(IDLE);
    println!(
        "a pass {passes:.2} ms. After {} s idle: {:.1} MiB resident, {:.1} anonymous, {} requests",
        IDLE.as_secs(),
        mebibytes(agent.id(), "VmRSS")?,
        mebibytes(agent.id(), "RssAnon")?,
        plane.requests("n")?.len() - requests,
    );

    let (planned, mut edits) =
        (|| sample(port, "plan_seconds_sum")?.context("no series"), Samples::default());
    for value in (0..15).map(|n| format!("v{n}")) {
        let before = planned()?;
        plane.api.apply(&format!(
            "{{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {{name: edited}},
               spec: {{rules: [{{name: r, labels: {{example.com/edited: {value}}}}}]}}}}"
        ))?;
        plane.api.await_node("n", "follows", |node| {
            node["metadata"]["labels"]["example.com/edited"] == value
        })?;
        sleep(Duration::from_millis(200));
        edits.add((planned()? - before) * 1000.0);
    }
    println!(
        "the passes for an edit, which runs every rule: {edits:.2} ms. At most {:.1} MiB resident",
        mebibytes(agent.id(), "VmHWM")?
    );
    Ok(())
}

/// A recorded host, with as many kernel options and PCI devices as a real one has.
pub fn gpu_server() -> Result<TempDir> {
    let hosts = nfd_recordings("hosts.jsonl")?;
    let mut host =
        hosts.into_iter().find(|it| it["name"] == "h100-tdx").context("set UPSTREAM_DIR")?;
    let options = (0..10_000).map(|n| format!("CONFIG_SOME_DRIVER_{n}=m\n"));
    host["gzip"]["proc/config.gz"] = json!(String::from_iter(options) + "CONFIG_NO_HZ=y\n");
    for n in 0..200 {
        for file in ["class", "vendor", "device", "subsystem_vendor", "subsystem_device"] {
            let id = if file == "class" { "0x088000\n" } else { "0x8086\n" };
            host["files"][format!("sys/bus/pci/devices/0001:{n:02x}:00.0/{file}")] = json!(id);
        }
    }
    build_host(&host)
}
