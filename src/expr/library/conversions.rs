//! From one type to another.

use std::str::FromStr;

use super::{Function, global, operators::overflow};
use crate::expr::{
    budget::Budget,
    error::{Fault, quoted},
    value::{Computed, Val},
};

/// The steps for finding the shortest spelling of a number or an address.
const SPELLING: usize = 12;

pub const FUNCTIONS: &[Function] = &[
    global("int", 1..=1, |arguments, budget| {
        whole(arguments, budget)?.try_into().map(Val::Int).map_err(|_| overflow())
    }),
    global("uint", 1..=1, |arguments, budget| match arguments {
        [Val::Double(number)] if *number < 0.0 => Err(overflow()),
        _ => whole(arguments, budget)?.try_into().map(Val::Uint).map_err(|_| overflow()),
    }),
    global("double", 1..=1, |arguments, budget| match arguments {
        [Val::String(text)] => {
            // Rounding a long number that lies near a tie is far slower than reading it.
            budget.spend(if text.len() > 19 { 2000 } else { 0 })?;
            parse(text, "a double", budget).map(Val::Double)
        }
        [other] => other.double().map(Val::Double).ok_or(Fault::Mismatch),
        _ => Err(Fault::Mismatch),
    }),
    global("bool", 1..=1, |arguments, _| match arguments {
        [Val::Bool(flag)] => Ok(Val::Bool(*flag)),
        [Val::String(text)] => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Val::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Val::Bool(false)),
            _ => Err(format!("{} is not a bool", quoted(text)).into()),
        },
        _ => Err(Fault::Mismatch),
    }),
    global("string", 1..=1, string),
    global("dyn", 1..=1, |arguments, _| arguments.first().cloned().ok_or(Fault::Mismatch)),
];

fn whole(arguments: &[Val], budget: &mut Budget) -> Result<i128, Fault> {
    match arguments {
        [Val::String(text)] => parse(text, "an integer", budget),
        [Val::Double(number)] if number.is_nan() => Err(overflow()),
        // This saturates, at a number that fits neither int nor uint.
        [Val::Double(number)] => Ok(*number as i128),
        [other] => other.integer().ok_or(Fault::Mismatch),
        _ => Err(Fault::Mismatch),
    }
}

fn parse<T: FromStr>(text: &str, what: &str, budget: &mut Budget) -> Result<T, Fault> {
    budget.spend(text.len() / 4)?;
    text.parse().map_err(|_| format!("{} is not {what}", quoted(text)).into())
}

fn string(arguments: &[Val], budget: &mut Budget) -> Computed {
    let text = match arguments {
        [text @ Val::String(_)] => return Ok(text.clone()),
        [Val::Bool(flag)] => flag.to_string(),
        [Val::Int(number)] => number.to_string(),
        [Val::Uint(number)] => number.to_string(),
        [Val::Ip(address)] => budget.spend(SPELLING).map(|()| address.to_string())?,
        [Val::Cidr(network)] => budget.spend(SPELLING).map(|()| network.to_string())?,
        [Val::Double(number)] => {
            budget.spend(SPELLING)?;
            spell(*number)
        }
        _ => return Err(Fault::Mismatch),
    };
    Val::string(&text, budget)
}

/// As the API server spells it.
fn spell(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}
