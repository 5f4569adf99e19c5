//! A host under real systemd: see `scripts/boot`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    command::output,
    isolation::{require, script},
    sandbox::Process,
    until,
};

pub struct Booted {
    /// Its systemd's process.
    init: String,
    _nspawn: Process,
}

impl crate::ControlPlane {
    /// Returns once the boot is complete. `base` is the root of its distribution, such as `/`. The
    /// host has this machine's loopback, and `devices`.
    pub fn boot(&self, base: &Path, layer: &Path, devices: &[&Path]) -> Result<Booted> {
        require(&["systemd-nspawn", "nsenter"])?;
        let folder = self.sandbox.path("host");
        fs::create_dir(&folder)?;
        let mut command = self.sandbox.command(script("boot"));
        command.envs(env::vars().filter(|(name, _)| name == "PATH" || name.contains("TESTBED")));
        let mut nspawn =
            self.sandbox.spawn("boot", command.arg(base).arg(layer).arg(folder).args(devices))?;
        let (children, mut init) = (format!("/proc/{0}/task/{0}/children", nspawn.id()), None);
        until("systemd has booted", || {
            nspawn.ensure_running()?;
            let children = fs::read_to_string(&children)?;
            let is_up = |pid: &&str| enter(pid, "systemctl is-active multi-user.target").is_ok();
            let is_systemd = |pid: &&str| {
                fs::read_to_string(format!("/proc/{pid}/comm"))
                    .is_ok_and(|name| name == "systemd\n")
            };
            init = children.split_whitespace().filter(is_systemd).find(is_up).map(str::to_owned);
            Ok(init.is_some())
        })
        .with_context(|| nspawn.log())?;
        Ok(Booted { init: init.context("it has no process")?, _nspawn: nspawn })
    }
}

impl Booted {
    /// Runs a shell script there, and returns its output.
    pub fn sh(&self, script: &str) -> Result<String> {
        enter(&self.init, script)
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = PathBuf::from(format!("/proc/{}/root{path}", self.init));
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, text)?)
    }
}

fn enter(process: &str, script: &str) -> Result<String> {
    let mut command = Command::new("nsenter");
    command.args(["--target", process, "--all", "--root", "--wd", "sh", "-ec", script]);
    Ok(output(&mut command, "")?.trim().to_owned())
}
