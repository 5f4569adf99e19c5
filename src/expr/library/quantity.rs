//! Kubernetes quantities, with arithmetic.

use std::sync::Arc;

use super::{Function, global, method, operators::overflow};
use crate::expr::{
    budget::{Budget, ITEM},
    error::{Fault, quoted},
    value::{Computed, Val},
};

const BILLION: i128 = 1_000_000_000;
/// Wide multiplication and division are slow.
const ARITHMETIC: usize = 8;

/// In billionths, to which Kubernetes rounds too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

pub const FUNCTIONS: &[Function] = &[
    global("quantity", 1..=1, |arguments, budget| {
        let (text, parsed) = read(arguments, budget)?;
        value(parsed.ok_or_else(|| format!("{} is not a quantity", quoted(text)))?, budget)
    }),
    global("isQuantity", 1..=1, |arguments, budget| {
        Ok(Val::Bool(read(arguments, budget)?.1.is_some()))
    }),
    method("isInteger", 1..=1, |arguments, _| Ok(Val::Bool(only(arguments)?.integer().is_some()))),
    method("asInteger", 1..=1, |arguments, _| {
        Ok(Val::Int(only(arguments)?.integer().ok_or("the quantity is not an integer of 64 bits")?))
    }),
    method("asApproximateFloat", 1..=1, |arguments, _| {
        let Quantity(nanos) = only(arguments)?;
        Ok(Val::Double((nanos / BILLION) as f64 + (nanos % BILLION) as f64 / 1e9))
    }),
    method("add", 2..=2, |arguments, budget| combine(arguments, budget, i128::checked_add)),
    method("sub", 2..=2, |arguments, budget| combine(arguments, budget, i128::checked_sub)),
];

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let (twos, tens) = scale(suffix)?;
        let digits = digits.checked_mul(1 << twos)?;
        let tens = i64::from(tens) + 9 - fraction.len() as i64;
        let factor = tens.unsigned_abs().try_into().ok().and_then(|tens| 10u128.checked_pow(tens));
        let nanos = if tens >= 0 && digits > 0 {
            digits.checked_mul(factor?)?
        } else {
            digits.div_ceil(factor.unwrap_or(u128::MAX))
        };
        let nanos = i128::try_from(nanos).ok()?;
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }

    fn integer(self) -> Option<i64> {
        (self.0 / BILLION).try_into().ok().filter(|_| self.0 % BILLION == 0)
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let binary = (10..).step_by(10).zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let decimal = (-9..).step_by(3).zip(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
    (binary.map(|(twos, name)| (name, (twos, 0))))
        .chain(decimal.map(|(tens, name)| (name, (0, tens))))
        .find_map(|(name, powers)| (name == suffix).then_some(powers))
        .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

fn read<'a>(
    arguments: &'a [Val],
    budget: &mut Budget,
) -> Result<(&'a str, Option<Quantity>), Fault> {
    let [Val::String(text)] = arguments else { return Err(Fault::Mismatch) };
    budget.spend(ARITHMETIC + text.len() / 4)?;
    Ok((text, Quantity::parse(text)))
}

fn value(quantity: Quantity, budget: &mut Budget) -> Computed {
    budget.spend(ITEM)?;
    Ok(Val::Quantity(Arc::new(quantity)))
}

fn only(arguments: &[Val]) -> Result<Quantity, Fault> {
    let [Val::Quantity(quantity)] = arguments else { return Err(Fault::Mismatch) };
    Ok(**quantity)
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
