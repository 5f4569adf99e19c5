//! One object from a file, which knows the line of each of its fields.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value, json};
use serde_saphyr::Spanned;

use super::Finding;
use crate::sources::schema::check::Flaw;

pub struct Document {
    file: String,
    pub value: Value,
    /// By field, where the empty one is the document.
    lines: BTreeMap<String, u64>,
    /// Keys that are not text. kubectl would turn `on` into `true` and `1.10` into `1.1`.
    pub unquoted: Vec<Flaw>,
}

impl Document {
    pub(super) fn all(file: &str, tree: Spanned<Tree>) -> Vec<Self> {
        let text =
            |key: &Spanned<Tree>, wanted: &str| matches!(&key.value, Tree::Plain(v) if v == wanted);
        let is_list = matches!(&tree.value, Tree::Map(members) if members.iter().any(|(key, kind)| {
            text(key, "kind") && matches!(&kind.value, Tree::Plain(Value::String(kind)) if kind.ends_with("List"))
        }) && members.iter().any(|(key, _)| text(key, "items")));
        match tree.value {
            Tree::List(items) => items.into_iter().flat_map(|item| Self::all(file, item)).collect(),
            Tree::Map(members) if is_list => {
                let items = members.into_iter().filter(|(key, _)| text(key, "items"));
                items.flat_map(|(_, items)| Self::all(file, items)).collect()
            }
            Tree::Plain(Value::Null) => Vec::new(),
            value => {
                let lines = [(String::new(), tree.referenced.line())].into();
                let mut new =
                    Self { file: file.into(), value: Value::Null, lines, unquoted: Vec::new() };
                new.value = new.take(value, "");
                vec![new]
            }
        }
    }

    fn take(&mut self, tree: Tree, field: &str) -> Value {
        match tree {
            Tree::Plain(value) => value,
            Tree::List(items) => (items.into_iter().enumerate())
                .map(|(n, item)| {
                    let field = format!("{field}[{n}]");
                    self.lines.insert(field.clone(), item.referenced.line());
                    self.take(item.value, &field)
                })
                .collect(),
            Tree::Map(members) => {
                let mut map = Map::new();
                for (key, value) in members {
                    let (name, is_text) = match key.value {
                        Tree::Plain(Value::String(name)) => (name, true),
                        Tree::Plain(other) => (other.to_string(), false),
                        _ => ("?".into(), false),
                    };
                    let field = crate::model::spelling::member(field, &name);
                    if !is_text {
                        let why = "YAML does not read this key as text; put it in quotes";
                        self.unquoted.push(Flaw::new(&field, why));
                    }
                    self.lines.insert(field.clone(), key.referenced.line());
                    map.insert(name, self.take(value.value, &field));
                }
                map.into()
            }
        }
    }

    /// A field that is missing has the line of the nearest one around it.
    pub fn finding(&self, Flaw { field, message }: Flaw) -> Finding {
        let ends = field.match_indices(['.', '[']).map(|(end, _)| end);
        let mut around = [0].into_iter().chain(ends).chain([field.len()]).rev();
        let line = around.find_map(|end| self.lines.get(&field[..end])).copied();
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

pub(super) enum Tree {
    Plain(Value),
    List(Vec<Spanned<Tree>>),
    Map(Vec<(Spanned<Tree>, Spanned<Tree>)>),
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
