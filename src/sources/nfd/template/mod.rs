//! `labelsTemplate` and `varsTemplate`: Go templates whose output is lines of `name=value`.
//!
//! The gotmpl crate parses them. They run here, as CEL does, so that every step is paid for.

mod functions;
mod outline;
mod run;

pub use gotmpl::Value;
use gotmpl::parse::{Expr, ListNode, Node, Parser, PipeNode};

use super::{api::Texts, error::Error, names::Names};
use crate::expr::{Budget, quoted};

const MOST_BYTES: usize = 8 << 10;
const MOST_DEPTH: usize = 32;
const MOST_BRANCHES: usize = 64;
/// Parsing makes a token and a node for every few bytes.
const STEPS_A_BYTE: usize = 4;
/// The parser lets an `{{ end }}` be missing or left over. Then this does not come out last.
const END_MARK: &str = "\0";

pub struct Template(ListNode);

impl Template {
    pub fn parse(text: &str, budget: &mut Budget) -> Result<Self, Error> {
        let tree = Self::tree(text, budget)?;
        check_list(&tree, 0)?;
        Ok(Self(tree))
    }

    fn tree(text: &str, budget: &mut Budget) -> Result<ListNode, Error> {
        if text.len() > MOST_BYTES {
            return Err(Error::Invalid(format!("it is longer than {} KiB", MOST_BYTES >> 10)));
        }
        budget.spend(STEPS_A_BYTE * text.len())?;
        if text.contains(END_MARK) {
            return Err(Error::Invalid("it has a NUL character".into()));
        }
        // The parser limits its own depth, except along a chain of `else if`.
        if text.matches("else").count() > MOST_BRANCHES {
            return Err(Error::Invalid(format!(
                "it has the word else more than {MOST_BRANCHES} times"
            )));
        }
        let marked = format!("{text}{END_MARK}");
        let parsed = Parser::new(&marked, "{{", "}}").and_then(Parser::parse);
        let (mut tree, definitions) = parsed.map_err(|why| Error::Invalid(why.to_string()))?;
        if !definitions.is_empty() {
            return Err(unsupported("define and block"));
        }
        match tree.nodes.last_mut() {
            Some(Node::Text(last)) if last.text.ends_with(END_MARK) => {
                last.text = last.text.trim_end_matches(END_MARK).into();
            }
            _ => return Err(Error::Invalid("an {{ end }} is missing or left over".into())),
        }
        Ok(tree)
    }

    /// Adds the lines of its output to `out`.
    pub fn expand(&self, data: &Value, out: &mut Texts, budget: &mut Budget) -> Result<(), Error> {
        for line in run::run(&self.0, data, budget)?.split('\n').map(str::trim) {
            budget.spend(4)?;
            if let Some((name, value)) = line.split_once('=') {
                out.insert(name.to_owned(), value.to_owned());
            } else if !line.is_empty() {
                return Err(Error::Failed(format!("the line {} has no =", quoted(line))));
            }
        }
        Ok(())
    }

    /// The names that the template `text` could give. One that cannot be parsed could give any.
    pub fn names(text: &str) -> Vec<Names> {
        match Self::tree(text, &mut Budget::default()) {
            Ok(tree) => outline::names(&tree),
            Err(_) => vec![Names::ALL],
        }
    }
}

fn unsupported(form: &str) -> Error {
    Error::Unsupported(format!("nodeward's templates do not have {form}"))
}

/// Like Go, refuses an unknown function also in a branch that is not taken.
fn check_list(list: &ListNode, depth: usize) -> Result<(), Error> {
    list.nodes.iter().try_for_each(|node| match node {
        Node::Text(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
        Node::Action(action) => check_pipe(&action.pipe, depth),
        Node::List(list) => check_list(list, depth + 1),
        Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
            check_pipe(&branch.pipe, depth)?;
            [&branch.body]
                .into_iter()
                .chain(&branch.else_body)
                .try_for_each(|it| check_list(it, depth + 1))
        }
        Node::Template(_) | Node::Define(_) => Err(unsupported("template and define")),
    })
}

fn check_pipe(pipe: &PipeNode, depth: usize) -> Result<(), Error> {
    if depth >= MOST_DEPTH {
        return Err(Error::Invalid(format!("it is more than {MOST_DEPTH} levels deep")));
    }
    pipe.commands
        .iter()
        .flat_map(|command| &command.args)
        .try_for_each(|it| check_operand(it, depth))
}

fn check_operand(operand: &Expr, depth: usize) -> Result<(), Error> {
    match operand {
        Expr::Identifier(_, name) if !functions::exists(name) => {
            Err(unsupported(&format!("the function {}", quoted(name))))
        }
        Expr::Pipe(_, pipe) => check_pipe(pipe, depth + 1),
        Expr::Chain(_, inner, _) => check_operand(inner, depth),
        _ => Ok(()),
    }
}
