//! Keeping this node's LVMS marker, with no device. `tests/devices` has the wipes.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use testbed::{NOT_READY, VolumeGroup};

use crate::support::*;

const WIPE: &str = "deviceSelector: {paths: [/dev/a], forceWipeDevicesAndDestroyAllData: true}";

/// A host with no disks, and a `stateDir`.
pub struct LvmsHost(TempDir);

impl LvmsHost {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn config(&self, lvms: &str) -> String {
        let root = self.0.path().display();
        format!(
            "{{hostRoot: {root}, stateDir: {root}/state, \
              sources: {{lvms: {{mode: enforce, namespace: default, {lvms}}}}}}}"
        )
    }

    fn record(&self, group: &VolumeGroup) -> std::path::PathBuf {
        self.0.path().join("state/lvms").join(&group.uid).join("record.json")
    }
}

/// A cluster with one LVMVolumeGroup that asks for a wipe, and a host for its agent.
pub fn with_volume_group() -> (Cluster, LvmsHost, VolumeGroup) {
    let cluster = Cluster::new();
    cluster.install("lvms").unwrap();
    let group = VolumeGroup::create(&cluster.api, "default", "vg1", yaml(WIPE)).unwrap();
    (cluster, LvmsHost::new(), group)
}

pub fn await_markers(group: &VolumeGroup, expected: &[&str]) {
    until(&format!("the markers are {expected:?}"), || group.markers().unwrap() == expected);
}

fn register(cluster: &Cluster, node: &str) {
    cluster.register(node, "{}", &format!("[{{key: {NOT_READY}, effect: NoSchedule}}]"));
}

#[test]
fn a_marker_that_was_seen_comes_back_also_after_a_restart_and_a_new_registration() {
    let (cluster, host, group) = with_volume_group();
    register(&cluster, "a");
    group.arrive(["a", "b"]).unwrap();
    let mut agent = cluster.run("a", &host.config(""));
    cluster.await_taints("a", &[]);
    until("it is recorded", || host.record(&group).exists());
    let writes = || cluster.requests("a").unwrap().into_iter().filter(|r| r.is_write()).count();
    assert_eq!(writes(), 1);

    group.unmark("a").unwrap();
    agent.says("Put back marker wiped.devices.lvms.openshift.io/a on LVMVolumeGroup/default/vg1.");
    await_markers(&group, &["a", "b"]);
    agent.stop();
    assert_eq!(writes(), 2);

    // Upstream drops the marker with the Node.
    cluster.api.delete("/api/v1/nodes/a").unwrap();
    group.unmark("a").unwrap();
    let mut agent = cluster.spawn("a", &host.config(""), &[]);
    agent.says("Node/a does not exist.");
    assert_eq!(group.markers().unwrap(), ["b"]);
    register(&cluster, "a");
    cluster.await_taints("a", &[]);
    let requests = cluster.requests("a").unwrap().into_iter().filter(|r| r.is_write()).skip(2);
    assert_eq!(Vec::from_iter(requests.map(|r| r.resource)), ["lvmvolumegroups", "nodes"]);
}

#[test]
fn a_marker_is_kept_on_a_paused_node_and_on_one_that_is_no_longer_selected() {
    let (cluster, host, group) = with_volume_group();
    register(&cluster, "a");
    group.arrive(["a"]).unwrap();
    let mut agent = cluster.run("a", &host.config(""));
    cluster.set_annotation("a", "nodeward.dev/paused", Some(""));
    agent.says("Paused");
    for spec in
        [json!({}), json!({"nodeSelector": {"nodeSelectorTerms": []}, "deviceSelector": null})]
    {
        group.patch(json!({"spec": spec})).unwrap();
        group.unmark("a").unwrap();
        await_markers(&group, &["a"]);
    }
}

#[test]
fn a_record_does_not_mark_an_object_that_is_created_anew() {
    let (cluster, host, old) = with_volume_group();
    cluster.register("a", "{}", "[]");
    old.mark(["a"]).unwrap();
    let mut agent = cluster.run("a", &host.config(""));
    until("it is recorded", || host.record(&old).exists());
    cluster.api.delete(&old.path).unwrap();
    let new = VolumeGroup::create(&cluster.api, "default", "vg1", yaml(WIPE)).unwrap();
    cluster.await_problems("a", &["DeviceUnreadable"]);
    agent.says("the chart's device access");
    assert_eq!(new.markers().unwrap(), [""; 0]);
}

#[test]
fn a_marker_is_kept_without_a_usable_state_dir_and_a_damaged_record_is_set_aside() {
    let (cluster, host, group) = with_volume_group();
    cluster.register("a", "{}", "[]");
    group.mark(["a"]).unwrap();
    let state = host.0.path().join("state");
    fs::write(&state, "").unwrap();
    let mut agent = cluster.run("a", &host.config(""));
    agent.says("Cannot record this node's marker");
    group.unmark("a").unwrap();
    await_markers(&group, &["a"]);
    assert_eq!(agent.times_said("Cannot record"), 1);
    agent.stop();

    let record = host.record(&group);
    fs::remove_file(state).unwrap();
    fs::create_dir_all(record.parent().unwrap()).unwrap();
    fs::write(&record, "{").unwrap();
    cluster.run_once("a", &host.config(""));
    assert_eq!(yaml(&fs::read_to_string(&record).unwrap())["state"], "seen");
    assert_eq!(fs::read_to_string(record.with_extension("damaged")).unwrap(), "{");
}

#[test]
fn a_name_that_no_marker_can_hold_is_a_problem() {
    let (cluster, host, _group) = with_volume_group();
    let name = "n".repeat(64);
    register(&cluster, &name);
    let _agent = cluster.run(&name, &host.config(""));
    assert_eq!(taints(&cluster.await_problems(&name, &["NodeNameTooLong"])), [NOT_READY]);
}

#[test]
fn a_dry_run_keeps_no_record_and_puts_nothing_back() {
    let (cluster, host, group) = with_volume_group();
    register(&cluster, "a");
    group.mark(["a"]).unwrap();
    let mut agent = cluster.spawn("a", &host.config(""), &["--dry-run"]);
    agent.says("Would lift taint nodeward.dev/storage-not-ready");
    group.unmark("a").unwrap();
    agent.says("Would put back marker");
    assert!(!cluster.requests("a").unwrap().iter().any(|request| request.is_write()));
    assert!(!host.0.path().join("state").exists());
}

#[test]
fn a_marker_is_put_back_once_while_the_watch_cannot_show_it() {
    let (cluster, host, group) = with_volume_group();
    register(&cluster, "a");
    group.mark(["a"]).unwrap();
    cluster.revoke("patch", "lvm.topolvm.io", "lvmvolumegroups");
    let mut agent = cluster.run("a", &host.config("sweep: false"));
    group.unmark("a").unwrap();
    agent.says("the API server refuses it");
    cluster.revoke("watch", "lvm.topolvm.io", "lvmvolumegroups");
    cluster.kill_apiserver();
    cluster.start_apiserver().unwrap();
    let rule = json!({"apiGroups": ["lvm.topolvm.io"], "resources": ["*"], "verbs": ["patch"]});
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/nodeward";
    let mut rules = cluster.api.get(role).unwrap()["rules"].take();
    rules.as_array_mut().unwrap().push(rule);
    cluster.api.patch(role, &json!({"rules": rules})).unwrap();
    await_markers(&group, &["a"]);
    let looked =
        || cluster.requests("a").unwrap().iter().any(|r| r.verb == "get" && r.name == "vg1");
    until("it has looked for itself", looked);
    assert_eq!(agent.times_said("Put back"), 1);
}
