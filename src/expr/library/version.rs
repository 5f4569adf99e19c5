//! Semantic versions, and the comparisons that they share with quantities.

use std::{cmp::Ordering, sync::Arc};

use semver::Version;

use super::{Function, global, method, operators::overflow};
use crate::expr::{
    budget::Budget,
    error::{Fault, quoted},
    value::{Computed, Val},
};

/// The steps for normalising and parsing, beside those that depend on the length.
const PARSING: usize = 16;

pub const FUNCTIONS: &[Function] = &[
    global("semver", 1..=2, |arguments, budget| match read(arguments, budget)? {
        (_, Ok(version)) => Ok(Val::Version(Arc::new(version))),
        (text, Err(why)) => {
            Err(format!("{} is not a semantic version: {why}", quoted(text)).into())
        }
    }),
    global("isSemver", 1..=2, |arguments, budget| {
        Ok(Val::Bool(read(arguments, budget)?.1.is_ok()))
    }),
    method("major", 1..=1, |arguments, _| part(arguments, |version| version.major)),
    method("minor", 1..=1, |arguments, _| part(arguments, |version| version.minor)),
    method("patch", 1..=1, |arguments, _| part(arguments, |version| version.patch)),
    method("compareTo", 2..=2, |arguments, _| Ok(Val::Int(order(arguments)? as i64))),
    method("isLessThan", 2..=2, |arguments, _| Ok(Val::Bool(order(arguments)?.is_lt()))),
    method("isGreaterThan", 2..=2, |arguments, _| Ok(Val::Bool(order(arguments)?.is_gt()))),
];

fn read<'a>(
    arguments: &'a [Val],
    budget: &mut Budget,
) -> Result<(&'a str, Result<Version, semver::Error>), Fault> {
    let (text, normalise) = match arguments {
        [Val::String(text)] => (text, false),
        [Val::String(text), Val::Bool(normalise)] => (text, *normalise),
        _ => return Err(Fault::Mismatch),
    };
    budget.spend(PARSING + text.len() / 4)?;
    Ok((text, if normalise { normalised(text).parse() } else { text.parse() }))
}

/// Without a `v` or leading zeros, and with all three numbers.
fn normalised(text: &str) -> String {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(|mut part| {
        while matches!(part.as_bytes(), [b'0', b'0'..=b'9', ..]) {
            part = &part[1..];
        }
        part
    });
    // `1.2-rc` becomes `1.2-rc.0`, which is refused, as in Kubernetes.
    [(); 3].map(|()| parts.next().unwrap_or("0")).join(".")
}

fn part(arguments: &[Val], which: fn(&Version) -> u64) -> Computed {
    let [Val::Version(version)] = arguments else { return Err(Fault::Mismatch) };
    which(version).try_into().map(Val::Int).map_err(|_| overflow())
}

fn order(arguments: &[Val]) -> Result<Ordering, Fault> {
    match arguments {
        [Val::Version(a), Val::Version(b)] => Ok(a.cmp_precedence(b)),
        [Val::Quantity(a), Val::Quantity(b)] => Ok(a.cmp(b)),
        _ => Err(Fault::Mismatch),
    }
}
