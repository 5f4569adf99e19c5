//! The program behind `scripts/demo`, and what the README shows of its output.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::support::{NODEWARD, until};

/// Starts the demo with its scratch files under `folder`, and returns what it has printed.
fn start(folder: &Path, flags: &[&str]) -> (Child, impl Fn() -> String + use<>) {
    let demo = Path::new(NODEWARD).with_file_name("examples").join("demo");
    assert!(demo.exists(), "build the demo first: cargo build --example demo");
    let (scratch, output) = (folder.join("scratch"), folder.join("output"));
    fs::create_dir(&scratch).unwrap();
    let mut command = Command::new(demo);
    command.args(["--nodeward", NODEWARD]).args(flags).env("TMPDIR", scratch);
    // Reading either of these would fail the demo.
    command.env("KUBECONFIG", folder.join("absent")).env("NODEWARD_NO_SUCH_KEY", "1");
    let child = command.stdout(File::create(&output).unwrap()).process_group(0).spawn().unwrap();
    (child, move || fs::read_to_string(&output).unwrap())
}

/// The processes whose command line names something under `folder`, and its scratch folders.
fn remains(folder: &Path) -> (usize, usize) {
    let lines = fs::read_dir("/proc").unwrap().flatten();
    let lines = lines.filter_map(|entry| fs::read_to_string(entry.path().join("cmdline")).ok());
    let processes = lines.filter(|line| line.contains(folder.to_str().unwrap())).count();
    (processes, fs::read_dir(folder.join("scratch")).unwrap().count())
}

#[test]
fn it_shows_keys_come_be_repaired_and_go_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let (mut demo, output) = start(folder.path(), &[]);
    assert!(demo.wait().unwrap().success(), "{}", output());
    assert_eq!(remains(folder.path()), (0, 0));

    let readme = include_str!("../../README.md");
    let (excerpt, _) = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap();
    for line in excerpt
        .lines()
        .chain(["  node-a: Repaired label example.com/storage=fast", "slow, which comes back"])
    {
        assert!(output().contains(line), "{line:?} is not in:\n{}", output());
    }
}

#[test]
fn kept_up_it_leaves_nothing_behind_after_ctrl_c_or_a_kill() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let folder = tempfile::tempdir().unwrap();
        let (mut demo, output) = start(folder.path(), &["--keep"]);
        until("the demo offers its kubeconfig", || {
            assert_eq!(demo.try_wait().unwrap(), None, "{}", output());
            output().contains("export KUBECONFIG=")
        });
        // etcd, the API server, three agents, the publisher, and the shell that outlives a kill to clear up.
        let running = remains(folder.path());
        killpg(Pid::from_raw(demo.id().cast_signed()), signal).unwrap();
        assert_eq!(running, (7, 1));
        assert_eq!(demo.wait().unwrap().success(), signal == Signal::SIGINT);
        until("nothing remains", || remains(folder.path()) == (0, 0));
    }
}
