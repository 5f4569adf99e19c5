//! Lists, and lists taken as sets.

use std::cmp::Ordering;

use super::{Function, global, method, operators::add};
use crate::expr::{
    budget::Budget,
    compare::{order, position, scalars},
    error::Fault,
    value::{Computed, Val},
};

pub const FUNCTIONS: &[Function] = &[
    method("sum", 1..=1, |arguments, budget| {
        let items = walked(arguments, budget)?;
        let zero = if matches!(items, [Val::Uint(_), ..]) { Val::Uint(0) } else { Val::Int(0) };
        items.iter().try_fold(zero, |sum, item| match item.double() {
            Some(_) => add(&[sum, item.clone()]),
            None => Err(format!("cannot sum a value of type {}", item.kind()).into()),
        })
    }),
    method("min", 1..=1, |arguments, budget| extreme(arguments, budget, Ordering::Less)),
    method("max", 1..=1, |arguments, budget| extreme(arguments, budget, Ordering::Greater)),
    method("isSorted", 1..=1, |arguments, budget| {
        for [a, b] in walked(arguments, budget)?.array_windows() {
            if order(a, b, budget)?.is_gt() {
                return Ok(Val::Bool(false));
            }
        }
        Ok(Val::Bool(true))
    }),
    global("sets.contains", 2..=2, |arguments, budget| {
        Ok(Val::Bool(!any_of_second(arguments, budget, Option::is_none)?))
    }),
    global("sets.intersects", 2..=2, |arguments, budget| {
        any_of_second(arguments, budget, Option::is_some).map(Val::Bool)
    }),
    global("sets.equivalent", 2..=2, |arguments, budget| {
        let swapped = Vec::from_iter(arguments.iter().rev().cloned());
        let differ = any_of_second(arguments, budget, Option::is_none)?
            || any_of_second(&swapped, budget, Option::is_none)?;
        Ok(Val::Bool(!differ))
    }),
    method("first", 1..=1, |arguments, budget| {
        Val::optional(only(arguments)?.first().cloned(), budget)
    }),
    method("last", 1..=1, |arguments, budget| {
        Val::optional(only(arguments)?.last().cloned(), budget)
    }),
    method("sort", 1..=1, |arguments, budget| {
        let items = only(arguments)?;
        sorted_by(items, items, budget)
    }),
    method("distinct", 1..=1, |arguments, budget| {
        let mut kept = Vec::new();
        for item in walked(arguments, budget)? {
            if position(&kept, item, budget)?.is_none() {
                kept.push(item.clone());
            }
        }
        budget.items(kept.len())?;
        Ok(Val::List(kept.into()))
    }),
    method("flatten", 1..=2, |arguments, budget| {
        let (items, depth) = match arguments {
            [Val::List(items)] => (items, 1),
            [Val::List(items), Val::Int(depth)] => (items, *depth),
            _ => return Err(Fault::Mismatch),
        };
        let mut flat = Vec::new();
        budget.items(0)?;
        flatten(items, depth.try_into().or(Err("the depth is negative"))?, &mut flat, budget)?;
        Ok(Val::List(flat.into()))
    }),
    method("slice", 3..=3, |arguments, budget| {
        let [Val::List(items), Val::Int(from), Val::Int(to)] = arguments else {
            return Err(Fault::Mismatch);
        };
        let bounds = usize::try_from(*from).ok().zip(usize::try_from(*to).ok());
        let part = (bounds.and_then(|(from, to)| items.get(from..to)))
            .ok_or_else(|| format!("no slice from {from} to {to} in a list of {}", items.len()))?;
        budget.items(part.len())?;
        Ok(Val::List(part.into()))
    }),
];

/// `items` in the order of their `keys`, which must all be of one type. Equal ones keep their order.
pub fn sorted_by(items: &[Val], keys: &[Val], budget: &mut Budget) -> Computed {
    budget.items(items.len())?;
    for key in keys {
        order(key, &keys[0], budget)?;
        if key.kind() != keys[0].kind() {
            return Err(format!("cannot sort {} with {}", keys[0].kind(), key.kind()).into());
        }
    }
    let rounds = keys.len().checked_ilog2().unwrap_or(0) as usize + 1;
    budget.spend(rounds * keys.len())?;
    budget.text(rounds.saturating_mul(keys.iter().map(Val::bytes).sum()))?;
    let mut pairs = Vec::from_iter(keys.iter().zip(items));
    pairs.sort_by(|a, b| scalars(a.0, b.0).unwrap_or(Ordering::Equal));
    Ok(Val::List(pairs.into_iter().map(|(_, item)| item.clone()).collect()))
}

fn flatten(
    items: &[Val],
    depth: u64,
    flat: &mut Vec<Val>,
    budget: &mut Budget,
) -> Result<(), Fault> {
    budget.items(items.len())?;
    for item in items {
        match item {
            Val::List(inner) if depth > 0 => flatten(inner, depth - 1, flat, budget)?,
            // It may be a list, and then its items belong here.
            other if depth > 0 => flat.push(other.clone().known()?),
            other => flat.push(other.clone()),
        }
    }
    Ok(())
}

fn only(arguments: &[Val]) -> Result<&[Val], Fault> {
    let [Val::List(items)] = arguments else { return Err(Fault::Mismatch) };
    Ok(items)
}

/// The one argument's items, with a walk over them paid for.
fn walked<'a>(arguments: &'a [Val], budget: &mut Budget) -> Result<&'a [Val], Fault> {
    let items = only(arguments)?;
    budget.spend(items.len())?;
    Ok(items)
}

fn extreme(arguments: &[Val], budget: &mut Budget, better: Ordering) -> Computed {
    let (mut best, rest) = walked(arguments, budget)?.split_first().ok_or("the list is empty")?;
    for item in rest {
        if order(item, best, budget)? == better {
            best = item;
        }
    }
    Ok(best.clone())
}

/// Whether `accepts` holds for the index, in the first list, of any item of the second.
fn any_of_second(
    arguments: &[Val],
    budget: &mut Budget,
    accepts: fn(&Option<usize>) -> bool,
) -> Result<bool, Fault> {
    let [Val::List(first), Val::List(second)] = arguments else { return Err(Fault::Mismatch) };
    for item in second.iter() {
        budget.spend(1)?;
        if accepts(&position(first.iter(), item, budget)?) {
            return Ok(true);
        }
    }
    Ok(false)
}
