//! A value that may be missing.

use super::{Function, global, method};
use crate::expr::{error::Fault, value::Val};

pub const FUNCTIONS: &[Function] = &[
    global("optional.none", 0..=0, |_, _| Ok(Val::Optional(None))),
    global("optional.of", 1..=1, |arguments, budget| {
        Val::optional(arguments.first().cloned(), budget)
    }),
    global("optional.ofNonZeroValue", 1..=1, |arguments, budget| {
        Val::optional(arguments.first().filter(|value| !is_zero(value)).cloned(), budget)
    }),
    method("hasValue", 1..=1, |arguments, _| match arguments {
        [Val::Optional(value)] => Ok(Val::Bool(value.is_some())),
        _ => Err(Fault::Mismatch),
    }),
    method("value", 1..=1, |arguments, _| match arguments {
        [Val::Optional(value)] => Ok(value.as_deref().ok_or("the optional is empty")?.clone()),
        _ => Err(Fault::Mismatch),
    }),
];

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) => true,
        Val::String(text) => text.is_empty(),
        Val::List(items) => items.is_empty(),
        Val::Map(map) => map.entries().is_empty(),
        other => other.double() == Some(0.0),
    }
}
