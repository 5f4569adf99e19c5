use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use super::*;
use crate::{host::facts::fixture::Host, tests::Corpus};

const PATIENT: Duration = Duration::from_secs(60);

async fn within(timeout: Duration, root: &Path, kind: &str, text: &str) -> Reading {
    run(root, &Check { target: Target::parse(kind, text).unwrap(), interval: PATIENT, timeout })
        .await
}

async fn look_at(host: &Host, kind: &str, path: &str) -> String {
    within(PATIENT, host.root(), kind, path).await.to_string()
}

/// Answers one request. It gives the request's head, and the connection, which stays open.
fn serve(answer: String) -> (u16, thread::JoinHandle<(Vec<String>, std::net::TcpStream)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect();
        let _ = stream.write_all(answer.as_bytes());
        if answer.is_empty() {
            stream.shutdown(std::net::Shutdown::Both).unwrap();
        }
        (head, stream)
    });
    (port, server)
}

#[tokio::test]
async fn http_tells_only_the_status_and_follows_no_redirect() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let redirect =
        format!("HTTP/1.1 302 -\r\nLocation: http://{}/\r\n\r\n", elsewhere.local_addr().unwrap());
    let long = format!("HTTP/1.1 200 -\r\nA: {}", "a".repeat(1 << 16));
    for (answer, expected) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\nnever ends", "passes with status 200"),
        ("HTTP/1.0 204 -\r\n\r\n", "passes with status 204"),
        ("HTTP/1.1 103 -\r\n\r\nHTTP/1.1 503 secret\r\n\r\n", "fails with status 503"),
        (&redirect, "fails with status 302"),
        ("-ERR secret\r\n", "fails: the answer is not HTTP, or its head is too long"),
        (&long, "fails: the answer is not HTTP, or its head is too long"),
        ("", "fails: the connection ended before an answer"),
    ] {
        let (port, server) = serve(answer.into());
        let url = format!("http://localhost:{port}/healthz?a=b");
        assert_eq!(within(PATIENT, "/".as_ref(), "http", &url).await.to_string(), expected);
        let head = server.join().unwrap().0;
        assert_eq!(
            head[..2],
            ["GET /healthz?a=b HTTP/1.1".into(), format!("host: localhost:{port}")]
        );
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}

#[tokio::test]
async fn a_refusal_and_silence_are_failures() {
    let (socket, root) = (tokio::net::TcpSocket::new_v4().unwrap(), Path::new("/"));
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let url = format!("http://{address}");
    for (kind, text) in [("tcp", &address), ("http", &url)] {
        assert_eq!(
            within(PATIENT, root, kind, text).await.to_string(),
            "fails: connection refused"
        );
    }
    let _listener = socket.listen(8).unwrap();
    assert_eq!(within(PATIENT, root, "tcp", &address).await.ok(), Some(true));
    let silent = within(Duration::from_millis(100), root, "http", &url).await;
    assert_eq!(silent.to_string(), "fails: no answer within 100ms");
    assert_eq!(silent.fields(), Ok(serde_json::json!({"ok": false, "status": 0})));
}

#[tokio::test]
async fn a_path_is_followed_as_the_host_would_and_never_out_of_its_root() {
    let (host, outside) = (Host::with(&[("run/flag", "")]), Host::with(&[("secret", "")]));
    let secret = outside.path("secret");
    let climb = format!("{}{}", "/..".repeat(12), secret.display());
    host.link("var/run", "/run");
    host.link("var/up", "../../../run");
    host.link("absolute", &secret);
    host.link("relative", &climb[1..]);
    host.link("loop", "loop");
    for path in
        ["/run/flag", "/var/run/flag", "/var/up/flag", "/../run/./flag", "/var/run/../run", "/"]
    {
        assert_eq!(look_at(&host, "file", path).await, "finds the file", "{path}");
    }
    for path in ["/run/other", "/no/such/folder", "/run/flag/x", "/absolute", "/relative", &climb] {
        assert_eq!(look_at(&host, "file", path).await, "finds no such file", "{path}");
        assert!(
            look_at(&host, "filesystem", path).await.starts_with("is unknown: the host has no")
        );
    }
    assert!(look_at(&host, "file", "/loop").await.starts_with("is unknown: cannot follow /loop"));
    let Reading::Filesystem(room) = within(PATIENT, host.root(), "filesystem", "/var/run").await
    else {
        panic!("no room");
    };
    assert!(room.free_bytes > 0 && !room.read_only, "{room:?}");
}

