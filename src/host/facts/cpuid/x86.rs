//! Reads the answers of the CPUID instruction. `raw-cpuid` asks; it has no accessor for many of
//! the bits, so the names come from our own table.

use std::collections::BTreeSet;

use raw_cpuid::{CpuId, CpuIdResult, native_cpuid::cpuid_count};

use super::{Processor, UNKNOWN_VENDOR, x86_flags::*};

const EXTENDED: u32 = 0x8000_0000;
const HYPERVISOR: u32 = 0x4000_0000;
/// By the signature that a processor or a hypervisor gives.
const VENDORS: [(&str, &str); 15] = [
    ("GenuineIntel", "Intel"),
    ("AuthenticAMD", "AMD"),
    ("HygonGenuine", "Hygon"),
    ("CentaurHauls", "VIA"),
    ("VIA VIA VIA ", "VIA"),
    ("KVMKVMKVM", "KVM"),
    ("Linux KVM Hv", "KVM"),
    ("TCGTCGTCGTCG", "QEMU"),
    ("Microsoft Hv", "MSVM"),
    ("VMwareVMware", "VMware"),
    ("XenVMMXenVMM", "XenHVM"),
    ("bhyve bhyve ", "Bhyve"),
    ("ACRNACRNACRN", "ACRN"),
    ("QNXQVMBSQG", "QNX"),
    ("Apple VZ", "Apple"),
];

pub struct Cpuid<'a> {
    /// From a leaf and a subleaf to the four registers.
    pub ask: &'a dyn Fn(u32, u32) -> [u32; 4],
    /// Whether the kernel saves these registers, without which a program cannot use them.
    pub saves_avx: bool,
    pub saves_avx512: bool,
}

pub fn this() -> Processor {
    let ask = |leaf, subleaf| {
        let CpuIdResult { eax, ebx, ecx, edx } = cpuid_count(leaf, subleaf);
        [eax, ebx, ecx, edx]
    };
    let saves_avx512 = is_x86_feature_detected!("avx512f");
    Cpuid { ask: &ask, saves_avx: is_x86_feature_detected!("avx"), saves_avx512 }.describe()
}

