//! The two things that every layer with I/O takes from tokio: its clock, and tasks.

use std::time::Instant;

/// The simulation can stop this clock and wind it forward.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// A task that ends when its handle is dropped.
pub struct Task(pub tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
