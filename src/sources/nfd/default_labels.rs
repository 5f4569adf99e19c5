//! The labels that Node Feature Discovery's worker makes without any rule, and its options for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    discovery::Wanted,
    features::{Attributes, Features},
    names::{DEFAULT_PREFIX as PREFIX, Names},
};
use crate::model::{Key, settings::Pattern, syntax};

pub const LOCAL: &str = "local.label";
/// Nearly every processor has these, or another label says the same.
const COMMON_FLAGS: &str = "AVX10 BMI1 BMI2 CLMUL CMOV CX16 ERMS F16C HTT LZCNT MMX MMXEXT NX \
    POPCNT RDRAND RDSEED RDTSCP SGX SGXLC SSE SSE2 SSE3 SSE4 SSE42 SSSE3 TDX_GUEST";
/// They are counts, for rules to make extended resources of.
const SECURITY_COUNTS: [&str; 4] =
    ["sev.asids", "sev.encrypted_state_ids", "sgx.epc", "tdx.total_keys"];
const OS_ELEMENTS: [&str; 4] = ["ID", "VERSION_ID", "VERSION_ID.major", "VERSION_ID.minor"];
const DEVICE_FIELDS: [&str; 6] =
    ["class", "vendor", "device", "subsystem_vendor", "subsystem_device", "serial"];
const MELLANOX: &str = "15b3";

/// The worker's options, by its names: those of its `core`, and a section for each of its `sources`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// Those whose features exist at all, also for rules.
    feature_sources: SourceList,
    label_sources: SourceList,
    /// It must match the name after the `/`.
    label_white_list: Option<Pattern>,
    cpu: Cpu,
    kernel: Kernel,
    pci: Devices,
    usb: Devices,
}

/// Read in order: `all` or a name turns sources on, and `-name` turns one off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
struct SourceList(Vec<String>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Cpu {
    cpuid: Cpuid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cpuid {
    attribute_blacklist: Vec<String>,
    /// Unless it is empty, it counts in place of the other.
    attribute_whitelist: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kernel {
    config_opts: Vec<String>,
}

/// What is not given has the default of its bus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Devices {
    device_class_whitelist: Option<Vec<String>>,
    device_label_fields: Option<Vec<DeviceField>>,
}

/// In the order of [`DEVICE_FIELDS`], which is the one that they have in a label.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum DeviceField {
    Class,
    Vendor,
    Device,
    SubsystemVendor,
    SubsystemDevice,
    Serial,
}

/// A default label's value, and the feature that it comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct DefaultLabel {
    pub value: String,
    pub feature: &'static str,
}

