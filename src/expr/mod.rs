//! CEL within limits. No I/O, no clock.
//!
//! ```text
//! source ─► parser ─► lower ─► tree ─► eval ─► value
//!           (size)    (names,    ├─► paths
//!                      depth)    └─► check, which no agent runs
//! ```
//!
//! The cel crate only parses. Its interpreter makes deep copies that nothing can count, cannot be
//! stopped, and iterates maps in random order. Here all work is paid for from a [`Budget`].

mod budget;
mod check;
mod compare;
mod comprehensions;
mod error;
mod eval;
mod input;
mod library;
mod lower;
mod meter;
mod parser;
mod paths;
mod pattern;
mod results;
mod show;
mod terms;
#[cfg(test)]
mod tests;
mod thresholds;
mod tree;
mod types;
mod unknown;
mod value;

pub use self::{
    budget::{BYTES_A_STEP, Budget, STEPS},
    check::{Findings, Shapes, Use},
    error::{Error, Fault, quoted, unknown},
    input::{Input, Inputs, Value},
    meter::Meter,
    paths::Path,
    pattern::Pattern,
    terms::Term,
    types::{Spelling, Type},
};
use self::{error::Failure, tree::Node, value::Val};

pub const MOST_BYTES: usize = 2048;
/// The longest result that is shown whole. A host's devices, the largest input that people look at,
/// fit.
const MOST_SHOWN_BYTES: usize = 256 << 10;
const MOST_LEVELS: usize = 32;
const MOST_NESTED_LOOPS: usize = 2;

#[derive(Debug)]
pub struct Expression {
    source: Box<str>,
    root: Node,
    paths: Vec<Path>,
}

impl Expression {
    /// One budget for all of a policy's expressions bounds the time to compile them, and the
    /// memory that they keep. A member of `host` that is not among `host_members` is refused.
    pub fn compile(
        source: &str,
        host_members: &[&str],
        budget: &mut Budget,
    ) -> Result<Self, Error> {
        let root = parser::parse(source, budget)
            .and_then(|(parsed, cursor)| lower::lower(&parsed, cursor, host_members, budget))
            .map_err(|failure| failure.locate(source))?;
        Ok(Self { source: source.into(), paths: paths::of(&root), root })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// All that it can read, sorted, each path once.
    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// Each use of `input`. If all it does is compare with a constant, it comes with the numbers
    /// that decide that: two values on the same side of each give the same result.
    pub fn thresholds(&self, input: Input, budget: &mut Budget) -> Vec<(Path, Option<Vec<f64>>)> {
        thresholds::of(&self.root, input, budget)
    }

    /// An error that points at the last key of `path`.
    pub fn error_at(&self, path: &Path, message: String) -> Error {
        let node = paths::find(&self.root, path).unwrap_or(&self.root);
        Failure::new(node.at, message).locate(&self.source)
    }

    /// An error that is about the result as a whole.
    pub fn error(&self, message: String) -> Error {
        self.blame(message.into())
    }

    pub fn test(&self, inputs: &Inputs, budget: &mut Budget) -> Result<bool, Error> {
        match self.evaluate(inputs, budget)? {
            Val::Bool(verdict) => Ok(verdict),
            other => Err(self.unwanted(&other, "bool")),
        }
    }

    /// The result, of whatever type, as CEL text.
    pub fn show(&self, inputs: &Inputs, budget: &mut Budget) -> Result<String, Error> {
        Ok(show::show(&self.evaluate(inputs, budget)?, MOST_SHOWN_BYTES))
    }

    /// The terms that decide this test. `host_members` are those that it was compiled with.
    pub fn deciding_terms(&self, host_members: &[&str], inputs: &Inputs) -> Vec<Term> {
        terms::deciding(self, host_members, inputs)
    }

    pub fn check(&self, shapes: &Shapes, purpose: Use, budget: &mut Budget) -> Findings {
        check::check(self, shapes, purpose, budget, &mut |_, _| {})
    }

    fn evaluate(&self, inputs: &Inputs, budget: &mut Budget) -> Result<Val, Error> {
        let result = eval::evaluate(&self.root, inputs, budget, None);
        result.map_err(|failure| failure.locate(&self.source))
    }

    fn unwanted(&self, result: &Val, wanted: &str) -> Error {
        self.blame(format!("the result must be {wanted}, not {}", result.kind()).into())
    }

    fn blame(&self, fault: Fault) -> Error {
        Failure { at: self.root.at, fault }.locate(&self.source)
    }
}
