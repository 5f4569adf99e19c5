//! The `host` input, as data. The JSON is a public interface: `docs/reference/facts.md` has every field.

use std::fmt;

use serde_json::Value;

use self::{Needs::*, Refresh::*};
use super::{inventory, spellings::*};
use crate::{
    expr::{self, Type},
    model::{Problem, Reason},
};

pub const HOST_UNREADABLE: Reason = Reason::HOST_UNREADABLE;
/// The field that marks a device which may not belong in its list, such as a drive that may be empty.
pub const UNCERTAIN: &str = "uncertain";
/// In what `nodeward facts` prints, the key that lists the parts which could not be read in full.
/// What such a part lacks is unknown.
pub const INCOMPLETE: &str = "incomplete";
/// Where `nodeward-bootc.service` saves bootc's status, under `hostRoot`.
pub const BOOTC_FOLDER: &str = "run/nodeward";

/// Makes [`Part`] from rows of `Variant = "name in CEL", Type, Needs, Refresh;`.
macro_rules! parts {
    ($($part:ident = $name:literal, $shape:expr, $needs:expr, $refresh:expr;)*) => {
        /// One member of `host`. Each is read, kept current, and known or unknown by itself.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Part { $($part),* }

        impl Part {
            pub const NAMES: &[&str] = &[$($name),*];
            pub const ALL: [Self; Self::NAMES.len()] = [$(Self::$part),*];
            const ROWS: &[(Needs, Refresh)] = &[$(($needs, $refresh)),*];

            /// What its reader gives, and what expressions are checked against.
            pub fn shape(self) -> Type {
                match self { $(Self::$part => $shape),* }
            }
        }
    };
}

// A new row also needs its reader, in `host::facts::read`.
parts! {
    Kernel = "kernel",
        Type::object([("cmdline", Type::list(TEXT)), ("modules", Type::list(Type::spelt(&MODULE))),
            ("release", TEXT)]),
        Proc, OnUevent("module");
    Os = "os",
        Type::object([("id", TEXT), ("idLike", Type::list(TEXT)), ("prettyName", TEXT),
            ("variantId", TEXT), ("versionId", TEXT)]),
        Mount("/etc/os-release"), Polled;
    Cpu = "cpu",
        Type::object([("architecture", Type::spelt(&ARCHITECTURE)), ("cores", Type::Integer),
            ("flags", Type::list(Type::spelt(&CPU_FLAG))), ("model", TEXT),
            ("sockets", Type::Integer), ("threads", Type::Integer), ("vendor", TEXT)]),
        Mount("/proc and /sys"), OnUevent("cpu");
    // A balloon driver changes the total all the time, and announces nothing.
    MemoryBytes = "memoryBytes", Type::Integer, Proc, OnlyOnUevent("memory");
    Dmi = "dmi",
        texts(["biosVendor", "biosVersion", "boardName", "boardVendor", "productName", "sysVendor"]),
        Mount("/sys"), Once;
    Pci = "pci",
        devices([("address", TEXT), ("class", Type::spelt(&PCI_ID)),
            ("device", Type::spelt(&PCI_ID)), ("driver", TEXT), ("numaNode", Type::Integer),
            ("sriovTotalVfs", Type::Integer), ("vendor", Type::spelt(&PCI_ID))]),
        Mount("/sys"), OnUevent("pci");
    Disks = "disks",
        devices([("model", TEXT), ("name", TEXT), ("removable", Type::Bool),
            ("rotational", Type::Bool), ("sizeBytes", Type::Integer),
            ("transport", Type::spelt(&TRANSPORT))]),
        Mount("/sys"), OnUevent("block");
    Nics = "nics", Type::list(texts(["driver", "name", "pciAddress"])), Mount("/sys"), OnUevent("net");
    BootId = "bootId", TEXT, Proc, Once;
    Bootc = "bootc",
        Type::object(["booted", "rollback", "staged"]
            .map(|name| (name, texts(["digest", "image", "version"])))),
        BootcUnit, OnChangeIn(BOOTC_FOLDER);
    Local = "local", Type::map(TEXT, TEXT), Mount("/etc/nodeward, readable by the agent"), OnFactsFile;
}

const TEXT: Type = Type::STRING;

