//! What one idle agent costs, and what a search among many Machines does.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Agent, ControlPlane, EveryFeature, VolumeGroup};

use crate::{
    figures::{mebibytes, status},
    nfd::gpu_server,
    scene,
};

const IDLE: Duration = Duration::from_secs(120);
const MACHINES: usize = 5000;
const CLUSTER_API: &str =
    "clusterApi: {mode: enforce, namespace: default, clusterName: production}";

pub fn run() -> Result<()> {
    let plane = scene::control_plane()?;
    ["bootc", "tas", "nvidia", "lvms"].iter().try_for_each(|project| plane.install(project))?;
    plane.install_cluster_api("v1beta2")?;
    println!("binary: {:.1} MB", fs::metadata(scene::shipped()?)?.len() as f64 / 1e6);
    idle(&plane)?;
    search(&plane)
}

/// One agent with 10 plain policies, and one with everything on. Each has a cluster of its own.
fn idle(plane: &ControlPlane) -> Result<()> {
    let plain = scene::control_plane()?;
    for plane in [&plain, plane] {
        register(plane, "n", "docker:////worker-1")?;
        for n in 0..10 {
            plane.api.apply(
                &include_str!("../examples/fast-storage.yaml")
                    .replace("storage", &format!("storage-{n}"))
                    .replace("runbook", &format!("runbook-{n}"))
                    .replace(&format!("pool: storage-{n}"), "pool: storage"),
            )?;
        }
    }
    let exporter = plane.node_exporter()?;
    exporter.export("node_load1 9")?;
    let (features, host) = (EveryFeature::install(plane)?, gpu_server()?);
    for file in [EveryFeature::STARTED, "etc/kubernetes/node-feature-discovery/features.d/site"] {
        let copy = host.path().join(file);
        fs::create_dir_all(copy.parent().context("no folder")?)?;
        fs::copy(features.host().join(file), copy)?;
    }
    VolumeGroup::create(&plane.api, "default", "vg1", json!({}))?.arrive(["n"])?;
    plane.api.apply(include_str!("../examples/bootc-pool.yaml"))?;
    plane.api.apply(include_str!("../examples/nvidia-cluster-policy.yaml"))?;
    plane.api.apply(include_str!("../examples/cluster-api-machine.yaml"))?;
    plane.api.apply(include_str!("../examples/nfd-rule.yaml"))?;
    for n in 0..7 {
        plane.api.apply(
            &include_str!("../examples/tas-policy.yaml")
                .replace("overloaded", &format!("load-{n}")),
        )?;
    }
    let everything = format!(
        "{{metrics: {{url: '{}', prefix: node_}}, hostRoot: {host}, stateDir: {host}/state,
          inventory: true, nodeStatus: true,
          sources: {{bootc: {{mode: enforce}}, tas: {{mode: enforce}}, nvidia: {{mode: enforce}}, {CLUSTER_API},
                     lvms: {{mode: enforce, namespace: default}}, nfd: {{mode: enforce}}, policy: {{checks: true}}}}}}",
        exporter.url,
        host = host.path().display()
    );
    let agents = [
        ("plain policies", &plain, plain.agent("n", "")?),
        ("everything on", plane, plane.agent("n", &everything)?),
    ];
    for (plane, owners) in [(&plain, 10), (plane, 23)] {
        plane.api.await_node("n", "has all its owners", |node| owners_of(node) == owners)?;
    }
    EveryFeature::await_on(&plane.api, "n")?;
    // The start is over once the agent has listed its slots a second time, after 70 s.
    thread::sleep(Duration::from_secs(75));

    let counters = |(_, plane, agent): &(&str, &ControlPlane, Agent)| -> Result<[usize; 3]> {
        Ok([
            status(agent.id(), "voluntary_ctxt_switches")?,
            plane.requests("n")?.len(),
            agent.log().lines().count(),
        ])
    };
    let before = agents.iter().map(counters).collect::<Result<Vec<_>>>()?;
    thread::sleep(IDLE);
    for (entry @ (what, plane, agent), before) in agents.iter().zip(before) {
        let (after, node) = (counters(entry)?, plane.api.node("n")?);
        let [wake_ups, requests, lines] = [0, 1, 2].map(|n| after[n] - before[n]);
        println!(
            "{what}, {} owners, {} s idle: {:.1} MiB resident, {:.1} MiB anonymous, {} thread, \
             {wake_ups} wake-ups, {requests} requests, {lines} log lines",
            owners_of(&node),
            IDLE.as_secs(),
            mebibytes(agent.id(), "VmRSS")?,
            mebibytes(agent.id(), "RssAnon")?,
            status(agent.id(), "Threads")?,
        );
        ensure!(node["metadata"]["labels"]["nodeward.dev/state"] == "ok", "{}", agent.log());
    }
    Ok(())
}

/// An agent's first start among many Machines, where its own is the last.
fn search(plane: &ControlPlane) -> Result<()> {
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../examples/cluster-api-machine.yaml"))?;
    let mut machine = objects.last().context("no Machine")?.clone();
    // It stands for the conditions and field managers of a real one.
    machine["metadata"]["annotations"] = json!({"example.com/padding": "x".repeat(6000)});
    for n in 0..MACHINES {
        machine["metadata"]["name"] = json!(format!("z-{n:04}"));
        machine["spec"]["providerID"] = json!(format!("docker:////z-{n}"));
        plane.api.create(&machine)?;
    }
    register(plane, "last", &format!("docker:////z-{}", MACHINES - 1))?;
    let started = Instant::now();
    let agent =
        plane.agent("last", &format!("sources: {{policy: {{mode: disabled}}, {CLUSTER_API}}}"))?;
    plane.api.await_node("last", "has its Machine", |node| owners_of(node) == 1)?;
    let took = started.elapsed();
    let pages = plane
        .requests("last")?
        .iter()
        .filter(|r| r.verb == "list" && r.resource == "machines" && r.name.is_empty())
        .count();
    println!(
        "search of {MACHINES} Machines: {:.1} MiB resident at most, {:.1} MiB afterwards, {pages} pages, {took:.1?}",
        mebibytes(agent.id(), "VmHWM")?,
        mebibytes(agent.id(), "VmRSS")?,
    );
    Ok(())
}

fn register(plane: &ControlPlane, node: &str, provider_id: &str) -> Result<()> {
    let labels = json!({"example.com/pool": "storage", "feature.node.kubernetes.io/pci-10de.present": "true"});
    plane.api.register(node, labels, json!([]))?;
    plane
        .api
        .patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": {"providerID": provider_id}}))
        .map(drop)
}

fn owners_of(node: &Value) -> usize {
    let ledger =
        node["metadata"]["annotations"]["nodeward.dev/ledger"].as_str().unwrap_or_default();
    serde_json::from_str::<Value>(ledger).unwrap_or_default()["owners"]
        .as_object()
        .map_or(0, serde_json::Map::len)
}
