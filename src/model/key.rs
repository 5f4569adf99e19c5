//! What the agent can put on a Node: a label, an annotation, an extended resource, a condition or a taint.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Every key of a Node, with its value.
pub type Keys = BTreeMap<Key, String>;

/// Gives `key` this value, or removes it if there is none.
pub fn put(keys: &mut Keys, key: &Key, value: Option<&str>) {
    match value {
        Some(value) => keys.insert(key.clone(), value.to_owned()),
        None => keys.remove(key),
    };
}

/// What the annotations among `keys` take, counted as the API server does.
pub fn annotation_bytes(keys: &Keys) -> usize {
    let from_first = keys.range(Key::annotation("")..);
    let annotations = from_first.take_while(|(key, _)| key.kind() == Kind::Annotation);
    annotations.map(|(key, value)| key.name().len() + value.len()).sum()
}

/// The taints among `keys`. They sort last.
pub fn taints(keys: &Keys) -> impl Iterator<Item = &Key> {
    keys.range(Key::taint("", Effect::ALL[0])..).map(|(key, _)| key)
}

/// What the taint does to pods that do not tolerate it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|effect| effect.as_str() == text)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Label,
    Annotation,
    /// An entry of `status.capacity` whose name has a prefix.
    Resource,
    /// One of `status.conditions`, by its type. [`super::condition`] has the form of its value.
    Condition,
    /// The effect is part of a taint's identity.
    Taint(Effect),
}

impl Kind {
    /// The kinds of *status key*. They are in the Node's status, so they take a patch of their own,
    /// and the ledger has a field for each.
    pub const OF_STATUS: [Self; 2] = [Self::Resource, Self::Condition];

    pub fn is_of_status(self) -> bool {
        Self::OF_STATUS.contains(&self)
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Annotation => "annotation",
            Self::Resource => "resource",
            Self::Condition => "condition",
            Self::Taint(_) => "taint",
        }
    }

    /// Whether both are of one kind. Taints of any effect are.
    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

/// A key as someone named it. The guard checks its syntax before any write, so that a bad
/// key can be reported like any other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key {
    kind: Kind,
    name: Arc<str>,
}

impl Key {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }

    pub fn label(name: &str) -> Self {
        Self::new(Kind::Label, name)
    }

    pub fn annotation(name: &str) -> Self {
        Self::new(Kind::Annotation, name)
    }

    pub fn resource(name: &str) -> Self {
        Self::new(Kind::Resource, name)
    }

    pub fn condition(kind: &str) -> Self {
        Self::new(Kind::Condition, kind)
    }

    pub fn taint(name: &str, effect: Effect) -> Self {
        Self::new(Kind::Taint(effect), name)
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The one spelling of `value` that the planner takes, because it compares values as text.
    /// Only a resource's has several. One that is invalid stays as it is, for the guard to report.
    pub fn canonical(&self, value: &str) -> String {
        let amount = Some(value).filter(|_| self.kind == Kind::Resource);
        amount.and_then(super::resource::canonical).unwrap_or_else(|| value.to_owned())
    }

    /// The key and a value as kubectl spells them: `label a=b`, `taint a=b:NoSchedule`.
    pub fn with_value(&self, value: &str) -> String {
        format!("{} {}={}{}", self.kind.noun(), self.name, excerpt(value), self.suffix())
    }

    /// Long values are shown from near their first difference.
    pub fn as_changed(&self, from: &str, to: &str) -> String {
        let same = from.bytes().zip(to.bytes()).take_while(|(a, b)| a == b).count();
        let start = from.floor_char_boundary(if same > 63 { same - 20 } else { 0 });
        let [from, to] = [from, to]
            .map(|text| format!("{}{}", if start > 0 { "..." } else { "" }, &text[start..]));
        format!("{} (was {})", self.with_value(&to), excerpt(&from))
    }

    /// Completes "the owner wants": the key with this value, or removed if there is none.
    pub fn as_wished(&self, value: Option<&str>) -> String {
        value.map_or_else(|| format!("{self} removed"), |value| self.with_value(value))
    }

    fn suffix(&self) -> String {
        match self.kind {
            Kind::Taint(effect) => format!(":{}", effect.as_str()),
            Kind::Label | Kind::Annotation | Kind::Resource | Kind::Condition => String::new(),
        }
    }
}

/// A value short enough for a message.
pub fn excerpt(value: &str) -> String {
    match value.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None if value.is_empty() => "\"\"".to_owned(),
        None => value.to_owned(),
    }
}

/// The form for sentences: `taint example.com/a:NoSchedule`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.kind.noun(), self.name, self.suffix())
    }
}

/// The form for the ledger and log fields: `taint:example.com/a:NoSchedule`.
impl From<Key> for String {
    fn from(key: Key) -> Self {
        format!("{}:{}{}", key.kind.noun(), key.name, key.suffix())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a label, annotation, resource, condition or taint key")]
pub struct NotAKey;

impl FromStr for Key {
    type Err = NotAKey;

    fn from_str(text: &str) -> Result<Self, NotAKey> {
        match text.split_once(':').ok_or(NotAKey)? {
            ("label", name) => Ok(Self::label(name)),
            ("annotation", name) => Ok(Self::annotation(name)),
            ("resource", name) => Ok(Self::resource(name)),
            ("condition", kind) => Ok(Self::condition(kind)),
            ("taint", rest) => {
                let (name, effect) = rest.rsplit_once(':').ok_or(NotAKey)?;
                Ok(Self::taint(name, Effect::parse(effect).ok_or(NotAKey)?))
            }
            _ => Err(NotAKey),
        }
    }
}

impl TryFrom<String> for Key {
    type Error = NotAKey;

    fn try_from(text: String) -> Result<Self, NotAKey> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn any_text_is_no_key_or_is_written_as_it_was_read() {
        Corpus::of(["label:«a.»b/c", "taint:a«:b»:NoSchedule", "resource:a/«b»", "condition:«A»"])
            .check(|text| {
                let Ok(key) = text.parse::<Key>() else { return false };
                assert!(!crate::model::syntax::is_key(&key) || key.name().is_ascii());
                assert_eq!(String::from(key), text);
                true
            });
    }
}