/// The labels that one of the worker's sources makes of one feature.
struct Family {
    source: &'static str,
    feature: &'static str,
    /// Each name starts with this.
    stem: &'static str,
    /// What follows the stem in each name, and the value.
    make: fn(&Feature<'_>, &Options) -> Vec<(String, String)>,
}

#[rustfmt::skip]
const FAMILIES: [Family; 21] = {
    const fn row(
        source: &'static str,
        feature: &'static str,
        stem: &'static str,
        make: fn(&Feature<'_>, &Options) -> Vec<(String, String)>,
    ) -> Family {
        Family { source, feature, stem, make }
    }
    [
        row("cpu", "cpu.cpuid", "cpu-cpuid.", cpuid),
        row("cpu", "cpu.model", "cpu-model.", |it, _| it.elements(|_| true)),
        row("cpu", "cpu.cstate", "cpu-cstate.", |it, _| it.elements(|_| true)),
        row("cpu", "cpu.pstate", "cpu-pstate.", |it, _| it.elements(|_| true)),
        row("cpu", "cpu.sst", "cpu-power.sst_", |it, _| it.elements(|_| true)),
        row("cpu", "cpu.security", "cpu-security.", |it, _| it.elements(|name| !SECURITY_COUNTS.contains(&name))),
        row("cpu", "cpu.topology", "cpu-hardware_multithreading", |it, _| {
            Vec::from_iter(it.get("hardware_multithreading").map(|is| (String::new(), is.into())))
        }),
        row("custom", "pci.device", "rdma.capable", |it, _| when([("", it.any("vendor", |id| id == MELLANOX))])),
        row("custom", "kernel.loadedmodule", "rdma.available", |it, _| {
            when([("", ["ib_uverbs", "rdma_ucm"].iter().all(|name| it.flags().any(|it| it == name)))])
        }),
        row("kernel", "kernel.version", "kernel-version.", |it, _| it.elements(|_| true)),
        row("kernel", "kernel.config", "kernel-config.", kernel_config),
        row("kernel", "kernel.selinux", "kernel-selinux.enabled", |it, _| it.when_true("enabled")),
        row("memory", "memory.numa", "memory-numa", |it, _| it.when_true("is_numa")),
        row("memory", "memory.swap", "memory-swap", |it, _| it.when_true("enabled")),
        row("memory", "memory.nv", "memory-nv.", |it, _| {
            when([("present", !it.instances().is_empty()), ("dax", it.any("devtype", |it| it == "nd_dax"))])
        }),
        row("network", "network.device", "network-sriov.", |it, _| {
            let has = |count| it.any(count, |text| text.parse().is_ok_and(|n: i64| n > 0));
            when([("capable", has("sriov_totalvfs")), ("configured", has("sriov_numvfs"))])
        }),
        row("pci", "pci.device", "pci-", |it, options| options.pci.labels(it, &PCI)),
        row("storage", "storage.block", "storage-nonrotationaldisk", |it, _| {
            when([("", it.any("rotational", |is| is == "0"))])
        }),
        row("system", "system.osrelease", "system-os_release.", |it, _| it.elements(|name| OS_ELEMENTS.contains(&name))),
        row("usb", "usb.device", "usb-", |it, options| options.usb.labels(it, &USB)),
        // It is last, so that it can override the others.
        row("local", LOCAL, "", |it, _| it.elements(|_| true)),
    ]
};

impl Options {
    /// Adds what the default labels read.
    pub fn want_for_labels(&self, wanted: &mut Wanted) {
        for Family { feature, .. } in self.families() {
            match *feature {
                "network.device" => {
                    wanted.add_elements(feature, ["sriov_numvfs", "sriov_totalvfs"])
                }
                "pci.device" => {
                    wanted.add_elements(feature, DEVICE_FIELDS.iter().chain(&["sriov_totalvfs"]))
                }
                "storage.block" => wanted.add_elements(feature, ["rotational"]),
                "usb.device" => {
                    // No inventory has a serial number, so it is asked for only where it is used.
                    let given = self.usb.device_label_fields.iter().flatten();
                    wanted.add_elements(
                        feature,
                        given
                            .map(|&it| DEVICE_FIELDS[it as usize])
                            .chain(["class", "vendor", "device"]),
                    );
                }
                _ => wanted.add(feature),
            }
        }
    }

    /// Takes out the features that `featureSources` turns off, which makes them absent. It comes
    /// last, after the rules have added theirs.
    pub fn restrict(&self, wanted: &mut Wanted) {
        wanted.retain(|feature| self.feature_sources.has(feature.split('.').next().unwrap_or("")));
    }

    /// By their full names. `features` are the host's own, without those of third parties. As in
    /// the worker, an invalid name or value is dropped, so none is dynamic. A name from
    /// `features.d` may still have a prefix that is not allowed.
    pub fn labels(&self, features: &Features) -> BTreeMap<String, DefaultLabel> {
        let mut labels = BTreeMap::new();
        for &Family { feature, stem, make, .. } in self.families() {
            for (rest, value) in make(&Feature { features, name: feature }, self) {
                let is_bare = !rest.contains('/');
                let name = format!("{}{stem}{rest}", if is_bare { PREFIX } else { "" });
                let key = Key::label(&name);
                // In `features.d`, only a name with its prefix overrides a built-in label.
                let gives_way = is_bare && labels.contains_key(&name);
                if !gives_way
                    && self.admits(&name)
                    && syntax::is_key(&key)
                    && syntax::is_value(&key, &value)
                {
                    labels.insert(name, DefaultLabel { value, feature });
                }
            }
        }
        labels
    }

    /// The default labels that `feature` could give. While it is unknown, those are the ones to hold.
    pub fn possible(&self, feature: &str) -> impl Iterator<Item = Names> {
        let families = self.families().filter(move |family| family.feature == feature);
        families.map(|family| match family.feature {
            LOCAL => Names::ALL,
            _ => Names::StartingWith(format!("{PREFIX}{}", family.stem)),
        })
    }

    fn families(&self) -> impl Iterator<Item = &'static Family> {
        FAMILIES.iter().filter(|family| self.label_sources.has(family.source))
    }

    fn admits(&self, name: &str) -> bool {
        let name = name.split_once('/').map_or(name, |(_, name)| name);
        self.label_white_list.as_ref().is_none_or(|pattern| pattern.matches(name))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            feature_sources: SourceList(words("all")),
            label_sources: SourceList(words("all")),
            label_white_list: None,
            cpu: Cpu::default(),
            kernel: Kernel::default(),
            pci: Devices::default(),
            usb: Devices::default(),
        }
    }
}

impl Default for Cpuid {
    fn default() -> Self {
        Self { attribute_blacklist: words(COMMON_FLAGS), attribute_whitelist: Vec::new() }
    }
}

