//! The `host` input, as data. The JSON is a public interface: `docs/reference/facts.md` has every field.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use serde_json::Value;

use self::{Needs::*, Refresh::*};
use super::{TextMap, inventory, spellings::*};
use crate::{
    expr::{self, Type},
    model::{Problem, Reason},
};

pub const HOST_UNREADABLE: Reason = Reason::HOST_UNREADABLE;
/// The field that marks a device which may not belong in its list, such as a drive that may be empty.
pub const UNCERTAIN: &str = "uncertain";
/// The field that lists those of its neighbours which are empty because the kernel has no value.
pub const ABSENT: &str = "absent";
/// In what `nodeward facts` prints, the key that lists the parts which could not be read in full.
/// What such a part lacks is unknown.
pub const INCOMPLETE: &str = "incomplete";
/// Where `nodeward-bootc.service` saves bootc's status, under `hostRoot`.
pub const BOOTC_FOLDER: &str = "run/nodeward";
/// The default of the setting `featuresDir`, which is Node Feature Discovery's.
pub const FEATURES_DIR: &str = "/etc/kubernetes/node-feature-discovery/features.d";
/// The fields of `dmi`, each with its file in sysfs.
pub const DMI_FILES: [(&str, &str); 16] = [
    ("biosDate", "bios_date"),
    ("biosVendor", "bios_vendor"),
    ("biosVersion", "bios_version"),
    ("boardAssetTag", "board_asset_tag"),
    ("boardName", "board_name"),
    ("boardVendor", "board_vendor"),
    ("boardVersion", "board_version"),
    ("chassisAssetTag", "chassis_asset_tag"),
    ("chassisType", "chassis_type"),
    ("chassisVendor", "chassis_vendor"),
    ("chassisVersion", "chassis_version"),
    ("productFamily", "product_family"),
    ("productName", "product_name"),
    ("productSku", "product_sku"),
    ("productVersion", "product_version"),
    ("sysVendor", "sys_vendor"),
];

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
    Dmi = "dmi", record(DMI_FILES.map(|(field, _)| (field, TEXT))), Mount("/sys"), Once;
    Pci = "pci",
        Type::list(record([("address", TEXT), ("class", Type::spelt(&PCI_ID)),
            ("device", Type::spelt(&PCI_ID)), ("driver", TEXT), ("intelIommuVersion", TEXT),
            ("iommuGroupType", TEXT), ("numaNode", Type::Integer), ("sriovTotalVfs", Type::Integer),
            ("subsystemDevice", Type::spelt(&PCI_ID)), ("subsystemVendor", Type::spelt(&PCI_ID)),
            ("vendor", Type::spelt(&PCI_ID))])),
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

    OsRelease = "osRelease", Type::map(TEXT, TEXT), Mount("/etc/os-release"), Polled;
    KernelConfig = "kernelConfig", Type::map(TEXT, TEXT), Extended("/boot, /lib and /usr"), Once;
    Modules = "modules", record([("loaded", Type::list(Type::spelt(&MODULE)))]), Proc, OnUevent("module");
    BuiltinModules = "builtinModules", Type::list(TEXT), Extended("/lib and /usr"), Once;
    Selinux = "selinux", Type::spelt(&SELINUX_MODE), Mount("/sys"), Polled;
    Kvm = "kvm", Type::Bool, Mount("/sys"), OnUevent("misc");
    Cpuid = "cpuid",
        Type::object([("avx10Version", Type::Integer), ("family", Type::Integer),
            ("flags", Type::list(Type::spelt(&CPUID_FLAG))), ("hypervisor", TEXT),
            ("model", Type::Integer), ("vendor", TEXT)]),
        Proc, Once;
    CpuTopology = "cpuTopology",
        Type::object([("multithreading", Type::Bool), ("offlineThreads", Type::Integer),
            ("sockets", Type::Integer)]),
        Mount("/sys"), OnUevent("cpu");
    CpuPower = "cpuPower",
        record([("cstates", Type::Bool), ("governor", TEXT), ("pstate", TEXT),
            ("sstBaseFrequency", Type::Bool), ("turbo", Type::Bool)]),
        Mount("/sys"), Polled;
    CpuSecurity = "cpuSecurity",
        record([("sev", Type::Bool), ("sevAsids", Type::Integer), ("sevEs", Type::Bool),
            ("sevEsAsids", Type::Integer), ("sevSnp", Type::Bool), ("sgxEpcBytes", Type::Integer),
            ("tdx", Type::Bool), ("tdxGuest", Type::Bool), ("tdxKeys", Type::Integer)]),
        Mount("/sys"), OnUevent("module");
    Rdt = "rdt", record([("flags", Type::list(TEXT)), ("l3Classes", Type::Integer)]), Mount("/sys"), Polled;
    NumaNodes = "numaNodes", Type::Integer, Mount("/sys"), OnUevent("node");
    HugePages = "hugePages",
        devices([("count", Type::Integer), ("sizeBytes", Type::Integer)]), Mount("/sys"), Polled;
    Swap = "swap", record([("enabled", Type::Bool)]), Proc, Polled;
    Nvdimms = "nvdimms",
        Type::list(record([("mode", TEXT), ("name", TEXT), ("type", TEXT)])),
        Mount("/sys"), OnUevent("nd");
    Buses = "buses", Type::list(TEXT), Mount("/sys"), OnUevent("bus");
    Usb = "usb",
        devices([("address", TEXT), ("class", Type::spelt(&USB_CLASS)),
            ("device", Type::spelt(&USB_ID)), ("interfaceClasses", Type::list(Type::spelt(&USB_CLASS))),
            ("serial", TEXT), ("vendor", Type::spelt(&USB_ID))]),
        Mount("/sys"), OnUevent("usb");
    BlockDevices = "blockDevices",
        Type::list(record([("dax", Type::Bool), ("name", TEXT), ("rotational", Type::Bool),
            ("zoned", TEXT), ("zones", Type::Integer)])),
        Mount("/sys"), OnAnyUevent("block");
    Interfaces = "interfaces", interfaces(), Mount("/sys"), OnLinkChange;
    VirtualInterfaces = "virtualInterfaces", interfaces(), Mount("/sys"), OnAnyLinkChange;
    FeatureFiles = "featureFiles",
        Type::object([("features", Type::map(TEXT, TEXT)), ("labels", Type::map(TEXT, TEXT))]),
        Extended("featuresDir, readable by the agent"), OnFeatureFile;
}

