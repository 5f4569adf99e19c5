//! How soon a fleet of real agents has followed a change, beside a fleet of the floor. Agents pay
//! for the chart's admission policy, and the floor for one that checks only the node's name.
//!
//! A machine's speed drifts by more than the two differ. So both fleets run throughout, each with a
//! control plane of its own, and every change is made in one and straight afterwards in the other.

use std::{collections::BTreeMap, fs, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Agent, ControlPlane};

use crate::{
    figures::{Samples, busy, connections, mebibytes},
    fleet::{self, Fleet, STANDING},
    guards, plot,
    scene::{self, POLICIES, PREFIX, Stopwatch, policy},
};

const IDLE: Duration = Duration::from_secs(5);
const CREATED: &str = "policy created, ms";
const EDITED: &str = "policy edited, ms";
const DELETED: &str = "policy deleted, ms";
const BUSY: [&str; 2] = ["agent's processor time for a change, ms", "server's, for each node, ms"];
/// A repair and a lift are quick, and vary by more than their targets allow.
const REPAIRS_A_TURN: usize = 10;

pub fn run(sizes: &[usize], turns: usize) -> Result<()> {
    let (mut points, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for &size in sizes {
        let mut sides = [Side::start(true, size)?, Side::start(false, size)?];
        for turn in 0..turns * (500 / size).clamp(1, 5) {
            // The server collects its garbage once in some changes. With a fixed round of them,
            // that can fall on the same one each time.
            let edits = ["two", "three"].map(|value| (EDITED, Some(value)));
            let edits = edits.into_iter().take(random.usize(1..=2));
            let changes =
                [(CREATED, Some("one"))].into_iter().chain(edits).chain([(DELETED, None)]);
            for (name, value) in changes {
                in_turns(&mut sides, turn, |side| side.measure_change(name, value))?;
            }
        }
        for turn in 0..turns * REPAIRS_A_TURN {
            in_turns(&mut sides, turn, |side| side.measure_repair(turn))?;
            in_turns(&mut sides, turn, |side| side.measure_lift(turn))?;
        }
        in_turns(&mut sides, 0, Side::measure_rest)?;

        let [floor, agent] = &sides;
        let bytes = agent.plane.api.node("agent-0")?.to_string().len();
        println!("\n{size} nodes, of {bytes} bytes: floor | nodeward | ratio | difference");
        for (name, floor) in &floor.figures {
            let agent = &agent.figures[name];
            let (ours, theirs) = (agent.median(), floor.median());
            let ratio = if theirs > 0.0 { format!("{:.2}", ours / theirs) } else { "-".into() };
            println!("| {name} | {floor} | {agent} | {ratio} | {:+.1} |", ours - theirs);
        }
        points.push((size, sides.each_ref().map(|side| side.figures[EDITED].clone())));
    }
    let path = scene::built("convergence.svg")?;
    fs::write(&path, plot::convergence(&points))?;
    println!("\nThe plot is {}.", path.display());
    Ok(())
}

/// Each side goes first in every other turn.
fn in_turns(
    sides: &mut [Side; 2],
    turn: usize,
    measure: impl Fn(&mut Side) -> Result<()>,
) -> Result<()> {
    measure(&mut sides[turn % 2])?;
    measure(&mut sides[1 - turn % 2])
}

/// The floor or nodeward, running.
struct Side {
    agents: Vec<Agent>,
    stopwatch: Stopwatch,
    fleet: Fleet,
    plane: ControlPlane,
    /// How much of the audit log has been read.
    audited: u64,
    figures: BTreeMap<&'static str, Samples>,
}

impl Side {
    fn start(is_floor: bool, size: usize) -> Result<Self> {
        let plane = fleet::control_plane()?;
        guards::side_by_side(&plane)?;
        let fleet = Fleet::register(&plane, is_floor, size)?;
        fleet.ensure_guarded(&plane)?;
        let agents = fleet.start(&plane, "")?;
        sleep(Duration::from_secs(2));
        let stopwatch = Stopwatch::new(&plane.api)?;
        let mut side =
            Self { agents, stopwatch, fleet, plane, audited: 0, figures: BTreeMap::new() };
        // The first changes are not counted, because they fill the server's caches.
        side.change(Some("warm"))?;
        side.change(None)?;
        side.plane.requests_since(&mut side.audited)?;
        Ok(side)
    }

    fn add(&mut self, name: &'static str, sample: f64) {
        self.figures.entry(name).or_default().add(sample);
    }

    fn measure_rest(&mut self) -> Result<()> {
        self.plane.requests_since(&mut self.audited)?;
        sleep(IDLE);
        let requests = self.plane.requests_since(&mut self.audited)?;
        let watches = requests.iter().filter(|request| request.verb == "watch").count();
        self.add("watches renewed while idle", watches as f64);
        self.add("other requests while idle", (requests.len() - watches) as f64);
        for id in Vec::from_iter(self.agents.iter().take(20).map(|agent| agent.id())) {
            self.add("resident, MiB", mebibytes(id, "VmRSS")?);
            self.add("resident and anonymous, MiB", mebibytes(id, "RssAnon")?);
            self.add("connections", connections(id)? as f64);
        }
        Ok(())
    }

    /// Gives the policy `probe` this value, or deletes it, and returns how long the fleet took.
    fn change(&self, value: Option<&str>) -> Result<Duration> {
        let api = &self.plane.api;
        let took = self.stopwatch.time(&self.fleet.selected, "probe", value, || match value {
            Some(value) => api.apply_object(&policy("probe", value)).map(drop),
            None => api.delete(&format!("{POLICIES}/probe")),
        })?;
        // This is long enough for the last write's echo to reach every agent.
        sleep(Duration::from_millis(50 + self.agents.len() as u64));
        Ok(took)
    }

    /// The processor time of all agents, and that of the API server.
    fn busy(&self) -> Result<[Duration; 2]> {
        let agents = self.agents.iter().map(|agent| busy(agent.id())).sum::<Result<_>>()?;
        Ok([agents, busy(self.plane.apiserver_id()?)?])
    }

    fn measure_change(&mut self, name: &'static str, value: Option<&str>) -> Result<()> {
        let before = self.busy()?;
        let took = self.change(value)?;
        self.add(name, millis(took));
        for ((name, after), before) in BUSY.into_iter().zip(self.busy()?).zip(before) {
            self.add(name, millis(after.saturating_sub(before)) / self.agents.len() as f64);
        }

        let requests = self.plane.requests_since(&mut self.audited)?;
        let writes = requests.into_iter().filter(|request| request.is_write());
        let mut writers: Vec<_> = writes.map(|request| request.node).collect();
        writers.sort_by_key(|node| (node.len(), node.clone()));
        let selected = &self.fleet.selected;
        ensure!(writers == *selected, "{} writes on {} nodes", writers.len(), selected.len());
        Ok(())
    }

    /// The Node of this turn, as a list of one.
    fn node_for(&self, turn: usize) -> &[String] {
        std::slice::from_ref(&self.fleet.selected[turn % self.fleet.selected.len()])
    }

    /// No repair counts towards a fight, because the Node registers again after each.
    fn measure_repair(&mut self, turn: usize) -> Result<()> {
        let (node, policy) = (self.node_for(turn), format!("standing-{}", turn % STANDING));
        let removal = json!({"metadata": {"labels": {format!("{PREFIX}{policy}"): null}}});
        let tamper = || self.plane.api.patch(&format!("/api/v1/nodes/{}", node[0]), &removal);
        let took = self.stopwatch.time(node, &policy, Some("yes"), tamper)?;
        self.add("drift repaired, ms", millis(took));
        sleep(Duration::from_millis(100));
        Ok(())
    }

    fn measure_lift(&mut self, turn: usize) -> Result<()> {
        let (api, node) = (&self.plane.api, self.node_for(turn));
        let name = &node[0];
        api.delete(&format!("/api/v1/nodes/{name}"))?;
        let mut new = self.fleet.node(name, "selected");
        new["spec"]["taints"] = scene::boot_taint();
        sleep(Duration::from_millis(100));
        let took = self.stopwatch.time(node, "standing-0", Some("yes"), || api.create(&new))?;
        ensure!(api.node(name)?["spec"]["taints"].is_null(), "{name} still has its taint");
        self.add("registered until lifted, ms", millis(took));
        sleep(Duration::from_millis(100));
        Ok(())
    }
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
