//! The publisher on a large fleet with 50 policies. One Node has a real agent, and what that writes
//! is copied to all the others.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, PUBLISHER};

use crate::{
    figures::{busy, mebibytes},
    scene::{self, POLICIES, PREFIX, in_parallel, policy},
};

const STANDING: usize = 50;
const REST: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_mins(5);

pub fn run(size: usize) -> Result<()> {
    let plane = ControlPlane::bare(&scene::shipped()?)?;
    plane.install_chart("publisher: {enabled: true}")?;
    let api = &plane.api;
    (0..STANDING).try_for_each(|n| api.apply_object(&policy(&format!("p{n}"), "yes")).map(drop))?;
    api.create(&scene::node("model", "selected"))?;
    let _agent = plane.spawn_agent_as(
        &plane.pod_kubeconfig("nodeward", Some("model"))?,
        "model",
        "",
        &[],
    )?;
    let keys = |value: &str| {
        let has = |node: &Value| node["metadata"]["labels"][format!("{PREFIX}p0")] == value;
        let model = api.await_node("model", "has followed", has)?["metadata"].take();
        anyhow::Ok(json!({"labels": model["labels"], "annotations": model["annotations"]}))
    };
    let (names, first) = (Vec::from_iter((1..size).map(|n| format!("n{n}"))), keys("yes")?);
    in_parallel(&names, |name| {
        let mut node = scene::node(name, "selected");
        // The usual images repeat each other, and would pack far better than real ones.
        for image in node["status"]["images"].as_array_mut().into_iter().flatten() {
            let digest = format!("@sha256:{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
            image["names"][0] =
                json!(image["names"][1].as_str().unwrap_or_default().to_owned() + &digest);
        }
        node["metadata"] = first.clone();
        node["metadata"]["name"] = json!(name);
        api.create(&node).map(drop)
    })?;

    let (started, mut place) = (Instant::now(), 0);
    let publisher = plane.spawn_publisher(&plane.kubeconfig_as(PUBLISHER)?, "")?;
    let mut cost = || {
        let mut requests = plane.requests_since(&mut place)?;
        requests.retain(|it| it.node == PUBLISHER);
        let pages =
            requests.iter().filter(|it| it.resource == "nodes" && it.uri.contains("limit=250"));
        let writes = requests.iter().filter(|it| it.is_write() && it.resource == "nodepolicies");
        anyhow::Ok((writes.count(), pages.count()))
    };
    (0..STANDING).try_for_each(|n| await_ready(&plane, &format!("p{n}"), size))?;
    let (bytes, time, (writes, _)) =
        (api.node("n1")?.to_string().len(), started.elapsed(), cost()?);
    println!("{size} Nodes of {bytes} bytes: every status after {time:.1?}, in {writes} writes");

    let mut worst = (Duration::ZERO, 0);
    let mut report = |what: &str,
                      last_node: Instant,
                      (writes, pages): (usize, usize),
                      now: Instant| {
        let delay = now - last_node;
        println!(
            "{what}: right {delay:.1?} after the last node, {writes} writes, {pages} pages of Nodes"
        );
        worst = (worst.0.max(delay), worst.1.max(writes));
    };
    for value in ["one", "two"] {
        let started = Instant::now();
        api.apply_object(&policy("p0", value))?;
        let patch = json!({"metadata": keys(value)?});
        in_parallel(&names, |name| api.patch(&format!("/api/v1/nodes/{name}"), &patch).map(drop))?;
        let last_node = Instant::now();
        await_ready(&plane, "p0", size)?;
        let (what, now) = (format!("A rollout of {:.1?}", last_node - started), Instant::now());
        report(&what, last_node, cost()?, now);
    }

    // No node has to act, so the delay is that of forecasting them all again.
    let (mut idle, started) = (policy("idle", "yes"), Instant::now());
    idle["spec"]["nodeSelector"]["matchLabels"]["example.com/pool"] = json!("none");
    api.create(&idle)?;
    await_ready(&plane, "idle", 0)?;
    let now = Instant::now();
    report("A policy that selects no node", started, cost()?, now);

    let before = busy(publisher.id())?;
    for (n, name) in names.iter().cycle().take(REST.as_secs() as usize * 10).enumerate() {
        let report = json!({"status": {"nodeInfo": {"machineID": n.to_string()}}});
        api.patch(&format!("/api/v1/nodes/{name}/status"), &report)?;
        sleep(Duration::from_millis(100));
    }
    let (time, (writes, _)) = (busy(publisher.id())? - before, cost()?);
    println!(
        "At rest for {REST:?}, with ten kubelets' reports a second: {writes} writes, {time:.1?} of processor time"
    );
    let peak = mebibytes(publisher.id(), "VmHWM")?;
    println!("Memory: {:.0} MiB, and at most {peak:.0} MiB", mebibytes(publisher.id(), "VmRSS")?);
    ensure!(
        peak < 100.0 && worst.0 <= Duration::from_secs(10) && worst.1 <= 20 && writes == 0,
        "the targets are 100 MiB, 10 s, 20 writes for a rollout, and none at rest"
    );
    Ok(())
}

fn await_ready(plane: &ControlPlane, name: &str, current: usize) -> Result<()> {
    let started = Instant::now();
    loop {
        let policy = plane.api.get(&format!("{POLICIES}/{name}"))?;
        let status = &policy["status"];
        if status["observedGeneration"] == policy["metadata"]["generation"]
            && status["conditions"][0]["status"] == "True"
            && status["nodes"]["current"] == current
        {
            return Ok(());
        }
        ensure!(started.elapsed() < PATIENCE, "{name} still has {status}");
        sleep(Duration::from_millis(100));
    }
}
