//! The kinds of value that a setting can have, each read in any letter case.

use std::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use clap::ValueEnum;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Effect, Key, syntax};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SourceMode {
    Enforce,
    /// Log what would change. No writes and no chores.
    Observe,
    #[default]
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

/// Reads each of these enums in any letter case, and names the choices in an error.
macro_rules! choices {
    ($($choice:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $choice {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let value = serde_json::Value::deserialize(input)?;
                $crate::model::settings::choose(&value).map_err(serde::de::Error::custom)
            }
        }
    )*};
}
pub(crate) use choices;

choices!(SourceMode, LogFormat, LogLevel);

pub fn choose<T: ValueEnum>(value: &Value) -> Result<T, String> {
    value.as_str().and_then(|text| T::from_str(text.trim(), true).ok()).ok_or_else(|| {
        let choices = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = choices.map(|choice| choice.get_name().to_owned()).collect();
        format!("{value} is not one of {}", names.join(", "))
    })
}

/// A time of at most a day, written like `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

/// A valid name for an object, so it is safe in a URL and in a selector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DnsName(String);

impl DnsName {
    pub fn constant(name: &'static str) -> Self {
        Self(name.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for DnsName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The kubelet does the same to a Node's name.
        let name = text.trim().to_ascii_lowercase();
        if !syntax::is_dns_name(&name) {
            return Err(format!(
                "{text:?} is no Kubernetes name, which has letters, digits, '-' and '.' only"
            ));
        }
        Ok(Self(name))
    }
}

/// An `http` or `https` address with no user or password. It is shown without its query, which
/// may have a token.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Url(String);

impl Url {
    pub fn uri(&self) -> http::Uri {
        self.0.parse().unwrap_or_default()
    }
}

impl From<Url> for String {
    fn from(Url(text): Url) -> Self {
        text.split('?').next().unwrap_or_default().to_owned()
    }
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Self(text.trim().to_owned());
        let uri = url.uri();
        let plain = uri.authority().is_some_and(|host| !host.as_str().contains('@'));
        (plain && matches!(uri.scheme_str(), Some("http" | "https")))
            .then_some(url)
            .ok_or("write an address like http://127.0.0.1:9100/metrics, with no user or password")
    }
}

/// Where to listen: `127.0.0.1:9712`, or `:9712` for all of the host's addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub enum Address {
    One(SocketAddr),
    All(u16),
}

impl Address {
    /// To try in order. The IPv6 wildcard takes IPv4 too, but a host may have no IPv6.
    pub fn candidates(&self) -> Vec<SocketAddr> {
        match *self {
            Self::One(address) => vec![address],
            Self::All(port) => {
                vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
            }
        }
    }
}

impl TryFrom<Value> for Address {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().unwrap_or_default().trim().to_lowercase();
        let address = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(Self::All),
            None => text.replace("localhost:", "127.0.0.1:").parse().ok().map(Self::One),
        };
        address.ok_or_else(|| {
            format!("{value} is no address; write one like 127.0.0.1:9712, or \":9712\" for all")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(address) => address.fmt(f),
            Self::All(port) => write!(f, ":{port}"),
        }
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

/// A regular expression, which may match anywhere in a text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(regex_lite::Regex);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        regex_lite::Regex::new(&text)
            .map(Self)
            .map_err(|why| format!("{text:?} is no regular expression: {why}"))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().to_owned()
    }
}

/// A taint's identity, written `{key: a, effect: NoSchedule}` or `a:NoSchedule`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct TaintName(pub Key);

impl TryFrom<Value> for TaintName {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let members = value.as_object().filter(|members| members.len() == 2);
        let member =
            |name| members?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
        let spelt = value.as_str().and_then(|text| text.rsplit_once(':'));
        let key = spelt.or(member("key").zip(member("effect"))).and_then(|(name, effect)| {
            let is_meant = |known: &Effect| known.as_str().eq_ignore_ascii_case(effect);
            Some(Key::taint(name, Effect::ALL.into_iter().find(is_meant)?)).filter(syntax::is_key)
        });
        let example = "{key: example.com/a, effect: NoSchedule}";
        key.map(Self).ok_or_else(|| format!("{value} is no taint; write one like {example}"))
    }
}

impl From<TaintName> for String {
    fn from(TaintName(key): TaintName) -> Self {
        String::from(key).replacen("taint:", "", 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    /// What is read must read the same after it has been written.
    #[track_caller]
    fn check<T: Serialize + serde::de::DeserializeOwned>(corpus: Corpus<'_>) {
        let rewritten = |value| serde_json::from_value::<T>(value).map(|it| serde_json::json!(it));
        corpus.check(|text| {
            let Ok(written) = rewritten(text.into()) else { return false };
            let again = rewritten(written.clone()).unwrap();
            assert_eq!(again.as_str().map(str::trim), written.as_str().map(str::trim));
            true
        });
    }

    #[test]
    fn any_text_is_refused_or_gives_a_setting_that_reads_back() {
        check::<Timeout>(Corpus::of(["« »1h30m", "«0»1.5S", "90s"]).with_pieces("h ms d ago PT"));
        check::<DnsName>(Corpus::of(["«A-1.»b"]).up_to(253));
        check::<Url>(Corpus::of(["http://[::1]:9100«/a»?«b=c&»"]).with_pieces("@ % ?"));
        check::<Address>(Corpus::of(["localhost:«0»9712", ":9712", "[::1]:1"]));
        check::<Pattern>(Corpus::of(["^«a|»[b-c]{2}$", "«(»a«)»"]).up_to(2048));
        check::<TaintName>(Corpus::of(["«a.»com/b:noschedule"]).up_to(253));
        check::<LogLevel>(Corpus::of(["« »Warning"]));
    }
}
