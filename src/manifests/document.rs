//! One object from a file, which knows the line of each of its fields.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{DefaultHasher, Hasher},
};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value, json};
use serde_saphyr::Spanned;

use super::{Finding, as_kubectl};
use crate::{
    config::yaml::{Allowance, Measured, Size, YamlFile},
    sources::schema::check::Flaw,
};

/// The bytes of paths after which a document's further unquoted keys are not named.
const MOST_UNQUOTED: usize = 4096;

pub struct Document {
    file: String,
    pub value: Value,
    /// The line of each field, by the hash of its path. The empty path is the document itself.
    /// Whole paths would repeat a long key for everything under it.
    lines: BTreeMap<u64, u64>,
    /// Keys that are not text. kubectl would turn `on` into `true` and `1.10` into `1.1`.
    pub unquoted: Vec<Flaw>,
}

impl Document {
    /// Every object in one file. Text that is not YAML is added to `errors`.
    pub(super) fn parse(
        file: &str,
        mut yaml: YamlFile,
        allowance: &mut Allowance,
        errors: &mut Vec<Finding>,
    ) -> Vec<Self> {
        let mut fail = |(line, message)| {
            errors.push(Finding { file: file.into(), line, field: None, message })
        };
        let trees =
            yaml.documents(as_kubectl(), allowance).flat_map(|tree| tree.map_err(&mut fail));
        trees.flat_map(|tree| Self::all(file, tree)).collect()
    }

    /// The objects in one YAML document: itself, or the items of an array or of a `List`.
    fn all(file: &str, tree: Spanned<Tree>) -> Vec<Self> {
        let is_list = |members: &[(Spanned<Tree>, Spanned<Tree>)]| {
            members.iter().any(|(key, kind)| text(key) == "kind" && text(kind).ends_with("List"))
                && members.iter().any(|(key, _)| text(key) == "items")
        };
        match tree.value {
            Tree::List(items) => items.into_iter().flat_map(|item| Self::all(file, item)).collect(),
            Tree::Map(members) if is_list(&members) => {
                let items = members.into_iter().filter(|(key, _)| text(key) == "items");
                items.flat_map(|(_, items)| Self::all(file, items)).collect()
            }
            Tree::Plain(Value::Null) => Vec::new(),
            value => {
                let lines = [(DefaultHasher::new().finish(), tree.referenced.line())].into();
                let mut new =
                    Self { file: file.into(), value: Value::Null, lines, unquoted: Vec::new() };
                new.value = new.take(value, &mut String::new(), &DefaultHasher::new());
                vec![new]
            }
        }
    }

    /// Turns the `tree` at `field` into JSON, and notes the line of everything in it. `hash` is of
    /// `field`, which is left as it was.
    fn take(&mut self, tree: Tree, field: &mut String, hash: &DefaultHasher) -> Value {
        let dot = if field.is_empty() { "" } else { "." };
        let mut take_part = |step: &str, line, is_unquoted, part| {
            let (outer, mut hash) = (field.len(), hash.clone());
            field.push_str(step);
            step.bytes().for_each(|byte| hash.write_u8(byte));
            self.lines.insert(hash.finish(), line);
            let named = self.unquoted.iter().map(|flaw| flaw.field.len());
            if is_unquoted && named.sum::<usize>() < MOST_UNQUOTED {
                let why = "YAML does not read this key as text; put it in quotes";
                self.unquoted.push(Flaw::new(field, why));
            }
            let value = self.take(part, field, &hash);
            field.truncate(outer);
            value
        };
        match tree {
            Tree::Plain(value) => value,
            Tree::List(items) => (items.into_iter().enumerate())
                .map(|(n, it)| take_part(&format!("[{n}]"), it.referenced.line(), false, it.value))
                .collect(),
            Tree::Map(members) => {
                let mut map = Map::new();
                for (key, value) in members {
                    let (name, is_text) = match key.value {
                        Tree::Plain(Value::String(name)) => (name, true),
                        Tree::Plain(other) => (other.to_string(), false),
                        _ => ("?".into(), false),
                    };
                    let step = format!("{dot}{name}");
                    map.insert(
                        name,
                        take_part(&step, key.referenced.line(), !is_text, value.value),
                    );
                }
                map.into()
            }
        }
    }

    /// A field that is missing has the line of the nearest one around it.
    pub fn finding(&self, Flaw { field, message }: Flaw) -> Finding {
        let mut hash = DefaultHasher::new();
        let mut line = self.lines.get(&hash.finish()).copied();
        for byte in field.bytes().chain([b'.']) {
            if matches!(byte, b'.' | b'[') {
                line = self.lines.get(&hash.finish()).copied().or(line);
            }
            hash.write_u8(byte);
        }
        Finding {
            file: self.file.clone(),
            line,
            field: Some(field).filter(|f| !f.is_empty()),
            message,
        }
    }

    pub fn text(&self, field: &str) -> &str {
        field.split('.').fold(&self.value, |part, name| &part[name]).as_str().unwrap_or_default()
    }
}

/// Empty for anything but a string.
fn text(tree: &Spanned<Tree>) -> &str {
    if let Tree::Plain(Value::String(text)) = &tree.value { text } else { "" }
}

/// YAML in which every key and item has its position.
enum Tree {
    Plain(Value),
    List(Vec<Spanned<Tree>>),
    Map(Vec<(Spanned<Tree>, Spanned<Tree>)>),
}

impl Measured for Spanned<Tree> {
    fn size(&self) -> Size {
        match &self.value {
            Tree::Plain(value) => value.size(),
            Tree::List(items) => Size::around(items.iter().map(Self::size)),
            Tree::Map(members) => {
                Size::around(members.iter().flat_map(|(key, value)| [key.size(), value.size()]))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Builder)
    }
}

struct Builder;

macro_rules! plain {
    ($($visit:ident($type:ty),)*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Tree, E> {
            Ok(Tree::Plain(json!(value)))
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a map")
    }

    plain! { visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str), }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        // Such as the commit `1e999`. JSON has no infinity, and it must not turn into null.
        Ok(Tree::Plain(json!(if value.is_finite() { value } else { f64::MAX })))
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Plain(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Plain(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Tree::Map)
    }
}
