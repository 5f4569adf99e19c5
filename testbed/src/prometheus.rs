//! A real Prometheus and promtool, and a plain look at an agent's port.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    ControlPlane, assets,
    command::output,
    sandbox::{Process, free_port},
    until,
};

pub struct Prometheus {
    port: u16,
    _process: Process,
}

impl ControlPlane {
    /// It scrapes this loopback port every second, as the job `nodeward`.
    pub fn prometheus(&self, target: u16) -> Result<Prometheus> {
        let targets = json!([{"targets": [format!("127.0.0.1:{target}")]}]);
        let job =
            json!({"job_name": "nodeward", "scrape_interval": "1s", "static_configs": targets});
        let config = json!({"scrape_configs": [job]}).to_string();
        let (port, mut command) =
            (free_port(), self.sandbox.command(assets::prometheus("prometheus")?));
        command.arg("--config.file").arg(self.sandbox.write("prometheus.yaml", &config)?);
        command.arg("--storage.tsdb.path").arg(self.sandbox.path("tsdb"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let mut process = self.sandbox.spawn("prometheus", &mut command)?;
        until("Prometheus is ready", || {
            process.ensure_running().map(|()| matches!(http_get(port, "/-/ready"), Ok((200, _))))
        })?;
        Ok(Prometheus { port, _process: process })
    }
}

impl Prometheus {
    /// The series that a query gives now. It is sent as it is, so it has no space, `+` or `&`.
    pub fn query(&self, query: &str) -> Result<Vec<Value>> {
        let mut answer: Value =
            http_get(self.port, &format!("/api/v1/query?query={query}"))?.1.parse()?;
        Ok(serde_json::from_value(answer["data"]["result"].take())?)
    }
}

pub fn promtool(folder: &Path, args: &[&str]) -> Result<String> {
    output(Command::new(assets::prometheus("promtool")?).current_dir(folder).args(args), "")
}

/// The status and the body of a GET on loopback.
pub fn http_get(port: u16, path: &str) -> Result<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").context("no whole answer")?;
    Ok((head.split(' ').nth(1).context("no status")?.parse()?, body.to_owned()))
}

/// The value of one of an agent's series, such as `writes_total`.
pub fn sample(port: u16, series: &str) -> Result<Option<f64>> {
    let (page, start) = (http_get(port, "/metrics")?.1, format!("nodeward_{series} "));
    Ok(page.lines().find_map(|line| line.strip_prefix(&start)).map(str::parse).transpose()?)
}
