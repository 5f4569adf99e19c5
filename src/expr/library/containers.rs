//! Looking into lists, maps and strings alike.

use super::{Function, global, method, mismatch, strings};
use crate::expr::{
    budget::Budget,
    compare::position,
    error::Fault,
    tree::Access,
    value::{Computed, Val},
};

pub const FUNCTIONS: &[Function] = &[
    global("size", 1..=1, size),
    method("size", 1..=1, size),
    method("indexOf", 2..=3, |arguments, budget| match arguments {
        [Val::List(items), wanted] => Ok(place(position(items.iter(), wanted, budget)?)),
        _ => strings::index_of(arguments, budget).map(place),
    }),
    method("lastIndexOf", 2..=3, |arguments, budget| match arguments {
        [Val::List(items), wanted] => {
            let from_end = position(items.iter().rev(), wanted, budget)?;
            Ok(place(from_end.map(|from_end| items.len() - 1 - from_end)))
        }
        _ => strings::last_index_of(arguments, budget).map(place),
    }),
    method("reverse", 1..=1, |arguments, budget| match arguments {
        [Val::List(items)] => {
            budget.items(items.len())?;
            Ok(Val::List(items.iter().rev().cloned().collect()))
        }
        [Val::String(text)] => {
            budget.spend(text.len() / 4)?;
            Val::string(&String::from_iter(text.chars().rev()), budget)
        }
        _ => Err(Fault::Mismatch),
    }),
];

fn size(arguments: &[Val], _: &mut Budget) -> Computed {
    Ok(Val::count(match arguments {
        [Val::String(text)] => text.chars().count(),
        [Val::List(items)] => items.len(),
        [Val::Map(map)] => map.entries().len(),
        _ => return Err(Fault::Mismatch),
    }))
}

fn place(found: Option<usize>) -> Val {
    found.map_or(Val::Int(-1), Val::count)
}

pub fn access(how: Access, container: &Val, key: &Val, budget: &mut Budget) -> Computed {
    let (how, container) = match (how, container) {
        (Access::In, Val::List(items)) => {
            return Ok(Val::Bool(position(items.iter(), key, budget)?.is_some()));
        }
        (Access::In, Val::Map(_)) => (how, container),
        (Access::In, _) => return Err(mismatch("in", &[key.clone(), container.clone()])),
        // Once a chain is optional, the rest of it is.
        (_, Val::Optional(inner)) => {
            let how = if how == Access::Has { how } else { Access::Optional };
            (how, inner.as_deref().unwrap_or(&Val::Null))
        }
        _ => (how, container),
    };
    let found = match container {
        Val::Map(map) => map.get(key, budget)?,
        Val::List(items) => match key.double().filter(|index| index.fract() == 0.0) {
            Some(index) => items.get(index as usize).filter(|_| index >= 0.0),
            None => return Err(format!("a list has no key {}", key.as_key()).into()),
        },
        _ => None,
    };
    match (how, found) {
        (Access::Has | Access::In, _) => Ok(Val::Bool(found.is_some())),
        (Access::Optional, _) => Val::optional(found.cloned().map(Val::known).transpose()?, budget),
        (Access::Required, Some(value)) => Ok(value.clone()),
        (Access::Required, None) => Err(Fault::Other(match container {
            Val::Map(_) => format!("no such key {}", key.as_key()),
            Val::List(items) => format!("no index {} in a list of {}", key.as_key(), items.len()),
            other => format!("no key {} in a value of type {}", key.as_key(), other.kind()),
        })),
    }
}