const TEXT: Type = Type::STRING;

/// An object whose fields are all strings.
fn texts<const N: usize>(names: [&'static str; N]) -> Type {
    Type::object(names.map(|name| (name, TEXT)))
}

fn devices<const N: usize>(fields: [(&'static str, Type); N]) -> Type {
    Type::list(Type::object(fields))
}

/// An object with [`ABSENT`] beside these fields.
fn record<const N: usize>(fields: [(&'static str, Type); N]) -> Type {
    Type::object(fields.into_iter().chain([(ABSENT, Type::list(TEXT))]))
}

fn interfaces() -> Type {
    let numbers = ["mtu", "speedMbps", "sriovTotalVfs", "sriovVfs"].map(|it| (it, Type::Integer));
    let others = [("name", TEXT), ("state", TEXT), (ABSENT, Type::list(TEXT))];
    Type::list(Type::object(numbers.into_iter().chain(others)))
}

/// What must be there for a part to be read. It gives the advice for one that cannot be.
enum Needs {
    Proc,
    /// These paths of the host, which a pod sees only if the chart mounts them.
    Mount(&'static str),
    /// The same, for those that `facts.enabled` alone does not mount.
    Extended(&'static str),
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
    /// As `OnUevent`, and also for the virtual devices that come and go with pods.
    OnAnyUevent(&'static str),
    /// When the kernel announces a change in a network link other than a veth, and every minute.
    OnLinkChange,
    OnAnyLinkChange,
    /// When a file changes in this folder under `hostRoot`.
    OnChangeIn(&'static str),
    /// When a file in `facts.d` has changed and its writer has finished, and when one expires.
    OnFactsFile,
    /// The same in `featuresDir`, and when one of its entries expires.
    OnFeatureFile,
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

    /// The fields that a copy lacks if the first release has made it.
    fn later_fields(self) -> Vec<&'static str> {
        let first: &[&str] = match self {
            Self::Dmi => &[
                "biosVendor",
                "biosVersion",
                "boardName",
                "boardVendor",
                "productName",
                "sysVendor",
            ],
            Self::Pci => {
                &["address", "class", "device", "driver", "numaNode", "sriovTotalVfs", "vendor"]
            }
            _ => return Vec::new(),
        };
        self.shape().fields().into_iter().filter(|field| !first.contains(field)).collect()
    }

    /// What a person can do when it cannot be read.
    pub fn cure(self) -> String {
        match Self::ROWS[self as usize].0 {
            Proc => "Make hostRoot show /proc, as nodeward's image does at /host.".into(),
            Mount(paths) => {
                format!("Make hostRoot show the host's {paths}: in the chart, set facts.enabled.")
            }
            Extended(paths) => {
                format!("Make hostRoot show the host's {paths}: in the chart, set facts.extended.")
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

/// What was read of one part. Its clones share the data.
#[derive(Clone, Debug)]
pub struct Fact {
    /// A field that could not be read is left out. It is null if `texts` stands in for it.
    pub value: Arc<Value>,
    texts: Option<Arc<TextMap>>,
    /// The fields that are unknown, and not absent, wherever `value` lacks them.
    unknowns: Option<(Part, Vec<&'static str>)>,
    /// Made when an expression first reads it.
    input: OnceLock<expr::Value>,
    /// Why some of it is missing. They have no owner, and the feed logs each as it begins.
    pub problems: Vec<Problem>,
    /// Keys are missing whose names nobody knows, so the input cannot mark them as unknown.
    may_lack_keys: bool,
    /// A field that the agent knows, but that this copy lacks.
    pub withheld: Option<&'static str>,
}

impl Fact {
    /// For a part whose keys are not fixed. With `problems`, any key that it lacks is unknown.
    pub fn new(mut value: Value, problems: Vec<Problem>) -> Self {
        value.sort_all_objects();
        Self {
            value: value.into(),
            texts: None,
            unknowns: None,
            input: OnceLock::new(),
            may_lack_keys: !problems.is_empty(),
            problems,
            withheld: None,
        }
    }

    /// From an inventory or a file, which may lack the field that an inventory withholds, and
    /// those that are newer than the copy.
    pub fn of_copy(part: Part, value: Value) -> Self {
        let (secret, mut fields) = (inventory::withheld(part), part.later_fields());
        let withheld = secret.filter(|field| !value.is_array() && value.get(field).is_none());
        fields.extend(secret.filter(|_| value.is_array()));
        Self { withheld, unknowns: (!fields.is_empty()).then_some((part, fields)), ..value.into() }
    }

    /// A part that `problem` kept from being read in full. Each field that it lacks is unknown.
    pub fn incomplete(part: Part, value: Value, problem: Problem) -> Self {
        let (shape, fact) = (part.shape(), Self::new(value, vec![problem]));
        match (&*fact.value, &shape) {
            (Value::Object(_), Type::Object(_)) | (Value::Array(_), Type::List(_)) => {
                Self { unknowns: Some((part, shape.fields())), may_lack_keys: false, ..fact }
            }
            _ => fact,
        }
    }

    /// As expressions see it: a field that could not be read is there, as an unknown.
    pub fn input(&self) -> expr::Value {
        let input = || match (&self.unknowns, &*self.value, &self.texts) {
            (Some((part, fields)), object @ Value::Object(_), _) => {
                with_unknowns(object, fields, |field| format!("{part}.{field}"))
            }
            (Some((part, fields)), Value::Array(devices), _)
                if devices.iter().all(Value::is_object) =>
            {
                devices_with_unknowns(*part, devices, fields)
            }
            (.., Some(texts)) => {
                // Nearly all of a kernel's options have one of two values.
                let mut shared = BTreeMap::new();
                expr::Value::map(texts.iter().map(|(name, text)| {
                    let value = || expr::Value::from(Arc::<str>::from(text));
                    (name, shared.entry(text).or_insert_with(value).clone())
                }))
            }
            (_, value, None) => value.into(),
        };
        self.input.get_or_init(input).clone()
    }

    pub fn to_json(&self) -> Value {
        self.texts.as_ref().map_or_else(|| Value::clone(&self.value), |it| it.iter().collect())
    }

    /// Of a part that maps names to strings.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.texts.as_ref().map_or_else(|| self.value[name].as_str(), |texts| texts.get(name))
    }

    /// The same for all names.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        let members = self.value.as_object().into_iter().flatten();
        let members = members.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
        self.texts.iter().flat_map(|texts| texts.iter()).chain(members)
    }

    /// Why some of it is missing. A saved copy does not keep that.
    pub fn cause(&self) -> Option<&str> {
        Some(self.problems.first()?.message.as_str()).filter(|message| !message.is_empty())
    }

    /// Whether the input can be trusted for `key`, or for all keys if none is given. It cannot when
    /// a key is missing and a file that may have set it could not be read, or when it is withheld.
    pub fn is_sure_of(&self, key: Option<&str>) -> bool {
        !self.may_lack_keys && self.withheld.is_none()
            || key.is_some_and(|key| self.value.get(key).is_some())
    }
}

/// `object` with an unknown for each of `fields` that it lacks. `name` words it for messages.
fn with_unknowns(object: &Value, fields: &[&str], name: impl Fn(&str) -> String) -> expr::Value {
    let members = object.as_object().into_iter().flatten().filter(|(it, _)| *it != UNCERTAIN);
    let lacking = fields.iter().filter(|field| object.get(field).is_none());
    let unknowns = lacking.map(|&field| (field, expr::Value::unknown(name(field))));
    expr::Value::map(members.map(|(field, value)| (field.as_str(), value.into())).chain(unknowns))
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

impl From<TextMap> for Fact {
    fn from(texts: TextMap) -> Self {
        Self { texts: Some(texts.into()), ..Value::Null.into() }
    }
}

/// The rest follows from these.
impl PartialEq for Fact {
    fn eq(&self, other: &Self) -> bool {
        (&self.value, &self.texts, &self.problems) == (&other.value, &other.texts, &other.problems)
    }
}
