//! Reads the host's files, with errors that name them, and tells absent from not mounted.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result};
use nix::{errno::Errno, fcntl::OFlag};

use crate::host::paths::locate;

/// `None` if there is no such file.
pub fn found<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| path.display().to_string()),
    }
}

/// Trimmed. Firmware's strings need not be UTF-8.
pub fn text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| path.display().to_string())?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// Whether there is such an entry. A link counts even if it leads nowhere.
pub fn is_present(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(false),
        result => Ok(found(path, result)?.is_some()),
    }
}

/// Empty if there is no such file.
pub fn text_or_empty(path: &Path) -> Result<String> {
    if is_present(path)? { text(path) } else { Ok(String::new()) }
}

/// Trimmed. `None` if there is no such file, or if the kernel answers that the attribute has no
/// value just now, as it does for the speed of a link that is down.
pub fn attribute(path: &Path) -> Result<Option<String>> {
    use Errno::{EINVAL, ENODEV, ENOENT, ENOTDIR, ENXIO, EOPNOTSUPP};
    let no_value = [ENOENT, ENOTDIR, EINVAL, ENODEV, ENXIO, EOPNOTSUPP];
    match text(path) {
        Err(error) if no_value.into_iter().any(|errno| is_errno(&error, errno)) => Ok(None),
        result => result.map(Some),
    }
}

pub fn is_errno(error: &anyhow::Error, errno: Errno) -> bool {
    error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error) == Some(errno as i32)
}

pub fn number_attribute<T: FromStr>(path: &Path) -> Result<Option<T>> {
    let parse = |text: String| {
        text.parse().ok().with_context(|| format!("{} does not hold a number", path.display()))
    };
    attribute(path)?.map(parse).transpose()
}

/// `what` says what `parse` takes, such as "a number".
pub fn parsed<T>(path: &Path, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
    parse(&text(path)?).with_context(|| format!("{} does not hold {what}", path.display()))
}

pub fn flag(path: &Path) -> Result<bool> {
    parsed(path, "0 or 1", |text| matches!(text, "0" | "1").then(|| text == "1"))
}

pub fn number<T: FromStr>(path: &Path) -> Result<T> {
    parsed(path, "a number", |text| text.parse().ok())
}

pub fn number_or<T: FromStr>(path: &Path, absent: T) -> Result<T> {
    if is_present(path)? { number(path) } else { Ok(absent) }
}

/// The value in the first `name: value` line of `text`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Sorted. A missing `folder` is empty if `parent` exists. If not, that tree is not mounted here.
pub fn entries(folder: &Path, parent: &Path) -> Result<Vec<PathBuf>> {
    let list = |list: fs::ReadDir| list.map(|entry| Ok(entry?.path())).collect();
    let mut paths: Vec<_> = match found(folder, fs::read_dir(folder).and_then(list))? {
        Some(paths) => paths,
        None => return ensure_visible(parent).map(|()| Vec::new()),
    };
    paths.sort();
    Ok(paths)
}

pub fn ensure_visible(path: &Path) -> Result<()> {
    fs::metadata(path).map(drop).with_context(|| path.display().to_string())
}

/// Fails where a file outside /proc and /sys may only seem to be missing. nodeward's image has
/// `proc` as a link, and there the host's other folders exist only if the chart mounts them.
pub fn ensure_whole_host(root: &Path) -> Result<()> {
    let is_whole = fs::symlink_metadata(root.join("proc")).is_ok_and(|it| it.is_dir());
    if is_whole || ["boot", "lib"].iter().any(|folder| root.join(folder).exists()) {
        return Ok(());
    }
    ensure_visible(&root.join("usr"))
}

/// Reads the host's `path`, where someone may have left anything, such as a FIFO or a huge file.
pub fn bounded(root: &Path, path: &Path, most_kib: u64) -> io::Result<Vec<u8>> {
    let path = locate(root, path)?;
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // It may have become a FIFO since.
    let file = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    let (mut bytes, most) = (Vec::new(), most_kib << 10);
    if file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is larger than {most_kib} KiB")));
    }
    Ok(bytes)
}
