//! On arm64 the kernel reads the processor's registers, and shows them in `/proc/cpuinfo`.

use super::{Processor, UNKNOWN_VENDOR};
use crate::host::facts::files::field;

/// The kernel's names in upper case. Later kernels know more, which would be new labels.
pub const FLAGS: &str = "\
    FP ASIMD EVTSTRM AES PMULL SHA1 SHA2 CRC32 ATOMICS FPHP ASIMDHP CPUID ASIMDRDM JSCVT FCMA \
    LRCPC DCPOP SHA3 SM3 SM4 ASIMDDP SHA512 SVE ASIMDFHM DIT USCAT ILRCPC FLAGM SSBS SB PACA \
    PACG DCPODP SVE2 SVEAES SVEPMULL SVEBITPERM SVESHA3 SVESM4 FLAGM2 FRINT SVEI8MM SVEF32MM \
    SVEF64MM SVEBF16 I8MM BF16 DGH RNG BTI MTE ECV AFP RPRES MTE3 SME SMEI16I64 SMEF64F64 \
    SMEI8I32 SMEF16F32 SMEB16F32 SMEF32F32 SMEFA64 WFXT EBF16 SVEEBF16";

/// By the implementer's code in the main ID register.
const VENDORS: [(u32, &str); 13] = [
    (0x41, "ARM"),
    (0x42, "Broadcom"),
    (0x43, "Cavium"),
    (0x44, "DEC"),
    (0x46, "Fujitsu"),
    (0x49, "Infineon"),
    (0x4d, "Motorola"),
    (0x4e, "NVIDIA"),
    (0x50, "AMCC"),
    (0x51, "Qualcomm"),
    (0x56, "Marvell"),
    (0x69, "Intel"),
    (0xc0, "Ampere"),
];
/// The register's architecture field has this value in every 64-bit processor.
const ARCHITECTURE: u32 = 0xf;

/// The first processor in `cpuinfo`. Its family and its model are the second byte and the lower
/// half of the main ID register.
pub fn describe(cpuinfo: &str) -> Option<Processor> {
    let hex = |name| u16::from_str_radix(field(cpuinfo, name)?.strip_prefix("0x")?, 16).ok();
    let hex = |name| hex(name).map(u32::from);
    let (implementer, features) = (hex("CPU implementer")?, field(cpuinfo, "Features")?);
    let has = |flag: &&str| features.split(' ').any(|it| it.eq_ignore_ascii_case(flag));
    Some(Processor {
        vendor: VENDORS.iter().find(|it| it.0 == implementer).map_or(UNKNOWN_VENDOR, |it| it.1),
        family: hex("CPU variant")? << 4 | ARCHITECTURE,
        model: hex("CPU part")? << 4 | field(cpuinfo, "CPU revision")?.parse::<u32>().ok()?,
        flags: FLAGS.split(' ').filter(has).collect(),
        ..Processor::default()
    })
}
