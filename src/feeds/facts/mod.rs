//! Keeps one part of the `host` input current: reads it again when due, and sends any change.

mod reader;
#[cfg(test)]
mod tests;
mod whole_files;

use std::{
    io,
    path::{Path, PathBuf},
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

use self::whole_files::{Activity, WRITING, WholeFiles};
use super::{Outage, Outlet, Update};
use crate::{
    host::facts::{
        self,
        inotify::{Changes, FolderWatch},
        local,
        uevents::Uevents,
    },
    model::Problem,
    snapshot::{
        Answer,
        facts::{Fact, HOST_UNREADABLE, Part, Refresh},
    },
    telemetry::log,
};

/// Between reads where events are not available, or miss changes such as to a link's target.
const INTERVAL: Duration = Duration::from_secs(60);
/// Between reads despite uevents, because in a user namespace their socket opens but stays silent.
const BACKSTOP: Duration = Duration::from_secs(300);
/// Before the read after a new failure, which may have been a race with a device being unplugged.
const RETRY: Duration = Duration::from_secs(5);
/// From a uevent to the read. Devices come in bursts, and are announced before sysfs shows them.
const BURST: Duration = Duration::from_millis(500);
/// Spans the gap in which an editor or a script has removed a file and not yet made the new one.
const SETTLE: Duration = Duration::from_millis(100);
/// How long a read may take before its part is unknown.
const DEADLINE: Duration = Duration::from_secs(20);

pub async fn follow(root: PathBuf, part: Part, outlet: Outlet) {
    let feed = Feed::new(root, part, outlet);
    match part.refresh() {
        Refresh::Once | Refresh::Polled => feed.poll().await,
        Refresh::OnUevent(subsystem) => feed.on_uevents(subsystem, BACKSTOP).await,
        Refresh::OnlyOnUevent(subsystem) => feed.on_uevents(subsystem, Duration::MAX).await,
        Refresh::OnChangeIn(_) => feed.on_changes().await,
        Refresh::OnFactsFile => feed.on_facts_files().await,
    }
}

struct Feed {
    root: PathBuf,
    part: Part,
    outlet: Outlet,
    /// For a part that is in files, unless inotify is refused.
    folder: Option<FolderWatch>,
    last: Option<Result<Fact, String>>,
    /// Those that have been logged and are still there.
    problems: Vec<Problem>,
}

impl Feed {
    fn new(root: PathBuf, part: Part, outlet: Outlet) -> Self {
        Self { root, part, outlet, folder: None, last: None, problems: Vec::new() }
    }

    async fn poll(mut self) {
        loop {
            let delay = self.refresh().await;
            if self.part.refresh() == Refresh::Once && self.is_complete() {
                return;
            }
            sleep(delay).await;
        }
    }

    /// With no uevent, a part that is known in full is read again after `backstop`.
    async fn on_uevents(mut self, subsystem: &'static str, backstop: Duration) {
        let Some(uevents) = self.or_polled(Uevents::new(subsystem)) else {
            return self.poll().await;
        };
        loop {
            let delay = self.refresh().await;
            let delay = if self.is_complete() { backstop } else { delay };
            if timeout(delay, uevents.changed()).await.is_ok() {
                sleep(BURST).await;
                uevents.drain();
            }
        }
    }

    /// Half of a JSON file does not parse, so this needs none of the care that `facts.d` does.
    async fn on_changes(mut self) {
        self.watch_folder();
        loop {
            let delay = self.refresh().await;
            self.wait(delay).await;
        }
    }

    async fn on_facts_files(mut self) {
        self.watch_folder();
        let (mut whole, mut replaced_since) = (WholeFiles::default(), None);
        loop {
            let open = self.folder.as_ref().map(|it| it.unfinished.clone()).unwrap_or_default();
            let files = self.read(local::load).await;
            let during = self.changes();
            sleep(SETTLE).await;
            let activity = Activity { open, during, after: self.changes() };
            let now = Instant::now();
            if activity.during.everything || activity.after.everything {
                if now - *replaced_since.get_or_insert(now) >= WRITING {
                    self.publish(Err(anyhow!("/{} keeps being replaced", local::FOLDER))).await;
                }
                continue;
            }
            replaced_since = None;
            let fact = files.map(|files| local::merge(&whole.sift(files, &activity, now)));
            let delay = self.publish(fact).await;
            if activity.during == Changes::default() && activity.after == Changes::default() {
                self.wait(whole.deadline(now).map_or(delay, |due| delay.min(due - now))).await;
            }
        }
    }

    async fn refresh(&mut self) -> Duration {
        let part = self.part;
        let reading = self.read(move |root| facts::read(part, root)).await;
        self.publish(reading).await
    }

    /// Returns the first read that ends within [`DEADLINE`]. After one that does not, the part is
    /// unknown. Its result is not used, because what it read before it hung is old.
    async fn read<T: Send + 'static>(
        &mut self,
        read: impl Fn(&Path) -> Result<T> + Copy + Send + 'static,
    ) -> Result<T> {
        loop {
            let folder = self.folder.take();
            let mut reading = pin!(reader::in_thread(self.root.clone(), self.part, move |root| {
                // Renewing a watch looks up paths, which can hang as a read can.
                (folder.map(|mut folder| folder.renew().map(|()| folder)), read(root))
            }));
            let timely = timeout(DEADLINE, &mut reading).await;
            let is_late = timely.is_err();
            let ended = match timely {
                Ok(ended) => ended,
                Err(_) => {
                    let cause = format!("the host has not answered for {} s", DEADLINE.as_secs());
                    self.send(Err(cause), "Check its mounts, and the kernel's log.").await;
                    reading.await
                }
            };
            // A thread that could not start has taken the watch with it.
            let (folder, result) = ended.inspect_err(|_| self.watch_folder())?;
            self.folder = folder.and_then(|renewed| self.or_polled(renewed));
            if !is_late {
                return result;
            }
            sleep(RETRY).await;
        }
    }

    async fn publish(&mut self, reading: Result<Fact>) -> Duration {
        self.send(reading.map_err(|error| format!("{error:#}")), &self.part.cure()).await
    }

    /// Sends `reading` if it differs from the last one. Returns the delay before the next read.
    async fn send(&mut self, reading: Result<Fact, String>, cure: &str) -> Duration {
        if self.last.as_ref() == Some(&reading) {
            return INTERVAL;
        }
        let (update, delay) = match self.last.insert(reading) {
            Ok(fact) => {
                fact.problems
                    .iter()
                    .filter(|p| !self.problems.contains(p))
                    .for_each(self.outlet.report);
                self.problems.clone_from(&fact.problems);
                let is_partial = fact.problems.iter().any(|p| p.id.reason == HOST_UNREADABLE);
                (
                    Update::Answer(Answer::Host(fact.clone())),
                    if is_partial { RETRY } else { INTERVAL },
                )
            }
            Err(cause) => {
                let (part, attempt) = (self.part, format!("read {}", self.part));
                let outage = Outage::new(part.to_string(), HOST_UNREADABLE, &attempt, cause, cure);
                (Update::Failed(outage), RETRY)
            }
        };
        self.outlet.send(update).await;
        delay
    }

    fn is_complete(&self) -> bool {
        matches!(&self.last, Some(Ok(fact)) if fact.problems.is_empty())
    }

    fn watch_folder(&mut self) {
        let path = match self.part.refresh() {
            Refresh::OnChangeIn(path) => path,
            Refresh::OnFactsFile => local::FOLDER,
            _ => return,
        };
        self.folder = self.or_polled(FolderWatch::new(&self.root, path));
    }

    fn changes(&mut self) -> Changes {
        self.folder.as_mut().map(FolderWatch::drain).unwrap_or_default()
    }

    async fn wait(&mut self, most: Duration) {
        match &mut self.folder {
            Some(folder) => drop(timeout(most, folder.changed()).await),
            None => sleep(most).await,
        }
    }

    fn or_polled<T>(&self, events: io::Result<T>) -> Option<T> {
        let (part, seconds) = (self.part, INTERVAL.as_secs());
        let say = |error: &io::Error| {
            log::status(&format!(
                "Cannot hear of changes to {part}, so it is read every {seconds} s: {error}."
            ));
        };
        events.inspect_err(say).ok()
    }
}
