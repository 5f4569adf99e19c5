//! The kernel's announcements of devices and modules, which take no privilege to hear. One is only
//! a reason to read sysfs again, so it does not matter who sent it.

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

pub struct Uevents {
    /// Each read gives one message.
    socket: Receiver,
    subsystem: &'static str,
}

impl Uevents {
    pub fn new(subsystem: &'static str) -> io::Result<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let protocol = SockProtocol::NetlinkKObjectUEvent;
        let socket = socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, KERNEL_GROUP))?;
        Ok(Self { socket: Receiver::from_owned_fd_unchecked(socket)?, subsystem })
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

    /// Takes one uevent, and says whether it concerns the subsystem.
    fn receive(&self) -> io::Result<bool> {
        let mut message = [0; 4096];
        let length = self.socket.try_read(&mut message)?;
        Ok(concerns(&String::from_utf8_lossy(&message[..length]), self.subsystem))
    }
}

fn concerns(message: &str, subsystem: &str) -> bool {
    let fields = || message.split('\0');
    fields().any(|field| field.strip_prefix("SUBSYSTEM=") == Some(subsystem))
        && !fields().any(|field| NOISE.iter().any(|start| field.starts_with(start)))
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
        assert_eq!(concerns(&message, wanted), expected, "{path}");
    }
}
