//! How far each owner has come on all the nodes, once or as that changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::{
    forecast::{Forecast, Forecaster},
    objects::{OwnerName, Proposal},
    progress::{State, judge},
};
use crate::{
    cluster::{Cluster, Detail, Event},
    config::Config,
    model::{HoldReason, Node, OwnerId},
    plan::Standstill,
    snapshot::Watched,
};

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerStatus {
    pub owner: String,
    pub current: usize,
    pub pending: usize,
    pub waiting: usize,
    pub problem: usize,
    pub unknown: usize,
    pub dry_run: bool,
    /// What is wrong with the owner itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub stragglers: Vec<Straggler>,
}

#[derive(Clone, Serialize)]
pub struct Straggler {
    pub node: String,
    pub state: State,
    pub detail: String,
}

#[derive(Serialize)]
pub struct Status {
    pub current: bool,
    pub owners: Vec<OwnerStatus>,
    pub notes: Vec<String>,
}

/// Every node's states, small enough to keep for a fleet.
#[derive(Default)]
struct Tally {
    /// What is known of each owner itself. No node is counted in it.
    owners: BTreeMap<OwnerId, OwnerStatus>,
    nodes: BTreeMap<String, Vec<(OwnerId, State, String)>>,
    /// Nodes whose ledger this release cannot read, or not all of it.
    newer: BTreeSet<String>,
    paused: BTreeSet<String>,
}

impl Tally {
    fn add(&mut self, at: &Forecast, only: Option<&OwnerName>) {
        let recorded = at.ledger.mentioned().map(|id| (id, None));
        let all: BTreeMap<_, _> =
            recorded.chain(at.plan.owners.all().map(|it| (&it.id, Some(it)))).collect();
        let mut states = Vec::new();
        for (id, owner) in all.into_iter().filter(|(id, _)| only.is_none_or(|name| name.names(id)))
        {
            // Sharing one copy of the name matters over 250,000 states.
            let id = self.owners.get_key_value(id).map_or(id, |(known, _)| known).clone();
            let blank = || OwnerStatus { owner: id.to_string(), ..OwnerStatus::default() };
            let status = self.owners.entry(id.clone()).or_insert_with(blank);
            status.dry_run |= owner.is_some_and(|owner| owner.dry_run);
            if let Some(HoldReason::Problem { problem, selects: false }) =
                owner.and_then(|owner| owner.verdict.ungated().hold_reason())
            {
                status.error.get_or_insert_with(|| problem.message.clone());
            }
            states.extend(judge(at, &id).map(|(state, detail)| (id, state, detail)));
        }
        self.remove(&at.name);
        // An unknown key does not delay a question about one owner, unless it is that owner's.
        let is_newer = at.plan.standstill == Some(Standstill::NewerLedger)
            || only.is_none() && at.ledger.unknown_keys().next().is_some();
        self.newer.extend(is_newer.then(|| at.name.clone()));
        self.paused.extend(at.paused.then(|| at.name.clone()));
        self.nodes.insert(at.name.clone(), states);
    }

    fn remove(&mut self, node: &str) {
        self.nodes.remove(node);
        self.newer.remove(node);
        self.paused.remove(node);
    }

    fn status(&self, mut notes: Vec<String>) -> Status {
        let mut owners = self.owners.clone();
        for (node, states) in &self.nodes {
            for (id, state, detail) in states {
                let Some(owner) = owners.get_mut(id) else { continue };
                *match state {
                    State::Current => &mut owner.current,
                    State::Pending => &mut owner.pending,
                    State::Waiting => &mut owner.waiting,
                    State::Problem => &mut owner.problem,
                    State::Unknown => &mut owner.unknown,
                } += 1;
                if *state < State::Unknown {
                    let (node, detail) = (node.clone(), detail.clone());
                    owner.stragglers.push(Straggler { node, state: *state, detail });
                }
            }
        }
        for (nodes, words) in
            [(&self.newer, "Ledgers of a newer release than this one"), (&self.paused, "Paused")]
        {
            let names = super::some(&Vec::from_iter(nodes));
            notes.extend((!nodes.is_empty()).then(|| format!("{words}: {names}.")));
        }
        let owners: Vec<_> = owners.into_values().collect();
        let is_current = |owner: &OwnerStatus| owner.stragglers.is_empty() && owner.error.is_none();
        Status { current: self.newer.is_empty() && owners.iter().all(is_current), owners, notes }
    }
}

pub struct Inquiry<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub only: Option<&'a OwnerName>,
}

/// How often at most a wait adds up the nodes.
const REFRESH: Duration = Duration::from_millis(200);

impl Inquiry<'_> {
    /// Tells `hear` the status, and again as it changes, for as long as that returns true. It also
    /// returns when an owner changes or a watch ends, after which every node needs a new look.
    pub async fn follow(&self, mut hear: impl FnMut(Status) -> bool) -> Result<()> {
        let (proposal, mut tally) = (Proposal::default(), Tally::default());
        let mut forecaster = Forecaster::new(self.config, Some(self.cluster), &proposal, false);
        let version = forecaster.each_node(self.cluster, |at| tally.add(&at, self.only)).await?;
        if !hear(tally.status(forecaster.notes())) {
            return Ok(());
        }
        let outdated = forecaster.objects.outdated();
        let nodes = async {
            let selection = self.cluster.select(Node::RESOURCE, Detail::Whole);
            let (mut watch, mut due) = (selection.watch(version).await?, None);
            loop {
                let mut next = std::pin::pin!(watch.next());
                let event = loop {
                    tokio::select! {
                        event = &mut next => break event?,
                        () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                            due = None;
                            if !hear(tally.status(forecaster.notes())) {
                                return Ok(());
                            }
                        }
                    }
                };
                match event {
                    Event::Put(meta, json) => {
                        tally.add(&forecaster.forecast(&meta.name, json.get()).await?, self.only);
                    }
                    Event::Gone(meta) => tally.remove(&meta.name),
                }
                due.get_or_insert_with(|| Instant::now() + REFRESH);
            }
        };
        tokio::select! {
            biased;
            () = outdated => Ok(()),
            result = nodes => result,
        }
    }
}
