//! Finds what can never work in an expression, given the types of its inputs. Agents never run it.
//!
//! An error is a part that fails whenever it is reached, or a result of the wrong type. What works,
//! but hardly as it was meant to, is a warning. Whatever cannot be told has the type `Any`.

mod access;
mod lints;
mod loops;
pub(super) mod signatures;

use std::collections::BTreeSet;

use super::{
    Budget, Error, Expression, Input, Path,
    error::{Failure, Fault},
    library::Function,
    paths,
    tree::{Access, Element, Fallback, Kind, Node},
    types::{Kinds, Type, kinds::*},
    value::Val,
};

/// The most errors for one expression, and the most warnings.
const MOST_FINDINGS: usize = 10;

/// What each use takes, for messages.
pub(super) const VALUE: &str = "string, int or bool";
pub(super) const AMOUNT: &str = "int, string or quantity";
pub(super) const LABEL_SET: &str = "list or map";
pub(super) const NAME: &str = "string or int";

/// What the checker is told of the inputs.
#[derive(Clone)]
pub struct Shapes {
    pub types: [Type; Input::ALL.len()],
    /// Whether what lies at a path keeps changing.
    pub is_volatile: fn(&Path) -> bool,
    /// The fields that stay the same in something that keeps changing, as a sample's labels do.
    pub steady_fields: &'static [&'static str],
}

/// What an expression's result is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Test,
    /// That of a label or an annotation.
    Value,
    /// That of an extended resource.
    Amount,
    LabelSet,
    /// To show to a person.
    Display,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Error>,
    pub warnings: Vec<Error>,
}

/// `budget` bounds the time spent on constants. `observe` is told each node's type.
pub(super) fn check(
    expression: &Expression,
    shapes: &Shapes,
    purpose: Use,
    budget: &mut Budget,
    observe: &mut dyn FnMut(&Node, &Type),
) -> Findings {
    let (variables, volatile, expected, errors, warnings) = Default::default();
    let mut checker =
        Checker { shapes, budget, observe, variables, volatile, expected, errors, warnings };
    checker.note_expected(&expression.root);
    checker.result(&expression.root, purpose);
    for (key, why) in std::mem::take(&mut checker.expected.selections) {
        if !checker.expected.unknown_fields.contains(&why) {
            checker.reject(key, why);
        }
    }
    let locate = |mut failures: Vec<Failure>| {
        failures.sort_by_key(|failure| failure.at);
        failures.into_iter().map(|failure| failure.locate(expression.source())).collect()
    };
    Findings { errors: locate(checker.errors), warnings: locate(checker.warnings) }
}

struct Checker<'a> {
    shapes: &'a Shapes,
    budget: &'a mut Budget,
    observe: &'a mut dyn FnMut(&Node, &Type),
    variables: Vec<Variable<'a>>,
    /// The input that makes the value in hand keep changing.
    volatile: Option<&'a Node>,
    expected: Expected<'a>,
    errors: Vec<Failure>,
    warnings: Vec<Failure>,
}

struct Variable<'a> {
    of_type: Type,
    /// The input that makes it keep changing.
    volatile: Option<&'a Node>,
    /// The string literals that it may be, or that are its items.
    texts: Vec<&'a Node>,
}

/// What the expression itself shows that its writer expects, beyond the inputs' types.
#[derive(Default)]
struct Expected<'a> {
    /// The fields that it tests for with `has()`, `in` or `?`.
    fields: BTreeSet<&'a str>,
    /// The message for each of those tested fields that its type does not have.
    unknown_fields: BTreeSet<String>,
    /// Plain selections of an unknown field whose name is tested somewhere, each with its message.
    /// One is an error unless that message is in `unknown_fields`, which is known only at the end.
    selections: Vec<(&'a Node, String)>,
    /// The strings that it gives to `orValue()`.
    fallbacks: BTreeSet<&'a str>,
}

impl<'a> Checker<'a> {
    fn note_expected(&mut self, node: &'a Node) {
        match &node.kind {
            Kind::Access(how, operands) if *how != Access::Required => {
                self.expected.fields.extend(operands[1].literal_string());
            }
            Kind::Fallback(_, operands) => {
                self.expected.fallbacks.extend(operands[1].literal_string());
            }
            _ => {}
        }
        node.children().into_iter().for_each(|child| self.note_expected(child));
    }

    fn result(&mut self, root: &'a Node, purpose: Use) {
        let result = self.type_of(root);
        let present = |it: &Type| if let Type::Optional(_) = it { it.inner() } else { it.clone() };
        let (names, values) = (STRING | INTEGER, STRING | INTEGER | BOOL);
        let demands = match (purpose, present(&result)) {
            (Use::Display, _) => return,
            (Use::Test, _) => vec![("the result", result, BOOL, "bool")],
            (Use::Value, found) => vec![("the result", found, values, VALUE)],
            (Use::Amount, found) => vec![("the result", found, names | QUANTITY, AMOUNT)],
            (Use::LabelSet, Type::List(item)) => vec![("each name", present(&item), names, NAME)],
            (Use::LabelSet, Type::Map(types)) => vec![
                ("each name", types[0].clone(), names, NAME),
                ("each value", present(&types[1]), values, VALUE),
            ],
            (Use::LabelSet, found) => vec![("the result", found, LIST | MAP, LABEL_SET)],
        };
        let unmet = demands.into_iter().find(|(_, found, kinds, _)| !found.may_be(*kinds));
        if let Some((what, found, _, wanted)) = unmet {
            self.reject(root, format!("{what} must be {wanted}, not {found}"));
        } else if let Some(input) = self.volatile.filter(|_| purpose != Use::Test) {
            let message = "this value keeps changing, and each new one is a write of the Node; \
                compare it with a threshold";
            self.warn(input, message.into());
        }
    }

