//! Disks that are in use with no mount and no holder.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::Path,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};
use testbed::{HiddenFile, must::until};

use crate::{
    disk::{self, Disk, Loop, User, sh},
    refusals::refuses,
    scene::Scene,
};

crate::tests![
    a_kubelet_s_raw_block_volume_is_wiped_only_once_it_is_released,
    a_loop_device_is_seen_whatever_has_become_of_its_file_s_name,
    a_used_partition_keeps_its_disk_and_a_used_disk_its_partitions,
    what_is_done_with_a_neighbouring_partition_or_a_similar_disk_stops_no_wipe,
    a_locked_disk_is_busy_and_is_not_wiped_after_its_object_has_gone,
    a_lock_shows_a_user_whose_process_is_out_of_sight,
    udev_s_lock_costs_neither_a_problem_nor_an_optional_disk,
    a_disk_that_a_container_has_open_under_another_name_is_busy,
    a_disk_that_is_only_mapped_is_busy,
    a_disk_that_is_opened_during_the_last_check_is_kept,
    a_disk_whose_pass_through_device_is_open_is_busy,
    a_disk_that_the_kernel_exports_or_resumes_from_is_busy,
    a_disk_that_is_mounted_through_another_path_is_busy,
];

#[track_caller]
fn refuses_as_busy(scene: &Scene, path: &str, words: &str) {
    refuses(scene, path, &[path], "DeviceBusy", words);
}

/// Attaches a loop device to the file `volume` that `setup` makes, in a mount namespace that then ends.
fn attach(scene: &Scene, setup: &str, options: &str) -> Loop {
    let folder = scene.path("kubelet");
    let attached = Loop::attach(&format!(
        "mkdir -p {folder:?}; cd {folder:?}; unshare -m sh -ec 'mount -t tmpfs tmpfs .; cd \"$PWD\"; \
         {setup}; losetup --find --show {options} volume'"
    ));
    scene.show(&attached.path);
    attached
}

/// As the kubelet does it: the loop device is attached to a bind mount of the device's node.
fn raw_volume(scene: &Scene, device: &str) -> Loop {
    attach(scene, &format!("touch volume; mount --bind {:?} volume", scene.node_of(device)), "")
}

fn a_kubelet_s_raw_block_volume_is_wiped_only_once_it_is_released(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let volume = raw_volume(scene, &disk.path);
    refuses_as_busy(
        scene,
        &disk.path,
        &format!("{} backs the loop device {}", disk.path, volume.path),
    );

    scene.group("vg1", &[&disk.path], &[]);
    let mut agent = scene.spawn(&[&disk.path], &[]);
    agent.await_log("is in use").unwrap();
    drop(volume);
    until("the node is ready", || scene.is_ready());
    assert_eq!((&*disk.content(), scene.problems()), ("", vec![]));
}

fn a_loop_device_is_seen_whatever_has_become_of_its_file_s_name(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    // The node goes with its mount namespace, so only the content tells what is behind the loop.
    for options in ["", "--offset 1024", "--sizelimit 1M"] {
        let _volume = attach(scene, &format!("cp -a {} volume", disk.path), options);
        refuses_as_busy(
            scene,
            &disk.path,
            &format!("looks as if {} backs the loop device", disk.path),
        );
    }

    // The name means something only in a container, and the loop's size no longer fits the disk.
    let folder = scene.path("kubelet");
    let container = User::start(&format!(
        "exec unshare -m sh -c 'mount -t tmpfs tmpfs {folder:?}; cp -a {} {folder:?}/volume; echo; read _'",
        disk.path
    ));
    let enter = format!("nsenter --mount --target {}", container.id());
    let volume = Loop::attach(&format!("{enter} losetup --find --show {folder:?}/volume"));
    scene.show(&volume.path);
    disk.grow();
    refuses_as_busy(scene, &disk.path, "kubelet/volume");
}

fn a_used_partition_keeps_its_disk_and_a_used_disk_its_partitions(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    let partition = disk.partition();
    for (used, listed) in [(&partition, &disk.path), (&disk.path, &partition)] {
        let volume = raw_volume(scene, used);
        refuses_as_busy(scene, listed, &format!("{used} backs the loop device"));
        drop(volume);
        let _user = User::start(&format!("exec 3<{used}; echo; read _"));
        refuses_as_busy(scene, listed, &format!("has {used} open"));
    }
}

