//! util-linux's `wipefs`, `blockdev` and `losetup`, and LVM's `pvs`. A device is always an
//! argument, and an absolute path.

use std::{
    fs::File,
    path::{self, Path},
    process::{self, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    block::{self, Device},
    deadline::{self, Deadline},
};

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
    /// Whether it is of LVM, RAID or encryption, whose data can change while their headers do not.
    #[serde(skip)]
    pub is_container: bool,
}

/// An LVM volume group, as the metadata on one of its physical volumes describes it.
pub struct VolumeGroup {
    pub name: String,
    pub tags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Erasure {
    Finished,
    /// The deadline came first. Any of the signatures may be left.
    Overdue,
}

/// All that [`erase`] would find. While the device stays open, what wipefs read stays in the
/// kernel's cache, so that even a slow device is then erased quickly.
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
    device.read(0..512)?;
    let mut wipefs = Command::new("wipefs");
    wipefs.args(["--json", "--output", "TYPE,OFFSET,LENGTH,UUID,USAGE"]);
    let json = output(wipefs.arg(path::absolute(device.node())?))?;
    // Before util-linux 2.37, no signature is no output.
    let listing = if json.is_empty() { Listing::default() } else { serde_json::from_str(&json)? };
    let signature = |Found { r#type, offset, length, uuid, usage }| {
        let offset = u64::from_str_radix(offset.trim_start_matches("0x"), 16)?;
        let is_table = usage.as_deref() == Some("partition-table");
        let is_container = matches!(usage.as_deref(), Some("raid" | "crypto"));
        let bytes = device.read_cached(offset, length)?;
        Ok(Signature { r#type, offset, bytes, uuid, is_table, is_container })
    };
    listing.signatures.into_iter().map(signature).collect()
}

/// Erases every signature, and saves each in `backups`. It is never forced.
///
/// The caller has the device's own lock, so wipefs waits for none. wipefs shares the `record_lock`,
/// so that one that outlives a killed agent still keeps the next out.
pub fn erase(
    device: &Device,
    backups: &Path,
    record_lock: File,
    deadline: Deadline,
) -> Result<Erasure> {
    let mut wipefs = deadline.command("wipefs");
    wipefs.args(["--all", "--backup", "--lock=no"]).arg(path::absolute(device.node())?);
    let ended = run("wipefs", wipefs.env("HOME", backups).stdin(record_lock))?;
    if deadline::was_missed(ended.status) {
        return Ok(Erasure::Overdue);
    }
    stdout("wipefs", ended).map(|_| Erasure::Finished)
}

/// Has the kernel drop the partitions of an erased table, which is the last step of a wipefs that
/// is not cut short. A failure harms no data, and the next boot mends it.
pub fn forget_partitions(device: &Device) {
    if device.partitions().is_ok_and(|partitions| !partitions.is_empty())
        && let Ok(node) = path::absolute(device.node())
    {
        let _ = output(Command::new("blockdev").arg("--rereadpt").arg(node));
    }
}

/// udev probes a device again when a writer closes it, but may drop that event while the disk is
/// locked. So this is for after the lock is released. It writes nothing.
pub fn announce_change(device: &Device) {
    let _ = File::options().write(true).open(device.node());
}

/// The file system's device number and the inode number of a loop device's backing file, if
/// losetup can tell.
pub(super) fn backing_inode(loop_device: &Device) -> Result<Option<(u64, u64)>> {
    let mut losetup = Command::new("losetup");
    losetup.args(["--list", "--noheadings", "--output", "BACK-MAJ:MIN,BACK-INO"]);
    let row = output(losetup.arg(path::absolute(loop_device.node())?))?;
    let Some((file_system, inode)) = row.trim().split_once(' ') else { return Ok(None) };
    let numbers = block::parse_number(file_system).zip(inode.trim().parse().ok());
    numbers.map(Some).with_context(|| format!("losetup printed {row:?}"))
}

/// The volume group of a physical volume, or none if it is in none.
pub fn volume_group(device: &Device) -> Result<Option<VolumeGroup>> {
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
        vg_tags: String,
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
    pvs.args(["--reportformat", "json", "--options", "vg_name,vg_tags,pv_in_use", "--devices"]);
    let Output { report: (Report { pv: (volume,) },) } =
        serde_json::from_str(&output(pvs.arg(&node).arg(&node))?).context("lvm's report")?;
    match (volume.vg_name.as_str(), volume.pv_in_use.is_empty()) {
        ("", true) => Ok(None),
        ("" | "[unknown]", _) => bail!("it is in a volume group, but has no readable LVM metadata"),
        _ => {
            let tags = volume.vg_tags.split(',').map(str::to_owned).collect();
            Ok(Some(VolumeGroup { name: volume.vg_name, tags }))
        }
    }
}

fn output(command: &mut Command) -> Result<String> {
    let tool = command.get_program().display().to_string();
    stdout(&tool, run(&tool, command.stdin(Stdio::null()))?)
}

fn run(tool: &str, command: &mut Command) -> Result<process::Output> {
    command.env("LC_ALL", "C").output().with_context(|| format!("cannot run {tool}"))
}

/// What a tool printed, if it succeeded.
fn stdout(tool: &str, ended: process::Output) -> Result<String> {
    let complaint = String::from_utf8_lossy(&ended.stderr);
    let complaint: Vec<_> = complaint.lines().map(str::trim).collect();
    ensure!(ended.status.success(), "{tool} ended with {}: {}", ended.status, complaint.join(" "));
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}
