//! Finds the host's paths in the folder where its root is mounted.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

/// The kernel's own limit on the symbolic links in one path.
pub const MOST_LINKS: usize = 40;

/// Where this process finds the host's `path`. An absolute link on the way stays under `root`.
pub fn locate(root: &Path, path: &Path) -> io::Result<PathBuf> {
    Ok(under(root, &resolve(root, path)?))
}

/// Follows links as the host would, so that an absolute one stays under `root`.
pub fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut resolved, mut rest, mut links) = (PathBuf::from("/"), parts(path), 0);
    while let Some(part) = rest.pop() {
        if part == ".." {
            resolved.pop();
            continue;
        }
        let next = if part == "." { resolved.clone() } else { resolved.join(part) };
        if next.parent().is_none() || !fs::symlink_metadata(under(root, &next))?.is_symlink() {
            resolved = next;
            continue;
        }
        links += 1;
        if links > MOST_LINKS {
            return Err(nix::errno::Errno::ELOOP.into());
        }
        rest.extend(parts(&fs::read_link(under(root, &next))?));
    }
    Ok(resolved)
}

/// `path` below `root`, with no link followed.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
