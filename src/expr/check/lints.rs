//! Warns of calls that work, but can never find a match or do not compare as they seem to.

use cel::common::ast::operators::{EQUALS, NOT_EQUALS};

use super::{Checker, signatures::ORDER};
use crate::expr::{
    error::quoted,
    library::Function,
    tree::{Kind, Node},
    types::{Type, kinds::*},
};

/// The steps for checking how one string is spelt.
const RESPELLING: usize = 10;

impl<'a> Checker<'a> {
    pub(super) fn lint_call(
        &mut self,
        call: &Node,
        function: &Function,
        arguments: &'a [Node],
        types: &[Type],
    ) {
        let items = match function.name() {
            "sum" => NUMBER,
            "join" => STRING,
            "sort" | "min" | "max" | "isSorted" => NUMBER | STRING | BOOL,
            _ => ANY,
        };
        if let Some(item) = types.first().map(Type::inner).filter(|item| !item.may_be(items)) {
            let name = function.name();
            self.warn(call, format!("'{name}' does not apply to items of type {item}"));
        }
        let ([left, right], [left_type, right_type]) = (arguments, types) else { return };
        match function.name() {
            EQUALS | NOT_EQUALS => {
                self.lint_match(call, (right, right_type), left_type);
                self.lint_spelling(left, right_type);
            }
            "indexOf" | "lastIndexOf" if left_type.must_be(LIST) => {
                self.lint_match(call, (right, right_type), &left_type.inner());
            }
            name if name.starts_with("sets.") => {
                self.lint_spelling(left, &right_type.inner());
                self.lint_spelling(right, &left_type.inner());
            }
            name if ORDER.contains(&name) => self.lint_order(call, arguments),
            _ => {}
        }
    }

    fn lint_order(&mut self, operator: &Node, operands: &[Node]) {
        // A date is the one number that sorts rightly as text.
        let is_a_number = |text: &&str| {
            text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
                && text.get(4..5) != Some("-")
        };
        if let Some(text) = operands.iter().filter_map(Node::literal_string).find(is_a_number) {
            let message = format!(
                "{} is compared as text, in which '9' is above '10'; use int(), quantity() or semver()",
                quoted(text)
            );
            self.warn(operator, message);
        }
    }

    /// `operator` looks for the value of `sought` among values of the type `among`.
    pub(super) fn lint_match(&mut self, operator: &Node, sought: (&'a Node, &Type), among: &Type) {
        let (node, own) = sought;
        // Numbers compare across their types, and an object may be null.
        let alike = [NUMBER, MAP | NULL].into_iter().filter(|kinds| own.may_be(*kinds));
        if !among.may_be(alike.fold(own.kinds(), |all, kinds| all | kinds)) {
            let has_optional = own.must_be(OPTIONAL) || among.must_be(OPTIONAL);
            let hint = if has_optional { "; give the optional a value with orValue()" } else { "" };
            self.warn(operator, format!("values of type {among} and {own} are never equal{hint}"));
        } else {
            self.lint_spelling(node, among);
        }
    }

    /// The string literals that `node` may be, or that are its items.
    pub(super) fn texts(&self, node: &'a Node) -> Vec<&'a Node> {
        let mut nodes = match &node.kind {
            Kind::Variable(place) => return self.variables[*place].texts.clone(),
            Kind::List(_) => node.children(),
            _ => vec![node],
        };
        nodes.retain(|node| node.literal_string().is_some());
        nodes
    }

    pub(super) fn lint_spelling(&mut self, node: &'a Node, among: &Type) {
        let Type::String(Some(spelling)) = among else { return };
        for node in self.texts(node) {
            let text = node.literal_string().unwrap_or_default();
            if self.budget.spend(RESPELLING + text.len()).is_err() {
                return;
            }
            let advice = match (spelling.respell)(text) {
                _ if self.expected.fallbacks.contains(text) => continue,
                Some(right) if right == text => continue,
                Some(right) => format!("; write {}", quoted(&right)),
                None => String::new(),
            };
            let (text, rule) = (quoted(text), spelling.rule);
            self.warn(node, format!("{text} never matches, because {rule}{advice}"));
        }
    }
}
