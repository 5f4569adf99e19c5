//! Lets a reader go on past an attribute that it cannot read, and keeps the reason.

use anyhow::Result;
use serde_json::Value;

use super::{Fact, HOST_UNREADABLE, Part, UNCERTAIN};
use crate::model::Problem;

/// What could be read of a part, or of one device.
pub struct Reading {
    value: Value,
    /// Why the rest could not. Each names a file.
    causes: Vec<String>,
}

/// What has gone wrong so far in reading one object.
#[derive(Default)]
pub struct Gaps {
    causes: Vec<String>,
    is_uncertain: bool,
}

impl Gaps {
    /// For the value of a field. `None` means unknown.
    pub fn field<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.causes.push(format!("{error:#}"))).ok()
    }

    /// For an attribute that decides whether a device belongs in its list at all.
    pub fn criterion<T>(&mut self, result: Result<T>) -> Option<T> {
        self.is_uncertain |= result.is_err();
        self.field(result)
    }

    /// `object` has null for each unknown field, and those are left out.
    pub fn finish(self, mut object: Value) -> Reading {
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
            fields.extend(self.is_uncertain.then(|| (UNCERTAIN.to_owned(), true.into())));
        }
        Reading { value: object, causes: self.causes }
    }
}

impl Reading {
    /// It has one problem at most, or a fault that all devices share would fill the log.
    pub fn into_fact(self, part: Part) -> Fact {
        let Some(first) = self.causes.first() else { return self.value.into() };
        let more = match self.causes.len() {
            1 => String::new(),
            all => format!(" It is the first of {all} such faults."),
        };
        let message = format!(
            "Cannot read all of {part}, so the keys that depend on what is missing stay as they \
             are: {first}.{more} Check the device, and that the agent may read that file."
        );
        Fact::incomplete(part, self.value, Problem::new(None, HOST_UNREADABLE, None, message))
    }
}

impl From<Value> for Reading {
    fn from(value: Value) -> Self {
        Self { value, causes: Vec::new() }
    }
}

/// A list of devices.
impl FromIterator<Self> for Reading {
    fn from_iter<I: IntoIterator<Item = Self>>(devices: I) -> Self {
        let (values, causes): (Vec<_>, Vec<_>) =
            devices.into_iter().map(|device| (device.value, device.causes)).unzip();
        Self { value: values.into(), causes: causes.concat() }
    }
}
