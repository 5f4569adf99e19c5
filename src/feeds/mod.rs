//! A feed is a task that keeps the answer to one input current, and says so whenever it is not.

mod checks;
mod facts;
mod metrics;
mod objects;
mod revisions;
mod running;

use tokio::sync::mpsc::Sender;

pub use self::running::Feeds;
use crate::{
    model::{Problem, Reason},
    snapshot::{
        Answer, Meta, Stored,
        facts::{Fact, Part},
    },
};

pub enum Update {
    /// The complete answer. `Put` and `Gone` follow only this.
    Answer(Answer),
    /// There are no objects, because their CRD is confirmed absent.
    Undefined,
    Put(Stored),
    /// An object has a new version, and nothing else that is read of it has changed.
    Version(Meta),
    Gone(Meta),
    /// Unknown for a moment, for an ordinary reason.
    Pending,
    Failed(Outage),
    /// The same, with an answer that says which of its parts are unknown for that.
    Degraded(Outage, Answer),
}

pub struct Outage {
    /// What is at fault. Feeds that name the same thing and reason share one problem.
    pub culprit: String,
    pub problem: Problem,
}

impl Outage {
    /// `attempt` completes "Cannot".
    pub fn new(culprit: String, reason: Reason, attempt: &str, cause: &str, cure: &str) -> Self {
        let message = format!(
            "Cannot {attempt}, so the keys that depend on that stay as they are: {cause}. {cure}"
        );
        Self { culprit, problem: Problem::new(None, reason, None, message) }
    }
}

/// Logs a problem as it begins.
type Report = fn(&Problem);
/// Gives the form in which a fact is kept from one reading to the next.
type Pack = fn(Part, Fact) -> Fact;

/// Where a feed sends its updates.
pub struct Outlet {
    /// Tells the receiver's feeds apart.
    pub tag: u64,
    pub updates: Sender<(u64, Update)>,
    pub report: Report,
    pub pack: Pack,
}

impl Outlet {
    pub async fn send(&self, update: Update) {
        // The receiver goes only when the agent stops, which ends the feed too.
        let _ = self.updates.send((self.tag, update)).await;
    }
}
