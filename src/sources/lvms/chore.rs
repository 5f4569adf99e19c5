//! The chore of this source: keep this node's marker on each LVMVolumeGroup, and wipe for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    DeviceGlob, Lvms, WIPED_DEVICES,
    api::{FINALIZER, Listed},
};
use crate::{
    model::{Key, Node, Problem, syntax},
    snapshot::{Chore, ChoreResult, Meta},
};

pub struct Markers {
    pub settings: Lvms,
    pub groups: Vec<(MarkedGroup, LocalGroup)>,
    /// Whether the watch says that our own Node does not exist.
    pub node_is_gone: bool,
}

impl Chore for Markers {
    fn evident_result(&self, node: &Node) -> Option<ChoreResult> {
        let annotation = node.get(&Key::annotation(WIPED_DEVICES));
        let mut wiped: BTreeMap<String, Wiped> =
            annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let statuses = self.groups.iter().map(|(MarkedGroup { meta, .. }, local)| {
            let phase = if local.marked { Phase::Marked } else { Phase::Pending };
            (meta.uid.clone(), MarkerStatus { phase, wiped: wiped.remove(&*meta.name), done: None })
        });
        Some(Arc::new(statuses.collect::<MarkerStatuses>()))
    }
}

/// An object as every agent sees it.
#[derive(Clone)]
pub struct MarkedGroup {
    pub meta: Meta,
    pub marked: Arc<BTreeSet<String>>,
}

impl MarkedGroup {
    /// The nodes that have a marker or a finalizer here. What cannot be a Node's name is left alone.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        let finalizers = self.meta.finalizers.iter().filter_map(|f| f.strip_prefix(FINALIZER));
        self.marked.iter().map(String::as_str).chain(finalizers).filter(|n| syntax::is_dns_name(n))
    }
}

/// An object as it concerns this node. Other nodes' markers do not change it.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalGroup {
    pub generation: i64,
    pub marked: bool,
    pub node_exists: bool,
    /// Only for a live object that selects this node and has the force flag.
    pub request: Option<WipeRequest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WipeRequest {
    pub paths: Vec<Listed>,
    pub other_groups: BTreeSet<Arc<str>>,
    pub allow: Vec<DeviceGlob>,
    pub paused: bool,
}

/// The chore's result, by the object's UID.
pub type MarkerStatuses = BTreeMap<String, MarkerStatus>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MarkerStatus {
    pub phase: Phase,
    pub wiped: Option<Wiped>,
    /// The last state of the object for which all was done that can be.
    pub done: Option<LocalGroup>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Pending,
    /// The marker is there, and `wiped` says whether that was our doing.
    Marked,
    /// There is no marker. With no problems, none is needed.
    Examined { generation: i64, problems: Vec<Problem> },
}

/// One group's part of the Node's annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wiped {
    pub devices: Vec<String>,
    pub time: Timestamp,
}
