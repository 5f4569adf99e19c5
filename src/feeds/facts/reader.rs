//! Reads the host away from the runtime's one thread, where a large sysfs would delay a pass and
//! a dead mount or device would stop the agent.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use anyhow::Result;
use tokio::sync::{Semaphore, oneshot};

use crate::snapshot::facts::Part;

/// A thread that hangs cannot be ended, and outlasts its feed. It keeps its part's one permit, so
/// the feeds that come after it start no other.
static PERMITS: Mutex<BTreeMap<(PathBuf, Part), Arc<Semaphore>>> = Mutex::new(BTreeMap::new());

/// The thread is our own, because tokio's pool would keep it alive afterwards.
pub async fn in_thread<T: Send + 'static>(
    root: PathBuf,
    part: Part,
    read: impl FnOnce(&Path) -> T + Send + 'static,
) -> Result<T> {
    let permits = (PERMITS.lock().unwrap_or_else(PoisonError::into_inner))
        .entry((root.clone(), part))
        .or_insert_with(|| Semaphore::new(1).into())
        .clone();
    let (permit, (sender, receiver)) = (permits.acquire_owned().await?, oneshot::channel());
    thread::Builder::new().spawn(move || {
        let _ = sender.send(read(&root));
        drop(permit);
    })?;
    Ok(receiver.await?)
}
