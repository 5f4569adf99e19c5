//! The wording of the planner's problems.

use super::{guard::Veto, soaks::HOLDER_PATIENCE};
use crate::model::{
    HoldReason, Key, Limit, Owner, OwnerId, Problem, Reason, Semaphore, Wish, bookkeeping, excerpt,
};

pub fn vetoed(owner: &OwnerId, key: &Key, wish: &str, veto: Veto) -> Problem {
    Problem::new(Some(owner), veto.reason(), Some(key), format!("{owner} wants {wish}, but {veto}"))
}

pub fn left_behind(owner: Option<&OwnerId>, key: &Key, veto: Veto) -> Problem {
    let message = format!(
        "{} no longer wants {key}, but the guard forbids taking it back. Change it by hand.",
        subject(owner)
    );
    Problem::new(owner, veto.reason(), Some(key), message)
}

pub fn outranked(owner: &OwnerId, key: &Key, wish: &Wish, winner: &OwnerId) -> Problem {
    let message = format!(
        "{owner} wants {}, but {winner} comes first and wants otherwise. \
         Make them agree, or change a selector or a priority.",
        wish.describe(key)
    );
    Problem::new(Some(owner), Reason::CONFLICT, Some(key), message)
}

pub fn lift_overruled(owner: &OwnerId, taint: &Key, setter: &OwnerId) -> Problem {
    let message = format!(
        "{owner} wants {taint} lifted, but {setter} claims that taint. Drop it from one of them."
    );
    Problem::new(Some(owner), Reason::CONFLICT, Some(taint), message)
}

pub fn taken(
    owner: &OwnerId,
    key: &Key,
    wish: &Wish,
    found: &str,
    manager: Option<&str>,
    how_to_replace: Option<&str>,
) -> Problem {
    // Our own name stands on a value that we put back, and on the whole taint list.
    let writer = manager.filter(|&name| name != bookkeeping::FIELD_MANAGER);
    let message = format!(
        "{owner} wants {}, but {} set it to {}. Remove that {}{}.",
        wish.describe(key),
        writer.unwrap_or("another writer"),
        excerpt(found),
        key.kind().noun(),
        how_to_replace.map(|how| format!(", or {how}")).unwrap_or_default(),
    );
    Problem::new(Some(owner), Reason::KEY_TAKEN, Some(key), message)
}

pub fn refused(owner: Option<&OwnerId>, key: &Key, value: Option<&str>, words: &str) -> Problem {
    let wish = key.as_wished(value);
    let message = format!(
        "{} wants {wish}, but the API server refuses: {}. Permit that change, or drop the key.",
        subject(owner),
        words.trim_end_matches('.'),
    );
    Problem::new(owner, Reason::KEY_REFUSED, Some(key), message)
}

pub fn fight(owner: Option<&OwnerId>, key: &Key, rival: Option<&str>) -> Problem {
    let rival = match rival {
        Some(bookkeeping::FIELD_MANAGER) => "a second nodeward agent, or an admission webhook,",
        Some(manager) => manager,
        None => "another writer, which only the audit log can name,",
    };
    let message = format!(
        "{} manages {key}, but {rival} keeps changing it, so repairs are slowed down. \
         Stop one of the two from managing it.",
        subject(owner)
    );
    Problem::new(owner, Reason::FIGHT, Some(key), message)
}

pub fn unstable(owner: &OwnerId, key: &Key) -> Problem {
    let message = format!(
        "{owner} keeps computing a new value for {key}, and each is a write of the Node, so they \
         are slowed down. Compute it from something that seldom changes, or round it."
    );
    Problem::new(Some(owner), Reason::UNSTABLE_VALUE, Some(key), message)
}

pub fn unstable_set(owner: &OwnerId, prefix: &Key) -> Problem {
    let message = format!(
        "{owner} keeps computing other labels under {}, and each change is a write of the Node, so \
         they are slowed down. Compute the names from something that seldom changes.",
        prefix.name()
    );
    Problem::new(Some(owner), Reason::UNSTABLE_VALUE, Some(prefix), message)
}

pub fn too_large(owner: &OwnerId, key: &Key) -> Problem {
    let message = format!(
        "{owner} wants {key}, but it does not fit: the Node's annotations, with the ledger, have \
         at most 256 KiB. Shorten it, or remove other annotations."
    );
    Problem::new(Some(owner), Reason::KEY_REFUSED, Some(key), message)
}

pub fn left_out(limit: Limit, owners: &[&OwnerId]) -> Problem {
    let (count, names) = (owners.len(), some(owners.iter().copied()));
    let (reason, cause, cure) = match limit {
        Limit::Room => (
            Reason::NO_ROOM,
            "The Node's annotations, with the ledger, have at most 256 KiB",
            "Select this node with fewer keys, or remove other annotations",
        ),
        Limit::Work => (
            Reason::OVERLOAD,
            "The owners that select this node cost more than one pass may",
            "Select it with fewer or simpler policies, and with shorter chains of them",
        ),
    };
    let message = format!(
        "{cause}, so {count} of the owners keep what they have and get no more: {names}. {cure}."
    );
    Problem::new(None, reason, None, message)
}

