use serde_json::json;

use super::*;
use crate::snapshot::facts::DMI_FILES;

#[test]
fn a_host_out_of_sight_is_unknown_in_every_part() {
    let host = Host::with(&[]);
    // The processor is asked directly.
    for part in Part::ALL.into_iter().filter(|&part| part != Part::Cpuid) {
        assert!(host.why_unknown(part).contains(host.root().to_str().unwrap()), "{part}");
    }
}

#[test]
fn hardware_that_is_not_there_is_empty() {
    let host = Host::with(&[("sys/bus/a", ""), ("sys/class/a", ""), ("etc/a", "")]);
    for part in [Part::Pci, Part::Disks, Part::Nics] {
        assert_eq!(host.value(part), json!([]), "{part}");
    }
    assert_eq!(host.value(Part::Local), json!({}));
    let mut dmi = Value::from_iter(DMI_FILES.map(|(field, _)| (field, "")));
    dmi["absent"] = json!(DMI_FILES.map(|(field, _)| field));
    assert_eq!(host.value(Part::Dmi), dmi);

    host.write("sys/class/dmi/id/sys_vendor", b"Acme\xae  \n");
    host.write("sys/class/dmi/id/product_serial", "private\n");
    dmi["sysVendor"] = json!("Acme\u{fffd}");
    dmi["absent"].as_array_mut().unwrap().retain(|field| field != "sysVendor");
    assert_eq!(host.value(Part::Dmi), dmi);
}

#[test]
fn the_kernel_has_its_arguments_in_order_and_its_live_modules_sorted() {
    let host = Host::with(&[
        ("proc/sys/kernel/osrelease", "6.12.0-55.el10.x86_64\n"),
        ("proc/cmdline", "ro  iommu=pt dyndbg=\"file it's.c +p\"\n"),
    ]);
    let mut kernel = json!({"release": "6.12.0-55.el10.x86_64", "modules": [],
        "cmdline": ["ro", "iommu=pt", "dyndbg=file it's.c +p"]});
    assert_eq!(host.value(Part::Kernel), kernel);
    let modules = "xfs 20 2 - Live 0x0\nzfs 9 1 - Loading 0x0\nnvidia 5 7 uvm, Live 0x0 (POE)\n";
    host.write("proc/modules", modules);
    kernel["modules"] = json!(["nvidia", "xfs"]);
    assert_eq!(host.value(Part::Kernel), kernel);
}

#[test]
fn os_release_is_the_hosts_own_however_it_is_linked() {
    let text =
        "# A\nID=rocky\nID_LIKE=\"rhel fedora\"\nVERSION_ID='9.4'\nPRETTY_NAME=\"A \\\"B\\\"\"\n";
    for link in [None, Some("../usr/lib/os-release"), Some("/usr/lib/os-release")] {
        let host = Host::with(&[("usr/lib/os-release", text)]);
        link.into_iter().for_each(|target| host.link("etc/os-release", target));
        let os = json!({"id": "rocky", "idLike": ["rhel", "fedora"], "versionId": "9.4",
            "variantId": "", "prettyName": "A \"B\""});
        assert_eq!(host.value(Part::Os), os, "{link:?}");
    }
}

#[test]
fn memory_is_the_total_in_bytes() {
    let host = Host::with(&[("proc/meminfo", "MemTotal:    2048 kB\nMemFree:  7 kB\n")]);
    assert_eq!(host.value(Part::MemoryBytes), 2 << 20);
    host.write("proc/meminfo", "");
    assert!(host.why_unknown(Part::MemoryBytes).contains("has no MemTotal"));
}

