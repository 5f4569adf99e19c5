//! The `host` input. Each [`Part`] is read by itself under `hostRoot`, so one that a deployment
//! cannot see costs no other. The JSON is a public interface: `docs/facts.md` has every field.

mod bootc;
mod devices;
mod feed;
mod folder;
mod local;
mod system;
#[cfg(test)]
mod tests;
mod tree;
mod uevents;

use std::{fmt, path::Path};

use anyhow::Result;
use serde_json::Value;

pub use self::feed::follow;
use crate::{expr, plan::Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Kernel,
    Os,
    Cpu,
    MemoryBytes,
    Dmi,
    Pci,
    Disks,
    Nics,
    BootId,
    Bootc,
    Local,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub value: Value,
    /// The same, ready for expressions.
    pub input: expr::Value,
    /// What is wrong in `facts.d`. They have no owner, and the feed logs each as it begins.
    pub problems: Vec<Problem>,
}

impl Fact {
    pub fn new(mut value: Value, problems: Vec<Problem>) -> Self {
        value.sort_all_objects();
        Self { input: (&value).into(), value, problems }
    }

    /// Whether this key, or without one all of it, is known. A missing key may only have been
    /// lost to a bad file.
    pub fn is_sure_of(&self, key: Option<&str>) -> bool {
        self.problems.is_empty() || key.is_some_and(|key| self.value.get(key).is_some())
    }
}

impl From<Value> for Fact {
    fn from(value: Value) -> Self {
        Self::new(value, Vec::new())
    }
}

impl Part {
    pub const ALL: [Self; 11] = [
        Self::Kernel,
        Self::Os,
        Self::Cpu,
        Self::MemoryBytes,
        Self::Dmi,
        Self::Pci,
        Self::Disks,
        Self::Nics,
        Self::BootId,
        Self::Bootc,
        Self::Local,
    ];

    /// Its field in `host`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Os => "os",
            Self::Cpu => "cpu",
            Self::MemoryBytes => "memoryBytes",
            Self::Dmi => "dmi",
            Self::Pci => "pci",
            Self::Disks => "disks",
            Self::Nics => "nics",
            Self::BootId => "bootId",
            Self::Bootc => "bootc",
            Self::Local => "local",
        }
    }

    /// Empty unless it is an object whose fields are always the same.
    pub fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Kernel => &["cmdline", "modules", "release"],
            Self::Os => &["id", "idLike", "prettyName", "variantId", "versionId"],
            Self::Cpu => {
                &["architecture", "cores", "flags", "model", "sockets", "threads", "vendor"]
            }
            Self::Dmi => &[
                "biosVendor",
                "biosVersion",
                "boardName",
                "boardVendor",
                "productName",
                "sysVendor",
            ],
            Self::Bootc => &["booted", "rollback", "staged"],
            _ => &[],
        }
    }

    /// An error means unknown. Hardware that is not there is an empty value.
    pub fn read(self, root: &Path) -> Result<Fact> {
        let value = match self {
            Self::Kernel => system::kernel(root),
            Self::Os => system::os(root),
            Self::Cpu => system::cpu(root),
            Self::MemoryBytes => system::memory_bytes(root),
            Self::Dmi => system::dmi(root),
            Self::Pci => devices::pci(root),
            Self::Disks => devices::disks(root),
            Self::Nics => devices::nics(root),
            Self::BootId => system::boot_id(root),
            Self::Bootc => bootc::status(root),
            Self::Local => return Ok(local::merge(&local::load(root)?)),
        };
        let fact = Fact::from(value?);
        let fields = fact.value.as_object().into_iter().flat_map(|object| object.keys());
        debug_assert!(fields.eq(self.fields()), "{self}");
        Ok(fact)
    }

    /// What to do when it is unknown.
    pub fn cure(self) -> String {
        let shown = match self {
            Self::Kernel | Self::MemoryBytes | Self::BootId => {
                return "Make hostRoot show /proc, as nodeward's image does at /host.".into();
            }
            Self::Bootc => {
                return "Check that nodeward-bootc.service is installed on the host and has run. \
                        A pod also needs the chart's facts.enabled."
                    .into();
            }
            Self::Cpu => "/proc and /sys",
            Self::Dmi | Self::Pci | Self::Disks | Self::Nics => "/sys",
            Self::Os => "/etc/os-release",
            Self::Local => "/etc/nodeward, readable by the agent",
        };
        format!("Make hostRoot show the host's {shown}: in the chart, set facts.enabled.")
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host.{}", self.name())
    }
}
