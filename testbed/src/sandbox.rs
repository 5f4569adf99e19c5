//! A scratch folder and a process group, which both go when this process does.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

pub struct Sandbox {
    /// A shell that leads the group. It removes the folder and kills the group once its input
    /// closes, which happens even if this process gets SIGKILL.
    janitor: Child,
    folder: TempDir,
    files: AtomicUsize,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("nodeward-").tempdir()?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; rm -rf -- "$1"; kill -s KILL 0"#, "janitor"])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { janitor, folder, files: AtomicUsize::new(0) })
    }

    /// A path that nothing has yet.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("{}-{name}", self.files.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, contents)?;
        Ok(path)
    }

    /// The user's variables stay out: they may name a cluster, a proxy or a configuration.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder.path()).stdin(Stdio::null());
        if cfg!(debug_assertions) {
            // Most of the tests' processor time goes to Go programs, and this trades memory for
            // some of it. Benchmarks get the default.
            command.env("GOGC", "400");
        }
        self.adopt(&mut command);
        command
    }

    /// Makes the command's process end when this sandbox does.
    fn adopt(&self, command: &mut Command) {
        command.process_group(self.janitor.id().cast_signed());
    }

    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.path(&format!("{name}.log"));
        let file = File::create(&log)?;
        self.adopt(command);
        let child = command.stdout(file.try_clone()?).stderr(file).spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Process { name: name.to_owned(), child, log })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.janitor.wait();
    }
}

pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id().cast_signed()), signal)?)
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.status()? {
            Some(status) => bail!("{} ended with {status}:\n{}", self.name, self.log()),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A free loopback port below the range from which outgoing connections take theirs.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = fastrand::u16(12_000..30_000);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() && GIVEN.lock().unwrap().insert(port) {
            return port;
        }
    }
}
