//! Strings. Indexes count characters, not bytes.

use std::sync::Arc;

use super::{Function, global, method};
use crate::expr::{
    budget::{Budget, ITEM},
    error::Fault,
    pattern::Pattern,
    value::{Computed, Val},
};

pub const FUNCTIONS: &[Function] = &[
    method("startsWith", 2..=2, |arguments, _| test(arguments, |a, b| a.starts_with(b))),
    method("endsWith", 2..=2, |arguments, _| test(arguments, |a, b| a.ends_with(b))),
    method("contains", 2..=2, |arguments, budget| {
        search(arguments, budget)?;
        test(arguments, |a, b| a.contains(b))
    }),
    method("lowerAscii", 1..=1, |arguments, budget| {
        Val::string(&only(arguments)?.to_ascii_lowercase(), budget)
    }),
    method("upperAscii", 1..=1, |arguments, budget| {
        Val::string(&only(arguments)?.to_ascii_uppercase(), budget)
    }),
    method("trim", 1..=1, |arguments, budget| {
        search(arguments, budget)?;
        Val::string(only(arguments)?.trim(), budget)
    }),
    method("charAt", 2..=2, |arguments, budget| {
        let [Val::String(text), Val::Int(place)] = arguments else { return Err(Fault::Mismatch) };
        let rest = &text[offset(text, *place, budget)?..];
        Val::string(&rest[..rest.ceil_char_boundary(1)], budget)
    }),
    global("labelValue", 1..=1, |arguments, budget| {
        search(arguments, budget)?;
        Val::string(&label_value(only(arguments)?), budget)
    }),
    method("substring", 2..=3, substring),
    method("split", 2..=3, split),
    method("replace", 3..=4, replace),
    method("join", 1..=2, join),
    global("matches", 2..=2, matches),
    method("matches", 2..=2, matches),
    method("find", 2..=2, |arguments, budget| {
        let (text, pattern, _) = with_pattern(arguments, budget)?;
        Val::string(pattern.find(text, 1, budget)?.first().unwrap_or(&""), budget)
    }),
    method("findAll", 2..=3, |arguments, budget| {
        let (text, pattern, rest) = with_pattern(arguments, budget)?;
        list(pattern.find(text, limit(rest)?, budget)?.into_iter(), budget)
    }),
];

/// `docs/reference/cel.md` promises this rule, so a change would relabel fleets.
fn label_value(text: &str) -> String {
    const LONGEST: usize = 63;
    let is_no_end = |c: char| !c.is_ascii_alphanumeric();
    let runs = text.trim_start_matches(is_no_end).split(|c| is_no_end(c) && !"-_.".contains(c));
    let joined = runs.filter(|run| !run.is_empty()).flat_map(|run| run.chars().chain(['-']));
    String::from_iter(joined.take(LONGEST)).trim_end_matches(is_no_end).to_owned()
}

pub fn only(arguments: &[Val]) -> Result<&str, Fault> {
    let [Val::String(text)] = arguments else { return Err(Fault::Mismatch) };
    Ok(text)
}

/// Two strings, and what follows them.
fn pair(arguments: &[Val]) -> Result<(&str, &str, &[Val]), Fault> {
    let [Val::String(a), Val::String(b), rest @ ..] = arguments else {
        return Err(Fault::Mismatch);
    };
    Ok((a, b, rest))
}

fn test(arguments: &[Val], holds: fn(&str, &str) -> bool) -> Computed {
    pair(arguments).map(|(a, b, _)| Val::Bool(holds(a, b)))
}

/// Pays for going through the arguments a character at a time.
fn search(arguments: &[Val], budget: &mut Budget) -> Result<(), Fault> {
    budget.spend(1 + arguments.iter().map(Val::bytes).sum::<usize>() / 8)
}

/// A last argument that says how many at most. A negative one, like none, means all.
fn limit(rest: &[Val]) -> Result<usize, Fault> {
    match rest {
        [] => Ok(usize::MAX),
        [Val::Int(most)] => Ok(usize::try_from(*most).unwrap_or(usize::MAX)),
        _ => Err(Fault::Mismatch),
    }
}

/// The byte at which character number `place` starts. One past the last is the end of the text.
fn offset(text: &str, place: i64, budget: &mut Budget) -> Result<usize, Fault> {
    budget.spend(text.len() / 8)?;
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    (usize::try_from(place).ok().and_then(|place| starts.nth(place)))
        .ok_or_else(|| format!("no index {place} in a string of {}", text.chars().count()).into())
}

fn optional_offset(text: &str, rest: &[Val], budget: &mut Budget) -> Result<Option<usize>, Fault> {
    match rest {
        [] => Ok(None),
        [Val::Int(place)] => offset(text, *place, budget).map(Some),
        _ => Err(Fault::Mismatch),
    }
}

