//! The record, kept on the Node, of who set which key and what was there before.
//!
//! `docs/internals/ledger.md` is the format's contract. Every object keeps the fields and the kinds of key
//! that this release does not know, so that a rollback loses nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{status_records, unknown_keys::UnknownKeys};
use crate::model::{
    Key, Kind, Node, Owner, OwnerId, ProblemId, Reason, Revision, Standing, bookkeeping,
    condition::Report,
};

const VERSION: u64 = 1;
/// The longest value that is written out. No label or taint value is longer.
const LONGEST_PLAIN: usize = 63;
/// The Node's annotations share 256 KiB, and the log has every problem.
const NOTES_PER_OWNER: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    version: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: BTreeMap<OwnerId, Entry>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier: BTreeMap<Key, Earlier>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Note>,
    /// Those of `earlier` and `problems`.
    #[serde(skip)]
    unknown: UnknownKeys,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// What one owner has on the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
    /// Its condition is false.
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
    /// Keys that the owner gives, sweeps or takes over only at first, where that is still to be done.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub due: BTreeSet<Key>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    set: BTreeMap<Key, Fingerprint>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    wanted: BTreeMap<Key, Fingerprint>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    absent: BTreeSet<Key>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub waiting: BTreeSet<Key>,
    /// Those of the five fields above. They keep the entry in the ledger after its owner has gone.
    #[serde(skip)]
    unknown: UnknownKeys,
    #[serde(flatten)]
    rest: Map<String, Value>,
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

