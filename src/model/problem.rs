//! Something that a person has to put right.

use super::{Key, OwnerId};

/// Why there is a problem. Sources add reasons of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    /// In CamelCase. People filter and alert by it, so it never changes.
    pub name: &'static str,
    /// The cause lies in an owner or in the configuration, so every node meets it at once.
    pub is_fleet_wide: bool,
}

impl Reason {
    pub const CONFLICT: Self = Self::local("Conflict");
    pub const EFFECT_MISMATCH: Self = Self::local("EffectMismatch");
    pub const FIGHT: Self = Self::local("Fight");
    pub const FORBIDDEN: Self = Self::local("Forbidden");
    pub const HOST_UNREADABLE: Self = Self::local("HostUnreadable");
    pub const INVALID_KEY: Self = Self::local("InvalidKey");
    pub const INVALID_OWNER: Self = Self::fleet_wide("InvalidOwner");
    pub const KEY_GUARDED: Self = Self::fleet_wide("KeyGuarded");
    pub const KEY_REFUSED: Self = Self::local("KeyRefused");
    pub const KEY_TAKEN: Self = Self::local("KeyTaken");
    pub const LEDGER_DAMAGED: Self = Self::local("LedgerDamaged");
    pub const LEDGER_TOO_NEW: Self = Self::local("LedgerTooNew");
    pub const NO_CREDENTIALS: Self = Self::local("NoCredentials");
    pub const NO_ROOM: Self = Self::local("NoRoom");
    pub const OVERLOAD: Self = Self::local("Overload");
    pub const ROLLOUT_UNHEALTHY: Self = Self::local("RolloutUnhealthy");
    pub const SELECTOR_CYCLE: Self = Self::fleet_wide("SelectorCycle");
    pub const SLOT_REFUSED: Self = Self::local("SlotRefused");
    pub const TAINT_LEFT_ON: Self = Self::local("TaintLeftOn");
    pub const TAINT_STUCK: Self = Self::local("TaintStuck");
    pub const UNSTABLE_VALUE: Self = Self::local("UnstableValue");

    pub const fn local(name: &'static str) -> Self {
        Self { name, is_fleet_wide: false }
    }

    pub const fn fleet_wide(name: &'static str) -> Self {
        Self { name, is_fleet_wide: true }
    }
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
