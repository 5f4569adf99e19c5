//! Why one node has the keys that it has, and lacks others.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{forecast::Forecast, progress, slots::SlotStatus};
use crate::{
    model::{self, Claim, HoldReason, Key, Kind, Limit, OwnerId, bookkeeping, resource},
    plan::{Change, Note, Record},
    sources::policy::check_status::CheckStatus,
};

#[derive(Serialize)]
pub struct Explanation {
    pub node: String,
    /// The label `nodeward.dev/state`.
    pub state: Option<String>,
    pub paused: bool,
    pub keys: Vec<KeyStory>,
    /// Owners that name the key, but do not come to claim it here.
    #[serde(rename = "gates")]
    pub why_unclaimed: Vec<String>,
    pub problems: Vec<String>,
    /// The Node's taints that no owner sets or lifts.
    #[serde(rename = "otherTaints")]
    pub other_taints: Vec<OtherTaint>,
    /// What its agent has yet to do.
    pub pending: Vec<Change>,
    /// The limits and rollouts of which the node holds a slot, or waits for one.
    pub slots: Vec<SlotStatus>,
    /// Those of the policies that select the node.
    pub checks: Vec<CheckStatus>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct OtherTaint {
    pub key: Key,
    pub value: String,
    /// A start-up taint of nearly the same name that an owner lifts.
    pub resembles: Option<Key>,
}

#[derive(Serialize)]
pub struct KeyStory {
    pub key: Key,
    pub value: Option<String>,
    pub owners: Vec<String>,
    /// What gives it, if its owner merges several objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The field manager of a key that is not ours.
    pub manager: Option<String>,
    pub before: Option<String>,
    /// Whether `before` comes back.
    pub restore: bool,
    pub reasons: Vec<String>,
}

/// Without a `name`, every key that an owner has a stake in. `kind` narrows a name down.
pub fn explain(
    at: &Forecast,
    name: Option<&str>,
    kind: Option<Kind>,
    mut notes: Vec<String>,
) -> Explanation {
    let of_ledger = at.plan.problems.iter().filter(|p| p.id.key == Some(bookkeeping::ledger()));
    notes.extend(of_ledger.filter(|_| name.is_some()).map(|problem| problem.message.clone()));
    let idle = at.ledger.owners.iter().filter(|(_, entry)| entry.idle && name.is_none());
    for (owner, _) in idle {
        notes.push(format!("{owner} selects the node, but its `when` is false."));
    }
    // The timer of an owner that cannot be evaluated here belongs to no change.
    let waits = at.plan.owners.waits().filter(|(owner, _)| !at.plan.owners.follows(owner));
    notes.extend(waits.map(|(owner, wait)| format!("{owner} waits {wait}.")));
    for owner in at.plan.owners.all().filter(|_| name.is_none()).map(|owner| &owner.id) {
        notes.extend(progress::queue(at, owner).map(|queue| format!("{owner} waits {queue}.")));
    }
    let claims = claims(at).map(|(_, claim)| claim);
    let on = |key: &&Key| name.is_some() || at.node.get(key).is_some();
    let claimed =
        claims.flat_map(|claim| claim.keys.keys().chain(claim.startup_taints.iter().filter(on)));
    let entries = at.ledger.owners.values();
    let recorded =
        entries.flat_map(|entry| entry.records().map(|(key, _)| key).chain(&entry.waiting));
    let present = at.node.keys.keys().filter(|_| name.is_some());
    let is_asked = |key: &Key| {
        name.is_none_or(|name| key.name() == name) && kind.is_none_or(|kind| key.kind() == kind)
    };
    let keys: BTreeSet<_> =
        claimed.chain(recorded).chain(present).filter(|key| is_asked(key)).collect();

    let problems = at.ledger.problems.iter().map(|note| message(at, note));
    let unrecorded =
        at.plan.problems.iter().filter(|p| !at.ledger.problems.iter().any(|n| n.is(&p.id)));
    let problems = problems.chain(unrecorded.map(|problem| problem.message.clone()));
    Explanation {
        node: at.name.clone(),
        state: at.node.get(&bookkeeping::state()).map(str::to_owned),
        paused: at.paused,
        other_taints: if name.is_none() { other_taints(at, &keys) } else { Vec::new() },
        keys: keys.into_iter().map(|key| story(at, key)).collect(),
        why_unclaimed: at.why_unclaimed.clone(),
        problems: problems.filter(|_| name.is_none()).collect(),
        pending: at.plan.changes.iter().filter(|change| is_asked(&change.key)).cloned().collect(),
        slots: Vec::new(),
        checks: at.checks.clone(),
        notes,
    }
}

fn other_taints(at: &Forecast, told: &BTreeSet<&Key>) -> Vec<OtherTaint> {
    let named = BTreeSet::from_iter(claims(at).flat_map(|(_, claim)| &claim.startup_taints));
    let other = |key: &Key| {
        let is_alike = |it: &&&Key| strsim::damerau_levenshtein(it.name(), key.name()) <= 2;
        let resembles = named.iter().find(is_alike).map(|&taint| taint.clone());
        OtherTaint { key: key.clone(), value: at.node.keys[key].clone(), resembles }
    };
    model::taints(&at.node.keys).filter(|taint| !told.contains(taint)).map(other).collect()
}

fn story(at: &Forecast, key: &Key) -> KeyStory {
    let (value, mut owners, mut reasons) = (at.node.get(key), Vec::new(), Vec::new());
    for (owner, entry) in &at.ledger.owners {
        let Some((_, record)) = entry.records().find(|(it, _)| *it == key) else { continue };
        match record {
            Record::Set(_) => {
                owners.push(owner.to_string());
                let is_dropped = !claims(at).any(|(id, claim)| id == owner && claim.names(key));
                let queue = progress::queue(at, owner).filter(|_| is_dropped);
                reasons.extend(queue.map(|it| format!("{owner} has changed, and waits {it}.")));
                reasons.extend(at.ledger.why_held(owner).map(|note| message(at, note)));
            }
            Record::Absent => reasons.push(format!("{owner} keeps it off the node.")),
            Record::Wanted(_) if !record.wishes(value) || entry.waiting.contains(key) => {}
            Record::Wanted(_) => reasons
                .push(format!("{owner} wants it too, but it was there first, and will stay.")),
        }
    }
    let is_offered = key.kind() == Kind::Resource && value.is_some_and(|it| it != resource::ZEROED);
    if is_offered && !owners.is_empty() && !at.node.is_allocatable(key) {
        reasons.push("The kubelet has yet to make it allocatable, so no pod can have it.".into());
    }
    if bookkeeping::contains(key) {
        reasons.push("It is nodeward's own bookkeeping.".into());
    }
    reasons.extend(obstacles(at, |_, about| about == Some(key)));
    let naming = claims(at).filter(|(_, claim)| claim.names(key));
    reasons.extend(naming.filter_map(|(owner, _)| why_it_does_not_count(at, owner)));
    let change = at.plan.changes.iter().find(|change| change.key == *key);
    let timer = change.and_then(|change| change.owner.as_ref()).and_then(|owner| {
        let HoldReason::Timer(wait) = at.plan.owners.hold_reason(owner)? else { return None };
        Some(format!("{owner} waits {wait}."))
    });
    match change {
        Some(_) if at.paused => reasons.push("A change is due, but the Node is paused.".into()),
        Some(_) if timer.is_some() => reasons.extend(timer),
        Some(_) if reasons.is_empty() => {
            reasons.push(
                "A change is due, and the node's agent has not made it. Is it running?".into(),
            );
        }
        Some(_) => {}
        None if value.is_some() => reasons.extend(waits(at, key)),
        None if claims(at).any(|(_, claim)| claim.startup_taints.contains(key)) => {
            reasons.push("It is a start-up taint that has been lifted, or was never on.".into());
        }
        None => {}
    }
    let manager = at.node.manager(key).filter(|name| *name != bookkeeping::FIELD_MANAGER);
    let earlier = at.ledger.earlier.get(key);
    KeyStory {
        key: key.clone(),
        value: value.map(str::to_owned),
        manager: manager.filter(|_| owners.is_empty() && value.is_some()).map(str::to_owned),
        before: earlier.map(|earlier| earlier.value.clone()),
        restore: earlier.is_some_and(|earlier| earlier.restore),
        origin: at.origins.get(key).cloned(),
        owners,
        reasons,
    }
}

/// For an owner whose claim is known, and names the key.
fn why_it_does_not_count(at: &Forecast, owner: &OwnerId) -> Option<String> {
    let limit = at.plan.owners.limit_on(owner).map(HoldReason::LeftOut);
    let why = match limit.as_ref().or(at.plan.owners.hold_reason(owner))? {
        HoldReason::DryRun => "has dryRun",
        HoldReason::Queued(_) if progress::agent_cannot_read(at, owner) => {
            "the node's agent may be too old to read it (InvalidOwner)"
        }
        HoldReason::Queued(queue) => &format!("waits {queue}"),
        HoldReason::LeftOut(Limit::Room) => "the Node has no room for all its keys (NoRoom)",
        HoldReason::LeftOut(Limit::Work) => "the owners before it cost too much (Overload)",
        // A timer is told with the change that it delays, and the rest leave the claim unknown.
        _ => return None,
    };
    Some(format!("{owner} names it, but {why}."))
}

/// Every owner's claim, also one that a timer, a queue or `dryRun` holds back.
fn claims(at: &Forecast) -> impl Iterator<Item = (&OwnerId, &Claim)> {
    at.plan.owners.all().filter_map(|owner| Some((&owner.id, owner.verdict.ungated().claim()?)))
}

/// Why a start-up taint is still on.
fn waits(at: &Forecast, taint: &Key) -> Vec<String> {
    let entries = at.ledger.owners.iter().chain(&at.plan.ledger().owners);
    let waiting: BTreeSet<_> = entries
        .filter(|(_, entry)| entry.waiting.contains(taint))
        .map(|(owner, _)| owner)
        .collect();
    let mut reasons = Vec::new();
    for &owner in &waiting {
        if at.plan.ledger().owners.get(owner).is_some_and(|entry| entry.idle)
            && at.why_unclaimed.is_empty()
        {
            reasons.push(format!("It waits for {owner}, whose `when` is false."));
        }
        let own = obstacles(at, |of, about| of == Some(owner) && about != Some(taint));
        reasons.extend(own.into_iter().map(|why| format!("It waits for {owner}: {why}")));
    }
    if reasons.is_empty() && at.why_unclaimed.is_empty() {
        reasons.extend(at.plan.waiting.get(taint).map(|cause| format!("It waits for {cause}.")));
    }
    reasons
}

/// The messages of the problems, recorded or foreseen, that `fits` accepts.
fn obstacles(
    at: &Forecast,
    fits: impl Fn(Option<&OwnerId>, Option<&Key>) -> bool,
) -> BTreeSet<String> {
    let recorded = at.ledger.problems.iter().filter(|n| fits(n.owner.as_ref(), n.key.as_ref()));
    let foreseen = at.plan.problems.iter().filter(|p| fits(p.id.owner.as_ref(), p.id.key.as_ref()));
    recorded.map(|note| message(at, note)).chain(foreseen.map(|p| p.message.clone())).collect()
}

/// A ledger keeps no message, so it is worked out again where that can be done.
fn message(at: &Forecast, note: &Note) -> String {
    if let Some(problem) = at.plan.problems.iter().find(|problem| note.is(&problem.id)) {
        return problem.message.clone();
    }
    let owner = note.owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
    let key = note.key.as_ref().map(|key| format!(" with {key}")).unwrap_or_default();
    format!("The agent reports a {} problem{owner}{key}. Its log has the cause.", note.reason)
}
