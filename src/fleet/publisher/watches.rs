//! One task for each watch. All report into one queue, and an error of any ends the session.

use std::{collections::BTreeSet, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use kube::api::ListParams;
use serde::de::IgnoredAny;
use tokio::{
    sync::{
        Notify,
        mpsc::{self, Receiver, Sender},
    },
    time::sleep,
};

use crate::{
    cluster::{Cluster, Detail, Event, Selection},
    fleet::objects::Objects,
    model::Node,
    runtime::Task,
    snapshot::{Query, Target, Watched, inventory},
    sources::policy,
};

/// A new watch that has sent nothing for this long has nothing to send.
const QUIET: Duration = Duration::from_millis(250);
/// How often a kind that could not be listed is tried again.
const RETRY: Duration = Duration::from_secs(30);

pub enum News {
    Node(Event),
    Policy(Event),
    Inventory(Event),
    /// Of another list that a forecast has made.
    Object(Arc<Query>, Event),
    /// Every change of a Node from before [`Watches::confirm_nodes`] has been told.
    NodesAreCurrent,
}

type Outlet = Sender<Result<News>>;

pub struct Watches {
    cluster: Cluster,
    outlet: Outlet,
    queue: Receiver<Result<News>>,
    followed: BTreeSet<Query>,
    tasks: Vec<Task>,
    confirmation: Arc<Notify>,
    is_confirming: bool,
}

impl Watches {
    pub fn new(cluster: Cluster) -> Self {
        let (outlet, queue) = mpsc::channel(64);
        let (followed, tasks, confirmation, is_confirming) = Default::default();
        Self { cluster, outlet, queue, followed, tasks, confirmation, is_confirming }
    }

    pub async fn next(&mut self) -> Result<News> {
        let news = self.queue.recv().await.context("the watches have ended")??;
        self.is_confirming &= !matches!(news, News::NodesAreCurrent);
        Ok(news)
    }

    /// Asks for [`News::NodesAreCurrent`].
    pub fn confirm_nodes(&mut self) {
        if !std::mem::replace(&mut self.is_confirming, true) {
            self.confirmation.notify_one();
        }
    }

    pub fn follow_nodes(&mut self, version: String) {
        let (cluster, outlet) = (self.cluster.clone(), self.outlet.clone());
        let confirmation = self.confirmation.clone();
        self.spawn(
            "the Nodes",
            async move { nodes(&cluster, version, &confirmation, &outlet).await },
        );
    }

    pub fn follow_policies(&mut self, version: String) {
        let (cluster, outlet) = (self.cluster.clone(), self.outlet.clone());
        self.followed.insert(policy::query());
        self.spawn("the NodePolicies", async move {
            let selection = cluster.select(policy::RESOURCE, Detail::Whole);
            relay(&selection, version, &outlet, News::Policy).await
        });
    }

    pub fn follow_new_lists(&mut self, objects: &Objects<'_>) {
        if let Some(version) = objects.inventories.listed() {
            self.follow_inventories(version);
        }
        for (query, listed) in objects.lists() {
            if self.followed.contains(query) {
                continue;
            }
            self.followed.insert(query.clone());
            let (own, outlet) = (self.cluster.clone(), self.outlet.clone());
            let (query, listed) = (Arc::new(query.clone()), listed.cloned());
            self.spawn(&query.to_string(), async move {
                let Some((cluster, end)) = listed else { return await_kind(&own, &query).await };
                let news = |event| News::Object(query.clone(), event);
                relay(&cluster.sequel(&query, &end), end.version.clone(), &outlet, news).await
            });
        }
    }

    fn follow_inventories(&mut self, version: Option<&str>) {
        let query = Query::of::<IgnoredAny>(Target::Known(inventory::RESOURCE));
        if !self.followed.insert(query.clone()) {
            return;
        }
        let (cluster, outlet) = (self.cluster.clone(), self.outlet.clone());
        let version = version.map(str::to_owned);
        self.spawn(&query.to_string(), async move {
            let Some(version) = version else { return await_kind(&cluster, &query).await };
            let selection = cluster.select(inventory::RESOURCE, Detail::Whole);
            relay(&selection, version, &outlet, News::Inventory).await
        });
    }

    fn spawn(
        &mut self,
        what: &str,
        watch: impl Future<Output = Result<Infallible>> + Send + 'static,
    ) {
        let (outlet, context) = (self.outlet.clone(), format!("the watch of {what} has ended"));
        self.tasks.push(Task::spawn(async move {
            let Err(error) = watch.await;
            let _ = outlet.send(Err(error.context(context))).await;
        }));
    }
}

async fn tell(outlet: &Outlet, news: News) {
    // The receiver goes only with the session, which ends this task too.
    let _ = outlet.send(Ok(news)).await;
}

async fn relay(
    selection: &Selection<'_>,
    version: String,
    outlet: &Outlet,
    news: impl Fn(Event) -> News,
) -> Result<Infallible> {
    let mut watch = selection.watch(version).await?;
    loop {
        tell(outlet, news(watch.next().await?)).await;
    }
}

/// Fails once the kind can be listed, so that a new session reads it.
async fn await_kind(own: &Cluster, query: &Query) -> Result<Infallible> {
    loop {
        sleep(RETRY).await;
        if let Ok(cluster) = own.for_query(query).await
            && let Ok(Some(_)) = cluster.fetch(query, Detail::Metadata, |_, _| {}).await
        {
            bail!("they can be listed now");
        }
    }
}

/// A write carries its policy's version, but nothing ties it to the Nodes', and their watch can lag
/// or go silent. So for a confirmation it reads the server's present version, and opens the watch
/// anew. That has caught up when it passes this version, or has no more to send.
async fn nodes(
    cluster: &Cluster,
    version: String,
    confirmation: &Notify,
    outlet: &Outlet,
) -> Result<Infallible> {
    let number = |version: &str| version.parse::<u64>().ok();
    let selection = cluster.select(Node::RESOURCE, Detail::Whole);
    let (mut watch, mut goal) = (selection.watch(version).await?, None);
    loop {
        let event = {
            let mut next = pin!(watch.next());
            loop {
                tokio::select! {
                    biased;
                    () = confirmation.notified() => break None,
                    event = &mut next => break Some(event?),
                    () = sleep(QUIET), if goal.is_some() => {
                        goal = None;
                        tell(outlet, News::NodesAreCurrent).await;
                    }
                }
            }
        };
        if let Some(event) = event {
            tell(outlet, News::Node(event)).await;
            if goal.take_if(|goal| number(watch.version()) >= *goal).is_some() {
                tell(outlet, News::NodesAreCurrent).await;
            }
        } else {
            let one =
                cluster.list_metadata(Node::RESOURCE, &ListParams::default().limit(1)).await?;
            let present = number(&one.version());
            ensure!(present >= number(watch.version()), "the cluster has gone back to a backup");
            watch.resume().await?;
            goal = Some(present);
        }
    }
}
