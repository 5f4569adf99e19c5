//! Looks at a path away from the runtime's one thread, which a hung mount would stop.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    thread,
};

use anyhow::{Result, ensure};
use tokio::sync::{Semaphore, oneshot};

use crate::snapshot::checks::Reading;

/// Twice the checks that a node runs. Only edits that name ever new paths on a hung mount reach it.
const MOST_THREADS: usize = 128;

/// A thread that hangs cannot be ended. It keeps its path's one permit, so no other joins it.
static PERMITS: Mutex<BTreeMap<(PathBuf, PathBuf), Weak<Semaphore>>> = Mutex::new(BTreeMap::new());

pub async fn run(
    root: &Path,
    path: &Path,
    look: impl FnOnce(&Path, &Path) -> Result<Reading> + Send + 'static,
) -> Result<Reading> {
    let (root, path) = (root.to_owned(), path.to_owned());
    let permit = permits(&root, &path)?.acquire_owned().await?;
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().spawn(move || {
        let _ = sender.send(look(&root, &path));
        drop(permit);
    })?;
    receiver.await?
}

fn permits(root: &Path, path: &Path) -> Result<Arc<Semaphore>> {
    let mut all = PERMITS.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|_, permits| permits.strong_count() > 0);
    let key = (root.to_owned(), path.to_owned());
    if let Some(permits) = all.get(&key).and_then(Weak::upgrade) {
        return Ok(permits);
    }
    ensure!(all.len() < MOST_THREADS, "{MOST_THREADS} other paths hang. Check the host's mounts");
    let permits = Arc::new(Semaphore::new(1));
    all.insert(key, Arc::downgrade(&permits));
    Ok(permits)
}