impl Cpuid<'_> {
    pub fn describe(&self) -> Processor {
        let reader = |leaf, subleaf| {
            let [eax, ebx, ecx, edx] = (self.ask)(leaf, subleaf);
            CpuIdResult { eax, ebx, ecx, edx }
        };
        let version = CpuId::with_cpuid_reader(reader).get_feature_info();
        let [_, ebx, ecx, edx] = self.leaf(0, 0);
        let mut it = Processor {
            vendor: vendor(&signature([ebx, edx, ecx])).unwrap_or(UNKNOWN_VENDOR),
            family: version.as_ref().map_or(0, |it| it.family_id().into()),
            model: version.as_ref().map_or(0, |it| it.model_id().into()),
            rdt: self.rdt(),
            base_mhz: self.leaf(0x16, 0)[EAX],
            ..Processor::default()
        };
        it.flags = self.flags(&it);
        if it.flags.contains("HYPERVISOR") {
            it.hypervisor = self.hypervisor();
        }
        if it.flags.contains("AVX10") {
            it.avx10_version = self.leaf(0x24, 0)[EBX] as u8;
        }
        if it.flags.contains("SGX") {
            it.sgx_epc_bytes = self.sgx_epc_bytes();
        }
        it
    }

    /// Zeroes for a leaf beyond the last, where a processor would repeat another.
    fn leaf(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let last = (self.ask)(leaf & EXTENDED, 0)[EAX];
        if leaf <= last { (self.ask)(leaf, subleaf) } else { [0; 4] }
    }

    fn flags(&self, processor: &Processor) -> BTreeSet<&'static str> {
        let mut flags = BTreeSet::from_iter(self.saves_avx.then_some("AVX"));
        for (leaf, subleaf, register, needs, names) in ROWS {
            let counts = match needs {
                Needs::Nothing => true,
                Needs::Flag(flag) => flags.contains(flag),
                Needs::Avx512 => self.saves_avx512,
                Needs::Amd => processor.vendor == "AMD",
            };
            let bits = if counts { self.leaf(*leaf, *subleaf)[*register] } else { 0 };
            flags.extend(names.iter().filter(|(bit, _)| has(bits, &[*bit])).map(|it| it.1));
        }

        let (vendor, family, model) = (processor.vendor, processor.family, processor.model);
        // Before Haswell and Zen 2, wide instructions run in two halves.
        let is_slow = match vendor {
            "Intel" => family == 6 && model < 60,
            "AMD" => (family, model) < (23, 49),
            _ => false,
        };
        // These are immune to transient scheduler attacks, and have no bit to say so.
        let is_immune = vendor == "AMD"
            && (family < 0x19 || family == 0x1a && matches!(model, 0..=0x4f | 0x60..=0x7f));
        let derived = [
            ("AVXSLOW", self.saves_avx && is_slow),
            ("FMA3", has(self.leaf(1, 0)[ECX], &[12, 27])),
            ("HTT", has(self.leaf(1, 0)[EDX], &[28]) && self.threads_per_core(vendor, family) > 1),
            ("KEYLOCKERW", flags.contains("KEYLOCKER") && has(self.leaf(0x19, 0)[EBX], &[0, 2])),
            ("TDX_GUEST", self.is_tdx_guest()),
            ("TSA_L1_NO", is_immune),
            ("TSA_SQ_NO", is_immune),
        ];
        flags.extend(those_that_hold(derived).chain(self.fixed_counters()));

        let is_met = |(_, needs): &&(_, &str)| needs.split(' ').all(|flag| flags.contains(flag));
        let levels = Vec::from_iter(LEVELS.iter().take_while(is_met).map(|level| level.0));
        flags.extend(levels);
        flags
    }

    fn threads_per_core(&self, vendor: &str, family: u32) -> u32 {
        match (vendor, self.leaf(0xb, 0)[EBX] & 0xffff) {
            ("AMD", 0) if family >= 23 => (self.leaf(0x8000_001e, 0)[EBX] >> 8 & 0xff) + 1,
            ("AMD" | "Intel", threads) => threads,
            _ => 1,
        }
    }

    fn is_tdx_guest(&self) -> bool {
        let [_, ebx, ecx, edx] = self.leaf(0x21, 0);
        // Hyper-V hides that leaf, and names the kind of isolation in one of its own.
        signature([ebx, edx, ecx]) == "IntelTDX    "
            || self.leaf(0, 0)[EAX] >= 0x20 && (self.ask)(HYPERVISOR + 0xc, 0)[EBX] == 0xbe3
    }

    fn fixed_counters(&self) -> impl Iterator<Item = &'static str> {
        let [eax, unavailable, _, edx] = self.leaf(0xa, 0);
        let count = match (eax & 0xff, unavailable, edx & 0x1f) {
            (1.., 1.., _) => 4,
            (2.., 0, count @ (3 | 4)) => count,
            _ => 0,
        };
        let names = [
            "PMU_FIXEDCOUNTER_INSTRUCTIONS",
            "PMU_FIXEDCOUNTER_CYCLES",
            "PMU_FIXEDCOUNTER_REFCYCLES",
            "PMU_FIXEDCOUNTER_TOPDOWN_SLOTS",
        ];
        (0..count).zip(names).filter(move |(bit, _)| !has(unavailable, &[*bit])).map(|it| it.1)
    }

    fn hypervisor(&self) -> String {
        let [_, ebx, ecx, edx] = (self.ask)(HYPERVISOR, 0);
        let signature = signature([ebx, ecx, edx]);
        if let Some(vendor) = vendor(&signature) {
            return vendor.to_ascii_lowercase();
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let mut name = Vec::from_iter(signature.chars().map(|c| is_plain(c).then_some(c)));
        name.dedup_by(|a, b| a.is_none() && b.is_none());
        let name = String::from_iter(name.into_iter().map(|c| c.unwrap_or('_')));
        if name.is_empty() { "unknown".into() } else { name }
    }

    fn sgx_epc_bytes(&self) -> u64 {
        let subleaves = (2..10).map(|subleaf| self.leaf(0x12, subleaf));
        let sections =
            subleaves.take_while(|it| it[EAX] & 0xf != 0).filter(|it| it[EAX] & 0xf == 1);
        sections.map(|it| u64::from(it[EDX] & 0xf_ffff) << 32 | u64::from(it[ECX] & !0xfff)).sum()
    }

    fn rdt(&self) -> BTreeSet<&'static str> {
        let features = self.leaf(7, 0)[EBX];
        let monitors = has(features, &[12]) && has(self.leaf(0xf, 0)[EDX], &[1]);
        let monitored = if monitors { self.leaf(0xf, 1)[EDX] } else { 0 };
        let allocated = if has(features, &[15]) { self.leaf(0x10, 0)[EBX] } else { 0 };
        BTreeSet::from_iter(those_that_hold([
            ("RDTMON", monitors),
            ("RDTCMT", has(monitored, &[0])),
            ("RDTMBM", has(monitored, &[1, 2])),
            ("RDTL3CA", has(allocated, &[1])),
            ("RDTL2CA", has(allocated, &[2])),
            ("RDTMBA", has(allocated, &[3])),
        ]))
    }
}

fn has(register: u32, bits: &[u32]) -> bool {
    bits.iter().all(|bit| register >> bit & 1 == 1)
}

fn those_that_hold<const N: usize>(flags: [(&str, bool); N]) -> impl Iterator<Item = &str> {
    flags.into_iter().filter_map(|(name, holds)| holds.then_some(name))
}

fn signature(registers: [u32; 3]) -> String {
    let bytes = registers.into_iter().flat_map(u32::to_le_bytes);
    bytes.take_while(|&byte| byte != 0).map(char::from).collect()
}

fn vendor(signature: &str) -> Option<&'static str> {
    VENDORS.iter().find(|it| it.0 == signature).map(|it| it.1)
}
