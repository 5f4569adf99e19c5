//! The comprehensions in the parser's tree, as they were written.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators},
};

use super::tree::{Fold, Logic};

/// Each macro's name and how it is written, for error messages.
pub const MACROS: [(&str, &str); 14] = [
    ("has", "has(a.b)"),
    ("all", "a.all(x, test)"),
    ("exists", "a.exists(x, test)"),
    ("exists_one", "a.exists_one(x, test)"),
    ("existsOne", "a.existsOne(x, test)"),
    ("map", "a.map(x, value)"),
    ("filter", "a.filter(x, test)"),
    ("transformList", "a.transformList(index, x[, test], value)"),
    ("transformMap", "a.transformMap(key, x[, test], value)"),
    ("transformMapEntry", "a.transformMapEntry(key, x[, test], map)"),
    ("sortBy", "a.sortBy(x, key)"),
    ("cel.bind", "cel.bind(x, value, result)"),
    ("optMap", "a.optMap(x, value)"),
    ("optFlatMap", "a.optFlatMap(x, optional)"),
];

pub struct Written<'a> {
    pub fold: Fold,
    pub range: &'a IdedExpr,
    pub variables: Vec<&'a str>,
    pub filter: Option<&'a IdedExpr>,
    /// None for `filter`, which collects the variable itself.
    pub body: Option<&'a IdedExpr>,
}

/// Undoes the parser's expansion into an accumulator and a step, which is quadratic for `map`.
pub fn expanded(it: &ComprehensionExpr) -> Option<Written<'_>> {
    let Expr::Call(step) = &it.loop_step.expr else { return None };
    let (fold, filter, body) = match (&it.accu_init.expr, step.func_name.as_str(), &step.args[..]) {
        (_, operators::LOGICAL_AND, [_, test]) => (Fold::Logic(Logic::And), None, Some(test)),
        (_, operators::LOGICAL_OR, [_, test]) => (Fold::Logic(Logic::Or), None, Some(test)),
        (Expr::Literal(LiteralValue::Int(_)), _, [test, ..]) => (Fold::ExistsOne, None, Some(test)),
        (_, operators::ADD, _) => (Fold::Collect, None, Some(appended(&it.loop_step)?)),
        (_, operators::CONDITIONAL, [test, append, _]) => {
            let body = Some(appended(append)?).filter(|body| name(body) != Some(&it.iter_var));
            (Fold::Collect, Some(test), body)
        }
        _ => return None,
    };
    Some(Written { fold, range: &it.iter_range, variables: vec![&it.iter_var], filter, body })
}

/// The macros that the parser does not know, and leaves as calls.
pub fn unexpanded(call: &CallExpr) -> Option<Written<'_>> {
    let (body, rest) = call.args.split_last()?;
    let (fold, count) = match (call.func_name.as_str(), rest.len()) {
        ("all", 2) => (Fold::Logic(Logic::And), 2),
        ("exists", 2) => (Fold::Logic(Logic::Or), 2),
        ("exists_one" | "existsOne", 2) => (Fold::ExistsOne, 2),
        ("transformList", 2 | 3) => (Fold::Collect, 2),
        ("transformMap", 2 | 3) => (Fold::TransformMap, 2),
        ("transformMapEntry", 2 | 3) => (Fold::TransformMapEntry, 2),
        ("sortBy", 1) => (Fold::SortBy, 1),
        ("optMap", 1) => (Fold::OptMap, 1),
        ("optFlatMap", 1) => (Fold::OptFlatMap, 1),
        _ => return None,
    };
    Some(Written {
        fold,
        range: call.target.as_deref()?,
        variables: rest[..count].iter().map(name).collect::<Option<_>>()?,
        filter: rest.get(count),
        body: Some(body),
    })
}

pub fn name(parsed: &IdedExpr) -> Option<&str> {
    match &parsed.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}

/// The `x` of `accumulator + [x]`.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    let Expr::Call(add) = &step.expr else { return None };
    let Expr::List(list) = &add.args.get(1)?.expr else { return None };
    list.elements.first()
}
