//! LVMS from a pod: privileged in the wiping image, and then with no capability at all.

use std::{path::Path, process::Command};

use serde_json::{Value, json};
use testbed::{Api, IsolatedDisk, isolated, require};

use crate::support::*;

const NODE: &str = "node-a";
const MARKER: &str = "wiped.devices.lvms.openshift.io/node-a";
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

/// Creates an LVMVolumeGroup that asks for a wipe, and returns its path.
fn volume_group(cluster: &Cluster, name: &str, disk: &Path, annotations: Value) -> String {
    let group = json!({
        "apiVersion": "lvm.topolvm.io/v1alpha1",
        "kind": "LVMVolumeGroup",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": {"deviceSelector": {"paths": [disk], "forceWipeDevicesAndDestroyAllData": true}},
    });
    Api::path(&cluster.api.create(&group).unwrap()).unwrap()
}

fn remove_marker(cluster: &Cluster, group: &str) {
    cluster.api.patch(group, &json!({"metadata": {"annotations": {MARKER: null}}})).unwrap();
}

#[test]
fn the_wiping_image_wipes_a_disk_once_and_adopts_one_that_is_in_its_group() {
    let images = images();
    isolated(|| {
        require(&["lvm", "mkfs.ext4", "wipefs"]).unwrap();
        let cluster = Cluster::new();
        cluster.install("lvms").unwrap();
        let taint = json!([{"key": "nodeward.dev/storage-not-ready", "effect": "NoSchedule"}]);
        let archives = ["pause", "agent", "wiping"].map(|name| images.archive(name));
        let kubelet = cluster.kubelet(NODE, taint, &archives).unwrap();
        let release = |allow: &[&Path]| {
            let lvms = json!({"mode": "enforce", "namespace": "default", "wipe": {"allow": allow}});
            cluster.release(json!({"sources": {"lvms": lvms}})).remove(0)
        };
        let await_marker = |pod: &str, verb: &str, group: &str| {
            let name = group.rsplit('/').next().unwrap();
            cluster.await_log(
                pod,
                &format!("{verb} marker {MARKER} on LVMVolumeGroup/default/{name}."),
            );
            assert!(cluster.api.get(group).unwrap()["metadata"]["annotations"][MARKER].is_string());
        };

        let used = IsolatedDisk::new(SIZE).unwrap();
        format(&used.path);
        let fresh = volume_group(&cluster, "fresh", &used.path, json!({}));
        let pod = release(&[&used.path]);
        await_marker(&pod, "Set", &fresh);
        assert_eq!(signatures(&used.path), "");
        cluster.api.await_node(NODE, "is open", |node| node["spec"]["taints"].is_null()).unwrap();

        // This disk comes after the pod's start.
        let member = IsolatedDisk::new(SIZE).unwrap();
        let mut create = Command::new("lvm");
        create.env("LVM_SYSTEM_DIR", "").args(["vgcreate", "--devices"]).arg(&member.path);
        output(create.arg("kept").arg(&member.path));
        let volume = signatures(&member.path);
        let kept = volume_group(&cluster, "kept", &member.path, json!({}));
        await_marker(&pod, "Set", &kept);
        assert!(volume.contains("LVM2_member") && signatures(&member.path) == volume, "{volume}");

        // Only the record on the host can now tell a new pod that the wipe is done.
        let data = format(&used.path);
        cluster.run("delete daemonset/nodeward --cascade=foreground");
        remove_marker(&cluster, &fresh);
        await_marker(&release(&[&used.path]), "Put back", &fresh);
        assert_eq!(signatures(&used.path), data);

        let pod = release(&[]);
        let image = cluster.run(&format!("get {pod} -o jsonpath={{.spec.containers[0].image}}"));
        assert!(!image.ends_with("-wiping"), "{image}");
        let theirs = volume_group(&cluster, "theirs", &used.path, json!({MARKER: "upstream"}));
        until("the marker is recorded on the host", || {
            let mut search = Command::new("grep");
            search.args(["-rq", "default/theirs"]).arg(kubelet.path("/var/lib/nodeward"));
            search.status().unwrap().success()
        });
        remove_marker(&cluster, &theirs);
        await_marker(&pod, "Put back", &theirs);
        assert_eq!(signatures(&used.path), data);
    })
    .unwrap();
}
