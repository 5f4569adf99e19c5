//! What bounds an owner across the fleet: its limit and its rollout. Each is a counting
//! [`Semaphore`], of which a node must hold a *slot* before it changes.

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::OwnerId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// A node holds its slot for as long as it has the owner's keys.
    Limit,
    /// A node holds its slot from before a change until it has been healthy for a while.
    Rollout,
}

impl Bound {
    pub const ALL: [Self; 2] = [Self::Limit, Self::Rollout];

    pub fn name(self) -> &'static str {
        match self {
            Self::Limit => "limit",
            Self::Rollout => "rollout",
        }
    }
}

/// It goes by its owner's name, so an owner that is deleted and made again has the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Semaphore {
    pub owner: OwnerId,
    pub bound: Bound,
    /// The nodes that share it, as a label selector: `zone=a` or `!zone`. None for all.
    pub group: Option<Arc<str>>,
}

/// "the limit of NodePolicy/hot for zone=a"
impl fmt::Display for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} of {}", self.bound.name(), self.owner)?;
        match self.group.as_deref().map(|group| (group, group.strip_prefix('!'))) {
            Some((_, Some(label))) => write!(f, " for nodes without {label}"),
            Some((group, None)) => write!(f, " for {group}"),
            None => Ok(()),
        }
    }
}

/// Where this node stands with one semaphore.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// The node's own slots have not been listed.
    #[default]
    Unknown,
    /// It has no slot, and nothing is known to stand in its way.
    Outside,
    /// It needs a slot, and has found them all taken.
    Full,
    /// It needs a slot, and the API server refuses in these words.
    Refused(Arc<str>),
    /// It has a slot, but not one that this run of the agent has just counted.
    Holds,
    /// It has made the slot with this UID, and has then counted no more than `size` holders.
    Admitted { slot: Arc<str>, size: u32 },
    /// A preview takes the slot for granted, and hands out the real ones afterwards.
    Assumed,
}

/// One semaphore, as an owner sets it for this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    pub semaphore: Semaphore,
    /// How many nodes may hold a slot.
    pub size: u32,
    pub standing: Standing,
}

impl Quota {
    pub fn is_held(&self) -> bool {
        matches!(self.standing, Standing::Holds | Standing::Admitted { .. })
    }

    /// Whether the node may make the change that takes a slot.
    pub fn admits(&self) -> bool {
        match self.standing {
            // A rollout's holder always follows, or a rollback could not reach it.
            Standing::Admitted { size, .. } => {
                size <= self.size || self.semaphore.bound == Bound::Rollout
            }
            Standing::Assumed => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub limit: Option<Quota>,
    pub rollout: Option<Rollout>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// Why this node may not even ask for a slot.
    pub closed: Option<Queue>,
    pub at_once: Option<Quota>,
    pub soak: Duration,
    /// What `healthy` says of this node. It is evaluated only while the node holds a slot.
    pub health: Option<Health>,
    /// A digest of the terms that say which nodes get the keys. If an edit leaves it as it was,
    /// a node that loses the keys does so for a reason of its own.
    pub selection: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Good,
    /// The `term` at fault, and the same in `words` that have the values it saw.
    Bad {
        term: String,
        words: String,
    },
    /// With the reason why `healthy` cannot be evaluated.
    Unknown(String),
}

/// What a node waits for, to keep an owner within its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Slot(Bound),
    Percent,
    Pause,
}

/// Completes "it waits".
impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slot(bound) => write!(f, "for a slot of its {}", bound.name()),
            Self::Percent => f.write_str("until rollout.percent includes the node"),
            Self::Pause => f.write_str("until its rollout is resumed"),
        }
    }
}

/// What a plan asks of one semaphore. A slot for which it asks nothing is due to be given back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// To be admitted as one of `size` holders, or as the holder of the slot with the UID `used`.
    Join { size: u32, used: Option<String> },
    /// The node has the keys already, so it takes a slot even beyond the bound.
    Occupy,
    /// To keep the slot that it has. `used` is the one under which it last changed.
    Stay { used: Option<String> },
}
