//! One agent on a crowded Node, under as many costly policies as a cluster may have.

use std::{
    sync::mpsc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Agent, Api, ControlPlane};

use crate::{
    figures::{busy, mebibytes},
    mixes::{self, Mix, TAINTS, TICK},
    scene::{self, in_parallel},
};

const NODE: &str = "/api/v1/nodes/n";
const CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodepolicies.nodeward.dev";
/// The taint that is removed and repaired.
const WITNESS: &str = "bench.example.com/witness";
const PATIENCE: Duration = Duration::from_mins(3);
const REST: Duration = Duration::from_secs(2);

pub fn run(mixes: &[Mix]) -> Result<()> {
    println!("Times are in ms. A repair is the slower of two, with the agent's processor time.");
    mixes.iter().try_for_each(|&mix| flood(mix).with_context(|| format!("{mix:?}")))
}

fn flood(mix: Mix) -> Result<()> {
    let plane = scene::control_plane()?;
    plane.api.create(&crowded_node())?;
    // It has its taint before the flood, and ranks after all of it.
    let taints = json!([{"key": WITNESS, "effect": "NoSchedule"}]);
    plane.api.create(&policy("witness", json!({"priority": -1, "taints": taints})))?;
    drop(plane.agent("n", "")?);
    let bytes = create(&plane, mix)?;

    let before = plane.node_writes("n")?;
    let agent = plane.spawn_agent("n", "", &[])?;
    let started = Instant::now();
    while !agent.log().contains("Watching Node/n") {
        ensure!(started.elapsed() < PATIENCE, "it never settles");
        sleep(Duration::from_millis(200));
    }
    await_rest(&agent)?;
    let (start, writes) = (busy(agent.id())?, plane.node_writes("n")? - before);
    let lines = agent.log().lines().count();

    // A fifth repair within a minute would be a fight.
    let mut repairs = Vec::new();
    for tick in [None, None, Some(1), Some(2)] {
        repairs.push(repair(&plane.api, &agent, tick)?);
        await_rest(&agent)?;
    }
    let [quiet, amid_changes] = [&repairs[..2], &repairs[2..]].map(|repairs| {
        let [time, busy] = [0, 1].map(|n| repairs.iter().map(|it| it[n].as_millis()).max());
        format!("{} ({})", time.unwrap_or(0), busy.unwrap_or(0))
    });

    let counters = || anyhow::Ok((busy(agent.id())?, plane.node_writes("n")?));
    let (busy_before, writes_before) = counters()?;
    sleep(REST);
    let (busy_after, writes_after) = counters()?;
    println!(
        "{mix:?}, {:.1} MiB: at most {:.1} MiB resident; the start {} busy, {writes} writes, \
         {lines} log lines; a repair {quiet}, amid changes {amid_changes}; in all four {} writes, \
         {} lines; at rest {} busy, {} writes; {}",
        bytes as f64 / f64::from(1 << 20),
        mebibytes(agent.id(), "VmHWM")?,
        start.as_millis(),
        writes_before - before - writes,
        agent.log().lines().count() - lines,
        (busy_after - busy_before).as_millis(),
        writes_after - writes_before,
        outcome(&plane.api.node("n")?)?,
    );
    Ok(())
}

/// With 150 kB of annotations and 300 taints.
fn crowded_node() -> Value {
    let mut node = scene::node("n", "selected");
    let annotations = &mut node["metadata"]["annotations"];
    (0..150).for_each(|n| annotations[format!("example.com/a{n}")] = json!("x".repeat(1000)));
    annotations[TICK] = json!("0");
    node["spec"]["taints"] = (0..TAINTS).map(mixes::taint).collect();
    node
}

fn policy(name: &str, spec: Value) -> Value {
    let mut policy = scene::policy(name, "");
    let selector = policy["spec"]["nodeSelector"].take();
    policy["spec"] = spec;
    if policy["spec"]["nodeSelector"].is_null() {
        policy["spec"]["nodeSelector"] = selector;
    }
    policy
}

/// Returns their size in all. To validate them would take the server minutes, so it judges a
/// sample, and then gets a schema that takes anything.
fn create(plane: &ControlPlane, mix: Mix) -> Result<usize> {
    let nth = |n: usize| policy(&format!("p{n:04}"), mix.spec(n));
    let all = Vec::from_iter(0..mix.count());
    for &n in all.iter().take(12).chain(all.last()) {
        plane.api.try_create(&nth(n))?;
    }
    let mut versions = plane.api.get(CRD)?["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({
        "type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic",
    });
    plane.api.patch(CRD, &json!({"spec": {"versions": versions}}))?;
    let sizes = in_parallel(&all, |&n| Ok(plane.api.create(&nth(n))?.to_string().len()))?;
    Ok(sizes.into_iter().sum())
}

fn await_rest(agent: &Agent) -> Result<()> {
    let started = Instant::now();
    loop {
        let before = busy(agent.id())?;
        sleep(Duration::from_millis(400));
        if busy(agent.id())? - before < Duration::from_millis(2) {
            return Ok(());
        }
        ensure!(started.elapsed() < PATIENCE, "it never rests");
    }
}

/// The time from the request that removes the taint until a watch shows it back, and the agent's
/// processor time meanwhile. With a `tick`, what the expressions read changes just before that
/// request and again with it, so the agent is busy with an outdated Node when it comes.
fn repair(api: &Api, agent: &Agent, tick: Option<u32>) -> Result<[Duration; 2]> {
    let (sender, events) = mpsc::channel();
    let (key, id) = (format!(r#""key":"{WITNESS}""#), agent.id());
    let _observer = api.observe(true, move |line| {
        drop(sender.send((Instant::now(), busy(id), line.contains(&key))));
    })?;
    let mut taints = api.node("n")?["spec"]["taints"].take();
    taints.as_array_mut().context("no taints")?.retain(|taint| taint["key"] != WITNESS);
    let mut removal = json!({"spec": {"taints": taints}});
    if let Some(tick) = tick {
        api.patch(NODE, &json!({"metadata": {"annotations": {TICK: format!("{tick}a")}}}))?;
        removal["metadata"] = json!({"annotations": {TICK: format!("{tick}b")}});
    }
    let (started, before, mut was_gone) = (Instant::now(), busy(id)?, false);
    api.patch(NODE, &removal)?;
    loop {
        let (at, after, is_on) = events.recv_timeout(PATIENCE).context("no repair")?;
        if is_on && was_gone {
            return Ok([at - started, after? - before]);
        }
        was_gone |= !is_on;
    }
}

/// How many owners the ledger has, and the reasons of its problems.
fn outcome(node: &Value) -> Result<String> {
    let text = node["metadata"]["annotations"]["nodeward.dev/ledger"].as_str();
    let ledger: Value = serde_json::from_str(text.context("no ledger")?)?;
    let notes = ledger["problems"].as_array().into_iter().flatten();
    let reasons = std::collections::BTreeSet::from_iter(notes.flat_map(|it| it["reason"].as_str()));
    Ok(format!("{} owners, {reasons:?}", ledger["owners"].as_object().map_or(0, |it| it.len())))
}
