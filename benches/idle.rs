//! What an idle agent costs. `docs/architecture.md` has the method and the current figures.

use std::{fs, path::Path, thread, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;
use testbed::ControlPlane;

const NODEWARD: &str = env!("CARGO_BIN_EXE_nodeward");
const POLICIES: usize = 10;
const IDLE: Duration = Duration::from_secs(120);

fn main() -> Result<()> {
    let plane = ControlPlane::start(Path::new(NODEWARD))?;
    plane.api.apply(&plane.crd()?)?;
    plane.api.register("node", json!({"example.com/pool": "a"}), json!([]))?;
    let agent = plane.agent("node", "")?;
    for n in 0..POLICIES {
        let key = format!("example.com/key-{n}");
        plane.api.apply_object(&json!({
            "apiVersion": "nodeward.dev/v1alpha1",
            "kind": "NodePolicy",
            "metadata": {"name": format!("policy-{n}")},
            "spec": {
                "nodeSelector": {"matchLabels": {"example.com/pool": "a"}},
                "labels": {&key: "value"},
                "annotations": {&key: "value"},
                "taints": [{"key": key, "effect": "NoSchedule"}],
            },
        }))?;
        plane.api.await_node("node", "has the key", |node| {
            node["metadata"]["labels"][&key].is_string()
        })?;
    }
    // Let the agent see its last write come back.
    thread::sleep(Duration::from_secs(1));

    let status = |field: &str| -> Result<u32> {
        let status = fs::read_to_string(format!("/proc/{}/status", agent.id()))?;
        let line =
            status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
        Ok(line.trim_matches(|c: char| !c.is_ascii_digit()).parse()?)
    };
    let counters = || -> Result<_> {
        Ok((
            status("voluntary_ctxt_switches")?,
            plane.requests("node")?.len(),
            agent.log().lines().count(),
        ))
    };
    let before = counters()?;
    thread::sleep(IDLE);
    let after = counters()?;

    let mebibytes = |field| status(field).map(|kibibytes| f64::from(kibibytes) / 1024.0);
    println!("With {POLICIES} policies, after {} s idle:", IDLE.as_secs());
    println!(
        "resident    {:.1} MiB, of which {:.1} anonymous",
        mebibytes("VmRSS")?,
        mebibytes("RssAnon")?
    );
    println!("threads     {}", status("Threads")?);
    println!("wake-ups    {}", after.0 - before.0);
    println!("requests    {}", after.1 - before.1);
    println!("log lines   {}", after.2 - before.2);
    println!("binary      {:.1} MB", fs::metadata(NODEWARD)?.len() as f64 / 1e6);
    Ok(())
}
