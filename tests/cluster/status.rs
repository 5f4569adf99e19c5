//! `nodeward status`, and what all of a person's commands have in common.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::*;

#[test]
fn each_node_is_current_pending_waiting_or_has_a_problem() {
    let cluster = Cluster::new();
    let boot = "[{key: boot, effect: NoSchedule}]";
    for (node, labels, taints) in [
        ("current", "{pool: a, up: ''}", "[]"),
        ("no-agent", "{pool: a, up: ''}", "[]"),
        ("other", "{}", "[]"),
        ("taken", "{pool: a, up: '', k: theirs}", "[]"),
        ("waiting", "{pool: a}", boot),
    ] {
        cluster.register(node, labels, taints);
    }
    let spec = |value: &str| {
        format!(
            "{{nodeSelector: {{matchLabels: {{pool: a}}}}, when: \"'up' in node.metadata.labels\",
               labels: {{k: {value}}}, startupTaints: {boot}}}"
        )
    };
    cluster.policy("p", &spec("v"));
    ["current", "other", "taken", "waiting"].iter().for_each(|node| cluster.run(node, "").stop());
    cluster
        .nodeward("status")
        .exits(2)
        .says("NodePolicy/p 1 1 1 1\n")
        .says("pending no-agent its agent has not acted on generation 1")
        .says("problem taken KeyTaken with label k")
        .says("waiting waiting taint boot:NoSchedule is still on");

    let pending =
        || cluster.nodeward("status p -o json").exits(2).json()["owners"][0]["pending"].take();
    cluster.policy("p", &spec("w"));
    assert_eq!(pending(), 4);
    cluster.delete_policy("p");
    assert_eq!(pending(), 3);
    cluster.nodeward("status absent").exits(1).says("found no NodePolicy/absent");
    cluster
        .nodeward("status BootcNodePool/workers")
        .exits(1)
        .says("give the agents' with --config");
}

#[test]
fn where_only_the_agent_can_evaluate_a_policy_its_ledger_is_checked_against_the_node() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.policy("p", "{allNodes: true, when: host.memoryBytes > 0, labels: {k: v}}");
    // It names an input that no host has here, but selects no node.
    cluster.policy("q", "{nodeSelector: {matchLabels: {a: b}}, when: host.os.id == 'a'}");
    let root = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/proc", root.path().join("proc")).unwrap();
    let config = format!("hostRoot: {}", root.path().display());
    cluster.run_once("a", &config);
    cluster.nodeward("status").ok();
    cluster.set_label("a", "k", None);
    cluster.nodeward("status").exits(2).says("its agent has yet to repair label k");
    cluster.set_annotation("a", "nodeward.dev/paused", Some(""));
    cluster.nodeward("status q").ok().says("Paused: a.");
    cluster.policy("p", "{allNodes: true, when: host.memoryBytes < 0, labels: {k: v}}");
    cluster.nodeward("explain a k").says("has not acted on its last edit");
    cluster.set_annotation("a", LEDGER, Some("{bad"));
    cluster.nodeward("explain a k").says("nodeward.dev/ledger cannot be read");
}

#[test]
fn a_wait_follows_a_watch_and_gates_a_pipeline() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.register("b", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    cluster.nodeward("status p --wait --timeout 1s").exits(2).says("Gave up after 1s.");

    let mut command = cluster.command("status p --wait --timeout 1m -o json");
    let mut waiting = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(waiting.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.next().unwrap().starts_with("Waiting: 0 current, 2 pending"));
    let _a = cluster.run("a", "");
    assert!(progress.next().unwrap().starts_with("Waiting: 1 current, 1 pending"));
    cluster.policy("p", "{allNodes: true, labels: {k: edited}}");
    let _b = cluster.run("b", "");
    let report = Ran::from(waiting.wait_with_output().unwrap()).ok().json();
    assert_eq!((&report["current"], &report["owners"][0]["current"]), (&json!(true), &json!(2)));
    assert_eq!(label(&cluster.node("a"), "k"), Some("edited"));
}

#[test]
fn reports_are_safe_for_a_terminal_and_a_pipe_and_work_as_a_plugin() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    cluster.set_annotation("a", "note", Some("\x1b[2J\u{9b}0m\r"));
    cluster.policy("p", "{allNodes: true, annotations: {note: calm}, existing: Replace}");
    let folder = tempfile::tempdir().unwrap();
    for words in ["plan", "status", "explain a", "cleanup --all --dry-run", "completions bash"] {
        let json = (!words.starts_with("completions")).then(|| format!("{words} -o json"));
        for words in json.into_iter().chain([words.to_owned()]) {
            let ran = cluster.nodeward(&words);
            assert!(
                !ran.out.contains(|c: char| c.is_control() && c != '\n' && c != '\t'),
                "{words}"
            );
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let closed = Ran::from(cluster.command(&words).stdout(writer).output().unwrap());
            assert_eq!((closed.code, closed.errors), (ran.code, ran.errors), "{words}");
        }
    }

    for (no_color, coloured) in [("", true), ("1", false)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut command = cluster.command("status");
        command
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color)
            .stdout(terminal.slave)
            .status()
            .unwrap();
        let mut screen = [0; 4096];
        let length = nix::unistd::read(&terminal.master, &mut screen).unwrap();
        assert_eq!(screen[..length].contains(&0x1b), coloured);
    }

    std::os::unix::fs::symlink(NODEWARD, folder.path().join("kubectl-nodeward")).unwrap();
    let plugin = |words: &str| {
        let mut kubectl = Command::new(cluster.kubectl_path());
        kubectl.env_clear().env("PATH", folder.path()).env("KUBECONFIG", &cluster.kubeconfig);
        Ran::from(kubectl.arg("nodeward").args(words.split(' ')).output().unwrap())
    };
    plugin("status --config=/dev/null").exits(2).says("NodePolicy/p 0 1");
    plugin("plan --help").ok().says("Usage: kubectl nodeward plan").says("Examples:");
}

#[test]
fn a_cluster_that_refuses_or_says_nothing_is_one_line_and_status_1() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (refusing, silent) = (testbed::free_port(), silent.local_addr().unwrap().port());
    for (words, port) in
        [("status", refusing), ("plan", refusing), ("explain a", refusing), ("status -w", silent)]
    {
        let kubeconfig = format!(
            "{{current-context: c, contexts: [{{name: c, context: {{cluster: c, user: u}}}}], users: [{{name: u, user: {{}}}}],
              clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{port}', insecure-skip-tls-verify: true}}}}]}}"
        );
        let ran = offline(&format!("{words} --kubeconfig k"), &[("k", &kubeconfig)]);
        let ran = ran.exits(1).says("error: cannot use the cluster at https://127.0.0.1:");
        assert_eq!((&*ran.out, ran.errors.lines().count()), ("", 1));
    }
}
