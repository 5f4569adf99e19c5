//! Real agents and the floor, in turns, each on Nodes of its own and with the chart's identity and
//! priority level. Agents pay for the chart's admission policy, and the floor for one that checks
//! only the node's name.

use std::{collections::BTreeMap, fs, path::PathBuf, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Agent, Api, ControlPlane};

use crate::{
    figures::{Samples, busy, connections, mebibytes},
    guards, plot,
    scene::{self, POLICIES, PREFIX, Stopwatch, in_parallel, policy},
};

const STANDING: usize = 10;
const IDLE: Duration = Duration::from_secs(5);
const CHANGES: [(&str, Option<&str>); 3] = [
    ("policy created, ms", Some("one")),
    ("policy edited, ms", Some("two")),
    ("policy deleted, ms", None),
];
const BUSY: [&str; 2] = ["agent's processor time for a change, ms", "server's, for each node, ms"];

type Figures = BTreeMap<&'static str, Samples>;

pub struct Fleet {
    is_floor: bool,
    /// Each with its kubeconfig.
    nodes: Vec<(String, PathBuf)>,
    /// All but every tenth.
    pub selected: Vec<String>,
}

/// With the chart, and the standing policies. One of them lifts the start-up taint.
pub fn control_plane() -> Result<ControlPlane> {
    let plane = ControlPlane::bare(&scene::shipped()?)?;
    plane.install_chart("")?;
    for n in 0..STANDING {
        let mut policy = policy(&format!("standing-{n}"), "yes");
        if n == 0 {
            policy["spec"]["startupTaints"] = scene::boot_taint();
        }
        plane.api.create(&policy)?;
    }
    Ok(plane)
}

fn guard(is_floor: bool) -> &'static str {
    if is_floor { guards::NAME_ONLY } else { guards::CHART }
}

fn guarded_node(is_floor: bool, name: &str, pool: &str) -> Value {
    guards::guarded_by(guard(is_floor), scene::node(name, pool))
}

impl Fleet {
    pub fn register(plane: &ControlPlane, is_floor: bool, size: usize) -> Result<Self> {
        let name = |n| format!("{}-{n}", if is_floor { "floor" } else { "agent" });
        let nodes = in_parallel(&Vec::from_iter(0..size), |&n| {
            let pool = if n % 10 == 9 { "other" } else { "selected" };
            plane.api.create(&guarded_node(is_floor, &name(n), pool))?;
            Ok((name(n), plane.pod_kubeconfig("nodeward", Some(&name(n)))?))
        })?;
        Ok(Self {
            is_floor,
            nodes,
            selected: (0..size).filter(|n| n % 10 != 9).map(name).collect(),
        })
    }

    pub fn start(&self, plane: &ControlPlane, config: &str) -> Result<Vec<Agent>> {
        let floor = scene::built("examples/floor")?;
        in_parallel(&self.nodes, |(node, kubeconfig)| {
            let mut agent = match self.is_floor {
                true => plane
                    .launch(plane.command_for(&floor).arg(node).env("KUBECONFIG", kubeconfig))?,
                false => plane.spawn_agent_as(kubeconfig, node, config, &[])?,
            };
            agent.await_log("and its owners.").map(|()| agent)
        })
    }

