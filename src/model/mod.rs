//! The data that every layer shares.
//!
//! A [`Node`] has *keys*: labels, annotations, taints, extended resources and conditions. An
//! [`Owner`] is an object of the cluster that asks for keys. Its [`Verdict`] says where it stands on
//! this node. If it selects the node, it has a [`Claim`], with one [`Wish`] for each key. If its
//! claim is not known, or is not to count yet, it has a [`Hold`] instead. A [`Problem`] is something
//! that a person has to put right.

pub mod bookkeeping;
mod claim;
pub mod condition;
mod hold;
mod key;
mod node;
mod owner;
mod problem;
mod quantity;
pub mod resource;
pub mod settings;
mod slot;
pub mod spelling;
pub mod syntax;
mod timer;

pub use self::{
    claim::{Claim, Mode, Recurrence, Wish},
    hold::{Hold, HoldReason, Limit, Taints},
    key::{Effect, Key, Keys, Kind, annotation_bytes, excerpt, put, taints},
    node::{Edits, Node},
    owner::{Owner, OwnerId, Rank, Revision, Verdict},
    problem::{Problem, ProblemId, Reason},
    quantity::Quantity,
    slot::{Bound, Bounds, Health, Need, Queue, Quota, Rollout, Semaphore, Standing},
    timer::{Pace, Timer, Wait},
};
