//! The event loop: gather, plan, write, report. It wakes for a watch event or a deadline, and
//! every pass derives everything from the snapshot as it is then.

mod duties;
mod events;
mod offenders;
mod reporter;
#[cfg(test)]
mod simulation;
mod writer;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use self::{
    duties::Duties,
    events::Events,
    reporter::Reporter,
    writer::{Freshness, Setback, Writer},
};
use crate::{
    cluster::Cluster,
    config::Config,
    feeds::Inputs,
    model::Node,
    plan,
    plan::{Memory, Situation, Standstill},
    runtime,
    snapshot::{Input, Object, Query},
    sources::{Context, Enabled},
    telemetry::{log, service, stats::STATS},
};

/// How long `--once` waits for the API server, the Node and the owners.
pub const ONCE_PATIENCE: Duration = Duration::from_secs(15);

pub struct Agent<'a> {
    node_name: &'a str,
    config: &'a Config,
    sources: Vec<Enabled<'a>>,
    duties: Duties<'a>,
    inputs: Inputs,
    writer: Writer,
    reporter: Reporter,
    events: Events,
    memory: Memory,
}

/// How a pass ended.
struct Rest {
    /// When to run another even if nothing happens.
    until: Option<Instant>,
    /// Why the Node is not yet as it should be.
    unfinished: Option<String>,
}

impl Rest {
    fn unfinished(why: impl Into<String>, until: Option<Instant>) -> Self {
        Self { until, unfinished: Some(why.into()) }
    }
}

impl<'a> Agent<'a> {
    pub fn new(cluster: Cluster, node_name: &'a str, config: &'a Config, dry_run: bool) -> Self {
        let sources = config.sources.enabled(dry_run);
        Self {
            node_name,
            config,
            duties: Duties::new(cluster.clone(), &sources),
            sources,
            inputs: Inputs::new(cluster.clone()),
            events: Events::new(cluster.clone()),
            writer: Writer::new(cluster),
            reporter: Reporter::default(),
            memory: Memory::default(),
        }
    }

