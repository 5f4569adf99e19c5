//! The operators and functions, as static tables that only compiling searches.
//!
//! Reading each argument's own bytes once is paid for here. A function pays for anything more,
//! and before it allocates anything large.

mod containers;
mod conversions;
mod lists;
mod network;
mod operators;
mod optionals;
mod quantity;
mod strings;
mod version;

use std::ops::RangeInclusive;

pub use self::{containers::access, lists::sorted_by, quantity::Quantity};
use super::{
    budget::Budget,
    comprehensions::MACROS,
    error::{Fault, quoted},
    value::{Computed, Val},
};

/// A method's receiver counts as one.
pub const MOST_ARGUMENTS: usize = 4;
pub const NAMESPACES: [&str; 4] = ["cel", "ip", "optional", "sets"];

/// Methods that evaluate their argument only if needed, and so are nodes of the tree instead.
const LAZY: [(&str, &str); 2] = [("or", "a.or(optional)"), ("orValue", "a.orValue(value)")];
const TABLES: [&[Function]; 8] = [
    containers::FUNCTIONS,
    conversions::FUNCTIONS,
    lists::FUNCTIONS,
    network::FUNCTIONS,
    optionals::FUNCTIONS,
    quantity::FUNCTIONS,
    strings::FUNCTIONS,
    version::FUNCTIONS,
];

type Body = fn(&[Val], &mut Budget) -> Computed;

#[derive(Debug)]
pub struct Function {
    name: &'static str,
    style: Style,
    /// A method's receiver counts as one.
    arguments: RangeInclusive<usize>,
    body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Global,
    Method,
}

const fn global(name: &'static str, arguments: RangeInclusive<usize>, body: Body) -> Function {
    assert!(*arguments.end() <= MOST_ARGUMENTS);
    Function { name, style: Style::Global, arguments, body }
}

const fn method(name: &'static str, arguments: RangeInclusive<usize>, body: Body) -> Function {
    Function { style: Style::Method, ..global(name, arguments, body) }
}

impl Function {
    pub fn call(&self, arguments: &[Val], budget: &mut Budget) -> Computed {
        budget.text(arguments.iter().map(Val::bytes).sum())?;
        (self.body)(arguments, budget).map_err(|fault| match fault {
            Fault::Mismatch => mismatch(self.symbol(), arguments),
            other => other,
        })
    }

    #[cfg(test)]
    pub fn arguments(&self) -> &RangeInclusive<usize> {
        &self.arguments
    }

    /// For an operator, the parser's.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// As it is written: `+` for the parser's `_+_`.
    pub fn symbol(&self) -> &'static str {
        self.name.trim_matches('_')
    }

    /// Whether its second argument is a regular expression.
    pub fn takes_pattern(&self) -> bool {
        matches!(self.name, "matches" | "find" | "findAll")
    }

    /// Such as `a.split(b[, c])`.
    fn usage(&self) -> String {
        let first = usize::from(self.style == Style::Method);
        let mut usage = format!("{}{}(", if first == 1 { "a." } else { "" }, self.name);
        for (place, letter) in ('a'..).enumerate().take(*self.arguments.end()).skip(first) {
            let argument = format!("{}{letter}", if place > first { ", " } else { "" });
            let required = place < *self.arguments.start();
            usage += &if required { argument } else { format!("[{argument}]") };
        }
        usage + ")"
    }
}

fn mismatch(name: &str, arguments: &[Val]) -> Fault {
    let kinds: Vec<_> = arguments.iter().map(Val::kind).collect();
    format!("'{name}' does not apply to ({})", kinds.join(", ")).into()
}

fn functions() -> impl Iterator<Item = &'static Function> {
    TABLES.into_iter().flatten()
}

pub fn operator(name: &str) -> Option<&'static Function> {
    operators::FUNCTIONS.iter().find(|function| function.name == name)
}

#[cfg(test)]
pub fn with_operators() -> impl Iterator<Item = &'static Function> {
    functions().chain(operators::FUNCTIONS)
}

/// Every name that can be called.
pub fn names() -> impl Iterator<Item = &'static str> {
    functions().map(|function| function.name).chain(MACROS.iter().chain(&LAZY).map(|it| it.0))
}

pub fn find(name: &str, style: Style, arguments: usize) -> Result<&'static Function, String> {
    let named = || functions().filter(|function| function.name == name);
    if let Some(function) =
        named().find(|it| it.style == style && it.arguments.contains(&arguments))
    {
        return Ok(function);
    }
    let special = MACROS.iter().chain(&LAZY).filter(|it| it.0 == name).map(|it| it.1.to_owned());
    let usages: Vec<_> = named().map(Function::usage).chain(special).collect();
    Err(match crate::model::spelling::nearest(name, names()) {
        _ if !usages.is_empty() => format!("'{name}' is written {}", usages.join(" or ")),
        Some(near) => format!("unknown function {}; did you mean '{near}'?", quoted(name)),
        None => format!("unknown function {}", quoted(name)),
    })
}
