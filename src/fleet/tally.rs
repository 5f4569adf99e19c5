//! Adds up how far each owner has come on each node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

use super::{
    forecast::Forecast,
    owner_name::OwnerName,
    progress::{self, Recorded, Relevance, State},
    slots::{self, SlotStatus, Stake},
    texts::Texts,
};
use crate::{
    model::{HoldReason, OwnerId},
    plan::Standstill,
    snapshot::slots::Slot,
};

/// How many messages of an owner's problems are kept. Mostly all nodes have the same one.
const MOST_CAUSES: usize = 3;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerStatus {
    pub owner: String,
    pub selected: usize,
    /// The selected nodes on which its `when`, if it has one, is true.
    pub matched: usize,
    pub current: usize,
    pub pending: usize,
    pub waiting: usize,
    pub limited: usize,
    pub problem: usize,
    pub unknown: usize,
    /// The nodes that are NotReady. Each also counts under one of the states above.
    pub not_ready: usize,
    pub dry_run: bool,
    #[serde(skip)]
    pub has_when: bool,
    /// What is wrong with the owner itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The messages of a few of its problems on nodes.
    pub causes: Vec<String>,
    pub stragglers: Vec<Straggler>,
    /// Each of its limits and its rollout, if a node holds a slot of it or waits for one.
    pub slots: Vec<SlotStatus>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Straggler {
    pub node: Arc<str>,
    pub state: State,
    pub detail: Arc<str>,
    pub not_ready: bool,
    #[serde(skip)]
    pub cause: Option<Arc<str>>,
    #[serde(skip)]
    pub recorded: Recorded,
    /// When its Node was created, in seconds since 1970.
    #[serde(skip)]
    pub registered: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub current: bool,
    /// How many nodes were looked at.
    pub nodes: usize,
    pub owners: Vec<OwnerStatus>,
    /// The Nodes that are NotReady, among those that these owners concern.
    pub not_ready: Vec<Arc<str>>,
    /// The Nodes of whose ledgers this release can read nothing. No owner counts them.
    #[serde(skip)]
    pub unread: Vec<Arc<str>>,
    /// By node, why its agent seems not to run.
    pub agents_down: BTreeMap<Arc<str>, String>,
    pub notes: Vec<String>,
}

/// Which owners are asked about, and what it takes for them to be current.
#[derive(Clone, Copy, Default)]
pub struct Question<'a> {
    /// Empty if the question is about all owners.
    pub owners: &'a [OwnerName],
    pub ignores_not_ready: bool,
    pub requires_match: bool,
}

impl Question<'_> {
    pub fn is_about(&self, id: &OwnerId) -> bool {
        self.owners.is_empty() || self.owners.iter().any(|name| name.leads_to(&id.to_string()))
    }

    pub fn is_current(&self, owner: &OwnerStatus) -> bool {
        owner.error.is_none()
            && owner.stragglers.iter().all(|it| it.not_ready && self.ignores_not_ready)
            && (owner.matched > 0 || !self.requires_match)
    }
}

/// Every node's states, small enough to keep for a fleet.
pub struct Tally<'a> {
    question: Question<'a>,
    /// What is known of each owner itself. No node is counted in it.
    owners: BTreeMap<OwnerId, OwnerStatus>,
    nodes: BTreeMap<Arc<str>, NodeStates>,
    texts: Texts,
}

#[derive(PartialEq)]
struct NodeStates {
    owners: Box<[OwnerOnNode]>,
    /// What is wrong with owners themselves, as it shows from this node.
    errors: Box<[(OwnerId, Arc<str>)]>,
    registered: i64,
    is_not_ready: bool,
    is_paused: bool,
    /// This release cannot read its ledger.
    is_unread: bool,
    /// This release cannot read its ledger, or does not know some of the keys in it.
    has_newer_ledger: bool,
}

#[derive(PartialEq)]
struct OwnerOnNode {
    id: OwnerId,
    relevance: Relevance,
    recorded: Recorded,
    /// None if the agent has nothing to do for it, as for a dry run.
    state: Option<State>,
    detail: Option<Arc<str>>,
    cause: Option<Arc<str>>,
    stakes: Box<[Stake]>,
}

impl<'a> Tally<'a> {
    pub fn new(question: Question<'a>) -> Self {
        Self { question, owners: BTreeMap::new(), nodes: BTreeMap::new(), texts: Texts::default() }
    }

    pub fn nodes(&self) -> usize {
        self.nodes.len()
    }

    /// Counts a node, in place of what was known of it. Returns whether that differs.
    pub fn add(&mut self, at: &Forecast) -> bool {
        let ids = at.plan.owners.all().map(|owner| &owner.id).chain(at.ledger.mentioned());
        let ids = BTreeSet::from_iter(ids.filter(|id| self.question.is_about(id)));
        let owners = ids.into_iter().filter_map(|id| self.owner_on(at, id)).collect();
        let errors = self.note_owners(at);
        let is_unread = at.plan.standstill == Some(Standstill::NewerLedger);
        // An unknown key does not delay a question about some owners, unless it is theirs.
        let has_newer_ledger = is_unread
            || self.question.owners.is_empty() && at.ledger.unknown_keys().next().is_some();
        let (is_not_ready, is_paused) = (at.node.is_not_ready(), at.paused);
        let registered = at.node.created().map_or(0, |time| time.as_second());
        let states = NodeStates {
            owners,
            errors,
            registered,
            is_not_ready,
            is_paused,
            is_unread,
            has_newer_ledger,
        };
        let is_news = self.nodes.get(at.name.as_str()) != Some(&states);
        self.nodes.insert(at.name.as_str().into(), states);
        is_news
    }

    pub fn remove(&mut self, node: &str) {
        self.nodes.remove(node);
    }

