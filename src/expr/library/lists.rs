//! Lists, and lists taken as sets.

use std::cmp::Ordering;

use super::{Function, global, method, operators::add};
use crate::expr::{
    budget::Budget,
    compare::{order, position},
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
];

/// The one argument's items, with a walk over them paid for.
fn walked<'a>(arguments: &'a [Val], budget: &mut Budget) -> Result<&'a [Val], Fault> {
    let [Val::List(items)] = arguments else { return Err(Fault::Mismatch) };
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
