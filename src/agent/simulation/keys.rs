//! What must hold of each write, as to the keys and the ledger.

use serde_json::Value;

use super::{
    meaning::*,
    scene::{HAS_DRIVER, HAS_POD, LINKS, TIMER},
    server::Objects,
    witness::{Witness, Write},
};

/// The generation that the ledger records of a policy, and whether its condition was false.
fn phase(ledger: &Value, policy: &Value) -> Option<(u64, bool)> {
    let entry = entry_of(ledger, policy)?;
    Some((entry["generation"].as_u64()?, entry["idle"] == true))
}

/// Whether the ledger has just those that select the Node, of the policies that select on a link
/// and have no timer.
fn chains_are_followed(policies: &Objects, node: &Value) -> bool {
    let is_prompt =
        |policy: &&Value| ["when", "spread"].iter().all(|f| policy["spec"][f].is_null());
    let followers = policies.values().filter(|policy| link_selected_on(policy).is_some());
    let ledger = ledger(node);
    followers.filter(is_prompt).all(|p| selects(p, node) == entry_of(&ledger, p).is_some())
}

impl Witness {
    /// The policies that this write follows anew, or whose condition it records otherwise than
    /// before, each with whether it records that as true.
    fn switched(&self, old: &Value, new: &Value) -> Vec<(&Value, bool)> {
        let (old, new) = (ledger(old), ledger(new));
        let switched = entries(&new).filter_map(|entry| {
            let policy = self.recorded_by(entry)?;
            (phase(&old, policy) != phase(&new, policy)).then_some((policy, entry["idle"] != true))
        });
        switched.collect()
    }

    /// Whether a policy's timer cannot have run out, because no version of the Node that is old
    /// enough gave its condition that `answer`.
    fn is_hasty(&self, policy: &Value, answer: bool, write: &Write<'_>) -> bool {
        let (spec, before) = (&policy["spec"], phase(&ledger(write.old), policy));
        let has_timer = match answer {
            true => spec["when"].is_string() && spec["setAfter"].is_string(),
            false => spec["clearAfter"] != "0s" && before.is_some_and(|(_, idle)| !idle),
        };
        // The agent sees a link as soon as it is claimed, which may be long before it is written.
        // The Node's versions say nothing of the pod and the CSINode.
        let reads_an_input = spec["when"] == HAS_POD || spec["when"] == HAS_DRIVER;
        if !has_timer || link_in_condition(policy).is_some() || reads_an_input {
            return false;
        }
        // The timer began no earlier than on the version that the last switch was planned on.
        let start = self.nodes.iter().rposition(|(_, node)| phase(&ledger(node), policy) != before);
        !self.nodes[start.unwrap_or(0)..].iter().any(|(at, node)| {
            *at + TIMER <= write.sent && condition(policy, node, Inputs::default()) == Some(answer)
        })
    }

    /// Follows the label `a`, which may have been there first. It comes back if one of its last
    /// owners did not adopt it, and goes for good if all that have had it did. An owner that has
    /// only inherited it, and that the Node has yet to follow, has no say.
    fn releases_wrongly(&mut self, old: &Value, new: &Value) -> bool {
        let (old, new_ledger) = (ledger(old), ledger(new));
        let has = |entry: &Value, field: &str| entry[field]["label:a"].is_string();
        let holders = || entries(&old).filter(|entry| has(entry, "set"));
        let adopts = |entry| self.recorded_by(entry).map(|p| p["spec"]["existing"] == "Adopt");
        let adopters = Vec::from_iter(holders().filter_map(adopts));
        if !adopters.is_empty() {
            self.must_return = adopters.contains(&false);
        }
        self.is_borrowed |= self.must_return;
        if holders().next().is_none() || entries(&new_ledger).any(|entry| has(entry, "set")) {
            return false;
        }
        let may_return = std::mem::take(&mut self.is_borrowed);
        let must_return = std::mem::take(&mut self.must_return);
        let (value, first) = (on(new).get("a").copied(), on(&self.first).get("a").copied());
        // One that keeps it and outranks the adopter finds it as it was.
        let is_wanted = entries(&new_ledger).any(|entry| has(entry, "wanted"));
        let is_right =
            value == first && (may_return || is_wanted) || value.is_none() && !must_return;
        if value.is_none() {
            self.first["metadata"]["labels"]["a"] = Value::Null;
        }
        !is_right && !self.tampered.contains("a")
    }

    pub fn check_keys(&mut self, write: &Write<'_>) -> Option<&'static str> {
        let &Write { old, new, .. } = write;
        let releases_wrongly = self.releases_wrongly(old, new);
        let (switched, inputs) = (self.switched(old, new), self.inputs_shown(write, None));
        let is_misjudged =
            |&(policy, answer)| inputs.iter().all(|&it| condition(policy, new, it) != Some(answer));
        let moves_a_link = LINKS.iter().any(|link| on(old).get(link) != on(new).get(link));
        let follows = |policies: &&Objects| chains_are_followed(policies, new);
        if foreign(old) != foreign(new) {
            Some("lost a foreign key")
        } else if switched.iter().any(is_misjudged) {
            Some("misjudged a condition")
        } else if switched.iter().any(|&(policy, answer)| self.is_hasty(policy, answer, write)) {
            Some("cut a timer short")
        } else if moves_a_link && !self.policies_shown(write).iter().any(follows) {
            Some("left a chain unfinished")
        } else {
            releases_wrongly.then_some("mistook what comes back")
        }
    }
}
