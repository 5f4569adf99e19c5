//! Arithmetic and comparison.

use std::cmp::Ordering;

use cel::common::ast::operators::*;

use super::{Function, global};
use crate::expr::{
    budget::Budget,
    compare::{equal, order},
    error::Fault,
    value::{Computed, Val},
};

pub const FUNCTIONS: &[Function] = &[
    global(EQUALS, 2..=2, |operands, budget| same(operands, budget).map(Val::Bool)),
    global(NOT_EQUALS, 2..=2, |operands, budget| Ok(Val::Bool(!same(operands, budget)?))),
    global(LESS, 2..=2, |operands, budget| ordered(operands, budget, Ordering::is_lt)),
    global(LESS_EQUALS, 2..=2, |operands, budget| ordered(operands, budget, Ordering::is_le)),
    global(GREATER, 2..=2, |operands, budget| ordered(operands, budget, Ordering::is_gt)),
    global(GREATER_EQUALS, 2..=2, |operands, budget| ordered(operands, budget, Ordering::is_ge)),
    global(ADD, 2..=2, |operands, budget| match operands {
        [Val::String(a), Val::String(b)] => Val::string(&[&**a, b].concat(), budget),
        [Val::List(a), Val::List(b)] => {
            budget.items(a.len() + b.len())?;
            Ok(Val::List(a.iter().chain(b.iter()).cloned().collect()))
        }
        _ => add(operands),
    }),
    global(SUBSTRACT, 2..=2, |operands, _| arithmetic(operands, i128::checked_sub, |a, b| a - b)),
    global(MULTIPLY, 2..=2, |operands, _| arithmetic(operands, i128::checked_mul, |a, b| a * b)),
    global(DIVIDE, 2..=2, |operands, _| arithmetic(operands, i128::checked_div, |a, b| a / b)),
    global(MODULO, 2..=2, |operands, _| match operands {
        [Val::Double(_), _] | [_, Val::Double(_)] => Err(Fault::Mismatch),
        [Val::Int(i64::MIN), Val::Int(-1)] => Err(overflow()),
        _ => arithmetic(operands, i128::checked_rem, |a, b| a % b),
    }),
    global(NEGATE, 1..=1, |operands, _| match operands {
        [Val::Int(number)] => number.checked_neg().map(Val::Int).ok_or_else(overflow),
        [Val::Double(number)] => Ok(Val::Double(-number)),
        _ => Err(Fault::Mismatch),
    }),
    global(LOGICAL_NOT, 1..=1, |operands, _| match operands {
        [Val::Bool(truth)] => Ok(Val::Bool(!truth)),
        _ => Err(Fault::Mismatch),
    }),
];

pub fn overflow() -> Fault {
    "the number is out of range".into()
}

pub fn add(operands: &[Val]) -> Computed {
    arithmetic(operands, i128::checked_add, |a, b| a + b)
}

fn same(operands: &[Val], budget: &mut Budget) -> Result<bool, Fault> {
    let [a, b] = operands else { return Err(Fault::Mismatch) };
    // A mistake such as `conditions.Ready == true` would silently be false on every node.
    let is_slip = |a: &Val, b: &Val| {
        matches!(a, Val::String(_)) && (matches!(b, Val::Bool(_)) || b.double().is_some())
    };
    if is_slip(a, b) || is_slip(b, a) {
        return Err(Fault::Mismatch);
    }
    equal(a, b, budget)
}

fn ordered(operands: &[Val], budget: &mut Budget, wanted: fn(Ordering) -> bool) -> Computed {
    let [a, b] = operands else { return Err(Fault::Mismatch) };
    Ok(Val::Bool(wanted(order(a, b, budget)?)))
}

/// Kinds of number may be mixed, which CEL forbids. JSON does not say whether 2 is an int, and
/// an agent checks no types, so `cores * 0.8` would be accepted and then fail on every node.
fn arithmetic(
    operands: &[Val],
    whole: fn(i128, i128) -> Option<i128>,
    real: fn(f64, f64) -> f64,
) -> Computed {
    let [a, b] = operands else { return Err(Fault::Mismatch) };
    let Some((left, right)) = a.integer().zip(b.integer()) else {
        let (left, right) = a.double().zip(b.double()).ok_or(Fault::Mismatch)?;
        return Ok(Val::Double(real(left, right)));
    };
    match (whole(left, right), operands) {
        (None, _) if right == 0 => Err("division by zero".into()),
        (None, _) => Err(overflow()),
        (Some(result), [Val::Uint(_), Val::Uint(_)]) => {
            result.try_into().map(Val::Uint).map_err(|_| overflow())
        }
        (Some(result), _) => result.try_into().map(Val::Int).map_err(|_| overflow()),
    }
}