#[test]
fn pci_ids_are_spelt_as_node_feature_discovery_spells_them() {
    let host = Host::with(&[]);
    let at = |address: &str, file: &str| format!("sys/bus/pci/devices/{address}/{file}");
    for address in ["0000:3b:00.0", "0000:01:00.0"] {
        for (file, text) in
            [("vendor", "0x10de\n"), ("device", "0x0a2b\n"), ("class", "0x030201\n")]
        {
            host.write(&at(address, file), text);
        }
    }
    host.write(&at("0000:3b:00.0", "numa_node"), "1\n");
    host.write(&at("0000:3b:00.0", "sriov_totalvfs"), "16\n");
    host.link(&at("0000:3b:00.0", "driver"), "../../drivers/vfio-pci");
    host.link("sys/bus/pci/devices/0000:02:00.0", "unplugged");
    let absent = [
        "intelIommuVersion",
        "iommuGroupType",
        "sriovTotalVfs",
        "subsystemDevice",
        "subsystemVendor",
    ];
    let plain = json!({"address": "0000:01:00.0", "vendor": "10de", "device": "0a2b",
        "class": "0302", "driver": "", "numaNode": -1, "sriovTotalVfs": 0, "subsystemVendor": "",
        "subsystemDevice": "", "iommuGroupType": "", "intelIommuVersion": "", "absent": absent});
    host.write(&at("0000:3b:00.0", "subsystem_vendor"), "0x1028\n");
    host.write(&at("0000:3b:00.0", "subsystem_device"), "0x16c1\n");
    host.write(&at("0000:3b:00.0", "iommu_group/type"), "DMA-FQ\n");
    let full = json!({"address": "0000:3b:00.0", "vendor": "10de", "device": "0a2b",
        "class": "0302", "driver": "vfio-pci", "numaNode": 1, "sriovTotalVfs": 16,
        "subsystemVendor": "1028", "subsystemDevice": "16c1", "iommuGroupType": "DMA-FQ",
        "intelIommuVersion": "", "absent": ["intelIommuVersion"]});
    let expected = [plain, full];
    assert_eq!(host.value(Part::Pci), json!(expected));
}

#[test]
fn disks_are_the_whole_local_ones() {
    let subsystem = "virtual/nvme-subsystem/nvme-subsys0";
    // Its device, a file of its own, the controller of its NVMe subsystem, and its transport.
    for (name, device, file, controller, transport) in [
        ("nvme0n1", "pci0/nvme/nvme0", None, None, Some("nvme")),
        ("nvme0n1", subsystem, None, Some("pci0/nvme/nvme0"), Some("nvme")),
        ("nvme0n1", subsystem, None, Some("virtual/nvme-fabrics/ctl/nvme0"), None),
        ("nvme0c0n1", "pci0/nvme/nvme0", Some(("hidden", "1")), None, None),
        ("sda", "pci0/ata1/host0/target0:0:0/0:0:0:0", None, None, Some("sata")),
        ("sda", "pci0/host0/port-0:0/end_device-0:0/target0:0:0/0:0:0:0", None, None, Some("sas")),
        ("sda", "pci0/usb2/2-1/host6/target6:0:0/6:0:0:0", None, None, Some("usb")),
        ("sda", "pci0/usb2/2-1/host6/target6:0:0/6:0:0:0", Some(("size", "0")), None, None),
        ("sda", "pci0/virtio2/host0/target0:0:1/0:0:1:0", None, None, Some("scsi")),
        ("sda", "platform/host3/session1/target3:0:0/3:0:0:1", None, None, None),
        ("sda", "pci0/host1/rport-1:0-0/target1:0:0/1:0:0:0", None, None, None),
        ("sr0", "pci0/ata2/host1/target1:0:0/1:0:0:0", None, None, None),
        ("vda", "pci0/virtio1", None, None, Some("virtio")),
        ("xvda", "vbd-768", None, None, Some("")),
        ("mmcblk0", "platform/mmc_host/mmc0/mmc0:0001", None, None, Some("mmc")),
        ("mmcblk0boot0", "platform/mmc_host/mmc0/mmc0:0001", None, None, None),
        ("rbd0", "rbd/0", None, None, None),
        ("loop0", "", None, None, None),
    ] {
        let host = Host::with(&[]);
        let usual = [("size", "4\n"), ("queue/rotational", "1\n"), ("removable", "0\n")];
        for (file, text) in usual.into_iter().chain(file) {
            host.write(&format!("sys/block/{name}/{file}"), text);
        }
        if !device.is_empty() {
            host.write(&format!("sys/devices/{device}/model"), "Acme 9   \n");
            host.link(&format!("sys/block/{name}/device"), format!("../../devices/{device}"));
        }
        if let Some(controller) = controller {
            host.write(&format!("sys/devices/{controller}/transport"), "");
            host.link(&format!("sys/devices/{device}/nvme0"), format!("../../../{controller}"));
        }
        let disk = transport.map(|transport| {
            json!({"name": name, "sizeBytes": 2048, "rotational": true, "removable": false,
                "model": "Acme 9", "transport": transport})
        });
        assert_eq!(host.value(Part::Disks), Value::from_iter(disk), "{name} at {device}");
    }
}

