//! CEL's values. None ever changes, so a clone only counts one more reference.

use std::{cmp::Ordering, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use serde_json::Value as Json;

use super::{
    budget::{Budget, ITEM},
    compare,
    error::{Fault, quoted},
    library::Quantity,
    pattern::Pattern,
    unknown::Unknown,
};

/// What an operator or a function returns.
pub type Computed = Result<Val, Fault>;

#[derive(Clone, Debug, Default)]
pub enum Val {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Arc<str>),
    List(Arc<[Val]>),
    Map(Map),
    Optional(Option<Arc<Val>>),
    Quantity(Arc<Quantity>),
    Version(Arc<semver::Version>),
    Ip(IpAddr),
    Cidr(IpNet),
    /// Stands for a string literal where a function wants a regular expression.
    Pattern(Arc<Pattern>),
    /// Only ever inside an input. No operator or function is given one.
    Unknown(Arc<Unknown>),
}

impl Val {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) | Self::Pattern(_) => "string",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional",
            Self::Quantity(_) => "quantity",
            Self::Version(_) => "semver",
            Self::Ip(_) => "ip",
            Self::Cidr(_) => "cidr",
            Self::Unknown(_) => "unknown",
        }
    }

    pub fn known(self) -> Computed {
        match self {
            Self::Unknown(unknown) => Err(unknown.fault()),
            known => Ok(known),
        }
    }

    pub fn string(text: &str, budget: &mut Budget) -> Computed {
        budget.spend(ITEM)?;
        budget.text(text.len())?;
        Ok(Self::String(text.into()))
    }

    pub fn optional(value: Option<Self>, budget: &mut Budget) -> Computed {
        budget.spend(ITEM)?;
        Ok(Self::Optional(value.map(Arc::new)))
    }

    /// A size or an index.
    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub fn integer(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    pub fn double(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }

    /// How many bytes a function may have to read, not counting the values inside this one.
    pub fn bytes(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            // Its identifiers are compared one by one, which is slower than comparing bytes.
            Self::Version(version) => 8 * (version.pre.len() + version.build.len()),
            _ => 0,
        }
    }

    /// A key or an index, for a message.
    pub fn as_key(&self) -> String {
        match (self, self.integer()) {
            (Self::String(text), _) => quoted(text),
            (Self::Bool(flag), _) => flag.to_string(),
            (_, Some(number)) => number.to_string(),
            (other, None) => format!("of type {}", other.kind()),
        }
    }
}

impl From<&Json> for Val {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => (number.as_i64().map(Self::Int))
                .or(number.as_u64().map(Self::Uint))
                .or(number.as_f64().map(Self::Double))
                .unwrap_or_default(),
            Json::String(text) => Self::String(text.as_str().into()),
            Json::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Json::Object(members) => {
                let entry =
                    |(key, json): (&String, _)| (Self::String(key[..].into()), Self::from(json));
                Self::Map(Map::sorted(members.iter().map(entry).collect()))
            }
        }
    }
}

/// Entries in key order: bools, then numbers, then strings.
///
/// An input's map may have defaults. They follow the entries under the key null, which no entry
/// can have, because a field for them would make every value a third larger.
#[derive(Clone, Debug)]
pub struct Map(Arc<[(Val, Val)]>);

impl Map {
    pub fn new(entries: Vec<(Val, Val)>, budget: &mut Budget) -> Result<Self, Fault> {
        budget.items(2 * entries.len())?;
        for (key, _) in &entries {
            if !matches!(key, Val::Bool(_) | Val::Int(_) | Val::Uint(_) | Val::String(_)) {
                return Err(format!("a map's key cannot be of type {}", key.kind()).into());
            }
            budget.text(key.bytes())?;
        }
        let map = Self::sorted(entries);
        match map.0.array_windows().find(|[a, b]| key_order(&a.0, &b.0).is_eq()) {
            Some([(key, _), _]) => Err(format!("the key {} is there twice", key.as_key()).into()),
            None => Ok(map),
        }
    }

    pub fn sorted(mut entries: Vec<(Val, Val)>) -> Self {
        entries.sort_unstable_by(|a, b| key_order(&a.0, &b.0));
        Self(entries.into())
    }

    pub fn with_defaults(entries: impl Iterator<Item = (Val, Val)>, defaults: &Self) -> Self {
        Self(entries.chain([(Val::Null, Val::Map(defaults.clone()))]).collect())
    }

    pub fn entries(&self) -> &[(Val, Val)] {
        match &*self.0 {
            [entries @ .., (Val::Null, _)] => entries,
            entries => entries,
        }
    }

    pub fn defaults(&self) -> Option<&Self> {
        match self.0.last()? {
            (Val::Null, Val::Map(defaults)) => Some(defaults),
            _ => None,
        }
    }

    /// What selecting `key` gives where there is no such entry.
    pub fn default_of(&self, key: &Val) -> Option<&Val> {
        self.defaults()?.find(key).filter(|default| match default {
            // These hold the defaults of a member's own members.
            Val::Map(_) => false,
            Val::List(items) => items.is_empty(),
            _ => true,
        })
    }

    /// The price does not depend on the map's size, or pruning an input could change a verdict.
    pub fn get(&self, key: &Val, budget: &mut Budget) -> Result<Option<&Val>, Fault> {
        budget.spend(1)?;
        budget.text(key.bytes())?;
        Ok(self.find(key))
    }

    pub fn find(&self, key: &Val) -> Option<&Val> {
        let place = self.entries().binary_search_by(|entry| key_order(&entry.0, key));
        place.ok().map(|place| &self.0[place].1)
    }
}

/// A total order of keys. A value that cannot be a key, such as NaN, equals none of them.
fn key_order(a: &Val, b: &Val) -> Ordering {
    let rank = |key: &Val| match key {
        Val::Bool(_) => 0,
        Val::String(_) => 2,
        _ => 1,
    };
    compare::scalars(a, b).unwrap_or_else(|| rank(a).cmp(&rank(b)).then(Ordering::Less))
}