fn what_is_done_with_a_neighbouring_partition_or_a_similar_disk_stops_no_wipe(scene: &Scene) {
    let disk = Disk::blank();
    let table = "printf ',8M\\n,8M\\n,8M\\n' | sfdisk --quiet --label gpt";
    sh(&format!("{table} {0}; partx --update {0}", disk.path));
    let disk = scene.plug(disk);
    let [first, second, neighbour] = [1, 2, 3].map(|number| format!("{}p{number}", disk.path));
    [&first, &second, &neighbour].iter().for_each(|partition| disk::format(partition, "old"));
    let [blank, similar] = [(); 2].map(|()| scene.plug(Disk::blank()));
    let _volumes = [&neighbour, &similar.path].map(|device| raw_volume(scene, device));
    let place = scene.path("dev/disk");
    let _user = User::start(&format!(
        "exec unshare -m sh -c 'mount {neighbour} {place:?}; exec 3<{neighbour}; echo; read _'"
    ));

    // The two wipes need the same disk's lock, and take turns.
    scene.group("vg1", &[&first, &blank.path], &[]);
    scene.group("vg2", &[&second], &[]);
    let log = scene.once(&[&first, &second, &blank.path]);
    assert!(scene.is_ready() && !log.contains("is in use"), "{log}");
    assert_eq!(sh(&format!("wipefs {first} {second}")), "");
}

fn a_locked_disk_is_busy_and_is_not_wiped_after_its_object_has_gone(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let lock = File::open(scene.node_of(&disk.path)).unwrap();
    lock.lock().unwrap();
    let lock = HiddenFile::new(lock).unwrap();
    let group = scene.group("vg1", &[&disk.path], &[]);
    let mut agent = scene.spawn(&[&disk.path], &[]);
    until("it is refused, or wipefs waits", || {
        !scene.problems().is_empty() || scene.erasures() > 0
    });
    assert_eq!(scene.problems(), ["DeviceBusy"]);
    agent.await_log(&format!("a program has locked {}", disk.path)).unwrap();

    scene.plane.api.delete(&group.path).unwrap();
    drop(lock);
    until("the agent has let the object go", || scene.problems().is_empty());
    assert!(agent.terminate().unwrap().success());
    assert_eq!((&*disk.content(), scene.erasures()), ("ext4", 0));
}

fn a_lock_shows_a_user_whose_process_is_out_of_sight(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    let partition = disk.partition();
    let shared: fn(&File) = |file| file.lock_shared().unwrap();
    let as_qemu: fn(&File) = |file| {
        let l_type = libc::F_RDLCK as _;
        let byte = libc::flock { l_type, l_whence: 0, l_start: 100, l_len: 1, l_pid: 0 };
        fcntl(file, FcntlArg::F_OFD_SETLK(&byte)).unwrap();
    };
    for (lock, used, listed) in
        [(shared, &disk.path, &partition), (as_qemu, &partition, &disk.path)]
    {
        let file = File::open(scene.node_of(used)).unwrap();
        lock(&file);
        let _file = HiddenFile::new(file).unwrap();
        refuses_as_busy(scene, listed, &format!("a program has locked {used}"));
    }
}

/// Something takes hold of the optional disk just before each of the agent's three checks of it.
fn udev_s_lock_costs_neither_a_problem_nor_an_optional_disk(scene: &Scene) {
    let (required, optional) = (scene.plug(Disk::blank()), scene.plug(Disk::blank()));
    disk::make_volume_group("stale", &optional.path);
    symlink(sh("command -v flock"), scene.path("bin/(udev-worker)")).unwrap();
    // udev may take longer than other programs. Its rules also run some that claim the disk.
    let (node, exclusive) = (scene.node_of(&optional.path), libc::O_EXCL);
    let claim = format!("sysopen F, shift, {exclusive} or die; $| = 1; print \"\\n\"; sleep 1");
    scene.hook(&format!(
        "start() {{ (\"$@\" 2>/dev/null &) | read -r _; }}
         case $call in
           2) start '(udev-worker)' --shared {node:?} sh -c 'echo; exec sleep 3' ;;
           3) start flock --shared {node:?} sh -c 'echo; exec sleep 0.5' ;;
           7) start perl -e '{claim}' {node:?} ;;
         esac"
    ));
    scene.group("vg1", &[&required.path], &[&optional.path]);
    let log = scene.once(&[&required.path, &optional.path]);
    assert_eq!((&*optional.content(), scene.is_ready()), ("", true), "{log}");
    assert_eq!(scene.plane.node_writes(&scene.name).unwrap(), 1, "{log}");
}

