//! Writes other than the Node patch. A source asks for a [chore](crate::snapshot::Chore), and a
//! [`Worker`] does it in tasks of its own, so that it never delays a pass.

pub mod finalizer;
#[cfg(target_os = "linux")]
mod inventory;
#[cfg(target_os = "linux")]
mod lvms;
pub mod lvms_departures;
#[cfg(target_os = "linux")]
mod running;
pub mod slots;

use std::path::PathBuf;

use futures::future::{LocalBoxFuture, ok};
use tokio::sync::watch;

#[cfg(target_os = "linux")]
pub use self::running::Workers;
use crate::{
    cluster::Cluster,
    model::Node,
    snapshot::{ChoreResult, Chores},
};

/// Each enabled source has one worker of each type. It is idle until the source asks for its chore.
trait Worker {
    /// Called before every pass. Starts and stops tasks, and returns the result for that pass.
    /// Results are kept by type, so an idle worker must return None, or it hides a busy one's.
    fn sync(&mut self, chores: &Chores, node: Option<&Node>) -> Option<ChoreResult>;

    /// Why `run --once` may not exit yet, as of the last [`Self::sync`].
    fn unfinished(&self) -> Option<&'static str> {
        None
    }

    /// What `run --once` does last.
    fn finish(&self) -> LocalBoxFuture<'_, anyhow::Result<()>> {
        Box::pin(ok(()))
    }
}

/// What a worker has of the agent.
#[derive(Clone)]
pub struct Workplace {
    pub cluster: Cluster,
    pub node_name: String,
    pub host_root: PathBuf,
    pub features_dir: PathBuf,
    pub state_dir: PathBuf,
    /// The source only logs what it would do.
    pub observe: bool,
    /// The agent exits once the Node is up to date, so a task that waits for minutes is of no use.
    pub once: bool,
    /// Whether every owner is known and has its labels on the Node, so that a selector can be trusted.
    pub node_is_current: watch::Sender<bool>,
    /// A task sends on this when its result has changed, which makes a pass.
    pub news: watch::Sender<()>,
}
