//! The readers and the feeds, on trees made for the purpose.

mod feeds;
mod local;
mod readers;

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::Part;

const STATUS: &str = include_str!("bootc-status.json");

struct Host(TempDir);

impl Host {
    fn with(files: &[(&str, &str)]) -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| host.write(path, text));
        host
    }

    /// Its folder exists.
    fn path(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(path), content).unwrap();
    }

    fn link(&self, path: &str, target: impl Into<PathBuf>) {
        symlink(target.into(), self.path(path)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    #[track_caller]
    fn value(&self, part: Part) -> Value {
        part.read(self.0.path()).unwrap().value
    }

    #[track_caller]
    fn why_unknown(&self, part: Part) -> String {
        format!("{:#}", part.read(self.0.path()).unwrap_err())
    }
}
