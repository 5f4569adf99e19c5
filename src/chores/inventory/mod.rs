//! Keeps this node's NodeInventory. The task has feeds and a snapshot of its own, so a fact that
//! only the inventory wants makes no pass, and one that cannot be read is no problem of the agent.

mod object;
mod pace;

use std::time::Duration;

use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use self::{object::Inventory, pace::Pace};
use super::Workplace;
use crate::{
    cluster::{Backoff, Failure, between},
    feeds::Feeds,
    model::{Node, Problem, Reason},
    runtime::Task,
    snapshot::{
        Input, Query, Snapshot,
        facts::Part,
        inventory::{self, RESOURCE},
    },
    telemetry::log,
};

/// From a change to its write. Changes come in bursts, and can come to a whole fleet at once.
const SOON: (Duration, Duration) = (Duration::from_millis(300), Duration::from_millis(1500));
const NOT_PUBLISHED: Reason = Reason::local("InventoryNotPublished");

pub struct InventoryWorker {
    /// None while the Node is unknown or absent.
    node_uid: watch::Sender<Option<String>>,
    _task: Task,
}

impl InventoryWorker {
    /// `agent` is what the inventory is to say of the agent.
    pub fn new(workplace: Workplace, agent: Value) -> Self {
        let (node_uid, receiver) = watch::channel(None);
        let job = Job {
            feeds: Feeds::quiet(workplace.cluster.clone(), &workplace.features_dir, object::pack),
            snapshot: Snapshot::default(),
            node_uid: receiver,
            has_warned: false,
            workplace,
            agent,
        };
        Self { node_uid, _task: Task::spawn(job.run()) }
    }

    /// Called before every pass.
    pub fn sync(&self, node: Option<&Node>) {
        let uid = node.map(|node| node.uid.clone());
        self.node_uid.send_if_modified(|was| std::mem::replace(was, uid.clone()) != uid);
    }
}

struct Job {
    workplace: Workplace,
    agent: Value,
    feeds: Feeds,
    snapshot: Snapshot,
    node_uid: watch::Receiver<Option<String>>,
    has_warned: bool,
}

impl Job {
    async fn run(mut self) {
        // The agent's own lists go first.
        let _ = self.node_uid.wait_for(Option::is_some).await;
        self.list();
        for part in self.parts() {
            self.feeds.start(self.fact_input(part));
        }
        let (mut pace, mut backoff) = (Pace::new(Instant::now()), Backoff::default());
        let (mut write_at, mut retry_at) = (None, Instant::now());
        loop {
            // The agent's other watches report an outage, but a refusal may be of this one alone.
            if self.feeds.is_refused(&self.own_input()) {
                self.warn("the agent may not watch it");
            }
            let due = self.due();
            let soon = (Instant::now() + between(SOON.0, SOON.1)).max(retry_at).max(pace.next());
            write_at = due.as_ref().and(write_at.or(Some(soon)));
            tokio::select! {
                biased;
                () = sleep_until(write_at.unwrap_or(soon)), if due.is_some() => {}
                () = self.feeds.changed(&mut self.snapshot, false) => continue,
                Ok(()) = self.node_uid.changed() => continue,
            }
            write_at = None;
            let Some(due) = due else { continue };
            match self.write(&due).await {
                Ok(()) => {
                    pace.count(Instant::now());
                    backoff = Backoff::default();
                }
                Err(failure) => {
                    retry_at = Instant::now() + backoff.after(&failure);
                    if failure.is_stale() {
                        self.list();
                    } else if failure.is_refusal() {
                        self.warn(&failure.to_string());
                    }
                }
            }
        }
    }

    fn parts(&self) -> impl Iterator<Item = Part> + use<> {
        let mode = self.agent["sources"]["nfd"]["mode"].as_str();
        inventory::parts(mode.is_some_and(|mode| mode != "disabled"))
    }

    fn own_input(&self) -> Input {
        Query::all::<Inventory>().named(&self.workplace.node_name).into()
    }

    fn fact_input(&self, part: Part) -> Input {
        Input::Host(self.workplace.host_root.clone(), part)
    }

    fn list(&mut self) {
        self.snapshot.set(self.own_input(), None);
        self.feeds.start(self.own_input());
    }

    /// What to write, if all is known and the stored inventory differs. It waits for the first
    /// reading of every part, or each restart would write the parts away and back.
    fn due(&self) -> Option<Inventory> {
        let Self { snapshot, workplace: Workplace { node_name, .. }, .. } = self;
        let uid = self.node_uid.borrow().clone().filter(|_| !self.feeds.lacks_a_crd())?;
        let stored = snapshot.named::<Inventory>(node_name)?;
        let stored = stored.map(|it| it.body).transpose().ok()?;
        let reading = |part| match snapshot.host(part) {
            None if !snapshot.has_failed(&self.fact_input(part)) => None,
            fact => Some((part, fact)),
        };
        let facts: Vec<_> = self.parts().map(reading).collect::<Option<_>>()?;
        let wanted = Inventory::wanted(stored, node_name, &uid, &self.agent, &facts);
        (Some(&wanted) != stored).then_some(wanted)
    }

    async fn write(&mut self, inventory: &Inventory) -> Result<(), Failure> {
        let Workplace { cluster, node_name, .. } = &self.workplace;
        let existing = inventory.exists().then_some(node_name.as_str());
        cluster.store(RESOURCE, existing, inventory.to_json()?).await?;
        log::status(&format!("Published NodeInventory/{node_name}."));
        self.has_warned = false;
        Ok(())
    }

    fn warn(&mut self, cause: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let message = format!(
                "Cannot publish NodeInventory/{}: {cause}. No key depends on it. Set \
                 config.inventory in the chart, and enrol a host that runs the unit.",
                self.workplace.node_name
            );
            log::problem(&Problem::new(None, NOT_PUBLISHED, None, message));
        }
    }
}
