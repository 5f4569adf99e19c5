//! What is wiped, when, and what is adopted instead.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};
use testbed::{VolumeGroup, must::until};

use crate::{
    disk::{self, Disk, sh},
    scene::Scene,
};

crate::tests![
    a_plain_disk_is_wiped_exactly_once,
    tables_volumes_and_links_are_wiped_and_unusable_optional_paths_are_skipped,
    only_absent_optional_paths_earn_no_marker_and_lift_the_taint,
    a_member_of_the_volume_group_is_adopted_whatever_else_is_listed,
    the_documented_steps_undo_a_wipe,
    microshift_s_disks_are_wiped_with_the_documented_namespace_and_not_without,
    a_slow_wipe_delays_no_label_and_a_second_agent_waits,
    a_dry_run_says_what_it_would_wipe_and_touches_nothing,
    a_paused_node_wipes_nothing_until_it_goes_on,
    nothing_is_wiped_while_a_source_cannot_be_read,
    a_disk_that_joins_the_group_during_the_survey_is_kept,
    a_wipe_that_is_withdrawn_at_the_last_moment_does_not_happen,
];

fn a_plain_disk_is_wiped_exactly_once(scene: &Scene) {
    let [disk, later] = [(); 2].map(|()| scene.plug(Disk::ext4()));
    let allow = [&*disk.path, &later.path];
    let group = scene.group("vg1", &[&disk.path], &[]);
    let log = scene.once(&allow);
    assert!(log.contains(&format!("Wiped {}, with ext4, for LVMVolumeGroup/", disk.path)), "{log}");
    assert_eq!((&*disk.content(), scene.is_marked(&group), scene.is_ready()), ("", true, true));
    let shown = json!({"vg1": {"devices": [disk.path], "time": scene.record(&group)["time"]}});
    assert_eq!(scene.annotation("nodeward.dev/wiped-devices"), shown);

    // Either the marker or the record is enough, and it covers a path that is added.
    disk::format(&disk.path, "new");
    group.patch(json!({"spec": {"deviceSelector": {"paths": allow}}})).unwrap();
    group.unmark(&scene.name).unwrap();
    scene.once(&allow);
    assert!(scene.is_marked(&group));
    assert_eq!(scene.plane.node_writes(&scene.name).unwrap(), 1);
    fs::remove_file(scene.record_path(&group)).unwrap();
    scene.once(&allow);
    assert_eq!((&*disk::read(&disk.path), &*later.content(), scene.erasures()), ("new", "ext4", 1));
}

fn tables_volumes_and_links_are_wiped_and_unusable_optional_paths_are_skipped(scene: &Scene) {
    let [table, shared] = [(); 2].map(|()| scene.plug(Disk::partitioned()));
    let [volume, blank] = [(); 2].map(|()| scene.plug(Disk::blank()));
    let forbidden = scene.plug(Disk::ext4());
    disk::make_volume_group("stale", &volume.path);
    let link = "/dev/disk/by-id/a $(b) --all";
    symlink(&table.path, scene.path(&link[1..])).unwrap();
    let partition = shared.partition();
    let required = [link, &table.path, &partition, &blank.path];
    let group = scene.group("vg1", &required, &["/dev/absent", &forbidden.path, &volume.path]);

    let log = scene.once(&[&table.path, &partition, &blank.path, &volume.path]);
    assert!(log.contains("Skipped an optional device"), "{log}");
    let contents = [&table, &shared, &volume, &forbidden].map(Disk::content);
    assert_eq!(contents, ["", "gpt", "", "ext4"]);
    assert_eq!(sh(&format!("wipefs {} {partition}", table.path)), "");
    assert_eq!((scene.is_marked(&group), scene.erasures()), (true, 4));
}

fn only_absent_optional_paths_earn_no_marker_and_lift_the_taint(scene: &Scene) {
    let other = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[], &["/dev/absent"]);
    scene.once(&[&other.path]);
    assert_eq!((scene.is_marked(&group), scene.is_ready(), scene.erasures()), (false, true, 0));
}

