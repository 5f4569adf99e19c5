//! The `host` input, as data. The JSON is a public interface: `docs/reference/facts.md` has every field.

use std::fmt;

use serde_json::Value;

use crate::{
    expr,
    model::{Problem, Reason},
};

pub const HOST_UNREADABLE: Reason = Reason::local("HostUnreadable");
/// The field that marks a device which may not belong in its list, such as a drive that may be empty.
pub const UNCERTAIN: &str = "uncertain";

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
    /// A field that could not be read is left out.
    pub value: Value,
    /// The same, ready for expressions. Such a field is there, as an unknown value.
    pub input: expr::Value,
    /// Why some of it is missing. They have no owner, and the feed logs each as it begins.
    pub problems: Vec<Problem>,
    /// Keys are missing whose names nobody knows, so `input` cannot mark them as unknown.
    may_lack_keys: bool,
}

impl Fact {
    /// For a part whose keys are not fixed. With `problems`, any key that it lacks is unknown.
    pub fn new(mut value: Value, problems: Vec<Problem>) -> Self {
        value.sort_all_objects();
        Self { input: (&value).into(), value, may_lack_keys: !problems.is_empty(), problems }
    }

    /// A part that `problem` kept from being read in full. Each field that it lacks is unknown.
    pub fn incomplete(part: Part, mut value: Value, problem: Problem) -> Self {
        value.sort_all_objects();
        let input = match (&value, part.fields(), part.device_fields()) {
            (Value::Object(_), fields @ [_, ..], _) => {
                with_unknowns(&value, fields, |field| format!("{part}.{field}"))
            }
            (Value::Array(devices), _, [_, ..]) => devices_with_unknowns(part, devices),
            _ => return Self::new(value, vec![problem]),
        };
        Self { value, input, problems: vec![problem], may_lack_keys: false }
    }

    /// Whether `input` tells the truth about this key, or without one about all of them. A missing
    /// key may only have been lost to a bad file.
    pub fn is_sure_of(&self, key: Option<&str>) -> bool {
        !self.may_lack_keys || key.is_some_and(|key| self.value.get(key).is_some())
    }
}

/// `name` puts a field that `object` lacks into words.
fn with_unknowns(object: &Value, fields: &[&str], name: impl Fn(&str) -> String) -> expr::Value {
    expr::Value::map(fields.iter().map(|&field| {
        (field, object.get(field).map_or_else(|| expr::Value::unknown(name(field)), Into::into))
    }))
}

fn devices_with_unknowns(part: Part, devices: &[Value]) -> expr::Value {
    let id = |device: &Value| {
        device["address"].as_str().or(device["name"].as_str()).unwrap_or("a device").to_owned()
    };
    let is_uncertain = |device: &Value| device[UNCERTAIN] == true;
    let inputs = devices.iter().map(|device| {
        let name = |field: &str| format!("`{field}` of {} in {part}", id(device));
        with_unknowns(device, part.device_fields(), name)
    });
    match devices.iter().find(|device| is_uncertain(device)) {
        None => expr::Value::list(inputs),
        Some(first) => {
            let what = format!("whether {} belongs in {part}", id(first));
            expr::Value::uncertain_list(what, inputs.zip(devices.iter().map(is_uncertain)))
        }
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

    /// Those of each device. Empty unless it is a list of devices.
    pub fn device_fields(self) -> &'static [&'static str] {
        match self {
            Self::Pci => {
                &["address", "class", "device", "driver", "numaNode", "sriovTotalVfs", "vendor"]
            }
            Self::Disks => &["model", "name", "removable", "rotational", "sizeBytes", "transport"],
            Self::Nics => &["driver", "name", "pciAddress"],
            _ => &[],
        }
    }

    /// What to do when it is unknown.
    pub fn cure(self) -> String {
        let shown = match self {
            Self::Kernel | Self::MemoryBytes | Self::BootId => {
                return "Make hostRoot show /proc, as nodeward's image does at /host.".into();
            }
            Self::Bootc => {
                return "Check that the host has bootc, that nodeward-bootc.timer is enabled there, \
                        and that nodeward-bootc.service has run. A pod also needs the chart's \
                        facts.enabled."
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
