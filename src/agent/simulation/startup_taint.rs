//! What must hold of a write that lifts the start-up taint or puts it back.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{
    meaning::*,
    oracle::ends,
    scene::LINKS,
    server::Objects,
    witness::{Deletion, Witness, Write},
};

/// For how long a deleted policy may be made again.
pub const GAP: Duration = Duration::from_secs(10);

impl Witness {
    pub fn check_startup_taint(&mut self, write: &Write<'_>) -> Option<&'static str> {
        let breach = match (has_boot(write.old), has_boot(write.new)) {
            (true, false) => self.check_lift(write),
            // To pass over a return is as final as a lift.
            (false, false) if self.owes_a_return(write) => self.check_lift(write),
            (false, true) => return self.check_return(write),
            _ => return None,
        };
        self.opened_in = Some(write.agent.boot);
        breach
    }

    /// The lift must be right in every end, for some true state of the policies that is no older
    /// than the Node that it was planned on. The weaker tests only find the words for a breach.
    fn check_lift(&self, write: &Write<'_>) -> Option<&'static str> {
        let is_right = |policies: &Objects, deleted: &[&Value], boot| {
            self.inputs_shown(write, boot).into_iter().any(|inputs| {
                let ends = ends(&Vec::from_iter(policies.values()), deleted, write.new, inputs);
                ends.iter().all(|end| end.is_open(write.new, self.opened_in.is_some()))
            })
        };
        let (boot, truth) = (Some(write.agent.boot), || self.policies_since(version_of(write.old)));
        if truth().any(|(version, all)| is_right(all, &self.in_the_gap(write, version, all), boot))
        {
            None
        } else if truth().any(|(_, all)| is_right(all, &[], boot)) {
            Some("lifted the start-up taint in the gap of a deletion")
        } else if truth().any(|(_, all)| is_right(all, &[], None)) {
            Some("lifted the start-up taint on an old report")
        } else if self.policies_shown(write).iter().any(|all| is_right(all, &[], boot)) {
            Some("lifted the start-up taint on a stale view")
        } else {
            Some("lifted the start-up taint early")
        }
    }

    /// The policies that `all`, the state at `version`, lacks and that may be made again. The agent
    /// can know of a deletion from its watch, or from a ledger that shows what the policy did.
    fn in_the_gap(&self, write: &Write<'_>, version: usize, all: &Objects) -> Vec<&Value> {
        let ledger = ledger(write.old);
        let is_on_record = |policy: &Value| {
            current_entry(&ledger, policy).is_some_and(|entry| {
                entry["waiting"].is_array() || LINKS.iter().any(|link| has_label(entry, link))
            })
        };
        let past = self.deletions.iter().filter(|it| it.version <= version);
        let last = BTreeMap::from_iter(past.map(|it| (name_of(&it.policy), it))).into_values();
        let counts = |Deletion { policy, version, time }: &&Deletion| {
            !all.contains_key(name_of(policy))
                && write.sent < *time + GAP
                && (write.agent.has_heard_event(*version) || is_on_record(policy))
        };
        last.filter(counts).map(|it| &it.policy).collect()
    }

    /// Whether this is the first write since a reboot for a policy that puts the taint back then.
    fn owes_a_return(&self, write: &Write<'_>) -> bool {
        let (ledger, boot) = (ledger(write.old), write.agent.boot);
        let inputs = self.inputs_shown(write, Some(boot));
        let owes = |policy: &Value| {
            let recorded = entry_of(&ledger, policy).and_then(|entry| entry["bootId"].as_str());
            let may_be_true = |&inputs| condition(policy, write.new, inputs) == Some(true);
            recorded.is_some_and(|recorded| recorded != boot_id(boot))
                && selects(policy, write.new)
                && (recurs(policy, "everyBoot")
                    || recurs(policy, "continuous") && !inputs.iter().any(may_be_true))
        };
        let shown = self.policies_shown(write);
        let is_owed = |all: &&Objects| {
            all.values().any(|policy| owes(policy) && !awaits_a_link(policy, all, write, &inputs))
        };
        !shown.is_empty() && shown.iter().all(is_owed)
    }

    fn check_return(&self, write: &Write<'_>) -> Option<&'static str> {
        let (ledger, is_new_boot) = (ledger(write.new), self.opened_in != Some(write.agent.boot));
        let has_cause = |policy: &&Value| {
            let is_idle = entry_of(&ledger, policy).is_some_and(|entry| entry["idle"] == true);
            recurs(policy, "everyBoot") && is_new_boot
                || recurs(policy, "continuous") && (is_idle || is_new_boot)
        };
        let shown = self.policies_shown(write).into_iter().flat_map(Objects::values);
        let causes = Vec::from_iter(shown.filter(has_cause));
        let value = boot_value(write.new);
        let gives_it = |policy: &&Value| {
            let given = policy["spec"]["startupTaints"][0]["value"].as_str();
            given.or_else(|| self.value_seen_by(policy)).is_none_or(|it| Some(it) == value)
        };
        if causes.is_empty() {
            Some("put the start-up taint back with no cause")
        } else {
            (!causes.iter().any(gives_it))
                .then_some("put the start-up taint back with another value")
        }
    }

    /// The taint's last value, if the Node has followed `policy` ever since it had that.
    fn value_seen_by(&self, policy: &Value) -> Option<&str> {
        let is_followed = |node: &Value| current_entry(&ledger(node), policy).is_some();
        let (_, node) =
            self.nodes.iter().rfind(|(_, node)| has_boot(node) || !is_followed(node))?;
        boot_value(node).filter(|value| !value.is_empty())
    }
}

/// A patch of the status can be the first of two, and then leaves the links as they were. Whether
/// this is one that leaves the reboot of `policy` to the second, which may move the link it reads.
fn awaits_a_link(policy: &Value, all: &Objects, write: &Write<'_>, inputs: &[Inputs]) -> bool {
    let boot = |node| entry_of(&ledger(node), policy).map(|entry| entry["bootId"].clone());
    let moves = |link| {
        let all = Vec::from_iter(all.values());
        let mut ends = inputs.iter().flat_map(|&inputs| ends(&all, &[], write.new, inputs));
        ends.any(|end| end.has_link(link) != on(write.new).contains_key(link))
    };
    write.old["status"] != write.new["status"]
        && boot(write.old) == boot(write.new)
        && link_read_by(policy).is_some_and(moves)
}
