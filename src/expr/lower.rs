//! From the parser's tree to ours, refusing all that is wrong whatever the inputs are.
//!
//! Operands are visited in the order of the source, which the cursor depends on.

use std::sync::Arc;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, operators},
};

use super::{
    MOST_LEVELS, MOST_NESTED_LOOPS,
    budget::Budget,
    comprehensions::{self, Written},
    error::{Failure, Offset, unknown},
    input::Input,
    library::{self, Style},
    parser::{Cursor, too_deep},
    pattern::Pattern,
    tree::{Access, Element, Fallback, Fold, Kind, Logic, Loop, Node},
    value::Val,
};

type Lowered = Result<Node, Failure>;

pub fn lower<'a>(
    parsed: &'a IdedExpr,
    cursor: Cursor<'a>,
    host_members: &'a [&'a str],
    budget: &'a mut Budget,
) -> Lowered {
    Lowering { cursor, host_members, budget, variables: Vec::new(), levels: 0, loops: 0 }
        .node(parsed)
}

struct Lowering<'a> {
    cursor: Cursor<'a>,
    host_members: &'a [&'a str],
    budget: &'a mut Budget,
    variables: Vec<&'a str>,
    levels: usize,
    loops: usize,
}

impl<'a> Lowering<'a> {
    fn node(&mut self, parsed: &'a IdedExpr) -> Lowered {
        if self.levels == MOST_LEVELS {
            return Err(too_deep(self.cursor.here()));
        }
        self.levels += 1;
        let node = match &parsed.expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => {
                let how = if select.test { Access::Has } else { Access::Required };
                self.select(how, &select.operand, &select.field)
            }
            Expr::Call(call) => self.operator(call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Comprehension(it) => match comprehensions::expanded(it) {
                Some(written) => self.comprehension(written),
                None => Err(self.unsupported("such comprehensions")),
            },
            Expr::Struct(_) | Expr::Unspecified => Err(self.unsupported("messages")),
        };
        self.levels -= 1;
        node
    }

    fn unsupported(&self, what: &str) -> Failure {
        Failure::new(self.cursor.here(), format!("{what} are not supported"))
    }

    fn literal(&mut self, literal: &LiteralValue) -> Lowered {
        let at = self.cursor.pass_literal();
        let value = match literal {
            LiteralValue::Null => Val::Null,
            LiteralValue::Boolean(flag) => Val::Bool(**flag),
            LiteralValue::Int(number) => Val::Int(**number),
            LiteralValue::UInt(number) => Val::Uint(**number),
            LiteralValue::Double(number) => Val::Double(**number),
            LiteralValue::String(text) => Val::String(text.inner().into()),
            LiteralValue::Bytes(_) => return Err(Failure::new(at, "bytes are not supported")),
        };
        Ok(Node { at, kind: Kind::Literal(value) })
    }

    fn name(&mut self, name: &str) -> Lowered {
        let at = self.cursor.pass(name);
        let variable = self.variables.iter().rposition(|known| *known == name).map(Kind::Variable);
        let input = Input::ALL.into_iter().find(|input| input.name() == name).map(Kind::Input);
        if let Some(kind) = variable.or(input) {
            return Ok(Node { at, kind });
        }
        let message = if self.host_members.contains(&name) {
            format!("unknown name '{name}'; did you mean 'host.{name}'?")
        } else {
            unknown("name", name, &[&Input::ALL.map(Input::name), &self.variables[..]].concat())
        };
        Err(Failure::new(at, message))
    }

    fn select(&mut self, how: Access, container: &'a IdedExpr, field: &str) -> Lowered {
        let container = self.node(container)?;
        let at = self.cursor.pass(field);
        let key = Node { at, kind: Kind::Literal(Val::String(field.into())) };
        self.access(at, how, container, key)
    }

    fn access(&self, at: Offset, how: Access, container: Node, key: Node) -> Lowered {
        if matches!(container.kind, Kind::Input(Input::Host))
            && let Some(member) = key.literal_string()
            && !self.host_members.contains(&member)
        {
            return Err(Failure::new(key.at, unknown("member of host", member, self.host_members)));
        }
        Ok(Node { at, kind: Kind::Access(how, [container, key].into()) })
    }