/// An object whose fields are all strings.
fn texts<const N: usize>(names: [&'static str; N]) -> Type {
    Type::object(names.map(|name| (name, TEXT)))
}

fn devices<const N: usize>(fields: [(&'static str, Type); N]) -> Type {
    Type::list(Type::object(fields))
}

/// What must be there for a part to be read. It gives the advice for one that cannot be.
enum Needs {
    Proc,
    /// These paths of the host, which a pod sees only if the chart mounts them.
    Mount(&'static str),
    BootcUnit,
}

/// When the feed reads a part again.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    /// Never, once all of it is known: it cannot change before the next boot.
    Once,
    Polled,
    /// When the kernel announces a change in this subsystem, and at long intervals.
    OnUevent(&'static str),
    OnlyOnUevent(&'static str),
    /// When a file changes in this folder under `hostRoot`.
    OnChangeIn(&'static str),
    /// When a file in `facts.d` has changed, and its writer has finished.
    OnFactsFile,
}

impl Part {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn refresh(self) -> Refresh {
        Self::ROWS[self as usize].1
    }

    /// What a person can do when it cannot be read.
    pub fn cure(self) -> String {
        match Self::ROWS[self as usize].0 {
            Proc => "Make hostRoot show /proc, as nodeward's image does at /host.".into(),
            Mount(paths) => {
                format!("Make hostRoot show the host's {paths}: in the chart, set facts.enabled.")
            }
            BootcUnit => "Check that the host has bootc, that nodeward-bootc.timer is enabled \
                there, and that nodeward-bootc.service has run. A pod also needs the chart's \
                facts.enabled."
                .into(),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host.{}", self.name())
    }
}

/// What was read of one part.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// A field that could not be read is left out.
    pub value: Value,
    /// `value` as expressions see it: a field that could not be read is there, as an unknown.
    pub input: expr::Value,
    /// Why some of it is missing. They have no owner, and the feed logs each as it begins.
    pub problems: Vec<Problem>,
    /// Keys are missing whose names nobody knows, so `input` cannot mark them as unknown.
    may_lack_keys: bool,
    /// A field that the agent knows, but that this copy lacks.
    pub withheld: Option<&'static str>,
}

impl Fact {
    /// For a part whose keys are not fixed. With `problems`, any key that it lacks is unknown.
    pub fn new(mut value: Value, problems: Vec<Problem>) -> Self {
        value.sort_all_objects();
        let may_lack_keys = !problems.is_empty();
        Self { input: (&value).into(), value, may_lack_keys, problems, withheld: None }
    }

    /// From an inventory or a file, which may lack the field that an inventory withholds.
    pub fn of_copy(part: Part, value: Value) -> Self {
        let withheld = inventory::withheld(part).filter(|field| value.get(field).is_none());
        Self { withheld, ..value.into() }
    }

    /// A part that `problem` kept from being read in full. Each field that it lacks is unknown.
    pub fn incomplete(part: Part, mut value: Value, problem: Problem) -> Self {
        value.sort_all_objects();
        let shape = part.shape();
        let input = match (&value, &shape) {
            (Value::Object(_), Type::Object(_)) => {
                with_unknowns(&value, &shape.fields(), |field| format!("{part}.{field}"))
            }
            (Value::Array(devices), Type::List(_)) => {
                devices_with_unknowns(part, devices, &shape.fields())
            }
            _ => return Self::new(value, vec![problem]),
        };
        Self { value, input, problems: vec![problem], may_lack_keys: false, withheld: None }
    }

    /// Why some of it is missing. A saved copy does not keep that.
    pub fn cause(&self) -> Option<&str> {
        Some(self.problems.first()?.message.as_str()).filter(|message| !message.is_empty())
    }

    /// Whether `input` can be trusted for `key`, or for all keys if none is given. It cannot when
    /// a key is missing and a file that may have set it could not be read, or when it is withheld.
    pub fn is_sure_of(&self, key: Option<&str>) -> bool {
        !self.may_lack_keys && self.withheld.is_none()
            || key.is_some_and(|key| self.value.get(key).is_some())
    }
}

/// `object` with an unknown for each of `fields` that it lacks. `name` words it for messages.
fn with_unknowns(object: &Value, fields: &[&str], name: impl Fn(&str) -> String) -> expr::Value {
    expr::Value::map(fields.iter().map(|&field| {
        (field, object.get(field).map_or_else(|| expr::Value::unknown(name(field)), Into::into))
    }))
}

fn devices_with_unknowns(part: Part, devices: &[Value], fields: &[&str]) -> expr::Value {
    let id = |device: &Value| {
        device["address"].as_str().or(device["name"].as_str()).unwrap_or("a device").to_owned()
    };
    let is_uncertain = |device: &Value| device[UNCERTAIN] == true;
    let items = devices.iter().map(|device| {
        let name = |field: &str| format!("`{field}` of {} in {part}", id(device));
        (with_unknowns(device, fields, name), is_uncertain(device))
    });
    let first = devices.iter().find(|device| is_uncertain(device));
    expr::Value::list(items, first.map(|it| format!("whether {} belongs in {part}", id(it))))
}

impl From<Value> for Fact {
    fn from(value: Value) -> Self {
        Self::new(value, Vec::new())
    }
}
