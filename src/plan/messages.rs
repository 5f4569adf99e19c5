//! The wording of the planner's problems.

use super::guard::Veto;
use crate::model::{Key, OwnerId, Problem, Reason, Wish, bookkeeping, excerpt};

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

pub fn cycle(owner: &OwnerId, members: &[OwnerId]) -> Problem {
    const SHOWN: usize = 5;
    let names: Vec<_> = members.iter().take(SHOWN).map(ToString::to_string).collect();
    let names = names.join(", ") + if members.len() > SHOWN { " and more" } else { "" };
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
