//! etcd, and going back to an earlier state of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    Api, ControlPlane,
    command::run,
    sandbox::{Process, Sandbox, free_port},
};

/// The API server keeps every object under this prefix.
const PREFIX: &str = "/registry/";
/// The first key after those, because `0` follows `/`.
const PREFIX_END: &str = "/registry0";
/// etcd refuses a longer transaction.
const MOST_OPERATIONS: usize = 128;

/// Where an object is stored, without the prefix: `pods/default/web`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub String);

impl Key {
    /// A built-in resource's name, or else the name of the object's API group.
    pub fn resource(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(resource, _)| resource)
    }
}

/// When a key was last written, on etcd's count of all writes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Revision(u64);

pub(crate) struct Etcd {
    pub url: String,
    pub process: Process,
    /// For the JSON form of etcd's API, in which keys are in Base64 and numbers are strings.
    api: Api,
    program: PathBuf,
    peer: String,
    data: PathBuf,
}

impl Etcd {
    pub fn start(sandbox: &Sandbox, program: &Path) -> Result<Self> {
        let [url, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        Self::on(sandbox, program.to_owned(), url, peer, sandbox.path("etcd"))
    }

    fn on(
        sandbox: &Sandbox,
        program: PathBuf,
        url: String,
        peer: String,
        data: PathBuf,
    ) -> Result<Self> {
        let mut command = sandbox.command(&program);
        command.arg("--data-dir").arg(&data).args([
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
            // The benchmarks write more than its default 2 GiB between two compactions.
            format!("--quota-backend-bytes={}", 8_u64 << 30),
        ]);
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 starts on Arm only when told to.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        if cfg!(debug_assertions) {
            // No test's data has to outlast a power cut. Benchmarks get the default. As a variable,
            // this is only a warning to an etcd that does not know it.
            command.env("ETCD_UNSAFE_NO_FSYNC", "true");
            // With more threads, it spends much of its time on waking them.
            command.env("GOMAXPROCS", "1");
        }
        let (api, process) = (Api::anonymous(&url)?, sandbox.spawn("etcd", &mut command)?);
        Ok(Self { url, process, api, program, peer, data })
    }

    pub fn keys(&self) -> Result<BTreeMap<Key, Revision>> {
        let [start, end] = [PREFIX, PREFIX_END].map(|key| BASE64_STANDARD.encode(key));
        let range = json!({"key": start, "range_end": end, "keys_only": true});
        let answer = self.api.post("/v3/kv/range", &range)?;
        let mut keys = BTreeMap::new();
        for entry in answer["kvs"].as_array().context("etcd has no keys")? {
            let field =
                |name| entry[name].as_str().with_context(|| format!("{entry} lacks {name}"));
            let key = String::from_utf8(BASE64_STANDARD.decode(field("key")?)?)?;
            let revision = Revision(field("mod_revision")?.parse()?);
            keys.insert(Key(key[PREFIX.len()..].to_owned()), revision);
        }
        Ok(keys)
    }

    pub fn delete<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Result<()> {
        let deletions = Vec::from_iter(keys.map(|Key(key)| {
            json!({"request_delete_range": {"key": BASE64_STANDARD.encode(format!("{PREFIX}{key}"))}})
        }));
        for batch in deletions.chunks(MOST_OPERATIONS) {
            self.api.post("/v3/kv/txn", &json!({"success": batch}))?;
        }
        Ok(())
    }
}

impl ControlPlane {
    pub fn back_up_etcd(&self) -> Result<PathBuf> {
        let (etcd, backup) = (self.etcd.lock().unwrap(), self.sandbox.path("backup"));
        self.note_backup();
        etcd.process.signal(Signal::SIGSTOP)?;
        let copied = run(Command::new("cp").arg("-a").args([&etcd.data, &backup]));
        etcd.process.signal(Signal::SIGCONT).and(copied).map(|()| backup)
    }

    /// With the API server down meanwhile, and no jump in the revision, so versions go backwards.
    pub fn restore_etcd(&self, backup: &Path) -> Result<()> {
        self.kill_apiserver();
        {
            let mut etcd = self.etcd.lock().unwrap();
            etcd.process.kill();
            let Etcd { program, url, peer, .. } = &*etcd;
            *etcd =
                Etcd::on(&self.sandbox, program.clone(), url.clone(), peer.clone(), backup.into())?;
        }
        self.start_apiserver()
    }
}
