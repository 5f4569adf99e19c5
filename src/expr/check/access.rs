//! The types of `a.b`, `a[b]`, `a.?b`, `has(a.b)` and `b in a`.

use std::{borrow::Cow, collections::BTreeMap};

use super::Checker;
use crate::expr::{
    error::unknown,
    tree::{Access, Node},
    types::{Type, kinds::*},
};

impl<'a> Checker<'a> {
    pub(super) fn access(&mut self, node: &Node, how: Access, operands: &'a [Node; 2]) -> Type {
        let [container, key] = operands.each_ref().map(|operand| self.type_of(operand));
        let (how, container) = match (how, container) {
            (Access::In, Type::List(item)) => {
                self.lint_match(node, (&operands[1], &key), &item);
                self.lint_spelling(&operands[0], &key);
                return Type::Bool;
            }
            (Access::In, other) if !other.may_be(MAP) => {
                let hint = if other.must_be(STRING) { "; use contains()" } else { "" };
                return self.reject(node, format!("'in' does not apply to ({key}, {other}){hint}"));
            }
            (_, Type::List(_)) if !key.may_be(NUMBER) => {
                let message = "a list has only indexes; look into its items with exists() or map()";
                return self.reject(node, message.into());
            }
            // Once a chain is optional, the rest of it is.
            (Access::Required | Access::Optional, Type::Optional(inner)) => {
                (Access::Optional, Type::clone(&inner))
            }
            (Access::Has, Type::Optional(inner)) => (how, Type::clone(&inner)),
            other => other,
        };
        let member = match (self.member(&container, &operands[1], &key), how) {
            (Ok(member), _) => member,
            (Err(why), Access::Required) => match operands[1].literal_string() {
                Some(name) if self.expected.fields.contains(name) => {
                    self.expected.selections.push((&operands[1], why));
                    Type::Any
                }
                _ => self.reject(&operands[1], why),
            },
            (Err(why), _) => {
                self.warn(&operands[1], format!("this is absent on every node: {why}"));
                self.expected.unknown_fields.insert(why);
                Type::Any
            }
        };
        match how {
            Access::Has | Access::In => Type::Bool,
            Access::Optional => Type::optional(member),
            Access::Required => member,
        }
    }

    /// The type of what `key` selects, or why there is no such thing.
    fn member(&mut self, container: &Type, key: &'a Node, key_type: &Type) -> Result<Type, String> {
        match container {
            Type::Never | Type::Any | Type::List(_) => Ok(container.inner()),
            Type::Map(types) if types[0].must_be(STRING) && !key_type.may_be(STRING) => {
                Err(format!("the keys are strings, and this is of type {key_type}"))
            }
            Type::Map(types) => {
                self.lint_spelling(key, &types[0]);
                Ok(types[1].clone())
            }
            Type::Object(fields) => {
                key.literal_string().map_or(Ok(Type::Any), |it| field(fields, it))
            }
            Type::String(_) => {
                Err("a value of type string has no keys; write a key with a dot as ['a.b']".into())
            }
            other => Err(format!("a value of type {other} has no keys")),
        }
    }
}

fn field(fields: &BTreeMap<Cow<'_, str>, Type>, name: &str) -> Result<Type, String> {
    let names = || Vec::from_iter(fields.keys().map(|name| &**name));
    fields.get(name).cloned().ok_or_else(|| unknown("field", name, &names()))
}
