//! The work behind the lvms source. Without its marker, upstream wipes a node's disks again, so
//! every step here errs towards a marker that stays and a disk that is left alone.
//!
//! - One [`marker`] task for each object keeps this node's marker, and decides whether to [`wipe`].
//! - [`devices`] checks the devices, and [`evidence`] tells whether one is still as it was.
//! - One [`sweeper`] chooses nodes to check, and [`super::lvms_departures`] removes what absent
//!   ones left.

mod devices;
mod evidence;
mod group;
mod marker;
mod refusal;
mod sweeper;
mod wipe;
mod wipe_record;

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use self::{marker::MarkerTask, sweeper::Watchlist};
use super::{Worker, Workplace};
use crate::{
    model::Node,
    runtime::Task,
    snapshot::{ChoreResult, Chores},
    sources::lvms::chore::{MarkedGroup, MarkerStatuses, Markers},
};

pub struct MarkerWorker {
    workplace: Workplace,
    /// By the object's UID.
    tasks: BTreeMap<String, marker::Handle>,
    sweeper: Option<(watch::Sender<Watchlist>, Task)>,
    is_busy: bool,
}

impl Worker for MarkerWorker {
    /// While the objects are unknown, the markers that were known are still looked after.
    fn sync(&mut self, chores: &Chores, _: Option<&Node>) -> Option<ChoreResult> {
        let markers = chores.get::<Markers>();
        match markers {
            Some(markers) => self.follow(markers),
            // A broken watch may mean an outage, in which no host could register. So every
            // departed node's grace starts again.
            None => self.sweeper = None,
        }
        self.is_busy = self.tasks.values().any(marker::Handle::is_busy);
        let statuses = self.tasks.iter().map(|(uid, task)| (uid.clone(), task.status()));
        let is_ours = markers.is_some() || !self.tasks.is_empty();
        is_ours.then(|| Arc::new(statuses.collect::<MarkerStatuses>()) as _)
    }

    fn unfinished(&self) -> Option<&'static str> {
        self.is_busy.then_some("the work on LVMVolumeGroups is not finished")
    }
}

impl MarkerWorker {
    pub fn new(workplace: Workplace) -> Self {
        Self { workplace, tasks: BTreeMap::new(), sweeper: None, is_busy: false }
    }

    fn follow(&mut self, Markers { settings, groups, node_is_gone }: &Markers) {
        let mut old = std::mem::take(&mut self.tasks);
        for (MarkedGroup { meta, .. }, local) in groups {
            let spawn = || MarkerTask::spawn(self.workplace.clone(), meta, local.clone());
            let task = old.remove(&meta.uid).unwrap_or_else(spawn);
            task.assign(local);
            self.tasks.insert(meta.uid.clone(), task);
        }

        if !self.workplace.once && !self.workplace.observe {
            let (watchlist, _) = self.sweeper.get_or_insert_with(|| {
                let (sender, receiver) = watch::channel(Watchlist::default());
                let sweep = sweeper::run(self.workplace.clone(), settings.clone(), receiver);
                (sender, Task::spawn(sweep))
            });
            let objects = groups.iter().map(|(group, _)| group.clone()).collect();
            watchlist.send_replace(Watchlist { objects, node_is_gone: *node_is_gone });
        }
    }
}
