//! The record, kept on the Node, of who set which key and what was there before.
//!
//! `docs/internals/ledger.md` is the format's contract. Every object keeps the fields and the kinds
//! of key that this release does not know, so that a rollback loses nothing.

mod entry;
mod notes;
pub(super) mod status_records;
mod text;
mod unknown_keys;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::unknown_keys::UnknownKeys;
pub use self::{
    entry::{Entry, Fingerprint, Record},
    notes::Note,
    text::Unreadable,
};
use crate::model::{Key, Node, Owner, OwnerId, bookkeeping};

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    version: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: BTreeMap<OwnerId, Entry>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier: BTreeMap<Key, Earlier>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Note>,
    /// The keys in `earlier` and `problems` that only a later release knows.
    #[serde(skip)]
    unknown: UnknownKeys,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The value that a key had before we first wrote or removed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    pub value: String,
    /// Whether it comes back on release. If not, only selectors still see it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restore: bool,
    /// An owner wished it gone, so it never comes back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            version: VERSION,
            owners: BTreeMap::new(),
            earlier: BTreeMap::new(),
            problems: Vec::new(),
            unknown: UnknownKeys::default(),
            rest: Map::new(),
        }
    }
}

impl Ledger {
    /// The Node's, or an empty one if it has none that can be read.
    pub fn of(node: &Node) -> Self {
        node.get(&bookkeeping::ledger()).and_then(|text| Self::parse(text).ok()).unwrap_or_default()
    }

    /// This ledger, with what `other` records of the keys that are `chosen`.
    pub fn with_records_of(&self, other: &Self, chosen: impl Fn(&Key) -> bool) -> Self {
        let mut ledger = self.clone();
        for entry in ledger.owners.values_mut() {
            entry.set.retain(|key, _| !chosen(key));
            entry.wanted.retain(|key, _| !chosen(key));
            entry.absent.retain(|key| !chosen(key));
        }
        for (id, theirs) in &other.owners {
            for (key, record) in theirs.records().filter(|(key, _)| chosen(key)) {
                let new = || Entry { orphan: theirs.orphan, ..Entry::default() };
                ledger.owners.entry(id.clone()).or_insert_with(new).record(key.clone(), record);
            }
        }
        ledger.earlier.retain(|key, _| !chosen(key));
        let earlier = other.earlier.iter().filter(|(key, _)| chosen(key));
        ledger.earlier.extend(earlier.map(|(key, it)| (key.clone(), it.clone())));
        ledger
    }

    /// The value of the `nodeward.dev/state` label, which exists while the ledger does.
    pub fn state(&self) -> Option<&'static str> {
        if !self.exists() {
            None
        } else if !self.problems.is_empty() || self.unknown.stand_in("problems") {
            Some("problem")
        } else if self.is_waiting() || self.owners.values().any(|entry| entry.limited) {
            Some("waiting")
        } else {
            Some("ok")
        }
    }

    /// Whether a start-up taint of some owner is still on.
    pub fn is_waiting(&self) -> bool {
        let waits = |entry: &Entry| !entry.waiting.is_empty() || entry.unknown.stand_in("waiting");
        self.owners.values().any(waits)
    }

    fn exists(&self) -> bool {
        let leaves_out = |note: &Note| note.is_of_those_left_out();
        self.mentioned().next().is_some()
            || !self.unknown.is_empty()
            || self.problems.iter().any(leaves_out)
    }

    /// The keys that only a later release knows, some more than once. Each comes with the
    /// owner that it stands under, as the ledger spells both.
    pub fn unknown_keys(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let of_entries = self.owners.iter().flat_map(|(owner, entry)| {
            entry.unknown.keys().map(|(key, _)| (key, Some(owner.as_str())))
        });
        of_entries.chain(self.unknown.keys())
    }

    /// Every owner that the ledger names, some more than once.
    pub fn mentioned(&self) -> impl Iterator<Item = &OwnerId> {
        self.owners.keys().chain(self.problems.iter().filter_map(|note| note.owner.as_ref()))
    }

    pub fn owners_of(&self, key: &Key) -> Vec<&OwnerId> {
        let owners = self.owners.iter().filter(|(_, entry)| entry.set.contains_key(key));
        owners.map(|(owner, _)| owner).collect()
    }

    /// Whether `key`, which `owner` gives only at first, is still to be written.
    pub fn is_due_from(&self, owner: &OwnerId, key: &Key) -> bool {
        !self.has_followed(owner) || self.owners[owner].due.contains(key)
    }

    /// Whether anything that `owner` does only at first may still be due.
    pub fn is_arriving(&self, owner: &OwnerId) -> bool {
        !self.has_followed(owner) || !self.owners[owner].due.is_empty()
    }

    pub fn has_followed(&self, owner: &OwnerId) -> bool {
        self.owners.get(owner).is_some_and(Entry::has_followed)
    }

    /// Whether this very version of `owner` has set `key` to `value`.
    pub fn is_current(&self, owner: &Owner, key: &Key, value: Option<&str>) -> bool {
        self.owners.get(&owner.id).zip(owner.revision.as_ref()).is_some_and(|(entry, revision)| {
            entry.is_of(revision) && entry.set.get(key) == value.map(Fingerprint::of).as_ref()
        }) && value.is_some()
    }

    /// Whether this very version of `owner` has its keys on the node.
    pub fn is_active(&self, owner: &Owner) -> bool {
        let recorded = self.owners.get(&owner.id).zip(owner.revision.as_ref());
        recorded.is_some_and(|(entry, revision)| entry.is_of(revision) && !entry.idle)
    }

    /// Each start-up taint that is still on, with each owner that it waits for.
    pub fn waiting(&self) -> impl Iterator<Item = (&OwnerId, &Key)> {
        let entries = self.owners.iter();
        entries.flat_map(|(id, entry)| entry.waiting.iter().map(move |taint| (id, taint)))
    }

    /// The ledger that follows this one, before its contents are filled in.
    pub fn successor(&self) -> Self {
        Self { unknown: self.unknown.clone(), rest: self.rest.clone(), ..Self::default() }
    }
}
