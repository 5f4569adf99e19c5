//! The functions of templates: Go's own, and those of Sprig that turn a feature into a label.

use std::{borrow::Cow, cmp::Ordering};

use gotmpl::Value::{self, Bool, Int, Map, String as Text};

use super::unsupported;
use crate::{
    expr::{Budget, quoted},
    sources::nfd::{error::Error, go_regexp},
};

pub const NAMES: [&str; 35] = [
    "and",
    "or",
    "not",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "len",
    "index",
    "print",
    "printf",
    "default",
    "toString",
    "atoi",
    "int",
    "add",
    "sub",
    "mul",
    "div",
    "lower",
    "upper",
    "trim",
    "trimAll",
    "trimPrefix",
    "trimSuffix",
    "trunc",
    "replace",
    "contains",
    "hasPrefix",
    "hasSuffix",
    "regexMatch",
    "regexFind",
    "regexReplaceAll",
];
/// No label is nearly as long, and it keeps `printf "%999999999d"` cheap.
const WIDEST: usize = 1024;

pub fn exists(name: &str) -> bool {
    NAMES.contains(&name)
}

pub fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Result<Value, Error> {
    budget.spend(4)?;
    // This pays for reading the arguments, and for a result of a few times their size.
    budget.text(4 * arguments.iter().filter_map(Value::as_str).map(str::len).sum::<usize>())?;
    let mismatch = || {
        let types = Vec::from_iter(arguments.iter().take(8).map(Value::type_name));
        Error::Failed(format!("{name} does not take ({})", types.join(", ")))
    };
    let order = |a: &Value, b: &Value| match (a, b) {
        (Int(a), Int(b)) => Ok(a.cmp(b)),
        (Text(a), Text(b)) => Ok(a.cmp(b)),
        (Bool(a), Bool(b)) if matches!(name, "eq" | "ne") => Ok(a.cmp(b)),
        _ => Err(mismatch()),
    };
    Ok(match (name, arguments) {
        // The caller has returned any earlier argument that decides.
        ("and" | "or", [.., last]) => last.clone(),
        ("not", [value]) => Bool(!value.is_truthy()),
        ("eq", [first, others @ ..]) if !others.is_empty() => {
            let mut orders = others.iter().map(|other| order(first, other));
            Bool(orders.find(|it| !it.as_ref().is_ok_and(|it| it.is_ne())).transpose()?.is_some())
        }
        ("ne", [a, b]) => Bool(order(a, b)? != Ordering::Equal),
        ("lt", [a, b]) => Bool(order(a, b)?.is_lt()),
        ("le", [a, b]) => Bool(order(a, b)?.is_le()),
        ("gt", [a, b]) => Bool(order(a, b)?.is_gt()),
        ("ge", [a, b]) => Bool(order(a, b)?.is_ge()),
        ("len", [value]) => {
            Int(value.len().and_then(|n| n.try_into().ok()).ok_or_else(mismatch)?)
        }
        ("index", [value, path @ ..]) => path.iter().try_fold(value.clone(), index)?,
        ("print", _) => print(arguments)?,
        ("printf", [Text(format), rest @ ..]) => printf(format, rest, budget)?,
        ("default", [fallback, value]) => if value.is_truthy() { value } else { fallback }.clone(),
        ("toString", [value]) => text(printed(value)?),
        ("atoi", [Text(digits)]) => Int(digits.parse().unwrap_or(0)),
        ("int", [value]) => Int(integer(value)),
        ("add", _) => Int(arguments.iter().map(integer).fold(0, i64::wrapping_add)),
        ("mul", [_, ..]) => Int(arguments.iter().map(integer).fold(1, i64::wrapping_mul)),
        ("sub", [a, b]) => Int(integer(a).wrapping_sub(integer(b))),
        ("div", [a, b]) => {
            let by_zero = || Error::Failed("it divides by zero".into());
            Int(integer(a).checked_div(integer(b)).ok_or_else(by_zero)?)
        }
        ("trunc", [Int(count), Text(whole)]) => text(truncated(whole, *count)),
        _ => {
            let texts: Option<Vec<_>> = arguments.iter().map(Value::as_str).collect();
            of_texts(name, &texts.ok_or_else(mismatch)?, budget)?.ok_or_else(mismatch)?
        }
    })
}

