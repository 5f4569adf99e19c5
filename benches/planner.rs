//! One agent, and `plan`, under many policies, conditional ones and hostile ones.

use std::{fs, process::Command, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Agent, ControlPlane, free_port, hostile, sample, until};

use crate::{
    figures::{Samples, busy_children, mebibytes},
    scene::{self, POLICIES, Stopwatch, in_parallel, policy},
};

const CHANGES: u8 = 60;
const CONDITIONS: [&str; 5] = [
    "conditions.Ready == 'True'",
    "!host.disks.exists(d, d.model == 'none-N')",
    "!('flag-N' in host.cpu.flags) && host.memoryBytes > N",
    "node.metadata.labels['kubernetes.io/os'].matches('^(linux|N)$')",
    "quantity(node.status.capacity.memory).isGreaterThan(quantity('NMi'))",
];

pub fn run() -> Result<()> {
    let plain = |n: usize| policy(&format!("p{n}"), "yes");
    for count in [10, 100, 1000] {
        passes(&format!("{count} policies"), &Vec::from_iter((0..count).map(plain)))?;
    }
    for count in [100, 1000] {
        // One that selects on another's label makes each pass take several rounds.
        let mut policies = Vec::from_iter((0..count).map(plain));
        policies[2]["spec"]["nodeSelector"]["matchLabels"] =
            json!({format!("{}p1", scene::PREFIX): "yes"});
        passes(&format!("{count} policies with a chain"), &policies)?;
    }
    let conditional = (0..100).map(|n| {
        let mut policy = plain(n);
        policy["spec"]["when"] =
            json!(CONDITIONS[n % CONDITIONS.len()].replace('N', &n.to_string()));
        policy
    });
    passes("100 conditional policies", &Vec::from_iter(conditional))?;
    plan_command()?;
    hostile()
}

/// On a host that has this machine's hardware, which is only read.
fn start(policies: &[Value]) -> Result<(Agent, u16, ControlPlane, tempfile::TempDir)> {
    let (plane, port, root) = (scene::control_plane()?, free_port(), tempfile::tempdir()?);
    for name in ["sys", "proc"] {
        std::os::unix::fs::symlink(format!("/{name}"), root.path().join(name))?;
    }
    plane.api.create(&scene::node("n", "selected"))?;
    in_parallel(policies, |policy| plane.api.create(policy))?;
    let config = format!("{{listen: '127.0.0.1:{port}', hostRoot: {}}}", root.path().display());
    Ok((plane.agent("n", &config)?, port, plane, root))
}

/// How long the agent of the Node `n`, which listens on `port`, plans after each of some changes of
/// the Node's status. A mere heartbeat comes before each, and must make no pass.
pub fn status_changes(plane: &ControlPlane, port: u16) -> Result<Samples> {
    let read = |series| sample(port, series)?.context("no such series");
    let mut conditions = scene::node("n", "")["status"]["conditions"].take();
    let (mut times, first) = (Samples::default(), read("plan_seconds_count")?);
    for n in 0..CHANGES {
        let (sum, count) = (read("plan_seconds_sum")?, read("plan_seconds_count")?);
        for field in ["lastHeartbeatTime", "lastTransitionTime"] {
            conditions[0][field] = json!(format!("2026-01-02T00:00:{n:02}Z"));
            let status = json!({"status": {"conditions": conditions}});
            plane.api.patch("/api/v1/nodes/n/status", &status)?;
            sleep(Duration::from_millis(30));
        }
        until("it has made a pass", || Ok(read("plan_seconds_count")? > count))?;
        times.add((read("plan_seconds_sum")? - sum) * 1000.0);
    }
    let passes = read("plan_seconds_count")? - first;
    ensure!(passes == f64::from(CHANGES), "{passes} passes for {CHANGES} changes");
    Ok(times)
}

/// A pass, by the agent's own histogram, and an edit from end to end.
fn passes(what: &str, policies: &[Value]) -> Result<()> {
    let (agent, port, plane, _root) = start(policies)?;
    let labels = plane.api.node("n")?["metadata"]["labels"].to_string();
    ensure!(labels.matches(scene::PREFIX).count() == policies.len(), "{}", agent.log());
    let times = status_changes(&plane, port)?;
    let (stopwatch, mut edits) = (Stopwatch::new(&plane.api)?, Samples::default());
    for value in (0..15).map(|n| format!("v{n}")) {
        let edit = || plane.api.apply_object(&policy("p0", &value));
        edits.add_time(stopwatch.time(&["n".into()], "p0", Some(&value), edit)?);
        sleep(Duration::from_millis(200));
    }
    println!(
        "{what}: a pass {times:.2} ms, an edit {edits} ms, {:.1} MiB resident, {:.1} anonymous",
        mebibytes(agent.id(), "VmRSS")?,
        mebibytes(agent.id(), "RssAnon")?,
    );
    Ok(())
}

/// The processor time of `plan` with no cluster, for ten Nodes that every policy selects.
fn plan_command() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, items: Vec<Value>| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        fs::write(folder.path().join(name), list.to_string())
    };
    write("nodes.json", (0..10).map(|n| scene::node(&format!("n{n}"), "selected")).collect())?;
    for count in [1000, 10_000] {
        write("policies.json", (0..count).map(|n| policy(&format!("p{n}"), "yes")).collect())?;
        let mut times = Samples::default();
        for _ in 0..5 {
            let before = busy_children()?;
            let output = Command::new(scene::shipped()?)
                .args("plan -f policies.json --nodes nodes.json --config /dev/null".split(' '))
                .current_dir(&folder)
                .output()?;
            ensure!(output.status.code() == Some(2), "{}", String::from_utf8_lossy(&output.stderr));
            times.add((busy_children()? - before).as_secs_f64());
        }
        println!("plan with {count} policies: {times:.2} s of processor time");
    }
    Ok(())
}

/// Each hostile expression arrives just ahead of another policy's edit.
fn hostile() -> Result<()> {
    let (agent, _, plane, _root) = start(&[policy("witness", "none")])?;
    let stopwatch = Stopwatch::new(&plane.api)?;
    let over_inputs = [
        "node.status.images.all(a, node.status.images.all(b, (a.names + b.names).join().size() > 0))",
        "host.cpu.flags.map(a, host.cpu.flags.map(b, a + b)).size() > 0",
        "host.cpu.flags.all(a, host.cpu.flags.all(b, !a.matches(b + '(x+)+y')))",
    ];
    let hostile = [hostile::expressions(1, 600), over_inputs.map(str::to_owned).into()].concat();
    for (what, expressions) in
        [("beside `true`", vec!["true".into(); 100]), ("beside a hostile policy", hostile)]
    {
        let mut times = Samples::default();
        for (n, expression) in expressions.iter().enumerate() {
            let (mut rival, value) = (policy("rival", "yes"), format!("v{n}"));
            rival["spec"]["when"] = json!(expression);
            let both = || {
                plane
                    .api
                    .create(&rival)
                    .and_then(|_| plane.api.apply_object(&policy("witness", &value)))
            };
            times.add_time(stopwatch.time(&["n".into()], "witness", Some(&value), both)?);
            plane.api.delete(&format!("{POLICIES}/rival"))?;
            sleep(Duration::from_millis(30));
        }
        let peak = mebibytes(agent.id(), "VmHWM")?;
        println!(
            "an edit {what}: {times} ms, at worst {:.1}; at most {peak:.1} MiB resident",
            times.quantile(1.0)
        );
    }
    Ok(())
}
