//! One agent through many events of every kind. Its memory, tasks and descriptors must stay flat.

use std::{fs, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::{free_port, sample, until};

use crate::{
    figures::{descriptors, mebibytes},
    scene::{self, POLICIES, PREFIX, in_parallel, policy},
};

const EVENTS: usize = 100_000;
const BATCH: usize = 200;

pub fn run() -> Result<()> {
    let (plane, port, root) = (scene::control_plane()?, free_port(), tempfile::tempdir()?);
    let (api, proxy, facts) =
        (&plane.api, plane.proxy("n")?, root.path().join("etc/nodeward/facts.d"));
    fs::create_dir_all(&facts)?;
    // A small Node, or the server would take most of an hour.
    api.register("n", json!({"example.com/pool": "selected"}), json!([]))?;
    let config = format!(
        "{{listen: '127.0.0.1:{port}', hostRoot: {}, log: {{level: error}}, sources: {{policy: {{pods: true}}}}}}",
        root.path().display()
    );
    let agent = plane.spawn_agent_as(&proxy.kubeconfig, "n", &config, &[])?;
    let patch = |path: &str, patch| api.patch(&format!("/api/v1/nodes/n{path}"), &patch).map(drop);

    let mut first = None;
    println!("events, passes, writes, MiB resident, MiB anonymous, tasks, descriptors");
    for batch in 1..=EVENTS / BATCH {
        // Its name is new each time, and its inputs start and stop feeds.
        let (name, value) = (format!("passing-{batch}"), format!("v{batch}"));
        let mut passing = policy(&name, "yes");
        passing["spec"]["when"] = json!("size(readyDaemonSets) == 0 || has(host.local.a)");
        passing["spec"]["spread"] = json!("100ms");
        api.create(&passing)?;
        fs::write(facts.join("site"), format!("a={batch}\n"))?;
        in_parallel(&Vec::from_iter(3..BATCH), |n| {
            let unique = format!("v{batch}-{n}");
            match n % 20 {
                0..=3 => api.apply_object(&policy(&format!("p{}", n % 20), &unique)).map(drop),
                4 => patch("", json!({"metadata": {"labels": {format!("{PREFIX}p0"): unique}}})),
                5..=9 => patch("", json!({"metadata": {"annotations": {"foreign": unique}}})),
                _ => patch("/status", json!({"status": {"nodeInfo": {"bootID": unique}}})),
            }
        })?;
        api.delete(&format!("{POLICIES}/{name}"))?;
        api.apply_object(&policy("witness", &value))?;
        if batch % 25 == 0 {
            proxy.cut();
        }
        api.await_node("n", "is current", |node| {
            node["metadata"]["labels"][format!("{PREFIX}witness")] == value
        })?;
        if batch % 50 == 0 {
            sleep(Duration::from_secs(4));
            until("it is ready", || Ok(testbed::http_get(port, "/readyz")?.0 == 200))?;
            let [passes, writes, tasks] = ["passes_total", "writes_total", "tasks"]
                .map(|series| sample(port, series)?.context(series));
            let [resident, anonymous] =
                ["VmRSS", "RssAnon"].map(|field| mebibytes(agent.id(), field));
            let (events, open) = (batch * BATCH, descriptors(agent.id())?.len());
            let (anonymous, tasks) = (anonymous?, tasks?);
            println!(
                "{events:6} {:6} {:5} {:5.1} {anonymous:4.1} {tasks:2} {open:2}",
                passes?, writes?, resident?
            );
            let then = *first.get_or_insert((anonymous, tasks, open));
            ensure!(
                anonymous <= then.0 + 1.0 && tasks <= then.1 + 2.0 && open <= then.2 + 2,
                "it grows"
            );
        }
    }
    Ok(())
}
