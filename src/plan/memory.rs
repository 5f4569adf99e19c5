//! What one pass leaves for the next. It is lost at a restart, which costs no key.

use std::{collections::BTreeSet, time::Instant};

use super::{
    fights::Fights,
    key::{Key, Keys, put},
    ledger::Ledger,
    node::Node,
    refusals::Refusals,
};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    uid: String,
    /// The last readable ledger, for when the Node's is damaged or removed.
    pub(super) ledger: Ledger,
    /// The Node's keys as we last left them.
    left: Option<Keys>,
    /// Until when a write waits, because someone else has changed the ledger.
    pub(super) yielding: Option<Instant>,
    pub(super) fights: Fights,
    pub refusals: Refusals,
}

impl Memory {
    /// Forgets everything if `node` is not the Node that was seen last: it registered again.
    pub fn attend(&mut self, node: &Node) {
        if self.uid != node.uid {
            *self = Self { uid: node.uid.clone(), ..Self::default() };
        }
    }

    /// Whether someone else has changed `key` since we left it.
    pub(super) fn disturbed(&self, node: &Node, key: &Key) -> bool {
        self.left.as_ref().is_some_and(|left| left.get(key) != node.keys.get(key))
    }

    /// Notes the keys as a pass leaves them. Those in `ceded` stay disturbed.
    pub(super) fn leave(&mut self, mut keys: Keys, ceded: &BTreeSet<Key>) {
        for key in ceded {
            let left = self.left.as_ref().and_then(|left| left.get(key));
            put(&mut keys, key, left.map(String::as_str));
        }
        self.left = Some(keys);
    }
}
