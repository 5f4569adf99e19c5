//! The keys that nodeward uses for itself. No owner can claim one and no selector sees one.

use super::{Key, OwnerId};

pub const LEDGER: &str = "nodeward.dev/ledger";
pub const STATE: &str = "nodeward.dev/state";
pub const PAUSED: &str = "nodeward.dev/paused";
pub const OWNER_LABEL_PREFIX: &str = "owner.nodeward.dev/";

/// The name under which the API server records the agent's writes.
pub const FIELD_MANAGER: &str = "nodeward";

pub fn contains(key: &Key) -> bool {
    let name = key.name();
    [LEDGER, STATE, PAUSED].contains(&name) || name.starts_with(OWNER_LABEL_PREFIX)
}

pub fn ledger() -> Key {
    Key::annotation(LEDGER)
}

pub fn state() -> Key {
    Key::label(STATE)
}

pub fn paused() -> Key {
    Key::annotation(PAUSED)
}

/// The label by which the cleanup finalizer finds the nodes that still have this owner's keys.
pub fn owner_label(owner: &OwnerId) -> Key {
    Key::label(&format!("{OWNER_LABEL_PREFIX}{}", &sha256(owner.as_str())[..32]))
}

/// A label that is set only to give the Node a new version. It names no owner, so the next pass
/// removes it.
pub fn fence() -> Key {
    Key::label(&format!("{OWNER_LABEL_PREFIX}fence"))
}

pub fn sha256(text: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
}
