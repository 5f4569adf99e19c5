//! How each feature follows from the host's facts. A conversion gives `None` if a field that it
//! needs is unknown, so a fault in any other field costs nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Elements;
use crate::{
    snapshot::{
        Snapshot,
        facts::{ABSENT, DMI_FILES, Fact, Part, Part::*, UNCERTAIN},
    },
    sources::nfd::features::{Attributes, Features, KERNEL_CONFIG},
};

type Conversion = fn(&Reading<'_>) -> Option<Found>;

/// Each feature, the parts that it is made of, and how.
pub const FEATURES: &[(&str, &[Part], Conversion)] = &[
    ("cpu.coprocessor", &[], |_| Some(Attributes::new().into())),
    ("cpu.cpuid", &[Cpuid], cpuid),
    ("cpu.cstate", &[CpuPower], |it| it.attributes(CpuPower, &[("cstates", "enabled")])),
    ("cpu.model", &[Cpuid], cpu_model),
    ("cpu.pstate", &[CpuPower], |it| {
        it.attributes(
            CpuPower,
            &[("pstate", "status"), ("turbo", "turbo"), ("governor", "scaling_governor")],
        )
    }),
    ("cpu.rdt", &[Rdt], rdt),
    ("cpu.security", &[CpuSecurity], security),
    ("cpu.sst", &[CpuPower], |it| {
        let found = copy(it.value(CpuPower)?, &[("sstBaseFrequency", "bf.enabled")])?;
        Some(without(found, "false").into())
    }),
    ("cpu.topology", &[CpuTopology], topology),
    (KERNEL_CONFIG, &[KernelConfig], kernel_config),
    ("kernel.enabledmodule", &[Modules, BuiltinModules], enabled_modules),
    ("kernel.kvm", &[Kvm], |it| Some(enabled(it.value(Kvm)?.as_bool()?).into())),
    ("kernel.loadedmodule", &[Modules], |it| {
        let modules = it.value(Modules)?;
        Some(Found::Flags(names(&modules["loaded"])?).unless(is_absent(modules, "loaded")?))
    }),
    ("kernel.selinux", &[Selinux], |it| Some(enabled(it.value(Selinux)? == "enforcing").into())),
    ("kernel.version", &[Kernel], kernel_version),
    ("local.feature", &[FeatureFiles], |it| feature_files(it, "features")),
    ("local.label", &[FeatureFiles], |it| feature_files(it, "labels")),
    ("memory.hugepages", &[HugePages], huge_pages),
    ("memory.numa", &[NumaNodes], numa),
    ("memory.nv", &[Nvdimms], |it| {
        it.instances(Nvdimms, &[("name", "name"), ("type", "devtype"), ("mode", "mode")])
    }),
    ("memory.swap", &[Swap], |it| {
        Some(unless_empty(copy(it.value(Swap)?, &[("enabled", "enabled")])?))
    }),
    ("network.device", &[Interfaces], |it| it.instances(Interfaces, INTERFACE)),
    ("network.virtual", &[VirtualInterfaces], |it| it.instances(VirtualInterfaces, INTERFACE)),
    ("pci.device", &[Pci, Buses], pci),
    ("storage.block", &[BlockDevices], block),
    ("system.dmiid", &[Dmi], |it| Some(unless_empty(copy(it.value(Dmi)?, &DMI_FILES)?))),
    ("system.name", &[], |it| Some(attributes([("nodename", it.node_name)]).into())),
    ("system.osrelease", &[OsRelease], os_release),
    ("usb.device", &[Usb], usb),
];

/// Fields of a fact, each with the element that it becomes.
type Fields<'a> = &'a [(&'a str, &'a str)];

const INTERFACE: Fields<'_> = &[
    ("name", "name"),
    ("state", "operstate"),
    ("speedMbps", "speed"),
    ("mtu", "mtu"),
    ("sriovVfs", "sriov_numvfs"),
    ("sriovTotalVfs", "sriov_totalvfs"),
];

/// What a conversion works from.
pub struct Reading<'a> {
    pub snapshot: &'a Snapshot,
    pub node_name: &'a str,
    pub(super) elements: &'a Elements,
}

pub enum Found {
    Absent,
    Flags(BTreeSet<String>),
    Attributes(Attributes),
    FlagsAndAttributes(BTreeSet<String>, Attributes),
    Instances(Vec<Attributes>),
    KernelOptions(Fact),
}

impl Found {
    pub fn add_to(self, features: &mut Features, name: &str) {
        match self {
            Self::Absent => {}
            Self::Flags(it) => _ = features.flags.insert(name.into(), it),
            Self::Attributes(it) => _ = features.attributes.insert(name.into(), it),
            Self::Instances(it) => _ = features.instances.insert(name.into(), it),
            Self::KernelOptions(it) => features.kernel_config = Some(it.into()),
            Self::FlagsAndAttributes(flags, attributes) => {
                Self::Flags(flags).add_to(features, name);
                Self::Attributes(attributes).add_to(features, name);
            }
        }
    }

    fn unless(self, is_absent: bool) -> Self {
        if is_absent { Self::Absent } else { self }
    }
}

