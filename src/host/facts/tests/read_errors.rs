//! One attribute that cannot be read costs only itself, and is never replaced by a guess.

use serde_json::json;

use super::*;
use crate::expr::{self, Budget, Expression, Input, Inputs};

#[test]
fn a_damaged_attribute_is_left_out_and_named_and_the_rest_stands() {
    use Damage::*;
    let (all, present) = (&Damage::ALL[..], &[Unreadable, Empty, Garbled][..]);
    let (pci, sda) = (|file| format!("{GPU}/{file}"), |file| format!("sys/block/sda/{file}"));
    // The fields that become unknown, and whether the device may then not belong in its list.
    for (part, file, damages, unknown, is_uncertain) in [
        (Part::Pci, pci("vendor"), all, "vendor", false),
        (Part::Pci, pci("device"), all, "device", false),
        (Part::Pci, pci("class"), all, "class", false),
        (Part::Pci, pci("numa_node"), present, "numaNode", false),
        (Part::Pci, pci("sriov_totalvfs"), present, "sriovTotalVfs", false),
        (Part::Pci, pci("driver"), &[Garbled], "driver", false),
        (
            Part::Pci,
            GPU.into(),
            &[Unreadable],
            "vendor device class numaNode sriovTotalVfs driver subsystemVendor subsystemDevice \
             iommuGroupType intelIommuVersion",
            false,
        ),
        (Part::Disks, sda("removable"), all, "removable", false),
        (Part::Disks, sda("queue/rotational"), all, "rotational", false),
        (Part::Disks, sda("device/model"), &[Missing, Unreadable], "model", false),
        (Part::Disks, sda("size"), all, "sizeBytes", true),
        (Part::Disks, sda("hidden"), present, "", true),
        (Part::Disks, sda("device"), &[Unreadable], "model transport", true),
        (Part::Nics, "sys/class/net/eth0/device/driver".into(), &[Garbled], "driver", false),
        (Part::Nics, "sys/class/net/eth0/device".into(), &[Unreadable], "driver pciAddress", true),
        (Part::Dmi, "sys/class/dmi/id/board_name".into(), &[Unreadable], "boardName", false),
    ] {
        for &damage in damages {
            let host = machine();
            let mut expected = host.value(part);
            let damaged = if expected.is_array() { &mut expected[0] } else { &mut expected };
            *damaged = without(damaged, unknown);
            if is_uncertain {
                damaged["uncertain"] = json!(true);
            }
            host.damage(&file, damage);
            let fact = host.fact(part);
            assert_eq!(*fact.value, expected, "{file}: {damage:?}");
            let [problem] = &fact.problems[..] else { panic!("{file}: {:?}", fact.problems) };
            assert!(problem.message.contains(&file), "{}", problem.message);
        }
    }
}

#[test]
fn a_disk_that_is_known_not_to_belong_is_left_out_whatever_else_is_damaged() {
    let host = machine();
    host.write("sys/block/sda/size", "0");
    host.damage("sys/block/sda/device", Damage::Unreadable);
    assert_eq!(host.value(Part::Disks), json!([machine().value(Part::Disks)[1]]));
}

#[test]
fn an_expression_has_the_healthy_hosts_answer_or_none() {
    let host = machine();
    let inputs = || {
        let parts = [Part::Pci, Part::Disks, Part::Dmi];
        let mut inputs = Inputs::default();
        inputs
            .set(Input::Host, expr::Value::map(parts.map(|it| (it.name(), host.fact(it).input()))));
        inputs
    };
    let healthy = inputs();
    for file in [&format!("{GPU}/class"), "sys/block/sda/size", "sys/class/dmi/id/board_name"] {
        host.damage(file, Damage::Unreadable);
    }
    let damaged = inputs();
    assert!(damaged == inputs() && damaged != healthy);
    let test = |source: &str, inputs: &Inputs| {
        let budget = &mut Budget::default();
        Expression::compile(source, Part::NAMES, budget).unwrap().test(inputs, budget)
    };
    for source in [
        "size(host.pci) == 2 && host.pci[1].class == '0200'",
        "host.pci.exists(d, d.vendor == '10de')",
        "host.pci.exists(d, d.class == '0200')",
        "host.pci.exists(d, d.class == '0302' && d.vendor == '1002')",
        "host.pci.all(d, d.class == '0302')",
        "host.pci.all(d, has(d.class) && 'class' in d && size(d) == 7)",
        "host.pci.filter(d, d.vendor == '8086').map(d, d.class) == ['0200']",
        "host.pci[0].exists(field, value, value == '10de' && field == 'vendor')",
        "host.dmi.sysVendor == 'Acme' || host.dmi.boardName == 'B2'",
        "host.disks.exists(d, d.sizeBytes > 0)",
        "host.disks.exists(d, d.transport == 'nvme')",
        "host.disks.all(d, d.rotational)",
        "host.disks.exists_one(d, d.transport == 'virtio')",
        "size(host.disks.filter(d, d.transport == 'virtio')) == 1",
    ] {
        assert_eq!(test(source, &damaged), Ok(test(source, &healthy).unwrap()), "{source}");
    }
    for source in [
        "host.pci.exists(d, d.class == '0302')",
        "!host.pci.exists(d, d.vendor == '10de' && d.class.startsWith('03'))",
        "host.pci.all(d, d.class != '0302')",
        "host.pci.exists(d, has(d.class) && d.class == '0302')",
        "host.pci.exists(d, d.?class.orValue('') == '0302')",
        "host.pci[?0].class.hasValue()",
        "host.pci.exists_one(d, d.class == '0200')",
        "'0302' in host.pci.map(d, d.class)",
        "host.pci[0].exists(field, value, value == '0302')",
        "host.pci[0] in host.pci",
        "host.dmi.boardName == ''",
        "host.dmi.?boardName.orValue('') == ''",
        "host.dmi == host.dmi",
        "size(host.disks) == 2",
        "host.disks[0].name == 'sda'",
        "host.disks == []",
        "host.?disks.orValue([]).size() == 0",
        "host.disks.exists(d, d.transport == 'sata')",
        "host.disks.all(d, d.transport == 'virtio')",
        "host.disks.exists_one(d, d.rotational)",
        "host.disks.exists(place, d, place == 1 && d.name == 'vda')",
        "size(host.disks.map(d, d.name)) == 2",
    ] {
        test(source, &healthy).unwrap();
        assert!(test(source, &damaged).expect_err(source).needs_unknown(), "{source}");
    }
}