/// None if the function takes other arguments.
fn of_texts(name: &str, texts: &[&str], budget: &mut Budget) -> Result<Option<Value>, Error> {
    Ok(Some(match (name, texts) {
        ("lower", [whole]) => text(whole.to_lowercase()),
        ("upper", [whole]) => text(whole.to_uppercase()),
        ("trim", [whole]) => text(whole.trim()),
        ("trimAll", [set, whole]) => {
            budget.text(set.len() * whole.len())?;
            text(whole.trim_matches(|it| set.contains(it)))
        }
        ("trimPrefix", [start, whole]) => text(whole.strip_prefix(start).unwrap_or(whole)),
        ("trimSuffix", [end, whole]) => text(whole.strip_suffix(end).unwrap_or(whole)),
        ("replace", [old, new, whole]) => {
            budget.text(whole.matches(old).count() * (16 + new.len()))?;
            text(whole.replace(old, new))
        }
        ("contains", [part, whole]) => Bool(whole.contains(part)),
        ("hasPrefix", [start, whole]) => Bool(whole.starts_with(start)),
        ("hasSuffix", [end, whole]) => Bool(whole.ends_with(end)),
        ("regexMatch", [pattern, whole]) => {
            Bool(go_regexp::compile(pattern, budget)?.matches(whole, budget)?)
        }
        ("regexFind", [pattern, whole]) => {
            text(go_regexp::compile(pattern, budget)?.find(whole, 1, budget)?.concat())
        }
        ("regexReplaceAll", [pattern, whole, new]) => {
            text(go_regexp::compile(pattern, budget)?.replace(whole, new, budget)?)
        }
        _ => return Ok(None),
    }))
}

pub fn printed(value: &Value) -> Result<Cow<'_, str>, Error> {
    match value {
        Text(text) => Ok(Cow::Borrowed(text)),
        Int(number) => Ok(number.to_string().into()),
        Bool(truth) => Ok(truth.to_string().into()),
        _ => Err(unsupported("a way to print a list or a map")),
    }
}

fn text(text: impl AsRef<str>) -> Value {
    Text(text.as_ref().into())
}

fn index(value: Value, key: &Value) -> Result<Value, Error> {
    match (&value, key) {
        (Map(map), Text(name)) => Ok(map.get(name).cloned().unwrap_or_else(|| text(""))),
        _ => value.index(key).map_err(|why| Error::Failed(why.to_string())),
    }
}

/// Sprig takes what is no number for zero, and reads Go's prefixes for other bases.
fn integer(value: &Value) -> i64 {
    let parse = |text: &str| {
        let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
        let bases = [("0x", 16), ("0X", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
        let (digits, base) = bases.iter().find_map(|it| Some((size.strip_prefix(it.0)?, it.1)))?;
        i64::from_str_radix(digits, base).ok()?.checked_mul(sign)
    };
    match value {
        Int(number) => *number,
        Bool(truth) => (*truth).into(),
        _ => value.as_str().and_then(parse).unwrap_or(0),
    }
}

/// The first `count` bytes, or the last ones if it is negative.
fn truncated(whole: &str, count: i64) -> &str {
    let length = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(whole.len());
    match count < 0 {
        true => &whole[whole.ceil_char_boundary(whole.len() - length)..],
        false => &whole[..whole.floor_char_boundary(length)],
    }
}

/// Go puts a space between two arguments of which neither is a string.
fn print(arguments: &[Value]) -> Result<Value, Error> {
    let (mut out, mut follows_text) = (String::new(), true);
    for argument in arguments {
        let is_text = argument.as_str().is_some();
        out += if is_text || follows_text { "" } else { " " };
        out += &printed(argument)?;
        follows_text = is_text;
    }
    Ok(text(out))
}

/// Has `%s`, `%d`, `%x`, `%t` and `%v`, each with a width that may start with a zero.
fn printf(format: &str, arguments: &[Value], budget: &mut Budget) -> Result<Value, Error> {
    let other = || unsupported(&format!("the format {} for these arguments", quoted(format)));
    let (mut out, mut rest, mut arguments) = (String::new(), format, arguments.iter());
    while let Some((before, after)) = rest.split_once('%') {
        out += before;
        let (digits, after) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        let verb;
        (verb, rest) = after.split_at_checked(1).ok_or_else(other)?;
        let width = if digits.is_empty() { 0 } else { digits.parse().unwrap_or(usize::MAX) };
        if width > WIDEST {
            return Err(other());
        }
        budget.text(16 + width)?;
        if verb == "%" {
            out.push('%');
            continue;
        }
        out += &match (verb, arguments.next().ok_or_else(other)?, digits.starts_with('0')) {
            ("d" | "v", Int(number), true) => format!("{number:0width$}"),
            ("d" | "v", Int(number), false) => format!("{number:width$}"),
            ("x", Int(number @ 0..), true) => format!("{number:0width$x}"),
            ("x", Int(number @ 0..), false) => format!("{number:width$x}"),
            ("s" | "v", Text(text), true) => format!("{text:0>width$}"),
            ("s" | "v", Text(text), false) => format!("{text:>width$}"),
            ("t" | "v", Bool(truth), false) => format!("{truth:>width$}"),
            _ => return Err(other()),
        };
    }
    if arguments.next().is_some() { Err(other()) } else { Ok(text(out + rest)) }
}
