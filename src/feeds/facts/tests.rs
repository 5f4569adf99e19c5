use std::{
    fs::{self, File},
    io::Write,
};

use serde_json::{Value, json};
use tokio::sync::mpsc::{self, Receiver};

use super::*;
use crate::{
    host::facts::fixture::{Damage, Host, STATUS, machine},
    runtime::Task,
};

const SITE: &str = "etc/nodeward/facts.d/site";
const FEATURES: &str = "/var/features";

struct Running {
    updates: Receiver<(u64, Update)>,
    _task: Task,
}

impl Running {
    fn new(host: &Host, part: Part) -> Self {
        let (sender, updates) = mpsc::channel(8);
        let outlet = Outlet { tag: 0, updates: sender, report: log::problem, pack: |_, fact| fact };
        Self {
            updates,
            _task: Task::spawn(follow(host.root().into(), FEATURES.into(), part, outlet)),
        }
    }

    /// The very next update: a value with no problem, or a message. It gives up before the
    /// interval, so only an event can bring one.
    async fn next(&mut self) -> Value {
        let update = tokio::time::timeout(Duration::from_secs(40), self.updates.recv());
        match update.await.unwrap().unwrap().1 {
            Update::Answer(Answer::Host(fact)) => {
                fact.problems.first().map_or(fact.to_json(), |problem| json!(problem.message))
            }
            Update::Failed(outage) => json!(outage.problem.message),
            _ => panic!("no host's feed sends this"),
        }
    }
}

#[tokio::test]
async fn facts_follow_a_folder_that_is_made_replaced_and_removed() {
    let host = Host::with(&[("etc/hostname", ""), ("next/site", "rack=r2")]);
    let mut feed = Running::new(&host, Part::Local);
    assert_eq!(feed.next().await, json!({}));
    host.write(SITE, "rack=r1");
    assert_eq!(feed.next().await, json!({"rack": "r1"}));
    host.rename("etc/nodeward/facts.d", "old");
    host.rename("next", "etc/nodeward/facts.d");
    assert_eq!(feed.next().await, json!({"rack": "r2"}));
    host.write(SITE, "rack");
    assert!(feed.next().await.as_str().unwrap().contains("site, line 1"));
    fs::remove_dir_all(host.path("etc/nodeward")).unwrap();
    assert_eq!(feed.next().await, json!({}));
}

#[tokio::test]
async fn facts_follow_the_swap_of_a_volumes_link() {
    for (volume, link) in [("etc/nodeward/facts.d", "site"), ("etc/nodeward", "facts.d")] {
        let (host, at) = (Host::with(&[]), |name: &str| format!("{volume}/{name}"));
        host.link(&at(link), format!("..data/{link}"));
        let publish = |version: &str| {
            let file = SITE.strip_prefix(volume).unwrap();
            host.write(&at(&format!("..{version}{file}")), format!("rack={version}"));
            host.link(&at("..data_tmp"), format!("..{version}"));
            host.rename(&at("..data_tmp"), &at("..data"));
        };
        publish("r1");
        let mut feed = Running::new(&host, Part::Local);
        assert_eq!(feed.next().await, json!({"rack": "r1"}));
        publish("r2");
        assert_eq!(feed.next().await, json!({"rack": "r2"}));
    }
}

#[tokio::test]
async fn a_file_counts_as_it_was_until_its_writer_closes_it() {
    let host = Host::with(&[(SITE, "rack=r1\n")]);
    let mut feed = Running::new(&host, Part::Local);
    assert_eq!(feed.next().await, json!({"rack": "r1"}));
    let mut file = File::create(host.path(SITE)).unwrap();
    for (row, piece) in [("1", ""), ("2", "rack=r2"), ("3", "2\n")] {
        file.write_all(piece.as_bytes()).unwrap();
        host.write("etc/nodeward/facts.d/other", format!("row={row}"));
        assert_eq!(feed.next().await, json!({"rack": "r1", "row": row}));
    }
    drop(file);
    assert_eq!(feed.next().await, json!({"rack": "r22", "row": "3"}));
}

#[tokio::test]
async fn feature_files_are_followed_in_their_folder_and_an_entry_goes_when_it_expires() {
    let host = Host::with(&[("usr/bin/env", "")]);
    let mut feed = Running::new(&host, Part::FeatureFiles);
    assert_eq!(feed.next().await["labels"], json!({}));
    host.write("var/features/gpu.bak", "kept");
    assert_eq!(feed.next().await["labels"], json!({"kept": "true"}));

    let expiry = Timestamp::now() + Duration::from_secs(1);
    host.write("var/features/gpu.bak", format!("kept=2\n# +expiry-time={expiry}\nbrief"));
    // On a slow machine it may have expired before the first read.
    while feed.next().await["labels"] != json!({"kept": "2"}) {}
    assert!(Timestamp::now() > expiry);
}

