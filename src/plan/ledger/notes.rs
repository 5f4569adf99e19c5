//! What the ledger records of problems.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Ledger;
use crate::model::{Key, OwnerId, ProblemId, Reason};

/// The Node's annotations share 256 KiB, and the log has every problem.
const NOTES_PER_OWNER: usize = 8;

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

impl Note {
    pub fn is(&self, problem: &ProblemId) -> bool {
        self.id() == (&problem.owner, problem.reason.name, &problem.key)
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.reason == reason.name
    }

    /// Whether it may keep a key from being written for a cause that only the agent knows.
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

impl Ledger {
    /// The problem that keeps the agent from following `owner` at all. Such a problem has no key.
    pub fn why_held(&self, owner: &OwnerId) -> Option<&Note> {
        let is_of_all = |note: &&Note| note.key.is_none() && !note.has(Reason::ROLLOUT_UNHEALTHY);
        self.problems.iter().filter(is_of_all).find(|note| note.owner.as_ref() == Some(owner))
    }

    pub fn note_of(&self, owner: &OwnerId, reason: Reason) -> Option<&Note> {
        self.problems.iter().find(|note| note.owner.as_ref() == Some(owner) && note.has(reason))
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
        // Notes on unknown keys count towards the limit, as they did for the release that wrote them.
        let mut counts = BTreeMap::<_, usize>::new();
        for note in self.unknown.items("problems") {
            *counts.entry(note["owner"].as_str()).or_default() += 1;
        }
        let room = |owner: &Option<OwnerId>| {
            let taken = counts.get(&owner.as_ref().map(OwnerId::as_str));
            NOTES_PER_OWNER.saturating_sub(taken.copied().unwrap_or(0))
        };
        notes
            .chunk_by(|a, b| a.owner == b.owner)
            .flat_map(|notes| notes.iter().take(room(&notes[0].owner)).cloned())
            .collect()
    }
}
