//! Keeps one part of the `host` input current: reads it again when due, and sends any change.

mod reader;
#[cfg(test)]
mod tests;
mod whole_files;

use std::{
    io,
    path::{Path, PathBuf},
    pin::pin,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use self::whole_files::{Activity, WRITING, WholeFiles};
use super::{Outage, Outlet, Update};
use crate::{
    host::facts::{
        self, feature_files,
        inotify::{Changes, FolderWatch},
        local::{self, Files},
        uevents::{Topic, Uevents},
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

pub async fn follow(root: PathBuf, features_dir: PathBuf, part: Part, outlet: Outlet) {
    let feed = Feed::new(root, features_dir.clone(), part, outlet);
    match part.refresh() {
        Refresh::Once | Refresh::Polled => feed.poll().await,
        Refresh::OnUevent(of) => feed.on_uevents(Topic::Devices(of), BACKSTOP).await,
        Refresh::OnlyOnUevent(of) => feed.on_uevents(Topic::Devices(of), Duration::MAX).await,
        Refresh::OnAnyUevent(of) => feed.on_uevents(Topic::AnyDevices(of), BACKSTOP).await,
        Refresh::OnLinkChange => feed.on_uevents(Topic::Links, INTERVAL).await,
        Refresh::OnAnyLinkChange => feed.on_uevents(Topic::AnyLinks, INTERVAL).await,
        Refresh::OnChangeIn(_) => feed.on_changes().await,
        Refresh::OnFactsFile => {
            feed.on_files(local::load, |it| local::merge(it, SystemTime::now())).await
        }
        Refresh::OnFeatureFile => {
            let folder = features_dir.clone();
            let load = move |root: &Path| feature_files::load(root, &folder);
            feed.on_files(load, |it| feature_files::merge(it, &features_dir, Timestamp::now()))
                .await
        }
    }
}

struct Feed {
    root: PathBuf,
    features_dir: PathBuf,
    part: Part,
    outlet: Outlet,
    /// For a part that is in files, unless inotify is refused.
    folder: Option<FolderWatch>,
    last: Option<Result<Fact, String>>,
    /// Those that have been logged and are still there.
    problems: Vec<Problem>,
}

impl Feed {
    fn new(root: PathBuf, features_dir: PathBuf, part: Part, outlet: Outlet) -> Self {
        Self { root, features_dir, part, outlet, folder: None, last: None, problems: Vec::new() }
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
    async fn on_uevents(mut self, topic: Topic, backstop: Duration) {
        let Some(uevents) = self.or_polled(Uevents::new(topic)) else {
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

    /// `merge` also says how long its result lasts, if that ends by itself.
    async fn on_files(
        mut self,
        load: impl Fn(&Path) -> Result<Files> + Clone + Send + 'static,
        merge: impl Fn(&Files) -> (Fact, Option<Duration>),
    ) {
        self.watch_folder();
        let (mut whole, mut replaced_since) = (WholeFiles::default(), None);
        loop {
            let open = self.folder.as_ref().map(|it| it.unfinished.clone()).unwrap_or_default();
            let files = self.read(load.clone()).await;
            let during = self.changes();
            sleep(SETTLE).await;
            let activity = Activity { open, during, after: self.changes() };
            let now = Instant::now();
            if activity.during.everything || activity.after.everything {
                if now - *replaced_since.get_or_insert(now) >= WRITING {
                    let folder = Path::new("/").join(self.folder_path());
                    self.publish(Err(anyhow!("{} keeps being replaced", folder.display()))).await;
                }
                continue;
            }
            replaced_since = None;
            let merged = files.map(|files| merge(&whole.sift(files, &activity, now)));
            let lasts = merged.as_ref().ok().and_then(|(_, lasts)| *lasts).unwrap_or(INTERVAL);
            let delay = self.publish(merged.map(|(fact, _)| fact)).await.min(lasts);
            if activity.during == Changes::default() && activity.after == Changes::default() {
                self.wait(whole.deadline(now).map_or(delay, |due| delay.min(due - now))).await;
            }
        }
    }

    async fn refresh(&mut self) -> Duration {
        let (part, features_dir) = (self.part, self.features_dir.clone());
        let reading = self.read(move |root| facts::read(part, root, &features_dir)).await;
        self.publish(reading).await
    }

    /// Returns the first read that ends within [`DEADLINE`]. After one that does not, the part is
    /// unknown. Its result is not used, because what it read before it hung is old.
    async fn read<T: Send + 'static>(
        &mut self,
        read: impl Fn(&Path) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        loop {
            let (folder, read) = (self.folder.take(), read.clone());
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
        let reading = reading.map(|fact| (self.outlet.pack)(self.part, fact));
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

    /// Of a part that is in files, under the root.
    fn folder_path(&self) -> &Path {
        match self.part.refresh() {
            Refresh::OnChangeIn(path) => path.as_ref(),
            Refresh::OnFactsFile => local::FOLDER.as_ref(),
            _ => self.features_dir.strip_prefix("/").unwrap_or(&self.features_dir),
        }
    }

    fn watch_folder(&mut self) {
        let is_ignored = match self.part.refresh() {
            Refresh::OnChangeIn(_) | Refresh::OnFactsFile => local::is_ignored,
            Refresh::OnFeatureFile => feature_files::is_ignored,
            _ => return,
        };
        self.folder = self.or_polled(FolderWatch::new(&self.root, self.folder_path(), is_ignored));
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
