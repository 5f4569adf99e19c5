//! Looks at every listed device before any is touched. It blocks, and it writes nothing.

use std::{collections::BTreeSet, path::Path};

use super::{
    evidence,
    refusal::{Refusal, Why},
    wipe_record::Target,
};
use crate::{
    host::{
        block::{self, Device, Lookup},
        disk_tools::{self, Signature, VolumeGroup},
        disk_use::{self, Lock, Use},
    },
    sources::lvms::{
        api::{Listed, TAG},
        chore::WipeRequest,
    },
};

const PHYSICAL_VOLUME: &str = "LVM2_member";

pub enum Probe {
    /// The device of this name is in the volume group already.
    Member(String),
    NoMember(Devices),
}

/// The listed paths, none of which leads to a device of the object's volume group.
#[derive(Default)]
pub struct Devices {
    devices: Vec<Present>,
    refused: Vec<(Listed, Refusal)>,
}

struct Present {
    listed: Listed,
    /// Every listed path that leads to it.
    aliases: Vec<String>,
    device: Device,
    partitions: Vec<Device>,
    signatures: Vec<Signature>,
    /// The volume groups that it and its partitions are in.
    groups: Vec<VolumeGroup>,
    /// Whether it or a partition is a container.
    is_opaque: bool,
    /// Taken before `groups` was read, so that a device which joins one later shows as changed.
    evidence: anyhow::Result<Target>,
}

/// What may be wiped. With no targets there is nothing to do.
pub struct Wipeable {
    /// Each with whether it is optional.
    pub targets: Vec<(Target, bool)>,
    /// The optional paths that are there, but refused.
    pub skipped: Vec<(String, Refusal)>,
    /// The paths of those targets whose evidence would not show a write to a volume inside.
    pub opaque: BTreeSet<String>,
}

pub fn probe(root: &Path, group: &str, request: &WipeRequest) -> Result<Probe, Vec<Refusal>> {
    block::ensure_visible(root).map_err(|error| vec![Why::Unreadable.because(error)])?;
    let (mut found, mut refusals) = (Devices::default(), Vec::new());
    for listed in &request.paths {
        if let Err(error) = found.add(root, listed, group) {
            let cause = error.context(format!("{} cannot be probed", listed.path));
            refusals.push(Why::Unreadable.because(cause));
        }
        let is_member =
            |present: &&Present| present.groups.iter().any(|g| belongs_to_object(g, group));
        if let Some(member) = found.devices.last().filter(is_member) {
            return Ok(Probe::Member(member.name()));
        }
    }
    for present in &found.devices {
        if present.groups.iter().any(|found| found.name == group) {
            refusals.push(Why::Untagged.because(format!(
                "{} is in a volume group {group} that lacks the tag {TAG}, so LVM Storage did not \
                 make it and cannot use it",
                present.name()
            )));
        }
    }
    // Even an optional device stops the wipe. An unreadable one may be the member that says to wipe
    // nothing, and beside an untagged group upstream cannot make its own of the same name.
    if refusals.is_empty() { Ok(Probe::NoMember(found)) } else { Err(refusals) }
}

/// Whether upstream takes `found` for the volume group of the object called `name`.
fn belongs_to_object(found: &VolumeGroup, name: &str) -> bool {
    found.name == name && found.tags.iter().any(|tag| tag == TAG)
}

impl Devices {
    fn add(&mut self, root: &Path, listed: &Listed, group: &str) -> anyhow::Result<()> {
        let path = &listed.path;
        let refusal = match block::find(root, Path::new(path))? {
            Lookup::Missing if listed.optional => return Ok(()),
            Lookup::Missing => Why::Missing.because(format!("{path} is not there")),
            Lookup::NotBlock => Why::Unfit.because(format!("{path} is no block device")),
            Lookup::Block(device) => {
                match self.devices.iter_mut().find(|known| known.device.number == device.number) {
                    Some(known) => known.aliases.extend(listed.is_plain().then(|| path.clone())),
                    None => self.devices.push(Present::probe(listed, device, group)?),
                }
                return Ok(());
            }
        };
        self.refused.push((listed.clone(), refusal));
        Ok(())
    }

