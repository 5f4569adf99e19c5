use serde_json::json;

use super::*;
use crate::host::facts::{ReadErrors, cpu_settings, cpuid::Processor};

const RELEASE: (&str, &str) = ("proc/sys/kernel/osrelease", "6.1\n");
const CONFIG: &str = "CONFIG_HZ=250\n# CONFIG_PREEMPT is not set\nCONFIG_LSM=\"a=b\"\n";

#[test]
fn the_configuration_is_the_first_that_can_be_read() {
    let host = Host::with(&[RELEASE]);
    assert_eq!(host.value(Part::KernelConfig), json!({}));
    host.link("usr/lib/modules/6.1/config", "config");
    assert!(host.why_unknown(Part::KernelConfig).contains("modules/6.1/config"));
    host.write("boot/config-6.1", CONFIG.replace('\n', "\r\n"));
    assert_eq!(host.value(Part::KernelConfig), json!({"HZ": "250", "LSM": "a=b"}));
    host.write("opt/headers/.config", "CONFIG_HZ=100");
    host.link("lib/modules/6.1/build", "/opt/headers");
    assert_eq!(host.value(Part::KernelConfig), json!({"HZ": "100"}));

    for (text, hz) in [("CONFIG_HZ=1".to_owned(), "1"), ("CONFIG_HZ=2\n".repeat(100_000), "100")] {
        let packed = testbed::build_host(&json!({"gzip": {"gz": text}})).unwrap();
        host.write("proc/config.gz", std::fs::read(packed.path().join("gz")).unwrap());
        assert_eq!(host.fact(Part::KernelConfig).text("HZ"), Some(hz));
    }
}

#[test]
fn in_a_pod_a_file_is_missing_only_where_its_folder_is_mounted() {
    let (machine, pod) = (Host::with(&[RELEASE]), Host::with(&[("etc/os-release", "")]));
    pod.link("proc", machine.path("proc"));
    let parts = [Part::KernelConfig, Part::BuiltinModules, Part::FeatureFiles];
    assert!(parts.iter().all(|&part| pod.read(part).is_err()));
    pod.write("usr/lib/modules/6.1/modules.builtin", "kernel/fs/ext4/ext4.ko\n");
    assert!(parts.iter().all(|&part| pod.read(part).is_ok()));
    assert_eq!(pod.value(Part::BuiltinModules), json!(["ext4"]));
}

#[test]
fn what_depends_on_the_processor_is_read_only_if_it_has_that() {
    let host = Host::with(&[
        ("sys/class/a", ""),
        ("sys/bus/cpu/devices/cpu0/cpufreq/base_frequency", "2100000\n"),
        ("sys/bus/cpu/devices/cpu1/cpufreq/base_frequency", "2700000\n"),
        ("sys/fs/resctrl/info/L3/num_closids", "16\n"),
    ]);
    for (base_mhz, rdt, is_raised, classes) in
        [(2300, "RDTL3CA", true, 15), (2700, "RDTMBA", false, 0), (0, "", false, 0)]
    {
        let (mut processor, errors) = (Processor::default(), &mut ReadErrors::default());
        (processor.base_mhz, processor.rdt) = (base_mhz, [rdt].into());
        let power = cpu_settings::power(host.root(), &processor, errors).unwrap();
        assert_eq!(power["sstBaseFrequency"], is_raised);
        assert_eq!(
            cpu_settings::rdt(host.root(), &processor, errors).unwrap()["l3Classes"],
            classes
        );
    }
}

#[test]
fn intels_power_drivers_say_what_is_on() {
    let at = |path: &str| format!("sys/devices/system/cpu/{path}");
    let host = Host::with(&[
        ("sys/class/a", ""),
        ("sys/bus/a", ""),
        ("sys/module/intel_idle/parameters/max_cstate", "9"),
    ]);
    assert_eq!(
        host.value(Part::CpuPower)["absent"],
        json!(["cstates", "governor", "pstate", "turbo"])
    );
    for (path, text) in [
        ("cpuidle/current_driver", "intel_idle"),
        ("intel_pstate/status", "active"),
        ("intel_pstate/no_turbo", "1"),
        ("cpufreq/policy0/affected_cpus", "0"),
        ("cpufreq/policy0/scaling_governor", "performance"),
        ("cpufreq/policy1/affected_cpus", "\n"),
        ("cpufreq/policy1/scaling_governor", "powersave"),
    ] {
        host.write(&at(path), text);
    }
    let expected = json!({"cstates": true, "pstate": "active", "turbo": false,
        "governor": "performance", "sstBaseFrequency": false, "absent": []});
    assert_eq!(host.value(Part::CpuPower), expected);
    host.write(&at("cpufreq/policy1/affected_cpus"), "1");
    assert_eq!(host.value(Part::CpuPower)["absent"], json!(["governor"]));
}
