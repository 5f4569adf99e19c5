//! Runs one check at its interval.

use std::path::PathBuf;

use tokio::time::sleep;

use super::{Outlet, Update};
use crate::{
    cluster::between,
    host,
    snapshot::{Answer, checks::Check},
};

/// The first run is at once, because the policy is held until then. The jitter parts the later ones.
pub async fn follow(root: PathBuf, check: Check, outlet: Outlet) {
    let mut last = None;
    loop {
        let reading = host::checks::run(&root, &check).await;
        if last.as_ref() != Some(&reading) {
            outlet.send(Update::Answer(Answer::Check(last.insert(reading).clone()))).await;
        }
        sleep(between(check.interval.mul_f64(0.9), check.interval.mul_f64(1.1))).await;
    }
}