#[test]
fn nics_are_the_physical_ones() {
    let host = Host::with(&[("sys/class/net/bonding_masters", ""), ("sys/class/net/lo/mtu", "")]);
    for (name, device, driver) in [
        ("eth0", "pci0/0000:00:01.0/0000:01:00.0/virtio2", "virtio_net"),
        ("eth0v0", "pci0/0000:01:00.1", "iavf"),
        ("end0", "platform/soc", "stmmac"),
    ] {
        host.link(&format!("sys/devices/{device}/driver"), format!("../drivers/{driver}"));
        host.link(&format!("sys/class/net/{name}/device"), format!("../../../devices/{device}"));
    }
    host.link("sys/devices/pci0/0000:01:00.1/physfn", "..");
    host.write("sys/bus/pci/devices/0000:00:01.0/class", "");
    host.write("sys/bus/pci/devices/0000:01:00.0/class", "");
    let nics = json!([
        {"name": "end0", "driver": "stmmac", "pciAddress": ""},
        {"name": "eth0", "driver": "virtio_net", "pciAddress": "0000:01:00.0"},
    ]);
    assert_eq!(host.value(Part::Nics), nics);
}

#[test]
fn bootc_is_empty_on_other_hosts_and_unknown_on_its_own_until_the_status_is_saved() {
    let host = Host::with(&[("proc/cmdline", "root=/dev/sda1")]);
    let nothing = json!({"image": "", "digest": "", "version": ""});
    assert_eq!(
        host.value(Part::Bootc),
        json!({"booted": nothing, "staged": null, "rollback": null})
    );
    for argument in ["rw ostree=/ostree/boot.1/default/aaaa/0", "composefs=aaaa rw"] {
        host.write("proc/cmdline", argument);
        assert!(host.why_unknown(Part::Bootc).contains("bootc.json is missing"));
    }

    let (file, image) = ("run/nodeward/bootc.json", "registry.example.com/node:stable");
    host.write(file, STATUS);
    let expected = json!({
        "booted": {"image": image, "digest": "sha256:1111", "version": "10.1"},
        "staged": {"image": image, "digest": "sha256:2222", "version": ""},
        "rollback": null,
    });
    assert_eq!(host.value(Part::Bootc), expected);
    host.write(file, format!("Waiting for sysroot lock...\n{STATUS}"));
    assert_eq!(host.value(Part::Bootc), expected);
    host.write(file, r#"{"status": {"booted": null, "staged": {"image": null}}}"#);
    assert_eq!(
        host.value(Part::Bootc),
        json!({"booted": nothing, "staged": nothing, "rollback": null})
    );
    for text in ["", "{}", &STATUS[..500]] {
        host.write(file, text);
        assert!(host.why_unknown(Part::Bootc).contains("is not bootc's status"), "{text}");
    }
}
