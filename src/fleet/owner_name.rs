//! Owners as people name them on the command line.

use serde_json::Value;

use crate::{
    model::OwnerId,
    snapshot::Resource,
    sources::{Sources, policy},
};

/// `NAME` for a NodePolicy, or `Kind/NAME`, or `Kind/NAMESPACE/NAME`.
#[derive(Clone)]
pub struct OwnerName(String);

impl From<&str> for OwnerName {
    fn from(text: &str) -> Self {
        let (kind, name) = text.split_once('/').unwrap_or(("NodePolicy", text));
        // kubectl prints a kind with its group.
        let kind = kind.split('.').next().unwrap_or(kind);
        Self(format!("{}/{name}", kind_named(kind).unwrap_or(kind)))
    }
}

impl OwnerName {
    /// Also takes kubectl's other form, a kind and then names: `nodepolicies a b`.
    pub fn parse_all(words: &[String]) -> Vec<Self> {
        match words {
            [kind, names @ ..] if !names.is_empty() && kind_named(kind).is_some() => {
                names.iter().map(|name| Self::from(&*format!("{kind}/{name}"))).collect()
            }
            _ => words.iter().map(|word| word.as_str().into()).collect(),
        }
    }

    /// The name of an object in a file.
    pub fn of(object: &Value) -> Self {
        let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
        let parts = [&metadata["namespace"], &metadata["name"]].map(Value::as_str);
        Self(Vec::from_iter([kind].into_iter().chain(parts.into_iter().flatten())).join("/"))
    }

    pub fn names(&self, owner: &OwnerId) -> bool {
        self.is(&owner.to_string())
    }

    /// `owner` is as reports print one.
    pub fn is(&self, owner: &str) -> bool {
        self.0.eq_ignore_ascii_case(owner)
    }

    /// The same, or `owner` is merged from objects such as this one.
    pub fn leads_to(&self, owner: &str) -> bool {
        let merges = |kind: &str| {
            let mut sources = Sources::default().kinds_by_source().into_iter();
            let kinds = sources.find(|kinds| kinds.iter().any(|it| it.kind == kind));
            kinds.into_iter().flatten().any(|it| self.is_of_kind(it.kind))
        };
        self.is(owner) || owner.strip_suffix("/*").is_some_and(merges)
    }

    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.0.split('/').next().is_some_and(|own| own.eq_ignore_ascii_case(kind))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The kind of owner that kubectl would take `word` for.
fn kind_named(word: &str) -> Option<&'static str> {
    let word = if word.eq_ignore_ascii_case(policy::SHORT_NAME) { "NodePolicy" } else { word };
    let is_it =
        |it: &Resource| [it.kind, it.plural].iter().any(|name| word.eq_ignore_ascii_case(name));
    Some(Sources::default().kinds().into_iter().find(is_it)?.kind)
}
