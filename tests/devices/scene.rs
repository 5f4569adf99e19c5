//! One test's node, namespace and host. The host's `/dev` has only the test's own devices.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Agent, ControlPlane, NOT_READY, VolumeGroup, must::until, node::ledger};

use crate::disk::{Disk, TOOLS, sh};

pub struct Scene {
    pub plane: Arc<ControlPlane>,
    /// Of the Node and the namespace.
    pub name: String,
    root: TempDir,
}

impl Scene {
    pub fn new(plane: Arc<ControlPlane>) -> Self {
        // The temporary folder may be mounted with nodev.
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let name = format!("host-{}", fastrand::u32(..));
        plane.api.namespace(&name).unwrap();
        let taints = json!([{"key": NOT_READY, "effect": "NoSchedule"}]);
        plane.api.register(&name, json!({"name": name}), taints).unwrap();
        let scene = Self { plane, name, root };

        for folder in ["dev/disk/by-id", "bin", "state"] {
            fs::create_dir_all(scene.path(folder)).unwrap();
        }
        symlink("/sys", scene.path("sys")).unwrap();
        let (root, wipefs) = (scene.root.path().display(), sh("command -v wipefs"));
        let script = format!(
            "#!/bin/sh\ncd {root}\necho \"$*\" >>calls\ncall=$(wc -l <calls)\n\
             wipefs() {{ {wipefs} \"$@\"; }}\n. ./hook\nexec {wipefs} \"$@\"\n"
        );
        fs::write(scene.path("bin/wipefs"), script).unwrap();
        fs::set_permissions(scene.path("bin/wipefs"), fs::Permissions::from_mode(0o755)).unwrap();
        scene.hook("");
        scene
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// Shows the disk and its partitions to the agent.
    pub fn plug(&self, disk: Disk) -> Disk {
        self.show(&disk.path);
        disk
    }

    pub fn show(&self, path: &str) {
        let dev = self.path("dev");
        let copy = "cp -a --remove-destination";
        sh(&format!(
            "for node in {path} {path}p*; do [ ! -b $node ] || {copy} $node {dev:?}; done"
        ));
    }

    /// The host's own node of a device. A lock is on one node, not on the device.
    pub fn node_of(&self, device: &str) -> PathBuf {
        self.path(device.trim_start_matches('/'))
    }

    /// Shell code that runs before each of the agent's calls of wipefs, counted anew in `$call`.
    pub fn hook(&self, code: &str) {
        fs::write(self.path("hook"), code).unwrap();
        fs::write(self.path("calls"), "").unwrap();
    }

    /// Makes the calls for which `condition` holds wait for [`Self::release`].
    /// Like a write that is stuck in a device, they outlast their deadline.
    pub fn hold_when(&self, condition: &str) {
        let wait = "until [ -e go ] || [ ! -e hook ]; do sleep 0.05; done";
        self.hook(&format!("if [ {condition} ]; then trap '' ALRM; touch held; {wait}; fi"));
    }

    pub fn hold_after_intent(&self) {
        self.hold_when("-e state/lvms/*/record.json");
    }

    /// With one plain disk, the survey and the check of all devices come before this call.
    pub fn hold_last_check(&self) {
        self.hold_when("$call = 3");
    }

    pub fn await_hold(&self) {
        until("wipefs is held", || self.path("held").exists());
    }

    pub fn release(&self) {
        fs::write(self.path("go"), "").unwrap();
    }

    /// How often the agent has asked wipefs to erase.
    pub fn erasures(&self) -> usize {
        fs::read_to_string(self.path("calls")).unwrap().matches("--all").count()
    }

    pub fn group(&self, name: &str, paths: &[&str], optional: &[&str]) -> VolumeGroup {
        let devices = json!({
            "paths": paths, "optionalPaths": optional, "forceWipeDevicesAndDestroyAllData": true,
        });
        let spec = json!({"deviceSelector": devices});
        VolumeGroup::create(&self.plane.api, &self.name, name, spec).unwrap()
    }

    pub fn spawn(&self, allow: &[&str], flags: &[&str]) -> Agent {
        self.spawn_with(json!({}), allow, flags)
    }

    pub fn spawn_with(&self, sources: Value, allow: &[&str], flags: &[&str]) -> Agent {
        self.spawn_binary(Path::new(env!("CARGO_BIN_EXE_nodeward")), sources, allow, flags)
    }

    pub fn spawn_binary(
        &self,
        binary: &Path,
        mut sources: Value,
        allow: &[&str],
        flags: &[&str],
    ) -> Agent {
        if sources["lvms"].is_null() {
            sources["lvms"] = json!({"mode": "enforce", "namespace": self.name});
        }
        sources["lvms"]["wipe"] = json!({"allow": allow});
        let config = json!({"hostRoot": self.root.path(), "stateDir": self.path("state"), "sources": sources});
        let mut variables = TOOLS.clone();
        variables[0].1.insert_str(0, &format!("{}:", self.path("bin").display()));
        let kubeconfig = self.plane.agent_kubeconfig(&self.name).unwrap();
        let command = self.plane.agent_command_of(
            binary,
            &kubeconfig,
            &self.name,
            &config.to_string(),
            flags,
        );
        self.plane.launch(command.unwrap().envs(variables)).unwrap()
    }

    /// Runs an agent until it has done all that it can, and returns its log.
    #[track_caller]
    pub fn once(&self, allow: &[&str]) -> String {
        let mut agent = self.spawn(allow, &["--once"]);
        assert!(agent.await_exit().unwrap().success(), "{}", agent.log());
        agent.log()
    }

    pub fn node(&self) -> Value {
        self.plane.api.node(&self.name).unwrap()
    }

    pub fn annotation(&self, key: &str) -> Value {
        let text = self.node()["metadata"]["annotations"][key].take();
        text.as_str().map_or(Value::Null, |text| text.parse().unwrap())
    }

    pub fn is_ready(&self) -> bool {
        self.node()["spec"]["taints"].is_null()
    }

    /// The reasons in the ledger.
    pub fn problems(&self) -> Vec<String> {
        let notes = ledger(&self.node())["problems"].take();
        let notes = notes.as_array().into_iter().flatten();
        notes.map(|note| note["reason"].as_str().unwrap().to_owned()).collect()
    }

    pub fn is_marked(&self, group: &VolumeGroup) -> bool {
        group.markers().unwrap().contains(&self.name)
    }

    pub fn record_path(&self, group: &VolumeGroup) -> PathBuf {
        self.path("state/lvms").join(&group.uid).join("record.json")
    }

    pub fn record(&self, group: &VolumeGroup) -> Value {
        fs::read_to_string(self.record_path(group))
            .map_or(Value::Null, |text| text.parse().unwrap())
    }
}
