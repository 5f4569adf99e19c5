//! A real node_exporter on loopback, whose metrics are set through its textfile collector.

use std::{fs, net::TcpStream, path::PathBuf};

use anyhow::Result;

use crate::{
    ControlPlane, assets,
    sandbox::{Process, free_port},
    until,
};

pub struct Exporter {
    pub url: String,
    folder: PathBuf,
    _process: Process,
}

impl ControlPlane {
    pub fn node_exporter(&self) -> Result<Exporter> {
        let (folder, address) =
            (self.sandbox.path("textfiles"), format!("127.0.0.1:{}", free_port()));
        fs::create_dir(&folder)?;
        let mut command = self.sandbox.command(assets::node_exporter()?);
        command.args(["--collector.disable-defaults", "--collector.time", "--collector.textfile"]);
        command
            .arg("--collector.textfile.directory")
            .arg(&folder)
            .args(["--web.listen-address", &address]);
        let mut process = self.sandbox.spawn("node_exporter", &mut command)?;
        until("node_exporter listens", || {
            process.ensure_running().map(|()| TcpStream::connect(&address).is_ok())
        })?;
        Ok(Exporter { url: format!("http://{address}/metrics"), folder, _process: process })
    }
}

impl Exporter {
    /// `samples` are lines of Prometheus' text format.
    pub fn export(&self, samples: &str) -> Result<()> {
        let draft = self.folder.join("draft");
        fs::write(&draft, format!("{samples}\n"))?;
        Ok(fs::rename(draft, self.folder.join("test.prom"))?)
    }
}
