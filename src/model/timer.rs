//! The timers that delay an owner's changes.

use std::{
    fmt,
    time::{Duration, Instant},
};

use jiff::SignedDuration;

/// How slowly an owner acts on this node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// From a creation, an edit or a deletion until this node follows.
    pub turn: Duration,
    /// How long a claim must have been active before it counts.
    pub set_after: Duration,
    /// How long it must have been idle.
    pub clear_after: Duration,
    /// How long the verdict must have stood. A source asks for this only while what the verdict
    /// rests on has vanished, and may be about to return.
    pub grace: Duration,
}

/// A timer that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub timer: Timer,
    pub length: Duration,
    pub until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    Turn,
    SetAfter,
    ClearAfter,
    Grace,
    /// The owner was deleted, and a start-up taint waits in case it is made again.
    Replacement,
    /// The node has followed a rollout, and keeps its slot for a while.
    Soak,
}

/// Completes "it waits".
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = SignedDuration::from_secs_f64(self.length.as_secs_f64().ceil());
        match self.timer {
            Timer::Turn => {
                write!(f, "for this node's turn in its spread, {time:#} after the change")
            }
            Timer::SetAfter => write!(f, "until `when` has been true for {time:#} (setAfter)"),
            Timer::ClearAfter => write!(f, "until `when` has been false for {time:#} (clearAfter)"),
            Timer::Grace => write!(f, "for {time:#}, in case what has vanished returns"),
            Timer::Soak => {
                write!(f, "until the node has been healthy for {time:#}, and keeps its slot (soak)")
            }
            Timer::Replacement => {
                write!(f, "for {time:#} after its deletion, in case it is replaced")
            }
        }
    }
}
