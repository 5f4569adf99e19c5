//! The unit under real systemd, from the layer that the Containerfile builds.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Booted, ControlPlane, IsolatedDisk, NOT_READY, VolumeGroup, isolated, require};

use crate::support::*;

pub const NODE: &str = "edge-1";
const PKI: &str = "/var/lib/kubelet/pki";
const JOURNAL: &str = include_str!("../../docs/guides/monitoring.md");

/// The files that the Containerfile adds, in `layer`.
pub fn layer(target: &[&str]) -> TempDir {
    require(&["buildah", "strip"]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let buildah = |args: &[&str]| {
        let mut command = Command::new("buildah");
        command.current_dir(&folder).args(["--root=storage", "--runroot=run"]);
        output(command.args(["--storage-driver=vfs", "build", "--pull-never"]).args(args));
    };
    let image = folder.path().join("image");
    fs::create_dir(&image).unwrap();
    output(Command::new("strip").arg("-o").arg(image.join("nodeward")).arg(shipped()));
    let steps =
        "FROM scratch\nCOPY nodeward /usr/bin/\nCOPY Containerfile /usr/share/licenses/nodeward/";
    fs::write(image.join("Containerfile"), steps).unwrap();
    buildah(&[concat!("--tag=localhost/nodeward:", env!("CARGO_PKG_VERSION")), "image"]);
    let context = format!("{ROOT}/systemd");
    buildah(&[target, &["--build-arg=BASE=scratch", "--output=layer", &context]].concat());
    assert_eq!(
        testbed::files(&folder.path().join("layer")).unwrap(),
        [folder.path().join("layer/usr")]
    );
    folder
}

pub struct Host {
    pub booted: Booted,
    pub plane: ControlPlane,
}

impl Host {
    pub fn boot(layer: &TempDir, sources: Value, devices: &[&Path]) -> Self {
        Self::boot_on(Path::new("/"), layer, sources, devices)
    }

    pub fn boot_on(base: &Path, layer: &TempDir, sources: Value, devices: &[&Path]) -> Self {
        let plane = ControlPlane::bare(Path::new(NODEWARD)).unwrap();
        let values = json!({
            "daemonSet": {"enabled": false},
            "systemd": {"enrolledHosts": true},
            "config": {"sources": sources},
        });
        plane.install_chart(&values.to_string()).unwrap();
        plane.shell(Path::new(ROOT), &format!("nodeward enroll {NODE}")).unwrap();
        Self { booted: plane.boot(base, &layer.path().join("layer"), devices).unwrap(), plane }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.booted.sh(script).unwrap()
    }

    pub fn show(&self, property: &str) -> String {
        self.sh(&format!("systemctl show nodeward --value --property {property}"))
    }

    #[track_caller]
    pub fn await_status(&self, text: &str) {
        until(&format!("the status is {text:?}"), || self.show("StatusText").contains(text));
    }

    fn entries(&self, filter: &str) -> Vec<Value> {
        let lines = self.sh(&format!("journalctl -t nodeward -o json {filter}"));
        lines.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// As the kubelet does it: a new file, and then the link.
    fn rotate(&self, node: &str) {
        let file = format!("{PKI}/kubelet-client-{}.pem", fastrand::u32(..));
        self.booted.write(&file, &self.plane.kubelet_certificate(node).unwrap()).unwrap();
        self.sh(&format!("chmod 600 {file}; ln -sf {file} {PKI}/kubelet-client-current.pem"));
    }

    pub fn bootstrap(&self) {
        let kubeconfig = self.kubelet_kubeconfig();
        self.booted.write("/etc/kubernetes/kubelet.conf", &kubeconfig.to_string()).unwrap();
    }

    /// It is not written, but the files that it names are.
    pub fn kubelet_kubeconfig(&self) -> Value {
        self.rotate(NODE);
        let pem = format!("{PKI}/kubelet-client-current.pem");
        let kubeconfig =
            self.plane.kubeconfig_of(json!({"client-certificate": pem, "client-key": pem}));
        let authority = self.plane.certificate();
        self.booted
            .write("/etc/kubernetes/ca.crt", &fs::read_to_string(authority).unwrap())
            .unwrap();
        let kubeconfig = fs::read_to_string(kubeconfig.unwrap()).unwrap();
        let kubeconfig = kubeconfig.replace(authority.to_str().unwrap(), "/etc/kubernetes/ca.crt");
        kubeconfig.parse().unwrap()
    }

    pub fn await_taints(&self, taints: Value) {
        self.plane
            .api
            .await_node(NODE, "has its taints", |n| n["spec"]["taints"] == taints)
            .unwrap();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        println!("{}", self.booted.sh("journalctl --no-pager -u nodeward").unwrap_or_default());
    }
}

#[test]
fn the_unit_waits_for_the_kubelet_sets_a_taint_and_logs_to_the_journal() {
    isolated(|| {
        let host = Host::boot(&layer(&[]), json!({}), &[]);
        host.sh("systemd-analyze verify --recursive-errors=no nodeward.service");
        host.sh("systemd-analyze security --offline=true --threshold=20 nodeward.service");
        assert_eq!(host.show("ActiveState"), "active");
        host.await_status("Waiting for the kubelet's credentials.");

        let quick = "[Service]\nWatchdogSec=6s";
        host.booted.write("/etc/systemd/system/nodeward.service.d/quick.conf", quick).unwrap();
        host.sh("systemctl daemon-reload; systemctl restart nodeward");
        let process = host.show("MainPID");
        host.plane.kill_apiserver();
        host.bootstrap();
        host.await_status("Not up to date: cannot read");
        host.plane.start_apiserver().unwrap();
        host.await_status("Node/edge-1 does not exist");
        let api = &host.plane.api;
        api.register(NODE, json!({"example.com/pool": "storage"}), json!([])).unwrap();
        api.apply(include_str!("../../examples/fast-storage.yaml")).unwrap();
        let taint =
            json!([{"key": "example.com/storage", "value": "fast", "effect": "NoSchedule"}]);
        host.await_taints(taint.clone());
        host.await_status("Node/edge-1 is up to date.");

        let changes =
            || host.entries("OWNER=NodePolicy/fast-storage KEY=example.com/storage KIND=taint");
        until("the change is in the journal", || changes().len() == 1);
        let entry = &changes()[0];
        let message = "Set taint example.com/storage=fast:NoSchedule for NodePolicy/fast-storage.";
        assert_eq!(
            ["MESSAGE", "PRIORITY", "NODE", "ACTION"].map(|field| &entry[field]),
            [message, "6", NODE, "set"]
        );
        assert_eq!(host.entries("REASON=Unreachable PRIORITY=4").len(), 1);
        for entry in host.entries("") {
            assert_eq!(entry["_TRANSPORT"], "journal", "{entry}");
            assert!(JOURNAL.contains(entry["MESSAGE_ID"].as_str().unwrap()), "{entry}");
        }

        // An idle agent feeds the watchdog and says nothing.
        let (said, fed) = (host.entries("").len(), || host.show("WatchdogTimestampMonotonic"));
        for _ in 0..2 {
            let last = fed();
            until("the watchdog is fed", || fed() != last);
        }
        assert_eq!(host.entries("").len(), said);

        // Only the server's answer can show which certificate is in use.
        host.sh("systemctl restart systemd-journald");
        host.rotate("another");
        api.patch(&format!("/api/v1/nodes/{NODE}"), &json!({"spec": {"taints": null}})).unwrap();
        until("it is refused", || host.sh("journalctl -p warning").contains(r#"node "another""#));
        host.rotate(NODE);
        host.await_taints(taint);
        assert_eq!(host.show("MainPID"), process);

        host.sh("systemctl kill --signal STOP nodeward");
        until("the watchdog acts", || {
            host.sh("journalctl -u nodeward").contains("Watchdog timeout")
        });
    })
    .unwrap();
}

#[test]
fn a_disk_is_wiped_under_the_drop_in_and_out_of_reach_without_it() {
    isolated(|| {
        require(&["sfdisk", "wipefs"]).unwrap();
        let disk = IsolatedDisk::new(16 << 20).unwrap();
        let path = disk.path.to_str().unwrap();
        let partition =
            || output(Command::new("sh").arg("-c").arg(format!("echo , | sfdisk -X gpt {path}")));
        let is_blank = || output(Command::new("wipefs").arg(path)).is_empty();
        partition();
        let lvms =
            json!({"lvms": {"mode": "enforce", "namespace": "default", "wipe": {"allow": [path]}}});
        let host = Host::boot(&layer(&["--target=wiping"]), lvms.clone(), &[&disk.path]);
        host.plane.install("lvms").unwrap();
        let taint = json!([{"key": NOT_READY, "effect": "NoSchedule"}]);
        host.plane.api.register(NODE, json!({}), taint).unwrap();
        let devices = json!({"paths": [path], "forceWipeDevicesAndDestroyAllData": true});
        let spec = json!({"deviceSelector": devices});
        let group = VolumeGroup::create(&host.plane.api, "default", "vg1", spec).unwrap();

        // An empty file in /etc masks the drop-in.
        let mask = "/etc/systemd/system/nodeward.service.d/wiping.conf";
        host.booted.write(mask, "").unwrap();
        host.booted
            .write("/etc/nodeward/config.yaml", &json!({"sources": lvms}).to_string())
            .unwrap();
        host.sh("systemctl daemon-reload; systemctl restart nodeward");
        host.bootstrap();
        until("it is refused", || !host.entries("REASON=DeviceUnreadable").is_empty());
        assert!(!is_blank());

        // systemd opens the disk for another user's process, which only the drop-in lets the agent see.
        host.sh(&format!(
            "systemd-run --unit reader --uid nobody --service-type exec \
             --property StandardInput=file:{path} sleep infinity"
        ));
        host.sh(&format!("rm {mask}; systemctl daemon-reload; systemctl restart nodeward"));
        until("it is busy, or wiped", || {
            !host.entries("REASON=DeviceBusy + ACTION=wipe").is_empty()
        });
        assert!(!is_blank());
        host.sh("systemctl stop reader");
        host.await_taints(Value::Null);
        assert_eq!((is_blank(), group.markers().unwrap()), (true, vec![NODE.to_owned()]));
        partition();
        host.sh("systemctl stop nodeward");
        group.unmark(NODE).unwrap();
        host.sh("systemctl start nodeward");
        until("the marker is back", || group.markers().unwrap() == [NODE]);
        assert_eq!((is_blank(), host.entries("ACTION=wipe").len()), (false, 1));
    })
    .unwrap();
}
