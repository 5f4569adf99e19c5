//! Runs the agent's own sources and planner for any node, from outside it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use anyhow::{Context as _, Result};

use super::world::{Proposal, World};
use crate::{
    cluster::{Cluster, Detail},
    config::Config,
    model::{Node, Owner, OwnerId, Verdict, bookkeeping},
    plan,
    plan::{Family, Ledger, Listing, Memory, Plan, Report, Situation, Views},
    snapshot,
    snapshot::{Answer, Input, Snapshot, Watched},
    sources::{Context, Enabled},
};

pub struct Surveyor<'a> {
    config: &'a Config,
    sources: Vec<Enabled<'a>>,
    pub world: World<'a>,
    snapshot: Snapshot,
    asked: BTreeSet<Input>,
    /// The kinds of owner that ledgers name, but that no source here enforces.
    foreign_kinds: BTreeSet<String>,
    /// The key whose gates to find.
    pub key: Option<&'a str>,
}

/// One node, and what its agent would do if it were not paused.
pub struct Assessment {
    pub name: String,
    pub node: Node,
    pub paused: bool,
    pub ledger: Ledger,
    pub plan: Plan,
    /// What the sources said, once their answers had settled.
    pub owners: BTreeMap<OwnerId, Owner>,
    pub gates: Vec<String>,
    /// Whether there may be owners that were not seen.
    pub lacks_owners: bool,
}

impl<'a> Surveyor<'a> {
    /// `one_node` says that only one will be assessed.
    pub fn new(
        config: &'a Config,
        cluster: Option<&'a Cluster>,
        proposal: &'a Proposal,
        one_node: bool,
    ) -> Self {
        let sources = config.sources.enforcing();
        let families = sources.iter().map(|enabled| enabled.source.kinds()).collect();
        Self {
            config,
            sources,
            world: World::new(cluster, proposal, families, one_node),
            snapshot: Snapshot::default(),
            asked: BTreeSet::new(),
            foreign_kinds: BTreeSet::new(),
            key: None,
        }
    }

    /// Assesses every Node, a page at a time, and returns the version to watch them from.
    pub async fn each_node(
        &mut self,
        cluster: &Cluster,
        mut take: impl FnMut(Assessment),
    ) -> Result<String> {
        let (selection, mut token) = (cluster.select(Node::RESOURCE, Detail::Whole), None);
        loop {
            let page = selection.page(token).await.context("cannot list the Nodes")?;
            for item in page.items() {
                let (meta, json) = item?;
                take(self.assess(&meta.name, json).await?);
            }
            token = page.next();
            if token.is_none() {
                return Ok(page.version());
            }
        }
    }

    pub async fn assess(&mut self, name: &str, json: &str) -> Result<Assessment> {
        let node = snapshot::read(json).map_err(anyhow::Error::msg);
        let mut node: Node = node.with_context(|| format!("Node/{name}"))?;
        let paused = node.keys.remove(&bookkeeping::paused()).is_some();
        let own = self.snapshot.set_node(name, node.clone());
        self.gather(name).await?;
        let context = Context::new(name, self.config, &self.snapshot);
        self.snapshot.standings = self.config.sources.lvms.evident_standings(&context);

        let context = Context::new(name, self.config, &self.snapshot);
        let ledger = Ledger::of(&node);
        let heard = Vec::from_iter(self.sources.iter().map(|_| RefCell::default()));
        let families = self.sources.iter().zip(&heard).map(|(enabled, heard)| {
            let Family { kinds, observe, ask } = enabled.family(context);
            let (this, ledger, own_kinds) = (&*self, &ledger, kinds.clone());
            let ask = move |views: &Views<'_>| {
                let mut report = ask(views);
                let gates = this
                    .key
                    .map(|key| enabled.source.gates(&context, views, key))
                    .unwrap_or_default();
                let owners = match &mut report {
                    Report::Listed(listing) => {
                        this.fill_in(listing, ledger, &own_kinds);
                        listing.owners.clone()
                    }
                    Report::Unlisted { .. } => Vec::new(),
                };
                *heard.borrow_mut() = (owners, gates);
                report
            };
            Family { kinds, observe, ask: Box::new(ask) }
        });
        let families: Vec<_> = families.collect();
        let plan = plan::plan(&Situation {
            node: &node,
            families: &families,
            guard: &self.config.guard,
            memory: &Memory::impatient(),
            now: Instant::now(),
            rehearsal: false,
            withheld: &BTreeSet::new(),
        });
        let is_foreign =
            |id: &&OwnerId| !families.iter().flat_map(|f| &f.kinds).any(|k| k == id.kind());
        let foreign: Vec<_> =
            ledger.mentioned().filter(is_foreign).map(|id| id.kind().to_owned()).collect();
        drop(families);
        self.foreign_kinds.extend(foreign);
        self.snapshot.forget(&own);

