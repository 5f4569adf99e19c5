//! util-linux's `wipefs` and LVM's `pvs`. A device is always an argument, and an absolute path.

use std::{
    fs::File,
    path::{self, Path},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::block::Device;

/// A magic string by which a file system, a table or a volume manager is recognised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub r#type: String,
    pub offset: u64,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    #[serde(skip)]
    pub is_table: bool,
}

/// All that [`erase`] would find.
pub fn signatures(device: &Device) -> Result<Vec<Signature>> {
    #[derive(Default, Deserialize)]
    struct Listing {
        signatures: Vec<Found>,
    }
    #[derive(Deserialize)]
    struct Found {
        r#type: String,
        offset: String,
        length: u64,
        uuid: Option<String>,
        usage: Option<String>,
    }
    // wipefs lists nothing, and exits with 0, for a device that gives read errors.
    device.read(0, 512)?;
    let json = output(
        Command::new("wipefs")
            .args(["--json", "--output", "TYPE,OFFSET,LENGTH,UUID,USAGE"])
            .arg(path::absolute(device.node())?),
    )?;
    // Before util-linux 2.37, no signature is no output.
    let listing = if json.is_empty() { Listing::default() } else { serde_json::from_str(&json)? };
    let signature = |Found { r#type, offset, length, uuid, usage }| {
        let offset = u64::from_str_radix(offset.trim_start_matches("0x"), 16)?;
        let is_table = usage.is_some_and(|usage| usage == "partition-table");
        Ok(Signature { r#type, offset, bytes: device.read(offset, length)?, uuid, is_table })
    };
    listing.signatures.into_iter().map(signature).collect()
}

/// Erases every signature, and saves each in `backups`. It is never forced.
///
/// wipefs shares the `lock`, so that one that outlives a killed agent still keeps the next out.
pub fn erase(device: &Device, backups: &Path, lock: File) -> Result<()> {
    let mut wipefs = Command::new("wipefs");
    // udev holds back while the device is locked, and probes it afresh afterwards.
    wipefs.args(["--all", "--backup", "--lock"]).arg(path::absolute(device.node())?);
    run(wipefs.env("HOME", backups).stdin(lock)).map(drop)
}

/// The volume group of a physical volume, or none if it is in none.
pub fn volume_group(device: &Device) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Output {
        report: (Report,),
    }
    #[derive(Deserialize)]
    struct Report {
        pv: (Volume,),
    }
    #[derive(Deserialize)]
    struct Volume {
        vg_name: String,
        pv_in_use: String,
    }
    let node = path::absolute(device.node())?;
    let folder = node.parent().unwrap_or(&node).to_string_lossy();
    let folder = folder.replace('\\', r"\\").replace('"', "\\\"");
    // LVM would pass over a device that the host's filters or these detections exclude.
    let settings = format!(
        "devices {{ scan=[\"{folder}\"] obtain_device_list_from_udev=0 hints=\"none\" scan_lvs=1 \
         multipath_component_detection=0 md_component_detection=0 }} global {{ activation=0 }}"
    );
    let mut pvs = Command::new("lvm");
    pvs.env("LVM_SYSTEM_DIR", "").env("LVM_SUPPRESS_FD_WARNINGS", "1");
    pvs.args(["pvs", "--readonly", "--nolocking", "--foreign", "--shared", "--config", &settings]);
    pvs.args(["--reportformat", "json", "--options", "vg_name,pv_in_use", "--devices"]);
    let Output { report: (Report { pv: (volume,) },) } =
        serde_json::from_str(&output(pvs.arg(&node).arg(&node))?).context("lvm's report")?;
    match (volume.vg_name.as_str(), volume.pv_in_use.is_empty()) {
        ("", true) => Ok(None),
        ("" | "[unknown]", _) => bail!("it is in a volume group, but has no readable LVM metadata"),
        _ => Ok(Some(volume.vg_name)),
    }
}

fn output(command: &mut Command) -> Result<String> {
    run(command.stdin(Stdio::null()))
}

fn run(command: &mut Command) -> Result<String> {
    let tool = command.get_program().display().to_string();
    let output =
        command.env("LC_ALL", "C").output().with_context(|| format!("cannot run {tool}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint: Vec<_> = complaint.lines().map(str::trim).collect();
    ensure!(
        output.status.success(),
        "{tool} ended with {}: {}",
        output.status,
        complaint.join(" ")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
