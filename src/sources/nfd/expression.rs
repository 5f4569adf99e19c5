//! One match expression, such as `{op: In, value: [10de]}`, against one element of a feature.

use std::{
    cell::OnceCell,
    ops::{Bound, RangeBounds},
};

use super::{
    api::{Expression, Operator},
    error::Error,
    go_regexp,
};
use crate::expr::{Budget, Pattern, quoted};

/// What a feature has under one name.
#[derive(Clone, Copy)]
pub enum Element<'a> {
    Missing,
    Flag,
    Value(&'a str),
}

/// An expression whose values are parsed when they are first needed. NFD reports a bad value only
/// then, and rules in use depend on that.
pub struct Matcher<'a> {
    pub expression: &'a Expression,
    test: OnceCell<Test>,
}

enum Test {
    /// It needs nothing but the values as they are written.
    Plain,
    Patterns(Vec<Pattern>),
    Range(Scale, (Bound<Number>, Bound<Number>)),
}

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Integer,
    Version,
}

/// The three numbers of a version, or an integer and two zeros.
type Number = [i128; 3];

impl<'a> Matcher<'a> {
    pub fn new(expression: &'a Expression) -> Self {
        Self { expression, test: OnceCell::new() }
    }

    /// Finds what is wrong with the expression itself.
    pub fn check(&self, budget: &mut Budget) -> Result<(), Error> {
        self.test(budget).map(drop)
    }

    pub fn matches(&self, element: Element<'_>, budget: &mut Budget) -> Result<bool, Error> {
        let Expression { op, values, .. } = self.expression;
        budget.spend(1)?;
        if let Operator::Exists | Operator::DoesNotExist = op {
            self.check(budget)?;
            return Ok(matches!(element, Element::Missing) == (*op == Operator::DoesNotExist));
        }
        let Element::Value(value) = element else { return Ok(false) };
        budget.text(value.len())?;
        match self.test(budget)? {
            Test::Patterns(patterns) => {
                for pattern in patterns {
                    if pattern.matches(value, budget)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Test::Range(scale, range) => {
                Ok(range.contains(&scale.parse(value).map_err(Error::Failed)?))
            }
            Test::Plain => {
                budget.text(values.len() * (4 + value.len()))?;
                Ok(match op {
                    Operator::IsTrue => value == "true",
                    Operator::IsFalse => value == "false",
                    _ => values.iter().any(|it| it == value) == (*op == Operator::In),
                })
            }
        }
    }

    fn test(&self, budget: &mut Budget) -> Result<&Test, Error> {
        if let Some(test) = self.test.get() {
            return Ok(test);
        }
        let test = Test::new(self.expression, budget)?;
        Ok(self.test.get_or_init(|| test))
    }
}

impl Test {
    fn new(expression: &Expression, budget: &mut Budget) -> Result<Self, Error> {
        use Operator::*;
        let Expression { op, values, .. } = expression;
        let (fits, needs) = match op {
            Exists | DoesNotExist | IsTrue | IsFalse => (values.is_empty(), "no value"),
            In | NotIn | InRegexp => (!values.is_empty(), "at least one value"),
            Gt | Ge | Lt | Le => (values.len() == 1, "one value"),
            GtLt | GeLe => (values.len() == 2, "two values"),
        };
        if !fits {
            return Err(Error::Invalid(format!("{op:?} takes {needs}")));
        }
        match op {
            InRegexp => {
                let patterns = values.iter().map(|it| go_regexp::compile(it, budget));
                patterns.collect::<Result<_, _>>().map(Self::Patterns)
            }
            Gt | Ge | Lt | Le | GtLt | GeLe => Self::range(expression).map_err(Error::Invalid),
            _ => Ok(Self::Plain),
        }
    }

    /// For a comparison with the right number of values.
    fn range(Expression { op, values, value_type }: &Expression) -> Result<Self, String> {
        use Bound::*;
        let scale = match value_type.as_str() {
            "" => Scale::Integer,
            "version" => Scale::Version,
            other => return Err(format!("the type {} is not version", quoted(other))),
        };
        let (first, last) = (scale.parse(&values[0])?, scale.parse(&values[values.len() - 1])?);
        if values.len() == 2 && scale == Scale::Integer && first >= last {
            return Err("the first value must be less than the second".into());
        }
        let range = match op {
            Operator::Gt => (Excluded(first), Unbounded),
            Operator::Ge => (Included(first), Unbounded),
            Operator::Lt => (Unbounded, Excluded(last)),
            Operator::Le => (Unbounded, Included(last)),
            Operator::GtLt => (Excluded(first), Excluded(last)),
            _ => (Included(first), Included(last)),
        };
        Ok(Self::Range(scale, range))
    }
}

impl Scale {
    fn parse(self, text: &str) -> Result<Number, String> {
        let (number, what) = match self {
            Self::Integer => (text.parse::<i64>().ok().map(|n| [n.into(), 0, 0]), "whole number"),
            Self::Version => (version(text), "version such as 6.8.0-1"),
        };
        number.ok_or_else(|| format!("{} is no {what}", quoted(text)))
    }
}

/// Reads `[v]N[.N[.N]][-pre][+build]`. The suffixes must be well formed, and do not count.
fn version(text: &str) -> Option<Number> {
    let is_numeric = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    let is_padded = |part: &str| is_numeric(part) && part.len() > 1 && part.starts_with('0');
    let (rest, build) = text.split_once('+').unwrap_or((text, "0"));
    let (core, pre) = rest.split_once('-').unwrap_or((rest, "0"));
    if !build.split('.').all(is_word) || !pre.split('.').all(|it| is_word(it) && !is_padded(it)) {
        return None;
    }
    let mut number = [0; 3];
    for (place, part) in core.strip_prefix('v').unwrap_or(core).split('.').enumerate() {
        *number.get_mut(place)? = part.parse::<u64>().ok().filter(|_| is_numeric(part))?.into();
    }
    Some(number)
}
