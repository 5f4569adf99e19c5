//! Something that a person has to put right.

use super::{key::Key, owner::OwnerId};

/// A stable CamelCase name. Sources add their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason(pub &'static str);

impl Reason {
    pub const CONFLICT: Self = Self("Conflict");
    pub const FIGHT: Self = Self("Fight");
    pub const INVALID_KEY: Self = Self("InvalidKey");
    pub const INVALID_OWNER: Self = Self("InvalidOwner");
    pub const KEY_GUARDED: Self = Self("KeyGuarded");
    pub const KEY_REFUSED: Self = Self("KeyRefused");
    pub const KEY_TAKEN: Self = Self("KeyTaken");
    pub const LEDGER_DAMAGED: Self = Self("LedgerDamaged");
    pub const LEDGER_TOO_NEW: Self = Self("LedgerTooNew");
    pub const SELECTOR_CYCLE: Self = Self("SelectorCycle");
}

/// What makes two sightings the same problem, and all that the ledger records of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProblemId {
    pub owner: Option<OwnerId>,
    pub reason: Reason,
    pub key: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub id: ProblemId,
    /// Whole sentences that name the owner, the key and the cure.
    pub message: String,
}

impl Problem {
    pub fn new(
        owner: Option<&OwnerId>,
        reason: Reason,
        key: Option<&Key>,
        message: String,
    ) -> Self {
        Self { id: ProblemId { owner: owner.cloned(), reason, key: key.cloned() }, message }
    }
}
