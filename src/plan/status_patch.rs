//! Status keys take a patch of the Node's status, in which the server ignores taints. So a change
//! of both sorts of key is two writes. The status goes first, with its own change of the ledger,
//! and the next pass finds the rest still to do. But a start-up taint that comes back must not wait
//! behind it, because the node is open meanwhile. Then the status goes last.

use super::{
    Action,
    desired_node::{ActiveFights, DesiredNode},
    gates::Gated,
    ledger::Ledger,
    memory::Memory,
    room,
};
use crate::model::{Edits, Key, Kind, Node, Owner, bookkeeping, put};

/// Whether `edits` need both patches. Bookkeeping can go in either.
pub fn needs_two(edits: &Edits) -> bool {
    let is_of_status = |key: &Key| key.kind().is_of_status();
    edits.keys().any(is_of_status)
        && edits.keys().any(|key| !is_of_status(key) && !bookkeeping::contains(key))
}

/// One of the two patches.
pub enum Patch {
    Status,
    Rest,
}

/// Whether `desired` has a lift, although its first patch is to close the node. A lift belongs in
/// the last patch, so the first must then be planned without it.
pub fn must_close_before_lifting(desired: &DesiredNode, node: &Node, gated: &Gated) -> bool {
    !desired.lifts.made.is_empty() && puts_a_taint_back(desired, node, gated)
}

/// Cuts `desired`, which takes these `edits`, down to the patch that goes first, and says which.
pub fn cut(
    desired: &mut DesiredNode,
    gated: &mut Gated,
    edits: &Edits,
    node: &Node,
    memory: &Memory,
    fights: &ActiveFights,
) -> Patch {
    let old = &memory.ledger;
    if puts_a_taint_back(desired, node, gated) && put_off_status(desired, edits, node, old) {
        return Patch::Rest;
    }
    keep_clocks(gated, &desired.ledger, memory);
    keep_status(desired, edits, node, old, gated, fights);
    Patch::Status
}

/// Whether `desired` puts a start-up taint back, also one that it lifts again at once.
fn puts_a_taint_back(desired: &DesiredNode, node: &Node, gated: &Gated) -> bool {
    let recurring = gated.owners.values().flat_map(Owner::recurring_taints);
    recurring.filter(|(taint, _)| node.get(taint).is_none()).any(|(taint, _)| {
        desired.keys.contains_key(taint) || desired.lifts.made.contains_key(taint)
    })
}

/// Takes the `edits` of status keys out of `desired`, which must lift nothing. `old` is the last
/// ledger. Returns false, and changes nothing, if the rest needs the room of their records.
fn put_off_status(desired: &mut DesiredNode, edits: &Edits, node: &Node, old: &Ledger) -> bool {
    let waits = |key: &Key| key.kind().is_of_status() && edits.contains_key(key);
    let (mut ledger, mut keys) = (desired.ledger.with_records_of(old, waits), desired.keys.clone());
    for key in edits.keys().filter(|key| waits(key)) {
        put(&mut keys, key, node.get(key));
    }
    keep_sweeps_due(&mut ledger, old, desired, waits);
    let Some(text) = room::render(&ledger, &keys) else { return false };
    if edits.contains_key(&bookkeeping::ledger()) {
        put(&mut keys, &bookkeeping::ledger(), text.as_deref());
    }
    (desired.keys, desired.ledger) = (keys, ledger);
    true
}

/// Notes in `ledger` the sweeps of `desired` whose key `waits` for the second patch. An owner
/// sweeps only as it comes to the node, which it does with the first.
fn keep_sweeps_due(
    ledger: &mut Ledger,
    old: &Ledger,
    desired: &DesiredNode,
    waits: impl Fn(&Key) -> bool,
) {
    let sweeps = desired.causes.iter().filter(|(_, cause)| matches!(cause.0, Action::Sweep(_)));
    for (key, _) in sweeps.filter(|(key, _)| waits(key)) {
        for (_, entry) in ledger.owners.iter_mut().filter(|(id, _)| old.is_due_from(id, key)) {
            entry.due.insert(key.clone());
        }
    }
}

/// An owner that `desired` changes keeps its clock until the second write. A timer that only the
/// whole change would start must not hold back its other half, or the first would be undone.
fn keep_clocks(gated: &mut Gated, desired: &Ledger, memory: &Memory) {
    let changes = |id| desired.owners.get(id) != memory.ledger.owners.get(id);
    for (id, last) in memory.clocks.iter().filter(|(id, _)| changes(*id)) {
        gated.clocks.entry(id.clone()).and_modify(|clock| clock.clone_from(last));
    }
}

/// Cuts `desired`, which takes these `edits`, down to its status keys. `old` is the last ledger.
fn keep_status(
    desired: &mut DesiredNode,
    edits: &Edits,
    node: &Node,
    old: &Ledger,
    gated: &Gated,
    fights: &ActiveFights,
) {
    let is_of_status = |key: &Key| key.kind().is_of_status();
    let mut ledger = old.with_records_of(&desired.ledger, is_of_status);
    // An owner that comes to the node with this patch has yet to give what it gives only at first.
    for (id, entry) in ledger.owners.iter_mut().filter(|(id, _)| !old.has_followed(id)) {
        let claim = gated.get(id).and_then(|owner| owner.verdict.ungated().claim());
        let Some(claim) = claim else { continue };
        entry.due.extend(claim.initial.keys().cloned());
        // It has also yet to sweep or take over what another controller has left.
        let left = claim.sweeps.iter().chain(claim.keys.keys().filter(|it| node.get(it).is_some()));
        entry.due.extend(left.filter(|key| !is_of_status(key)).cloned());
    }
    // If the pass has built again, the claims above are of a Node that is already swept.
    keep_sweeps_due(&mut ledger, old, desired, |key| !is_of_status(key));
    let mut keys = node.keys.clone();
    for (key, value) in edits {
        // An owner label comes with the owner's first key, and goes with its last.
        let marks = value.is_some() && key.name().starts_with(bookkeeping::OWNER_LABEL_PREFIX);
        if is_of_status(key) || marks {
            put(&mut keys, key, value.as_deref());
        }
    }
    let state = bookkeeping::state();
    if node.get(&state).is_none() && !fights.ceded.contains(&state) {
        put(&mut keys, &state, ledger.state().and(Some("waiting")));
    }
    if room::render(&ledger, &keys).is_none() {
        // The new records need room that other keys give up, so only the taints can wait.
        let is_a_taint = |key: &Key| matches!(key.kind(), Kind::Taint(_));
        ledger = desired.ledger.with_records_of(old, is_a_taint);
        keys.retain(|key, _| is_a_taint(key));
        keys.extend(desired.keys.clone().into_iter().filter(|(key, _)| !is_a_taint(key)));
    }
    if edits.contains_key(&bookkeeping::ledger())
        && let Some(text) = room::render(&ledger, &keys)
    {
        put(&mut keys, &bookkeeping::ledger(), text.as_deref());
    }
    (desired.keys, desired.ledger) = (keys, ledger);
    desired.lifts.made.clear();
}
