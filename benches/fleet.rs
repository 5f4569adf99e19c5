//! Many Nodes, each with a real agent or the floor, which has the chart's identity and priority level.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use testbed::{Agent, Api, ControlPlane};

use crate::{
    guards,
    scene::{self, in_parallel, policy},
};

pub const STANDING: usize = 10;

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

impl Fleet {
    pub fn register(plane: &ControlPlane, is_floor: bool, size: usize) -> Result<Self> {
        let name = |n| format!("{}-{n}", if is_floor { "floor" } else { "agent" });
        let selected = (0..size).filter(|n| n % 10 != 9).map(name).collect();
        let fleet = Self { is_floor, nodes: Vec::new(), selected };
        let nodes = in_parallel(&Vec::from_iter(0..size), |&n| {
            let pool = if n % 10 == 9 { "other" } else { "selected" };
            plane.api.create(&fleet.node(&name(n), pool))?;
            Ok((name(n), plane.pod_kubeconfig("nodeward", Some(&name(n)))?))
        })?;
        Ok(Self { nodes, ..fleet })
    }

    fn guard(&self) -> &'static str {
        if self.is_floor { guards::NAME_ONLY } else { guards::CHART }
    }

    pub fn node(&self, name: &str, pool: &str) -> Value {
        guards::guarded_by(self.guard(), scene::node(name, pool))
    }

    /// Fails unless its admission policy is the one that confines its identities.
    pub fn ensure_guarded(&self, plane: &ControlPlane) -> Result<()> {
        plane.api.create(&self.node("foreign", "other"))?;
        guards::ensure_guarded(&Api::connect(&self.nodes[0].1)?, "foreign", self.guard())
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
}
