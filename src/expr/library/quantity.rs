//! CEL's functions on Kubernetes quantities, such as `quantity('1Gi').asInteger()`.

use std::{fmt, sync::Arc};

use super::{Function, global, method, operators::overflow, strings};
use crate::{
    expr::{
        budget::{Budget, ITEM},
        error::{Fault, quoted},
        value::{Computed, Val},
    },
    model,
};

const BILLION: i128 = 1_000_000_000;
/// What parsing costs from the budget, besides a part that grows with the text.
const PARSE_COST: usize = 8;

/// A count of billionths, which is also the precision of a quantity in Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

/// As a plain decimal, which `quantity()` reads again.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, nanos) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        let text = format!("{}.{:09}", nanos / BILLION as u128, nanos % BILLION as u128);
        write!(f, "{sign}{}", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

pub const FUNCTIONS: &[Function] = &[
    global("quantity", 1..=1, |arguments, budget| {
        let (text, parsed) = parse_argument(arguments, budget)?;
        value(parsed.ok_or_else(|| format!("{} is not a quantity", quoted(text)))?, budget)
    }),
    global("isQuantity", 1..=1, |arguments, budget| {
        Ok(Val::Bool(parse_argument(arguments, budget)?.1.is_some()))
    }),
    method("isInteger", 1..=1, |arguments, _| Ok(Val::Bool(integer(arguments)?.is_some()))),
    method("asInteger", 1..=1, |arguments, _| {
        Ok(Val::Int(integer(arguments)?.ok_or("the quantity is not an integer of 64 bits")?))
    }),
    method("asApproximateFloat", 1..=1, |arguments, _| {
        let Quantity(nanos) = receiver(arguments)?;
        Ok(Val::Double((nanos / BILLION) as f64 + (nanos % BILLION) as f64 / 1e9))
    }),
    method("add", 2..=2, |arguments, budget| combine(arguments, budget, i128::checked_add)),
    method("sub", 2..=2, |arguments, budget| combine(arguments, budget, i128::checked_sub)),
];

fn parse_argument<'a>(
    arguments: &'a [Val],
    budget: &mut Budget,
) -> Result<(&'a str, Option<Quantity>), Fault> {
    let text = strings::only(arguments)?;
    budget.spend(PARSE_COST + text.len() / 4)?;
    let nanos = text.parse::<model::Quantity>().ok().and_then(|exact| exact.to_nanos());
    Ok((text, nanos.map(Quantity)))
}

fn value(quantity: Quantity, budget: &mut Budget) -> Computed {
    budget.spend(ITEM)?;
    Ok(Val::Quantity(Arc::new(quantity)))
}

fn receiver(arguments: &[Val]) -> Result<Quantity, Fault> {
    let [Val::Quantity(quantity)] = arguments else { return Err(Fault::Mismatch) };
    Ok(**quantity)
}

/// None if the quantity has a fraction, or does not fit.
fn integer(arguments: &[Val]) -> Result<Option<i64>, Fault> {
    let Quantity(nanos) = receiver(arguments)?;
    Ok((nanos / BILLION).try_into().ok().filter(|_| nanos % BILLION == 0))
}

fn combine(
    arguments: &[Val],
    budget: &mut Budget,
    with: fn(i128, i128) -> Option<i128>,
) -> Computed {
    let nanos = match arguments {
        [Val::Quantity(a), Val::Quantity(b)] => with(a.0, b.0),
        [Val::Quantity(a), Val::Int(b)] => with(a.0, i128::from(*b) * BILLION),
        _ => return Err(Fault::Mismatch),
    };
    value(Quantity(nanos.ok_or_else(overflow)?), budget)
}
