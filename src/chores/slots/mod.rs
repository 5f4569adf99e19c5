//! Takes and gives back this node's slots. `docs/internals/slots.md` says why the bound holds.
//!
//! The agent tells the [`keeper`] what its plan needs. [`state`] chooses each request, from the
//! node's own slots in [`holdings`] and from the others' in [`waiting`].

#[cfg(target_os = "linux")]
mod holdings;
#[cfg(target_os = "linux")]
mod keeper;
#[cfg(target_os = "linux")]
mod state;
#[cfg(target_os = "linux")]
mod waiting;

use serde::Deserialize;

#[cfg(target_os = "linux")]
pub use self::keeper::SlotKeeper;
use crate::{
    cluster::{Cluster, Detail, Failure, Selection},
    model::Semaphore,
    snapshot::slots::{self, Holder, RESOURCE, Settings, Slot},
};

/// The requests on Leases.
#[derive(Clone)]
pub struct Leases {
    pub cluster: Cluster,
    pub settings: Settings,
}

impl Leases {
    fn namespace(&self) -> &str {
        self.settings.namespace.as_str()
    }

    fn select(&self, labels: String) -> Selection<'_> {
        let all = self.cluster.select(RESOURCE, Detail::Whole).within(RESOURCE, self.namespace());
        Selection { labels: Some(labels), ..all }
    }

    /// Those that a label selector matches at this moment, and the version to watch from.
    pub async fn list(&self, labels: String) -> Result<(Vec<Slot>, String), Failure> {
        let mut all = Vec::new();
        let version =
            self.select(labels).list(|_, json| all.push(serde_json::from_str(json))).await?;
        Ok((all.into_iter().collect::<Result<_, _>>()?, version))
    }

    async fn create(
        &self,
        semaphore: &Semaphore,
        name: &str,
        node: &Holder,
    ) -> Result<Slot, Failure> {
        let lease = slots::lease(semaphore, name, node);
        Ok(Slot::deserialize(self.cluster.create(RESOURCE, Some(self.namespace()), &lease).await?)?)
    }

    pub async fn delete(&self, slot: &Slot) -> Result<(), Failure> {
        self.cluster.delete_exactly(RESOURCE, self.namespace(), &slot.name, &slot.uid).await
    }
}
