//! Each of the host's files that has a syntax, with anything in it.

use serde_json::json;

use super::*;
use crate::{
    host::facts::{ReadErrors, cpu_settings, cpuid::Processor, local, system},
    tests::Corpus,
};

/// Has all that the readers need besides the file under test.
fn host() -> Host {
    Host::with(&[
        ("proc/sys/kernel/osrelease", "6.1\n"),
        ("proc/cmdline", "ro\n"),
        ("proc/cpuinfo", "processor: 0\n"),
        ("sys/class/a", ""),
        ("sys/devices/system/cpu/cpu0/topology/core_siblings_list", "0\n"),
        (SIBLINGS, "0\n"),
    ])
}

const SIBLINGS: &str = "sys/devices/system/cpu/cpu0/topology/thread_siblings_list";

/// Each round writes a file, so there are few.
fn corpus<'a>(samples: &[&'a str]) -> Corpus<'a> {
    Corpus::of(samples.iter().copied()).rounds(150)
}

#[test]
fn a_part_is_unknown_or_has_its_type_whatever_its_file_has() {
    let cpuinfo = [
        "«processor\t: №\nvendor_id\t: Acme\nflags\t: sse avx\n\n»",
        "flags : «f№ »",
        "isa : rv64«_z№»\nuarch : «a»",
        "processor 0: «version = FF, »machine = 3931",
    ];
    let os_release = ["«ID=a\n»", "ID_LIKE=\"«a№ »\"\n", "PRETTY_NAME=«'a'\\ »b\n"];
    let modules = ["«m№ 16384 0 - Live 0x0\n»", "m 1 1 «a,» Live 0x0\n"];
    let bootc = [STATUS, r#"«waiting »{"status":{"booted":null,"later":«[»«]»}}"#];
    for (part, file, texts) in [
        (Part::Cpu, "proc/cpuinfo", &cpuinfo[..]),
        (Part::Cpu, SIBLINGS, &["«№-№,»0-3"]),
        (Part::Os, "etc/os-release", &os_release),
        (Part::Kernel, "proc/cmdline", &["«a№=\"b c\" »ro", "«\"»"]),
        (Part::Kernel, "proc/modules", &modules),
        (Part::Modules, "proc/modules", &modules),
        (Part::MemoryBytes, "proc/meminfo", &["«Other: 1 kB\n»MemTotal:« »16384 kB\n"]),
        (Part::Swap, "proc/swaps", &["Filename Type\n«/a file\n»"]),
        (Part::Bootc, &format!("{}/bootc.json", crate::snapshot::facts::BOOTC_FOLDER), &bootc),
    ] {
        let host = host();
        corpus(texts).check_bytes(|bytes| {
            host.write(file.trim_start_matches('/'), bytes);
            let whole = host.read(part).ok().filter(|fact| fact.problems.is_empty());
            whole.inspect(|fact| assert!(part.shape().describes(&fact.value))).is_some()
        });
    }
}

#[test]
fn damaged_lines_cost_no_other() {
    let host = host();
    let texts = [
        "«CONFIG_A№=\"a=b\"\n# CONFIG_B is not set\n»",
        "«CONFIG_A=y\n»",
        "CONFIG_A=«\"»",
        "«kernel/fs/m№.ko\n»«a/»b.ko",
    ];
    corpus(&texts).check_bytes(|bytes| {
        for path in ["boot/config-6.1", "etc/os-release", "lib/modules/6.1/modules.builtin"] {
            host.write(path, [bytes, b"\nCONFIG_KEPT=y\nkept.ko\n"].concat());
        }
        assert_eq!(host.fact(Part::KernelConfig).text("KEPT"), Some("y"));
        assert_eq!(host.value(Part::OsRelease)["CONFIG_KEPT"], "y");
        assert!(host.value(Part::BuiltinModules).as_array().unwrap().contains(&json!("kept")));
        true
    });
}

#[test]
fn a_damaged_file_of_facts_costs_no_other_and_has_one_problem_at_most() {
    let host = host();
    host.write(&format!("{}/good", local::FOLDER), "kept=1");
    let texts = [
        "«key№ = 'a b' # why\r\n»",
        "«key=№\n»",
        "«a»=«=»",
        "«# a\n»# +lifetime=1h # why\nkey=\"é\"\n",
    ];
    corpus(&texts).with_pieces("“ +lifetime").rounds(300).check_bytes(|bytes| {
        host.write(&format!("{}/other", local::FOLDER), bytes);
        let fact = host.fact(Part::Local);
        assert!(fact.value["kept"] == "1" && fact.problems.len() <= 1);
        fact.problems.is_empty()
    });
}

#[test]
fn the_time_of_the_boot_and_a_cgroups_capacity_are_numbers_or_unknown() {
    let host = host();
    corpus(&["«cpu№ 1 2\n»btime «0»1700000000\n"]).check_bytes(|bytes| {
        host.write("proc/stat", bytes);
        system::boot_time(host.root()).is_some()
    });
    host.write("sys/module/kvm_amd/parameters/sev", "Y");
    corpus(&["«other№ 1\n»sev «0»7\n"]).check_bytes(|bytes| {
        host.write("sys/fs/cgroup/misc.capacity", bytes);
        let (processor, errors) = (Processor::default(), &mut ReadErrors::default());
        cpu_settings::security(host.root(), &processor, errors).unwrap()["sevAsids"] == 7
    });
}
