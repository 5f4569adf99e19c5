//! The true history of a schedule, against which each write is judged.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    agent_view::AgentView,
    meaning::*,
    scene::NODE,
    server::{Kind, Objects},
};

/// A pod that is still Ready when the kubelet has been for this long is taken at its word.
const KUBELET_START: Duration = Duration::from_mins(1);
/// Of one Node in one schedule. An honest agent stays far below.
const MOST_VERSIONS: usize = 500;

#[derive(Default)]
pub struct Witness {
    /// Every state of each kind but the Node, with its version.
    states: [Vec<(usize, Objects)>; Kind::COUNT],
    /// Every version of the Node since it registered, with its time.
    pub nodes: Vec<(Instant, Value)>,
    pub deletions: Vec<Deletion>,
    /// The shared keys that someone else has written since the Node registered.
    pub tampered: BTreeSet<&'static str>,
    /// The Node as it registered, less a label that was adopted and has gone.
    pub first: Value,
    /// Whether a policy that does not adopt has had the label `a` since it was last released.
    pub is_borrowed: bool,
    /// Whether such a policy is among the last that have had it.
    pub must_return: bool,
    /// The boot in which the start-up taint last went. If it is on all the same, it was put back.
    pub opened_in: Option<usize>,
    pub breach: Option<String>,
}

pub struct Deletion {
    pub policy: Value,
    pub version: usize,
    pub time: Instant,
}

/// A patch that the server is about to take.
pub struct Write<'a> {
    pub old: &'a Value,
    pub new: &'a Value,
    pub agent: &'a AgentView,
    pub sent: Instant,
}

impl Witness {
    pub fn registered(&mut self, node: &Value) {
        (self.first, self.tampered) = (node.clone(), BTreeSet::new());
        (self.nodes, self.is_borrowed, self.must_return, self.opened_in) = Default::default();
    }

    /// `object` has changed or gone, and `all` are now the objects of its kind.
    pub fn record(&mut self, kind: Kind, object: &Value, all: &Objects) {
        let (version, time) = (version_of(object), Instant::now());
        if kind == Kind::Node {
            return self.nodes.push((time, object.clone()));
        }
        self.states[kind as usize].push((version, all.clone()));
        if kind == Kind::Policy && !all.contains_key(name_of(object)) {
            self.deletions.push(Deletion { policy: object.clone(), version, time });
        }
    }

    pub fn state_at(&self, kind: Kind, version: usize) -> &Objects {
        static NONE: Objects = Objects::new();
        let last = self.states[kind as usize].iter().rfind(|(since, _)| *since <= version);
        last.map_or(&NONE, |(_, objects)| objects)
    }

    /// The true states of the policies from `version` on, each with its own.
    pub fn policies_since(&self, version: usize) -> impl Iterator<Item = (usize, &Objects)> {
        let later = self.states[Kind::Policy as usize].iter().filter(move |it| it.0 > version);
        let first = (version, self.state_at(Kind::Policy, version));
        [first].into_iter().chain(later.map(|(version, policies)| (*version, policies)))
    }

    /// The policies as the agent's watch showed them. That is enough for a write that can be undone.
    pub fn policies_shown(&self, write: &Write<'_>) -> Vec<&Objects> {
        let versions = write.agent.versions(Kind::Policy, write.sent).flatten();
        versions.map(|version| self.state_at(Kind::Policy, version)).collect()
    }

    /// The version of a policy that an entry of the ledger records.
    pub fn recorded_by(&self, entry: &Value) -> Option<&Value> {
        let mut all = self.policies_since(0).flat_map(|(_, policies)| policies.values());
        all.find(|policy| ["uid", "generation"].iter().all(|f| policy["metadata"][f] == entry[f]))
    }

    /// The pod and the CSINode as the agent's watches showed them. See [`Self::inputs`] for `boot`.
    pub fn inputs_shown(&self, write: &Write<'_>, boot: Option<usize>) -> Vec<Inputs> {
        let versions = |kind| write.agent.versions(kind, write.sent);
        let pairs = versions(Kind::Pod)
            .flat_map(|pod| versions(Kind::CsiNode).map(move |csi_node| [pod, csi_node]));
        pairs.map(|pair| self.inputs(write.old, pair, boot, Some(write.sent))).collect()
    }

    /// The pod and the CSINode at these versions. With `boot`, whatever was reported before that
    /// boot is unknown, and so is a pod's readiness from before the Node registered, until the
    /// kubelet has been Ready for a minute by `now`.
    pub fn inputs(
        &self,
        node: &Value,
        [pod, csi_node]: [Option<usize>; 2],
        boot: Option<usize>,
        now: Option<Instant>,
    ) -> Inputs {
        let is_old = |object: &Value| boot.is_some_and(|boot| version_of(object) <= boot);
        let has_started = self.nodes.iter().any(|(at, node)| {
            Some(*at + KUBELET_START) <= now && is_ready(node) && !is_old_status(node, boot)
        });
        let readiness = |version| match self.state_at(Kind::Pod, version).get(NODE) {
            Some(pod) if is_ready(pod) => {
                let registered = boot.and(self.nodes.first()).map(|(_, node)| version_of(node));
                let is_of_this_node = Some(version_of(pod)) > registered;
                (has_started || is_of_this_node && !is_old(pod)).then_some(true)
            }
            _ => Some(false),
        };
        let status_is_old = is_old_status(node, boot);
        let registration = |version| match self.state_at(Kind::CsiNode, version).get(NODE) {
            Some(csi_node) if has_driver(csi_node, node) => (!is_old(csi_node)).then_some(true),
            _ => Some(false),
        };
        let driver = csi_node.and_then(registration).filter(|_| !status_is_old);
        Inputs { pod: pod.and_then(readiness).filter(|_| !status_is_old), driver, status_is_old }
    }

    pub fn check(&mut self, write: &Write<'_>) {
        let (of_keys, of_taint) = (self.check_keys(write), self.check_startup_taint(write));
        let of_count = (self.nodes.len() > MOST_VERSIONS).then_some("keeps writing");
        let Some(breach) = of_taint.or(of_keys).or(of_count).filter(|_| self.breach.is_none())
        else {
            return;
        };
        let Write { old, new, agent: AgentView { boot, .. }, .. } = write;
        let shown = serde_json::json!(self.policies_shown(write));
        let truth = serde_json::json!(Vec::from_iter(self.policies_since(version_of(old))));
        let inputs = self.inputs_shown(write, Some(*boot));
        self.breach = Some(format!(
            "it {breach}, in boot {boot}:\n{old}\n{new}\nshown {shown}\ntrue {truth}\n{inputs:?}"
        ));
    }
}

fn is_old_status(node: &Value, boot: Option<usize>) -> bool {
    boot.is_some_and(|boot| !is_reported_in(node, boot))
}
