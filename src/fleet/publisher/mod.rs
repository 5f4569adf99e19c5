//! `nodeward status`, kept running and written to each NodePolicy.
//!
//! - [`watches`] bring each change of a Node, a policy or another object that forecasts read.
//! - [`nodes`] keeps every Node and the tally, so that an edit of a policy needs no list.
//! - [`summary`] turns a policy's part of the tally into a status, and [`schedule`] says when that
//!   is worth a write.
//! - [`policy`] is what is known of one policy, and makes the write.
//!
//! A session lasts from one list of everything to the first error of any watch. Nothing outlives it
//! but what the statuses themselves say, and between two sessions nothing is written.

pub mod metrics;
mod nodes;
mod policy;
mod schedule;
mod session;
mod summary;
#[cfg(test)]
mod tests;
mod watches;

use std::{convert::Infallible, future::pending, time::Duration};

use self::session::Session;
use super::objects::Proposal;
use crate::{
    cluster::{Backoff, Cluster, Failure},
    config::Config,
    model::{Problem, Reason},
    runtime,
    telemetry::{log, service},
};

/// A session that lasted this long was real progress, and resets the back-off.
const HEALTHY: Duration = Duration::from_mins(1);

/// Runs until it is dropped.
pub async fn run(cluster: &Cluster, config: &Config) -> Infallible {
    let (proposal, mut backoff, mut said) =
        (Proposal::default(), Backoff::default(), String::new());
    loop {
        set_fault(Some("Reading the Nodes and the policies."));
        let (started, mut session) = (runtime::now(), Session::new(cluster, config, &proposal));
        let Err(error) = session.run().await;
        if session.has_counted() {
            said.clear();
        }
        drop(session);
        if started.elapsed() > HEALTHY {
            backoff = Backoff::default();
        }
        let failure = error.downcast_ref().cloned();
        let failure = failure.unwrap_or_else(|| Failure::Transport(error.to_string()));
        let message = format!("No status is written for now: {error:#}. {}", cure(&failure));
        set_fault(Some(&message));
        metrics::set_policies([]);
        if message != said {
            warn(failure.diagnosis().0, message.clone());
            said = message;
        }
        service::idle(Some(runtime::now() + backoff.after(&failure)), pending()).await;
    }
}

/// For the probes and the metrics: why the statuses may be out of date, if they may.
fn set_fault(fault: Option<&str>) {
    service::report(fault.unwrap_or("Each NodePolicy's status is kept current."));
    service::set_ready(fault.is_none());
    metrics::METRICS.healthy.set(fault.is_none().into());
}

fn warn(reason: Reason, message: String) {
    log::problem(&Problem::new(None, reason, None, message));
}

fn cure(failure: &Failure) -> &'static str {
    match failure.code() {
        Some(401) => "Check the publisher's credentials.",
        Some(403) => "Grant the publisher that permission.",
        Some(404) => {
            "Install the CRD with its status: set publisher.enabled in the chart, or apply `nodeward crd`."
        }
        _ => failure.diagnosis().1,
    }
}
