//! What went wrong, and where in the source.

use super::budget::STEPS;
use crate::model::spelling::nearest;

/// One line that starts with `LINE:COLUMN: `. Both count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    needs_unknown: bool,
}

impl Error {
    /// Whether it failed for want of a value that could not be read, and not by its own mistake.
    pub fn needs_unknown(&self) -> bool {
        self.needs_unknown
    }
}

/// A count of bytes into the source.
pub type Offset = usize;

#[derive(Clone, Debug)]
pub enum Fault {
    /// The one fault that `&&`, `||`, `all` and `exists` never absorb.
    OverBudget,
    /// A function has no overload for its arguments. Its caller knows the names to put in words.
    Mismatch,
    /// It needs this value of an input, which could not be read.
    Unknown(String),
    Other(String),
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub at: Offset,
    pub fault: Fault,
}

impl<T: Into<String>> From<T> for Fault {
    fn from(message: T) -> Self {
        Self::Other(message.into())
    }
}

impl Failure {
    pub fn new(at: Offset, fault: impl Into<Fault>) -> Self {
        Self { at, fault: fault.into() }
    }

    pub fn locate(self, source: &str) -> Error {
        let before = &source[..source.floor_char_boundary(self.at)];
        let needs_unknown = matches!(self.fault, Fault::Unknown(_));
        let message = match self.fault {
            Fault::OverBudget => format!(
                "this policy's expressions cost more than {STEPS} steps; make them do less, or \
                 split the policy"
            ),
            Fault::Mismatch => "the types do not fit".to_owned(),
            Fault::Unknown(what) => format!("{} is not known", what.replace(char::is_control, " ")),
            Fault::Other(message) => message.replace(char::is_control, " "),
        };
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error { message: format!("{line}:{column}: {message}"), needs_unknown }
    }
}

/// The start of a text of any length, for a message.
pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("'{start}{}'", if start.len() < text.len() { "..." } else { "" })
}

/// That `name` is not among `known`, with the nearest of them or else with all.
pub fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(near) => format!("unknown {what} {}; did you mean '{near}'?", quoted(name)),
        None => format!("unknown {what} {}; use one of {}", quoted(name), known.join(", ")),
    }
}
