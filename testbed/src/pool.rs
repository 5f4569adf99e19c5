//! Control planes that tests take turns on, because starting one costs more than most tests do.
//!
//! A test has its control plane to itself. What it starts there runs in a sandbox of its own, which
//! ends with the test. Before the next test gets the control plane, `reset` undoes what was stored.

use std::{
    mem,
    ops::Deref,
    path::Path,
    sync::{Mutex, TryLockError},
    thread,
};

use anyhow::Result;

use crate::{ControlPlane, note, pause, reset::Baseline, sandbox::Sandbox};

/// It grows to as many control planes as are in use at once. They end when this process does.
pub struct Pool {
    nodeward: &'static str,
    idle: Mutex<Vec<Reusable>>,
    /// Held during a start. Many starts at once would slow each other until their deadlines pass.
    starting: Mutex<()>,
}

struct Reusable {
    plane: ControlPlane,
    baseline: Baseline,
}

/// A control plane that goes back to its pool when this is dropped.
pub struct Borrowed<'a> {
    pool: &'a Pool,
    /// It is taken out only at the end.
    reusable: Option<Reusable>,
}

impl Pool {
    /// `nodeward` is the path of the binary.
    pub const fn new(nodeward: &'static str) -> Self {
        Self { nodeward, idle: Mutex::new(Vec::new()), starting: Mutex::new(()) }
    }

    /// A control plane in the state in which [`ControlPlane::bare`] returns one.
    pub fn borrow(&self) -> Result<Borrowed<'_>> {
        loop {
            if let Some(used) = self.take_idle() {
                match used.plane.reset(&used.baseline) {
                    Ok(()) => return Ok(Borrowed { pool: self, reusable: Some(used) }),
                    Err(why) => note(&format!("a control plane is replaced: {why:#}")),
                }
                continue;
            }
            match self.starting.try_lock() {
                // Another test may give one back before that start is over.
                Err(TryLockError::WouldBlock) => pause()?,
                // A lock that a panic has poisoned is held all the same.
                _turn => return Ok(Borrowed { pool: self, reusable: Some(self.start()?) }),
            }
        }
    }

    fn take_idle(&self) -> Option<Reusable> {
        self.idle.lock().unwrap().pop()
    }

    fn start(&self) -> Result<Reusable> {
        let mut plane = ControlPlane::bare(Path::new(self.nodeward))?;
        let baseline = plane.baseline()?;
        plane.servers = Some(mem::replace(&mut plane.sandbox, Sandbox::new()?));
        Ok(Reusable { plane, baseline })
    }
}

impl Borrowed<'_> {
    /// Ends the control plane, so that no other test gets it.
    pub fn discard(mut self) {
        self.reusable = None;
    }
}

impl Deref for Borrowed<'_> {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.reusable.as_ref().expect("it is there until the drop").plane
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let Some(mut used) = self.reusable.take() else { return };
        if thread::panicking() || !used.plane.is_reusable() {
            return;
        }
        // Dropping the test's sandbox kills whatever it left running. It also removes kubectl's
        // and Helm's caches, which would remember the test's CRDs.
        if let Ok(next) = Sandbox::new() {
            used.plane.sandbox = next;
            self.pool.idle.lock().unwrap().push(used);
        }
    }
}
