//! The event loop: gather, plan, write, report. It wakes for an update or a deadline, and every
//! [`pass`] derives everything from the snapshot as it is then.

mod events;
mod offenders;
mod owner_check;
mod pass;
mod reporter;
#[cfg(test)]
mod simulation;
mod startup;
mod writer;

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::sync::watch;

use self::{
    events::Events, owner_check::OwnerCheck, pass::Rest, reporter::Reporter, startup::Startup,
    writer::Writer,
};
use crate::{
    chores::{Workers, Workplace, slots::SlotKeeper},
    cluster::Cluster,
    config::Config,
    feeds::Feeds,
    host,
    model::Reason,
    plan::Memory,
    runtime,
    snapshot::{Input, Snapshot, finalizer::Finalizers},
    sources::Enabled,
    telemetry::{log, service, stats::STATS},
};

/// How long `--once` waits for the API server, the Node and the owners.
pub const ONCE_PATIENCE: Duration = Duration::from_secs(15);

pub struct Agent<'a> {
    cluster: Cluster,
    node_name: &'a str,
    config: &'a Config,
    dry_run: bool,
    sources: Vec<Enabled<'a>>,
    snapshot: Snapshot,
    feeds: Feeds,
    writer: Writer,
    owner_check: OwnerCheck,
    startup: Startup,
    reporter: Reporter,
    events: Events,
    memory: Memory,
}

impl<'a> Agent<'a> {
    pub fn new(cluster: Cluster, node_name: &'a str, config: &'a Config, dry_run: bool) -> Self {
        let mut snapshot = Snapshot::default();
        snapshot.boot = host::facts::boot(&config.host_root);
        Self {
            node_name,
            config,
            dry_run,
            sources: config.sources.enabled(dry_run),
            snapshot,
            feeds: Feeds::new(cluster.clone(), &config.features_dir),
            events: Events::new(cluster.clone()),
            writer: Writer::new(cluster.clone()),
            owner_check: OwnerCheck::new(cluster.clone()),
            startup: Startup::default(),
            reporter: Reporter::default(),
            memory: Memory::default(),
            cluster,
        }
    }