    pub fn check(self, request: &WipeRequest) -> Result<Wipeable, Vec<Refusal>> {
        let Self { devices, mut refused } = self;
        let mut accepted = Vec::new();
        for present in devices {
            match present.check(request) {
                Ok(target) => accepted.push((present, target)),
                Err(refusal) => refused.push((present.listed, refusal)),
            }
        }
        let covered: BTreeSet<_> =
            accepted.iter().flat_map(|(disk, _)| &disk.partitions).map(|p| p.number).collect();
        let (mut targets, mut opaque) = (Vec::new(), BTreeSet::new());
        for (present, target) in accepted {
            if covered.contains(&present.device.number) {
                let cause =
                    format!("{} is a partition of a disk that is listed too", present.name());
                refused.push((present.listed, Why::Unfit.because(cause)));
            } else {
                opaque.extend(present.is_opaque.then(|| target.path.clone()));
                targets.push((target, present.listed.optional));
            }
        }

        // With every optional device refused there is no marker, and upstream would wipe them.
        let is_fatal = |listed: &Listed| !listed.optional || targets.is_empty();
        let (fatal, skipped): (Vec<_>, Vec<_>) =
            refused.into_iter().partition(|(l, _)| is_fatal(l));
        if !fatal.is_empty() {
            let any_required = fatal.iter().any(|(listed, _)| !listed.optional);
            let named = fatal.into_iter().filter(|(listed, _)| listed.optional != any_required);
            return Err(named.map(|(_, refusal)| refusal).collect());
        }
        let skipped = skipped.into_iter().map(|(listed, why)| (listed.path, why)).collect();
        Ok(Wipeable { targets, skipped, opaque })
    }
}

impl Present {
    fn probe(listed: &Listed, device: Device, group: &str) -> anyhow::Result<Self> {
        let group_of = |device: &Device, signatures: &[Signature]| {
            let is_volume = signatures.iter().any(|found| found.r#type == PHYSICAL_VOLUME);
            if is_volume { disk_tools::volume_group(device) } else { Ok(None) }
        };
        let signatures = disk_tools::signatures(&device)?;
        let evidence = evidence::take(&listed.path, &device, signatures.clone());
        let mut is_opaque = signatures.iter().any(|found| found.is_container);
        let mut groups = Vec::from_iter(group_of(&device, &signatures)?);
        let partitions = device.partitions()?;
        // Erasing the partition table would also destroy a volume group that is on a partition.
        for partition in &partitions {
            if !groups.iter().any(|found| belongs_to_object(found, group)) {
                let signatures = disk_tools::signatures(partition)?;
                is_opaque |= signatures.iter().any(|found| found.is_container);
                groups.extend(group_of(partition, &signatures)?);
            }
        }
        let aliases = Vec::from_iter(listed.is_plain().then(|| listed.path.clone()));
        let listed = listed.clone();
        Ok(Self { listed, aliases, device, partitions, signatures, groups, is_opaque, evidence })
    }

    fn name(&self) -> String {
        describe(&self.listed.path, &self.device.name)
    }

    fn check(&self, request: &WipeRequest) -> Result<Target, Refusal> {
        let name = self.name();
        let mut names = self.aliases.iter().map(Path::new).chain([self.device.name.as_path()]);
        if !names.any(|name| request.allow.iter().any(|glob| glob.matches(name))) {
            return Err(Why::NotAllowed.because(format!("{name} matches nothing in wipe.allow")));
        }
        let mut groups = self.groups.iter().map(|group| group.name.as_str());
        if let Some(other) = groups.find(|&name| request.other_groups.contains(name)) {
            return Err(Why::Unfit.because(format!("{name} belongs to LVMVolumeGroup {other}")));
        }
        drop(lock_if_free(&self.device, &name)?);
        if self.device.is_partition() && self.signatures.iter().any(|found| found.is_table) {
            let cause = format!("{name} is a partition with a table, which only force would erase");
            return Err(Why::Unfit.because(cause));
        }
        self.evidence.as_ref().cloned().map_err(|error| unreadable(&name, error))
    }
}

pub fn lock_if_free(device: &Device, name: &str) -> Result<Lock, Refusal> {
    if device.is_read_only().map_err(|error| unreadable(name, &error))? {
        return Err(Why::Unfit.because(format!("{name} is read-only")));
    }
    let lock = disk_use::lock(device).map_err(|error| unreadable(name, &error))?;
    lock.map_err(|found| busy(name, &found))
}

pub fn busy(name: &str, found: &Use) -> Refusal {
    Why::Busy.because(format!("{name} is in use: {}", found.how))
}

pub fn unreadable(name: &str, error: &anyhow::Error) -> Refusal {
    Why::Unreadable.because(format!("{name} cannot be probed: {error:#}"))
}

/// The listed path, with the device that it leads to if that has another name.
pub fn describe(path: &str, device: &Path) -> String {
    if Path::new(path) == device {
        path.to_owned()
    } else {
        format!("{path} ({})", device.display())
    }
}