impl Default for Kernel {
    fn default() -> Self {
        Self { config_opts: words("NO_HZ NO_HZ_IDLE NO_HZ_FULL PREEMPT") }
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

impl SourceList {
    fn has(&self, source: &str) -> bool {
        let verdict = |word: &String| match word.strip_prefix('-') {
            Some(name) => (name == source).then_some(false),
            None => (word == source || word == "all").then_some(true),
        };
        self.0.iter().rev().find_map(verdict).unwrap_or(false)
    }
}

/// A misspelt name would take its source's labels off every node.
impl TryFrom<Vec<String>> for SourceList {
    type Error = String;

    fn try_from(words: Vec<String>) -> Result<Self, String> {
        let mut names = Vec::from_iter(FAMILIES.iter().map(|family| family.source));
        names.dedup();
        let is_known =
            |it: &str| it == "all" || names.contains(&it.strip_prefix('-').unwrap_or(it));
        match words.iter().find(|word| !is_known(word)) {
            Some(word) => Err(format!("{word:?} is not all, or one of {}", names.join(", "))),
            None => Ok(Self(words)),
        }
    }
}

/// The defaults of one bus.
struct Bus {
    classes: &'static [&'static str],
    fields: &'static [&'static str],
}

const PCI: Bus = Bus { classes: &["03", "0b40", "12"], fields: &["class", "vendor"] };
const USB: Bus = Bus { classes: &["0e", "ef", "fe", "ff"], fields: &["class", "vendor", "device"] };

impl Devices {
    fn labels(&self, feature: &Feature<'_>, bus: &Bus) -> Vec<(String, String)> {
        let classes = match &self.device_class_whitelist {
            Some(classes) => Vec::from_iter(classes.iter().map(|it| it.to_ascii_lowercase())),
            None => Vec::from_iter(bus.classes.iter().map(|it| it.to_string())),
        };
        let mut given =
            Vec::from_iter(self.device_label_fields.iter().flatten().map(|&it| it as usize));
        given.sort_unstable();
        given.dedup();
        let given = Vec::from_iter(given.into_iter().map(|place| DEVICE_FIELDS[place]));
        let fields = if given.is_empty() { bus.fields } else { &given };

        let mut labels = Vec::new();
        for device in feature.instances() {
            let get = |field: &&str| device.get(*field).map(String::as_str);
            if classes.iter().any(|start| get(&"class").is_some_and(|it| it.starts_with(start))) {
                let id = Vec::from_iter(fields.iter().filter_map(get)).join("_");
                let kinds =
                    [("present", true), ("sriov.capable", get(&"sriov_totalvfs").is_some())];
                labels
                    .extend(when(kinds).into_iter().map(|(kind, is)| (format!("{id}.{kind}"), is)));
            }
        }
        labels
    }
}

/// One feature, which is empty if it is absent.
struct Feature<'a> {
    features: &'a Features,
    name: &'a str,
}

impl Feature<'_> {
    fn flags(&self) -> impl Iterator<Item = &String> {
        self.features.flags.get(self.name).into_iter().flatten()
    }

    fn instances(&self) -> &[Attributes] {
        self.features.instances.get(self.name).map_or(&[], Vec::as_slice)
    }

    fn get(&self, element: &str) -> Option<&str> {
        self.features.attributes_of(self.name)?.get(element)
    }

    /// Whether some instance has an `element` that passes `test`.
    fn any(&self, element: &str, test: impl Fn(&str) -> bool) -> bool {
        self.instances().iter().any(|it| it.get(element).is_some_and(|value| test(value)))
    }

    fn elements(&self, keep: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        let all = self.features.attributes_of(self.name).into_iter().flat_map(|it| it.iter());
        all.filter(|(name, _)| keep(name)).map(|(name, it)| (name.into(), it.into())).collect()
    }

    fn when_true(&self, element: &str) -> Vec<(String, String)> {
        when([("", self.get(element) == Some("true"))])
    }
}

/// Those of the names that hold, each as "true".
fn when<'a>(names: impl IntoIterator<Item = (&'a str, bool)>) -> Vec<(String, String)> {
    names.into_iter().filter(|it| it.1).map(|(name, _)| (name.into(), "true".into())).collect()
}

fn cpuid(feature: &Feature<'_>, options: &Options) -> Vec<(String, String)> {
    let Cpuid { attribute_blacklist: denied, attribute_whitelist: allowed } = &options.cpu.cpuid;
    let is_shown =
        |it| if allowed.is_empty() { !denied.contains(it) } else { allowed.contains(it) };
    let mut labels = when(feature.flags().map(|flag| (flag.as_str(), is_shown(flag))));
    labels.extend(feature.elements(|_| true));
    labels
}

fn kernel_config(feature: &Feature<'_>, options: &Options) -> Vec<(String, String)> {
    let label = |option: &String| {
        let value = feature.get(option)?;
        Some((option.clone(), if matches!(value, "y" | "m") { "true" } else { value }.into()))
    };
    options.kernel.config_opts.iter().filter_map(label).collect()
}
