//! What the agent refuses by its own checks, before wipefs is asked to erase anything.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;
use testbed::must::until;

use crate::{
    disk::{self, Disk, User, sh},
    scene::Scene,
};

crate::tests![
    a_disk_that_is_mounted_in_another_namespace_is_wiped_only_once_it_is_free,
    a_disk_with_a_holder_is_refused,
    a_disk_that_is_read_only_missing_not_allowed_or_no_disk_is_refused,
    a_link_cannot_borrow_another_path_s_permission,
    a_member_of_another_live_group_is_refused,
    a_group_of_the_same_name_is_neither_wiped_nor_adopted_until_it_has_upstream_s_tag,
    a_volume_whose_group_cannot_be_read_is_refused,
    a_disk_that_is_swapped_under_the_agent_is_refused,
    a_state_dir_that_is_full_read_only_or_damaged_stops_a_wipe,
    a_marker_that_would_not_fit_stops_a_wipe,
    a_wipe_that_leaves_a_signature_earns_no_marker,
];

/// Lists `path` after a sound sibling, and expects that neither is touched.
#[track_caller]
pub fn refuses(scene: &Scene, path: &str, allow: &[&str], reason: &str, words: &str) {
    let sibling = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&sibling.path, path], &[]);
    let log = scene.once(&[allow, &[&sibling.path]].concat());
    assert_eq!(scene.problems(), [reason], "{log}");
    assert!(log.contains(words), "{log}");
    assert_eq!((scene.erasures(), scene.is_marked(&group), scene.is_ready()), (0, false, false));
    assert_eq!(sibling.content(), "ext4");
    scene.plane.api.delete(&group.path).unwrap();
}

fn a_disk_that_is_mounted_in_another_namespace_is_wiped_only_once_it_is_free(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    let (partition, place) = (disk.partition(), scene.path("dev/disk"));
    let user =
        User::start(&format!("unshare -m sh -ec 'mount {partition} {place:?}; echo; read _'"));
    for path in [&disk.path, &partition] {
        refuses(scene, path, &[path], "DeviceBusy", &format!("{path} is in use"));
    }

    scene.group("vg1", &[&disk.path], &[]);
    let mut agent = scene.spawn(&[&disk.path], &[]);
    agent.await_log("is in use").unwrap();
    drop(user);
    until("the node is ready", || scene.is_ready());
    assert_eq!((&*disk.content(), scene.problems()), ("", vec![]));
}

/// The kernel may lack device-mapper, so the holder is laid over sysfs.
fn a_disk_with_a_holder_is_refused(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    let holders = disk.partition().replace("/dev", "/sys/class/block") + "/holders";
    sh(&format!("mount -t tmpfs tmpfs {holders}; touch {holders}/dm-0"));
    let words = format!("dm-0 holds {}", disk.partition());
    refuses(scene, &disk.path, &[&disk.path], "DeviceBusy", &words);
    sh(&format!("umount {holders}"));
}

fn a_disk_that_is_read_only_missing_not_allowed_or_no_disk_is_refused(scene: &Scene) {
    let mut disk = scene.plug(Disk::ext4());
    refuses(scene, &disk.path, &[], "DeviceNotAllowed", "matches nothing in wipe.allow");
    refuses(scene, "/dev/absent", &["/dev/absent"], "DeviceMissing", "/dev/absent is not there");
    refuses(scene, "/hook", &["/hook"], "DeviceUnfit", "/hook is no block device");
    disk.swap("--read-only");
    refuses(scene, &disk.path, &[&disk.path], "DeviceUnfit", "is read-only");
}

fn a_link_cannot_borrow_another_path_s_permission(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let name = disk.path.trim_start_matches("/dev/");
    let path = format!("/dev/disk/by-id/../../{name}");
    refuses(scene, &path, &["/dev/disk/by-id/**/*"], "DeviceNotAllowed", name);

    symlink(&disk.path, scene.path("dev/disk/by-id/data")).unwrap();
    scene.group("vg1", &["/dev/disk/by-id/data"], &[]);
    scene.once(&["/dev/disk/by-id/data"]);
    assert_eq!(disk.content(), "");
}

fn a_member_of_another_live_group_is_refused(scene: &Scene) {
    let disk = scene.plug(Disk::blank());
    disk::make_volume_group("vg2", &disk.path);
    scene.group("vg2", &[], &[]);
    refuses(scene, &disk.path, &[&disk.path], "DeviceUnfit", "belongs to LVMVolumeGroup vg2");
}

