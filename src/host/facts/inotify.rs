//! Watches a folder that may not exist yet, and may be replaced.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    mem::MaybeUninit,
    path::{Path, PathBuf},
    time::Instant,
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};
use tokio::net::unix::pipe::Receiver;

use crate::host::paths::locate;

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
/// With `EXCL_UNLINK`, writes to a file that has been replaced make no event.
const WRITES: WatchFlags =
    WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE).union(WatchFlags::EXCL_UNLINK);

/// Each takes one inotify instance, of which a user has 128 by default.
pub struct FolderWatch {
    /// The instance, as a pipe, because an `AsyncFd` cannot be made without `unsafe`.
    queue: Receiver,
    root: PathBuf,
    path: PathBuf,
    /// Tells by a file's name that its reader skips it.
    is_ignored: fn(&str) -> bool,
    /// By watch descriptor: for each folder above `path`, the one entry in it that matters, and
    /// None for `path` itself.
    watches: BTreeMap<i32, Option<PathBuf>>,
    /// The files that have been changed and not yet closed, and since when.
    pub unfinished: BTreeMap<String, Instant>,
}

#[derive(Default, PartialEq)]
pub struct Changes {
    /// The files that were made, written or removed in place.
    pub edited: BTreeSet<String>,
    /// The names that a file was renamed to, which no reader sees half done.
    pub replaced: BTreeSet<String>,
    /// The folder may be another one now, or events were lost.
    pub everything: bool,
}

impl FolderWatch {
    /// It watches nothing before [`Self::renew`].
    pub fn new(root: &Path, path: &Path, is_ignored: fn(&str) -> bool) -> io::Result<Self> {
        let instance = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        Ok(Self {
            queue: Receiver::from_owned_fd_unchecked(instance)?,
            root: root.into(),
            path: path.into(),
            is_ignored,
            watches: BTreeMap::new(),
            unfinished: BTreeMap::new(),
        })
    }

    /// Watches each folder on the path that exists, top first, so that no new one is missed.
    pub fn renew(&mut self) -> io::Result<()> {
        let (mut watches, mut place) = (BTreeMap::new(), PathBuf::new());
        for next in self.path.iter().map(Path::new).map(Some).chain([None]) {
            // The reader of the folder meets the same error, and reports it.
            let Ok(folder) = locate(&self.root, &place) else { break };
            let writes = if next.is_none() { WRITES } else { WatchFlags::empty() };
            match inotify::add_watch(&self.queue, &folder, NAMES | WatchFlags::ATTRIB | writes) {
                Ok(watch) => watches.insert(watch, next.map(Path::to_owned)),
                Err(Errno::NOENT) => break,
                Err(error) => return Err(error.into()),
            };
            place.extend(next);
        }
        for (old, _) in self.watches.iter().filter(|(old, _)| !watches.contains_key(old)) {
            // The kernel has already removed the watch of a deleted folder.
            let _ = inotify::remove_watch(&self.queue, *old);
            self.unfinished.clear();
        }
        self.watches = watches;
        Ok(())
    }

    pub async fn changed(&mut self) {
        // It fails only when the runtime ends.
        while self.queue.readable().await.is_ok() {
            // This tells tokio that the queue is empty, as it is about to be.
            let _ = self.queue.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            if self.drain() != Changes::default() {
                break;
            }
        }
    }

    /// What has happened since the last call.
    pub fn drain(&mut self) -> Changes {
        let (mut changes, mut buffer) = (Changes::default(), [MaybeUninit::uninit(); 4096]);
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        while let Ok(event) = events.next() {
            let (flags, name) = (event.events(), event.file_name().unwrap_or_default());
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.unfinished.clear();
                changes.everything = true;
            }
            let Some(next) = self.watches.get(&event.wd()) else { continue };
            let name = name.to_string_lossy().into_owned();
            match next {
                // The folder itself, or the link that the kubelet swaps to update a volume.
                _ if name.is_empty() || name == "..data" => changes.everything = true,
                Some(next) => changes.everything |= next == Path::new(&name),
                None if (self.is_ignored)(&name) => {}
                None => {
                    if flags.contains(ReadFlags::MODIFY) {
                        self.unfinished.entry(name.clone()).or_insert_with(Instant::now);
                    } else if !flags.contains(ReadFlags::ATTRIB) {
                        self.unfinished.remove(&name);
                    }
                    match flags.contains(ReadFlags::MOVED_TO) {
                        true => changes.replaced.insert(name),
                        false => changes.edited.insert(name),
                    };
                }
            }
        }
        changes
    }
}
