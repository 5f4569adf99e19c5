//! Runs one check once. All that it tells is a status, a presence or an amount, and never content.

mod mounts;
mod network;
mod paths;
#[cfg(test)]
mod tests;
mod threads;

use std::{path::Path, time::Duration};

use tokio::time::{Instant, timeout};

use crate::{
    model::settings::Timeout,
    snapshot::checks::{Check, Reading, Target},
};

/// A deadline that is noticed this late says that the agent was held up, and nothing of the target.
const STALL: Duration = Duration::from_millis(500);

pub async fn run(root: &Path, check: &Check) -> Reading {
    for _ in 0..2 {
        let started = Instant::now();
        match timeout(check.timeout, look(root, &check.target)).await {
            Ok(reading) => return reading,
            Err(_) if started.elapsed() < check.timeout + STALL => break,
            Err(_) => {}
        }
    }
    let why = format!("no answer within {}", Timeout(check.timeout));
    match check.target {
        Target::Http(..) => Reading::Http(Err(why)),
        Target::Tcp(_) => Reading::Tcp(Err(why)),
        // A mount that hangs says neither that a file is gone nor how much room there is.
        Target::File(_) | Target::Filesystem(_) => {
            Reading::Unknown(format!("{why}. Check the host's mounts, and the kernel's log"))
        }
    }
}

async fn look(root: &Path, target: &Target) -> Reading {
    let reading = match target {
        Target::Http(address, path) => network::http(*address, path).await,
        Target::Tcp(address) => network::tcp(*address).await,
        Target::File(path) => threads::run(root, path, paths::file).await,
        Target::Filesystem(path) => threads::run(root, path, paths::filesystem).await,
    };
    reading.unwrap_or_else(|error| Reading::Unknown(format!("{error:#}")))
}
