//! The runtime's clock, which the simulation can stop and wind forward.

use std::time::Instant;

pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
