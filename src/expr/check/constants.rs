//! Comparisons that work, but can never find a match.

use cel::common::ast::operators::{EQUALS, NOT_EQUALS};

use super::Checker;
use crate::expr::{
    error::quoted,
    library::Function,
    tree::{Kind, Node},
    types::{Type, kinds::*},
};

impl Checker<'_> {
    pub(super) fn mind_constants(
        &mut self,
        call: &Node,
        function: &Function,
        arguments: &[Node],
        types: &[Type],
    ) {
        let ([left, right], [left_type, right_type]) = (arguments, types) else { return };
        match function.name() {
            EQUALS | NOT_EQUALS => {
                self.mind_match(call, (right, right_type), left_type);
                self.mind_spelling(left, right_type);
            }
            "indexOf" | "lastIndexOf" if left_type.must_be(LIST) => {
                self.mind_match(call, (right, right_type), &left_type.inner());
            }
            name if name.starts_with("sets.") => {
                self.mind_items(left, &right_type.inner());
                self.mind_items(right, &left_type.inner());
            }
            _ => {}
        }
    }

    /// `operator` looks for the value of `sought` among values of the type `among`.
    pub(super) fn mind_match(&mut self, operator: &Node, sought: (&Node, &Type), among: &Type) {
        let (node, own) = sought;
        // Numbers compare across their types, and an object may be null.
        let alike = [NUMBER, MAP | NULL].into_iter().filter(|kinds| own.may_be(*kinds));
        if !among.may_be(alike.fold(own.kinds(), |all, kinds| all | kinds)) {
            let has_optional = own.must_be(OPTIONAL) || among.must_be(OPTIONAL);
            let hint = if has_optional { "; give the optional a value with orValue()" } else { "" };
            self.warn(operator, format!("values of type {among} and {own} are never equal{hint}"));
        }
        self.mind_spelling(node, among);
    }

    /// The same for each item of a list that is written out.
    pub(super) fn mind_items(&mut self, list: &Node, among: &Type) {
        if let Kind::List(elements) = &list.kind {
            elements.iter().for_each(|element| self.mind_spelling(&element.value, among));
        }
    }

    pub(super) fn mind_spelling(&mut self, node: &Node, among: &Type) {
        let (Some(text), Type::String(Some(spelling))) = (node.literal_string(), among) else {
            return;
        };
        let advice = match (spelling.respell)(text) {
            _ if self.expected.fallbacks.contains(text) => return,
            Some(right) if right == text => return,
            Some(right) => format!("; write {}", quoted(&right)),
            None => String::new(),
        };
        self.warn(
            node,
            format!("{} never matches, because {}{advice}", quoted(text), spelling.rule),
        );
    }
}