    fn operator(&mut self, call: &'a CallExpr) -> Lowered {
        let name = call.func_name.as_str();
        match (name, &call.args[..]) {
            (operators::LOGICAL_AND, _) => self.logic(Logic::And, "&&", &call.args),
            (operators::LOGICAL_OR, _) => self.logic(Logic::Or, "||", &call.args),
            (operators::CONDITIONAL, [test, then, otherwise]) => {
                let (test, at, then) = self.infix(test, "?", then)?;
                Ok(Node { at, kind: Kind::Conditional([test, then, self.node(otherwise)?].into()) })
            }
            (
                operators::OPT_SELECT,
                [container, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }],
            ) => self.select(Access::Optional, container, field),
            (operators::INDEX | operators::OPT_INDEX, [container, key]) => {
                let how =
                    if name == operators::INDEX { Access::Required } else { Access::Optional };
                let (container, at, key) = self.infix(container, "[", key)?;
                self.access(at, how, container, key)
            }
            (operators::IN, [key, container]) => {
                let (key, at, container) = self.infix(key, "in", container)?;
                self.access(at, Access::In, container, key)
            }
            (_, operands) => match (library::operator(name), operands) {
                (Some(function), [left, right]) => {
                    let (left, at, right) = self.infix(left, function.symbol(), right)?;
                    Ok(Node { at, kind: Kind::Call(function, [left, right].into()) })
                }
                (Some(function), [operand]) => {
                    let at = self.cursor.pass(function.symbol());
                    Ok(Node { at, kind: Kind::Call(function, [self.node(operand)?].into()) })
                }
                _ => match comprehensions::unexpanded(call) {
                    Some(written) => self.comprehension(written),
                    None => self.call(call),
                },
            },
        }
    }

    fn infix(
        &mut self,
        left: &'a IdedExpr,
        symbol: &str,
        right: &'a IdedExpr,
    ) -> Result<(Node, Offset, Node), Failure> {
        Ok((self.node(left)?, self.cursor.pass(symbol), self.node(right)?))
    }

    fn logic(&mut self, logic: Logic, symbol: &str, parsed: &'a [IdedExpr]) -> Lowered {
        let (mut at, mut operands) = (0, Vec::new());
        for operand in parsed {
            if !operands.is_empty() {
                at = self.cursor.pass(symbol);
            }
            operands.push(self.node(operand)?);
        }
        Ok(Node { at, kind: Kind::Logic(logic, operands.into()) })
    }

    fn call(&mut self, call: &'a CallExpr) -> Lowered {
        let namespace = (call.target.as_deref().and_then(comprehensions::name))
            .filter(|name| library::NAMESPACES.contains(name) && !self.variables.contains(name));
        let (name, style, mut arguments) = match (namespace, &call.target) {
            (Some(space), _) => (format!("{space}.{}", call.func_name), Style::Global, Vec::new()),
            (None, None) => (call.func_name.clone(), Style::Global, Vec::new()),
            (None, Some(target)) => {
                (call.func_name.clone(), Style::Method, vec![self.node(target)?])
            }
        };
        let at = self.cursor.pass(&call.func_name);
        if let ("cel.bind", [variable, value, result]) = (&*name, &call.args[..])
            && let Some(variable) = comprehensions::name(variable)
        {
            return self.bind(at, variable, value, result);
        }
        let fallback = [("or", Fallback::Or), ("orValue", Fallback::OrValue)]
            .into_iter()
            .find_map(|(known, fallback)| (known == name).then_some(fallback));
        if let (Some(fallback), [other]) = (fallback, &call.args[..])
            && let Some(optional) = arguments.pop()
        {
            return Ok(Node {
                at,
                kind: Kind::Fallback(fallback, [optional, self.node(other)?].into()),
            });
        }
        // Before the arguments, or a misspelt macro would be blamed on its variable.
        let function = library::find(&name, style, arguments.len() + call.args.len())
            .map_err(|message| Failure::new(at, message))?;
        for argument in &call.args {
            arguments.push(self.node(argument)?);
        }
        if function.takes_pattern()
            && let Some(argument) = arguments.get_mut(1)
            && let Some(text) = argument.literal_string()
        {
            let pattern = Pattern::new(text, self.budget)
                .map_err(|fault| Failure::new(argument.at, fault))?;
            argument.kind = Kind::Literal(Val::Pattern(Arc::new(pattern)));
        }
        Ok(Node { at, kind: Kind::Call(function, arguments.into()) })
    }

    fn bind(
        &mut self,
        at: Offset,
        variable: &'a str,
        value: &'a IdedExpr,
        result: &'a IdedExpr,
    ) -> Lowered {
        self.cursor.pass(variable);
        let value = self.node(value)?;
        self.variables.push(variable);
        let result = self.node(result)?;
        self.variables.pop();
        Ok(Node { at, kind: Kind::Bind([value, result].into()) })
    }

    fn list(&mut self, list: &'a ListExpr) -> Lowered {
        let (at, mut elements) = (self.cursor.pass("["), Vec::new());
        for (place, parsed) in list.elements.iter().enumerate() {
            let optional = list.optional_indices.binary_search(&place).is_ok();
            elements.push(Element { value: self.node(parsed)?, optional });
        }
        Ok(Node { at, kind: Kind::List(elements.into()) })
    }

    fn map(&mut self, map: &'a MapExpr) -> Lowered {
        let (at, mut entries) = (self.cursor.pass("{"), Vec::new());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(self.unsupported("messages"));
            };
            let (key, _, value) = self.infix(&entry.key, ":", &entry.value)?;
            entries.push((key, Element { value, optional: entry.optional }));
        }
        Ok(Node { at, kind: Kind::Map(entries.into()) })
    }

    fn comprehension(&mut self, written: Written<'a>) -> Lowered {
        let Written { fold, variables, .. } = written;
        let range = self.node(written.range)?;
        self.cursor.pass(".");
        let at = self.cursor.here();
        let (outer_variables, outer_loops) = (self.variables.len(), self.loops);
        // An optional has one value at most, so it multiplies no work.
        self.loops += usize::from(!matches!(fold, Fold::OptMap | Fold::OptFlatMap));
        if self.loops > MOST_NESTED_LOOPS {
            let message = format!("comprehensions are nested more than {MOST_NESTED_LOOPS} deep");
            return Err(Failure::new(at, message));
        }
        for variable in &variables {
            let at = self.cursor.pass(variable);
            if self.variables[outer_variables..].contains(variable) {
                return Err(Failure::new(at, "the two variables need different names"));
            }
            self.variables.push(variable);
        }
        let filter = written.filter.map(|filter| self.node(filter)).transpose()?;
        let body = match written.body {
            Some(body) => self.node(body)?,
            None => Node { at, kind: Kind::Variable(outer_variables) },
        };
        self.variables.truncate(outer_variables);
        self.loops = outer_loops;
        let pairs = variables.len() == 2;
        Ok(Node { at, kind: Kind::Loop(Box::new(Loop { fold, range, pairs, filter, body })) })
    }
}
