//! An LVMVolumeGroup's size while nodes come and go.

use std::{
    collections::VecDeque,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{VolumeGroup, until};

const AGENTS: usize = 50;
const PASSING: usize = 1000;
/// Passing nodes that are alive at a time.
const WINDOW: usize = 50;
const PACE: Duration = Duration::from_millis(200);

pub fn run() -> Result<()> {
    let plane = crate::scene::control_plane()?;
    plane.install("lvms")?;
    let group = VolumeGroup::create(&plane.api, "default", "vg1", json!({}))?;
    let state = tempfile::tempdir()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut arrive = || {
        let node = format!("node-{:08x}", random.u32(..));
        plane.api.register(&node, json!({}), json!([]))?;
        group.arrive([&*node]).map(|()| node)
    };

    let mut agents = Vec::new();
    for _ in 0..AGENTS {
        let node = arrive()?;
        let lvms = "mode: enforce, namespace: default, sweepInterval: 2s, departedGrace: 4s";
        let config = format!(
            "{{stateDir: {}/{node}, sources: {{policy: {{mode: disabled}}, lvms: {{{lvms}}}}}}}",
            state.path().display()
        );
        agents.push((plane.agent(&node, &config)?, node));
    }

    println!("nodes ever, live, markers, KiB of annotations");
    let (mut alive, started) = (VecDeque::new(), Instant::now());
    let report = |ever: usize, live: usize| {
        let bytes = group.get()?["metadata"]["annotations"].to_string().len();
        println!("{ever:5} {live:5} {:5} {:5}", group.markers()?.len(), bytes / 1024);
        anyhow::Ok(())
    };
    for n in 1..=PASSING {
        thread::sleep((started + PACE * n as u32).saturating_duration_since(Instant::now()));
        alive.push_back(arrive()?);
        if let Some(node) = (alive.len() > WINDOW).then(|| alive.pop_front()).flatten() {
            ensure!(group.markers()?.contains(&node), "live {node} has lost its marker");
            plane.api.delete(&format!("/api/v1/nodes/{node}"))?;
        }
        if n % 100 == 0 {
            report(AGENTS + n, AGENTS + alive.len())?;
        }
    }
    let (took, stopped) = (started.elapsed(), Instant::now());
    let mut live: Vec<_> = agents.iter().map(|(_, node)| node.clone()).chain(alive).collect();
    live.sort();
    until("only live nodes are left", || {
        Ok(group.markers()? == live && group.finalizers()?.len() == live.len())
    })?;
    report(AGENTS + PASSING, live.len())?;
    let settled = stopped.elapsed();

    let mut writes = Vec::new();
    for (_, node) in &agents {
        writes.extend(plane.requests(node)?.into_iter().filter(|request| request.is_write()));
    }
    let applied = writes.iter().filter(|request| request.code == 200).count();
    println!(
        "{took:.0?} of churn, exact {settled:.0?} later; {} writes, {applied} applied",
        writes.len()
    );
    Ok(())
}
