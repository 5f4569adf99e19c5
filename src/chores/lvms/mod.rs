//! The work behind the lvms source. Without its marker, upstream wipes a node's disks again, so
//! every step here errs towards a marker that stays and a disk that is left alone.
//!
//! - One [`keeper`] for each object keeps this node's marker, and decides whether to [`wipe`].
//! - [`survey`] checks the devices, and [`evidence`] tells whether one is still as it was.
//! - One [`sweeper`] chooses nodes to check, and [`super::Departures`] removes what absent ones left.

mod evidence;
mod group;
mod keeper;
mod refusal;
mod survey;
mod sweeper;
mod wipe;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use tokio::sync::watch;

use self::{keeper::Keeper, sweeper::Roster};
use crate::{
    cluster::Cluster,
    runtime::Task,
    sources::{
        Context,
        lvms::{
            DeviceGlob, Lvms,
            duty::{Charge, Duty, Order, Outcome, Shared, Standing, Standings, Wiped},
        },
    },
};

/// What all tasks of one agent share.
struct Site {
    cluster: Cluster,
    node_name: String,
    host_root: PathBuf,
    state_dir: PathBuf,
    allow: Vec<DeviceGlob>,
    observe: bool,
    /// Whether every owner is known and has its labels on the Node, so that a selector can be trusted.
    settled: watch::Sender<bool>,
    standings: watch::Sender<Standings>,
}

/// Runs the tasks that a charge calls for.
pub struct Steward {
    site: Arc<Site>,
    keepers: BTreeMap<String, (keeper::Handle, Task)>,
    sweeper: Option<(watch::Sender<Roster>, Task)>,
    standings: watch::Receiver<Standings>,
}

impl Steward {
    pub fn new(cluster: &Cluster, context: &Context<'_>, settings: &Lvms, observe: bool) -> Self {
        let site = Arc::new(Site {
            cluster: cluster.clone(),
            node_name: context.node_name.to_owned(),
            host_root: context.host_root.to_owned(),
            state_dir: context.state_dir.to_owned(),
            allow: settings.wipe.allow.clone(),
            observe,
            settled: watch::Sender::new(false),
            standings: watch::Sender::default(),
        });
        Self {
            standings: site.standings.subscribe(),
            site,
            keepers: BTreeMap::new(),
            sweeper: None,
        }
    }

    /// Runs a keeper for exactly these objects.
    pub fn keep(&mut self, charge: &Charge<'_>) {
        let mut old = std::mem::take(&mut self.keepers);
        for (Shared { meta, .. }, duty) in &charge.groups {
            let running = old
                .remove(&meta.uid)
                .unwrap_or_else(|| Keeper::spawn(self.site.clone(), meta, duty.clone()));
            running.0.assign(duty);
            self.keepers.insert(meta.uid.clone(), running);
        }
        for uid in old.keys() {
            self.site.standings.send_modify(|standings| drop(standings.remove(uid)));
        }
    }

    /// Looks after departed nodes from now on. `node_is_gone` is about our own.
    pub fn sweep(&mut self, charge: Charge<'_>, node_is_gone: bool) {
        let objects = charge.groups.into_iter().map(|(shared, _)| shared).collect();
        let (roster, _) = self.sweeper.get_or_insert_with(|| {
            let (sender, receiver) = watch::channel(Roster::default());
            (
                sender,
                Task::spawn(sweeper::run(self.site.clone(), charge.settings.clone(), receiver)),
            )
        });
        roster.send_replace(Roster { objects, node_is_gone });
    }

    /// A broken watch may mean an outage, in which no host could register. Every grace starts again.
    pub fn stop_sweeping(&mut self) {
        self.sweeper = None;
    }

    pub fn set_settled(&self, settled: bool) {
        self.site.settled.send_if_modified(|old| std::mem::replace(old, settled) != settled);
    }

    pub fn standings(&mut self) -> Standings {
        self.standings.borrow_and_update().clone()
    }

    pub async fn changed(&mut self) {
        // We hold the sender too.
        let _ = self.standings.changed().await;
    }

    /// Whether there was nothing left to do when `standings` were taken.
    pub fn was_idle(&self, standings: &Standings) -> bool {
        self.keepers.iter().all(|(uid, (handle, _))| {
            standings.get(uid).is_some_and(|standing| standing.done == Some(handle.duty()))
        })
    }
}
