//! One key's change in a patch, told for people.

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::model::{Key, OwnerId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Set,
    /// Undo another writer's change to a key that is ours.
    Repair,
    /// Remove a key that is ours and no longer claimed.
    Release,
    /// Put back the value that was there first.
    Restore,
    /// Remove a key that an owner wants absent.
    Remove,
    /// Remove a start-up taint.
    Lift,
    /// Remove a key that no owner accounts for, with the source's reason.
    Sweep(String),
}

impl Action {
    pub const NAMES: [&str; 7] = ["set", "repair", "release", "restore", "remove", "lift", "sweep"];

    /// The value of the log's `action` field.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Set => "set",
            Self::Repair => "repair",
            Self::Release => "release",
            Self::Restore => "restore",
            Self::Remove => "remove",
            Self::Lift => "lift",
            Self::Sweep(_) => "sweep",
        }
    }

    fn past_tense(&self) -> &'static str {
        match self {
            Self::Set => "Set",
            Self::Repair => "Repaired",
            Self::Release => "Released",
            Self::Restore => "Restored",
            Self::Remove => "Removed",
            Self::Lift => "Lifted",
            Self::Sweep(_) => "Swept",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub key: Key,
    pub from: Option<String>,
    pub to: Option<String>,
    pub action: Action,
    pub owner: Option<OwnerId>,
}

/// The form in reports.
impl Serialize for Change {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { key, from, to, action, owner } = self;
        let (action, owner) = (action.name(), owner.as_ref().map(ToString::to_string));
        json!({"key": key, "from": from, "to": to, "action": action, "owner": owner}).serialize(out)
    }
}

impl Change {
    /// "Set label a=b for NodePolicy/p."
    pub fn done(&self) -> String {
        self.sentence(self.action.past_tense())
    }

    /// "Would set label a=b for NodePolicy/p."
    pub fn foreseen(&self) -> String {
        self.sentence(&format!("Would {}", self.action.name()))
    }

    fn sentence(&self, verb: &str) -> String {
        let object = match (&self.from, &self.to) {
            (Some(from), Some(to)) => self.key.as_changed(from, to),
            (None, Some(to)) => self.key.with_value(to),
            (_, None) => self.key.to_string(),
        };
        match (&self.action, &self.owner) {
            (Action::Sweep(why), _) => format!("{verb} {object}, because {why}."),
            (_, Some(owner)) => format!("{verb} {object} for {owner}."),
            (_, None) => format!("{verb} {object}."),
        }
    }
}