#[tokio::test]
async fn what_a_pod_has_not_mounted_is_unknown_and_never_absent() {
    let host = Host::with(&[("run/nodeward/bootc.json", "")]);
    host.link("proc", "/proc");
    for (kind, path, folder) in [
        ("file", "/run/reboot-required", "/run"),
        ("file", "/var/lib/a/b", "/var/lib/a"),
        ("filesystem", "/run", "/run"),
        ("filesystem", "/var/lib/kubelet", "/var/lib/kubelet"),
    ] {
        let cure =
            format!("cannot see the host's {folder}. Add it to the chart's checks.hostPaths");
        assert_eq!(look_at(&host, kind, path).await, format!("is unknown: the pod {cure}"));
    }
    let rootless = within(PATIENT, &host.path("none"), "file", "/a").await;
    assert!(rootless.to_string().starts_with("is unknown: cannot open hostRoot"));
}

#[test]
fn a_mount_is_judged_by_its_file_system_and_the_units_stand_ins_are_known() {
    for (line, is_read_only, hidden_by) in [
        (
            "7 1 8:1 /var /host/var ro,relatime master:1 - ext4 /dev/sda1 rw,errors=remount-ro",
            false,
            None,
        ),
        ("7 1 8:1 / /a\\040b rw - xfs /dev/sda1 ro,noquota", true, None),
        ("7 1 8:1 / / rw - ext4 /dev/sda1 rw,emergency_ro", true, None),
        ("7 1 0:4 / /data rw - autofs systemd-1 rw,fd=54", false, None),
        ("7 1 0:5 / /dev rw - devtmpfs udev rw", false, None),
        ("7 1 0:9 / /dev ro - tmpfs tmpfs rw", false, Some("PrivateDevices")),
        ("7 1 8:1 /tmp/systemd-private-1-a/tmp /tmp rw - ext4  rw", false, Some("PrivateTmp")),
        (
            "7 1 0:2 /systemd/inaccessible/dir /home ro - tmpfs tmpfs rw",
            false,
            Some("ProtectHome or InaccessiblePaths"),
        ),
    ] {
        assert_eq!(
            mounts::parse(line, "7"),
            Some(mounts::Mount {
                is_read_only,
                hidden_by,
                is_automount: line.contains("systemd-1")
            }),
            "{line}"
        );
        assert_eq!(mounts::parse(&format!("7{line}"), "7"), None);
    }
}

#[tokio::test]
async fn a_path_that_hangs_takes_one_thread_and_delays_no_other() {
    let (host, (release, released)) = (Host::with(&[("a", ""), ("b", "")]), mpsc::channel::<()>());
    let hang = move |_: &Path, _: &Path| Ok(Reading::File { exists: released.recv().is_ok() });
    let brief = Duration::from_millis(100);
    assert!(timeout(brief, threads::run(host.root(), "/a".as_ref(), hang)).await.is_err());
    let behind = within(brief, host.root(), "file", "/a").await;
    assert!(behind.to_string().starts_with("is unknown: no answer within 100ms"), "{behind}");
    assert_eq!(look_at(&host, "file", "/b").await, "finds the file");
    drop(release);
    assert_eq!(look_at(&host, "file", "/a").await, "finds the file");
}

#[test]
fn any_line_of_the_mount_table_is_passed_over_or_has_the_id() {
    let line = "7 1 8:1 «/a» /b rw «shared:№ »- ext4 /dev/sda1 «a,»ro";
    Corpus::of([line]).check(|line| {
        mounts::parse(line, "7").inspect(|_| assert!(line.starts_with("7 "))).is_some()
    });
}
