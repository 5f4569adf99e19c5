//! Runs a privileged test where it cannot touch the machine: see `scripts/isolate`.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Context, Result, ensure};

use crate::assets::{self, Assets};

const INSIDE: &str = "TESTBED_ISOLATED";
const PASSED: &str = "The isolated test has passed.";

/// Runs the calling test again in namespaces of its own, where it calls `body`.
///
/// What the test does before this call therefore happens twice, the first time with the
/// machine's network. Inside there is only loopback, `/etc` and `/usr` are read-only, and `/dev`,
/// `/run`, `/var/lib`, `/var/log` and the temporary folder start empty.
pub fn isolated(body: impl FnOnce()) -> Result<()> {
    if is_inside() {
        body();
        println!("{PASSED}");
        return Ok(());
    }
    require(&["setpriv", "unshare", "findmnt", "ip"])?;
    Assets::find()?;
    assets::helm()?;
    assets::server("kube-scheduler")?;
    assets::kubelet()?;

    let test = thread::current().name().context("call this on the test's own thread")?.to_owned();
    let output = Command::new("setpriv")
        .arg("--pdeathsig=TERM")
        .arg(script("isolate"))
        .arg(env::current_exe()?)
        .args([&test, "--exact", "--nocapture", "--format=terse"])
        .env(INSIDE, "1")
        .output()?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    // A name that matches no test would succeed too.
    ensure!(output.status.success() && out.contains(PASSED), "{out}\n{errors}");
    // The inner run's count of tests would be taken for that of the whole run.
    out.lines().filter(|line| !line.starts_with("test result")).for_each(|line| println!("{line}"));
    Ok(())
}

/// Fails unless this is root with these programs.
pub fn require(programs: &[&str]) -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "the privileged tests need root");
    for program in programs {
        which::which(program)
            .with_context(|| format!("{program} is needed; scripts/test-privileged installs it"))?;
    }
    Ok(())
}

pub(crate) fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// A script in new mount and process namespaces, which keeps the machine's network.
pub(crate) fn confined(name: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig=KILL", "unshare", "--mount", "--pid", "--kill-child"]);
    command.arg("--mount-proc").arg(script(name));
    command
}

pub(crate) fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(name)
}
