//! The kernel's announcements of devices, modules and links, which take no privilege to hear. One
//! is only a reason to read sysfs again, so it does not matter who sent it.

use std::{
    io::{self, ErrorKind},
    os::fd::AsRawFd,
};

use nix::sys::socket::{
    AddressFamily, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, socket,
};
use tokio::net::unix::pipe::Receiver;

/// The netlink group of the kernel's own uevents. udev repeats them to another.
const KERNEL_GROUP: u32 = 1;
/// Every pod that starts or stops makes some of these.
const NOISE: [&str; 2] = ["DEVPATH=/devices/virtual/net/", "DEVPATH=/devices/virtual/block/"];
/// The routing socket's group for network links. A change of state or of MTU makes no uevent.
const LINK_GROUP: u32 = nix::libc::RTMGRP_LINK as u32;

#[derive(Clone, Copy)]
pub enum Topic {
    /// Those of this subsystem, less the virtual ones that come and go with pods.
    Devices(&'static str),
    AnyDevices(&'static str),
    /// Network links, less the veths that come and go with pods.
    Links,
    AnyLinks,
}

pub struct Uevents {
    /// Each read gives one message.
    socket: Receiver,
    topic: Topic,
}

impl Uevents {
    pub fn new(topic: Topic) -> io::Result<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let (protocol, group) = match topic {
            Topic::Links | Topic::AnyLinks => (SockProtocol::NetlinkRoute, LINK_GROUP),
            _ => (SockProtocol::NetlinkKObjectUEvent, KERNEL_GROUP),
        };
        let socket = socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, group))?;
        Ok(Self { socket: Receiver::from_owned_fd_unchecked(socket)?, topic })
    }

    pub async fn changed(&self) {
        while self.socket.readable().await.is_ok() {
            // Any other error is an overflow, in which one that matters may have been lost.
            if self.receive().unwrap_or_else(|error| error.kind() != ErrorKind::WouldBlock) {
                break;
            }
        }
    }

    pub fn drain(&self) {
        while self.receive().is_ok() {}
    }

    /// Takes one message, and says whether it concerns the topic.
    fn receive(&self) -> io::Result<bool> {
        let mut message = [0; 4096];
        let length = self.socket.try_read(&mut message)?;
        Ok(concerns(&message[..length], self.topic))
    }
}

fn concerns(message: &[u8], topic: Topic) -> bool {
    let text = String::from_utf8_lossy(message);
    let fields = || text.split('\0');
    let is_of = |subsystem| fields().any(|it| it.strip_prefix("SUBSYSTEM=") == Some(subsystem));
    let is_noise = || fields().any(|field| NOISE.iter().any(|start| field.starts_with(start)));
    match topic {
        Topic::Devices(subsystem) => is_of(subsystem) && !is_noise(),
        Topic::AnyDevices(subsystem) => is_of(subsystem),
        Topic::Links => {
            // The attribute that names a link's kind: its length, IFLA_INFO_KIND and the name.
            let veth = [&9_u16.to_ne_bytes()[..], &1_u16.to_ne_bytes(), b"veth\0"].concat();
            !message.windows(veth.len()).any(|bytes| bytes == veth)
        }
        Topic::AnyLinks => true,
    }
}

#[test]
fn only_real_devices_of_the_subsystem_are_a_reason_to_read() {
    for (path, of, wanted, expected) in [
        ("/module/vfio", "module", "module", true),
        ("/devices/pci0000:00/0000:00:03.0/net/eth0", "net", "net", true),
        ("/devices/pci0000:00/0000:00:03.0", "pci", "net", false),
        ("/devices/virtual/net/veth1", "net", "net", false),
        ("/devices/virtual/block/dm-3", "block", "block", false),
        ("/devices/virtual/nvme-subsystem/nvme-subsys0/nvme0n1", "block", "block", true),
    ] {
        let message = format!("add@{path}\0ACTION=add\0DEVPATH={path}\0SUBSYSTEM={of}\0SEQNUM=7\0");
        assert_eq!(concerns(message.as_bytes(), Topic::Devices(wanted)), expected, "{path}");
        assert_eq!(concerns(message.as_bytes(), Topic::AnyDevices(wanted)), of == wanted, "{path}");
    }
}

#[test]
fn a_message_that_concerns_real_devices_concerns_any() {
    let message = "add@/a\0«KEY№=1\0»DEVPATH=/devices«/a»\0SUBSYSTEM=net\0";
    crate::tests::Corpus::of([message]).check_bytes(|message| {
        let [real, any] = [Topic::Devices("net"), Topic::AnyDevices("net")];
        assert!(!concerns(message, real) || concerns(message, any));
        concerns(message, real) && concerns(message, Topic::Links)
    });
}
