//! The kinds of value that a setting can have, each read in any letter case.

use std::{fmt, time::Duration};

use clap::ValueEnum;
use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::plan::syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SourceMode {
    Enforce,
    /// Log what would change. No writes and no chores.
    Observe,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Auto,
    Journal,
    Json,
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    #[default]
    Info,
    Debug,
}

macro_rules! choices {
    ($($choice:ty),*) => {$(
        impl<'de> Deserialize<'de> for $choice {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                choose(&Value::deserialize(input)?).map_err(D::Error::custom)
            }
        }
    )*};
}

choices!(SourceMode, LogFormat, LogLevel);

fn choose<T: ValueEnum>(value: &Value) -> Result<T, String> {
    value.as_str().and_then(|text| T::from_str(text.trim(), true).ok()).ok_or_else(|| {
        let choices = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = choices.map(|choice| choice.get_name().to_owned()).collect();
        format!("{value} is not one of {}", names.join(", "))
    })
}

/// A time of at most a day, written like `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Timeout(pub Duration);

impl TryFrom<Value> for Timeout {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let parsed = value.as_str().and_then(|text| text.trim().to_lowercase().parse().ok());
        parsed
            .filter(|time| *time <= SignedDuration::from_hours(24))
            .and_then(|time: SignedDuration| time.try_into().ok())
            .map(Self)
            .ok_or_else(|| {
                format!("{value} is no time from 0s to 24h; write one like 90s, 5m or 1h30m")
            })
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX))
    }
}

impl From<Timeout> for String {
    fn from(timeout: Timeout) -> Self {
        timeout.to_string()
    }
}

/// A valid name for a Node, so it is safe in a URL and in a field selector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeName(String);

impl NodeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for NodeName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The kubelet does the same to the name that it is given.
        let name = text.trim().to_ascii_lowercase();
        if !syntax::is_dns_name(&name) {
            return Err(format!(
                "{text:?} is no Node name, which has letters, digits, '-' and '.' only"
            ));
        }
        Ok(Self(name))
    }
}
