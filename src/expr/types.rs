//! What is known of a value before there is one. Only [`super::check`] reasons with these.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use super::value::Val;

#[derive(Clone, Debug)]
pub enum Type {
    /// There is no value: an empty list's item, or the result of what always fails.
    Never,
    Any,
    Null,
    Bool,
    /// An int or a uint.
    Integer,
    Double,
    String(Option<&'static Spelling>),
    List(Arc<Type>),
    /// Its keys and its values.
    Map(Arc<[Type; 2]>),
    /// A map that has no other keys than these. Null may stand in its place.
    Object(Arc<BTreeMap<Cow<'static, str>, Type>>),
    Optional(Arc<Type>),
    Quantity,
    Version,
    Ip,
    Cidr,
}

/// How an input spells its strings.
#[derive(Debug)]
pub struct Spelling {
    /// A clause, such as "flags are in lower case".
    pub rule: &'static str,
    /// The text as the input would spell it. None if it cannot be told what was meant.
    pub respell: fn(&str) -> Option<String>,
}

impl Type {
    pub const STRING: Self = Self::String(None);

    pub fn spelt(spelling: &'static Spelling) -> Self {
        Self::String(Some(spelling))
    }

    pub fn list(item: Self) -> Self {
        Self::List(item.into())
    }

    pub fn map(key: Self, value: Self) -> Self {
        // No map has any other key. And with one branch to a type, no walk of it is exponential.
        let is_a_key = key.must_be(kinds::BOOL | kinds::INTEGER | kinds::STRING);
        let key = if is_a_key || matches!(key, Self::Never) { key } else { Self::Any };
        Self::Map([key, value].into())
    }

    pub fn object(fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Object(Arc::new(fields.into_iter().map(|(name, it)| (name.into(), it)).collect()))
    }

    /// An object whose fields a user has named.
    pub fn declared(fields: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Object(Arc::new(fields.into_iter().map(|(name, it)| (name.into(), it)).collect()))
    }

    pub(super) fn optional(inner: Self) -> Self {
        Self::Optional(inner.into())
    }

    /// The names of an object's fields, or of those of a list's items, less any that a user has named.
    pub fn fields(&self) -> Vec<&'static str> {
        match self {
            Self::Object(fields) => {
                let fixed = |name: &Cow<'static, str>| match *name {
                    Cow::Borrowed(name) => Some(name),
                    Cow::Owned(_) => None,
                };
                fields.keys().filter_map(fixed).collect()
            }
            Self::List(item) => item.fields(),
            _ => Vec::new(),
        }
    }

