//! What the ledger records of one owner.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::unknown_keys::UnknownKeys;
use crate::model::{Key, Kind, Owner, Revision, Standing, bookkeeping, condition::Report};

/// The longest value that is written out. No label or taint value is longer.
const LONGEST_PLAIN: usize = 63;

/// What one owner has on the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// The keys stay on the Node when the owner is deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
    /// The owner's `when` is false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// Its limit keeps this node waiting.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limited: bool,
    /// The UID of the rollout's slot under which this node last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    /// [`crate::model::Rollout::selection`] of the recorded generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    /// How long after the owner's deletion this node takes its keys back. It is recorded because
    /// a deleted owner can no longer say.
    #[serde(rename = "turnMillis", skip_serializing_if = "Option::is_none")]
    pub turn_millis: Option<u32>,
    /// The priority of the recorded generation. It counts while an edit waits for this node's turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// The host's boot ID when the entry was last written, if the owner has taints that come back.
    #[serde(rename = "bootId", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// The boot before, from a reboot until the owner's condition has been true in the new one.
    #[serde(rename = "rebootedFrom", skip_serializing_if = "Option::is_none")]
    pub rebooted_from: Option<String>,
    /// The value that the node had for each start-up taint that comes back.
    #[serde(rename = "taintValues", skip_serializing_if = "BTreeMap::is_empty")]
    pub taint_values: BTreeMap<String, String>,
    /// Some keys are given, swept or taken over only when the owner first comes to the node.
    /// These are the ones for which that is still to be done.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub due: BTreeSet<Key>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) set: BTreeMap<Key, Fingerprint>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) wanted: BTreeMap<Key, Fingerprint>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) absent: BTreeSet<Key>,
    /// The start-up taints that are still on, and wait for the owner.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub waiting: BTreeSet<Key>,
    /// The keys in the five fields above that only a later release knows. They keep the entry in
    /// the ledger after its owner has gone.
    #[serde(skip)]
    pub(super) unknown: UnknownKeys,
    #[serde(flatten)]
    pub(super) rest: Map<String, Value>,
}

/// How the winning wish for a key stands. Wishes that wrote nothing are recorded too, so that
/// a rival does not win the key merely because the winner cannot be read for a while.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// The key is ours, with this value.
    Set(Fingerprint),
    /// This value is wanted, but the key belongs to whoever was there first.
    Wanted(Fingerprint),
    Absent,
}

/// Enough of a value to recognise it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Fingerprint {
    Plain(String),
    Digest { sha256: String },
}

impl Entry {
    pub fn records(&self) -> impl Iterator<Item = (&Key, Record)> {
        let set = self.set.iter().map(|(key, value)| (key, Record::Set(value.clone())));
        let wanted = self.wanted.iter().map(|(key, value)| (key, Record::Wanted(value.clone())));
        set.chain(wanted).chain(self.absent.iter().map(|key| (key, Record::Absent)))
    }

