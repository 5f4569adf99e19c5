//! A compiled expression: every name is resolved, and the depth is within the limit.

use super::{error::Offset, input::Input, library::Function, value::Val};

#[derive(Debug)]
pub struct Node {
    pub at: Offset,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Literal(Val),
    Input(Input),
    /// Its place among the variables in scope, outermost first.
    Variable(usize),
    /// The container and the key. A selection is an index with a literal.
    Access(Access, Box<[Node; 2]>),
    /// A receiver is the first argument.
    Call(&'static Function, Box<[Node]>),
    Logic(Logic, Box<[Node]>),
    Conditional(Box<[Node; 3]>),
    /// An optional, and what is evaluated only if it is empty.
    Fallback(Fallback, Box<[Node; 2]>),
    List(Box<[Element]>),
    Map(Box<[(Node, Element)]>),
    Loop(Box<Loop>),
    /// `cel.bind`: a value, and what has it as its innermost variable.
    Bind(Box<[Node; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// `a.b`, `a[b]`
    Required,
    /// `a.?b`, `a[?b]`
    Optional,
    /// `has(a.b)`
    Has,
    /// `b in a`
    In,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logic {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fallback {
    Or,
    OrValue,
}

#[derive(Debug)]
pub struct Element {
    pub value: Node,
    /// Written with `?`: an optional, left out if it is empty.
    pub optional: bool,
}

#[derive(Debug)]
pub struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Two variables, for the index or key and for the value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    /// `all`, `exists`
    Logic(Logic),
    ExistsOne,
    /// `map`, `filter`, `transformList`
    Collect,
    TransformMap,
    TransformMapEntry,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl Logic {
    /// The operand that settles the result, whatever the others are.
    pub fn decisive(self) -> bool {
        self == Self::Or
    }
}

impl Node {
    pub fn literal_string(&self) -> Option<&str> {
        match &self.kind {
            Kind::Literal(Val::String(text)) => Some(text),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Literal(_) | Kind::Input(_) | Kind::Variable(_) => Vec::new(),
            Kind::Access(_, nodes) | Kind::Fallback(_, nodes) | Kind::Bind(nodes) => {
                nodes.iter().collect()
            }
            Kind::Call(_, nodes) | Kind::Logic(_, nodes) => nodes.iter().collect(),
            Kind::Conditional(nodes) => nodes.iter().collect(),
            Kind::List(elements) => elements.iter().map(|element| &element.value).collect(),
            Kind::Map(entries) => entries.iter().flat_map(|(key, it)| [key, &it.value]).collect(),
            Kind::Loop(it) => [&it.range, &it.body].into_iter().chain(&it.filter).collect(),
        }
    }
}
