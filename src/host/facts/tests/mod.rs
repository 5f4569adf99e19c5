//! The readers, on trees made for the purpose.

mod cpu;
mod feature_files;
mod kernel;
mod local;
mod mutations;
mod read_errors;
mod readers;

use serde_json::Value;

use super::{Part, fixture::*};

/// `fields` are separated by spaces.
fn without(object: &Value, fields: &str) -> Value {
    let mut object = object.as_object().unwrap().clone();
    object.retain(|name, _| !fields.split(' ').any(|field| field == name));
    object.into()
}
