//! The host's PCI devices, from sysfs.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    feed::{Fault, Outlet, Update},
    plan::Reason,
    snapshot::Answer,
};

/// sysfs sends no event that an unprivileged pod could hear, and devices are rarely plugged in.
const INTERVAL: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PciDevice {
    pub vendor: u32,
    /// Class, subclass and programming interface, a byte each.
    pub class: u32,
}

pub async fn follow_pci(root: PathBuf, outlet: Outlet) {
    loop {
        let (update, rest) = match devices(&root) {
            Ok(devices) => (Update::Answer(Answer::Pci(devices)), INTERVAL),
            Err(error) => {
                let (attempt, cure) =
                    ("read this host's PCI devices", "Make hostRoot show the host's /sys.");
                let fault = Fault::new(
                    "sysfs".into(),
                    Reason("HostUnreadable"),
                    attempt,
                    &format!("{error:#}"),
                    cure,
                );
                (Update::Failed(fault), RETRY)
            }
        };
        outlet.send(update).await;
        tokio::time::sleep(rest).await;
    }
}

fn devices(root: &Path) -> Result<Vec<PciDevice>> {
    let buses = root.join("sys/bus");
    let folder = buses.join("pci/devices");
    let entries = match fs::read_dir(&folder) {
        // A host may have no PCI bus. One with no buses at all is one that we cannot see.
        Err(error) if error.kind() == ErrorKind::NotFound && buses.is_dir() => {
            return Ok(Vec::new());
        }
        entries => entries.with_context(|| folder.display().to_string())?,
    };
    let device = |folder: PathBuf| {
        Ok(PciDevice {
            vendor: number(&folder.join("vendor"))?,
            class: number(&folder.join("class"))?,
        })
    };
    entries.map(|entry| device(entry?.path())).collect()
}

fn number(path: &Path) -> Result<u32> {
    let parse =
        || Ok(u32::from_str_radix(fs::read_to_string(path)?.trim().trim_start_matches("0x"), 16)?);
    parse().map_err(|error: anyhow::Error| error.context(path.display().to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_cannot_be_read_is_unknown_and_one_with_no_bus_is_empty() {
        let root = tempfile::tempdir().unwrap();
        assert!(devices(root.path()).is_err());
        fs::create_dir_all(root.path().join("sys/bus")).unwrap();
        assert_eq!(devices(root.path()).unwrap(), []);

        let device = root.path().join("sys/bus/pci/devices/0000:3b:00.0");
        fs::create_dir_all(&device).unwrap();
        fs::write(device.join("vendor"), "0x10de\n").unwrap();
        assert!(format!("{:#}", devices(root.path()).unwrap_err()).contains("00.0/class"));
        fs::write(device.join("class"), "0x030200\n").unwrap();
        assert_eq!(devices(root.path()).unwrap(), [PciDevice { vendor: 0x10de, class: 0x03_0200 }]);
    }
}
