//! Start-up taints that come back: while their owner's condition is false, or after a reboot.

use std::collections::BTreeMap;

use super::{
    Situation,
    gates::Gated,
    ledger::{Entry, Ledger, Record},
};
use crate::model::{Claim, Key, Keys, Mode, Node, Owner, Recurrence, Wish};

/// The start-up taints that `owner` wants on now. It has passed the other gates.
pub fn taints_due(
    owner: &Owner,
    entry: Option<&Entry>,
    ledger: &Ledger,
    node: &Node,
    boot_id: Option<&str>,
) -> BTreeMap<Key, Wish> {
    let is_idle = owner.claim().is_some_and(|claim| claim.idle);
    let is_starting = is_starting(owner, entry, boot_id);
    let is_new_boot = is_new_boot(entry, boot_id);
    let is_due = |(taint, recurrence): &(&Key, &Recurrence)| {
        // At a boot it is put back whatever the owner says. If all is well, it is lifted within
        // the same patch, and so by the same rules as when the node registered.
        recurrence.every_boot && (is_new_boot || is_starting && node.get(taint).is_some())
            || recurrence.continuous && (is_idle || is_starting)
    };
    let wish = |(taint, recurrence): (&Key, &Recurrence)| {
        let value = value(taint, recurrence, entry, ledger, node).to_owned();
        (taint.clone(), Wish::Set { value, mode: Mode::Keep })
    };
    owner.recurring_taints().filter(is_due).map(wish).collect()
}

fn is_new_boot(entry: Option<&Entry>, boot_id: Option<&str>) -> bool {
    let recorded = entry.and_then(|entry| entry.boot_id.as_deref());
    recorded.zip(boot_id).is_some_and(|(then, now)| then != now)
}

/// Whether the host has rebooted, and the owner's condition has not been true since.
fn is_starting(owner: &Owner, entry: Option<&Entry>, boot_id: Option<&str>) -> bool {
    entry.is_some_and(|entry| entry.earlier_boot(boot_id).is_some())
        && !owner.claim().is_some_and(Claim::is_confirmed)
}

/// A taint that someone else put on keeps its value, and so does one that another owner shares. Or
/// this owner would lose its share over the value, and get it back for being content, for ever.
fn value<'a>(
    taint: &Key,
    recurrence: &'a Recurrence,
    entry: Option<&'a Entry>,
    ledger: &Ledger,
    node: &'a Node,
) -> &'a str {
    let is_ours_alone = || {
        matches!(entry.and_then(|entry| entry.record_of(taint)), Some(Record::Set(_)))
            && ledger.owners.values().filter(|it| it.record_of(taint).is_some()).nth(1).is_none()
    };
    let remembered = || Some(entry?.taint_values.get(&String::from(taint.clone()))?.as_str());
    match (recurrence.value.as_deref(), node.get(taint)) {
        (Some(given), Some(found)) if given != found && is_ours_alone() => given,
        (given, found) => found.or(given).or_else(remembered).unwrap_or_default(),
    }
}

/// Notes a reboot in the owner's next entry, and its end. `keys` are the Node's next ones.
pub fn follow_boot(entry: &mut Entry, owner: &Owner, boot_id: Option<&str>, keys: &Keys) {
    let is_missing = |(taint, it): (&Key, &Recurrence)| it.every_boot && !keys.contains_key(taint);
    // A taint that could not be written stays due, because its boot stays a new one.
    if is_new_boot(Some(entry), boot_id)
        && is_starting(owner, Some(entry), boot_id)
        && owner.recurring_taints().any(is_missing)
    {
        return;
    }
    let earlier = entry.earlier_boot(boot_id).filter(|_| is_starting(owner, Some(entry), boot_id));
    entry.rebooted_from = earlier.map(str::to_owned);
    if is_new_boot(Some(entry), boot_id) {
        entry.boot_id = boot_id.map(str::to_owned);
    }
}

/// Adds what putting a taint back will need. That is worth no write of its own, so this is called
/// only for a ledger that is being written anyway.
pub fn note_for_later(ledger: &mut Ledger, gated: &Gated, situation: &Situation<'_>) {
    for (id, entry) in &mut ledger.owners {
        let Some(owner) = gated.get(id).filter(|owner| owner.recurring.is_some()) else { continue };
        entry.boot_id = entry.boot_id.take().or(situation.boot_id.map(str::to_owned));
        let mut remembered = std::mem::take(&mut entry.taint_values);
        for (taint, _) in owner.recurring_taints().filter(|(_, it)| it.value.is_none()) {
            let name = String::from(taint.clone());
            let found = situation.node.get(taint).filter(|value| !value.is_empty());
            let value = found.map(str::to_owned).or_else(|| remembered.remove(&name));
            entry.taint_values.extend(value.map(|value| (name, value)));
        }
    }
}

/// For a ledger that is written with a lift. An owner that is deleted, or has no taints that come
/// back any longer, keeps its entry until its turn. The node opens without it, so this boot must
/// not close the node again if the owner is restored meanwhile.
pub fn note_lift(ledger: &mut Ledger, gated: &Gated, boot_id: Option<&str>) {
    let has_left = |owner: &Owner| {
        owner.recurring.is_none() && !owner.dry_run && owner.verdict.ungated().hold().is_none()
    };
    for (id, entry) in &mut ledger.owners {
        if entry.earlier_boot(boot_id).is_some() && gated.get(id).is_some_and(has_left) {
            (entry.boot_id, entry.rebooted_from) = (boot_id.map(str::to_owned), None);
        }
    }
}
