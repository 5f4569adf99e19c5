//! Watches a folder that may not exist yet, and may be replaced.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Instant,
};

use nix::{
    errno::Errno,
    sys::inotify::{AddWatchFlags as Mask, InitFlags, Inotify, InotifyEvent, WatchDescriptor},
};
use tokio::net::unix::pipe::Receiver;

use crate::host::paths::locate;

const NAMES: Mask = Mask::IN_CREATE.union(Mask::IN_DELETE).union(Mask::IN_MOVE);
/// With `IN_EXCL_UNLINK`, which nix does not name, writes to a replaced file make no event.
const WRITES: Mask = Mask::IN_MODIFY
    .union(Mask::IN_CLOSE_WRITE)
    .union(Mask::from_bits_retain(nix::libc::IN_EXCL_UNLINK));

pub struct FolderWatch {
    inotify: Inotify,
    /// The same queue, as a pipe, because an `AsyncFd` cannot be made without `unsafe`.
    readiness: Receiver,
    root: PathBuf,
    path: PathBuf,
    /// Tells by a file's name that its reader skips it.
    is_ignored: fn(&str) -> bool,
    /// For each folder above `path`, the one entry in it that matters. None for `path` itself.
    watches: BTreeMap<WatchDescriptor, Option<PathBuf>>,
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
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        let queue = inotify.as_fd().try_clone_to_owned()?;
        Ok(Self {
            inotify,
            readiness: Receiver::from_owned_fd_unchecked(queue)?,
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
            let writes = if next.is_none() { WRITES } else { Mask::empty() };
            match self.inotify.add_watch(&folder, NAMES | Mask::IN_ATTRIB | writes) {
                Ok(watch) => watches.insert(watch, next.map(Path::to_owned)),
                Err(Errno::ENOENT) => break,
                Err(error) => return Err(error.into()),
            };
            place.extend(next);
        }
        for (old, _) in self.watches.iter().filter(|(old, _)| !watches.contains_key(old)) {
            // The kernel has already removed the watch of a deleted folder.
            let _ = self.inotify.rm_watch(*old);
            self.unfinished.clear();
        }
        self.watches = watches;
        Ok(())
    }

    pub async fn changed(&mut self) {
        // It fails only when the runtime ends.
        while self.readiness.readable().await.is_ok() {
            // This tells tokio that the queue is empty, as it is about to be.
            let _ = self.readiness.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            if self.drain() != Changes::default() {
                break;
            }
        }
    }

    /// What has happened since the last call.
    pub fn drain(&mut self) -> Changes {
        let mut changes = Changes::default();
        while let Ok(events) = self.inotify.read_events() {
            events.into_iter().for_each(|event| self.note(event, &mut changes));
        }
        changes
    }

    fn note(&mut self, InotifyEvent { wd, mask, name, .. }: InotifyEvent, changes: &mut Changes) {
        if mask.contains(Mask::IN_Q_OVERFLOW) {
            self.unfinished.clear();
            changes.everything = true;
        }
        let Some(next) = self.watches.get(&wd) else { return };
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        match next {
            // The folder itself, or the link that the kubelet swaps to update a volume.
            _ if name.is_empty() || name == "..data" => changes.everything = true,
            Some(next) => changes.everything |= next == Path::new(&name),
            None if (self.is_ignored)(&name) => {}
            None => {
                if mask.contains(Mask::IN_MODIFY) {
                    self.unfinished.entry(name.clone()).or_insert_with(Instant::now);
                } else if !mask.contains(Mask::IN_ATTRIB) {
                    self.unfinished.remove(&name);
                }
                match mask.contains(Mask::IN_MOVED_TO) {
                    true => changes.replaced.insert(name),
                    false => changes.edited.insert(name),
                };
            }
        }
    }
}