impl From<Attributes> for Found {
    fn from(attributes: Attributes) -> Self {
        Self::Attributes(attributes)
    }
}

impl Reading<'_> {
    /// A part that maps names to strings, unless some of its names may be missing.
    fn whole(&self, part: Part) -> Option<&Fact> {
        self.snapshot.host(part).filter(|fact| fact.is_sure_of(None))
    }

    fn value(&self, part: Part) -> Option<&Value> {
        Some(&self.snapshot.host(part)?.value)
    }

    fn devices(&self, part: Part) -> Option<&Vec<Value>> {
        self.value(part)?.as_array().filter(|all| all.iter().all(|it| it[UNCERTAIN] != true))
    }

    fn attributes(&self, part: Part, fields: Fields<'_>) -> Option<Found> {
        copy(self.value(part)?, fields).map(Found::from)
    }

    fn instances(&self, part: Part, fields: Fields<'_>) -> Option<Found> {
        let instances = self.devices(part)?.iter().map(|device| self.instance(device, fields));
        instances.collect::<Option<_>>().map(Found::Instances)
    }

    /// A field that is unknown does no harm if nothing reads its element.
    fn instance(&self, device: &Value, fields: Fields<'_>) -> Option<Attributes> {
        let matters = |(field, element): &(&str, &str)| match self.elements {
            Elements::Named(names) => names.contains(*element) || device.get(field).is_some(),
            Elements::All => true,
        };
        copy(device, &Vec::from_iter(fields.iter().copied().filter(matters)))
    }
}

/// An absent field gives no element.
fn copy(object: &Value, fields: Fields<'_>) -> Option<Attributes> {
    let mut found = Attributes::new();
    for &(field, element) in fields {
        let text = match object.get(field)? {
            _ if is_absent(object, field) == Some(true) => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        found.insert(element.into(), text);
    }
    Some(found)
}

fn is_absent(object: &Value, field: &str) -> Option<bool> {
    Some(object[ABSENT].as_array()?.iter().any(|name| name == field))
}

fn names(list: &Value) -> Option<BTreeSet<String>> {
    list.as_array()?.iter().map(|name| Some(name.as_str()?.to_owned())).collect()
}

fn attributes<'a, T: ToString>(pairs: impl IntoIterator<Item = (&'a str, T)>) -> Attributes {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_string())).collect()
}

fn enabled(is: bool) -> Attributes {
    attributes([("enabled", is)])
}

fn without(mut attributes: Attributes, value: &str) -> Attributes {
    attributes.retain(|_, it| it != value);
    attributes
}

fn unless_empty(attributes: Attributes) -> Found {
    if attributes.is_empty() { Found::Absent } else { attributes.into() }
}

fn cpuid(reading: &Reading<'_>) -> Option<Found> {
    let cpuid = reading.value(Cpuid)?;
    let version = without(copy(cpuid, &[("avx10Version", "AVX10_VERSION")])?, "0");
    Some(Found::FlagsAndAttributes(names(&cpuid["flags"])?, version))
}

fn cpu_model(reading: &Reading<'_>) -> Option<Found> {
    let fields = [
        ("vendor", "vendor_id"),
        ("family", "family"),
        ("model", "id"),
        ("hypervisor", "hypervisor"),
    ];
    let mut found = without(copy(reading.value(Cpuid)?, &fields)?, "");
    found.entry("hypervisor".into()).or_insert("none".into());
    Some(found.into())
}

fn rdt(reading: &Reading<'_>) -> Option<Found> {
    let rdt = reading.value(Rdt)?;
    let mut found = copy(rdt, &[("l3Classes", "RDTL3CA_NUM_CLOSID")])?;
    found.extend(names(&rdt["flags"])?.into_iter().map(|flag| (flag, "true".into())));
    Some(found.into())
}

fn security(reading: &Reading<'_>) -> Option<Found> {
    let security = reading.value(CpuSecurity)?;
    let fields = [
        ("tdx", "tdx.enabled"),
        ("tdxKeys", "tdx.total_keys"),
        ("tdxGuest", "tdx.protected"),
        ("sev", "sev.enabled"),
        ("sevAsids", "sev.asids"),
        ("sevEs", "sev.es.enabled"),
        ("sevEsAsids", "sev.encrypted_state_ids"),
        ("sevSnp", "sev.snp.enabled"),
    ];
    let mut found = without(copy(security, &fields)?, "false");
    if let bytes @ 1.. = security["sgxEpcBytes"].as_u64()? {
        found.extend(attributes([("sgx.enabled", "true"), ("sgx.epc", &bytes.to_string())]));
    }
    Some(found.into())
}

fn topology(reading: &Reading<'_>) -> Option<Found> {
    let topology = reading.value(CpuTopology)?;
    // Node Feature Discovery gives up at a CPU that is offline.
    if topology["offlineThreads"].as_u64()? > 0 || topology["sockets"] == 0 {
        return Some(Attributes::new().into());
    }
    let fields = [("multithreading", "hardware_multithreading"), ("sockets", "socket_count")];
    reading.attributes(CpuTopology, &fields)
}

