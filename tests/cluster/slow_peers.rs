//! Readers of the log, and clients of `listen`, that do not keep up.

use std::{
    fs,
    io::{self, BufRead, BufReader, PipeReader, Read, Write},
    net::TcpStream,
    process::Child,
    time::Instant,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Map, json};
use testbed::{http_get, sample};

use crate::support::*;

/// An agent whose standard error is a small pipe.
struct Piped(Child);

impl Piped {
    fn start(cluster: &Cluster, config: &str, flags: &[&str]) -> (Self, PipeReader) {
        let (reader, writer) = io::pipe().unwrap();
        fcntl(&writer, FcntlArg::F_SETPIPE_SZ(4096)).unwrap();
        let kubeconfig = cluster.agent_kubeconfig("a").unwrap();
        let mut command = cluster.agent_command(&kubeconfig, "a", config, flags).unwrap();
        (Self(command.stderr(writer).spawn().unwrap()), reader)
    }

    fn exit_code(&mut self) -> Option<i32> {
        until("the agent exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Changes 256 labels with long names, each of which makes a line, and waits for that.
fn relabel(cluster: &Cluster, value: usize) {
    let key = |n| format!("{}example.com/k{n}", format!("{}.", "x".repeat(59)).repeat(4));
    let labels = Map::from_iter((0..256).map(|n| (key(n), json!(value.to_string()))));
    cluster.apply(&policy("p", json!({"allNodes": true, "labels": labels})));
    cluster.await_label("a", &key(0), Some(&value.to_string()));
}

#[test]
fn a_log_that_no_one_reads_costs_only_lines_and_those_are_counted() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let (mut agent, log) = Piped::start(&cluster, &config, &[]);
    let dropped = || sample(port, r#"log_lines_dropped_total{sink="stderr"}"#).unwrap().unwrap();
    let overflow = (0..30).find(|&value| {
        relabel(&cluster, value);
        dropped() > 0.0
    });
    assert!(overflow.is_some());
    assert_eq!(http_get(port, "/healthz").unwrap().0, 200);

    let mut lines = BufReader::new(log).lines();
    let notice = lines.find(|line| line.as_ref().unwrap().contains("Dropped")).unwrap().unwrap();
    assert!(notice.contains(&format!("WARN Dropped {} log lines here", dropped())), "{notice}");

    // The pipe is full again, with a megabyte still to come.
    kill(Pid::from_raw(agent.0.id().cast_signed()), Signal::SIGTERM).unwrap();
    let signalled = Instant::now();
    assert_eq!(agent.exit_code(), Some(0));
    assert!(signalled.elapsed().as_secs() < 9, "it gave the log the 10 s of any other exit");
}

#[test]
fn an_exit_waits_for_a_reader_that_comes_late() {
    let cluster = Cluster::new();
    cluster.register("a", "{}", "[]");
    let labels = Map::from_iter((0..256).map(|n| (format!("k{n}"), json!("v"))));
    cluster.apply(&policy("p", json!({"allNodes": true, "labels": labels})));
    let (mut agent, log) = Piped::start(&cluster, "", &["--once"]);
    cluster.await_label("a", "k0", Some("v"));
    assert_eq!(io::read_to_string(log).unwrap().matches("Set label").count(), 256);
    assert_eq!(agent.exit_code(), Some(0));
}

#[test]
fn idle_and_slow_clients_make_way_for_a_probe() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let agent = cluster.run("a", &config);
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", agent.0.id())).unwrap().count();
    let at_rest = descriptors();
    for _round in 0..10 {
        let connect = |request: &str| {
            let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
            client.write_all(request.as_bytes()).unwrap();
            client
        };
        let requests = ["", "GET /heal", "GET /metrics HTTP/1.0\r\n\r\n"].repeat(100);
        let clients = Vec::from_iter(requests.into_iter().map(connect));
        assert_eq!(http_get(port, "/healthz").unwrap().0, 200);
        assert!(descriptors() <= at_rest + 150);
        // Had the probe waited for connections to time out, this idle one would be closed.
        let mut idle = &clients[180];
        idle.set_nonblocking(true).unwrap();
        assert_eq!(idle.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}
