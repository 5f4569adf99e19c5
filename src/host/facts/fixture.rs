//! A made-up host in a temporary folder, for the tests of the readers and of their feed.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::snapshot::facts::{FEATURES_DIR, Fact, Part};

pub const STATUS: &str = include_str!("tests/bootc-status.json");

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    Missing,
    /// A link to itself, which not even root can read.
    Unreadable,
    Empty,
    Garbled,
}

impl Damage {
    pub const ALL: [Self; 4] = [Self::Missing, Self::Unreadable, Self::Empty, Self::Garbled];
}

pub struct Host(TempDir);

impl Host {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| host.write(path, text));
        host
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Where `path` is under the root. It makes the folders on the way.
    pub fn path(&self, path: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(path), content).unwrap();
    }

    pub fn link(&self, path: &str, target: impl Into<PathBuf>) {
        symlink(target.into(), self.path(path)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn damage(&self, path: &str, damage: Damage) {
        let place = self.path(path);
        fs::remove_file(&place).or_else(|_| fs::remove_dir_all(&place)).unwrap();
        match damage {
            Damage::Missing => {}
            Damage::Unreadable => self.link(path, place),
            Damage::Empty => self.write(path, "\n"),
            Damage::Garbled => self.write(path, b"0x1\xff?\n"),
        }
    }

    pub fn read(&self, part: Part) -> anyhow::Result<Fact> {
        super::read(part, self.root(), FEATURES_DIR.as_ref())
    }

    #[track_caller]
    pub fn fact(&self, part: Part) -> Fact {
        self.read(part).unwrap()
    }

    /// Of a part that is read in full.
    #[track_caller]
    pub fn value(&self, part: Part) -> Value {
        let fact = self.fact(part);
        assert_eq!(fact.problems, []);
        fact.to_json()
    }

    #[track_caller]
    pub fn why_unknown(&self, part: Part) -> String {
        format!("{:#}", self.read(part).unwrap_err())
    }
}

pub const GPU: &str = "sys/bus/pci/devices/0000:01:00.0";
const NIC: &str = "sys/bus/pci/devices/0000:02:00.0";
const SDA_DEVICE: &str = "devices/pci0/ata1/host0/target0:0:0/0:0:0:0";
const NIC_DEVICE: &str = "devices/pci0/0000:02:00.0";

/// Each list has the device that the tests damage, and then a sound one.
pub fn machine() -> Host {
    let host = Host::with(&[("sys/class/dmi/id/sys_vendor", "Acme")]);
    host.write("sys/class/dmi/id/board_name", "B1");
    for (device, vendor, class) in [(GPU, "0x10de", "0x030200"), (NIC, "0x8086", "0x020000")] {
        let ids = [("vendor", vendor), ("class", class), ("device", "0x1234")];
        for (file, text) in ids.into_iter().chain([("numa_node", "1"), ("sriov_totalvfs", "8")]) {
            host.write(&format!("{device}/{file}"), text);
        }
        for file in [
            "subsystem_vendor",
            "subsystem_device",
            "iommu_group/type",
            "iommu/intel-iommu/version",
        ] {
            host.write(&format!("{device}/{file}"), "0x0001");
        }
        host.link(&format!("{device}/driver"), "../drivers/vfio-pci");
    }
    for (disk, device) in [("sda", SDA_DEVICE), ("vda", "devices/pci0/virtio1")] {
        for (file, text) in
            [("size", "4"), ("hidden", "0"), ("removable", "0"), ("queue/rotational", "1")]
        {
            host.write(&format!("sys/block/{disk}/{file}"), text);
        }
        host.write(&format!("sys/{device}/model"), "Acme 9");
        host.link(&format!("sys/block/{disk}/device"), format!("../../{device}"));
    }
    for (nic, device) in [("eth0", NIC_DEVICE), ("eth1", "devices/platform/soc")] {
        host.link(&format!("sys/{device}/driver"), "../drivers/ice");
        host.link(&format!("sys/class/net/{nic}/device"), format!("../../../{device}"));
    }
    host
}
