//! The first release, taken from git history, for the tests that run it beside the working tree.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Context, Result};

use crate::{assets, command::run, note};

const COMMIT: &str = "47f16a008dc04f8fa9497555a9e0d4d78973e289";
/// With a value in this variable, a checkout that lacks the commit fails the tests.
const REQUIRED: &str = "REQUIRE_GIT_HISTORY";

pub struct FirstRelease {
    /// The folder of its chart.
    pub chart: String,
    /// The cache's folder that has the chart, and the binary once that is built.
    folder: PathBuf,
}

impl FirstRelease {
    /// Without the git history it says that the calling test is left out, and returns none.
    pub fn find() -> Result<Option<Self>> {
        if let Err(error) = run(git().args(["cat-file", "-e", &format!("{COMMIT}^{{tree}}")])) {
            let need = format!("needs commit {COMMIT:.7}, which `git fetch --unshallow` may bring");
            if env::var_os(REQUIRED).is_some_and(|value| !value.is_empty()) {
                return Err(error.context(format!("{REQUIRED} is set, and this test {need}")));
            }
            let test = thread::current().name().filter(|name| *name != "main").map(str::to_owned);
            let test = test.unwrap_or_else(|| "A test across releases".into());
            note(&format!("{test} is LEFT OUT: it {need}."));
            return Ok(None);
        }
        let name = format!("release-{COMMIT:.7}");
        let folder = assets::cached(&name, |folder| extract(&["daemonset"], folder))?;
        Ok(Some(Self { chart: folder.join("daemonset").display().to_string(), folder }))
    }

    /// Builds it the first time, which takes minutes.
    pub fn binary(&self) -> Result<PathBuf> {
        // The cache's own lock would keep every other test from starting meanwhile.
        let lock = File::create(self.folder.join("lock"))?;
        lock.lock()?;
        let binary = self.folder.join("nodeward");
        if !binary.exists() {
            note(&format!("building commit {COMMIT:.7} once, as {}", binary.display()));
            let scratch = self.folder.join("build");
            let built = build(&scratch).and_then(|built| Ok(fs::rename(built, &binary)?));
            let removed = fs::remove_dir_all(scratch);
            built.with_context(|| format!("cannot build commit {COMMIT:.7}"))?;
            removed?;
        }
        Ok(binary)
    }
}

/// The commit's own sources and lock file, with no optimisation and no debug information. It
/// shares no folder with the working tree's build, where cargo could take one for the other.
fn build(scratch: &Path) -> Result<PathBuf> {
    let (sources, target) = (scratch.join("sources"), scratch.join("target"));
    extract(&[], &sources)?;
    // Tests that run beside the build have deadlines, so they come first.
    run(Command::new("nice")
        .args(["cargo", "install", "--quiet", "--debug", "--locked", "--force", "--bin=nodeward"])
        .arg("--path")
        .arg(sources)
        .arg("--root")
        .arg(scratch)
        .envs([("CARGO_TARGET_DIR", &target), ("CARGO_BUILD_BUILD_DIR", &target)])
        .envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0")]))?;
    Ok(scratch.join("bin/nodeward"))
}

/// Puts these `paths` of the commit into `folder`, or all of it if there are none.
fn extract(paths: &[&str], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let archive = tempfile::NamedTempFile::new()?;
    run(git().args(["archive", "--output"]).arg(archive.path()).arg(COMMIT).args(paths))?;
    run(Command::new("tar").arg("-xf").arg(archive.path()).arg("-C").arg(folder))
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    git
}
