//! Lets a reader go on past an attribute that it cannot read, and keeps the reason.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::{
    model::Problem,
    snapshot::facts::{ABSENT, Fact, HOST_UNREADABLE, Part, UNCERTAIN},
};

/// What has gone wrong so far in reading a part, or one device of it.
#[derive(Default)]
pub struct ReadErrors {
    /// Each names a file.
    causes: Vec<String>,
    is_uncertain: bool,
    absent: Vec<&'static str>,
}

impl ReadErrors {
    /// For the value of a field. `None` means unknown.
    pub fn field<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.causes.push(format!("{error:#}"))).ok()
    }

    /// For the field `name`, which is empty and counts as absent where the kernel has no value.
    pub fn optional<T: Default>(
        &mut self,
        name: &'static str,
        result: Result<Option<T>>,
    ) -> Option<T> {
        let value = self.field(result)?;
        self.absent.extend(value.is_none().then_some(name));
        Some(value.unwrap_or_default())
    }

    /// Gives `object` its list of the fields that are absent.
    pub fn with_absent(&mut self, mut object: Value) -> Value {
        self.absent.sort_unstable();
        object[ABSENT] = std::mem::take(&mut self.absent).into();
        object
    }

    /// For an attribute that decides whether a device belongs in its list at all.
    pub fn criterion<T>(&mut self, result: Result<T>) -> Option<T> {
        self.is_uncertain |= result.is_err();
        self.field(result)
    }

    /// The list of the devices at `paths`. `read` gives nothing for one that does not belong in it.
    /// One that may not belong is marked as uncertain.
    pub fn each_device(
        &mut self,
        paths: Vec<PathBuf>,
        read: impl Fn(&Path, &mut Self) -> Option<Value>,
    ) -> Value {
        let read = |path: &PathBuf| {
            let mut own = Self::default();
            let mut device = read(path, &mut own)?;
            // One that was unplugged while it was read is simply gone.
            if matches!(path.try_exists(), Ok(false)) {
                return None;
            }
            if own.is_uncertain {
                device[UNCERTAIN] = true.into();
            }
            self.causes.extend(own.causes);
            Some(without_nulls(device))
        };
        paths.iter().filter_map(read).collect()
    }

    /// It has one problem at most, or a fault that all devices share would fill the log.
    pub fn into_fact(self, part: Part, value: Value) -> Fact {
        let Some(first) = self.causes.first() else { return value.into() };
        let more = match self.causes.len() {
            1 => String::new(),
            all => format!(" It is the first of {all} such faults."),
        };
        let message = format!(
            "Cannot read all of {part}, so the keys that depend on what is missing stay as they \
             are: {first}.{more} Check the device, and that the agent may read that file."
        );
        let problem = Problem::new(None, HOST_UNREADABLE, None, message);
        Fact::incomplete(part, without_nulls(value), problem)
    }
}

/// `json!` writes an unknown field as null, and a fact leaves such a field out.
fn without_nulls(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    value
}