    /// Forgets the owners that no node has any longer.
    pub fn prune(&mut self) {
        let mut unused = BTreeSet::from_iter(self.owners.keys().cloned());
        for states in self.nodes.values() {
            let errors = states.errors.iter().map(|(id, _)| id);
            for id in states.owners.iter().map(|it| &it.id).chain(errors) {
                unused.remove(id);
            }
        }
        self.owners.retain(|id, _| !unused.contains(id));
    }

    fn owner_on(&mut self, at: &Forecast, id: &OwnerId) -> Option<OwnerOnNode> {
        if !self.owners.contains_key(id) {
            self.owners
                .insert(id.clone(), OwnerStatus { owner: id.to_string(), ..Default::default() });
        }
        let id = self.owners.get_key_value(id)?.0.clone();
        let (relevance, (state, detail)) =
            (progress::relevance(at, &id), progress::judge(at, &id).unzip());
        let is_behind = state.is_some_and(|state| state < State::Unknown);
        let detail = detail.filter(|_| is_behind).map(|text| self.texts.share(&text));
        let cause =
            progress::cause(at, &id).filter(|_| is_behind).map(|text| self.texts.share(text));
        let stakes = slots::stakes(at, &id);
        let is_concerned =
            state.is_some() || relevance != Relevance::Unselected || !stakes.is_empty();
        is_concerned.then_some(OwnerOnNode {
            stakes,
            recorded: progress::recorded(at, &id),
            id,
            relevance,
            state,
            detail,
            cause,
        })
    }

    /// Notes what `at` shows of the owners themselves, and returns their errors.
    fn note_owners(&mut self, at: &Forecast) -> Box<[(OwnerId, Arc<str>)]> {
        let mut errors = Vec::new();
        for owner in at.plan.owners.all() {
            let Some(status) = self.owners.get_mut(&owner.id) else { continue };
            status.dry_run = owner.dry_run;
            status.has_when = owner.has_when;
            if let Some(HoldReason::Problem { problem, selects: false }) =
                owner.verdict.ungated().hold_reason()
            {
                errors.push((owner.id.clone(), self.texts.share(&problem.message)));
            }
        }
        errors.into()
    }

    /// `leases` are all the slots, or None if they could not be listed.
    pub fn status(&self, leases: Option<Vec<&Slot>>, mut notes: Vec<String>) -> Status {
        let mut owners = self.owners.clone();
        for (id, error) in self.nodes.values().flat_map(|states| &states.errors) {
            if let Some(owner) = owners.get_mut(id) {
                owner.error.get_or_insert_with(|| error.to_string());
            }
        }
        for (node, states) in &self.nodes {
            for on_node in &states.owners {
                if let Some(owner) = owners.get_mut(&on_node.id) {
                    owner.count(node, states, on_node);
                }
            }
        }
        let stakes = self.nodes.iter().flat_map(|(node, states)| {
            let stakes = states.owners.iter().flat_map(|on_node| &on_node.stakes);
            stakes.map(move |stake| (node, states.is_not_ready, stake))
        });
        for status in leases.map(|leases| slots::add_up(&leases, stakes)).unwrap_or_default() {
            if let Some(owner) = owners.get_mut(&status.semaphore.owner) {
                owner.slots.push(status);
            }
        }
        let nodes = |test: fn(&NodeStates) -> bool| {
            Vec::from_iter(
                self.nodes.iter().filter(|(_, it)| test(it)).map(|(name, _)| name.clone()),
            )
        };
        let not_ready = nodes(|it| it.is_not_ready && !it.owners.is_empty());
        let newer = nodes(|it| it.has_newer_ledger);
        for (nodes, words) in [
            (&newer, "Ledgers of a newer release than this one"),
            (&nodes(|it| it.is_paused), "Paused"),
            (&not_ready, "NotReady"),
        ] {
            notes.extend(
                (!nodes.is_empty()).then(|| format!("{words}: {}.", super::first_few(nodes))),
            );
        }
        let owners = Vec::from_iter(owners.into_values());
        let current = newer.is_empty()
            && owners.iter().all(|owner| self.question.is_current(owner))
            && !(self.question.requires_match && owners.is_empty());
        Status {
            current,
            nodes: self.nodes.len(),
            owners,
            not_ready,
            unread: nodes(|it| it.is_unread),
            agents_down: BTreeMap::new(),
            notes,
        }
    }
}

impl OwnerStatus {
    fn count(&mut self, node: &Arc<str>, states: &NodeStates, on_node: &OwnerOnNode) {
        let (not_ready, registered) = (states.is_not_ready, states.registered);
        self.selected += usize::from(on_node.relevance != Relevance::Unselected);
        self.matched += usize::from(on_node.relevance == Relevance::Matched);
        self.not_ready += usize::from(not_ready);
        let Some(state) = on_node.state else { return };
        *match state {
            State::Current => &mut self.current,
            State::Pending => &mut self.pending,
            State::Waiting => &mut self.waiting,
            State::Limited => &mut self.limited,
            State::Problem => &mut self.problem,
            State::Unknown => &mut self.unknown,
        } += 1;
        if let Some(detail) = on_node.detail.clone() {
            let (node, cause, recorded) = (node.clone(), on_node.cause.clone(), on_node.recorded);
            self.stragglers.push(Straggler {
                node,
                state,
                detail,
                not_ready,
                cause,
                recorded,
                registered,
            });
        }
        let is_told = |cause: &str| self.causes.iter().chain(&self.error).any(|told| told == cause);
        if let Some(cause) = on_node.cause.as_deref().filter(|cause| !is_told(cause))
            && self.causes.len() < MOST_CAUSES
        {
            self.causes.push(cause.to_owned());
        }
    }
}