    /// Runs until it is dropped.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let (mut workers, mut started) = (self.workers(false), false);
        loop {
            let (rest, news) = self.step(&mut workers).await;
            if rest.unfinished.is_none() && !std::mem::replace(&mut started, true) {
                log::status(&format!("Watching Node/{} and its owners.", self.node_name));
            }
            self.publish(&rest, workers.slots.problem());
            self.wait(rest.until, news).await;
        }
    }

    /// Brings the Node up to date, lets the chores finish, and returns.
    pub async fn run_once(mut self) -> anyhow::Result<()> {
        let (mut workers, mut give_up) = (self.workers(true), runtime::now() + ONCE_PATIENCE);
        loop {
            let (mut rest, news) = self.step(&mut workers).await;
            // No later run would find a timer further on, so this one stays for it.
            if let Some((owner, wait)) = self.reporter.longest_wait() {
                give_up = give_up.max(wait.until + ONCE_PATIENCE);
                rest.unfinished.get_or_insert_with(|| format!("{owner} waits {wait}"));
            }
            if let Some(until) = self.startup.kubelet_wait() {
                give_up = give_up.max(until + ONCE_PATIENCE);
                rest.unfinished.get_or_insert_with(|| "the kubelet has only just started".into());
            }
            let Some(why) = rest.unfinished.or(workers.unfinished().map(str::to_owned)) else {
                self.events.flush().await;
                return workers.finish().await;
            };
            let patience = ONCE_PATIENCE.as_secs();
            anyhow::ensure!(runtime::now() < give_up, "gave up after {patience} s: {why}");
            self.wait(Some(rest.until.map_or(give_up, |until| until.min(give_up))), news).await;
        }
    }

    fn workers(&self, once: bool) -> Workers<'a> {
        let workplace = Workplace {
            cluster: self.cluster.clone(),
            node_name: self.node_name.to_owned(),
            host_root: self.config.host_root.clone(),
            features_dir: self.config.features_dir.clone(),
            state_dir: self.config.state_dir.clone(),
            observe: false,
            once,
            node_is_current: watch::Sender::new(false),
            news: watch::Sender::new(()),
        };
        // `--once` may be a trial beside the running agent, whose inventory it must not overwrite.
        let publishes = self.config.inventory && !self.dry_run && !once;
        let slots = SlotKeeper::new(workplace.clone(), self.config.slots.clone());
        Workers::new(workplace, &self.sources, slots)
            .with_inventory(publishes.then(|| self.config.published()))
    }

    /// Also returns what ends once a chore has a result that this pass has not seen.
    async fn step(
        &mut self,
        workers: &mut Workers<'_>,
    ) -> (Rest, impl Future<Output = ()> + use<>) {
        self.gather().await;
        self.snapshot.clock = Timestamp::now();
        let results = workers.sync(&self.config.context(self.node_name, &self.snapshot));
        self.snapshot.set_chore_results(results);

        let news = workers.news();
        workers.set_node_is_current(false);
        let rest = self.pass(&workers.slots).await;
        workers.set_node_is_current(rest.node_is_current);
        (rest, news)
    }

    /// Starts and stops feeds, so that they are those that the sources need now.
    async fn gather(&mut self) {
        let Self { node_name, config, sources, snapshot, feeds, .. } = self;
        let wanted = |snapshot: &Snapshot| config.context(node_name, snapshot).inputs(sources);
        let start = async |input: &Input| {
            feeds.start(input.clone());
            Ok::<_, Infallible>(None)
        };
        let Ok(()) = snapshot.gather(wanted, start).await;
        feeds.stop_unasked(snapshot);
    }

    async fn wait(&mut self, until: Option<Instant>, news: impl Future<Output = ()>) {
        let awaits_versions = self.writer.awaits_a_version()
            || self.owner_check.awaits_versions()
            || self.is_a_finalizer_due();
        let changed = async {
            tokio::select! {
                biased;
                () = news => {}
                () = self.feeds.changed(&mut self.snapshot, awaits_versions) => {}
            }
        };
        service::idle(until, changed).await;
    }

    /// Its patch carries the owner's version, which the worker gets only at a pass.
    fn is_a_finalizer_due(&self) -> bool {
        let context = self.config.context(self.node_name, &self.snapshot);
        self.sources.iter().filter(|it| it.source.finalized_kind().is_some()).any(|it| {
            it.source.chores(&context).get().is_some_and(|Finalizers(due)| !due.is_empty())
        })
    }

    /// For systemd, the probes and the metrics.
    fn publish(&self, rest: &Rest, slot_problem: Option<Reason>) {
        service::report(&self.summary(rest));
        let failing: Vec<_> = self.feeds.failing().collect();
        let lacks_a_watch = failing.iter().any(|input| matches!(input, Input::Objects(_)));
        let cannot_write = self.writer.problem().or(self.owner_check.problem());
        service::set_ready(!self.feeds.starting && !lacks_a_watch && cannot_write.is_none());

        let set_health = |source, is_healthy: bool| {
            STATS.source_healthy.get_or_create(&[("source", source)]).set(is_healthy.into());
        };
        set_health("node", !failing.contains(&&Input::node(self.node_name)));
        let context = self.config.context(self.node_name, &self.snapshot);
        for Enabled { name, source, .. } in &self.sources {
            let requested = self.snapshot.requested_by(name).cloned();
            let fails = || {
                source
                    .inputs(&context)
                    .into_iter()
                    .chain(requested)
                    .any(|own| failing.contains(&&own))
            };
            set_health(name, failing.is_empty() || !fails());
        }
        let problems = self.reporter.problems().chain(self.feeds.problems(&self.snapshot));
        STATS.set_active_problems(
            problems.chain(cannot_write).chain(slot_problem).map(|reason| reason.name),
        );
    }

    fn summary(&self, rest: &Rest) -> String {
        let name = self.node_name;
        match (&rest.unfinished, self.reporter.summary()) {
            (Some(why), _) => format!("Not up to date: {why}."),
            (None, Some(remark)) => format!("Watching Node/{name}, {remark}."),
            (None, None) => format!("Node/{name} is up to date."),
        }
    }
}
