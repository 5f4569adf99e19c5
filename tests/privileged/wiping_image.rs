//! LVMS from a pod: privileged in the wiping image, and then with no capability at all.

use std::{path::Path, process::Command};

use serde_json::json;
use testbed::{IsolatedDisk, NOT_READY, VolumeGroup, disk_tools, isolated, require};

use crate::support::*;

const NODE: &str = "node-a";
const SIZE: u64 = 16 << 20;

fn signatures(disk: &Path) -> String {
    output(Command::new("wipefs").args(["--noheadings", "--output", "TYPE,UUID"]).arg(disk))
}

/// Returns the new signatures.
fn format(disk: &Path) -> String {
    output(Command::new("mkfs.ext4").arg("-q").arg(disk));
    let found = signatures(disk);
    assert!(found.contains("ext4"), "{found}");
    found
}

/// One that asks for a wipe.
fn volume_group(cluster: &Cluster, name: &str, disk: &Path) -> VolumeGroup {
    let selector = json!({"paths": [disk], "forceWipeDevicesAndDestroyAllData": true});
    VolumeGroup::create(&cluster.api, "default", name, json!({"deviceSelector": selector})).unwrap()
}

#[test]
fn the_wiping_image_wipes_a_disk_once_and_adopts_one_that_is_in_its_group() {
    let (images, tools) = (images(), disk_tools().unwrap());
    isolated(|| {
        require(&["mkfs.ext4", "wipefs"]).unwrap();
        let cluster = Cluster::new();
        cluster.install("lvms").unwrap();
        let taint = json!([{"key": NOT_READY, "effect": "NoSchedule"}]);
        let archives = ["pause", "agent", "wiping"].map(|name| images.archive(name));
        let kubelet = cluster.kubelet(NODE, taint, &archives).unwrap();
        let release = |allow: &[&Path]| {
            let lvms = json!({"mode": "enforce", "namespace": "default", "wipe": {"allow": allow}});
            cluster.release(json!({"sources": {"lvms": lvms}})).remove(0)
        };
        let await_marker = |pod: &str, group: &VolumeGroup| {
            let marked = testbed::until("it is marked", || Ok(group.markers()? == [NODE]));
            marked.unwrap_or_else(|error| panic!("{error}: {}", cluster.log(pod)));
        };

        let used = IsolatedDisk::new(SIZE).unwrap();
        format(&used.path);
        let fresh = volume_group(&cluster, "fresh", &used.path);
        let reader = std::fs::File::open(&used.path).unwrap();
        let pod = release(&[&used.path]);
        let open = format!("has {} open", used.path.display());
        until("the pod sees a process of the host's", || cluster.log(&pod).contains(&open));
        drop(reader);
        await_marker(&pod, &fresh);
        assert_eq!(signatures(&used.path), "");
        cluster.api.await_node(NODE, "is open", |node| node["spec"]["taints"].is_null()).unwrap();

        // This disk comes after the pod's start.
        let member = IsolatedDisk::new(SIZE).unwrap();
        let mut create = Command::new("lvm");
        create.envs(tools).env("LVM_SYSTEM_DIR", "");
        create.args(["vgcreate", "--addtag", "lvms", "--devices"]).arg(&member.path);
        output(create.arg("kept").arg(&member.path));
        let volume = signatures(&member.path);
        let kept = volume_group(&cluster, "kept", &member.path);
        await_marker(&pod, &kept);
        assert!(volume.contains("LVM2_member") && signatures(&member.path) == volume, "{volume}");

        // Only the record on the host can now tell a new pod that the wipe is done.
        let data = format(&used.path);
        cluster.run_kubectl("delete daemonset/nodeward --cascade=foreground");
        fresh.unmark(NODE).unwrap();
        await_marker(&release(&[&used.path]), &fresh);
        assert_eq!(signatures(&used.path), data);

        let pod = release(&[]);
        let image =
            cluster.run_kubectl(&format!("get {pod} -o jsonpath={{.spec.containers[0].image}}"));
        assert!(!image.ends_with("-wiping"), "{image}");
        let theirs = volume_group(&cluster, "theirs", &used.path);
        theirs.mark([NODE]).unwrap();
        let record = kubelet.path(&format!("/var/lib/nodeward/lvms/{}/record.json", theirs.uid));
        until("upstream's marker is recorded on the host", || record.exists());
        theirs.unmark(NODE).unwrap();
        await_marker(&pod, &theirs);
        assert_eq!(signatures(&used.path), data);
    })
    .unwrap();
}