    fn type_of(&mut self, node: &'a Node) -> Type {
        let before = self.volatile;
        let found = self.infer(node);
        // However often its operands change, a bool has only two values.
        if found.must_be(BOOL) || self.selects_a_steady_field(node) {
            self.volatile = before;
        } else if before.is_none()
            && paths::path(node).is_some_and(|path| (self.shapes.is_volatile)(&path))
        {
            self.volatile = Some(node);
        }
        (self.observe)(node, &found);
        found
    }

    fn selects_a_steady_field(&self, node: &Node) -> bool {
        let Kind::Access(_, operands) = &node.kind else { return false };
        let is_steady = |name| self.shapes.steady_fields.contains(&name);
        matches!(operands[0].kind, Kind::Variable(_))
            && operands[1].literal_string().is_some_and(is_steady)
    }

    fn infer(&mut self, node: &'a Node) -> Type {
        match &node.kind {
            Kind::Literal(value) => Type::of(value),
            Kind::Input(input) => self.shapes.types[*input as usize].clone(),
            Kind::Variable(place) => {
                self.volatile = self.volatile.or(self.variables[*place].volatile);
                self.variables[*place].of_type.clone()
            }
            Kind::Access(how, operands) => self.access(node, *how, operands),
            Kind::Call(function, arguments) => self.call(node, function, arguments),
            Kind::Logic(_, operands) => {
                operands.iter().for_each(|operand| self.test(operand));
                Type::Bool
            }
            Kind::Conditional(operands) => {
                self.test(&operands[0]);
                self.type_of(&operands[1]).join(&self.type_of(&operands[2]))
            }
            Kind::Fallback(Fallback::Or, operands) => {
                Type::optional(self.optional(&operands[0]).join(&self.optional(&operands[1])))
            }
            Kind::Fallback(Fallback::OrValue, operands) => {
                match (self.optional(&operands[0]), self.type_of(&operands[1])) {
                    (spelt @ Type::String(_), _) if operands[1].literal_string().is_some() => spelt,
                    (inner, fallback) => inner.join(&fallback),
                }
            }
            Kind::List(elements) => {
                Type::list(elements.iter().fold(Type::Never, |all, it| all.join(&self.element(it))))
            }
            Kind::Map(entries) => {
                let (mut keys, mut values) = (Type::Never, Type::Never);
                for (key, element) in entries {
                    keys = keys.join(&self.type_of(key));
                    values = values.join(&self.element(element));
                }
                Type::map(keys, values)
            }
            Kind::Loop(it) => self.comprehension(it),
            Kind::Bind(operands) => {
                let before = self.volatile.take();
                let (of_type, texts) = (self.type_of(&operands[0]), self.texts(&operands[0]));
                let volatile = std::mem::replace(&mut self.volatile, before);
                self.variables.push(Variable { of_type, volatile, texts });
                let result = self.type_of(&operands[1]);
                self.variables.pop();
                result
            }
        }
    }

    fn call(&mut self, node: &Node, function: &Function, arguments: &'a [Node]) -> Type {
        let types = Vec::from_iter(arguments.iter().map(|argument| self.type_of(argument)));
        let Some(result) = signatures::result(function.name(), &types) else {
            let names = Vec::from_iter(types.iter().map(Type::to_string)).join(", ");
            let (symbol, hint) = (function.symbol(), signatures::hint(function.name(), &types));
            return self.reject(node, format!("'{symbol}' does not apply to ({names}){hint}"));
        };
        let constant = |(argument, of_type): (&Node, &Type)| match (&argument.kind, of_type) {
            (Kind::Literal(value), _) => Some(value.clone()),
            // No function fails for one network and not for another.
            (_, Type::Cidr) => Some(Val::Cidr(Default::default())),
            _ => None,
        };
        if let Some(values) = arguments.iter().zip(&types).map(constant).collect::<Option<Vec<_>>>()
            && let Err(Fault::Other(why)) = function.call(&values, self.budget)
        {
            return self.reject(node, why);
        }
        self.lint_call(node, function, arguments, &types);
        result
    }

    /// The type of a node that is of no use unless it is of one of `kinds`.
    fn expect(&mut self, node: &'a Node, kinds: Kinds, wanted: &str) -> Type {
        match self.type_of(node) {
            found if found.may_be(kinds) => found,
            found => self.reject(node, format!("expected {wanted}, found {found}")),
        }
    }

    fn test(&mut self, node: &'a Node) {
        self.expect(node, BOOL, "bool");
    }

    /// The type of the optional's value.
    fn optional(&mut self, node: &'a Node) -> Type {
        self.expect(node, OPTIONAL, "optional").inner()
    }

    fn element(&mut self, Element { value, optional }: &'a Element) -> Type {
        if *optional { self.optional(value) } else { self.type_of(value) }
    }

    fn reject(&mut self, node: &Node, message: String) -> Type {
        if self.errors.len() < MOST_FINDINGS {
            self.errors.push(Failure::new(node.at, message));
        }
        Type::Never
    }

    fn warn(&mut self, node: &Node, message: String) {
        if self.warnings.len() < MOST_FINDINGS {
            self.warnings.push(Failure::new(node.at, message));
        }
    }
}
