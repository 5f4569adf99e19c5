//! Why a rule yields nothing.

use crate::expr::Fault;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The rule is wrong in itself, so it fails on every node that gets this far.
    #[error("{0}")]
    Invalid(String),
    /// It uses a form that NFD has and nodeward lacks.
    #[error("{0}")]
    Unsupported(String),
    /// It cannot deal with what this node has.
    #[error("{0}")]
    Failed(String),
    #[error("it takes more work than a rule may, or than the rules before it have left")]
    OverBudget,
}

impl Error {
    /// Puts the place of the error before its message.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(why) => Self::Invalid(format!("{place}: {why}")),
            Self::Unsupported(why) => Self::Unsupported(format!("{place}: {why}")),
            Self::Failed(why) => Self::Failed(format!("{place}: {why}")),
            Self::OverBudget => self,
        }
    }
}

/// A budget and a regular expression have no other faults than these two.
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Other(why) => Self::Invalid(why),
            _ => Self::OverBudget,
        }
    }
}