    /// The type that has the values of both.
    pub(super) fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Never, it) | (it, Self::Never) => it.clone(),
            (Self::String(a), Self::String(b)) => {
                Self::String(a.filter(|a| b.is_some_and(|b| a.rule == b.rule)))
            }
            (Self::List(a), Self::List(b)) => Self::list(a.join(b)),
            (Self::Optional(a), Self::Optional(b)) => Self::optional(a.join(b)),
            (Self::Map(a), Self::Map(b)) => Self::map(a[0].join(&b[0]), a[1].join(&b[1])),
            (Self::Object(a), Self::Object(b)) if Arc::ptr_eq(a, b) => self.clone(),
            (Self::Object(_), _) | (_, Self::Object(_)) => Self::Any,
            _ if self.kinds() == other.kinds() => self.clone(),
            _ => Self::Any,
        }
    }

    /// The type of a list's items, or of an optional's value.
    pub(super) fn inner(&self) -> Self {
        match self {
            Self::List(inner) | Self::Optional(inner) => Self::clone(inner),
            Self::Never => Self::Never,
            _ => Self::Any,
        }
    }

    /// What never has a value counts as being of every kind, so that one mistake is one finding.
    pub(super) fn kinds(&self) -> Kinds {
        match self {
            Self::Never | Self::Any => kinds::ANY,
            Self::Null => kinds::NULL,
            Self::Bool => kinds::BOOL,
            Self::Integer => kinds::INTEGER,
            Self::Double => kinds::DOUBLE,
            Self::String(_) => kinds::STRING,
            Self::List(_) => kinds::LIST,
            Self::Map(_) | Self::Object(_) => kinds::MAP,
            Self::Optional(_) => kinds::OPTIONAL,
            Self::Quantity => kinds::QUANTITY,
            Self::Version => kinds::VERSION,
            Self::Ip => kinds::IP,
            Self::Cidr => kinds::CIDR,
        }
    }

    pub(super) fn may_be(&self, kinds: Kinds) -> bool {
        self.kinds() & kinds != 0
    }

    pub(super) fn must_be(&self, kinds: Kinds) -> bool {
        self.kinds() & !kinds == 0
    }

    /// The type of `value`, with `Any` for whatever is inside it.
    pub(super) fn of(value: &Val) -> Self {
        match value {
            Val::Null => Self::Null,
            Val::Bool(_) => Self::Bool,
            Val::Int(_) | Val::Uint(_) => Self::Integer,
            Val::Double(_) => Self::Double,
            Val::String(_) | Val::Pattern(_) => Self::STRING,
            Val::List(_) => Self::list(Self::Any),
            Val::Map(_) => Self::map(Self::Any, Self::Any),
            Val::Optional(_) => Self::optional(Self::Any),
            Val::Quantity(_) => Self::Quantity,
            Val::Version(_) => Self::Version,
            Val::Ip(_) => Self::Ip,
            Val::Cidr(_) => Self::Cidr,
            Val::Unknown(_) => Self::Any,
        }
    }

    /// Whether `json` is of this type, and has every field.
    pub fn describes(&self, json: &serde_json::Value) -> bool {
        self.admits(&json.into(), true)
    }

    pub(super) fn admits(&self, value: &Val, needs_every_field: bool) -> bool {
        let admits = |it: &Self, value| it.admits(value, needs_every_field);
        match (self, value) {
            (Self::Never, _) => false,
            (Self::Any, _) | (_, Val::Unknown(_)) | (Self::Object(_), Val::Null) => true,
            (Self::List(item), Val::List(items)) => items.iter().all(|it| admits(item, it)),
            (Self::Optional(inner), Val::Optional(Some(value))) => admits(inner, value),
            (Self::Map(types), Val::Map(map)) => {
                map.entries().iter().all(|it| admits(&types[0], &it.0) && admits(&types[1], &it.1))
            }
            (Self::Object(fields), Val::Map(map)) => {
                let is_a_field = |(name, value): &(Val, Val)| match name {
                    Val::String(name) => {
                        fields.get(&**name).is_some_and(|it| it.admits(value, needs_every_field))
                    }
                    _ => false,
                };
                map.entries().iter().all(is_a_field)
                    && (!needs_every_field || map.entries().len() == fields.len())
            }
            _ => self.kinds() == Self::of(value).kinds(),
        }
    }
}

/// As the evaluator's messages name it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Never | Self::Any => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Integer => "int",
            Self::Double => "double",
            Self::String(_) => "string",
            Self::List(_) => "list",
            Self::Map(_) | Self::Object(_) => "map",
            Self::Optional(_) => "optional",
            Self::Quantity => "quantity",
            Self::Version => "semver",
            Self::Ip => "ip",
            Self::Cidr => "cidr",
        })
    }
}

/// A set of types, whatever is inside them, with a bit for each.
pub(super) type Kinds = u16;

pub(super) mod kinds {
    use super::Kinds;

    pub const NULL: Kinds = 1;
    pub const BOOL: Kinds = 1 << 1;
    pub const INTEGER: Kinds = 1 << 2;
    pub const DOUBLE: Kinds = 1 << 3;
    pub const STRING: Kinds = 1 << 4;
    pub const LIST: Kinds = 1 << 5;
    pub const MAP: Kinds = 1 << 6;
    pub const OPTIONAL: Kinds = 1 << 7;
    pub const QUANTITY: Kinds = 1 << 8;
    pub const VERSION: Kinds = 1 << 9;
    pub const IP: Kinds = 1 << 10;
    pub const CIDR: Kinds = 1 << 11;
    pub const NUMBER: Kinds = INTEGER | DOUBLE;
    pub const ANY: Kinds = !0;
}
