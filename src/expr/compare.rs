//! Equality and order, across int, uint and double.

use std::cmp::Ordering;

use super::{budget::Budget, error::Fault, value::Val};

/// Nothing for NaN, and for values that have no order between them.
pub fn scalars(a: &Val, b: &Val) -> Option<Ordering> {
    match (a, b) {
        (Val::String(a), Val::String(b)) => Some(a.cmp(b)),
        (Val::Bool(a), Val::Bool(b)) => Some(a.cmp(b)),
        _ => match (a.integer(), b.integer()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => a.double()?.partial_cmp(&b.double()?),
        },
    }
}

pub fn order(a: &Val, b: &Val, budget: &mut Budget) -> Result<Ordering, Fault> {
    budget.text(a.bytes().min(b.bytes()))?;
    scalars(a, b).ok_or_else(|| match a.double().and(b.double()) {
        Some(_) => "NaN has no order".into(),
        None => format!("cannot order {} and {}", a.kind(), b.kind()).into(),
    })
}

/// Charges for each value visited, because a list that repeats another is huge but cheap to make.
pub fn equal(a: &Val, b: &Val, budget: &mut Budget) -> Result<bool, Fault> {
    budget.spend(1)?;
    Ok(match (a, b) {
        (Val::Unknown(unknown), _) | (_, Val::Unknown(unknown)) => return Err(unknown.fault()),
        (Val::String(a), Val::String(b)) => {
            budget.text(a.len().min(b.len()))?;
            a == b
        }
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
        (Val::Optional(Some(a)), Val::Optional(Some(b))) => equal(a, b, budget)?,
        (Val::Quantity(a), Val::Quantity(b)) => a == b,
        (Val::Ip(a), Val::Ip(b)) => a == b,
        (Val::Cidr(a), Val::Cidr(b)) => a == b,
        (Val::Version(left), Val::Version(right)) => {
            budget.text(a.bytes() + b.bytes())?;
            left.cmp_precedence(right).is_eq()
        }
        (Val::List(a), Val::List(b)) if a.len() == b.len() => {
            for (a, b) in a.iter().zip(b.iter()) {
                if !equal(a, b, budget)? {
                    return Ok(false);
                }
            }
            true
        }
        (Val::Map(a), Val::Map(b)) if a.entries().len() == b.entries().len() => {
            for (a, b) in a.entries().iter().zip(b.entries()) {
                if !equal(&a.0, &b.0, budget)? || !equal(&a.1, &b.1, budget)? {
                    return Ok(false);
                }
            }
            true
        }
        _ => scalars(a, b) == Some(Ordering::Equal),
    })
}

/// The index of the first of `items` that equals `wanted`.
pub fn position<'a>(
    items: impl IntoIterator<Item = &'a Val>,
    wanted: &Val,
    budget: &mut Budget,
) -> Result<Option<usize>, Fault> {
    for (place, item) in items.into_iter().enumerate() {
        if equal(item, wanted, budget)? {
            return Ok(Some(place));
        }
    }
    Ok(None)
}