fn a_disk_that_a_container_has_open_under_another_name_is_busy(scene: &Scene) {
    let (disk, place) = (scene.plug(Disk::ext4()), scene.path("dev/disk"));
    // A process chooses its own name, which must not start a line of the log.
    let user = User::start(&format!(
        "exec unshare -m sh -c 'mount -t tmpfs tmpfs {place:?}; cd {place:?}; cp -a {} xvda; \
         exec 3<xvda; rm xvda; printf \"db) S 1\\nforged\" >/proc/$$/comm; echo; read _'",
        disk.path
    ));
    let words = format!(r#"process {} ("db) S 1\nforged") has {} open"#, user.id(), disk.path);
    refuses_as_busy(scene, &disk.path, &words);
}

fn a_disk_that_is_only_mapped_is_busy(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let (mmap, read, shared) = (libc::SYS_mmap, libc::PROT_READ, libc::MAP_SHARED);
    let _user = User::start(&format!(
        "perl -e 'open F, shift; syscall({mmap}, 0, 4096, {read}, {shared}, fileno F, 0) != -1 or die; \
         close F; $| = 1; print \"\\n\"; <STDIN>' {}",
        disk.path
    ));
    refuses_as_busy(scene, &disk.path, &format!("has {} mapped", disk.path));
}

fn a_disk_that_is_opened_during_the_last_check_is_kept(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    scene.group("vg1", &[&disk.path], &[]);
    scene.hold_last_check();
    let mut agent = scene.spawn(&[&disk.path], &["--once"]);
    scene.await_hold();
    let _user = User::start(&format!("exec 3<{}; echo; read _", disk.path));
    scene.release();
    assert!(agent.await_exit().unwrap().success());
    assert_eq!((scene.problems(), &*disk.content()), (vec!["DeviceBusy".into()], "ext4"));
}

/// Gives the host a `/sys` that has the real block devices, and otherwise only what a test writes.
fn own_sys(scene: &Scene) {
    let sys = scene.path("sys");
    sh(&format!(
        "rm {sys:?}; mkdir -p {sys:?}/class; \
         for part in block dev class/block; do ln -s /sys/$part {sys:?}/$part; done"
    ));
}

fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("{text}\n")).unwrap();
}

/// A loop device has no SCSI generic device, so `/dev/full` plays that part.
fn a_disk_whose_pass_through_device_is_open_is_busy(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    own_sys(scene);
    let generic = scene.path("sys/class/scsi_generic/sg3");
    write(&generic.join("dev"), "1:7");
    fs::create_dir_all(generic.join(disk.path.replace("/dev", "device/block"))).unwrap();
    let _user = User::start("exec 3</dev/full; echo; read _");
    refuses_as_busy(scene, &disk.path, "has /dev/sg3 open");
}

/// The kernel may lack these features, so their files are written as it would show them.
fn a_disk_that_the_kernel_exports_or_resumes_from_is_busy(scene: &Scene) {
    let disk = scene.plug(Disk::partitioned());
    let (partition, link) = (disk.partition(), "/dev/disk/by-id/a");
    symlink(&disk.path, scene.path(&link[1..])).unwrap();
    own_sys(scene);
    let number = sh(&format!("cat {}/dev", partition.replace("/dev", "/sys/class/block")));
    let info =
        format!("TCM FILEIO ID: 0        File: {partition}  Size: 1  Mode: O_DSYNC Async: 0");
    for (file, text, words) in [
        ("power/resume", &*number, "for hibernation"),
        ("kernel/config/nvmet/subsystems/a/namespaces/1/device_path", link, "an NVMe target"),
        ("kernel/config/target/core/iblock_0/a/udev_path", &disk.path, "a SCSI target"),
        ("kernel/config/target/core/fileio_1/a/info", &info, "a SCSI target"),
        ("kernel/config/usb_gadget/a/functions/mass_storage.0/lun.0/file", link, "a USB gadget"),
    ] {
        let file = scene.path("sys").join(file);
        write(&file, text);
        refuses_as_busy(scene, &disk.path, words);
        write(&file, "");
    }
    scene.group("vg1", &[&disk.path], &[]);
    scene.once(&[&disk.path]);
    assert_eq!(disk.content(), "");
}

fn a_disk_that_is_mounted_through_another_path_is_busy(scene: &Scene) {
    let (disk, place) = (scene.plug(Disk::ext4()), scene.path("dev/disk"));
    let other = disk.second_path();
    scene.show(&other.path);
    let _user = User::start(&format!(
        "exec unshare -m sh -c 'mount -o ro {} {place:?}; echo; read _'",
        other.path
    ));
    refuses_as_busy(scene, &disk.path, &format!("{}, which is another path to it", other.path));
}