    fn round(&self, plane: &ControlPlane, repeats: usize, figures: &mut Figures) -> Result<()> {
        let (api, size) = (&plane.api, self.nodes.len());
        let agents = self.start(plane, "")?;
        // Long enough for the last write's echo to reach every agent.
        let rest = || sleep(Duration::from_millis(50 + 2 * size as u64));
        sleep(Duration::from_secs(2));
        let (stopwatch, mut place) = (Stopwatch::new(api)?, 0);
        // Not timed: the floor opens a connection for its first patch.
        stopwatch
            .time(&self.selected, "probe", Some("warm"), || api.create(&policy("probe", "warm")))?;
        rest();
        stopwatch
            .time(&self.selected, "probe", None, || api.delete(&format!("{POLICIES}/probe")))?;
        rest();
        plane.requests_since(&mut place)?;
        let mut add = |name, sample| figures.entry(name).or_default().add(sample);
        let millis = |time: Duration| time.as_secs_f64() * 1000.0;

        let all_busy = || {
            let agents = agents.iter().map(|agent| busy(agent.id())).sum::<Result<Duration>>()?;
            anyhow::Ok([agents, busy(plane.apiserver_id()?)?])
        };
        let busy_before = all_busy()?;
        for (name, value) in CHANGES.into_iter().cycle().take(3 * repeats) {
            let change = || match value {
                Some(value) => api.apply_object(&policy("probe", value)).map(drop),
                None => api.delete(&format!("{POLICIES}/probe")),
            };
            add(name, millis(stopwatch.time(&self.selected, "probe", value, change)?));
            rest();
            let requests = plane.requests_since(&mut place)?;
            let writes = requests.into_iter().filter(|request| request.is_write());
            let mut writers: Vec<_> = writes.map(|request| request.node).collect();
            writers.sort_by_key(|node| (node.len(), node.clone()));
            ensure!(
                writers == self.selected,
                "{} writes on {} selected nodes",
                writers.len(),
                self.selected.len()
            );
        }
        for ((name, after), before) in BUSY.into_iter().zip(all_busy()?).zip(busy_before) {
            add(name, millis(after - before) / (3 * repeats * size) as f64);
        }

        // Not the same node each time, or the repairs would count as a fight.
        for (n, node) in self.selected.iter().cycle().take(8).enumerate() {
            let (path, one) = (format!("/api/v1/nodes/{node}"), std::slice::from_ref(node));
            let key = format!("standing-{}", n + 1);
            let tamper = || {
                api.patch(&path, &json!({"metadata": {"labels": {format!("{PREFIX}{key}"): null}}}))
            };
            add("drift repaired, ms", millis(stopwatch.time(one, &key, Some("yes"), tamper)?));
            sleep(Duration::from_millis(100));
            api.delete(&path)?;
            let mut new = guarded_node(self.is_floor, node, "selected");
            new["spec"]["taints"] = scene::boot_taint();
            sleep(Duration::from_millis(100));
            add(
                "registered until lifted, ms",
                millis(stopwatch.time(one, "standing-0", Some("yes"), || api.create(&new))?),
            );
            ensure!(api.node(node)?["spec"]["taints"].is_null(), "{node} still has its taint");
            sleep(Duration::from_millis(100));
        }

        plane.requests_since(&mut place)?;
        sleep(IDLE);
        add("requests while idle, with watches", plane.requests_since(&mut place)?.len() as f64);
        for agent in agents.iter().take(20) {
            add("resident, MiB", mebibytes(agent.id(), "VmRSS")?);
            add("resident and anonymous, MiB", mebibytes(agent.id(), "RssAnon")?);
            add("connections", connections(agent.id())? as f64);
        }
        Ok(())
    }
}

pub fn run(sizes: &[usize], turns: usize) -> Result<()> {
    let mut points = Vec::new();
    for &size in sizes {
        let plane = control_plane()?;
        guards::side_by_side(&plane)?;
        let fleets = [Fleet::register(&plane, true, size)?, Fleet::register(&plane, false, size)?];
        for (fleet, other) in fleets.iter().zip(fleets.iter().rev()) {
            let intruder = Api::connect(&other.nodes[0].1)?;
            guards::ensure_guarded(&intruder, &fleet.nodes[0].0, guard(fleet.is_floor))?;
        }
        let mut figures = [Figures::new(), Figures::new()];
        // Many short turns, because a machine's speed drifts by more than the two differ.
        for turn in [0, 1, 1, 0].into_iter().cycle().take(2 * turns) {
            fleets[turn].round(&plane, (500 / size).clamp(2, 8), &mut figures[turn])?;
        }
        let [floor, agent] = figures;
        println!(
            "\n{size} nodes, of {} bytes: floor | nodeward | ratio | difference",
            plane.api.node("agent-0")?.to_string().len()
        );
        for (name, floor) in &floor {
            let agent = &agent[name];
            println!(
                "| {name} | {floor} | {agent} | {:.2} | {:+.1} |",
                if floor.median() > 0.0 { agent.median() / floor.median() } else { 1.0 },
                agent.median() - floor.median()
            );
        }
        points.push((size, [&floor, &agent].map(|figures| figures[CHANGES[1].0].clone())));
    }
    let path = scene::built("convergence.svg")?;
    fs::write(&path, plot::convergence(&points))?;
    println!("\nThe plot is {}.", path.display());
    Ok(())
}