fn a_group_of_the_same_name_is_neither_wiped_nor_adopted_until_it_has_upstream_s_tag(
    scene: &Scene,
) {
    let (whole, parted) = (scene.plug(Disk::blank()), scene.plug(Disk::partitioned()));
    let (first, second) = (&whole.path, parted.partition());
    let both = format!("{first},{second}");
    disk::lvm(&format!("vgcreate --addtag lvms2 --addtag a vg1 {first} {second}"), &both);
    for path in [first, &parted.path] {
        refuses(scene, path, &[path], "VolumeGroupUntagged", "vgchange --addtag lvms");
    }

    // Skipping it would not do, because upstream could not make a second group of that name.
    let plain = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&plain.path], &[first]);
    scene.once(&[&plain.path, first]);
    assert_eq!(scene.problems(), ["VolumeGroupUntagged"]);

    disk::lvm("vgchange --addtag lvms vg1", &both);
    scene.once(&[&plain.path, first]);
    assert_eq!(scene.record(&group)["state"], "adopted");
    assert_eq!((scene.is_marked(&group), scene.is_ready(), scene.erasures()), (true, true, 0));
}

fn a_volume_whose_group_cannot_be_read_is_refused(scene: &Scene) {
    let disk = scene.plug(Disk::blank());
    disk::make_volume_group("vg1", &disk.path);
    // The label stays, and the metadata after it goes.
    sh(&format!("dd if=/dev/zero of={} bs=512 seek=9 count=64 conv=fsync", disk.path));
    refuses(scene, &disk.path, &[&disk.path], "DeviceUnreadable", "cannot be probed");
}

fn a_disk_that_is_swapped_under_the_agent_is_refused(scene: &Scene) {
    let (sibling, mut disk) = (scene.plug(Disk::ext4()), scene.plug(Disk::ext4()));
    let (first, second) = (sibling.path.clone(), disk.path.clone());
    let group = scene.group("vg1", &[&first, &second], &[]);
    scene.hold_after_intent();
    let mut agent = scene.spawn(&[&first, &second], &["--once"]);
    scene.await_hold();
    disk.swap("");
    scene.release();
    assert!(agent.await_exit().unwrap().success());
    assert!(
        agent.log().contains(&format!("{second} has become another device")),
        "{}",
        agent.log()
    );
    scene.once(&[&first, &second]);
    assert_eq!((scene.problems(), scene.erasures()), (vec!["DeviceChanged".into()], 0));

    fs::remove_file(scene.record_path(&group)).unwrap();
    scene.once(&[&first, &second]);
    assert_eq!((scene.is_marked(&group), scene.erasures()), (true, 2));
}

fn a_state_dir_that_is_full_read_only_or_damaged_stops_a_wipe(scene: &Scene) {
    let (disk, state) = (scene.plug(Disk::ext4()), scene.path("state"));
    for (setup, words) in [
        (format!("mount -t tmpfs -o ro tmpfs {state:?}"), "Read-only file system"),
        (
            format!("mount -t tmpfs -o size=4k tmpfs {state:?}; echo >{state:?}/filler"),
            "No space left on device",
        ),
    ] {
        sh(&setup);
        refuses(scene, &disk.path, &[&disk.path], "StateUnusable", words);
        sh(&format!("umount {state:?}"));
    }

    let group = scene.group("vg1", &[&disk.path], &[]);
    let record = scene.record_path(&group);
    fs::create_dir_all(record.parent().unwrap()).unwrap();
    for (text, words) in
        [("", "damaged"), ("{\"version\": 1}", "damaged"), ("{\"version\": 2}", "newer")]
    {
        fs::write(&record, text).unwrap();
        assert!(scene.once(&[&disk.path]).contains(words));
        assert_eq!((scene.problems(), scene.erasures()), (vec!["StateUnusable".into()], 0));
        assert_eq!(fs::read_to_string(&record).unwrap(), text);
    }
}

fn a_marker_that_would_not_fit_stops_a_wipe(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    group.patch(json!({"metadata": {"annotations": {"a": "x".repeat(256 * 1024 - 10)}}})).unwrap();
    scene.once(&[&disk.path]);
    assert_eq!((scene.problems(), scene.erasures()), (vec!["MarkerRefused".into()], 0));
}

fn a_wipe_that_leaves_a_signature_earns_no_marker(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    scene.hook("[ $1 != --all ] || exit 0");
    assert!(scene.once(&[&disk.path]).contains("wipefs left a signature of ext4"));
    assert_eq!((scene.problems(), scene.is_marked(&group)), (vec!["WipeFailed".into()], false));
}