pub fn reports_left_out() -> Problem {
    let message = "The Node's annotations have at most 256 KiB, so its ledger does not list every \
        problem and wait. The log has them all. Solve some, or remove other annotations.";
    Problem::new(None, Reason::NO_ROOM, None, message.into())
}

pub fn effect_mismatch(owner: &OwnerId, named: &Key, found: &Key) -> Problem {
    let message = format!(
        "{owner} lifts {named}, but the Node has {found}, which no owner lifts. \
         Give the same effect in both places."
    );
    Problem::new(Some(owner), Reason::EFFECT_MISMATCH, Some(found), message)
}

pub fn boot_unknown(owner: &OwnerId) -> Problem {
    let message = format!(
        "{owner} has a start-up taint with everyBoot, but host.bootId cannot be read, so a reboot \
         would not put it back. Make hostRoot show /proc, as nodeward's image does at /host."
    );
    Problem::new(Some(owner), Reason::HOST_UNREADABLE, None, message)
}

pub fn slot_refused(semaphore: &Semaphore, words: &str) -> Problem {
    let message = format!(
        "This node needs a slot of {semaphore}, so it changes nothing while the API server refuses: \
         {words}. Install the chart with slots.enabled, and enrol a host that runs the unit."
    );
    Problem::new(Some(&semaphore.owner), Reason::SLOT_REFUSED, None, message)
}

pub fn unhealthy(owner: &OwnerId, why: &str) -> Problem {
    let message = format!(
        "This node has followed the rollout of {owner}, and has not been healthy for {} minutes: \
         {why}. It keeps its slot. Roll the change back, or mend the node.",
        HOLDER_PATIENCE.as_secs() / 60
    );
    Problem::new(Some(owner), Reason::ROLLOUT_UNHEALTHY, None, message)
}

pub fn taint_left_on(owner: &OwnerId, taint: &Key) -> Problem {
    let message = format!(
        "The start-up {taint} was waiting for {owner}, and stays on with no owner to lift it. \
         Name it in a policy that selects the node, or remove it with `kubectl taint`."
    );
    Problem::new(Some(owner), Reason::TAINT_LEFT_ON, Some(taint), message)
}

/// Completes "it waits for", of a start-up taint that `owner` is not ready to lift.
pub fn awaited(owner: &Owner) -> String {
    let why = match (owner.claim(), owner.verdict.hold_reason()) {
        (Some(claim), _) if claim.idle => "whose `when` is false".into(),
        (Some(claim), _) if claim.provisional => "whose keys are not confirmed yet".into(),
        (Some(_), _) => "whose keys are not all as it wants".into(),
        (_, Some(HoldReason::Timer(wait))) => format!("which waits {wait}"),
        (_, Some(HoldReason::Queued(queue))) => format!("which waits {queue}"),
        (_, Some(HoldReason::Input)) => "which lacks an input".into(),
        (_, Some(HoldReason::Problem { .. } | HoldReason::LeftOut(_))) => {
            "which has a problem".into()
        }
        _ => "whose keys are not known yet".into(),
    };
    format!("{}, {why}", owner.id)
}

/// The first few names.
fn some<'a>(mut owners: impl Iterator<Item = &'a OwnerId>) -> String {
    let names: Vec<_> = owners.by_ref().take(5).map(ToString::to_string).collect();
    names.join(", ") + if owners.next().is_some() { " and more" } else { "" }
}

pub fn cycle(owner: &OwnerId, members: &[OwnerId]) -> Problem {
    let names = some(members.iter());
    let message = format!(
        "{owner} keeps its keys as they are, because these owners select on one another's labels \
         and never settle: {names}. Change one of their selectors or conditions."
    );
    Problem::new(Some(owner), Reason::SELECTOR_CYCLE, None, message)
}

pub fn ledger_damaged(error: &serde_json::Error, remembered: bool) -> Problem {
    let outcome = if remembered {
        "The agent's last copy takes its place."
    } else {
        "Keys that are on the Node now count as someone else's; \
         `existing: Adopt` makes a policy's its own again."
    };
    let message =
        format!("The annotation {} cannot be read ({error}). {outcome}", bookkeeping::LEDGER);
    Problem::new(None, Reason::LEDGER_DAMAGED, Some(&bookkeeping::ledger()), message)
}

pub fn ledger_too_new(version: u64) -> Problem {
    let message = format!(
        "The annotation {} has format {version}, which is newer than this release reads, so \
         nothing is written to this Node. Upgrade nodeward.",
        bookkeeping::LEDGER
    );
    Problem::new(None, Reason::LEDGER_TOO_NEW, Some(&bookkeeping::ledger()), message)
}

fn subject(owner: Option<&OwnerId>) -> String {
    owner.map_or_else(|| "nodeward".to_owned(), ToString::to_string)
}
