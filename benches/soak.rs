//! One agent that uses every feature, through many events of every kind. Its memory, tasks and
//! descriptors must stay flat.

use std::{fs, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{EveryFeature, free_port, sample, until};

use crate::{
    figures::{descriptors, mebibytes},
    scene::{self, POLICIES, PREFIX, in_parallel, policy},
};

const BATCH: usize = 200;
const ROUNDS: usize = 20;

pub fn run(events: usize) -> Result<()> {
    // The connection is cut after each round, and every other one ends with a measurement.
    let round = events.div_ceil(ROUNDS * BATCH);
    let (plane, port) = (scene::control_plane()?, free_port());
    let (api, proxy, features) = (&plane.api, plane.proxy("n")?, EveryFeature::install(&plane)?);
    let facts = features.host().join("etc/nodeward/facts.d");
    // A small Node, or the server would take most of an hour.
    api.register("n", json!({"example.com/pool": "selected"}), json!([]))?;
    let mut config = features.config();
    (config["listen"], config["log"]) =
        (json!(format!("127.0.0.1:{port}")), json!({"level": "error"}));
    config["sources"]["policy"]["pods"] = json!(true);
    let agent = plane.spawn_agent_as(&proxy.kubeconfig, "n", &config.to_string(), &[])?;
    let patch = |path: &str, patch| api.patch(&format!("/api/v1/nodes/n{path}"), &patch).map(drop);

    let mut first = None;
    println!("events, passes, writes, MiB resident, MiB anonymous, tasks, descriptors");
    for batch in 1..=ROUNDS * round {
        let (name, value) = (format!("passing-{batch}"), format!("v{batch}"));
        let await_label = |name: &str, value: &str| {
            let has_it =
                |node: &Value| node["metadata"]["labels"][format!("{PREFIX}{name}")] == value;
            api.await_node("n", &format!("has {name}"), has_it)
        };
        api.create(&passing(&name))?;
        api.apply_object(&rule(&value))?;
        fs::write(facts.join("site"), format!("a={batch}\n"))?;
        let event = |&n: &usize| {
            let unique = format!("v{batch}-{n}");
            match n % 20 {
                0..=3 => api.apply_object(&policy(&format!("p{}", n % 20), &unique)).map(drop),
                4 => patch("", json!({"metadata": {"labels": {format!("{PREFIX}p0"): unique}}})),
                5..=9 => patch("", json!({"metadata": {"annotations": {"foreign": unique}}})),
                _ => patch("/status", json!({"status": {"nodeInfo": {"bootID": unique}}})),
            }
        };
        // One thread patches the Node. With more, the server would spend its time on their conflicts.
        let threads: (Vec<_>, _) = (4..BATCH).partition(|n| n % 20 <= 3);
        in_parallel(&<[_; 2]>::from(threads), |numbers| numbers.iter().try_for_each(event))?;
        // A slot can take longer than a batch, so the other policies may go in the middle of that.
        if batch % round == 0 {
            await_label(&name, "yes")?;
        }
        api.delete(&format!("{POLICIES}/{name}"))?;
        api.apply_object(&policy("witness", &value))?;
        if batch % round == 0 {
            proxy.cut();
        }
        await_label("witness", &value)?;
        await_label("rule", &value)?;
        if batch % (2 * round) == 0 {
            EveryFeature::await_on(api, "n")?;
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

/// Its name is new each time, and so are its slots and its check. Its inputs start and stop feeds.
fn passing(name: &str) -> Value {
    let mut policy = policy(name, "yes");
    for (field, value) in [
        ("checks", json!({"flag": {"file": format!("/{name}")}})),
        ("when", json!("size(readyDaemonSets) == 0 && has(host.local.a) && !checks.flag.ok")),
        ("spread", json!("100ms")),
        ("resources", json!({format!("{PREFIX}{name}"): 1})),
        ("conditions", json!([{"type": name}])),
        ("limit", json!({"nodes": 1})),
        ("rollout", json!({"atOnce": 1})),
    ] {
        policy["spec"][field] = value;
    }
    policy
}

/// A NodeFeatureRule whose template gives the label `rule`.
fn rule(value: &str) -> Value {
    json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeatureRule",
        "metadata": {"name": "changing"},
        "spec": {"rules": [{
            "name": value,
            "labelsTemplate": format!("{{{{ range .local.label }}}}{PREFIX}rule={value}{{{{ end }}}}"),
            "matchFeatures": [{"feature": "local.label", "matchExpressions": {"rack": {"op": "InRegexp", "value": [format!("r1|{value}")]}}}],
        }]},
    })
}
