//! The mount that an open file is on, as this process sees it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::fd::{AsRawFd, OwnedFd},
};

use anyhow::{Context, Result};

#[derive(Debug, PartialEq)]
pub struct Mount {
    /// Whether the file system itself is read-only. The mount's own flag says nothing, because
    /// the chart and the unit make every mount read-only for the agent.
    pub is_read_only: bool,
    /// The setting of the unit that has put this mount in place of the host's.
    pub hidden_by: Option<&'static str>,
    /// It only stands in for a file system that is mounted on first use.
    pub is_automount: bool,
}

pub fn id(file: &OwnedFd) -> Result<String> {
    let path = format!("/proc/self/fdinfo/{}", file.as_raw_fd());
    let text = fs::read_to_string(path).context("cannot read /proc/self/fdinfo")?;
    let id = text.lines().find_map(|line| line.strip_prefix("mnt_id:"));
    Ok(id.context("the kernel does not say which mount it is on")?.trim().to_owned())
}

/// None for the mount that a chroot lies in, which the kernel does not list.
pub fn find(id: &str) -> Result<Option<Mount>> {
    let table = File::open("/proc/self/mountinfo").context("cannot read /proc/self/mountinfo")?;
    for line in BufReader::new(table).split(b'\n') {
        if let Some(mount) = parse(&String::from_utf8_lossy(&line?), id) {
            return Ok(Some(mount));
        }
    }
    Ok(None)
}

/// `ID PARENT DEVICE ROOT POINT OPTIONS TAGS... - TYPE SOURCE OPTIONS`, if it has this ID.
pub fn parse(line: &str, id: &str) -> Option<Mount> {
    let (mount, filesystem) = line.strip_prefix(id)?.strip_prefix(' ')?.split_once(" - ")?;
    let (mut mount, mut filesystem) = (mount.split(' '), filesystem.split(' '));
    let (root, point) = (mount.nth(2)?, mount.next()?);
    let (kind, mut options) = (filesystem.next()?, filesystem.nth(1)?.split(','));
    let hidden_by = if root.contains("/systemd-private-") {
        Some("PrivateTmp")
    } else if root.contains("/systemd/inaccessible/") {
        Some("ProtectHome or InaccessiblePaths")
    } else {
        (point == "/dev" && kind == "tmpfs").then_some("PrivateDevices")
    };
    // After an error, ext4 may refuse writes and still call itself `rw`.
    Some(Mount {
        is_read_only: options.any(|it| matches!(it, "ro" | "emergency_ro")),
        hidden_by,
        is_automount: kind == "autofs",
    })
}