    /// The keys that it records, and those that are due.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.set.keys().chain(self.wanted.keys()).chain(&self.absent).chain(&self.due)
    }

    pub fn record_of(&self, key: &Key) -> Option<Record> {
        let set = self.set.get(key).cloned().map(Record::Set);
        set.or_else(|| self.wanted.get(key).cloned().map(Record::Wanted))
            .or_else(|| self.absent.contains(key).then_some(Record::Absent))
    }

    /// The value that is wished for `key`, if it is short enough to be written out.
    pub fn value_of(&self, key: &Key) -> Option<&str> {
        match self.set.get(key).or_else(|| self.wanted.get(key))? {
            Fingerprint::Plain(value) => Some(value),
            Fingerprint::Digest { .. } => None,
        }
    }

    /// The boot before `boot_id`, if the owner's condition has not been true since the reboot.
    pub fn earlier_boot(&self, boot_id: Option<&str>) -> Option<&str> {
        let is_over = |recorded: &&str| boot_id.is_some_and(|now| now != *recorded);
        self.rebooted_from.as_deref().or(self.boot_id.as_deref().filter(is_over))
    }

    pub fn record(&mut self, key: Key, record: Record) {
        match record {
            Record::Set(value) => drop(self.set.insert(key, value)),
            Record::Wanted(value) => drop(self.wanted.insert(key, value)),
            Record::Absent => drop(self.absent.insert(key)),
        }
    }

    pub fn without_records(&self) -> Self {
        Self {
            set: BTreeMap::new(),
            wanted: BTreeMap::new(),
            absent: BTreeSet::new(),
            ..self.clone()
        }
    }

    pub fn without_waits(&self) -> Self {
        Self { waiting: BTreeSet::new(), limited: false, ..self.clone() }
    }

    /// Records the version of `owner` that this pass acts on, or none if it claims nothing here.
    pub fn follow(&mut self, owner: &Owner) {
        let revision = owner.claim().and(owner.revision.as_ref());
        let rollout = revision.and(owner.rollout());
        match rollout.and(owner.at_once()).map(|quota| &quota.standing) {
            None => self.slot = None,
            Some(Standing::Admitted { slot, .. }) if !revision.is_some_and(|it| self.is_of(it)) => {
                self.slot = Some(slot.to_string());
            }
            Some(_) => {}
        }
        self.selection = rollout.map(|rollout| rollout.selection.to_string());
        self.limited = false;
        self.uid = revision.map(|revision| revision.uid.clone());
        self.generation = revision.map(|revision| revision.generation);
        self.idle = owner.claim().is_some_and(|claim| claim.idle);
        let millis = revision.and(owner.pace.turn.as_millis().try_into().ok());
        self.turn_millis = millis.filter(|&millis| millis > 0);
        let is_paced = self.turn_millis.is_some() || rollout.is_some();
        self.priority = owner.rank.as_ref().filter(|_| is_paced).map(|rank| rank.priority.0);
        if owner.recurring.is_none() {
            (self.boot_id, self.rebooted_from, self.taint_values) = Default::default();
        }
    }

    pub fn is_of(&self, revision: &Revision) -> bool {
        (self.uid.as_ref(), self.generation) == (Some(&revision.uid), Some(revision.generation))
    }

    /// An owner that has always been held has an entry too, if a start-up taint waits for it.
    pub fn has_followed(&self) -> bool {
        self.uid.is_some() || self.records().next().is_some()
    }

    pub fn owns_keys(&self) -> bool {
        !self.set.is_empty() || self.unknown.stand_in("set")
    }

    /// Whether the node has what the owner gives while its `when` is true, and so counts against
    /// its limit. A condition that is False is not among that.
    pub fn has_keys(&self) -> bool {
        let is_false = |key: &Key| {
            key.kind() == Kind::Condition
                && self.value_of(key).is_some_and(|it| Report::parse(it) == Report::FALSE)
        };
        self.uid.is_some() && !self.idle
            || !self.set.keys().all(is_false)
            || self.unknown.stand_in("set")
    }

    /// Whether there is nothing to remember about the owner.
    pub fn is_blank(&self) -> bool {
        !self.has_followed() && !self.limited && self.waiting.is_empty() && self.unknown.is_empty()
    }
}

impl Record {
    /// Whether `value`, or no value, is what the record's owners wish for.
    pub fn wishes(&self, value: Option<&str>) -> bool {
        match self {
            Self::Set(wished) | Self::Wanted(wished) => {
                value.is_some_and(|value| *wished == Fingerprint::of(value))
            }
            Self::Absent => value.is_none(),
        }
    }
}

impl Fingerprint {
    /// The most that the fingerprint of `value` takes in the ledger.
    pub fn bytes_for(value: &str) -> usize {
        const DIGEST: usize = r#"{"sha256":""}"#.len() + 64;
        if value.len() <= LONGEST_PLAIN { Value::from(value).to_string().len() } else { DIGEST }
    }

    pub fn of(value: &str) -> Self {
        if value.len() <= LONGEST_PLAIN {
            Self::Plain(value.to_owned())
        } else {
            Self::Digest { sha256: bookkeeping::sha256(value) }
        }
    }
}
