//! However a wipe is held up, it erases nothing on a consent that has grown old.

use std::{
    fs,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::Command,
};

use nix::sys::signal::Signal;
use serde_json::json;
use testbed::must::until;

use crate::{
    disk::{self, Disk, sh},
    scene::Scene,
};

crate::tests![
    an_object_that_is_deleted_during_a_slow_check_wipes_nothing,
    a_stopped_wipefs_erases_nothing_even_if_its_agent_is_gone,
    wipefs_is_not_started_on_a_consent_that_has_run_out,
    a_wipefs_that_is_cut_short_is_followed_by_another_if_the_wipe_is_still_wanted,
    a_wipe_that_was_only_delayed_needs_no_person,
];

fn an_object_that_is_deleted_during_a_slow_check_wipes_nothing(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    // With a finalizer, as upstream's have, the object stays and the agent finishes its attempt.
    group.patch(json!({"metadata": {"finalizers": ["example.com/hold"]}})).unwrap();
    scene.hold_last_check();
    let mut agent = scene.spawn(&[&disk.path], &["--once"]);
    scene.await_hold();
    scene.plane.api.delete(&group.path).unwrap();
    scene.release();
    assert!(agent.await_exit().unwrap().success());
    assert_eq!((&*disk.content(), scene.erasures()), ("ext4", 0));
}

fn a_stopped_wipefs_erases_nothing_even_if_its_agent_is_gone(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    // In a session of its own it stays stopped when its parent dies.
    let stop = "echo $$ >pid; mv pid held; kill -STOP $$; exec wipefs \"$@\"";
    scene.hook(&format!("[ $1 != --all ] || [ -e held ] || exec setsid sh -c '{stop}' sh \"$@\""));
    let agent = scene.spawn(&[&disk.path], &[]);
    scene.await_hold();
    let wipefs = fs::read_to_string(scene.path("held")).unwrap().trim().to_owned();
    let status = || fs::read_to_string(format!("/proc/{wipefs}/status")).unwrap_or_default();
    drop(agent);
    scene.plane.api.delete(&group.path).unwrap();

    let alarm = format!("ShdPnd:\t{:016x}", 1 << (Signal::SIGALRM as u32 - 1));
    let ran_out = testbed::until("the consent has run out", || Ok(status().contains(&alarm)));
    sh(&format!("kill -CONT {wipefs}"));
    until("wipefs has ended", || status().is_empty() || status().contains("(zombie)"));
    assert_eq!(disk.content(), "ext4");
    ran_out.unwrap();
}

/// This is what a child finds whose agent was stopped between the consent and starting it.
fn wipefs_is_not_started_on_a_consent_that_has_run_out(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let mut child = Command::new(env!("CARGO_BIN_EXE_nodeward"));
    child.arg0("nodeward-deadline").args(["1", &sh("command -v wipefs"), "--all", &disk.path]);
    let signal = child.status().unwrap().signal();
    assert_eq!((signal, &*disk.content()), (Some(Signal::SIGALRM as i32), "ext4"));
}

fn a_wipefs_that_is_cut_short_is_followed_by_another_if_the_wipe_is_still_wanted(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    let group = scene.group("vg1", &[&disk.path], &[]);
    // The first erases one signature. The second erases the rest, and does not get to tell the kernel.
    scene.hook(
        "if [ $1 = --all ]; then\n\
           if [ -e once ]; then wipefs --force \"$@\"; else wipefs -f -o 0x1fe \"$4\"; fi\n\
           touch once; exec sleep 60\n\
         fi",
    );
    let log = scene.once(&[&disk.path]);
    assert!(log.contains("was held up, so it is checked and confirmed again"), "{log}");
    assert_eq!((&*disk.content(), scene.is_marked(&group), scene.erasures()), ("", true, 2));
    assert!(!fs::exists(disk.partition().replace("/dev", "/sys/class/block")).unwrap());
}

fn a_wipe_that_was_only_delayed_needs_no_person(scene: &Scene) {
    // After an interruption, a disk with volumes on it is refused for good.
    let disk = scene.plug(Disk::blank());
    disk::make_volume_group("old", &disk.path);
    let group = scene.group("vg1", &[&disk.path], &[]);
    scene.hook("[ $1 != --all ] || [ -e go ] || kill -ALRM $$");
    let mut agent = scene.spawn(&[&disk.path], &[]);
    agent.await_log("Check how fast the API server and the device answer.").unwrap();
    scene.release();
    until("the node is ready", || scene.is_ready());
    assert_eq!((&*disk.content(), scene.is_marked(&group)), ("", true));
}
