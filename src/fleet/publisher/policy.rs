//! One generation of one NodePolicy: the status that it has, the one that it should have, and the
//! write between them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cure,
    metrics::METRICS,
    schedule::{Difference, Schedule},
    summary::{Phase, Subject, Summary},
    warn,
};
use crate::{
    cluster::{Backoff, Cluster, Failure, events::event},
    fleet::tally::OwnerStatus,
    model::{OwnerId, Reason},
    runtime,
    snapshot::{Meta, Resource},
    sources::{
        policy::{self, status::Status},
        schema::check::Flaw,
    },
    telemetry::log,
};

/// A watch that has not shown a write by then has gone silent.
const ECHO: Duration = Duration::from_secs(20);

pub struct Policy {
    /// The epoch that began with this generation. Forecasts from before it say nothing of it.
    pub epoch: u64,
    meta: Meta,
    subject: Subject,
    stored: Status,
    summary: Option<Summary>,
    schedule: Schedule,
    /// While `meta` is known to be outdated: by when the watch must have brought the next version.
    echo_deadline: Option<Instant>,
    /// After a write that failed: when to try again, and why it failed.
    retry: Option<(Instant, String)>,
    backoff: Backoff,
    /// The reason in the last Event.
    announced: Option<String>,
}

impl Policy {
    pub fn new(meta: Meta, json: &str, epoch: u64, is_enforced: bool) -> Self {
        let parsed = policy::query().store(&meta, json);
        let object: Value = json.parse().unwrap_or_default();
        let checked = policy::validate::check_expressions(&object["spec"]);
        let first = |all: &[Flaw]| all.first().map(|it| format!("{}: {}", it.field, it.message));
        let subject = Subject {
            mistake: first(&checked.errors),
            warning: first(&checked.warnings),
            generation: meta.generation,
            is_terminating: meta.is_terminating(),
            is_dry_run: parsed.as_ref().is_some_and(policy::is_dry_run),
            is_enforced,
            why_unreadable: parsed.as_ref().and_then(policy::why_unreadable),
        };
        let (summary, schedule, echo_deadline, retry, backoff, announced) = Default::default();
        let stored = status_in(json);
        Self {
            epoch,
            meta,
            subject,
            stored,
            summary,
            schedule,
            echo_deadline,
            retry,
            backoff,
            announced,
        }
    }

    pub fn id(&self) -> OwnerId {
        policy::RESOURCE.owner(&self.meta)
    }

    pub fn is_same_generation(&self, meta: &Meta) -> bool {
        let identity = |it: &Meta| (it.generation, it.is_terminating());
        self.meta.uid == meta.uid && identity(&self.meta) == identity(meta)
    }

    /// Takes another version of the same generation.
    pub fn update(&mut self, meta: Meta, json: &str) {
        let stored = status_in(json);
        if stored != self.stored {
            self.schedule.note_write(runtime::now());
        }
        (self.meta, self.stored, self.echo_deadline) = (meta, stored, None);
    }

    pub fn summarise(&mut self, owner: &OwnerStatus, unread: &[Arc<str>], now: Instant) {
        let summary = Summary::of(&self.subject, owner, unread, &self.stored);
        let difference = Difference::between(&self.stored, &summary);
        if difference.is_none() {
            self.retry = None;
        }
        if self.echo_deadline.is_none() {
            self.schedule.note(&summary, difference, now);
        }
        self.summary = Some(summary);
    }

    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    pub fn echo_deadline(&self) -> Option<Instant> {
        self.echo_deadline
    }

    pub fn fault(&self) -> Option<&str> {
        self.retry.as_ref().map(|(_, why)| why.as_str())
    }

    /// When to write, if the status is not as it should be.
    pub fn due(&self, pace: Duration) -> Option<Instant> {
        let due = self.schedule.due(pace).filter(|_| self.echo_deadline.is_none())?;
        Some(self.retry.as_ref().map_or(due, |(retry, _)| due.max(*retry)))
    }

    /// Returns whether the server has answered.
    pub async fn write(&mut self, cluster: &Cluster) -> bool {
        let Some(summary) = self.summary.clone() else { return true };
        // With the version, the server refuses the write if the policy or its status has changed.
        let patch = json!({
            "metadata": {"resourceVersion": self.meta.resource_version},
            "status": summary.status(&self.stored, Timestamp::now()),
        });
        match cluster.patch_status(policy::RESOURCE, &self.meta.name, &patch, false).await {
            Ok(meta) => {
                METRICS.writes.inc();
                let (now, is_new) =
                    (runtime::now(), meta.resource_version != self.meta.resource_version);
                (self.echo_deadline, self.retry) = (is_new.then(|| now + ECHO), None);
                self.backoff = Backoff::default();
                if self.schedule.note_own_write(now) {
                    self.report_rival();
                }
                self.announce(cluster, &summary).await;
            }
            Err(failure) if failure.code() == Some(409) => {
                self.echo_deadline = Some(runtime::now() + ECHO);
            }
            Err(failure) => {
                self.fail(&failure);
                return failure.code().is_some();
            }
        }
        true
    }

    fn fail(&mut self, failure: &Failure) {
        METRICS.write_failures.inc();
        let message =
            format!("Cannot write the status of {}: {failure}. {}", self.id(), cure(failure));
        if self.fault() != Some(&message) {
            warn(failure.diagnosis().0, message.clone());
        }
        self.retry = Some((runtime::now() + self.backoff.after(failure), message));
    }

    fn report_rival(&self) {
        let message = format!(
            "The status of {} does not stay as it is written, so it is corrected ever more slowly. \
             Look for a second publisher with another configuration or of another release.",
            self.id()
        );
        warn(Reason::FIGHT, message);
    }

    /// An Event as it becomes Ready or Stalled. Of two publishers, only the one that wrote makes it.
    async fn announce(&mut self, cluster: &Cluster, summary: &Summary) {
        let Summary { generation, phase, reason, message, .. } = summary;
        let was_so = self.stored.true_condition(*generation).is_some_and(|it| it.reason == *reason);
        if *phase == Phase::Reconciling || was_so || self.announced.as_ref() == Some(reason) {
            return;
        }
        self.announced = Some(reason.clone());
        log::status(&format!("{} is {} ({reason}). {message}", self.id(), phase.name()));
        let Resource { group, versions, kind, .. } = policy::RESOURCE;
        let about = json!({
            "apiVersion": format!("{group}/{}", versions[0]),
            "kind": kind,
            "name": self.meta.name,
            "uid": self.meta.uid,
        });
        let source = json!({"component": "nodeward-publisher"});
        let severity = if *phase == Phase::Stalled { "Warning" } else { "Normal" };
        cluster.create_event(&event(about, source, severity, reason, message)).await;
    }
}

/// One that cannot be read is as good as none.
fn status_in(json: &str) -> Status {
    #[derive(Deserialize)]
    struct Object {
        status: Status,
    }
    serde_json::from_str(json).map(|Object { status }| status).unwrap_or_default()
}
