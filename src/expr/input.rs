//! What an expression can see.

use super::value::Val;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Node,
    Conditions,
    ReadyDaemonSets,
    Metrics,
    Host,
}

pub const HOST_MEMBERS: [&str; 11] = [
    "kernel",
    "os",
    "cpu",
    "memoryBytes",
    "dmi",
    "pci",
    "disks",
    "nics",
    "bootId",
    "bootc",
    "local",
];

impl Input {
    pub const ALL: [Self; 5] =
        [Self::Node, Self::Conditions, Self::ReadyDaemonSets, Self::Metrics, Self::Host];

    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Conditions => "conditions",
            Self::ReadyDaemonSets => "readyDaemonSets",
            Self::Metrics => "metrics",
            Self::Host => "host",
        }
    }
}

/// JSON made ready for evaluation. A clone shares it.
#[derive(Clone, Debug)]
pub struct Value(Val);

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        Self(json.into())
    }
}

/// To read an input that was not set is an error.
#[derive(Clone, Debug, Default)]
pub struct Inputs([Option<Value>; Input::ALL.len()]);

impl Inputs {
    pub fn set(&mut self, input: Input, value: Value) {
        self.0[input as usize] = Some(value);
    }

    pub(super) fn get(&self, input: Input) -> Option<&Val> {
        self.0[input as usize].as_ref().map(|value| &value.0)
    }
}
