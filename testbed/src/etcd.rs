//! etcd, and going back to an earlier state of it.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::{
    ControlPlane, assets,
    sandbox::{Process, Sandbox, free_port},
};

pub(crate) struct Etcd {
    pub url: String,
    pub process: Process,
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
        Ok(Self { process: sandbox.spawn("etcd", &mut command)?, url, program, peer, data })
    }
}

impl ControlPlane {
    pub fn back_up_etcd(&self) -> Result<PathBuf> {
        let (etcd, backup) = (self.etcd.lock().unwrap(), self.sandbox.path("backup"));
        etcd.process.signal(Signal::SIGSTOP)?;
        let copied = assets::run(Command::new("cp").arg("-a").args([&etcd.data, &backup]));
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
