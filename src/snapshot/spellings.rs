//! How the inputs spell their strings, so that a constant which can never match one is noticed.

use crate::expr::Spelling;

pub const PCI_ID: Spelling = Spelling {
    rule: "PCI IDs are four lower-case hex digits",
    respell: |text| {
        let digits = text.to_ascii_lowercase();
        let digits = digits.trim_start_matches("0x");
        let is_hex = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        // sysfs gives a class two more digits, which the facts drop.
        (is_hex && matches!(digits.len(), 3 | 4 | 6)).then(|| format!("{digits:0>4.4}"))
    },
};

pub const CPU_FLAG: Spelling = Spelling {
    rule: "flags are spelt as in /proc/cpuinfo",
    respell: |text| {
        let flag = text.to_ascii_lowercase();
        // Loongson's are the only ones with a hyphen.
        Some(if flag.starts_with("loongson") { flag } else { flag.replace(['-', '.'], "_") })
    },
};

pub const CPUID_FLAG: Spelling = Spelling {
    rule: "these flags are spelt as by Node Feature Discovery",
    respell: |text| Some(text.to_ascii_uppercase()),
};

pub const USB_ID: Spelling =
    Spelling { rule: "USB IDs are four lower-case hex digits", respell: |text| hex(text, 4) };

pub const USB_CLASS: Spelling =
    Spelling { rule: "USB classes are two lower-case hex digits", respell: |text| hex(text, 2) };

pub const SELINUX_MODE: Spelling = Spelling {
    rule: "SELinux is enforcing, permissive or disabled",
    respell: |text| one_of(text, &["enforcing", "permissive", "disabled"]),
};

pub const MODULE: Spelling = Spelling {
    rule: "modules are spelt as by lsmod",
    respell: |text| Some(text.trim_end_matches(".ko").replace('-', "_")),
};

pub const ARCHITECTURE: Spelling = Spelling {
    rule: "architectures are spelt as in kubernetes.io/arch",
    respell: |text| {
        Some(match &*text.to_ascii_lowercase() {
            "x86_64" | "x86-64" | "x64" => "amd64".into(),
            "aarch64" => "arm64".into(),
            other => other.into(),
        })
    },
};

pub const TRANSPORT: Spelling = Spelling {
    rule: "a transport is nvme, sata, sas, usb, mmc, virtio, scsi or empty",
    respell: |text| one_of(text, &["nvme", "sata", "sas", "usb", "mmc", "virtio", "scsi", ""]),
};

pub const DAEMON_SET: Spelling = Spelling {
    rule: "a DaemonSet is named with its namespace, in lower case",
    respell: |text| {
        let name = text.to_ascii_lowercase();
        Some(if name.contains('/') { name } else { format!("NAMESPACE/{name}") })
    },
};

pub const CONDITION_STATUS: Spelling = Spelling {
    rule: "a condition is 'True', 'False' or 'Unknown'",
    respell: |text| one_of(text, &["True", "False", "Unknown"]),
};

pub const CONDITION_TYPE: Spelling = Spelling {
    rule: "a condition's type must be spelt exactly",
    respell: |text| {
        let standard =
            ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
        let is_meant = |name: &&str| {
            name.eq_ignore_ascii_case(text)
                || text.len() < 32 && strsim::damerau_levenshtein(name, text) == 1
        };
        Some(standard.into_iter().find(is_meant).unwrap_or(text).into())
    },
};

pub const ADDRESS_TYPE: Spelling = Spelling {
    rule: "the letter case of an address's type counts",
    respell: |text| {
        let standard = ["InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS"];
        one_of(text, &standard).or(Some(text.into()))
    },
};

pub const OPERATING_SYSTEM: Spelling = Spelling {
    rule: "systems are spelt as in kubernetes.io/os",
    respell: |text| Some(text.to_ascii_lowercase()),
};

pub const EFFECT: Spelling = Spelling {
    rule: "an effect is NoSchedule, PreferNoSchedule or NoExecute",
    respell: |text| one_of(text, &["NoSchedule", "PreferNoSchedule", "NoExecute"]),
};

fn hex(text: &str, width: usize) -> Option<String> {
    let digits = text.to_ascii_lowercase();
    let digits = digits.trim_start_matches("0x");
    let is_hex = digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hex && (1..=width).contains(&digits.len())).then(|| format!("{digits:0>width$}"))
}

fn one_of(text: &str, known: &[&str]) -> Option<String> {
    known.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|&word| word.into())
}
