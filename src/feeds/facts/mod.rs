//! Keeps one part of the `host` input current: reads it again when due, and sends any change.

#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{Fault, Outlet, Update};
use crate::{
    host::facts::{
        self,
        inotify::{Changes, FolderWatch},
        local,
        local::Files,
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
/// How long a file may be half written before that is a problem.
const WRITING: Duration = Duration::from_secs(10);

pub async fn follow(root: PathBuf, part: Part, outlet: Outlet) {
    let feed = Feed { root, part, outlet, last: None, problems: Vec::new() };
    match part.refresh() {
        Refresh::Once | Refresh::Polled => feed.poll().await,
        Refresh::OnUevent(subsystem) => feed.on_uevents(subsystem, BACKSTOP).await,
        Refresh::OnlyOnUevent(subsystem) => feed.on_uevents(subsystem, Duration::MAX).await,
        Refresh::OnChangeIn(folder) => feed.on_changes_in(folder).await,
        Refresh::OnFactsFile => feed.on_facts_files().await,
    }
}

struct Feed {
    root: PathBuf,
    part: Part,
    outlet: Outlet,
    last: Option<Result<Fact, String>>,
    /// Those that have been logged and are still there.
    problems: Vec<Problem>,
}

impl Feed {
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
    async fn on_changes_in(mut self, path: &'static str) {
        let mut folder = self.or_polled(FolderWatch::new(&self.root, path));
        loop {
            self.renew(&mut folder);
            let delay = self.refresh().await;
            wait(&mut folder, delay).await;
        }
    }

    async fn on_facts_files(mut self) {
        let mut folder = self.or_polled(FolderWatch::new(&self.root, local::FOLDER));
        let mut before = None;
        loop {
            self.renew(&mut folder);
            let mut files = self.read_in_thread(local::load).await;
            // A file that changes again within this time may have been read half written.
            sleep(SETTLE).await;
            let changes = folder.as_mut().map(FolderWatch::drain).unwrap_or_default();
            if changes.everything {
                continue;
            }
            if let (Ok(files), Some(folder)) = (&mut files, &folder) {
                let changed = changes.files.iter().map(|name| (name, Duration::ZERO));
                let open = folder.unfinished.iter().map(|(name, since)| (name, since.elapsed()));
                for (name, age) in changed.chain(open) {
                    ignore_unfinished(files, before.as_ref(), name, age);
                }
            }
            before = files.as_ref().ok().cloned();
            let delay = self.publish(files.map(|files| local::merge(&files))).await;
            if changes == Changes::default() {
                let unfinished = folder.iter().flat_map(|folder| folder.unfinished.values());
                let left = unfinished.filter_map(|&since: &Instant| {
                    // `SETTLE` more, so as not to miss a file whose time ran out during this round.
                    (WRITING + SETTLE).checked_sub(since.elapsed())
                });
                let delay = left.fold(delay, Duration::min);
                wait(&mut folder, delay).await;
            }
        }
    }

    async fn refresh(&mut self) -> Duration {
        let part = self.part;
        let reading = self.read_in_thread(move |root| facts::read(part, root)).await;
        self.publish(reading).await
    }

    /// Reading a large host's sysfs on the runtime's one thread would delay a pass. The thread is
    /// our own, because tokio's pool would keep it alive afterwards.
    async fn read_in_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (root, (sender, receiver)) = (self.root.clone(), oneshot::channel());
        std::thread::Builder::new().spawn(move || drop(sender.send(read(&root))))?;
        receiver.await?
    }

    /// Sends `reading` if it differs from the last one. Returns the delay before the next read.
    async fn publish(&mut self, reading: Result<Fact>) -> Duration {
        let reading = reading.map_err(|error| format!("{error:#}"));
        if self.last.as_ref() == Some(&reading) {
            return INTERVAL;
        }
        let (update, delay) = match self.last.insert(reading) {
            Ok(fact) => {
                fact.problems.iter().filter(|p| !self.problems.contains(p)).for_each(log::problem);
                self.problems.clone_from(&fact.problems);
                let is_partial = fact.problems.iter().any(|p| p.id.reason == HOST_UNREADABLE);
                (
                    Update::Answer(Answer::Host(fact.clone())),
                    if is_partial { RETRY } else { INTERVAL },
                )
            }
            Err(cause) => {
                let (part, attempt) = (self.part, format!("read {}", self.part));
                let fault =
                    Fault::new(part.to_string(), HOST_UNREADABLE, &attempt, cause, &part.cure());
                (Update::Failed(fault), RETRY)
            }
        };
        self.outlet.send(update).await;
        delay
    }

    fn is_complete(&self) -> bool {
        matches!(&self.last, Some(Ok(fact)) if fact.problems.is_empty())
    }

    fn renew(&self, folder: &mut Option<FolderWatch>) {
        *folder = folder.take().and_then(|mut it| self.or_polled(it.renew().map(|()| it)));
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

async fn wait(folder: &mut Option<FolderWatch>, most: Duration) {
    match folder {
        Some(folder) => drop(timeout(most, folder.changed()).await),
        None => sleep(most).await,
    }
}

/// Puts back the content from `before` of a file that has been changing for `age`. With no
/// earlier read, or after [`WRITING`], the file counts as unreadable.
fn ignore_unfinished(files: &mut Files, before: Option<&Files>, name: &str, age: Duration) {
    let content = match before {
        Some(before) if age < WRITING => before.get(name).cloned(),
        _ => Some(Err("a program has begun to write it, and has not closed it".into())),
    };
    match content {
        Some(content) => files.insert(name.into(), content),
        None => files.remove(name),
    };
}