    /// Runs until it is dropped.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut started = false;
        loop {
            let rest = self.step(true).await;
            if rest.unfinished.is_none() && !std::mem::replace(&mut started, true) {
                log::status(&format!("Watching Node/{} and its owners.", self.node_name));
            }
            self.publish(&rest);
            self.wait(rest.until).await;
        }
    }

    /// Brings the Node and its markers up to date, makes one attempt at each deletion hold, and returns.
    pub async fn run_once(mut self) -> anyhow::Result<()> {
        let mut give_up = runtime::now() + ONCE_PATIENCE;
        loop {
            let mut rest = self.step(false).await;
            // No later run would find a timer further on, so this one stays for it.
            if let Some((owner, wait)) = self.reporter.longest_wait() {
                give_up = give_up.max(wait.until + ONCE_PATIENCE);
                rest.unfinished.get_or_insert_with(|| format!("{owner} waits {wait}"));
            }
            let chores = || "the work on LVMVolumeGroups is not finished".to_owned();
            match rest.unfinished.or((!self.duties.are_done(&self.context())).then(chores)) {
                None => break,
                Some(why) if give_up <= runtime::now() => {
                    anyhow::bail!("gave up after {} s: {why}", ONCE_PATIENCE.as_secs());
                }
                Some(_) => {
                    self.wait(Some(rest.until.map_or(give_up, |until| until.min(give_up)))).await
                }
            }
        }
        self.events.flush().await;
        self.duties.attempt_holds(&self.context()).await
    }

    async fn step(&mut self, lasting: bool) -> Rest {
        self.gather();
        let context = Context::new(self.node_name, self.config, &self.inputs.snapshot);
        self.inputs.snapshot.standings = self.duties.sync(&context, lasting);
        self.duties.set_settled(false);
        self.pass().await
    }

    fn gather(&mut self) {
        // An answer that is dropped may have been the reason for another input.
        loop {
            let inputs =
                self.sources.iter().flat_map(|enabled| enabled.source.inputs(&self.context()));
            if !self.inputs.want(inputs.chain([self.own_node()]).collect()) {
                return;
            }
        }
    }

    async fn wait(&mut self, until: Option<Instant>) {
        let changed = async {
            tokio::select! {
                biased;
                () = self.duties.changed() => {}
                () = self.inputs.changed() => {}
            }
        };
        service::idle(until, changed).await;
    }

    /// For systemd, the probes and the metrics.
    fn publish(&self, rest: &Rest) {
        service::report(&self.summary(rest));
        let failing: Vec<_> = self.inputs.failing().collect();
        let lacks_a_watch = failing.iter().any(|input| matches!(input, Input::Objects(_)));
        service::set_ready(!self.inputs.starting && !lacks_a_watch);

        let set_health = |source, is_healthy: bool| {
            STATS.source_healthy.get_or_create(&[("source", source)]).set(is_healthy.into());
        };
        set_health("node", !failing.contains(&&self.own_node()));
        for Enabled { name, source, .. } in &self.sources {
            let fails = || source.inputs(&self.context()).iter().any(|own| failing.contains(&own));
            set_health(name, failing.is_empty() || !fails());
        }
        let problems = self.reporter.problems().chain(self.inputs.problems());
        STATS.set_active_problems(problems.chain(self.writer.problem()).map(|reason| reason.name));
    }

    fn summary(&self, rest: &Rest) -> String {
        let name = self.node_name;
        match (&rest.unfinished, self.reporter.summary()) {
            (Some(why), _) => format!("Not up to date: {why}."),
            (None, Some(remark)) => format!("Watching Node/{name}, {remark}."),
            (None, None) => format!("Node/{name} is up to date."),
        }
    }

    async fn pass(&mut self) -> Rest {
        let now = runtime::now();
        let name = self.node_name;
        let unread = self.inputs.unanswered().map(|input| format!("cannot read {input}"));
        if let Some(until) = self.inputs.pending_until(now) {
            return Rest { until: Some(until), unfinished: unread };
        }
        let snapshot = &self.inputs.snapshot;
        let Some(found) = snapshot.named::<Node>(name) else {
            self.memory.interrupt();
            return Rest { until: None, unfinished: unread };
        };
        self.reporter.node(name, found.is_some());
        let Some(Object { meta, body: Ok(node) }) = found else {
            return Rest::unfinished(format!("Node/{name} does not exist"), None);
        };
        match self.writer.freshness(node, now) {
            Freshness::Current => {}
            Freshness::AwaitedUntil(due) => {
                return Rest::unfinished(format!("Node/{name} keeps changing"), Some(due));
            }
            Freshness::Overdue => {
                log::status(&format!(
                    "The watch of Node/{name} has gone silent. Listing everything again."
                ));
                self.inputs.want(BTreeSet::new());
                return Rest::unfinished(format!("cannot read Node/{name}"), Some(now));
            }
        }

        self.memory.attend(node);
        self.inputs.starting = false;
        let context = Context::new(name, self.config, snapshot);
        let families: Vec<_> = self.sources.iter().map(|enabled| enabled.family(context)).collect();
        let situation = Situation {
            node,
            families: &families,
            guard: &self.config.guard,
            memory: &self.memory,
            now,
            rehearsal: false,
            withheld: &BTreeSet::new(),
        };
        let rehearse = || plan::plan(&Situation { rehearsal: true, ..situation });
        STATS.passes.inc();
        if families.iter().all(|family| family.observe) {
            self.reporter.rehearsed(&rehearse(), unread.is_none());
            return Rest { until: None, unfinished: unread };
        }

        let plan = plan::plan(&situation);
        STATS.plan_seconds.observe((runtime::now() - now).as_secs_f64());
        // A fact or a metric may be missing only for policies that do not select this node.
        let unread = unread.filter(|_| !(self.inputs.are_watched() && plan.sight.is_whole()));
        let complete = unread.is_none();
        let not_written =
            |until| Rest::unfinished(format!("cannot write Node/{name}"), Some(until));
        if let Err(setback) = self.writer.write(meta, &situation, &plan).await {
            let retry = match setback {
                Setback::Stale => now,
                Setback::RetryAt(at) => plan.deadline.map_or(at, |deadline| deadline.min(at)),
                Setback::Refused(memory) => {
                    self.memory = *memory;
                    now
                }
            };
            self.memory.clocks = plan.memory.clocks;
            return not_written(retry);
        }
        self.reporter.applied(&plan, complete);
        self.events.announce(name, node, &plan);
        let rest = match plan.standstill {
            Some(Standstill::NewerLedger) => {
                Rest::unfinished("the ledger is of a newer release", None)
            }
            Some(Standstill::Yielding) => {
                Rest::unfinished("someone else changed the ledger", plan.deadline)
            }
            Some(Standstill::Paused) => Rest { until: None, unfinished: unread },
            None if !plan.edits.is_empty() => not_written(now),
            None => {
                // A label that is still to come may be the one that rules a wipe out.
                self.duties.set_settled(complete && plan.sight.waits.is_empty());
                if complete {
                    self.writer.recover(meta);
                }
                let wanted = plan.sight.has_dry_run || families.iter().any(|family| family.observe);
                self.reporter.rehearsed(wanted.then(rehearse).as_ref().unwrap_or(&plan), complete);
                Rest { until: plan.deadline, unfinished: unread }
            }
        };
        self.memory = plan.memory;
        rest
    }

    fn own_node(&self) -> Input {
        Query::all::<Node>().named(self.node_name).into()
    }

    fn context(&self) -> Context<'_> {
        Context::new(self.node_name, self.config, &self.inputs.snapshot)
    }
}