        let (owners, gates): (Vec<Vec<Owner>>, Vec<Vec<String>>) =
            heard.into_iter().map(RefCell::into_inner).unzip();
        Ok(Assessment {
            name: name.to_owned(),
            owners: owners.into_iter().flatten().map(|owner| (owner.id.clone(), owner)).collect(),
            gates: gates.concat(),
            lacks_owners: !self.world.is_whole(),
            node,
            paused,
            ledger,
            plan,
        })
    }

    /// Answers what the sources ask, until they ask nothing new.
    async fn gather(&mut self, name: &str) -> Result<()> {
        // An earlier node's answers would look like watches that this one's agent has running.
        let is_own = |input: &Input| match input {
            Input::Objects(query) => !query.is_shared(),
            Input::Metrics(_) => true,
            Input::Host(..) => false,
        };
        self.asked.extract_if(.., is_own).for_each(|input| self.snapshot.forget(&input));
        loop {
            let context = Context::new(name, self.config, &self.snapshot);
            let mut new: Vec<_> =
                self.sources.iter().flat_map(|enabled| enabled.source.inputs(&context)).collect();
            new.retain(|input| self.asked.insert(input.clone()));
            if new.is_empty() {
                return Ok(());
            }
            let facts = &self.world.proposal.facts;
            for input in new {
                let answer = match &input {
                    Input::Objects(query) => self.world.answer(query).await?,
                    Input::Host(_, part) if facts.contains_key(part) => {
                        facts.get(part).cloned().map(Answer::Host)
                    }
                    _ => {
                        self.world.gaps.insert(format!("only a node's agent can read {input}"));
                        None
                    }
                };
                self.snapshot.await_answer(&input);
                answer.into_iter().for_each(|answer| self.snapshot.replace(&input, answer));
            }
        }
    }

    /// Without a cluster, an owner that no file has may well exist, and one that a file has is
    /// the one in the ledger.
    fn fill_in(&self, listing: &mut Listing, ledger: &Ledger, kinds: &[String]) {
        if self.world.cluster.is_some() || self.world.has_saved(kinds) {
            return;
        }
        for Owner { id, revision, .. } in &mut listing.owners {
            let recorded = ledger.owners.get(id).and_then(|entry| entry.uid.as_ref());
            if let (Some(revision), Some(uid)) = (revision, recorded) {
                revision.uid.clone_from(uid);
            }
        }
        let Proposal { deleted, prune, .. } = self.world.proposal;
        if !prune {
            listing.leftovers.clear();
            let given: BTreeSet<_> = listing.owners.iter().map(|owner| owner.id.clone()).collect();
            let others = BTreeSet::from_iter(ledger.mentioned()).into_iter().filter(|id| {
                kinds.iter().any(|kind| kind == id.kind())
                    && !given.contains(id)
                    && !deleted.iter().any(|name| name.names(id))
            });
            listing.owners.extend(others.map(|id| Owner::unranked(id.clone(), Verdict::Unheard)));
        }
    }

    /// What the assessments so far could not know, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let kinds = self.foreign_kinds.iter().map(|kind| {
            format!(
                "No source in this configuration enforces {kind}, so only the ledgers speak for \
                 those owners. Give the agents' configuration with --config."
            )
        });
        let ages = self.world.cluster.is_none() && self.world.proposal.saved.is_empty();
        let kinds = kinds.chain(ages.then(|| match self.world.is_whole() {
            true => "Owners that tie on priority go by name, as their ages are unknown.".into(),
            false => "The cluster may have owners that no file has. Save them with the Nodes, or give --prune if there are none.".into(),
        }));
        let gaps = self.world.gaps.iter();
        kinds.chain(gaps.map(|gap| format!("Some owners' wishes are unknown: {gap}."))).collect()
    }
}
