//! Chooses which marked nodes this agent checks for having left, with no leader and no Node list:
//! itself and, with `sweep`, the names after its own and after a random one, up to a live node.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    chores::{Workplace, lvms_departures::Departures},
    cluster::{Backoff, Failure, between},
    model::{Problem, Reason},
    snapshot::{Meta, Watched},
    sources::lvms::{Lvms, api::VolumeGroup, chore::MarkedGroup},
    telemetry::log,
};

#[derive(Clone, Default)]
pub struct Watchlist {
    pub objects: Vec<MarkedGroup>,
    /// Whether the watch says that our own Node does not exist.
    pub node_is_gone: bool,
}

struct Sweeper {
    departures: Departures,
    interval: Duration,
    /// None without `sweep`.
    next_walk: Option<Instant>,
}

/// Failures are logged by step, so that one step's success does not clear the other's failure.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Check,
    Remove,
}

pub async fn run(workplace: Workplace, settings: Lvms, mut watchlist: watch::Receiver<Watchlist>) {
    let interval = settings.sweep_interval.0;
    let mut sweeper = Sweeper {
        departures: Departures::new(workplace.cluster, settings.departed_grace.0),
        interval,
        next_walk: settings.sweep.then(|| Instant::now() + between(Duration::ZERO, interval)),
    };
    let (mut backoff, mut complaints) = (Backoff::default(), BTreeMap::<Step, Reason>::new());
    loop {
        let current = watchlist.borrow_and_update().clone();
        match sweeper.act(&current, &workplace.node_name).await {
            None => {}
            Some((step, Ok(()))) => {
                backoff = Backoff::default();
                complaints.remove(&step);
            }
            Some((step, Err(failure))) => {
                let (reason, cure) = failure.diagnosis();
                let is_new = !complaints.values().any(|known| *known == reason);
                complaints.insert(step, reason);
                if is_new {
                    let message = format!(
                        "Cannot sweep LVMVolumeGroups of departed nodes, so their markers stay: \
                         {failure}. {cure}"
                    );
                    log::problem(&Problem::new(None, reason, None, message));
                }
                sleep(backoff.after(&failure)).await;
                continue;
            }
        }
        match sweeper.next_walk.into_iter().chain(sweeper.departures.next_due()).min() {
            Some(due) => drop(timeout_at(due, watchlist.changed()).await),
            None => drop(watchlist.changed().await),
        }
    }
}

impl Sweeper {
    /// Does one thing that is due, if any is.
    async fn act(&mut self, list: &Watchlist, own: &str) -> Option<(Step, Result<(), Failure>)> {
        let names: BTreeSet<_> = list.objects.iter().flat_map(MarkedGroup::nodes).collect();
        self.departures.retain(|node| names.contains(node) && (node != own || list.node_is_gone));

        let mut acted = None;
        if list.node_is_gone && names.contains(own) && !self.departures.suspects(own) {
            match self.departures.is_absent(own).await {
                Ok(absent) => self.departures.suspect(absent.then(|| own.to_owned())),
                Err(failure) => return Some((Step::Check, Err(failure))),
            }
            acted = Some((Step::Check, Ok(())));
        }
        if self.departures.next_due().is_some_and(|due| due <= Instant::now()) {
            // A walk that is also due waits for the next call, which reads the watchlist afresh.
            let removed = self.departures.remove_due(&list.objects, &mut report).await;
            return Some((Step::Remove, removed));
        }
        if self.next_walk.is_some_and(|due| due <= Instant::now()) {
            let ring: Vec<_> = names.into_iter().filter(|&node| node != own).collect();
            let walked = self.walk(&ring, own).await.map(|absent| self.departures.suspect(absent));
            let spread = self.interval / 10;
            self.next_walk =
                Some(Instant::now() + between(self.interval - spread, self.interval + spread));
            return Some((Step::Check, walked));
        }
        acted
    }

    async fn walk(&mut self, ring: &[&str], own: &str) -> Result<Vec<String>, Failure> {
        let mut absent = Vec::new();
        if ring.is_empty() {
            return Ok(absent);
        }
        let mut visited = BTreeSet::new();
        // The random start reaches the names that follow a live node with no agent.
        for start in [ring.partition_point(|&node| node < own), fastrand::usize(..ring.len())] {
            for &node in ring.iter().cycle().skip(start) {
                if !visited.insert(node) || !self.departures.is_absent(node).await? {
                    break;
                }
                absent.push(node.to_owned());
            }
        }
        Ok(absent)
    }
}

fn report(object: &Meta, nodes: &[String]) {
    let (owner, nodes) = (VolumeGroup::RESOURCE.owner(object), nodes.join(", "));
    let message = format!("Removed from {owner} the markers and finalizers of departed {nodes}.");
    log::chore(&owner, "unmark", &message);
}
