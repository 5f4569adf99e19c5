//! The host's facts under the hardened unit, and the unit that saves bootc's status.

use std::os::fd::AsRawFd;

use nix::sys::socket::{
    AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, sendto, socket,
};
use serde_json::json;
use testbed::isolated;

use crate::{
    support::*,
    systemd::{Host, NODE, layer},
};

const SAVED: &str = "/run/nodeward/bootc.json";

/// It reaches only the test's own network namespace, which the host shares.
fn announce_pci_device() {
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkKObjectUEvent);
    let socket = socket(family, SockType::Datagram, SockFlag::empty(), protocol).unwrap();
    let message = b"add@/devices/gpu\0ACTION=add\0DEVPATH=/devices/gpu\0SUBSYSTEM=pci\0";
    sendto(socket.as_raw_fd(), message, &NetlinkAddr::new(0, 1), MsgFlags::empty()).unwrap();
}

#[test]
fn the_hardened_unit_knows_every_part_and_hears_of_hardware() {
    isolated(|| {
        let sources = json!({"nvidia": {"mode": "enforce", "detect": "pci"}});
        let host = Host::boot(&layer(&[]), sources.clone(), &[]);
        let write = |path: &str, text: &str| host.booted.write(path, text).unwrap();
        let unit = |name: &str, text: &str| write(&format!("/etc/systemd/system/{name}"), text);

        // Stand-ins for bootc and its targets.
        write("/usr/bin/bootc", "#!/bin/sh\n[ \"$*\" = 'status --json' ] && cat /srv/status");
        write("/srv/status", BOOTC_STATUS);
        unit("bootc-status-updated-onboot.target", "[Unit]");
        unit("bootc-status-updated.target", "[Unit]\nStopWhenUnneeded=yes");
        host.sh("chmod +x /usr/bin/bootc; systemctl daemon-reload");
        host.sh("systemd-analyze verify --recursive-errors=no nodeward-bootc.service");
        host.sh("systemctl start bootc-status-updated-onboot.target");
        assert_eq!(host.sh(&format!("stat -c %a /run/nodeward {SAVED}")), "755\n644");

        write("/etc/nodeward/facts.d/site", "rack=r1\n");
        unit("facts.service", &host.sh("cat /usr/lib/systemd/system/nodeward.service"));
        unit(
            "facts.service.d/print.conf",
            "[Service]\nType=oneshot\nExecStart=\nExecStart=/usr/bin/nodeward facts\n\
             StandardOutput=file:/srv/facts\nStandardError=journal",
        );
        let facts = host.sh("systemctl daemon-reload; systemctl start facts; cat /srv/facts");
        assert_knows_every_part(&facts.parse().unwrap());

        let update = "systemctl start bootc-status-updated.target";
        host.sh(&format!("sed -i s/2222/3333/ /srv/status; {update}; grep 3333 {SAVED}"));
        assert_eq!(host.sh(&format!("rm /srv/status; {update}; ls -A /run/nodeward")), "");

        host.plane.install("nvidia").unwrap();
        let api = &host.plane.api;
        api.register(NODE, json!({}), json!([])).unwrap();
        api.apply(include_str!("../../examples/nvidia-cluster-policy.yaml")).unwrap();
        write("/etc/nodeward/config.yaml", &json!({"sources": sources}).to_string());
        unit("nodeward.service.d/pci.conf", "[Service]\nBindPaths=/srv/pci:/sys/bus/pci/devices");
        for (file, id) in [("vendor", "0x10de"), ("device", "0x2331"), ("class", "0x030200")] {
            write(&format!("/srv/pci/0000:3b:00.0/{file}"), id);
        }
        host.bootstrap();
        host.sh("systemctl daemon-reload; systemctl restart nodeward");
        let await_gpu = |present: &str| {
            let label = "nvidia.com/gpu.present";
            api.await_node(NODE, present, |n| n["metadata"]["labels"][label] == present).unwrap();
        };
        await_gpu("true");
        for (from, to, present) in [("pci/*", "", "false"), ("0000*", "pci", "true")] {
            host.sh(&format!("mv /srv/{from} /srv/{to}"));
            announce_pci_device();
            await_gpu(present);
        }
        assert!(!host.sh("journalctl -u nodeward").contains("Cannot hear"));
    })
    .unwrap();
}
