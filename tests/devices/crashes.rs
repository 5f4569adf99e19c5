//! An agent that is killed during a wipe, and started again.

use std::{
    fs,
    os::unix::{fs::symlink, process::ExitStatusExt},
};

use serde_json::json;
use testbed::must::until;

use crate::{
    disk::{self, Disk, sh},
    scene::Scene,
};

crate::tests![
    a_wipe_that_is_killed_at_any_step_is_finished,
    a_wipe_that_is_killed_at_any_step_never_erases_what_was_written_since,
    a_file_system_that_was_only_used_since_the_crash_is_kept,
    a_wipefs_that_outlives_its_agent_keeps_the_next_out,
    volumes_that_may_have_been_used_since_the_crash_are_kept,
    a_reboot_and_another_path_do_not_make_a_disk_a_new_one,
    a_crashed_wipe_of_other_devices_holds_back_no_optional_one,
];

/// Kills an agent before and after each of its calls of wipefs, and then calls `check`.
fn at_every_step(scene: &Scene, check: impl Fn(&testbed::VolumeGroup, [&Disk; 2])) {
    let disks = [(); 2].map(|()| scene.plug(Disk::blank()));
    let paths = disks.each_ref().map(|disk| &*disk.path);
    for step in 2.. {
        paths.iter().for_each(|path| disk::format(path, "old"));
        let group = scene.group(&format!("vg{step}"), &paths, &[]);
        let (call, first) = (step / 2, ["", "wipefs \"$@\";"][step % 2]);
        scene.hook(&format!("[ $call != {call} ] || {{ {first} kill -9 $PPID; exit 1; }}"));
        if scene.spawn(&paths, &["--once"]).await_exit().unwrap().signal().is_none() {
            return assert!(step > 20 && scene.is_marked(&group), "{step}");
        }
        assert!(!scene.is_marked(&group), "{step}");
        scene.hook("");
        check(&group, disks.each_ref());
        scene.plane.api.delete(&group.path).unwrap();
    }
}

fn a_wipe_that_is_killed_at_any_step_is_finished(scene: &Scene) {
    at_every_step(scene, |group, disks| {
        scene.once(&disks.map(|disk| &*disk.path));
        assert_eq!(
            (disks.map(Disk::content), scene.is_marked(group)),
            (["", ""].map(String::from), true)
        );
        let backups = scene.record_path(group).with_file_name("backup-*/*");
        assert_eq!(sh(&format!("cat {} | od -An -tx1", backups.display())), "53 ef 53 ef");
    });
}

fn a_wipe_that_is_killed_at_any_step_never_erases_what_was_written_since(scene: &Scene) {
    at_every_step(scene, |group, disks| {
        if scene.record(group).is_null() {
            // With no intent the wipe has not begun.
            return assert_eq!(disks.map(Disk::content), ["ext4", "ext4"]);
        }
        disk::format(&disks[0].path, "new");
        scene.once(&disks.map(|disk| &*disk.path));
        assert_eq!((scene.problems(), scene.erasures()), (vec!["DeviceChanged".into()], 0));
        assert_eq!((&*disk::read(&disks[0].path), scene.is_marked(group)), ("new", false));
    });
}

fn a_file_system_that_was_only_used_since_the_crash_is_kept(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    scene.group("vg1", &[&disk.path], &[]);
    crash_before_erasing(scene, &disk);
    let (partition, place) = (disk.partition(), scene.path("dev/disk"));
    sh(&format!("mount {partition} {place:?}; echo new >{place:?}/data; umount {place:?}"));
    assert!(scene.once(&[&disk.path]).contains("has been written to"));
    assert_eq!((&*disk::read(&partition), scene.erasures()), ("new", 0));
}

fn a_wipefs_that_outlives_its_agent_keeps_the_next_out(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    scene.hold_when("$1 = --all");
    let first = scene.spawn(&[&disk.path], &[]);
    scene.await_hold();
    drop(first);
    let calls = || sh(&format!("wc -l <{:?}", scene.path("calls"))).parse::<usize>().unwrap();
    let (earlier, _second) = (calls(), scene.spawn(&[&disk.path], &[]));
    until("it has looked several times", || calls() > earlier + 4);
    assert_eq!((scene.erasures(), scene.is_marked(&group)), (1, false));
    scene.release();
    until("the node is ready", || scene.is_ready());
    assert_eq!(disk.content(), "");
}

fn crash_before_erasing(scene: &Scene, disk: &Disk) {
    scene.hook("[ $1 != --all ] || { kill -9 $PPID; exit 1; }");
    scene.spawn(&[&disk.path], &[]).await_exit().unwrap();
    scene.hook("");
}

fn volumes_that_may_have_been_used_since_the_crash_are_kept(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    disk::make_volume_group("theirs", &disk.partition());
    let group = scene.group("vg1", &[&disk.path], &[]);
    crash_before_erasing(scene, &disk);
    assert!(scene.once(&[&disk.path]).contains("holds volumes, which may have been written to"));
    assert_eq!((scene.is_marked(&group), scene.erasures()), (false, 0));
}

fn a_reboot_and_another_path_do_not_make_a_disk_a_new_one(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    crash_before_erasing(scene, &disk);
    let mut record = scene.record(&group);
    record["devices"][0]["boot"] = json!("an earlier one");
    fs::write(scene.record_path(&group), record.to_string()).unwrap();
    disk::format(&disk.path, "new");
    symlink(&disk.path, scene.path("dev/disk/by-id/a")).unwrap();
    group.patch(json!({"spec": {"deviceSelector": {"paths": ["/dev/disk/by-id/a"]}}})).unwrap();
    assert!(scene.once(&[&disk.path]).contains("has been written to"));
    assert_eq!(disk::read(&disk.path), "new");
}

fn a_crashed_wipe_of_other_devices_holds_back_no_optional_one(scene: &Scene) {
    let disks = [(); 3].map(|()| scene.plug(Disk::ext4()));
    let paths = disks.each_ref().map(|disk| &*disk.path);
    let group = scene.group("vg1", &paths[..1], &[]);
    crash_before_erasing(scene, &disks[0]);
    let devices = json!({"paths": [], "optionalPaths": paths[1..]});
    group.patch(json!({"spec": {"deviceSelector": devices}})).unwrap();
    scene.once(&paths);
    assert_eq!(disks.each_ref().map(Disk::content), ["ext4", "", ""]);
}
