//! What is kept of an LVMVolumeGroup.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path},
    sync::Arc,
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    model::{Key, Node, bookkeeping},
    snapshot::{self, Resource, Watched},
    sources::selector::NodeSelector,
};

/// A node's name follows each of these.
pub const MARKER: &str = "wiped.devices.lvms.openshift.io/";
pub const FINALIZER: &str = "cleanup.vgmanager.node.topolvm.io/";
/// Upstream gives this LVM tag to each volume group that it makes, and sees no group without it.
pub const TAG: &str = "lvms";
const MOST_PATHS: usize = 256;

/// The markers are kept and swept even where the spec cannot be read.
#[derive(Deserialize)]
#[serde(from = "Wire")]
pub struct VolumeGroup {
    /// The nodes that have a marker.
    pub marked: Arc<BTreeSet<String>>,
    pub spec: Result<Spec, String>,
}

impl Watched for VolumeGroup {
    const RESOURCE: Resource = Resource {
        group: "lvm.topolvm.io",
        versions: &["v1alpha1"],
        kind: "LVMVolumeGroup",
        plural: "lvmvolumegroups",
    };
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    node_selector: Option<NodeSelector>,
    #[serde(rename = "deviceSelector")]
    pub to_wipe: Paths,
}

/// The paths to be wiped, the required ones first. There are none without the force flag.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "DeviceSelector")]
pub struct Paths(pub Vec<Listed>);

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub path: String,
    pub optional: bool,
}

impl Listed {
    /// A `..` could lead out of what a glob in `wipe.allow` seems to say.
    pub fn is_plain(&self) -> bool {
        let path = Path::new(&self.path);
        path.is_absolute() && !path.components().any(|part| part == Component::ParentDir)
    }
}

impl Spec {
    pub fn selects<'a>(
        &self,
        name: &'a str,
        label: impl Fn(&Key) -> Option<&'a str>,
    ) -> Result<bool, &str> {
        self.node_selector.as_ref().map_or(Ok(true), |selector| selector.selects(name, label))
    }

    pub fn labels_read(&self) -> impl Iterator<Item = &Key> {
        self.node_selector.iter().flat_map(NodeSelector::keys)
    }

    /// Whether it asks for a wipe on the Node as that is stored. A label that is only planned
    /// is not enough to erase a disk.
    pub fn wipes_on(&self, name: &str, node: &Node) -> bool {
        let label = |key: &Key| node.get(key).filter(|_| !bookkeeping::contains(key));
        !self.to_wipe.0.is_empty() && self.selects(name, label) == Ok(true)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceSelector {
    paths: Vec<String>,
    optional_paths: Vec<String>,
    force_wipe_devices_and_destroy_all_data: bool,
}

impl TryFrom<DeviceSelector> for Paths {
    type Error = String;

    fn try_from(selector: DeviceSelector) -> Result<Self, String> {
        if !selector.force_wipe_devices_and_destroy_all_data {
            return Ok(Self::default());
        }
        let required = selector.paths.into_iter().map(|path| Listed { path, optional: false });
        let optional = selector.optional_paths.into_iter();
        let all: Vec<_> =
            required.chain(optional.map(|path| Listed { path, optional: true })).collect();
        match all.len() {
            0..=MOST_PATHS => Ok(Self(all)),
            paths => Err(format!("it lists {paths} paths, and the limit is {MOST_PATHS}")),
        }
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    annotations: BTreeMap<String, IgnoredAny>,
}

impl From<Wire> for VolumeGroup {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let marked = metadata.annotations.keys().filter_map(|key| key.strip_prefix(MARKER));
        Self {
            marked: Arc::new(marked.map(str::to_owned).collect()),
            spec: spec.map_or_else(|| Ok(Spec::default()), |json| snapshot::read(json.get())),
        }
    }
}
