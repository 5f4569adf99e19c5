//! Why a wipe does not happen, and what to do about it.

use std::{fmt::Display, path::Path};

use crate::{
    model::{OwnerId, Problem, Reason},
    sources::lvms::api::TAG,
};

/// The most refusals that one message names.
const MOST_CAUSES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    Missing,
    NotAllowed,
    Busy,
    Unfit,
    Untagged,
    Unreadable,
    Changed,
    Failed,
    Lapsed,
    State,
    Marker,
    LongName,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub why: Why,
    /// A clause that names the device or the file.
    pub cause: String,
}

impl Why {
    pub fn because(self, cause: impl Display) -> Refusal {
        Refusal { why: self, cause: format!("{cause:#}").trim_end_matches('.').to_owned() }
    }

    pub fn reason(self) -> Reason {
        Reason::local(match self {
            Self::Missing => "DeviceMissing",
            Self::NotAllowed => "DeviceNotAllowed",
            Self::Busy => "DeviceBusy",
            Self::Unfit => "DeviceUnfit",
            Self::Untagged => "VolumeGroupUntagged",
            Self::Unreadable => "DeviceUnreadable",
            Self::Changed => "DeviceChanged",
            Self::Failed | Self::Lapsed => "WipeFailed",
            Self::State => "StateUnusable",
            Self::Marker => "MarkerRefused",
            Self::LongName => "NodeNameTooLong",
        })
    }

    fn cure(self, record: &Path) -> String {
        match self {
            Self::Missing => "Attach it, or move it to optionalPaths.".into(),
            Self::NotAllowed => {
                "If its data may be destroyed, add it to the agent's sources.lvms.wipe.allow."
                    .into()
            }
            Self::Busy => "If its data may be destroyed, stop what uses it.".into(),
            Self::Unfit => "Correct the object's paths, or prepare the device by hand.".into(),
            Self::Untagged => format!(
                "To hand the group and its data to LVM Storage, run `vgchange --addtag {TAG}` with \
                 its name on the node. Otherwise list other devices and rename one of the two, or \
                 remove the group with vgremove."
            ),
            Self::Unreadable => "The agent needs root, the host's /dev and /sys under hostRoot, \
                util-linux and lvm: the chart's device access gives a pod those, and the wiping \
                drop-in gives them to the unit."
                .into(),
            Self::Changed => format!(
                "To keep the data, set this node's marker by hand. To destroy it, delete {}.",
                record.display()
            ),
            Self::Failed => "Check the device, or erase what is left by hand.".into(),
            Self::Lapsed => "Check how fast the API server and the device answer.".into(),
            Self::State => "Give the agent a stateDir that it can write, with room. Delete a \
                damaged record only if the devices may be wiped."
                .into(),
            Self::Marker => "Let the agent patch the object, or remove the cause that the server \
                names; `nodeward cleanup --departed` makes room."
                .into(),
            Self::LongName => "Register the node under a shorter name.".into(),
        }
    }
}

/// One problem for each kind of refusal. `record` is where the owner's record is kept.
pub fn problems(owner: &OwnerId, mut refusals: Vec<Refusal>, record: &Path) -> Vec<Problem> {
    refusals.sort_by_key(|refusal| refusal.why);
    let problem = |alike: &[Refusal]| {
        let why = alike[0].why;
        let causes: Vec<_> = alike.iter().take(MOST_CAUSES).map(|r| r.cause.as_str()).collect();
        let more = if alike.len() > MOST_CAUSES { "; and more" } else { "" };
        let message = format!(
            "{owner} gets no marker for this node, and nothing further is wiped: {}{more}. {}",
            causes.join("; "),
            why.cure(record)
        );
        Problem::new(Some(owner), why.reason(), None, message)
    };
    refusals.chunk_by(|a, b| a.why == b.why).map(problem).collect()
}
