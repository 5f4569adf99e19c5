//! Whether the node has a GPU, by Node Feature Discovery's labels or by its own PCI devices.

use serde::Serialize;

use crate::{
    model::{Key, OwnerId, settings::choices},
    plan::NodeView,
    snapshot::facts::Part,
    sources::Context,
};

/// How a node knows that it has a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Detect {
    #[default]
    Labels,
    Pci,
}

choices!(Detect);

impl Detect {
    /// None while that is unknown. `label` gives the value of one of [`gpu_labels`].
    pub(super) fn has_gpu<'a>(
        self,
        context: &Context<'_>,
        label: impl Fn(&Key) -> Option<&'a str>,
    ) -> Option<bool> {
        match self {
            Self::Labels => Some(gpu_labels().iter().any(|it| label(it) == Some("true"))),
            Self::Pci => {
                let devices = context.snapshot.host(Part::Pci)?.value.as_array()?;
                let any = |answer| devices.iter().any(|device| is_gpu(device) == answer);
                if any(Some(true)) { Some(true) } else { (!any(None)).then_some(false) }
            }
        }
    }

    pub(super) fn why_no_gpu(self) -> &'static str {
        match self {
            Self::Labels => "No label of Node Feature Discovery says that the node has a GPU.",
            Self::Pci => "None of the node's PCI devices is an NVIDIA GPU.",
        }
    }
}

/// The value of one of [`gpu_labels`]. What the nfd source claims counts at once, so both share one
/// write, and a label that it is about to repair is never missed.
pub fn gpu_label<'a>(view: &NodeView<'a>, label: &Key) -> Option<&'a str> {
    let is_nfd = |owner: &OwnerId| owner.kind().ends_with(".nfd.k8s-sigs.io");
    view.claimed(label, is_nfd).or(view.node().get(label))
}

/// Those by which Node Feature Discovery says that there is a GPU.
pub fn gpu_labels() -> [Key; 3] {
    ["10de", "0300_10de", "0302_10de"]
        .map(|device| Key::label(&format!("feature.node.kubernetes.io/pci-{device}.present")))
}

/// None if that depends on a field of the PCI device that could not be read.
fn is_gpu(device: &serde_json::Value) -> Option<bool> {
    let is_nvidia = device["vendor"].as_str().map(|vendor| vendor == "10de");
    let is_display = device["class"].as_str().map(|class| matches!(class, "0300" | "0302"));
    match (is_nvidia, is_display) {
        (Some(false), _) | (_, Some(false)) => Some(false),
        _ => is_nvidia.and(is_display),
    }
}