fn a_member_of_the_volume_group_is_adopted_whatever_else_is_listed(scene: &Scene) {
    let (whole, parted) = (scene.plug(Disk::blank()), scene.plug(Disk::partitioned()));
    let plain = scene.plug(Disk::ext4());
    disk::make_volume_group("vg1", &whole.path);
    disk::make_volume_group("vg2", &parted.partition());
    let first = scene.group("vg1", &["/dev/absent", &plain.path, &whole.path], &[]);
    let second = scene.group("vg2", &[&plain.path], &[&parted.path]);
    let before = [&whole, &parted, &plain].map(Disk::bytes);
    scene.once(&[&plain.path, &parted.path]);
    for group in [first, second] {
        assert_eq!(
            (scene.is_marked(&group), &scene.record(&group)["state"]),
            (true, &json!("adopted"))
        );
    }
    assert!([&whole, &parted, &plain].map(Disk::bytes) == before && scene.is_ready());
}

fn the_documented_steps_undo_a_wipe(scene: &Scene) {
    let (plain, table) = (scene.plug(Disk::ext4()), scene.plug(Disk::partitioned()));
    let (paths, before) = ([&*plain.path, &table.path], [&plain, &table].map(Disk::bytes));
    let group = scene.group("vg1", &paths, &[]);
    scene.once(&paths);
    assert_eq!([&plain, &table].map(Disk::content), ["", ""]);

    let page = include_str!("../../docs/sources/lvms.md");
    let steps = page.split_once("```bash\n").unwrap().1.split_once("```").unwrap().0;
    let backups = scene.record_path(&group).with_file_name("backup-*");
    for device in paths {
        sh(&format!("cd {}; device={device}\n{steps}", backups.display()));
    }
    sh(&format!("partx --update {}", table.path));
    assert!([&plain, &table].map(Disk::bytes) == before);
    assert_eq!([disk::read(&plain.path), disk::read(&table.partition())], ["old", "old"]);
}

fn microshift_s_disks_are_wiped_with_the_documented_namespace_and_not_without(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let devices = json!({"paths": [disk.path], "forceWipeDevicesAndDestroyAllData": true});
    let (api, spec) = (&scene.plane.api, json!({"deviceSelector": devices}));
    api.namespace("openshift-storage").unwrap();
    let group = VolumeGroup::create(api, "openshift-storage", "vg1", spec).unwrap();
    let outcome = |sources: Value| {
        let mut agent = scene.spawn_with(sources, &[&disk.path], &["--once"]);
        assert!(agent.await_exit().unwrap().success(), "{}", agent.log());
        (disk.content(), scene.is_marked(&group), scene.is_ready())
    };
    assert_eq!(outcome(json!({"lvms": {"mode": "enforce"}})), ("ext4".into(), false, false));

    let section =
        include_str!("../../docs/sources/lvms.md").split_once("### MicroShift").unwrap().1;
    let yaml = section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let mut documented: Value = serde_saphyr::from_str(yaml).unwrap();
    assert_eq!(outcome(documented["sources"].take()), (String::new(), true, true));
}