fn list<'a>(texts: impl Iterator<Item = &'a str>, budget: &mut Budget) -> Computed {
    budget.items(0)?;
    let items = texts.map(|text| budget.spend(ITEM).and_then(|()| Val::string(text, budget)));
    items.collect::<Result<_, _>>().map(Val::List)
}

/// Whether a search starts after the last character, where the API server finds only ''.
fn is_past(text: &str, rest: &[Val]) -> bool {
    matches!(rest, [Val::Int(place)] if *place >= text.chars().count() as i64)
}

pub fn index_of(arguments: &[Val], budget: &mut Budget) -> Result<Option<usize>, Fault> {
    search(arguments, budget)?;
    let (text, wanted, rest) = pair(arguments)?;
    if is_past(text, rest) {
        return Ok(wanted.is_empty().then(|| text.chars().count()));
    }
    let from = optional_offset(text, rest, budget)?.unwrap_or(0);
    Ok(text[from..].find(wanted).map(|found| text[..from + found].chars().count()))
}

pub fn last_index_of(arguments: &[Val], budget: &mut Budget) -> Result<Option<usize>, Fault> {
    search(arguments, budget)?;
    let (text, wanted, rest) = pair(arguments)?;
    if is_past(text, rest) {
        return Ok(wanted.is_empty().then(|| text.chars().count()));
    }
    let latest = optional_offset(text, rest, budget)?.unwrap_or(text.len());
    let text = &text[..text.floor_char_boundary(latest + wanted.len())];
    Ok(text.rfind(wanted).map(|found| text[..found].chars().count()))
}

fn substring(arguments: &[Val], budget: &mut Budget) -> Computed {
    let [Val::String(text), Val::Int(start), rest @ ..] = arguments else {
        return Err(Fault::Mismatch);
    };
    let end = optional_offset(text, rest, budget)?.unwrap_or(text.len());
    let part = text.get(offset(text, *start, budget)?..end);
    Val::string(part.ok_or("the substring ends before it starts")?, budget)
}

fn split(arguments: &[Val], budget: &mut Budget) -> Computed {
    search(arguments, budget)?;
    let (text, separator, rest) = pair(arguments)?;
    let most = limit(rest)?;
    if separator.is_empty() && most > 0 {
        // Rust finds the empty string at both ends too, where CEL does not.
        let parts = text.splitn(most.saturating_add(1), "");
        return list(parts.filter(|part| !part.is_empty()), budget);
    }
    list(text.splitn(most, separator), budget)
}

fn replace(arguments: &[Val], budget: &mut Budget) -> Computed {
    search(arguments, budget)?;
    let (text, old, [Val::String(new), rest @ ..]) = pair(arguments)? else {
        return Err(Fault::Mismatch);
    };
    joined(text.splitn(limit(rest)?.saturating_add(1), old).map(Ok), new, budget)
}

fn join(arguments: &[Val], budget: &mut Budget) -> Computed {
    let (items, separator) = match arguments {
        [Val::List(items)] => (items, ""),
        [Val::List(items), Val::String(separator)] => (items, &**separator),
        _ => return Err(Fault::Mismatch),
    };
    let parts = items.iter().map(|item| match item {
        Val::String(text) => Ok(&**text),
        other => Err(format!("cannot join a value of type {}", other.kind()).into()),
    });
    joined(parts, separator, budget)
}

/// Pays part by part, because the result can be as long as the product of the arguments.
fn joined<'a>(
    parts: impl Iterator<Item = Result<&'a str, Fault>>,
    separator: &str,
    budget: &mut Budget,
) -> Computed {
    let mut text = String::new();
    for (place, part) in parts.enumerate() {
        let (part, separator) = (part?, if place == 0 { "" } else { separator });
        budget.spend(2)?;
        budget.text(2 * (separator.len() + part.len()))?;
        text.extend([separator, part]);
    }
    Val::string(&text, budget)
}

fn with_pattern<'a>(
    arguments: &'a [Val],
    budget: &mut Budget,
) -> Result<(&'a str, Arc<Pattern>, &'a [Val]), Fault> {
    if let [Val::String(text), Val::Pattern(pattern), rest @ ..] = arguments {
        return Ok((text, pattern.clone(), rest));
    }
    let (text, pattern, rest) = pair(arguments)?;
    Ok((text, Arc::new(Pattern::new(pattern, budget)?), rest))
}

fn matches(arguments: &[Val], budget: &mut Budget) -> Computed {
    let (text, pattern, _) = with_pattern(arguments, budget)?;
    pattern.matches(text, budget).map(Val::Bool)
}
