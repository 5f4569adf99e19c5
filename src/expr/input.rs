//! What an expression can see.

use std::sync::Arc;

use super::{
    unknown::{Candidates, Unknown},
    value::{Map, Val},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Node,
    Conditions,
    ReadyDaemonSets,
    Metrics,
    Host,
    CsiDrivers,
    Checks,
    Series,
}

impl Input {
    pub const ALL: [Self; 8] = [
        Self::Node,
        Self::Conditions,
        Self::ReadyDaemonSets,
        Self::Metrics,
        Self::Host,
        Self::CsiDrivers,
        Self::Checks,
        Self::Series,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Conditions => "conditions",
            Self::ReadyDaemonSets => "readyDaemonSets",
            Self::Metrics => "metrics",
            Self::Host => "host",
            Self::CsiDrivers => "csiDrivers",
            Self::Checks => "checks",
            Self::Series => "series",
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

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self(Val::String(text.into()))
    }
}

impl From<Arc<str>> for Value {
    fn from(text: Arc<str>) -> Self {
        Self(Val::String(text))
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self(Val::Double(number))
    }
}

impl Value {
    /// No name may come twice.
    pub fn map<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::shared_map(members.into_iter().map(|(name, value)| (name.into(), value)))
    }

    /// A map that shares its names, which are strings, with others.
    pub fn shared_map(members: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let entries = members.into_iter().map(|(name, value)| (name.0, value.0));
        Self(Val::Map(Map::sorted(entries.collect())))
    }

    /// Stands for a value that could not be read. `what` completes "... is not known".
    pub fn unknown(what: String) -> Self {
        Self(Val::Unknown(Arc::new(Unknown { what, candidates: None })))
    }

    /// With a `doubt`, the items that come with `true` may not belong, and the list is unknown to
    /// all but a comprehension whose result is the same with and without those.
    pub fn list(items: impl IntoIterator<Item = (Self, bool)>, doubt: Option<String>) -> Self {
        let (items, uncertain): (Vec<_>, _) =
            items.into_iter().map(|(item, is_uncertain)| (item.0, is_uncertain)).unzip();
        let Some(what) = doubt else { return Self(Val::List(items.into())) };
        let candidates = Some(Candidates { items: items.into(), uncertain });
        Self(Val::Unknown(Arc::new(Unknown { what, candidates })))
    }

    /// Makes selecting an absent member give its value in `defaults`. To all else, such as `has`,
    /// `in`, `.?` and `size`, it stays absent.
    ///
    /// `defaults` has the shape of this value. A map in it has the defaults inside that member,
    /// and a list of one map those inside each of that member's items.
    pub fn with_defaults(&self, defaults: &Self) -> Self {
        Self(with_defaults(&self.0, &defaults.0))
    }

    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = if let Val::List(items) = &self.0 { &**items } else { &[] };
        items.iter().cloned().map(Self)
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, Self)> {
        let entries = if let Val::Map(map) = &self.0 { map.entries() } else { &[] };
        entries.iter().filter_map(|(name, value)| match name {
            Val::String(name) => Some((&**name, Self(value.clone()))),
            _ => None,
        })
    }
}

fn with_defaults(value: &Val, defaults: &Val) -> Val {
    match (value, defaults) {
        (Val::Map(map), Val::Map(defaults)) => {
            let entries = map.entries().iter().map(|(key, member)| {
                (key.clone(), with_defaults(member, defaults.find(key).unwrap_or(&Val::Null)))
            });
            Val::Map(Map::with_defaults(entries, defaults))
        }
        (Val::List(items), Val::List(defaults)) if defaults.len() == 1 => {
            Val::List(items.iter().map(|item| with_defaults(item, &defaults[0])).collect())
        }
        _ => value.clone(),
    }
}

/// Whether no expression can tell them apart. What is shared is not looked into.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        is_same(&self.0, &other.0)
    }
}

fn is_same(a: &Val, b: &Val) -> bool {
    fn all<T>(a: &[T], b: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
        std::ptr::eq(a, b) || a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
    }
    match (a, b) {
        (Val::Null, Val::Null) => true,
        (Val::Bool(a), Val::Bool(b)) => a == b,
        (Val::Int(a), Val::Int(b)) => a == b,
        (Val::Uint(a), Val::Uint(b)) => a == b,
        (Val::Double(a), Val::Double(b)) => a.to_bits() == b.to_bits(),
        (Val::String(a), Val::String(b)) => Arc::ptr_eq(a, b) || a == b,
        (Val::List(a), Val::List(b)) => all(a, b, is_same),
        (Val::Map(a), Val::Map(b)) => {
            let is_same =
                |a: &(Val, Val), b: &(Val, Val)| is_same(&a.0, &b.0) && is_same(&a.1, &b.1);
            let [defaults_a, defaults_b] =
                [a, b].map(|it| it.defaults().map_or(&[][..], Map::entries));
            all(a.entries(), b.entries(), is_same) && all(defaults_a, defaults_b, is_same)
        }
        (Val::Unknown(a), Val::Unknown(b)) => {
            a.what == b.what
                && match (&a.candidates, &b.candidates) {
                    (Some(a), Some(b)) => {
                        a.uncertain == b.uncertain && all(&a.items, &b.items, is_same)
                    }
                    (a, b) => a.is_none() && b.is_none(),
                }
        }
        _ => false,
    }
}

/// To read an input that was not set is an error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs([Option<Value>; Input::ALL.len()]);

impl Inputs {
    pub fn set(&mut self, input: Input, value: Value) {
        self.0[input as usize] = Some(value);
    }

    pub fn value(&self, input: Input) -> Option<&Value> {
        self.0[input as usize].as_ref()
    }

    pub(super) fn get(&self, input: Input) -> Option<&Val> {
        self.value(input).map(|value| &value.0)
    }
}
