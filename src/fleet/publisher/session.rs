//! The publisher's event loop: take in changes, add up, and write what is due.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use tokio::{task::yield_now, time::sleep};

use super::{
    metrics,
    nodes::Nodes,
    policy::Policy,
    schedule, set_fault,
    watches::{News, Watches},
};
use crate::{
    cluster::{Cluster, Detail, Event},
    config::Config,
    fleet::{count, objects::Proposal, tally::OwnerStatus},
    model::{Node, settings::SourceMode},
    runtime,
    snapshot::{Meta, Watched},
    sources::policy as source,
    telemetry::{log, service},
};

/// Between two writes, for each node. Each write goes to every agent's watch.
const PAUSE_A_NODE: Duration = Duration::from_micros(10);

pub struct Session<'a> {
    cluster: &'a Cluster,
    is_enforced: bool,
    nodes: Nodes<'a>,
    policies: BTreeMap<Arc<str>, Policy>,
    watches: Watches,
    next_look: Option<Instant>,
    has_counted: bool,
}

impl<'a> Session<'a> {
    pub fn new(cluster: &'a Cluster, config: &'a Config, proposal: &'a Proposal) -> Self {
        Self {
            cluster,
            is_enforced: config.sources.policy.mode == SourceMode::Enforce,
            nodes: Nodes::new(cluster, config, proposal),
            policies: BTreeMap::new(),
            watches: Watches::new(cluster.clone()),
            next_look: None,
            has_counted: false,
        }
    }

    /// Whether it got as far as to count every Node.
    pub fn has_counted(&self) -> bool {
        self.has_counted
    }

    pub async fn run(&mut self) -> Result<Infallible> {
        self.list().await?;
        loop {
            let (mut news, is_counting) = (None, self.nodes.is_counting());
            let wait = async {
                tokio::select! {
                    biased;
                    next = self.watches.next() => news = Some(next),
                    () = yield_now(), if is_counting => {}
                }
            };
            service::idle(self.next_look, wait).await;
            let mut has_changed = is_counting;
            match news {
                Some(news) => has_changed |= self.hear(news?).await?,
                None => self.nodes.count_some().await?,
            }
            self.watches.follow_new_lists(self.nodes.objects());
            if self.next_look.is_some_and(|time| time <= runtime::now()) {
                self.look()?;
            } else if has_changed {
                self.look_by(runtime::now() + schedule::pace(self.nodes.len()) / 4);
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let cluster = self.cluster;
        let policies = cluster.select(source::RESOURCE, Detail::Whole);
        let version = policies.list(|meta, json| self.put_policy(meta, json)).await;
        self.watches.follow_policies(version.context("cannot list the NodePolicies")?);
        let keep = |meta: Meta, json: &str| {
            service::beat();
            self.nodes.keep(meta.name, json);
        };
        let version = cluster.select(Node::RESOURCE, Detail::Whole).list(keep).await;
        self.watches.follow_nodes(version.context("cannot list the Nodes")?);
        self.look_by(runtime::now());
        Ok(())
    }

    /// Returns whether it is worth adding up the nodes again. Most kubelets' reports are not.
    async fn hear(&mut self, news: News) -> Result<bool> {
        match news {
            News::Node(Event::Put(meta, json)) => {
                return self.nodes.put(meta.name, json.get()).await;
            }
            News::Node(Event::Gone(meta)) => self.nodes.remove(&meta.name),
            News::Policy(Event::Put(meta, json)) => self.put_policy(meta, json.get()),
            News::Policy(Event::Gone(meta)) => {
                self.nodes.change_object(&source::query(), &meta, None);
                self.policies.remove(&meta.name);
            }
            News::Object(list, Event::Put(meta, json)) => {
                self.nodes.change_object(&list, &meta, Some(json.get()));
            }
            News::Object(list, Event::Gone(meta)) => self.nodes.change_object(&list, &meta, None),
            News::Inventory(Event::Put(meta, json)) => {
                self.nodes.change_inventory(meta.name, Some(json.get()))
            }
            News::Inventory(Event::Gone(meta)) => self.nodes.change_inventory(meta.name, None),
            News::NodesAreCurrent => self.write().await,
        }
        Ok(true)
    }

    fn put_policy(&mut self, meta: Meta, json: &str) {
        match self.policies.get_mut(&meta.name).filter(|known| known.is_same_generation(&meta)) {
            Some(known) => known.update(meta, json),
            None => {
                self.nodes.change_object(&source::query(), &meta, Some(json));
                let policy = Policy::new(meta.clone(), json, self.nodes.epoch(), self.is_enforced);
                self.policies.insert(meta.name, policy);
            }
        }
    }

    fn look_by(&mut self, time: Instant) {
        self.next_look = Some(self.next_look.map_or(time, |next| next.min(time)));
    }

    /// A write that is due waits for [`News::NodesAreCurrent`].
    fn look(&mut self) -> Result<()> {
        self.next_look = None;
        self.summarise();
        let (now, pace) = (runtime::now(), schedule::pace(self.nodes.len()));
        let mut times = Vec::new();
        for (name, policy) in &self.policies {
            if policy.echo_deadline().is_some_and(|deadline| deadline <= now) {
                bail!("the watch does not show the last write of NodePolicy/{name}");
            }
            times.extend(policy.echo_deadline().or(policy.due(pace)));
        }
        if times.iter().any(|&time| time <= now) {
            self.watches.confirm_nodes();
        }
        times.into_iter().filter(|&time| now < time).for_each(|time| self.look_by(time));
        Ok(())
    }

    /// Gives each policy its summary, once every Node has been forecast with its generation.
    fn summarise(&mut self) {
        let counted = self.nodes.oldest_epoch();
        if !self.has_counted && counted == Nodes::NEVER {
            return;
        }
        if !std::mem::replace(&mut self.has_counted, true) {
            let nodes = count(self.nodes.len(), "node");
            log::status(&format!("Publishing each NodePolicy's status, from {nodes}."));
        }
        let status = self.nodes.status();
        let owners = BTreeMap::from_iter(status.owners.iter().map(|it| (it.owner.as_str(), it)));
        let (on_no_node, now) = (OwnerStatus::default(), runtime::now());
        for policy in self.policies.values_mut().filter(|policy| policy.epoch <= counted) {
            let owner = owners.get(policy.id().to_string().as_str()).copied();
            policy.summarise(owner.unwrap_or(&on_no_node), &status.unread, now);
        }
        metrics::set_policies(
            self.policies.iter().filter_map(|(name, it)| Some((&**name, it.summary()?))),
        );
        set_fault(self.policies.values().find_map(Policy::fault));
        // No change of an object tells that a dead holder has become overdue.
        let holders = status.owners.iter().flat_map(|it| &it.slots).flat_map(|it| &it.holders);
        let overdue = holders.filter(|it| !it.has_problem).filter_map(|it| it.overdue_at).min();
        if let Some(time) = overdue {
            let left =
                Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
            self.look_by(now + left);
        }
    }

    async fn write(&mut self) {
        self.summarise();
        let (now, nodes) = (runtime::now(), self.nodes.len());
        let is_due = |it: &&mut Policy| it.due(schedule::pace(nodes)).is_some_and(|due| due <= now);
        for policy in self.policies.values_mut().filter(is_due) {
            service::beat();
            // After an outage in the middle, the other summaries would be old.
            if !policy.write(self.cluster).await || now.elapsed() > schedule::pace(nodes) * 2 {
                break;
            }
            sleep(PAUSE_A_NODE * nodes as u32).await;
        }
    }
}
