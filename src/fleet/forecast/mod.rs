//! Runs the agent's own sources and planner for any node, from outside it.

mod notes;
mod offline;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use anyhow::{Context as _, Result};
use futures::future::{LocalBoxFuture, join_all};
use jiff::Timestamp;

use self::notes::Unknowns;
use super::{
    objects::{Objects, Proposal},
    settings::{Choice, Settings},
};
use crate::{
    cluster::{Cluster, Detail, Selection},
    config::Config,
    model::{Key, Node, Standing, bookkeeping},
    plan::{self, Ledger, Memory, NodeView, Plan, Purpose, Situation},
    snapshot::{
        self, Answer, Input, Snapshot, Watched,
        checks::{Check, Reading},
        slots::{self, Slot, Standings},
    },
    sources::policy::{
        check_status::{self, CheckStatus},
        trial::{Trial, Tried},
    },
};

/// Runs a check on this host.
pub type CheckRunner = Box<dyn Fn(Check) -> LocalBoxFuture<'static, Reading>>;

pub struct Forecaster<'a> {
    pub settings: Settings,
    pub objects: Objects<'a>,
    snapshot: Snapshot,
    unknowns: Unknowns,
    /// A label selector for the Nodes to forecast.
    pub node_selector: Option<&'a str>,
    /// The key for which to find out why owners do not claim it.
    pub key: Option<&'a str>,
    /// Whether each node is taken to get the slots that it needs, whoever has them now.
    pub assumes_slots: bool,
    /// An expression to try on each Node.
    pub trial: Option<&'a Trial>,
    /// Only for a command that runs on the one node that it forecasts.
    pub check_runner: Option<CheckRunner>,
}

/// One node, and what its agent would do if it were not paused.
pub struct Forecast {
    pub name: String,
    pub node: Node,
    pub paused: bool,
    pub ledger: Ledger,
    pub plan: Plan,
    /// For each owner that names the key and does not claim it here, a sentence on why not.
    pub why_unclaimed: Vec<String>,
    /// For the keys of a merged owner, what gives each. It is only filled in for a single node.
    pub origins: BTreeMap<Key, String>,
    /// The checks of the policies that select it. These too are only for a single node.
    pub checks: Vec<CheckStatus>,
    pub tried: Option<Tried>,
    /// Whether there may be owners that were not seen.
    pub lacks_owners: bool,
}

impl<'a> Forecaster<'a> {
    /// `one_node` says that only one will be forecast.
    pub fn new(
        config: &'a Config,
        cluster: Option<&'a Cluster>,
        proposal: &'a Proposal,
        one_node: bool,
    ) -> Self {
        Self {
            settings: Settings::new(config),
            objects: Objects::new(cluster, proposal, one_node),
            snapshot: Snapshot::default(),
            unknowns: Unknowns::default(),
            node_selector: None,
            key: None,
            assumes_slots: false,
            trial: None,
            check_runner: None,
        }
    }

