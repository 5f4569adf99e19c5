//! What this source asks of the chores that keep markers and wipe disks, and what they answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Lvms, api::Listed};
use crate::{model::Problem, snapshot::Meta};

/// What the source asks for.
pub struct Charge<'a> {
    pub settings: &'a Lvms,
    pub groups: Vec<(Shared, Duty)>,
}

/// An object as every agent sees it.
#[derive(Clone)]
pub struct Shared {
    pub meta: Meta,
    pub marked: Arc<BTreeSet<String>>,
}

/// An object as it concerns this node. Other nodes' markers do not change it.
#[derive(Clone, Debug, PartialEq)]
pub struct Duty {
    pub generation: i64,
    pub marked: bool,
    pub node_exists: bool,
    /// Only for a live object that selects this node and has the force flag.
    pub order: Option<Order>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub paths: Vec<Listed>,
    pub other_groups: BTreeSet<Arc<str>>,
    pub paused: bool,
}

/// By the object's UID.
pub type Standings = BTreeMap<String, Standing>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub outcome: Outcome,
    pub wiped: Option<Wiped>,
    /// The last duty for which all was done that can be.
    pub done: Option<Duty>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Outcome {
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
