//! The host's present boot, and which of the cluster's reports about the node are older than it.
//!
//! After a reboot, the Node's status and its pods' readiness stay as they were until the kubelet
//! reports again. A start-up taint must not be lifted on their word.

use jiff::Timestamp;

use super::NodeStatus;
use crate::{model::Node, plan::Ledger};

/// Outside the agent nothing is known of it, and every report is taken as it stands.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    pub id: Option<String>,
    /// When the kernel started.
    pub time: Option<Timestamp>,
    /// When the agent started, which stands in for `time` after a reboot if that cannot be read.
    pub agent_start: Option<Timestamp>,
    /// The kubelet has not been Ready for long, so it may have yet to correct its pods' readiness.
    pub kubelet_is_starting: bool,
}

impl Boot {
    /// The boot before, while a start-up taint waits because of the reboot.
    fn earlier<'a>(&self, ledger: &'a Ledger) -> Option<&'a str> {
        ledger.owners.values().find_map(|entry| entry.earlier_boot(self.id.as_deref()))
    }

    /// Whether the kubelet has yet to report in this boot. Another ID alone does not say so: where
    /// the node is itself a container, the kubelet and a pod are shown different ones for good.
    pub fn outdates(&self, status: &NodeStatus, ledger: &Ledger) -> bool {
        let (Some(own), Some(reported)) = (&self.id, &status.boot_id) else { return false };
        let earlier = self.earlier(ledger);
        own != reported
            && match self.time.zip(status.heartbeat) {
                Some((boot, heartbeat)) => heartbeat < boot || earlier == Some(reported),
                None => earlier.is_some(),
            }
    }

    /// A report from before this time may be of another boot. None once the kubelet, and the
    /// programs that start with it, have had time to correct theirs.
    pub fn reports_count_from(&self, ledger: &Ledger) -> Option<Timestamp> {
        let boot = self.time.or(self.earlier(ledger).and(self.agent_start));
        boot.filter(|_| self.kubelet_is_starting)
    }

    /// The same for a pod, which may also have become Ready on an earlier Node of this name.
    pub fn pods_count_from(&self, node: &Node, ledger: &Ledger) -> Option<Timestamp> {
        self.reports_count_from(ledger).max(node.created().filter(|_| self.kubelet_is_starting))
    }
}
