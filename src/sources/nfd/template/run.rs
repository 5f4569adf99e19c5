//! Walks a parsed template.

use gotmpl::{
    Value,
    parse::{BranchNode, Expr, ListNode, Node, Number, PipeNode, SmolStr},
};

use super::{functions, unsupported};
use crate::{
    expr::{Budget, quoted},
    sources::nfd::error::Error,
};

const MOST_OUTPUT_BYTES: usize = 64 << 10;

pub fn run(tree: &ListNode, data: &Value, budget: &mut Budget) -> Result<String, Error> {
    let mut run = Run { out: String::new(), variables: vec![("$", data.clone())], budget };
    match run.list(tree, data)? {
        Flow::Next => Ok(run.out),
        _ => Err(Error::Invalid("break and continue belong in a range".into())),
    }
}

struct Run<'a> {
    out: String,
    /// The innermost come last.
    variables: Vec<(&'a str, Value)>,
    budget: &'a mut Budget,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl<'a> Run<'a> {
    fn list(&mut self, list: &'a ListNode, dot: &Value) -> Result<Flow, Error> {
        for node in &list.nodes {
            self.budget.spend(1)?;
            let flow = self.node(node, dot)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn node(&mut self, node: &'a Node, dot: &Value) -> Result<Flow, Error> {
        let outer = self.variables.len();
        let flow = match node {
            Node::Text(text) => self.write(&text.text)?,
            Node::Action(action) => {
                let value = self.declaring(&action.pipe, dot)?;
                return match action.pipe.decl.is_empty() {
                    true => self.write(&functions::printed(&value)?),
                    false => Ok(Flow::Next),
                };
            }
            Node::If(branch) | Node::With(branch) => {
                let value = self.declaring(&branch.pipe, dot)?;
                match (value.is_truthy(), node) {
                    (true, Node::With(_)) => self.list(&branch.body, &value)?,
                    (true, _) => self.list(&branch.body, dot)?,
                    (false, _) => self.otherwise(branch, dot)?,
                }
            }
            Node::Range(branch) => self.range(branch, dot)?,
            Node::List(list) => self.list(list, dot)?,
            Node::Break(_) => Flow::Break,
            Node::Continue(_) => Flow::Continue,
            Node::Template(_) | Node::Define(_) => return Err(unsupported("template and define")),
        };
        self.variables.truncate(outer);
        Ok(flow)
    }

    fn otherwise(&mut self, branch: &'a BranchNode, dot: &Value) -> Result<Flow, Error> {
        branch.else_body.as_ref().map_or(Ok(Flow::Next), |body| self.list(body, dot))
    }

    fn range(&mut self, branch: &'a BranchNode, dot: &Value) -> Result<Flow, Error> {
        let over = self.pipe(&branch.pipe, dot)?;
        let numbers = (0..).map(Value::Int);
        let items: Box<dyn Iterator<Item = (Value, Value)>> = match &over {
            Value::List(items) => Box::new(numbers.zip(items.iter().cloned())),
            Value::Map(map) => {
                Box::new(map.iter().map(|(name, it)| (Value::String(name.clone()), it.clone())))
            }
            Value::Int(count) => Box::new(numbers.zip((0..*count).map(Value::Int))),
            other => {
                return Err(Error::Failed(format!("cannot range over a {}", other.type_name())));
            }
        };
        let mut items = items.peekable();
        if items.peek().is_none() {
            return self.otherwise(branch, dot);
        }
        let outer = self.variables.len();
        for (index, item) in items {
            self.budget.spend(2)?;
            // One variable gets the item, and two get the index and the item.
            for (name, value) in branch.pipe.decl.iter().rev().zip([item.clone(), index]) {
                self.bind(name, value, branch.pipe.is_assign)?;
            }
            let flow = self.list(&branch.body, &item)?;
            self.variables.truncate(outer);
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn declaring(&mut self, pipe: &'a PipeNode, dot: &Value) -> Result<Value, Error> {
        let value = self.pipe(pipe, dot)?;
        pipe.decl.iter().try_for_each(|name| self.bind(name, value.clone(), pipe.is_assign))?;
        Ok(value)
    }

    fn bind(&mut self, name: &'a str, value: Value, exists: bool) -> Result<(), Error> {
        match exists {
            true => *self.variable(name)? = value,
            false => self.variables.push((name, value)),
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Result<&mut Value, Error> {
        self.budget.spend(self.variables.len())?;
        let found = self.variables.iter_mut().rev().find(|(own, _)| *own == name);
        let undefined = || Error::Invalid(format!("there is no variable {}", quoted(name)));
        found.map(|(_, value)| value).ok_or_else(undefined)
    }

    /// Each command's result is the last argument of the next.
    fn pipe(&mut self, pipe: &'a PipeNode, dot: &Value) -> Result<Value, Error> {
        let mut piped = None;
        for command in &pipe.commands {
            piped = Some(match (command.args.as_slice(), piped) {
                ([Expr::Identifier(_, name), rest @ ..], piped) => {
                    self.call(name, rest, piped, dot)?
                }
                ([operand], None) => self.operand(operand, dot)?,
                _ => return Err(Error::Invalid("only a function takes arguments".into())),
            });
        }
        piped.ok_or_else(|| Error::Invalid("an action is empty".into()))
    }

    fn call(
        &mut self,
        name: &str,
        operands: &'a [Expr],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Error> {
        let mut arguments = Vec::new();
        for operand in operands {
            let value = self.operand(operand, dot)?;
            // These two evaluate no more than they need.
            if name == if value.is_truthy() { "or" } else { "and" } {
                return Ok(value);
            }
            arguments.push(value);
        }
        arguments.extend(piped);
        functions::call(name, &arguments, self.budget)
    }

    fn operand(&mut self, operand: &'a Expr, dot: &Value) -> Result<Value, Error> {
        self.budget.spend(1)?;
        let (value, path): (Value, &[SmolStr]) = match operand {
            Expr::Dot(_) => (dot.clone(), &[]),
            Expr::Field(_, path) => (dot.clone(), path),
            Expr::Variable(_, name, path) => (self.variable(name)?.clone(), path),
            Expr::Chain(_, inner, path) => (self.operand(inner, dot)?, path),
            Expr::Pipe(_, pipe) => (self.declaring(pipe, dot)?, &[]),
            Expr::Identifier(_, name) => (self.call(name, &[], None, dot)?, &[]),
            Expr::String(_, text) => (Value::String(text.clone()), &[]),
            Expr::Bool(_, truth) => (Value::Bool(*truth), &[]),
            Expr::Number(_, Number::Int(number)) => (Value::Int(*number), &[]),
            Expr::Number(..) | Expr::Nil(_) => return Err(unsupported("fractions and nil")),
        };
        path.iter().try_fold(value, |value, name| {
            self.budget.text(16 + name.len())?;
            let missing = || Error::Failed(format!("there is no field {}", quoted(name)));
            value.field(name).cloned().ok_or_else(missing)
        })
    }

    fn write(&mut self, text: &str) -> Result<Flow, Error> {
        self.budget.text(text.len())?;
        if self.out.len() + text.len() > MOST_OUTPUT_BYTES {
            return Err(Error::Failed(format!("it prints over {} KiB", MOST_OUTPUT_BYTES >> 10)));
        }
        self.out += text;
        Ok(Flow::Next)
    }
}
