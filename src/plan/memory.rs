//! What one pass leaves for the next. It is lost at a restart, which costs no key.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use super::{
    churn::Churn,
    deletions::Deletions,
    gates::Gated,
    ledger::{Ledger, Unreadable},
    refusals::Refusals,
    soaks::Soaks,
    throttle::Fights,
    timers::{Clock, Clocks},
};
use crate::model::{Key, Keys, Node, put};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    uid: String,
    /// The last readable ledger, for when the Node's is damaged or removed.
    pub(super) ledger: Arc<Ledger>,
    /// A patch that removes the ledger has had no answer, and may have been applied.
    pub(super) may_have_left: bool,
    /// The last annotation that was read, which most passes find again.
    parsed: Option<(Arc<str>, Arc<Ledger>)>,
    /// The Node's keys as we last left them.
    left: Option<Arc<Keys>>,
    /// Until when a write waits, because someone else has changed the ledger.
    pub(super) yielding: Option<Instant>,
    pub(super) fights: Fights,
    pub refusals: Refusals,
    pub(super) churn: Churn,
    pub(super) clocks: Clocks,
    pub(super) deletions: Deletions,
    pub(super) soaks: Soaks,
}

impl Memory {
    /// Takes the timers from the memory of a plan that is not known to be written.
    pub fn keep_timers_of(&mut self, unwritten: Self) {
        (self.clocks, self.deletions) = (unwritten.clocks, unwritten.deletions);
        self.soaks = unwritten.soaks;
        self.may_have_left |= self.ledger.state().is_some() && unwritten.ledger.state().is_none();
    }

    /// Starts every `setAfter`, `clearAfter` and `soak` again, after a time in which nothing was evaluated.
    pub fn interrupt(&mut self) {
        self.clocks.values_mut().for_each(Clock::interrupt);
        self.soaks.interrupt();
    }

    /// An owner whose source has not listed keeps its clock, or each new list would put off its turn.
    pub(super) fn keep_clocks(&mut self, gated: &mut Gated) {
        self.clocks.retain(|owner, _| !gated.follows(owner));
        self.clocks.values_mut().for_each(Clock::interrupt);
        self.clocks.append(&mut gated.clocks);
    }

    /// Forgets everything if `node` is not the Node that was seen last: it registered again.
    pub fn reset_for(&mut self, node: &Node) {
        if self.uid != node.uid {
            *self = Self { uid: node.uid.clone(), ..Self::default() };
        }
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<Arc<Ledger>, Unreadable> {
        let known = self.parsed.take().filter(|(known, _)| **known == *text);
        let parsed = known.map_or_else(|| Ok((text.into(), Ledger::parse(text)?.into())), Ok)?;
        Ok(self.parsed.insert(parsed).1.clone())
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
        self.left = Some(keys.into());
    }
}
