//! The cleanup finalizer, which all agents share. It makes `kubectl delete` return only once no
//! node has the owner's keys.

use std::time::Duration;

use super::{Chore, Meta, Resource, Snapshot, Watched};
use crate::model::{OwnerId, settings::Timeout};

pub const NAME: &str = "nodeward.dev/cleanup";
pub const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(300));

/// The chore: owners that are to get the finalizer or, if they are terminating, to lose it.
pub struct Finalizers(pub Vec<Finalizer>);

#[derive(Clone, Debug, PartialEq)]
pub struct Finalizer {
    pub resource: Resource,
    pub meta: Meta,
    /// How long a deletion waits for nodes that still have the keys.
    pub timeout: Duration,
}

impl Chore for Finalizers {}

impl Finalizers {
    /// A finalizer that exists is removed in its time even where none is `wanted`.
    pub fn due<T: Watched>(snapshot: &Snapshot, wanted: bool, timeout: Timeout) -> Option<Self> {
        let due = snapshot.all::<T>()?.into_iter().map(|owner| owner.meta).filter(|meta| {
            if meta.is_terminating() { is_on(meta) } else { wanted && !is_on(meta) }
        });
        let (resource, timeout) = (T::RESOURCE, timeout.0);
        Some(Self(due.map(|meta| Finalizer { resource, meta: meta.clone(), timeout }).collect()))
    }
}

impl Finalizer {
    pub fn owner(&self) -> OwnerId {
        self.resource.owner(&self.meta)
    }
}

pub fn is_on(owner: &Meta) -> bool {
    owner.finalizers.iter().any(|name| name == NAME)
}