/// A problem, without its message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<OwnerId>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// The term of `healthy` that was false when a holder's problem began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug)]
pub enum Unreadable {
    Damaged(serde_json::Error),
    Newer { version: u64 },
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
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            version: std::num::NonZeroU64,
        }
        let header: Header = serde_json::from_str(text).map_err(Unreadable::Damaged)?;
        match header.version.get() {
            VERSION if status_records::may_be_in(text) => {
                Self::parse_rearranged(text).map_err(Unreadable::Damaged)
            }
            VERSION => serde_json::from_str(text)
                .or_else(|error| Self::parse_rearranged(text).map_err(|_| error))
                .map_err(Unreadable::Damaged),
            version => Err(Unreadable::Newer { version }),
        }
    }

    /// The slower way, for a ledger that has status keys or unknown ones.
    fn parse_rearranged(text: &str) -> serde_json::Result<Self> {
        let mut json: Value = serde_json::from_str(text)?;
        status_records::merge(&mut json)?;
        let unknown = UnknownKeys::cut_from(&mut json, &["earlier", "problems"]);
        let entries = json.get_mut("owners").and_then(Value::as_object_mut).into_iter().flatten();
        let fields = ["set", "wanted", "absent", "due", "waiting"];
        let mut by_owner: BTreeMap<String, UnknownKeys> = entries
            .map(|(owner, entry)| (owner.clone(), UnknownKeys::cut_from(entry, &fields)))
            .collect();
        let mut ledger = Self { unknown, ..serde_json::from_value(json)? };
        for (owner, entry) in &mut ledger.owners {
            entry.unknown = by_owner.remove(owner.as_str()).unwrap_or_default();
        }
        Ok(ledger)
    }

    /// The Node's, or an empty one if it has none that can be read.
    pub fn of(node: &Node) -> Self {
        node.get(&bookkeeping::ledger()).and_then(|text| Self::parse(text).ok()).unwrap_or_default()
    }

    /// The annotation's text. There is none after the last owner and the last unknown key.
    pub fn render(&self) -> Option<String> {
        const INFALLIBLE: &str = "every map in a ledger has string keys";
        if self.unknown_keys().next().is_none() && !self.has_status_keys() {
            return self.exists().then(|| serde_json::to_string(self).expect(INFALLIBLE));
        }
        let mut json = serde_json::to_value(self).expect(INFALLIBLE);
        self.unknown.put_back(&mut json);
        for (owner, entry) in &self.owners {
            entry.unknown.put_back(&mut json["owners"][owner.as_str()]);
        }
        if let Some(Value::Array(notes)) = json.get_mut("problems") {
            // The release that wrote them would spend a write on putting them in order again.
            notes.sort_by_cached_key(|note| {
                ["owner", "reason"].map(|field| note[field].as_str().map(str::to_owned))
            });
        }
        status_records::set_apart(&mut json);
        self.exists().then(|| json.to_string())
    }

    fn has_status_keys(&self) -> bool {
        let noted = self.problems.iter().filter_map(|note| note.key.as_ref());
        let mut keys =
            self.owners.values().flat_map(Entry::keys).chain(self.earlier.keys()).chain(noted);
        keys.any(|key| key.kind().is_of_status())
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

    /// The problem that keeps the agent from following `owner` at all. Such a problem has no key.
    pub fn why_held(&self, owner: &OwnerId) -> Option<&Note> {
        let is_of_all = |note: &&Note| note.key.is_none() && !note.has(Reason::ROLLOUT_UNHEALTHY);
        self.problems.iter().filter(is_of_all).find(|note| note.owner.as_ref() == Some(owner))
    }

    pub fn note_of(&self, owner: &OwnerId, reason: Reason) -> Option<&Note> {
        self.problems.iter().find(|note| note.owner.as_ref() == Some(owner) && note.has(reason))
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

    /// An owner that has always been held has an entry too, if a start-up taint waits for it.
    pub fn has_followed(&self, owner: &OwnerId) -> bool {
        let entry = self.owners.get(owner);
        entry.is_some_and(|entry| entry.uid.is_some() || entry.records().next().is_some())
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

    /// The notes for `problems`, and those of the present notes that are frozen.
    pub fn notes<'a>(
        &self,
        problems: impl Iterator<Item = &'a ProblemId>,
        is_frozen: impl Fn(&Note) -> bool,
    ) -> Vec<Note> {
        let present: BTreeMap<_, _> = self.problems.iter().map(|note| (note.id(), note)).collect();
        let mut notes: Vec<Note> = problems
            .map(|id| {
                let (owner, key) = (id.owner.clone(), id.key.clone());
                let (reason, rest) = (id.reason.name.into(), Map::new());
                let note = Note { owner, reason, key, term: None, rest };
                present.get(&note.id()).map(|&known| known.clone()).unwrap_or(note)
            })
            .chain(self.problems.iter().filter(|note| is_frozen(note)).cloned())
            .collect();
        notes.sort_by(|a, b| a.id().cmp(&b.id()));
        notes.dedup();
        notes
            .chunk_by(|a, b| a.owner == b.owner)
            .flat_map(|notes| notes.iter().take(self.room_for_notes(&notes[0].owner)).cloned())
            .collect()
    }

    /// Notes on unknown keys count towards the limit, as they did for the release that wrote them.
    fn room_for_notes(&self, owner: &Option<OwnerId>) -> usize {
        let owner = owner.as_ref().map(OwnerId::as_str);
        let notes = self.unknown.items("problems");
        NOTES_PER_OWNER.saturating_sub(notes.filter(|note| note["owner"].as_str() == owner).count())
    }
}

impl Note {
    pub fn is(&self, problem: &ProblemId) -> bool {
        self.id() == (&problem.owner, problem.reason.name, &problem.key)
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.reason == reason.name
    }

    /// Whether its cause may lie in what only the agent knows.
    pub fn may_bar_a_write(&self) -> bool {
        [Reason::KEY_REFUSED, Reason::KEY_GUARDED, Reason::FIGHT]
            .into_iter()
            .any(|reason| self.has(reason))
    }

    /// Whether it stands for all the owners that a [`crate::model::Limit`] leaves out.
    pub fn is_of_those_left_out(&self) -> bool {
        [Reason::NO_ROOM, Reason::OVERLOAD].into_iter().any(|reason| self.has(reason))
    }

    fn id(&self) -> (&Option<OwnerId>, &str, &Option<Key>) {
        (&self.owner, &self.reason, &self.key)
    }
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
        self.uid.is_none()
            && !self.limited
            && self.waiting.is_empty()
            && self.records().next().is_none()
            && self.unknown.is_empty()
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
