//! What twenty steady checks add to an agent, beside one whose policy has none.

use std::{fs, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Agent, Reply, Server, free_port, sample};

use crate::{figures::mebibytes, scene};

/// At the shortest interval, each check runs as often as it would in half an hour.
const IDLE_SECONDS: usize = 120;
const MOST_MIB: f64 = 1.0;

pub fn run() -> Result<()> {
    let (plane, host) = (scene::control_plane()?, tempfile::tempdir()?);
    let daemon = || Server::start(false, |_, _| Reply::Whole(200, "ok".into()));
    let daemons = (0..5).map(|_| daemon()).collect::<Result<Vec<_>>>()?;
    let (mut checks, mut terms) = (json!({}), Vec::new());
    for (n, Server { port, .. }) in daemons.iter().enumerate() {
        fs::create_dir(host.path().join(n.to_string()))?;
        for (kind, target, test) in [
            ("http", format!("http://127.0.0.1:{port}/healthz"), "ok"),
            ("tcp", format!("127.0.0.1:{port}"), "ok"),
            ("file", format!("/{n}"), "ok"),
            ("filesystem", format!("/{n}"), "freeBytes > 1024 * 1024"),
        ] {
            checks[format!("{kind}{n}")] = json!({kind: target, "interval": "1s"});
            terms.push(format!("checks.{kind}{n}.{test}"));
        }
    }

    let mut agents = Vec::new();
    for (name, checks, when) in [
        ("none", Value::Null, "size(conditions) > 0".into()),
        ("twenty", checks, terms.join(" && ")),
    ] {
        let (mut policy, port) = (scene::policy(name, "v"), free_port());
        policy["spec"]["nodeSelector"]["matchLabels"]["example.com/pool"] = json!(name);
        (policy["spec"]["checks"], policy["spec"]["when"]) = (checks, json!(when));
        plane.api.create(&policy)?;
        plane.api.create(&scene::node(name, name))?;
        let config = json!({
            "listen": format!("127.0.0.1:{port}"),
            "hostRoot": host.path(),
            "sources": {"policy": {"checks": true}},
        });
        agents.push((name, port, plane.agent(name, &config.to_string())?));
        plane.api.await_node(name, "has its label", |node| {
            node["metadata"]["labels"][format!("{}{name}", scene::PREFIX)] == "v"
        })?;
    }
    // Let the last writes come back.
    sleep(Duration::from_secs(5));

    let counters = |(name, port, agent): &(&str, u16, Agent)| -> Result<[usize; 3]> {
        let passes = sample(*port, "passes_total")?.context("no series")? as usize;
        Ok([plane.requests(name)?.len(), passes, agent.log().lines().count()])
    };
    let before = agents.iter().map(counters).collect::<Result<Vec<_>>>()?;
    for second in 0..IDLE_SECONDS {
        // So the file system has other room at each run.
        fs::write(host.path().join("growing"), "x".repeat(second << 13))?;
        sleep(Duration::from_secs(1));
    }
    let mut figures = Vec::new();
    for (entry @ (name, _, agent), before) in agents.iter().zip(before) {
        let after = counters(entry)?;
        let [requests, passes, lines] = [0, 1, 2].map(|n| after[n] - before[n]);
        let (resident, anonymous) =
            (mebibytes(agent.id(), "VmRSS")?, mebibytes(agent.id(), "RssAnon")?);
        println!(
            "{name}, {IDLE_SECONDS} s idle: {resident:.2} MiB resident, {anonymous:.2} MiB anonymous, \
             {requests} requests, {passes} passes, {lines} log lines"
        );
        figures.push((resident, requests));
    }
    let (added, requests) = (figures[1].0 - figures[0].0, figures[1].1);
    println!("twenty checks add {added:.2} MiB resident");
    ensure!(requests == 0 && added <= MOST_MIB, "the target is no request, and {MOST_MIB} MiB");
    Ok(())
}
