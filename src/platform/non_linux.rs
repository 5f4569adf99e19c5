//! macOS and Windows, where the system's own resolver knows of VPNs and nothing is linked statically.

use std::{env, fs, io, net::IpAddr, path::PathBuf, time::SystemTime};

/// The folder that has the user's `.kube`. On Windows, kubectl also prefers `HOME` if it has one.
pub fn home() -> Option<PathBuf> {
    let named = env::var_os("HOME").map(PathBuf::from);
    named.filter(|home| home.join(".kube").join("config").exists()).or_else(env::home_dir)
}

/// On Windows, a program on `PATH` may end in `.cmd` or `.bat`, which Rust does not try.
pub fn program(name: &str) -> PathBuf {
    which::which(name).unwrap_or_else(|_| name.into())
}

/// Differs whenever a file has been written or replaced.
#[derive(Clone, PartialEq)]
pub struct FileVersion {
    size: u64,
    changed: Option<SystemTime>,
}

impl From<fs::Metadata> for FileVersion {
    fn from(file: fs::Metadata) -> Self {
        Self { size: file.len(), changed: file.modified().ok() }
    }
}

pub fn stderr_is_the_journal() -> bool {
    false
}

pub async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok(tokio::net::lookup_host((host, 0)).await?.map(|address| address.ip()).collect())
}
