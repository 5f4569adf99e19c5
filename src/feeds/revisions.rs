//! Tells a write of an object's status from an edit, by its metadata alone. Each status write
//! reaches every agent, and must cost none of them a parse of the spec or a pass.

use std::collections::BTreeMap;

use crate::snapshot::{Meta, Place, Query};

/// What one watch has seen last of each object. None for a kind whose status may be read.
pub struct Revisions(Option<BTreeMap<Place, Revision>>);

/// The part of [`Meta`] that changes in an object's life, other than its version.
#[derive(PartialEq)]
struct Revision {
    generation: i64,
    is_terminating: bool,
    finalizers: Box<[String]>,
}

impl From<&Meta> for Revision {
    fn from(meta: &Meta) -> Self {
        let finalizers = meta.finalizers.as_slice().into();
        Self { generation: meta.generation, is_terminating: meta.is_terminating(), finalizers }
    }
}

impl Revisions {
    pub fn of(query: &Query) -> Self {
        Self(query.reads_spec_only().then(BTreeMap::new))
    }

    /// Whether nothing that is read of the object has changed since it was noted.
    pub fn has(&self, meta: &Meta) -> bool {
        self.0.as_ref().is_some_and(|seen| seen.get(&meta.place()) == Some(&meta.into()))
    }

    pub fn note(&mut self, meta: &Meta) {
        if let Some(seen) = &mut self.0 {
            seen.insert(meta.place(), meta.into());
        }
    }

    pub fn forget(&mut self, meta: &Meta) {
        if let Some(seen) = &mut self.0 {
            seen.remove(&meta.place());
        }
    }
}
