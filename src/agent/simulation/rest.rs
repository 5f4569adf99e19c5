//! What must hold once the storm is over and the agent has had time.

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    meaning::*,
    oracle::ends,
    scene::{LINKS, RESOURCE},
    server::{Kind, State},
    witness::Witness,
};

impl State {
    fn inputs(&self, node: &Value) -> Inputs {
        let version = |kind| (!self.forbidden.contains(&kind)).then_some(self.version());
        let versions = [Kind::Pod, Kind::CsiNode].map(version);
        // The agent need not have seen a whole minute of a kubelet that is no longer Ready.
        self.witness.inputs(node, versions, Some(self.boot), is_ready(node).then(Instant::now))
    }

    fn describe(&self) -> String {
        let (node, policies) = (self.node().unwrap(), serde_json::json!(self.policies()));
        format!(", in boot {}:\n{node}\n{policies}\n{:?}", self.boot, self.inputs(node))
    }

    fn report_breach(&self) -> Result<()> {
        if let Some(breach) = &self.witness.breach {
            bail!("{breach}");
        }
        Ok(())
    }

    /// Whether the start-up taint is on, though it is off in every end.
    fn is_stranded(&self, node: &Value) -> bool {
        let ends = ends(&Vec::from_iter(self.policies().values()), &[], node, self.inputs(node));
        has_boot(node) && ends.iter().all(|end| end.is_open(node, self.witness.opened_in.is_some()))
    }

    /// Whether a gate depends on a policy whose `when` has no answer: that policy, or one further
    /// down its chain, is a gate itself or has a say in a key of one.
    fn has_a_gate_in_doubt(&self, node: &Value) -> bool {
        let (policies, ledger, inputs) = (self.policies(), ledger(node), self.inputs(node));
        let holds = |policy: &Value, key: &str| {
            let entry = &ledger["owners"][format!("NodePolicy.nodeward.dev/{}", name_of(policy))];
            let ids = [format!("label:{key}"), format!("taint:{key}:NoSchedule")];
            ids.iter().any(|id| entry["set"][id].is_string() || entry["wanted"][id].is_string())
        };
        let touches = |policy: &Value, key| wishes(policy).contains_key(key) || holds(policy, key);
        let is_unknown = |policy: &&Value| {
            selects_seeing(policy, node, |_| true) && condition(policy, node, inputs).is_none()
        };
        let mut in_doubt = Vec::from_iter(policies.values().filter(is_unknown));
        for link in LINKS {
            if in_doubt.iter().any(|policy| touches(policy, link)) {
                let reads = |it: &&Value| link_read_by(it) == Some(link);
                in_doubt.extend(policies.values().filter(reads));
            }
        }
        let gates = policies.values().filter(|policy| is_gate(policy));
        let keys = Vec::from_iter(gates.flat_map(|gate| wishes(gate).into_keys()).chain(["boot"]));
        in_doubt.iter().any(|it| is_gate(it) || keys.iter().any(|key| touches(it, key)))
    }

    /// For a rest in which inputs may be forbidden, expressions fail, and a long timer runs.
    pub fn check_amid_unknowns(&self) -> Result<()> {
        self.report_breach()?;
        let is_delayed = |node| self.is_stranded(node) && !self.has_a_gate_in_doubt(node);
        ensure!(
            !self.node().is_some_and(is_delayed),
            "a lift waits for no gate{}",
            self.describe()
        );
        Ok(())
    }

    /// For the moment after a Node that was at rest has rebooted, before its kubelet reports.
    pub fn check_after_boot(&self) -> Result<()> {
        self.report_breach()?;
        let node = self.node().expect("it has registered");
        let is_due = |policy: &Value| {
            (recurs(policy, "everyBoot") || recurs(policy, "continuous"))
                && selects(policy, node)
                && condition(policy, node, self.inputs(node)) != Some(true)
        };
        let is_open = !has_boot(node) && self.policies().values().any(is_due);
        ensure!(!is_open, "the start-up taint is not back at once{}", self.describe());
        Ok(())
    }

    /// For a rest in which everything is known.
    pub fn check_at_rest(&self) -> Result<()> {
        self.report_breach()?;
        let Witness { first, tampered, .. } = &self.witness;
        let node = self.node().expect("it has registered");
        let (policies, inputs, scene) = (self.policies(), self.inputs(node), self.describe());
        let selecting = Vec::from_iter(policies.values().filter(|policy| selects(policy, node)));
        let (mut active, idle): (Vec<&Value>, Vec<&Value>) =
            selecting.iter().partition(|policy| condition(policy, node, inputs) == Some(true));
        active.sort_by_key(|policy| rank(policy));
        // A link is checked like any key, so the Node's own links say which policies are active.
        for key in ["a", "b", "t", RESOURCE].into_iter().chain(LINKS) {
            let (value, original) = (on(node).get(key).copied(), on(first).get(key).copied());
            let wish = |policy: &&Value| wishes(policy).get(key).map(|wish| wish.to_string());
            let winner = active.iter().find_map(wish);
            let insists =
                |policy: &&Value| wish(policy) == winner && policy["spec"]["existing"] != "Keep";
            let is_theirs = value == original
                || tampered.contains(key) && matches!(value, None | Some("tampered"));
            let is_right = match &winner {
                None => is_theirs,
                Some(wish) => {
                    value == Some(wish)
                        || is_theirs && value.is_some() && !active.iter().any(insists)
                }
            };
            ensure!(is_right, "at rest, {key} is {value:?}{scene}");
        }

        ensure!(!self.is_stranded(node), "at rest, boot is on{scene}");
        let is_due = idle.iter().any(|policy| recurs(policy, "continuous"));
        ensure!(has_boot(node) || !is_due, "at rest, boot is off{scene}");
        let ledger = ledger(node);
        let uids = entries(&ledger).map(|entry| &entry["uid"]);
        ensure!(
            uids.eq(selecting.iter().map(|policy| &policy["metadata"]["uid"])),
            "at rest, the ledger is wrong{scene}"
        );
        let state = &node["metadata"]["labels"]["nodeward.dev/state"];
        ensure!(state.is_null() == ledger.is_null(), "at rest, the state label is wrong{scene}");
        Ok(())
    }
}
