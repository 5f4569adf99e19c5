//! The readers, on trees made for the purpose.

mod cpu;
mod feature_files;
mod kernel;
mod local;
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

/// With a few bytes replaced, added or taken out.
fn mutated(text: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let place = random.usize(..bytes.len());
        let new = Vec::from_iter(random.bool().then(|| random.u8(..)));
        bytes.splice(place..place + random.usize(..2), new);
    }
    bytes
}