fn a_slow_wipe_delays_no_label_and_a_second_agent_waits(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    scene.hold_when("$1 = --all");
    let mut agents = [(); 2].map(|()| scene.spawn(&[&disk.path], &[]));
    scene.await_hold();
    agents.iter_mut().for_each(|agent| agent.await_log("and its owners.").unwrap());
    let spec = json!({"nodeSelector": {"matchLabels": {"name": scene.name}}, "labels": {"k": "v"}});
    let (kind, metadata) = ("NodePolicy", json!({"name": scene.name}));
    let policy = json!({"apiVersion": "nodeward.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
    scene.plane.api.create(&policy).unwrap();
    until("the label is on", || scene.node()["metadata"]["labels"]["k"] == "v");
    assert_eq!((scene.is_marked(&group), scene.is_ready()), (false, false));

    scene.release();
    until("the node is ready", || scene.is_ready());
    assert_eq!((&*disk.content(), scene.erasures(), scene.problems()), ("", 1, vec![]));
}

fn a_dry_run_says_what_it_would_wipe_and_touches_nothing(scene: &Scene) {
    let (disk, member) = (scene.plug(Disk::partitioned()), scene.plug(Disk::blank()));
    disk::make_volume_group("vg2", &member.path);
    scene.group("vg1", &[&disk.path], &[]);
    scene.group("vg2", &[&member.path], &[]);
    let before = disk.bytes();
    let mut agent = scene.spawn(&[&disk.path], &["--once", "--dry-run"]);
    assert!(agent.await_exit().unwrap().success());
    for text in
        [&format!("Would wipe {}, with gpt, PMBR, for", disk.path), "Would adopt the devices"]
    {
        assert!(agent.log().contains(text), "{}", agent.log());
    }
    assert!(disk.bytes() == before);
    assert_eq!(fs::read_dir(scene.path("state")).unwrap().count(), 0);
    assert!(
        scene.plane.requests(&scene.name).unwrap().iter().all(|request| request.verb != "patch")
    );
}

fn pause(scene: &Scene, value: Option<&str>) {
    let patch = json!({"metadata": {"annotations": {"nodeward.dev/paused": value}}});
    scene.plane.api.patch(&format!("/api/v1/nodes/{}", scene.name), &patch).unwrap();
}

fn a_paused_node_wipes_nothing_until_it_goes_on(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    pause(scene, Some(""));
    scene.once(&[&disk.path]);
    assert_eq!((&*disk.content(), scene.is_marked(&group)), ("ext4", false));
    let mut agent = scene.spawn(&[&disk.path], &[]);
    agent.await_log("Paused").unwrap();
    pause(scene, None);
    until("the node is ready", || scene.is_ready());
    assert_eq!(disk.content(), "");
}

fn a_wipe_that_is_withdrawn_at_the_last_moment_does_not_happen(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    let group = scene.group("vg1", &[&disk.path], &[]);
    scene.hold_after_intent();
    let mut agent = scene.spawn(&[&disk.path], &["--once"]);
    scene.await_hold();
    assert_eq!(scene.record(&group)["state"], "wiping");
    let unforced = json!({"forceWipeDevicesAndDestroyAllData": false});
    group.patch(json!({"spec": {"deviceSelector": unforced}})).unwrap();
    scene.release();
    assert!(agent.await_exit().unwrap().success());
    assert_eq!((&*disk.content(), scene.is_marked(&group), scene.erasures()), ("ext4", false, 0));
}

fn nothing_is_wiped_while_a_source_cannot_be_read(scene: &Scene) {
    let disk = scene.plug(Disk::ext4());
    scene.group("vg1", &[&disk.path], &[]);
    let node = format!("/api/v1/nodes/{}", scene.name);
    scene.plane.api.patch(&node, &json!({"spec": {"providerID": "a"}})).unwrap();
    let unreadable =
        json!({"mode": "enforce", "kubeconfig": "/absent", "namespace": "a", "clusterName": "a"});
    let mut agent = scene.spawn_with(json!({"clusterApi": unreadable}), &[&disk.path], &[]);
    agent.await_log("waits until every source can be read").unwrap();
    assert_eq!(disk.content(), "ext4");
}

fn a_disk_that_joins_the_group_during_the_survey_is_kept(scene: &Scene) {
    let (joins, sibling) = (scene.plug(Disk::blank()), scene.plug(Disk::ext4()));
    let paths = [&*joins.path, &sibling.path];
    sh(&format!("lvm pvcreate --nolocking --devices {0} {0}", joins.path));
    let group = scene.group("vg1", &paths, &[]);
    scene.hold_when("$call = 2");
    let _agent = scene.spawn(&paths, &[]);
    scene.await_hold();
    disk::make_volume_group("vg1", &joins.path);
    scene.release();
    until("it is marked", || scene.is_marked(&group));
    assert_eq!((&*joins.content(), scene.erasures()), ("LVM2_member", 0));
}
