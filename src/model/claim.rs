//! What an owner wants on a node that it selects.

use std::collections::{BTreeMap, BTreeSet};

use super::{Key, OwnerId, Problem};

/// How a claim treats a key that was there first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Leave it. A different value is a problem.
    Keep,
    /// Overwrite it, and put it back on release.
    Replace,
    /// Overwrite it, and remove it on release.
    Adopt,
    /// Take it over if it is equal or empty. Any other value stays, even an edit of ours.
    Fill,
    /// Write it where it is absent or empty, and never own it.
    Seed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wish {
    /// The value is [canonical](Key::canonical), as [`Wish::set`] makes it.
    Set {
        value: String,
        mode: Mode,
    },
    Absent,
}

impl Wish {
    pub fn set(key: &Key, value: &str, mode: Mode) -> Self {
        Self::Set { value: key.canonical(value), mode }
    }

    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Set { value, .. } => Some(value),
            Self::Absent => None,
        }
    }

    pub fn mode(&self) -> Option<Mode> {
        match self {
            Self::Set { mode, .. } => Some(*mode),
            Self::Absent => None,
        }
    }

    /// Completes "the owner wants".
    pub fn describe(&self, key: &Key) -> String {
        key.as_wished(self.value())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub keys: BTreeMap<Key, Wish>,
    /// Lifted once `keys` are all as wished and there is no problem.
    pub startup_taints: BTreeSet<Key>,
    /// What the source itself found wrong.
    pub problems: Vec<Problem>,
    /// How this kind of owner is told to overwrite a key that was there first.
    pub how_to_replace: Option<&'static str>,
    /// Wishes in [`Mode::Seed`] that count only when the owner first comes to the node.
    pub initial: BTreeMap<Key, Wish>,
    /// Keys that are not claimed, but that stay, unowned, if the owner had them.
    pub disowned: BTreeSet<Key>,
    /// Whether a guarded key is no problem once someone else has made it as wished.
    pub content_with_guarded: bool,
    /// The owner selects the node, but its condition is false. Its start-up taints stay.
    pub idle: bool,
    /// It may not last: a chore is under way, or it rests on what was reported before this boot.
    /// No start-up taint is lifted on its word.
    pub provisional: bool,
    /// Keys to take off the node when the owner first comes to it, unless another claims them.
    pub sweeps: BTreeSet<Key>,
    /// Set if an input has no answer, so that the claim leaves the keys that depend on it as they
    /// are. For a merged owner, it names the objects whose wishes are therefore not all known.
    pub undecided: Option<BTreeSet<OwnerId>>,
    /// The prefix of each set of labels whose names are computed, as a label. Names that keep
    /// changing are slowed down under that key.
    pub set_prefixes: Vec<Key>,
}

/// When a start-up taint is put back after its lift, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recurrence {
    /// Whenever the owner's condition is false.
    pub continuous: bool,
    pub every_boot: bool,
    /// Without one, the value that the node had.
    pub value: Option<String>,
}

impl Claim {
    pub fn adopt(&mut self, key: Key, value: &str) {
        let wish = Wish::set(&key, value, Mode::Adopt);
        self.keys.insert(key, wish);
    }

    /// The prefix of the first set that could give `key`.
    pub fn set_of(&self, key: &Key) -> Option<&Key> {
        self.set_prefixes
            .iter()
            .find(|it| it.kind() == key.kind() && key.name().starts_with(it.name()))
    }

    pub fn names(&self, key: &Key) -> bool {
        self.keys.contains_key(key) || self.startup_taints.contains(key)
    }

    /// Whether the owner's condition, if it has one, is known to be true.
    pub fn is_confirmed(&self) -> bool {
        !self.idle && !self.provisional
    }
}
