use serde_json::json;

use super::*;

const CPUS: &str = "sys/devices/system/cpu";
const X86: &str = "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 143\n\
    model name\t: Xeon: Gold\ncpu MHz\t\t: 2100.0\nflags\t\t: sse2 avx2\nvmx flags\t: ept\n";

/// Two sockets, three cores and four threads, and a fifth CPU that is offline.
fn machine(cpuinfo: &str, [core_file, socket_file]: [&str; 2]) -> Host {
    let host = Host::with(&[("proc/cpuinfo", cpuinfo)]);
    let siblings = [("0-1", "0-2"), ("0-1", "0-2"), ("2", "0-2"), ("3", "3"), ("4", "4")];
    for (n, (core, socket)) in siblings.into_iter().enumerate() {
        host.write(&format!("{CPUS}/cpu{n}/topology/{core_file}"), core);
        host.write(&format!("{CPUS}/cpu{n}/topology/{socket_file}"), socket);
    }
    for (file, text) in [("cpu3/online", "1"), ("cpu4/online", "0"), ("online", "0-3")] {
        host.write(&format!("{CPUS}/{file}"), text);
    }
    host.write(&format!("{CPUS}/cpufreq/boost"), "1");
    host
}

const OLD_NAMES: [&str; 2] = ["thread_siblings_list", "core_siblings_list"];

#[test]
fn processors_of_every_architecture_have_one_shape() {
    let arm64 = "processor\t: 0\nBogoMIPS\t: 243.75\nFeatures\t: fp asimd\n\
        CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n";
    let arm = "processor\t: 0\nmodel name\t: ARMv7 Processor rev 5 (v7l)\nFeatures\t: vfp neon \n\
        CPU implementer\t: 0x41\nCPU part\t: 0xc07\n\nHardware\t: Acme\n";
    let riscv = "processor\t: 0\nhart\t\t: 1\nisa\t\t: rv64imafdc_zicsr_zba\nmmu\t\t: sv39\n\
        uarch\t\t: sifive,u74-mc\nmvendorid\t: 0x489\nhart isa\t: rv64imafdc_zicsr_zba_zbb\n";
    let plain_riscv = "processor\t: 0\nhart\t\t: 0\nisa\t\t: rv64imafdc\nmmu\t\t: sv48\n";
    let loongarch = "system type\t\t: generic-loongson-machine\n\nprocessor\t\t: 0\n\
        CPU Family\t\t: Loongson-64bit\nModel Name\t\t: Loongson-3A6000\n\
        ISA\t\t\t: loongarch32 loongarch64\nFeatures\t\t: lsx fpu\n";
    let s390 = "vendor_id       : IBM/S390\n# processors    : 4\nfeatures\t: zarch vx \n\
        facilities      : 0 1 2\nprocessor 0: version = FF,  identification = 0A1B2C,  machine = 3931\n";
    let power = "processor\t: 0\ncpu\t\t: POWER9, altivec supported\nrevision\t: 2.3\n\n\
        platform\t: PowerNV\nmodel\t\t: 9006-22P\nmachine\t\t: PowerNV 9006-22P\n";
    let mips = "system type\t\t: Acme\nmachine\t\t\t: Board\nprocessor\t\t: 0\n\
        cpu model\t\t: MIPS 1004Kc V2.15\nisa\t\t\t: mips1 mips32r2\nASEs implemented\t: mt dsp\n";
    for (info, vendor, model, flags) in [
        (X86, "GenuineIntel", "Xeon: Gold", &["avx2", "sse2"][..]),
        (arm64, "0x41", "0xd0c", &["asimd", "fp"]),
        (arm, "0x41", "0xc07", &["neon", "vfp"]),
        (riscv, "0x489", "sifive,u74-mc", &["rv64imafdc", "zba", "zicsr"]),
        (plain_riscv, "", "", &["rv64imafdc"]),
        (loongarch, "", "Loongson-3A6000", &["fpu", "lsx"]),
        (s390, "IBM/S390", "3931", &["vx", "zarch"]),
        (power, "", "POWER9, altivec supported", &[]),
        (mips, "", "MIPS 1004Kc V2.15", &["dsp", "mt"]),
    ] {
        let cpu = machine(info, OLD_NAMES).value(Part::Cpu);
        let expected = json!({"architecture": cpu["architecture"], "vendor": vendor, "model": model,
            "sockets": 2, "cores": 3, "threads": 4, "flags": flags});
        assert_eq!(cpu, expected);
    }
}

#[test]
fn the_topology_is_the_same_under_the_kernels_newer_names() {
    let new = machine(X86, ["core_cpus_list", "package_cpus_list"]);
    assert_eq!(new.value(Part::Cpu), machine(X86, OLD_NAMES).value(Part::Cpu));
}

#[test]
fn a_count_is_right_or_unknown_whichever_file_is_damaged() {
    let healthy = machine(X86, OLD_NAMES).value(Part::Cpu);
    for (files, unknown) in [
        // Another file has the same information.
        ("cpu0/topology/thread_siblings_list", ""),
        ("cpu2/topology/core_siblings_list", ""),
        ("cpu1/topology", ""),
        ("cpu3/online", ""),
        ("online", ""),
        // It is of a CPU that is offline.
        ("cpu4/topology", ""),
        ("cpu2/topology/thread_siblings_list", "cores"),
        ("cpu3/topology/core_siblings_list", "sockets"),
        ("cpu3/topology", "cores sockets"),
        ("cpu4/online cpu4/topology", ""),
        ("cpu3/online cpu3/topology online", "cores sockets threads"),
        ("../../../../proc/cpuinfo", "flags model vendor"),
    ] {
        for damage in Damage::ALL {
            let host = machine(X86, OLD_NAMES);
            files.split(' ').for_each(|file| host.damage(&format!("{CPUS}/{file}"), damage));
            let fact = host.fact(Part::Cpu);
            assert_eq!(*fact.value, without(&healthy, unknown), "{files}: {damage:?}");
            assert_eq!(fact.problems.is_empty(), unknown.is_empty(), "{files}: {damage:?}");
        }
    }
}
