//! Checks of a path under `hostRoot`. Nothing is opened for reading, and everything here may block.

use std::{
    ffi::{OsStr, OsString},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::{
    fs::{self, FileType, Mode, OFlags},
    io::Errno,
};

use super::mounts::{self, Mount};
use crate::{
    host::paths::MOST_LINKS,
    snapshot::checks::{Reading, Room},
};

/// Each folder on the way takes a descriptor.
const MOST_DEPTH: usize = 32;

pub fn file(root: &Path, path: &Path) -> Result<Reading> {
    let walk = Walk::to(root, path)?;
    let folder = if walk.has_arrived { walk.path.parent() } else { walk.missing.parent() };
    walk.hosts_mount(root, folder.unwrap_or(&walk.path))?;
    Ok(Reading::File { exists: walk.has_arrived })
}

pub fn filesystem(root: &Path, path: &Path) -> Result<Reading> {
    let walk = Walk::to(root, path)?;
    let mount =
        walk.hosts_mount(root, if walk.has_arrived { &walk.path } else { &walk.missing })?;
    ensure!(walk.has_arrived, "the host has no {}. Name a path that exists", path.display());
    let found = fs::fstatvfs(walk.end()).context("the file system does not say how full it is")?;
    // A file system with no fixed total, such as btrfs for its inodes, reports 0 free of 0.
    let percent = |free: u64, all: u64| {
        (u128::from(free) * 100).checked_div(all.into()).map_or(100, |it| it.min(100) as i64)
    };
    let is_mounted_read_only = found.f_flag.contains(fs::StatVfsMountFlags::RDONLY);
    Ok(Reading::Filesystem(Room {
        free_bytes: found.f_bavail.saturating_mul(found.f_frsize).try_into().unwrap_or(i64::MAX),
        free_percent: percent(found.f_bavail, found.f_blocks),
        free_inodes_percent: percent(found.f_favail, found.f_files),
        read_only: mount.map_or(is_mounted_read_only, |mount| mount.is_read_only),
    }))
}

/// A path, followed as the host would follow it, as far as it exists.
///
/// Each step starts from the descriptor of the one before, and the kernel is never asked to follow
/// a link or `..`. So the walk stays under the root even while someone swaps a folder for a link.
struct Walk {
    root: OwnedFd,
    steps: Vec<OwnedFd>,
    /// The host's name for the last step.
    path: PathBuf,
    has_arrived: bool,
    /// Where it was going, if it has not arrived.
    missing: PathBuf,
}

impl Walk {
    fn to(root: &Path, path: &Path) -> Result<Self> {
        let root =
            fs::open(root, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
                .with_context(|| format!("cannot open hostRoot, {}", root.display()))?;
        let mut walk = Self {
            root,
            steps: Vec::new(),
            path: "/".into(),
            has_arrived: false,
            missing: PathBuf::new(),
        };
        match walk.follow(path) {
            Ok(()) => Ok(walk),
            Err(Errno::ACCESS) => Err(anyhow!(
                "the agent may not look into {}. It has no capability, and in a pod it is not \
                 root, so name a path whose folders it may enter",
                walk.path.display()
            )),
            Err(errno) => Err(anyhow!("cannot follow {}: {errno}", path.display())),
        }
    }

    fn follow(&mut self, path: &Path) -> Result<(), Errno> {
        let parts = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let (mut rest, mut links) = (parts(path), 0);
        while let Some(part) = rest.pop() {
            match part.as_bytes() {
                b"." => {}
                b"/" => (self.steps, self.path) = (Vec::new(), "/".into()),
                b".." => _ = (self.steps.pop(), self.path.pop()),
                _ => {
                    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                    let next = match fs::openat(self.end(), &part, flags, Mode::empty()) {
                        Err(Errno::NOENT | Errno::NOTDIR) => {
                            self.missing = self.path.join(part);
                            self.missing.extend(rest.iter().rev());
                            return Ok(());
                        }
                        next => next?,
                    };
                    if FileType::from_raw_mode(fs::fstat(&next)?.st_mode) == FileType::Symlink {
                        let target = fs::readlinkat(&next, "", Vec::new())?;
                        rest.extend(parts(OsStr::from_bytes(target.as_bytes()).as_ref()));
                        links += 1;
                    } else {
                        self.steps.push(next);
                        self.path.push(part);
                    }
                }
            }
            if links > MOST_LINKS {
                return Err(Errno::LOOP);
            } else if self.steps.len() > MOST_DEPTH {
                return Err(Errno::NAMETOOLONG);
            }
        }
        self.has_arrived = true;
        Ok(())
    }

    fn end(&self) -> &OwnedFd {
        self.steps.last().unwrap_or(&self.root)
    }

    /// The mount on which the walk has ended. It fails unless that is the host's own, because a
    /// file that is missing elsewhere says nothing. `folder` is the one to ask a person for.
    fn hosts_mount(&self, root: &Path, folder: &Path) -> Result<Option<Mount>> {
        let (id, folder) = (mounts::id(self.end())?, folder.display().to_string());
        // nodeward's image has `proc` as a link. There only what is mounted is the host's.
        if root.join("proc").is_symlink() && id == mounts::id(&self.root)? {
            ensure!(
                folder != "/",
                "the pod cannot see the host's /. Name a path in a folder, and add that folder \
                 to the chart's checks.hostPaths"
            );
            bail!("the pod cannot see the host's {folder}. Add it to the chart's checks.hostPaths");
        }
        let mount = mounts::find(&id)?;
        if let Some(setting) = mount.as_ref().and_then(|mount| mount.hidden_by) {
            bail!(
                "the agent's sandbox hides the host's {folder}. Turn off {setting} in a drop-in \
                 for nodeward.service"
            );
        }
        ensure!(
            !mount.as_ref().is_some_and(|mount| mount.is_automount),
            "the host's {folder} is an automount, and is not mounted. Keep it mounted"
        );
        Ok(mount)
    }
}