fn kernel_config(reading: &Reading<'_>) -> Option<Found> {
    let config = reading.whole(KernelConfig)?;
    Some(Found::KernelOptions(config.clone()).unless(config.texts().next().is_none()))
}

fn enabled_modules(reading: &Reading<'_>) -> Option<Found> {
    let mut modules = names(reading.value(BuiltinModules)?)?;
    let has_no_list = modules.is_empty();
    modules.extend(names(&reading.value(Modules)?["loaded"])?);
    Some(Found::Flags(modules).unless(has_no_list))
}

fn kernel_version(reading: &Reading<'_>) -> Option<Found> {
    let release = reading.value(Kernel)?["release"].as_str()?;
    let full = release.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
    let full = full.trim_matches(['_', '.', '-']);
    let mut found = attributes([("full", full)]);
    let numbers = Vec::from_iter(full.split('-').next()?.split('.'));
    if numbers.len() <= 3 && numbers.iter().all(|number| is_number(number)) {
        let padded = numbers.into_iter().chain(["", ""]);
        found.extend(attributes(["major", "minor", "revision"].into_iter().zip(padded)));
    }
    Some(found.into())
}

fn os_release(reading: &Reading<'_>) -> Option<Found> {
    let release = reading.whole(OsRelease)?;
    let mut found = attributes(release.texts());
    let version = release.text("VERSION_ID").unwrap_or_default();
    let numbers = version.split('.').take_while(|number| is_number(number));
    found.extend(attributes(["VERSION_ID.major", "VERSION_ID.minor"].into_iter().zip(numbers)));
    Some(unless_empty(found))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn feature_files(reading: &Reading<'_>, field: &str) -> Option<Found> {
    let entries = reading.value(FeatureFiles)?[field].as_object()?.iter();
    Some(attributes(entries.filter_map(|(key, value)| Some((&**key, value.as_str()?)))).into())
}

fn huge_pages(reading: &Reading<'_>) -> Option<Found> {
    let mut found = enabled(false);
    for pool in reading.devices(HugePages)? {
        let (bytes, count) = (pool["sizeBytes"].as_u64()?, pool["count"].as_u64()?);
        // Kubernetes writes a quantity in the largest unit that divides it.
        let unit = (bytes.trailing_zeros() / 10).min(4);
        let suffix = ["", "Ki", "Mi", "Gi", "Ti"][unit as usize];
        found.insert(format!("hugepages-{}{suffix}", bytes >> (10 * unit)), count.to_string());
        if count > 0 {
            found.extend(enabled(true));
        }
    }
    Some(found.into())
}

fn numa(reading: &Reading<'_>) -> Option<Found> {
    let count = reading.value(NumaNodes)?.as_u64()?;
    let found = [("node_count", count.to_string()), ("is_numa", (count > 1).to_string())];
    Some(Found::from(attributes(found)).unless(count == 0))
}

fn pci(reading: &Reading<'_>) -> Option<Found> {
    let fields = [
        ("class", "class"),
        ("vendor", "vendor"),
        ("device", "device"),
        ("subsystemVendor", "subsystem_vendor"),
        ("subsystemDevice", "subsystem_device"),
        ("sriovTotalVfs", "sriov_totalvfs"),
        ("iommuGroupType", "iommu_group/type"),
        ("intelIommuVersion", "iommu/intel-iommu/version"),
    ];
    let mut instances = Vec::new();
    for device in reading.devices(Pci)? {
        if !is_absent(device, "subsystemVendor")? && !is_absent(device, "subsystemDevice")? {
            instances.push(reading.instance(device, &fields)?);
        }
    }
    Some(Found::Instances(instances).unless(!names(reading.value(Buses)?)?.contains("pci")))
}

fn block(reading: &Reading<'_>) -> Option<Found> {
    let fields = [
        ("name", "name"),
        ("dax", "dax"),
        ("rotational", "rotational"),
        ("zones", "nr_zones"),
        ("zoned", "zoned"),
    ];
    let instance = |device| {
        let mut found = reading.instance(device, &fields)?;
        for flag in ["dax", "rotational"] {
            found.entry(flag.into()).and_modify(|it| *it = u8::from(it == "true").to_string());
        }
        Some(found)
    };
    reading.devices(BlockDevices)?.iter().map(instance).collect::<Option<_>>().map(Found::Instances)
}

fn usb(reading: &Reading<'_>) -> Option<Found> {
    let mut instances = Vec::new();
    for device in reading.devices(Usb)? {
        let fields = [("vendor", "vendor"), ("device", "device"), ("serial", "serial")];
        let common = without(reading.instance(device, &fields)?, "");
        // Class 00 means that each interface has its own.
        let classes = match device.get("class")? {
            class if class == "00" => device["interfaceClasses"].as_array()?,
            class => std::slice::from_ref(class),
        };
        for class in classes {
            let mut instance = common.clone();
            instance.insert("class".into(), class.as_str()?.into());
            instances.push(instance);
        }
    }
    Some(Found::Instances(instances))
}
