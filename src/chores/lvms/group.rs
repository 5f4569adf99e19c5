//! One object's marker and record for this node, and what can go wrong on the way to them.

use serde_json::json;

use super::{
    refusal::{Refusal, Why},
    wipe_record::{Record, State, Store, Unusable},
};
use crate::{
    chores::Workplace,
    cluster::Failure,
    model::OwnerId,
    snapshot::{Meta, Watched},
    sources::lvms::api::{MARKER, VolumeGroup},
};

/// The object, and where its record is.
pub struct Group {
    pub workplace: Workplace,
    pub meta: Meta,
    pub owner: OwnerId,
    pub store: Store,
}

/// Why an attempt ended early.
pub enum Halt {
    Refused(Vec<Refusal>),
    Unanswered(Failure),
    /// Another agent on this host has the lock.
    Locked,
    /// The Node's labels are about to change.
    Unsettled,
    /// The object or the Node is no longer as the watch showed it.
    Withdrawn,
}

/// Makes the record a finished one. False while another agent has the lock.
pub fn finish_record(store: &Store, name: &str, state: State) -> anyhow::Result<bool> {
    if store.read().is_ok_and(|record| record.is_some_and(|record| record.is_finished())) {
        return Ok(true);
    }
    let Some(lock) = store.lock()? else { return Ok(false) };
    let old = match store.read() {
        Ok(Some(record)) if record.is_finished() => return Ok(true),
        Ok(old) => old,
        Err(Unusable::Damaged(_)) => lock.set_aside().map(|()| None)?,
        Err(why) => anyhow::bail!("{}: {why}", store.path().display()),
    };
    // A `Wiped` record lists the erased devices, which are not known here, so write `Seen`.
    let state = if state == State::Wiped { State::Seen } else { state };
    lock.write(&Record::after(old, name, state)).map(|()| true)
}

impl Group {
    pub fn name(&self) -> String {
        format!("{}/{}", self.meta.namespace.as_deref().unwrap_or_default(), self.meta.name)
    }

    pub fn record(&self) -> Result<Option<Record>, Refusal> {
        let unusable =
            |why| format!("the record {} is of no use: {why}", self.store.path().display());
        self.store.read().map_err(|why| Why::State.because(unusable(why)))
    }

    /// The object of this name, as the API server has it at this moment.
    pub async fn read(&self) -> Result<Option<(Meta, VolumeGroup)>, Failure> {
        self.workplace.cluster.read(self.meta.namespace.as_deref(), &self.meta.name).await
    }

    pub async fn is_marked(&self) -> Result<bool, Failure> {
        Ok(self.read().await?.is_some_and(|(_, it)| it.marked.contains(&self.workplace.node_name)))
    }

    /// The value is short, because all nodes' markers share 256 KiB.
    pub async fn mark(&self, state: State, dry_run: bool) -> Result<(), Halt> {
        let value = if state == State::Seen { json!("restored") } else { json!(state) };
        let marker = format!("{MARKER}{}", self.workplace.node_name);
        let patch = json!({"metadata": {"uid": self.meta.uid, "annotations": {marker: value}}});
        let cluster = &self.workplace.cluster;
        match cluster.patch(&VolumeGroup::RESOURCE, &self.meta, &patch, dry_run).await {
            Ok(_) => Ok(()),
            Err(failure) if failure.is_stale() => Err(Halt::Withdrawn),
            Err(failure) if failure.is_refusal() => {
                Err(Why::Marker.because(format!("the API server refuses it: {failure}")).into())
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

impl From<Vec<Refusal>> for Halt {
    fn from(refusals: Vec<Refusal>) -> Self {
        Self::Refused(refusals)
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(vec![refusal])
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Unanswered(failure)
    }
}
