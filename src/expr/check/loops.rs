//! The types of comprehensions.

use super::{Checker, Variable};
use crate::expr::{
    tree::{Fold, Loop},
    types::{Type, kinds::*},
};

impl<'a> Checker<'a> {
    pub(super) fn comprehension(&mut self, it: &'a Loop) -> Type {
        let before = self.volatile;
        let range = match it.fold {
            Fold::OptMap | Fold::OptFlatMap => self.expect(&it.range, OPTIONAL, "optional"),
            Fold::SortBy => self.expect(&it.range, LIST, "list"),
            _ => self.expect(&it.range, LIST | MAP, "list or map"),
        };
        let (key, value) = match &range {
            Type::Map(types) => (types[0].clone(), types[1].clone()),
            Type::Object(_) => (Type::STRING, Type::Any),
            Type::List(_) => (Type::Integer, range.inner()),
            _ => (range.inner(), range.inner()),
        };
        let variables = match (it.pairs, range.must_be(MAP)) {
            (true, _) => vec![key.clone(), value.clone()],
            (false, true) => vec![key.clone()],
            (false, false) => vec![value.clone()],
        };
        let outer = self.variables.len();
        let (volatile, texts) = (self.volatile, self.texts(&it.range));
        let variable = |of_type| Variable { of_type, volatile, texts: texts.clone() };
        self.variables.extend(variables.into_iter().map(variable));
        // Items that have a steady field stay in their list while their other fields change.
        let has_steady_items =
            range.fields().iter().any(|it| self.shapes.steady_fields.contains(it));
        if matches!(it.fold, Fold::OptMap | Fold::OptFlatMap)
            || it.fold == Fold::Collect && has_steady_items
        {
            // The range shows in the result only through the variable.
            self.volatile = before;
        }
        it.filter.iter().for_each(|filter| self.test(filter));
        let result = match it.fold {
            Fold::Logic(_) | Fold::ExistsOne => {
                self.test(&it.body);
                Type::Bool
            }
            Fold::Collect => Type::list(self.type_of(&it.body)),
            Fold::TransformMap => Type::map(key, self.type_of(&it.body)),
            Fold::TransformMapEntry => match self.expect(&it.body, MAP, "map") {
                map @ Type::Map(_) => map,
                _ => Type::map(Type::Any, Type::Any),
            },
            Fold::SortBy => {
                self.expect(&it.body, STRING | NUMBER | BOOL, "string, number or bool");
                Type::list(value)
            }
            Fold::OptMap => Type::optional(self.type_of(&it.body)),
            Fold::OptFlatMap => Type::optional(self.optional(&it.body)),
        };
        self.variables.truncate(outer);
        result
    }
}