    pub fn nodes<'c>(&self, cluster: &'c Cluster) -> Selection<'c> {
        let labels = self.node_selector.map(str::to_owned);
        Selection { labels, ..cluster.select(Node::RESOURCE, Detail::Whole) }
    }

    /// Forecasts every Node, a page at a time, and returns the version to watch them from.
    pub async fn each_node(
        &mut self,
        cluster: &Cluster,
        mut take: impl FnMut(Forecast),
    ) -> Result<String> {
        let (selection, mut token) = (self.nodes(cluster), None);
        loop {
            let page = selection.page(token).await.context("cannot list the Nodes")?;
            for item in page.items() {
                let (meta, json) = item?;
                take(self.forecast(&meta.name, json).await?);
            }
            token = page.next();
            if token.is_none() {
                return Ok(page.version());
            }
        }
    }

    pub async fn forecast(&mut self, name: &str, json: &str) -> Result<Forecast> {
        let node = snapshot::read(json).map_err(|why| Node::unparsable(name, &why));
        let mut node: Node = node.map_err(anyhow::Error::msg)?;
        let paused = node.keys.remove(&bookkeeping::paused()).is_some();
        let ledger = Ledger::of(&node);
        self.snapshot.retain(is_shared);
        self.snapshot.set_node(name, node.clone());
        self.snapshot.clock = Timestamp::now();
        if !self.objects.inventories.is_loaded() {
            self.load_inventories(name, &node).await?;
        }
        let choice = self.settings.choose(name, self.objects.inventories.of(name, &node.uid));
        // A plan tells which inputs the owners that select the node read. Those of the node before
        // are a good guess, so most nodes need one plan.
        let (plan, why_unclaimed, tried) = loop {
            self.gather(&choice, name, &node).await?;
            let planned = self.plan(&choice.config, name, &node, &ledger);
            if !self.snapshot.adopt_requests() {
                break planned;
            }
        };

        let unanswered = self.unanswered(&choice.config, name);
        let is_unlisted = |input: &Input| matches!(input, Input::Objects(query) if self.objects.is_of_owners(query));
        let is_refused = self.objects.cluster.is_some() && unanswered.iter().any(is_unlisted);
        self.note_unknowns(&unanswered, &plan);
        let (context, mut origins) = (choice.config.context(name, &self.snapshot), BTreeMap::new());
        for enabled in choice.config.sources.enforcing().iter().filter(|_| self.objects.one_node) {
            origins.append(&mut enabled.source.origins(&context));
        }
        let checks = self.check_statuses(&choice.config, name, &node, &ledger);
        Ok(Forecast {
            origins,
            checks,
            name: name.to_owned(),
            why_unclaimed,
            tried,
            lacks_owners: is_refused || !self.objects.has_all_owners(),
            node,
            paused,
            ledger,
            plan,
        })
    }

    fn check_statuses(
        &self,
        config: &Config,
        name: &str,
        node: &Node,
        ledger: &Ledger,
    ) -> Vec<CheckStatus> {
        if !self.objects.one_node || !config.sources.policy.checks {
            return Vec::new();
        }
        let context = config.context(name, &self.snapshot);
        self.in_situation(config, name, node, ledger, |situation| {
            situation.inspect(|view| check_status::all(&context, view, self.key))
        })
    }

    /// Side by side, so that many which hang cost one timeout.
    async fn run_checks(&mut self) {
        let Some(run) = &self.check_runner else { return };
        let new = self.snapshot.requested().filter(|input| !self.snapshot.asks_for(input));
        let runs = new.filter_map(|input| match input {
            Input::Check(_, check) => Some(async { (input.clone(), run(check.clone()).await) }),
            _ => None,
        });
        for (input, reading) in join_all(runs).await {
            self.snapshot.set(input, Some(Answer::Check(reading)));
        }
    }

    /// Reads the owners first, so that one list of the inventories has all the facts they read.
    async fn load_inventories(&mut self, name: &str, node: &Node) -> Result<()> {
        let config = self.settings.common.clone();
        let is_from_cluster = self.settings.any_is_from_cluster();
        self.gather(
            &Choice { config: config.clone(), is_from_cluster, has_inventory: false },
            name,
            node,
        )
        .await?;
        let sources = config.sources.enforcing();
        let mut parts =
            Vec::from_iter(sources.iter().flat_map(|it| it.source.facts(&self.snapshot)));
        parts.extend(self.trial.into_iter().flat_map(Trial::parts));
        self.snapshot.retain(|input| is_shared(input) || *input == Input::node(name));
        self.objects.inventories.only = self.objects.one_node.then(|| name.to_owned());
        self.objects.inventories.load(parts).await
    }

    /// What this node's agent reads, and the last plan lacked.
    fn unanswered(&self, config: &Config, name: &str) -> BTreeSet<Input> {
        let mut inputs = config.context(name, &self.snapshot).inputs(&config.sources.enforcing());
        inputs.extend(self.snapshot.requested().cloned());
        inputs.retain(|input| self.snapshot.answer(input).is_none());
        inputs
    }

    /// Makes the next forecast take its answers from `objects` afresh.
    pub fn forget_answers(&mut self) {
        self.snapshot.retain(|input| !matches!(input, Input::Objects(_)));
    }

    /// Also returns why owners do not claim the key that was asked about, and how the trial went.
    fn plan(
        &self,
        config: &Config,
        name: &str,
        node: &Node,
        ledger: &Ledger,
    ) -> (Plan, Vec<String>, Option<Tried>) {
        let (context, sources) = (config.context(name, &self.snapshot), config.sources.enforcing());
        let ask = |key, view: &NodeView<'_>| {
            sources.iter().flat_map(|it| it.source.why_unclaimed(&context, view, key)).collect()
        };
        self.in_situation(config, name, node, ledger, |situation| {
            let why_unclaimed = self.key.map(|key| situation.inspect(|view| ask(key, view)));
            let tried = self.trial.map(|trial| situation.inspect(|view| trial.run(&context, view)));
            (plan::plan(&situation), why_unclaimed.unwrap_or_default(), tried)
        })
    }

    fn in_situation<T>(
        &self,
        config: &Config,
        name: &str,
        node: &Node,
        ledger: &Ledger,
        work: impl FnOnce(Situation<'_>) -> T,
    ) -> T {
        let (context, sources) = (config.context(name, &self.snapshot), config.sources.enforcing());
        let listers = sources.iter().map(|it| self.filled_in(it.lister(context), ledger));
        let (listers, memory): (Vec<_>, _) = (listers.collect(), Memory::default());
        let (guard, now) = (&config.full_guard(), Instant::now());
        work(Situation::new(node, &listers, guard, &memory, now, Purpose::Forecast))
    }

    /// Makes the snapshot that this node's agent would have, as far as that can be known here.
    async fn gather(&mut self, choice: &Choice, name: &str, node: &Node) -> Result<()> {
        self.run_checks().await;
        let Self { objects, snapshot, .. } = self;
        let Choice { config, is_from_cluster, has_inventory } = choice;
        let (facts, sources) = (&objects.proposal.facts, config.sources.enforcing());
        let fetch = async |input: &Input| {
            anyhow::Ok(match input {
                Input::Objects(query) => objects.answer(query, *is_from_cluster).await?,
                Input::Host(_, part) if facts.is_empty() && *has_inventory => {
                    objects.inventories.load([*part]).await?;
                    objects.inventories.of(name, &node.uid).ok().and_then(|it| it.answer(*part))
                }
                Input::Host(_, part) => facts.get(part).cloned().map(Answer::Host),
                Input::Metrics(_) | Input::Series(_) | Input::Check(..) | Input::Chore(_) => None,
            })
        };
        snapshot.gather(|snapshot| config.context(name, snapshot).inputs(&sources), fetch).await?;
        let chores = sources.iter().map(|it| it.source.chores(&config.context(name, snapshot)));
        let results = chores.flat_map(|chores| chores.evident_results(node)).collect();
        snapshot.set_chore_results(results);
        if sources.iter().any(|it| it.source.uses_slots(snapshot) == Some(true)) {
            let standings = self.standings(name, node).await?;
            self.snapshot.add_chore_result(Arc::new(standings));
        }
        Ok(())
    }

    /// What the Leases say of this node. Only its agent knows whether it has counted one yet.
    async fn standings(&mut self, name: &str, node: &Node) -> Result<Standings> {
        if self.assumes_slots || self.objects.cluster.is_none() {
            return Ok(Standings { otherwise: Standing::Assumed, ..Standings::default() });
        }
        let query = slots::query(&self.settings.common.slots, name);
        let Some(Answer::Objects(leases)) = self.objects.answer(&query, false).await? else {
            return Ok(Standings::default());
        };
        let own = leases.values().filter_map(|it| it.object::<Slot>()?.body.ok());
        let own = own.filter(|slot| slot.holder.as_ref().is_some_and(|it| it.uid == node.uid));
        let admitted = |slot: &Slot| {
            Some((slot.semaphore.clone()?, Standing::Admitted { slot: slot.uid.clone(), size: 0 }))
        };
        Ok(Standings { each: own.filter_map(admitted).collect(), otherwise: Standing::Outside })
    }
}

/// Only these answers are kept for the next node. To a source, any other would look like a watch
/// that the next node's agent has running.
fn is_shared(input: &Input) -> bool {
    matches!(input, Input::Objects(query) if query.is_shared())
}
