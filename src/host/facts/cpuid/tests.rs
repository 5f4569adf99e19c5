use std::{collections::BTreeSet, fs};

use super::arm64;
use crate::tests::Corpus;

fn recording(file: &str) -> Option<String> {
    let path = testbed::upstream().map(|folder| folder.join("nfd").join(file));
    path.map(|path| fs::read_to_string(path).unwrap()).or_else(|| {
        eprintln!("note: Node Feature Discovery's recordings are run only with UPSTREAM_DIR");
        None
    })
}

/// All that Node Feature Discovery can find on this architecture.
fn upstream_names(architecture: &str) -> Option<BTreeSet<String>> {
    let file = recording("cpuid-names.txt")?;
    Some(file.lines().filter_map(|it| Some(it.strip_prefix(architecture)?.trim().into())).collect())
}

#[test]
fn an_arm_processor_is_described_by_the_kernels_lines() {
    let cpuinfo = "processor\t: 0\nFeatures\t: fp asimd sve2 smei16i64 mops\nCPU implementer\t: 0x41\n\
        CPU architecture: 8\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n";
    let it = arm64::describe(cpuinfo).unwrap();
    assert_eq!((it.vendor, it.family, it.model), ("ARM", 0x3f, 0xd0c1));
    assert_eq!(it.flags, ["ASIMD", "FP", "SMEI16I64", "SVE2"].into());
    assert!(arm64::describe("processor: 0\nflags: fpu").is_none());
    if let Some(names) = upstream_names("arm64") {
        assert_eq!(BTreeSet::from_iter(arm64::FLAGS.split(' ').map(String::from)), names);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use serde_json::{Value, json};

    use super::*;
    use crate::host::facts::{
        cpuid::{Processor, x86::Cpuid},
        files::field,
    };

    /// With the last leaves given, and these answers. All others are `rest`.
    fn processor(
        vendor: &[u8; 12],
        answers: &[((u32, u32), [u32; 4])],
        rest: u32,
        saves: bool,
    ) -> Processor {
        let [ebx, edx, ecx] = words(vendor);
        let usual = [((0, 0), [0x24, ebx, ecx, edx]), ((0x8000_0000, 0), [0x8000_0021, 0, 0, 0])];
        let ask = |leaf, subleaf| {
            let answer = answers.iter().chain(&usual).find(|it| it.0 == (leaf, subleaf));
            answer.map_or([rest; 4], |it| it.1)
        };
        Cpuid { ask: &ask, saves_avx: saves, saves_avx512: saves }.describe()
    }

    fn words(text: &[u8; 12]) -> [u32; 3] {
        [0, 1, 2].map(|n| u32::from_le_bytes(text.as_chunks().0[n]))
    }

    #[test]
    fn a_processor_with_every_bit_has_every_name() {
        let answers = [
            ((1, 0), [0x0080_0f11, !0, !0, !0]),
            ((0xa, 0), [2, 0, 0, 4]),
            ((0x4000_000c, 0), [0, 0xbe3, 0, 0]),
        ];
        let all = processor(b"AuthenticAMD", &answers, !0, true);
        assert_eq!((all.vendor, all.family, all.model, all.rdt.len()), ("AMD", 23, 1, 6));
        if let Some(names) = upstream_names("x86") {
            assert_eq!(BTreeSet::from_iter(all.flags.iter().map(|&it| it.to_owned())), names);
        }
        // Without the kernel's support there are no wide registers, and so no level above the second.
        let narrow = processor(b"GenuineIntel", &answers, !0, false).flags;
        for flag in ["AVX", "AVX2", "AVX512F", "AMXTILE", "X86_64_V3", "SEV"] {
            assert!(all.flags.contains(flag) && !narrow.contains(flag), "{flag}");
        }
        assert!(narrow.contains("X86_64_V2"));
    }

    #[test]
    fn a_leaf_beyond_the_last_says_nothing() {
        let answers = [((0, 0), [1, 0, 0, 0]), ((1, 0), [0, 0, 0, 1]), ((0x8000_0000, 0), [0; 4])];
        let it = processor(b"GenuineIntel", &answers, !0, false);
        assert_eq!((it.vendor, it.base_mhz, it.flags), ("VendorUnknown", 0, ["X87"].into()));
    }

    #[test]
    fn a_guest_has_its_hypervisor_and_its_enclave_memory() {
        for (signature, name) in [
            (b"Microsoft Hv", "msvm"),
            (b"KVMKVMKVM\0\0\0", "kvm"),
            (b"Acme  / Hv\0\0", "Acme_Hv"),
            (&[0; 12], "unknown"),
        ] {
            let [ebx, ecx, edx] = words(signature);
            let answers = [
                ((1, 0), [0x0008_06f8, 0, 1 << 31, 0]),
                ((7, 0), [0, 1 << 2, 0, 0]),
                ((0x12, 2), [1, 0, 0x1001, 0]),
                ((0x12, 3), [1, 0, 1, 2]),
                ((0x12, 5), [1, 0, 1, 2]),
                ((0x4000_0000, 0), [0, ebx, ecx, edx]),
            ];
            let it = processor(b"GenuineIntel", &answers, 0, false);
            assert_eq!((it.family, it.model, &*it.hypervisor), (6, 143, name));
            assert_eq!(it.sgx_epc_bytes, (2 << 32) + 0x1000);
        }
    }

    /// The kernel has the second name of each pair for the same bit.
    const SAME: &str = "ADX=adx AESNI=aes AVX=avx AVX2=avx2 AVX512BW=avx512bw AVX512F=avx512f \
        AVX512VNNI=avx512_vnni BMI2=bmi2 CLMUL=pclmulqdq CX16=cx16 F16C=f16c FMA3=fma GFNI=gfni \
        HYPERVISOR=hypervisor LZCNT=abm MOVBE=movbe SSE3=pni SSE42=sse4_2 SHA=sha_ni VAES=vaes";

    #[test]
    fn this_processor_agrees_with_the_kernel_and_with_its_recording() {
        let (it, cpuinfo) = (Processor::this(), fs::read_to_string("/proc/cpuinfo").unwrap());
        let line = |name| field(&cpuinfo, name).unwrap();
        assert_eq!(
            [it.family, it.model].map(|n| n.to_string()),
            [line("cpu family"), line("model")]
        );
        let flags = BTreeSet::from_iter(line("flags").split(' '));
        for (ours, kernels) in SAME.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(it.flags.contains(ours), flags.contains(kernels), "{ours}");
        }

        let Some(recorded) = recording("this-cpu.json") else { return };
        let recorded: Value = recorded.parse().unwrap();
        let names = recorded["features"]["flags"]["cpu.cpuid"]["elements"].as_object().unwrap();
        let known = upstream_names("x86").unwrap();
        assert!(names.keys().all(|name| known.contains(name)));
        // Virtual machines on one kind of processor differ in the mitigations that they are shown.
        let mitigations =
            [("IBPB", "ibpb"), ("IBRS", "ibrs"), ("SPEC_CTRL_SSBD", "ssbd"), ("STIBP", "stibp")];
        let hidden = Vec::from_iter(mitigations.iter().filter(|it| !flags.contains(it.1)));
        let recorded_flags = recorded["cpuinfo"]["flags"].as_str().unwrap().split(' ');
        let shown = recorded_flags.filter(|flag| hidden.iter().all(|it| it.1 != *flag));
        if ["cpu family", "model"].iter().any(|&it| recorded["cpuinfo"][it] != line(it))
            || flags != shown.collect()
        {
            return eprintln!("note: this is not the processor that was recorded");
        }
        let expected = names.keys().filter(|name| hidden.iter().all(|it| it.0 != *name));
        assert_eq!(json!(it.flags), json!(Vec::from_iter(expected)));
        let model = &recorded["features"]["attributes"]["cpu.model"]["elements"];
        assert_eq!([&model["vendor_id"], &model["hypervisor"]], [it.vendor, &it.hypervisor]);
    }
}

#[test]
fn any_cpuinfo_describes_no_arm_processor_or_one_with_known_flags() {
    let cpuinfo = "«BogoMIPS\t: 50\n»Features\t: «fp later№ »asimd\nCPU implementer\t: 0x41\n\
                   CPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n";
    Corpus::of([cpuinfo]).with_pieces("0x ffff").check(|text| {
        let flags = arm64::describe(text).map(|processor| processor.flags);
        flags.inspect(|flags| assert!(flags.iter().all(|it| arm64::FLAGS.contains(it)))).is_some()
    });
}
