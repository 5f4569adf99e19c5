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

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use self::{marker::MarkerTask, sweeper::Watchlist};
use super::{Worker, Workplace};
use crate::{
    model::Node,
    runtime::Task,
    snapshot::{ChoreResult, Chores},
    sources::lvms::{
        DeviceGlob,
        chore::{
            LocalGroup, MarkedGroup, MarkerStatus, MarkerStatuses, Markers, Phase, WipeRequest,
            Wiped,
        },
    },
};

/// What the tasks share.
struct Site {
    agent: Workplace,
    allow: Vec<DeviceGlob>,
    statuses: watch::Sender<MarkerStatuses>,
}

#[derive(Default)]
pub struct MarkerWorker {
    site: Option<Arc<Site>>,
    /// By the object's UID.
    tasks: BTreeMap<String, (marker::Handle, Task)>,
    sweeper: Option<(watch::Sender<Watchlist>, Task)>,
    is_busy: bool,
}

impl Worker for MarkerWorker {
    /// While the objects are unknown, the markers that were known are still looked after.
    fn sync(
        &mut self,
        workplace: &Workplace,
        chores: &Chores,
        _: Option<&Node>,
    ) -> Option<ChoreResult> {
        match chores.get::<Markers>() {
            Some(markers) => self.follow(workplace, markers),
            // A broken watch may mean an outage, in which no host could register. So every
            // departed node's grace starts again.
            None => self.sweeper = None,
        }
        let statuses = self.site.as_ref()?.statuses.borrow().clone();
        self.is_busy = self.tasks.iter().any(|(uid, (handle, _))| {
            statuses.get(uid).is_none_or(|status| status.done != Some(handle.local()))
        });
        Some(Arc::new(statuses))
    }

    fn unfinished(&self) -> Option<&'static str> {
        self.is_busy.then_some("the work on LVMVolumeGroups is not finished")
    }
}

impl MarkerWorker {
    fn follow(
        &mut self,
        workplace: &Workplace,
        Markers { settings, groups, node_is_gone }: &Markers,
    ) {
        let site = self.site.get_or_insert_with(|| {
            let (agent, allow) = (workplace.clone(), settings.wipe.allow.clone());
            Arc::new(Site { agent, allow, statuses: watch::Sender::default() })
        });
        let mut old = std::mem::take(&mut self.tasks);
        for (MarkedGroup { meta, .. }, local) in groups {
            let spawn = || MarkerTask::spawn(site.clone(), meta, local.clone());
            let running = old.remove(&meta.uid).unwrap_or_else(spawn);
            running.0.assign(local);
            self.tasks.insert(meta.uid.clone(), running);
        }
        site.statuses.send_modify(|statuses| statuses.retain(|uid, _| !old.contains_key(uid)));

        if !workplace.once && !workplace.observe {
            let (watchlist, _) = self.sweeper.get_or_insert_with(|| {
                let (sender, receiver) = watch::channel(Watchlist::default());
                (sender, Task::spawn(sweeper::run(site.clone(), settings.clone(), receiver)))
            });
            let objects = groups.iter().map(|(group, _)| group.clone()).collect();
            watchlist.send_replace(Watchlist { objects, node_is_gone: *node_is_gone });
        }
    }
}
