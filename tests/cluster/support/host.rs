//! Folders that stand for a node's file system.

use std::{fs, path::Path};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tempfile::TempDir;

use super::{Cluster, yaml};

/// Makes or replaces a file under `root` in one step, so that an agent never reads half of it.
pub fn write(root: &Path, path: &str, text: &str) {
    let (draft, path) = (root.join("draft"), root.join(path));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

/// A `hostRoot` that shows nothing but its boot.
pub struct Host {
    folder: TempDir,
    boots: u8,
    /// Later than this boot, and than any Node that the test registers.
    pub now: Timestamp,
}

impl Host {
    pub fn new() -> Self {
        let now = Timestamp::now() + SignedDuration::from_hours(1);
        let host = Self { folder: tempfile::tempdir().unwrap(), boots: 0, now };
        host.show_boot();
        host
    }

    /// Its agent must have ended.
    pub fn reboot(&mut self) {
        self.boots += 1;
        self.now += SignedDuration::from_hours(24);
        self.show_boot();
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn config(&self) -> String {
        json!({"hostRoot": self.root(), "sources": {"policy": {"pods": true}}}).to_string()
    }

    fn show_boot(&self) {
        let booted = self.now - SignedDuration::from_hours(2);
        write(self.root(), "proc/sys/kernel/random/boot_id", &format!("boot-{}\n", self.boots));
        write(self.root(), "proc/stat", &format!("cpu 0\nbtime {}\n", booted.as_second()));
    }

    /// The kubelet of `a` reports Ready in this boot, with these allocatable resources.
    pub fn report(&self, cluster: &Cluster, allocatable: &str) {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": self.now});
        let status = json!({
            "nodeInfo": {"bootID": format!("boot-{}", self.boots)},
            "conditions": [ready],
            "allocatable": yaml(allocatable),
        });
        cluster.api.patch("/api/v1/nodes/a/status", &json!({"status": status})).unwrap();
    }
}