#[tokio::test]
async fn a_file_that_never_rests_is_followed() {
    for draft in ["etc/nodeward/facts.d/.site", SITE] {
        let host = Host::with(&[(SITE, "turn=0\n")]);
        let mut feed = Running::new(&host, Part::Local);
        assert_eq!(feed.next().await, json!({"turn": "0"}));
        let write = async {
            for turn in 1.. {
                host.write(draft, format!("turn={turn}\n"));
                host.rename(draft, SITE);
                sleep(Duration::from_millis(50)).await;
            }
        };
        let follow = async {
            for _ in 0..3 {
                assert!(feed.next().await["turn"].is_string(), "{draft}");
            }
        };
        tokio::select! {
            () = write => {}
            () = follow => {}
        }
    }
}

#[tokio::test]
async fn a_part_whose_read_hangs_is_unknown_until_a_read_ends_in_time() {
    const FILE: &str = "proc/sys/kernel/random/boot_id";
    let host = Host::with(&[(FILE, ""), ("next", "new")]);
    fs::remove_file(host.path(FILE)).unwrap();
    nix::unistd::mkfifo(&host.path(FILE), nix::sys::stat::Mode::S_IRWXU).unwrap();
    tokio::time::pause();
    let mut feed = Running::new(&host, Part::BootId);
    assert!(feed.next().await.as_str().unwrap().contains("has not answered for 20 s"));
    tokio::time::resume();
    let mut pipe = File::options().write(true).open(host.path(FILE)).unwrap();
    host.rename("next", FILE);
    pipe.write_all(b"old").unwrap();
    drop(pipe);
    assert_eq!(feed.next().await, "new");
}

#[tokio::test(start_paused = true)]
async fn a_read_that_hangs_keeps_later_ones_from_starting_a_thread() {
    let (host, (_release, hang)) = (Host::with(&[]), std::sync::mpsc::channel::<()>());
    let first = reader::in_thread(host.root().into(), Part::Os, move |_| hang.recv());
    assert!(timeout(DEADLINE, first).await.is_err());
    let (started, has_started) = std::sync::mpsc::channel();
    let second = reader::in_thread(host.root().into(), Part::Os, move |_| started.send(()));
    assert!(timeout(DEADLINE, second).await.is_err());
    assert!(has_started.recv().is_err());
}

#[tokio::test]
async fn bootc_names_its_unit_until_the_status_comes_and_then_follows_it() {
    let host = Host::with(&[("proc/cmdline", "ostree=/ostree/boot.1")]);
    let mut feed = Running::new(&host, Part::Bootc);
    assert!(feed.next().await.as_str().unwrap().contains("nodeward-bootc.service"));
    let save = |text: &str| {
        host.write("run/nodeward/.bootc.json", text);
        host.rename("run/nodeward/.bootc.json", "run/nodeward/bootc.json");
    };
    save(STATUS);
    assert_eq!(feed.next().await["staged"]["digest"], "sha256:2222");
    save(&STATUS.replace("2222", "3333"));
    assert_eq!(feed.next().await["staged"]["digest"], "sha256:3333");
}

#[tokio::test]
async fn what_lasts_a_boot_is_read_once() {
    let host = Host::with(&[("proc/sys/kernel/random/boot_id", "4f6c\n")]);
    let mut feed = Running::new(&host, Part::BootId);
    assert_eq!(feed.next().await, "4f6c");
    assert!(feed.updates.recv().await.is_none());
}

#[tokio::test]
async fn what_lasts_a_boot_is_read_again_until_all_of_it_is_known() {
    let (host, file) = (machine(), "sys/class/dmi/id/board_name");
    host.damage(file, Damage::Unreadable);
    let mut feed = Running::new(&host, Part::Dmi);
    assert!(feed.next().await.as_str().unwrap().contains("Cannot read all of host.dmi"));
    host.write("mended", "B2");
    host.rename("mended", file);
    assert_eq!(feed.next().await["boardName"], "B2");
    assert!(feed.updates.recv().await.is_none());
}

#[tokio::test]
async fn only_a_change_is_sent() {
    let (updates, sent) = tokio::sync::mpsc::channel(8);
    let (root, outlet) =
        (PathBuf::new(), Outlet { tag: 0, updates, report: log::problem, pack: |_, fact| fact });
    let mut feed = Feed::new(root, FEATURES.into(), Part::Os, outlet);
    for (value, all) in
        [(Some(1), 1), (Some(1), 1), (None, 2), (None, 2), (Some(1), 3), (Some(2), 4)]
    {
        let reading = value.map(|n| Fact::from(serde_json::json!(n)));
        feed.publish(reading.ok_or(anyhow::anyhow!("out of sight"))).await;
        assert_eq!(sent.len(), all);
    }
}
